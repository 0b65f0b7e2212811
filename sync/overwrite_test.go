package sync

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hook-sync/hook-sync/hooks"
	"github.com/hook-sync/hook-sync/internal/hookfile"
)

const (
	edited   = "a.d/edited"
	disabled = "a.d/disabled"
	deleted  = "b.d/deleted"
	plain    = "b.d/plain"
	added    = "a.d/added"
)

var (
	shipped1 = tree{edited: script1, disabled: "disabled 1", deleted: "deleted 1", plain: "plain 1"}
	shipped2 = tree{edited: script2, disabled: "disabled 2", deleted: "deleted 2", plain: "plain 2"}
	operated = tree{edited: scriptEdited, disabled: "-x disabled 1", plain: "plain 1", added: "added"}
)

// operatedNode has one hook edited, one disabled, one deleted and one added.
func operatedNode(t tb, dir string, restore bool) *node {
	n := newNode(t, dir)
	n.RecordEdits, n.RestoreEdits = true, restore
	n.ship(shipped1).sync()
	n.write(tree{edited: scriptEdited, disabled: "-x disabled 1", added: "added"})
	n.remove(deleted)
	n.watch()
	return n
}

func (n *node) watch() *Plan { n.t.Helper(); return n.mustWork(Watch(context.Background(), n.Options)) }

// copyIn writes as cp does. The kernel's clock for files is coarse, so it sets
// mtimes that are sure to be new.
func (n *node) copyIn(files tree) {
	n.t.Helper()
	n.write(files)
	for name := range files {
		must(n.t, os.Chtimes(n.file(name), time.Now(), time.Now()))
	}
}

// overwrite copies the shipped tree over the installed one.
func (n *node) overwrite() {
	n.t.Helper()
	files := readTree(n.t, n.Shipped.Dir)
	delete(files, hookfile.ManifestName)
	n.copyIn(files)
}

func (n *node) history() []Entry {
	entries, err := History(context.Background(), n.Options, "")
	must(n.t, err)
	return entries
}

// timesSaved counts the files in the history that have the edit.
func (n *node) timesSaved() (times int) {
	for _, saved := range readTree(n.t, n.State+"/"+historyFolder) {
		if strings.TrimPrefix(saved, "-x ") == scriptEdited {
			times++
		}
	}
	return times
}

// Each refresh happens on two nodes, of which only one is overwritten.
func TestOverwrittenNodeEndsLikeOneThatWasNot(t *testing.T) {
	t.Parallel()
	renamed := tree{"c.d/edited": script2, "c.d/disabled": "disabled 2", "c.d/deleted": "deleted 2", plain: "plain 2"}
	renames := []func(*hooks.Manifest){renamedFrom("c.d/edited", edited), renamedFrom("c.d/disabled", disabled), renamedFrom("c.d/deleted", deleted)}
	type release struct {
		files tree
		amend []func(*hooks.Manifest)
	}
	for name, releases := range map[string][]release{
		"the same revision":          {{files: shipped1}, {files: shipped1}},
		"a refresh and a revert":     {{files: shipped2}, {files: shipped2}, {files: shipped1}},
		"renames and a revert":       {{renamed, renames}, {renamed, renames}, {files: shipped1}},
		"retirement and a revert":    {{files: tree{plain: "plain 2", "b.d/new": "new"}}, {files: shipped1}},
		"the added hook is shipped":  {{files: tree{edited: script1, plain: "plain 1", added: "theirs"}}},
		"the package takes the edit": {{files: tree{edited: scriptEdited, plain: "plain 1"}}, {files: shipped2}},
	} {
		for _, merge := range []bool{false, true} {
			for _, copyFirst := range []bool{false, true} {
				where := at{t, fmt.Sprintf("%s, merge %v, copy first %v", name, merge, copyFirst)}
				n, control := operatedNode(where, t.TempDir(), true), operatedNode(where, t.TempDir(), false)
				n.Merge, control.Merge = merge, merge
				for _, r := range releases {
					want := control.ship(r.files, r.amend...).sync()
					if n.ship(r.files, r.amend...); !copyFirst {
						n.sync()
					}
					n.overwrite()
					got := n.sync()
					n.holds(control.installed())
					if !slices.Equal(got.Conflicts(), want.Conflicts()) || n.sync().NeedsAttention() != control.sync().NeedsAttention() {
						n.t.Fatalf("got\n%+v\nwant\n%+v", got.Items, want.Items)
					}
				}
			}
		}
	}
}

