package sync

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	stdsync "sync"
	"testing"
	"time"

	"github.com/hook-sync/hook-sync/internal/files"
)

// These tests are about a node with a snap, whose configure hook overwrites the hooks.

type snapNode struct {
	*node
	configure *fakeWriter
}

// newSnapNode is operatedNode with a snap. With watched, a daemon is watching.
func newSnapNode(t *testing.T, where string, watched bool) snapNode {
	n := snapNode{operatedNode(at{t, where}, t.TempDir(), true), &fakeWriter{stamp: 1}}
	n.OtherWriter = n.configure
	n.watch()
	n.configure.watched = watched
	return n
}

func (n snapNode) startConfigure() { n.configure.name = "configure" }

// endConfigure runs chmod -R ug+rwX,o-rwX over the hooks, and moves the stamp.
func (n snapNode) endConfigure() {
	must(n.t, filepath.Walk(n.Hooks, func(file string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		mode := info.Mode().Perm()&0o770 | 0o660
		if info.Mode()&0o111 != 0 {
			mode |= 0o110
		}
		return os.Chmod(file, mode)
	}))
	n.configure.stamp++
	n.configure.name = ""
}

func (n *node) mode(name string) fs.FileMode {
	info, err := os.Stat(n.file(name))
	must(n.t, err)
	return info.Mode()
}

func (n *node) status() *Plan {
	dry := n.Options
	dry.DryRun = true
	return n.mustWork(Run(context.Background(), dry))
}

func (n *node) appendTo(name, text string) { n.write(tree{name: n.installed()[name] + text}) }

func changed(base, changes tree) tree {
	base = maps.Clone(base)
	maps.Copy(base, changes)
	return base
}

func TestWhoseCopyItIs(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name      string
		watched   bool
		configure func(snapNode)
		stands    bool
	}{
		{"configure has run", true, snapNode.endConfigure, false},
		{"configure was seen running, and failed", true, func(n snapNode) { n.startConfigure(); n.watch(); n.configure.name = "" }, false},
		{"the daemon saw no configure", true, func(snapNode) {}, true},
		{"no daemon was running", false, func(snapNode) {}, false},
		{"the snap leaves no trace", true, func(n snapNode) { n.configure.stamp = 0; n.watch() }, false},
	} {
		// The whole folder comes back as from a backup, or one hook alone.
		for _, copied := range []tree{shipped1, {edited: script1}, {disabled: "disabled 1"}, {deleted: "deleted 1"}} {
			for _, look := range []func(*node) *Plan{(*node).sync, (*node).watch} {
				n := newSnapNode(t, fmt.Sprintf("%s: %q", c.name, copied), c.watched)
				c.configure(n)
				n.copyIn(copied)
				look(n.node)
				want := operated
				if c.stands {
					want = changed(operated, copied)
				}
				n.holds(want)
				if _, replaced := copied[edited]; n.status().NeedsAttention() || replaced && n.timesSaved() != 1 {
					n.t.Fatalf("the edit is saved %d times: %+v", n.timesSaved(), n.status().Items)
				}
				n.overwrite()
				n.endConfigure()
				look(n.node)
				n.holds(want)
			}
		}
	}
}

func TestEnablingAHookStandsWithNoDaemon(t *testing.T) {
	n := newSnapNode(t, "", false)
	must(t, os.Chmod(n.file(disabled), 0o755))
	n.sync()
	n.holds(changed(operated, tree{disabled: "disabled 1"}))
}

func TestEditsAreBackWhileConfigureRuns(t *testing.T) {
	n := newSnapNode(t, "", true)
	n.Merge = true
	n.startConfigure()
	n.ship(shipped2)
	for range 2 { // The second configure begins before the restore is finished.
		n.overwrite()
		plan := n.watch()
		n.holds(changed(operated, tree{deleted: "-x ", plain: "plain 2"}))
		if !plan.Retry || plan.Changes() != 3 || n.status().Leaves(deleted) != Deleted {
			t.Fatalf("%+v", plan)
		}
	}

	before := stamps(t, n.dir)
	ctx, cancel := context.WithTimeout(context.Background(), 100*time.Millisecond)
	defer cancel()
	if _, err := Run(ctx, n.Options); !errors.Is(err, ErrBusy) || !n.watch().Retry || stamps(t, n.dir) != before {
		t.Fatalf("a sync beside configure: %v", err)
	}
	n.endConfigure()
	n.watch()
	n.holds(tree{edited: scriptMerged, disabled: "-x disabled 2", plain: "plain 2", added: "added"})
	if n.status().NeedsAttention() || exists(filepath.Join(n.State, displacedFolder)) {
		t.Errorf("%+v", n.status().Items)
	}
}

// endingWriter ends just after it has been found running.
type endingWriter struct{ *fakeWriter }

