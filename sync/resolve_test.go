package sync

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const (
	script1      = "#!/bin/sh\none\ntwo\nthree\n"
	script2      = "#!/bin/sh\none\ntwo\nTHREE\n"
	scriptEdited = "#!/bin/sh\nONE\ntwo\nthree\n"
	scriptMerged = "#!/bin/sh\nONE\ntwo\nTHREE\n"
)

func inConflict(t *testing.T, edit string) *node {
	n := newNode(t, t.TempDir())
	n.ship(tree{h: script1}).sync()
	n.operate(edit)
	must(t, os.RemoveAll(n.Shipped.Dir))
	n.ship(tree{h: script2}).sync()
	return n
}

func TestEachResolutionEndsTheConflictAndCanBeUndone(t *testing.T) {
	for _, row := range []struct {
		how        Resolution
		edit, want string
	}{
		{KeepEdit, scriptEdited, scriptEdited},
		{KeepEdit, "-> /opt/mine", "-> /opt/mine"},
		{TakeDefault, scriptEdited, script2},
		{TakeDefault, "-x " + scriptEdited, "-x " + script2},
		{TakeDefault, "-> /opt/mine", script2},
		{TakeDefault, folder, script2},
		{TakeDefault, gone, script2},
		{MergeEdit, scriptEdited, scriptMerged},
		{MergeEdit, "-x " + scriptEdited, "-x " + scriptMerged},
	} {
		t.Run(fmt.Sprintf("%d/%q", row.how, row.edit), func(t *testing.T) {
			n := inConflict(t, row.edit)
			before := n.installed()
			n.mustWork(n.resolve(row.how, h))
			if plan := n.sync(); plan.NeedsAttention() {
				t.Errorf("%+v", plan.Items)
			}
			n.holds(tree{h: row.want})

			n.mustWork(n.undo(""))
			n.Merge = true
			if plan := n.sync(); plan.item(h).Conflict != (row.edit != gone) {
				t.Errorf("after the undo: %+v", plan.Items)
			}
			n.holds(before)

			n.mustWork(n.undo(""))
			if plan := n.sync(); plan.NeedsAttention() {
				t.Errorf("after the second undo: %+v", plan.Items)
			}
			n.holds(tree{h: row.want})
		})
	}
}

func TestKeptEditMeetsTheNextChangeAsAConflict(t *testing.T) {
	n := inConflict(t, scriptEdited)
	n.mustWork(n.resolve(KeepEdit, h))
	n.expect(n.ship(tree{h: "v3"}).sync(), h, Conflict)
}

func TestResolveChangesAllOrNone(t *testing.T) {
	n := newNode(t, t.TempDir())
	n.ship(tree{h: script1, "a.d/touching": script1}).sync()
	edits := tree{h: scriptEdited, "a.d/touching": script1 + "four\n"}
	n.write(edits)
	n.ship(tree{h: script2, "a.d/touching": script2})
	_, err := n.resolve(MergeEdit, h, "a.d/touching")
	wantError(t, err, "a.d/touching", "affect the same lines")
	_, err = n.resolve(TakeDefault, h, "a.d/tuoching")
	wantError(t, err, "the nearest: a.d/touching")
	n.holds(edits)
}

func TestMergeNeedsAScriptThatParses(t *testing.T) {
	// Each side is sound. Together, they leave a "fi" with no "if".
	const base = "#!/bin/sh\nif a; then\nb\nc\nd\nfi\n"
	const edit = "#!/bin/sh\nb\nc\nd\nfi\n"
	n := newNode(t, t.TempDir())
	n.Merge = true
	n.ship(tree{h: base}).sync()
	n.write(tree{h: edit})
	if item := n.ship(tree{h: base + "e\n"}).sync().item(h); !item.Conflict || !strings.Contains(item.Reason, "would not parse") {
		t.Errorf("%+v", item)
	}
	n.holds(tree{h: edit})
}