func TestRestoreIsAnOrdinaryChange(t *testing.T) {
	for name, restore := range map[string]func(*node) *Plan{"a sync": (*node).sync, "the daemon": (*node).watch} {
		n := operatedNode(at{t, name}, t.TempDir(), true)
		n.overwrite()
		plan := restore(n)
		n.holds(operated)
		entries := n.history()
		if last := entries[len(entries)-1]; plan.Changes() != 3 || !plan.item(edited).Restored || last.Command != Syncing || len(last.Hooks) != 3 {
			n.t.Fatalf("%+v, and in the history %+v", plan.Items, last)
		}
		n.mustWork(n.undo(""))
		n.sync()
		n.holds(tree{edited: script1, disabled: "disabled 1", deleted: "deleted 1", plain: "plain 1", added: "added"})
	}
}

func TestRestoreSurvivesAKillOrPowerCutAtEveryWrite(t *testing.T) {
	t.Parallel()
	t.Run("a sync", func(t *testing.T) { killAtEveryWrite(t, Run) })
	t.Run("the daemon", func(t *testing.T) { killAtEveryWrite(t, Watch) })
}

func killAtEveryWrite(t *testing.T, restore func(context.Context, Options) (*Plan, error)) {
	t.Parallel()
	random := rand.New(rand.NewPCG(7, 8))
	want := tree{edited: scriptMerged, disabled: "-x disabled 2", plain: "plain 2", added: "added"}
	for name, shape := range filesystems {
		for k, reached := 0, true; reached; k++ {
			then := []string{"nothing", "a power cut", "another overwrite"}[k%3]
			n := operatedNode(at{t, fmt.Sprintf("%s: write %d, then %s", name, k, then)}, t.TempDir(), true)
			n.Merge = true
			n.ship(shipped2).overwrite()
			d := n.newDisk()
			shape(d)
			came := d.killAtWrite(k)
			_, _ = restore(context.Background(), d.on(n))
			switch reached = came(); then {
			case "a power cut":
				d.cutPower(0.5, random)
			case "another overwrite":
				n.overwrite()
			}
			d.close()
			n.mustWork(Run(context.Background(), n.Options))
			n.holds(want)
		}
	}
}

func TestOverwriteIsOnlyReportedWithRestoresOff(t *testing.T) {
	n := operatedNode(t, t.TempDir(), false)
	n.overwrite()
	if plan := n.sync(); plan.item(edited).Overwritten == 0 || n.installed()[edited] != script1 {
		t.Fatalf("%+v", plan.Items)
	}
	n.mustWork(n.undo(""))
	n.holds(operated)
}

func TestEveryCommandWorksOnAnOverwrittenEdit(t *testing.T) {
	for _, restore := range []bool{false, true} {
		for how, want := range map[Resolution]string{KeepEdit: scriptEdited, MergeEdit: scriptMerged, TakeDefault: script2} {
			n := operatedNode(at{t, fmt.Sprintf("restore %v, resolution %d", restore, how)}, t.TempDir(), restore)
			if n.ship(shipped2).overwrite(); !restore {
				n.sync()
			}
			compared, err := Compare(context.Background(), n.Options, edited)
			must(n.t, err)
			if c := compared[0]; string(c.Installed.Data) != scriptEdited || string(c.Recorded.Data) != script1 || string(c.Shipped.Data) != script2 {
				n.t.Fatalf("%+v", c)
			}
			n.mustWork(n.resolve(how, edited))
			if item := n.sync().item(edited); n.installed()[edited] != want || item.Conflict || item.Overwritten != 0 {
				n.t.Fatalf("%q: %+v", n.installed()[edited], item)
			}
		}
	}
}

func TestUndoOfAnOverwriteSaysThatTheFixIsDropped(t *testing.T) {
	n := operatedNode(t, t.TempDir(), false)
	n.ship(shipped2).overwrite()
	n.sync()
	for range 2 { // The second overwrite comes straight after the undo.
		if plan := n.mustWork(n.undo("")); !slices.Equal(plan.Conflicts(), []string{edited}) {
			t.Fatalf("%+v", plan.Items)
		}
		n.holds(tree{edited: scriptEdited, disabled: "-x disabled 1", plain: "plain 2", added: "added"})
		n.overwrite()
	}
}

func TestUndoneUpdateSurvivesAnOverwrite(t *testing.T) {
	n := operatedNode(t, t.TempDir(), true)
	n.ship(tree{edited: script1, disabled: "disabled 1", deleted: "deleted 1", plain: "plain 2", "b.d/new": "new"}).sync()
	n.mustWork(n.undo(""))
	n.overwrite()
	n.mustWork(n.resolve(MergeEdit, plain))
	n.sync()
	n.holds(operated)
}