func (w endingWriter) Exclude() (func(), string) {
	defer func() { w.name = "" }()
	return w.fakeWriter.Exclude()
}

func TestRestoreIsFinishedIfConfigureEndsDuringTheCall(t *testing.T) {
	n := newSnapNode(t, "", true)
	n.startConfigure()
	n.overwrite()
	n.watch()
	n.OtherWriter = endingWriter{n.configure}
	n.watch()
	n.holds(operated)
}

func TestCopyJustBeforeConfigureFailsIsAnOverwrite(t *testing.T) {
	n := newSnapNode(t, "", true)
	n.startConfigure()
	n.watch()
	// The hooks in a.d have been read by the time that those in b.d are.
	n.mustWork(Watch(context.Background(), n.beforeOpening(func(name string) error {
		if strings.HasPrefix(name, "b.d") && n.configure.name != "" {
			n.copyIn(tree{disabled: "disabled 1"})
			n.configure.name = ""
		}
		return nil
	})))
	if n.watch(); n.configure.name != "" {
		t.Fatal("nothing was overwritten")
	}
	n.holds(operated)
}

func TestSyncFinishesTheRestoreOfADaemonThatWasKilled(t *testing.T) {
	n := newSnapNode(t, "", false)
	n.startConfigure()
	n.overwrite()
	n.watch()
	n.endConfigure()
	n.sync()
	n.holds(operated)
	n.mustWork(n.undo(""))
	n.holds(changed(operated, shipped1))
}

func TestRestoreWaitsForConfigureWhereFilesCannotBeExchangedSafely(t *testing.T) {
	for _, shape := range []func(*disk){func(d *disk) { d.twoFilesystems = true }, func(d *disk) { d.noLeases = true }} {
		n := newSnapNode(t, "", true)
		d := n.newDisk()
		shape(d)
		n.startConfigure()
		n.overwrite()
		if plan := n.mustWork(Watch(context.Background(), d.on(n.node))); !plan.Retry || n.status().Leaves(disabled) != Disabled {
			t.Fatalf("%+v", plan)
		}
		n.holds(changed(operated, shipped1))
		n.endConfigure()
		n.mustWork(Watch(context.Background(), d.on(n.node)))
		n.holds(operated)
		d.close()
	}
}

func TestRestoreFollowsOnceItIsAllowed(t *testing.T) {
	n := newSnapNode(t, "", true)
	n.RestoreEdits = false
	n.ship(shipped2).overwrite()
	n.endConfigure()
	n.watch()
	n.sync()
	n.RestoreEdits = true
	n.watch()
	n.holds(tree{edited: scriptEdited, disabled: "-x disabled 2", plain: "plain 2", added: "added"})
	if conflicts := n.status().Conflicts(); !slices.Equal(conflicts, []string{edited}) {
		t.Errorf("conflicts: %q", conflicts)
	}
}

func TestAppendingWhileConfigureRuns(t *testing.T) {
	t.Parallel()
	t.Run("after the edit is back", func(t *testing.T) {
		n := newSnapNode(t, "", true)
		n.startConfigure()
		n.overwrite()
		n.watch()
		n.appendTo(edited, "more\n")
		n.watch()
		n.endConfigure()
		n.watch()
		n.holds(changed(operated, tree{edited: scriptEdited + "more\n"}))
		if n.status().NeedsAttention() {
			t.Errorf("%+v", n.status().Items)
		}
	})
	t.Run("any change once the edit is back, seen only after the end", func(t *testing.T) {
		n := newSnapNode(t, "", true)
		n.startConfigure()
		n.overwrite()
		n.watch()
		n.endConfigure()
		n.write(tree{edited: "another edit"})
		if n.watch(); n.installed()[edited] != "another edit" || n.status().NeedsAttention() {
			t.Errorf("%+v", n.status().Items)
		}
	})
	for _, how := range []string{"before the daemon looks", "with no daemon", "with restores postponed"} {
		n := newSnapNode(t, how, how != "with no daemon")
		n.startConfigure()
		if n.overwrite(); how == "with restores postponed" {
			n.RestoreEdits = false
			n.watch()
		}
		if n.appendTo(edited, "more\n"); how != "with no daemon" {
			n.watch()
		}
		n.endConfigure()
		n.RestoreEdits = true
		// The new text stays, and the report lasts through later overwrites.
		for _, look := range []func(*node) *Plan{(*node).sync, (*node).watch, (*node).sync} {
			look(n.node)
			n.holds(changed(operated, tree{edited: script1 + "more\n"}))
			if item := n.status().item(edited); item.Overwritten == 0 || !item.UnknownText || n.timesSaved() != 1 {
				n.t.Fatalf("the edit is saved %d times: %+v", n.timesSaved(), item)
			}
			n.overwrite()
			n.endConfigure()
		}
		n.sync()
		n.mustWork(n.resolve(KeepEdit, edited))
		if n.installed()[edited] != script1+"more\n" || n.status().NeedsAttention() {
			n.t.Fatalf("%q: %+v", n.installed()[edited], n.status().Items)
		}
	}
}