func TestTornBaseIsNeverMergedFrom(t *testing.T) {
	n := inConflict(t, scriptEdited)
	writeTree(t, n.State, tree{objectFile(sumOf(script1)): scriptEdited})
	_, err := n.resolve(MergeEdit, h)
	wantError(t, err, "not known")
}

func TestResolveWithRefusesMarkersAndAStaleComparison(t *testing.T) {
	ctx := context.Background()
	n := inConflict(t, scriptEdited)
	compared, err := Compare(ctx, n.Options, n.file(h))
	must(t, err)
	for content, want := range map[string]string{"<<<<<<< installed\na\n": "markers", "a\n=======\r\nb\n": "markers", "#!/bin/sh\nfi\n": "parse"} {
		_, err = ResolveWith(ctx, n.Options, compared[0], []byte(content))
		wantError(t, err, want)
	}
	n.write(tree{h: "saved meanwhile"})
	_, err = ResolveWith(ctx, n.Options, compared[0], []byte(scriptMerged))
	wantError(t, err, "changed meanwhile")
	n.holds(tree{h: "saved meanwhile"})
}

func TestUndoLastsUntilThePackageChangesTheHook(t *testing.T) {
	v1 := tree{h: "v1", "a.d/retired": "retired", "a.d/old": "renamed"}
	v2 := tree{h: "v2", "a.d/added": "added", "a.d/new": "renamed"}
	n := newNode(t, t.TempDir())
	n.ship(v1).sync()
	n.ship(v2).sync()
	n.mustWork(n.undo(""))
	if plan := n.sync(); plan.NeedsAttention() {
		t.Errorf("%+v", plan.Items)
	}
	n.holds(v1)

	v3 := tree{h: "v3", "a.d/added": "added 3", "a.d/new": "renamed 3", "a.d/retired": "back"}
	n.ship(v3).sync()
	n.holds(v3)
}

func TestUndoNeverOverwritesALaterEdit(t *testing.T) {
	n := newNode(t, t.TempDir())
	n.ship(tree{h: "v1", "a.d/other": "o1", "a.d/disabled": "d1", "a.d/retired": "r1"}).sync()
	n.ship(tree{h: "v2", "a.d/other": "o2", "a.d/disabled": "d2", "a.d/added": "added"}).sync()
	n.write(tree{h: "mine", "a.d/added": "mine too", "a.d/retired": "mine as well", "a.d/disabled": "-x d2"})
	n.expect(n.mustWork(n.undo("2")), h, Keep)
	n.holds(tree{h: "mine", "a.d/added": "mine too", "a.d/retired": "mine as well", "a.d/other": "o1", "a.d/disabled": "-x d1"})

	_, err := n.undo("2")
	wantError(t, err, "cannot undo change 2")
	_, err = n.undo("9")
	wantError(t, err, "the latest is 3")
}

func TestHistoryIsBoundedButKeepsTheOnlyCopyOfAnEdit(t *testing.T) {
	n := inConflict(t, "the only copy")
	n.mustWork(n.resolve(TakeDefault, h)) // 2
	opened, err := os.OpenFile(n.file(h), os.O_WRONLY|os.O_APPEND, 0)
	must(t, err)
	defer opened.Close()
	for i := range 4*pruneEvery - 2 {
		if n.ship(tree{h: fmt.Sprint("v", i)}).sync(); i == 0 { // 3
			_, err = opened.WriteString("saved late")
			must(t, err)
		}
	}
	entries, err := History(context.Background(), n.Options, "")
	must(t, err)
	objects, _ := os.ReadDir(filepath.Join(n.State, objectsFolder))
	if len(entries) != keptChanges+2 || !entries[0].Hooks[0].Edit || !entries[1].Hooks[0].Edit || len(objects) > keptChanges+3 {
		t.Fatalf("%d entries, %d objects: %+v", len(entries), len(objects), entries[:2])
	}
	n.mustWork(n.undo("2"))
	n.holds(tree{h: "the only copy"})
	if !n.keeps(script2 + "saved late") {
		t.Error("the late edit is lost")
	}
}