func TestEachReplacedEditIsSavedOnce(t *testing.T) {
	for _, restore := range []bool{false, true} {
		n := operatedNode(t, t.TempDir(), restore)
		for range 2 * keptChanges {
			if n.overwrite(); restore {
				n.watch()
			} else {
				n.mustWork(Undo(context.Background(), n.Options, ""))
			}
		}
		n.holds(operated)
		if entries := len(n.history()); entries > keptChanges+pruneEvery || restore && n.timesSaved() != 1 {
			t.Errorf("%d entries, and the edit is saved %d times", entries, n.timesSaved())
		}
	}

	// A second edit follows the overwrite before anything has looked.
	n := operatedNode(t, t.TempDir(), true)
	n.overwrite()
	n.copyIn(tree{edited: "second edit"})
	n.sync()
	n.holds(tree{edited: "second edit", disabled: "-x disabled 1", plain: "plain 1", added: "added"})
	if n.timesSaved() != 1 {
		t.Error("the first edit is not in the history")
	}
}

func TestFileThatIsBeingWrittenIsNoEdit(t *testing.T) {
	t.Parallel()
	for _, name := range []string{edited, plain} {
		for _, written := range []int{0, 3} {
			n := operatedNode(at{t, fmt.Sprintf("%d bytes of %s", written, name)}, t.TempDir(), true)
			f, err := os.OpenFile(n.file(name), os.O_WRONLY|os.O_TRUNC, 0)
			must(t, err)
			_, err = f.WriteString(shipped1[name][:written])
			must(t, err)
			before := stamps(t, n.dir)
			if plan := n.watch(); len(plan.Items) > 0 || stamps(t, n.dir) != before {
				n.t.Fatalf("%+v", plan)
			}
			must(t, f.Close())
			n.overwrite()
			n.watch()
			n.holds(operated)
		}
	}
}

// The sync reads a file's mtime before its content, and cp can come in between.
func TestFileThatIsEmptiedAfterItsTimeWasReadIsNoEdit(t *testing.T) {
	n := operatedNode(t, t.TempDir(), true)
	info, err := os.Stat(n.file(plain))
	must(t, err)
	f, err := os.OpenFile(n.file(plain), os.O_WRONLY|os.O_TRUNC, 0)
	must(t, err)
	must(t, os.Chtimes(n.file(plain), info.ModTime(), info.ModTime()))
	n.watch()
	must(t, f.Close())
	n.overwrite()
	n.watch()
	n.holds(operated)
}

func TestEditThatOnlyDeletesTheLastLinesIsRecordedAtOnce(t *testing.T) {
	n := operatedNode(t, t.TempDir(), true)
	shorter := strings.TrimSuffix(script1, "three\n")
	n.write(tree{edited: shorter})
	n.watch()
	n.overwrite()
	if n.sync(); n.installed()[edited] != shorter {
		t.Errorf("%q", n.installed()[edited])
	}
}

func TestRefreshThatWasRolledBackIsReversedToo(t *testing.T) {
	n := operatedNode(t, t.TempDir(), true)
	n.Earlier = map[string][]Copy{}
	for name, content := range shipped2 {
		n.Earlier[name] = []Copy{{Kind: File, Sum: sumOf(content), Executable: true}}
	}
	n.copyIn(shipped2)
	n.sync()
	n.holds(operated)
}

// The refresh fails after its copy, and is rolled back before any sync has run.
func TestCopyOfARevisionThatWasNeverSyncedIsNoEdit(t *testing.T) {
	n := operatedNode(t, t.TempDir(), true)
	other := &fakeWriter{name: "configure"}
	n.OtherWriter = other
	n.ship(changed(shipped2, tree{"b.d/new": "new"})).overwrite()
	n.watch()
	other.name = ""
	n.ship(shipped1).sync()
	n.holds(operated)
}

func TestEditBehindALinkIsSavedAndReported(t *testing.T) {
	n := operatedNode(t, t.TempDir(), true)
	writeTree(t, n.dir, tree{"mine": "linked edit"})
	n.write(tree{plain: "-> ../../mine"})
	n.sync()
	n.overwrite()
	item := n.sync().item(plain)
	saved, _ := os.ReadFile(item.Saved)
	if target, _ := os.ReadFile(n.dir + "/mine"); item.Overwritten == 0 || string(saved) != "linked edit" || string(target) != "plain 1" {
		t.Fatalf("%+v: saved %q, and the link leads to %q", item, saved, target)
	}
	must(t, os.WriteFile(n.file(plain), saved, 0))
	if plan := n.sync(); plan.NeedsAttention() || n.installed()[edited] != scriptEdited {
		t.Errorf("%+v", plan.Items)
	}
}

// fakeWriter is running for as long as it has a name.
type fakeWriter struct {
	name    string
	stamp   int64
	watched bool
}