func TestRolledBackRefreshThatNobodyWatchedIsReported(t *testing.T) {
	n := newSnapNode(t, "", false)
	n.copyIn(shipped2)
	n.endConfigure()
	plan := n.sync()
	n.holds(changed(operated, shipped2))
	for _, name := range []string{edited, disabled, deleted} {
		if plan.item(name).Overwritten == 0 {
			t.Errorf("%+v", plan.item(name))
		}
	}
	n.mustWork(n.undo(""))
	n.holds(changed(operated, tree{plain: "plain 2"}))
}

func TestEditsAfterAConfigureThatNobodyWatchedAreEdits(t *testing.T) {
	n := newSnapNode(t, "", false)
	n.endConfigure() // It copies nothing, as up to MicroK8s 1.31.
	want := changed(operated, tree{edited: scriptEdited + "more\n", plain: "", added: "another"})
	n.copyIn(tree{edited: want[edited], plain: "", added: "another"})
	if plan := n.sync(); plan.NeedsAttention() {
		t.Errorf("%+v", plan.Items)
	}
	n.holds(want)
}

func TestWhatConfigureHasHalfWrittenIsNoEdit(t *testing.T) {
	t.Parallel()
	for _, part := range []string{"", "#!/b", "#!/bin/sh\n"} {
		n := newSnapNode(t, fmt.Sprintf("%q", part), true)
		n.startConfigure()
		n.copyIn(tree{edited: part})
		n.watch()
		n.configure.name = ""
		n.watch()
		n.holds(operated)
	}
}

func TestOwnFileThatCannotRunSurvivesAHookOfItsName(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"a.d/off", "a.d/off.disabled", "a.d/.off"} {
		for _, look := range []func(*node) *Plan{(*node).sync, (*node).watch} {
			n := newSnapNode(t, name, true)
			n.write(tree{name: "-x mine"})
			look(n.node)
			n.ship(changed(shipped1, tree{name: "theirs"})).overwrite()
			n.endConfigure()
			look(n.node)
			n.holds(changed(operated, tree{name: "-x mine"}))
			if !n.status().item(name).Conflict {
				n.t.Fatalf("%+v", n.status().Items)
			}
		}
	}
}

func TestFileThatIsKeptOpenIsSavedButIsNoEdit(t *testing.T) {
	t.Parallel()
	for _, name := range []string{edited, plain} {
		for _, closed := range []bool{false, true} {
			n := newSnapNode(t, fmt.Sprint(name, ", closed ", closed), true)
			f, err := os.OpenFile(n.file(name), os.O_WRONLY|os.O_TRUNC, 0)
			must(t, err)
			_, err = f.WriteString("still open\n")
			must(t, err)
			if n.watch(); closed {
				must(t, f.Close())
			}
			n.overwrite()
			n.endConfigure()
			plan := n.watch()
			_ = f.Close()
			n.holds(operated)
			if !n.keeps("still open\n") || !strings.Contains(strings.Join(plan.Notes, "\n"), "while a program had it open") {
				n.t.Fatalf("notes: %q", plan.Notes)
			}
		}
	}
}

// movingFS calls before ahead of each move between the hooks and the state.
type movingFS struct {
	files.FS
	before func()
}

func (m *movingFS) Move(name string, to files.FS, toName string, how files.MoveMode) error {
	if strings.HasPrefix(name, displacedFolder) || strings.HasPrefix(toName, displacedFolder) {
		m.before()
	}
	return m.FS.Move(name, to, toName, how)
}

func (n *node) watchWithWriteBeforeMove(write tree) {
	o, before := n.Options, stdsync.OnceFunc(func() { n.write(write) })
	o.open = func(dir string) (files.FS, error) {
		fsys, err := openUnflushed(dir)
		return &movingFS{fsys, before}, err
	}
	n.mustWork(Watch(context.Background(), o))
}

func TestSaveAtTheLastMomentStaysInTheHook(t *testing.T) {
	n := newSnapNode(t, "", true)
	n.startConfigure()
	n.copyIn(tree{edited: script1})
	n.watchWithWriteBeforeMove(tree{edited: "before the exchange"})
	n.copyIn(tree{deleted: "deleted 1"})
	n.watch()
	n.endConfigure()
	n.watchWithWriteBeforeMove(tree{deleted: "into the stand-in"})
	n.holds(changed(operated, tree{edited: "before the exchange", deleted: "into the stand-in"}))
	if item := n.status().item(edited); item.Overwritten == 0 {
		t.Errorf("the earlier edit is not reported: %+v", item)
	}
}