func TestWatchBringsBackAnOverwrittenEdit(t *testing.T) {
	watch := func(n *node) *Plan { return n.mustWork(Watch(context.Background(), n.Options)) }
	n := newNode(t, t.TempDir())
	n.ship(tree{h: script1}).sync()
	n.write(tree{h: scriptEdited})
	watch(n)
	before := stamps(t, n.dir)
	if watch(n); stamps(t, n.dir) != before {
		t.Error("a watch with no news wrote")
	}

	// The package is refreshed, and copies its hook over the edit, slowly.
	n.ship(tree{h: script2})
	for _, part := range []string{"", script2[:5], script2} {
		n.write(tree{h: part})
		n.sync()
		watch(n)
	}
	if plan := n.sync(); plan.item(h).Overwritten != 2 || !plan.NeedsAttention() {
		t.Fatalf("%+v", plan.Items)
	}
	n.mustWork(n.undo("2"))
	n.holds(tree{h: scriptEdited})
	n.mustWork(n.resolve(MergeEdit, h))
	n.holds(tree{h: scriptMerged})

	// The next command sees an overwrite too, as when the daemon is stopped.
	watch(n)
	n.write(tree{h: script2})
	n.mustWork(n.undo(""))
	n.holds(tree{h: scriptMerged})

	// What the operator asks us to replace is not overwritten by another program.
	watch(n)
	n.mustWork(n.resolve(TakeDefault, h))
	if plan := watch(n); len(plan.Items) > 0 {
		t.Errorf("%+v", plan.Items)
	}
}

func TestWatchTakesNoOtherRevisionsCopyForAnEdit(t *testing.T) {
	n := newNode(t, t.TempDir())
	n.Earlier = map[string][]Copy{h: {{Kind: File, Sum: sumOf("v2"), Executable: true}}}
	n.ship(tree{h: "v1"}).sync()
	for _, content := range []string{"mine", "v2", "v1"} {
		n.write(tree{h: content})
		n.mustWork(Watch(context.Background(), n.Options))
	}
	n.mustWork(n.undo(""))
	n.holds(tree{h: "mine"})
}

func TestResolveWithTheFolderGoneDeletesNoOtherHook(t *testing.T) {
	n := newNode(t, t.TempDir())
	files := tree{h: "v1", "a.d/other": "other"}
	n.ship(files).sync()
	must(t, os.RemoveAll(n.Hooks))
	n.mustWork(n.resolve(TakeDefault, h))
	n.sync()
	n.holds(files)
}

func TestUndoOutlastsAnIdleMergeAndARename(t *testing.T) {
	n := newNode(t, t.TempDir())
	n.ship(tree{h: "v1"}).sync()
	n.ship(tree{h: "v2"}).sync()
	n.mustWork(n.undo(""))
	n.mustWork(n.resolve(MergeEdit, h))
	n.sync()
	n.ship(tree{"a.d/new": "v2"}).sync()
	n.holds(tree{"a.d/new": "v1"})
}

func TestUndoOfAnOvertakenChangeInventsNothing(t *testing.T) {
	for name, before := range map[string]func(n *node){
		"a keep, since replaced": func(n *node) {
			n.write(tree{h: "mine"})
			n.ship(tree{h: "v2"}).sync()
			n.mustWork(n.resolve(KeepEdit, h))
			n.mustWork(n.resolve(TakeDefault, h))
		},
		"a rename, since retired": func(n *node) {
			n.ship(tree{"a.d/new": "v1"}).sync()
			n.ship(tree{}).sync()
		},
		"a file that became a folder": func(n *node) { n.ship(tree{h + "/x": "x"}).sync() },
	} {
		n := newNode(at{t, name}, t.TempDir())
		n.ship(tree{h: "v1"}).sync()
		before(n)
		_, err := n.undo("2")
		wantError(n.t, err, "cannot undo")
		n.ship(tree{h: "v1"}).sync()
		n.holds(tree{h: "v1"})
	}
}