func (f *fakeWriter) Running() string           { return f.name }
func (f *fakeWriter) Exclude() (func(), string) { return func() {}, f.name }
func (f *fakeWriter) Stamp() int64              { return f.stamp }
func (f *fakeWriter) IsWatched() bool           { return f.watched }

func TestAdoptionDoesNotCallAMissingHookNew(t *testing.T) {
	n := newNode(t, t.TempDir())
	n.write(tree{plain: "plain 1"})
	if item := n.ship(shipped1).sync().item(deleted); !item.Warning || !strings.Contains(item.Reason, "or deleted here") {
		t.Errorf("%+v", item)
	}
}

func TestEditThatTheFirstSyncRenamesIsRecordedInFull(t *testing.T) {
	n := newNode(t, t.TempDir())
	n.RestoreEdits = true
	n.write(tree{"a.d/former": scriptEdited})
	n.expect(n.ship(shipped1, renamedFrom(edited, "a.d/former")).sync(), edited, Rename)
	before := n.installed()
	n.overwrite()
	n.sync()
	n.holds(before)
}

// Across filesystems, an entry can have files in the hooks folder.
func TestPruningRemovesNothingWhileTheOtherWriterRuns(t *testing.T) {
	t.Parallel()
	n := operatedNode(t, t.TempDir(), true)
	first := change{ID: 1, Time: n.history()[0].Time}
	n.write(tree{first.originals() + "/0": "original"})
	n.OtherWriter = &fakeWriter{name: "configure"}
	for i := range keptChanges + pruneEvery {
		n.write(tree{edited: fmt.Sprintln("edit", i)})
		n.watch()
	}
	if !exists(n.file(first.originals())) {
		t.Error("a folder was removed from under the other writer")
	}
}

func TestUndoFindsAnEntryThatRecordingAnEditWouldPrune(t *testing.T) {
	t.Parallel()
	n := newNode(t, t.TempDir())
	n.RecordEdits = true
	n.ship(tree{edited: "shipped", deleted: "old"}).sync()
	oldest := n.ship(tree{edited: "shipped", deleted: "new"}).sync().Change
	for i := oldest + 1; i < keptChanges+pruneEvery; i++ {
		n.ship(tree{edited: "shipped", deleted: "new", plain: fmt.Sprint(i)}).sync()
	}
	n.write(tree{edited: "first edit\n"})
	n.watch()
	n.write(tree{edited: "second edit\n"})
	n.mustWork(n.undo(fmt.Sprint(oldest)))
	if got, entries := n.installed()[deleted], len(n.history()); got != "old" || entries != keptChanges {
		t.Errorf("the hook is %q, and the history has %d entries", got, entries)
	}
}

func TestDisplacedEditsStillCountAsTheOperators(t *testing.T) {
	want := map[string]HookState{edited: Edited, disabled: Disabled, deleted: Deleted, plain: Untouched, added: NotShipped}
	for _, restore := range []bool{false, true} {
		n := operatedNode(at{t, fmt.Sprint("restore ", restore)}, t.TempDir(), restore)
		check := func(when string) {
			dry := n.Options
			dry.DryRun = true
			plan := n.mustWork(Run(context.Background(), dry))
			for name, state := range want {
				if got := plan.Leaves(name); got != state {
					n.t.Fatalf("%s: %s is %v, want %v", when, name, got, state)
				}
			}
		}
		check("before the overwrite")
		other := &fakeWriter{name: "configure"}
		n.OtherWriter = other
		n.ship(shipped2).copyIn(tree{disabled: "disabled 2"})
		check("during the copy")
		n.overwrite()
		n.watch()
		check("after the copy")
		other.name = ""
		n.sync()
		check("after a sync")
	}
}

func TestUndoBringsBackAnOverwrittenEditOfAHookThatHasLeft(t *testing.T) {
	for _, c := range []struct{ shipped, want tree }{
		{tree{"a.d/new": "v1"}, tree{"a.d/new": "mine"}},
		{tree{"a.d/other": "other"}, tree{"a.d/other": "other", h: "mine"}},
	} {
		n := newNode(at{t, fmt.Sprint(c.shipped)}, t.TempDir())
		n.RecordEdits = true
		n.ship(tree{h: "v1"}).sync()
		n.write(tree{h: "mine"})
		n.sync()
		n.overwrite()
		id := n.sync().item(h).Overwritten
		n.ship(c.shipped).sync()
		n.mustWork(n.undo(fmt.Sprint(id)))
		if plan := n.sync(); plan.NeedsAttention() {
			n.t.Fatalf("%+v", plan.Items)
		}
		n.holds(c.want)
	}
}