func TestWriteToTheCopyThatMadeWayIsKept(t *testing.T) {
	n := newSnapNode(t, "", true)
	n.startConfigure()
	n.overwrite()
	// This stands for a program that had found the file, and opens it only after the exchange.
	shipped := filepath.Join(n.dir, "same file")
	must(t, os.Link(n.file(edited), shipped))
	n.watch()
	must(t, os.WriteFile(shipped, []byte("late"), 0))
	must(t, os.Remove(shipped))
	n.endConfigure()
	if notes := n.watch().Notes; !n.keeps("late") || !strings.Contains(strings.Join(notes, "\n"), "after it was replaced") {
		t.Errorf("notes: %q", notes)
	}
}

func TestEditComesBackWithItsWholeMode(t *testing.T) {
	t.Parallel()
	for how, restore := range map[string]func(n snapNode){
		"by the daemon": func(n snapNode) {
			if n.watch(); n.mode(edited) != 0o700 {
				n.t.Fatalf("while configure runs: %v", n.mode(edited))
			}
			n.endConfigure()
			n.watch()
		},
		"by a sync": func(n snapNode) { n.endConfigure(); n.sync() },
		"by an undo": func(n snapNode) {
			n.RestoreEdits = false
			n.endConfigure()
			n.mustWork(n.undo(""))
		},
	} {
		n := newSnapNode(t, how, true)
		must(t, os.Chmod(n.file(edited), 0o700))
		n.watch()
		for range 2 {
			n.startConfigure()
			n.overwrite()
			if restore(n); n.mode(edited) != 0o700 {
				n.t.Fatalf("%v", n.mode(edited))
			}
		}
	}
}

func TestDisabledHookKeepsNoExecuteBit(t *testing.T) {
	for _, name := range []string{plain, added} {
		n := newSnapNode(t, name, true)
		must(t, os.Chmod(n.file(name), 0o670))
		n.sync()
		n.endConfigure()
		if n.mode(name) != 0o660 {
			n.t.Fatalf("%v", n.mode(name))
		}
	}
}

func TestVersionsOfAnOwnHookDoNotPileUp(t *testing.T) {
	t.Parallel()
	n := newSnapNode(t, "", true)
	before := len(readTree(t, n.State))
	for version := range 300 {
		n.write(tree{added: fmt.Sprint("version ", version)})
		n.watch()
	}
	if after := len(readTree(t, n.State)); after != before {
		t.Errorf("the state folder had %d files, and has %d", before, after)
	}
}

func TestDamagedStateInstallsNoHookThatMayHaveBeenDeleted(t *testing.T) {
	for name, first := range map[string]func(*node) *Plan{"a sync": (*node).sync, "the daemon": (*node).watch} {
		n := newSnapNode(t, name, false)
		writeTree(t, n.State, tree{stateFile: "-x damaged"})
		first(n.node)
		n.overwrite()
		n.endConfigure()
		plan := n.ship(changed(shipped1, tree{"a.d/new": "new"})).sync()
		n.holds(changed(operated, tree{"a.d/new": "new"}))
		if !plan.item(deleted).Conflict || plan.Leaves(deleted) != Deleted {
			n.t.Fatalf("%+v", plan.Items)
		}
		for _, how := range []Resolution{KeepEdit, TakeDefault} {
			n.mustWork(n.resolve(how, deleted))
			if item := n.sync().item(deleted); item.Conflict || exists(n.file(deleted)) != (how == TakeDefault) {
				n.t.Fatalf("resolution %d: %+v", how, item)
			}
		}
	}
}

func TestOwnHookDoesNotMakeAFirstInstallAnUpgrade(t *testing.T) {
	n := newNode(t, t.TempDir()).ship(shipped1)
	isFirst := func() bool {
		last, err := Last(context.Background(), n.Options)
		must(t, err)
		return last.Never
	}
	n.write(tree{added: "added"})
	if n.watch(); !isFirst() || n.status().item(plain).Warning {
		t.Errorf("with an own hook: %+v", n.status().Items)
	}
	if n.write(tree{plain: "plain 0"}); isFirst() {
		t.Error("it is a first install with a shipped hook")
	}
	n.sync()
	if must(t, os.RemoveAll(n.Hooks)); isFirst() {
		t.Error("it is a first install after a sync")
	}
}

func TestDryRunOfAnUndoSeesThroughAStandIn(t *testing.T) {
	n := newSnapNode(t, "", true)
	n.startConfigure()
	n.overwrite()
	n.watch()
	n.endConfigure()
	n.expect(n.mustWork(n.undo("")), deleted, Install)
}
