package sync

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/hook-sync/hook-sync/hooks"
	"github.com/hook-sync/hook-sync/sync/internal/transaction"
)

// upgrade is a sync with one of each kind of step, and a third revision that
// changes every hook again.
type upgrade struct {
	t         *testing.T
	revisions [3]*hooks.Tree
	old, new  tree
	// later is what each revision makes of the old tree, and of the new one.
	later [3][2]tree
}

func newUpgrade(t *testing.T) *upgrade {
	t.Parallel()
	dir := t.TempDir()
	revision := func(v string) tree {
		return tree{
			"a.d/update": "update " + v, "a.d/conflict": "conflict " + v, "a.d/merge": "top\nmiddle\nend " + v + "\n", "a.d/mode": "-x mode",
			"b.d/moved": "moved " + v, "b.d/carried": "carried", "c.d/deep/new": "new " + v, "lib/inside": "inside " + v,
		}
	}
	renames := []func(*hooks.Manifest){renamedFrom("b.d/moved", "a.d/moved"), renamedFrom("b.d/carried", "a.d/carried")}
	u := &upgrade{t: t, revisions: [3]*hooks.Tree{
		pack(t, dir, tree{
			"a.d/update": "update 1", "a.d/conflict": "conflict 1", "a.d/merge": "top\nmiddle\nend 1\n", "a.d/mode": "mode",
			"a.d/moved": "moved 1", "a.d/carried": "carried", "a.d/retired": "retired", "lib": "a file",
		}),
		pack(t, dir, revision("2"), renames...),
		pack(t, dir, revision("3"), renames...),
	}}
	for i, shipped := range u.revisions {
		for upgraded := range 2 {
			n := u.start()
			if u.old = n.installed(); upgraded == 1 {
				n.sync()
				u.new = n.installed()
			}
			n.Shipped = shipped
			n.sync()
			u.later[i][upgraded] = n.installed()
		}
	}
	return u
}

// start returns a node just before the upgrade.
func (u *upgrade) start() *node {
	n := newNode(u.t, u.t.TempDir())
	n.Shipped, n.Merge = u.revisions[0], true
	n.mustWork(Run(context.Background(), n.Options))
	n.write(tree{"a.d/conflict": "my conflict", "a.d/merge": "my top\nmiddle\nend 1\n", "a.d/mode": "my mode", "a.d/carried": "my carried", "a.d/addon": "addon"})
	n.Shipped = u.revisions[1]
	return n
}

// whole checks that each file that a runner could see is an old or a new hook,
// and that none is missing or there twice. On a filesystem with no exchange, one
// hook at a time may be waiting in the staging folder instead.
func (u *upgrade) whole(n *node) {
	now := n.installed()
	for name, content := range now {
		moving := name == "b.d/moved" && content == u.old["a.d/moved"]
		if !strings.HasPrefix(name, transaction.StagingFolder+"/") && content != u.old[name] && content != u.new[name] && !moving || content == "" && name[0] != '.' {
			n.t.Fatalf("%s holds %q", name, content)
		}
	}
	var missing []string
	for name := range u.old {
		if _, there := now[name]; !there && u.new[name] != "" {
			missing = append(missing, name)
		}
	}
	for _, name := range []string{"moved", "carried"} {
		switch before, after := now["a.d/"+name], now["b.d/"+name]; {
		case before != "" && after != "":
			n.t.Fatalf("%s is there twice: %q", name, now)
		case before == "" && after == "":
			missing = append(missing, name)
		}
	}
	if aside, _ := filepath.Glob(n.file(transaction.StagingFolder + "/*.aside")); len(missing) > min(len(aside), 1) {
		n.t.Fatalf("%q are missing", missing)
	}
}

// recovers checks what comes next. By turns, that is a run of hooks or a sync
// of each revision.
func (u *upgrade) recovers(n *node, turn int) {
	u.whole(n)
	revision := turn % 3
	n.Shipped = u.revisions[revision]
	want := u.later[revision][:]
	if turn%2 == 0 {
		_, err := Recover(context.Background(), n.Options, func() error { return nil })
		must(n.t, err)
		upgraded := slices.IndexFunc([]tree{u.old, u.new}, func(whole tree) bool { return maps.Equal(whole, n.installed()) })
		if upgraded < 0 {
			n.t.Fatalf("neither all old nor all new: %q", n.installed())
		}
		want = want[upgraded:][:1]
	}
	n.mustWork(n.do(Run))
	if got := n.installed(); !slices.ContainsFunc(want, func(w tree) bool { return maps.Equal(w, got) }) {
		n.t.Fatalf("revision %d made\n%q\nwant one of\n%q", revision+1, got, want)
	}
	if edit := "my top\nmiddle\nend 1\n"; !n.keeps(edit) {
		n.t.Fatalf("the edit %q is lost", edit)
	}
	must(n.t, os.RemoveAll(n.dir))
}

// at labels a failure with where the fault was.
type at struct {
	*testing.T
	where string
}

func (a at) Fatalf(format string, args ...any) {
	a.Helper()
	a.T.Fatalf("%s: %s", a.where, fmt.Sprintf(format, args...))
}

var filesystems = map[string]func(*disk){
	"one filesystem":               func(*disk) {},
	"two filesystems, no exchange": func(d *disk) { d.noExchange, d.twoFilesystems = true, true },
}

func eachFilesystem(t *testing.T, test func(u *upgrade, shape func(*disk))) {
	t.Parallel()
	for name, shape := range filesystems {
		t.Run(name, func(t *testing.T) { test(newUpgrade(t), shape) })
	}
}

// interrupt kills the upgrade at its k-th write. It returns nil if there are fewer.
func (u *upgrade) interrupt(shape func(*disk), k int, where string) (*node, *disk) {
	n := u.start()
	n.t = at{u.t, where}
	d := n.newDisk()
	shape(d)
	came := d.killAtWrite(k)
	if _, _ = Run(context.Background(), d.on(n)); !came() {
		d.close()
		return nil, nil
	}
	return n, d
}

func TestEventFoldersHoldOnlyWholeHooksAtEveryInstant(t *testing.T) {
	eachFilesystem(t, func(u *upgrade, shape func(*disk)) {
		n := u.start()
		d := n.newDisk()
		defer d.close()
		shape(d)
		d.changed = func() { u.whole(n) }
		n.mustWork(Run(context.Background(), d.on(n)))

		// Once it has returned, the sync is durable.
		d.cutPower(0, rand.New(rand.NewPCG(1, 1)))
		n.holds(u.new)
		if plan := n.sync(); plan.Changes() > 0 || len(plan.Notes) > 0 {
			u.t.Errorf("%+v", plan)
		}
		entries, err := History(context.Background(), n.Options, "")
		must(n.t, err)
		if len(entries) != 2 || entries[1].Problem != "" || !n.keeps(u.old["a.d/merge"]) {
			u.t.Errorf("history: %+v", entries)
		}
	})
}

func TestKillOrPowerCutAtEveryWrite(t *testing.T) {
	eachFilesystem(t, func(u *upgrade, shape func(*disk)) {
		random := rand.New(rand.NewPCG(1, 2))
		const killed = -1
		for k := 0; ; k++ {
			for turn, chance := range []float64{killed, killed, 0, 1, 0.5, 0.5} {
				n, d := u.interrupt(shape, k, fmt.Sprintf("write %d, chance %v", k, chance))
				if n == nil && k < 40 {
					u.t.Fatalf("only %d writes", k)
				} else if n == nil {
					return
				}
				if chance != killed {
					d.cutPower(chance, random)
				}
				d.close()
				u.recovers(n, k+turn)
			}
		}
	})
}

// Two disks write back at their own pace, so one may keep everything while the
// other keeps only what was flushed.
func TestPowerCutThatSparesOneFolder(t *testing.T) {
	eachFilesystem(t, func(u *upgrade, shape func(*disk)) {
		for k := 0; ; k++ {
			for turn, spared := range []string{"hooks", "state"} {
				n, d := u.interrupt(shape, k, fmt.Sprintf("write %d, %s spared", k, spared))
				if n == nil {
					return
				}
				must(n.t, d.makeAllDurable([]string{n.Hooks, n.State}[turn]))
				d.cutPower(0, rand.New(rand.NewPCG(1, 1)))
				d.close()
				if exists(filepath.Join(n.Hooks, transaction.StagingFolder, "0")) && !exists(filepath.Join(n.State, transaction.JournalFolder)) {
					n.t.Fatalf("there are staged files, and no journal folder")
				}
				u.recovers(n, k+turn)
			}
		}
	})
}

var errnos = []error{syscall.ENOSPC, syscall.EIO, syscall.EROFS, syscall.EACCES}

// failAt fails the k-th call, and if lasting all later writes too.
func (d *disk) failAt(k int, errno error, lasting bool) {
	d.calls = 0
	d.fail = func(call int, _ string, writes bool) error {
		if call == k || lasting && writes && call > k {
			return errno
		}
		return nil
	}
}

func TestFailureAtEveryCall(t *testing.T) {
	eachFilesystem(t, func(u *upgrade, shape func(*disk)) {
		for k, reached := 0, true; reached; k++ {
			for i, errno := range errnos {
				lasting := (k+i)%2 == 0
				n := u.start()
				n.t = at{u.t, fmt.Sprintf("%v at call %d, lasting %v", errno, k, lasting)}
				d := n.newDisk()
				shape(d)
				d.failAt(k, errno, lasting)
				plan, err := Run(context.Background(), d.on(n))
				d.close()
				switch reached = d.calls > k; {
				case err != nil && !lasting:
					wantError(n.t, err, errno.Error())
					n.holds(u.old)
				case err == nil && slices.ContainsFunc(plan.Items, func(item Item) bool {
					return strings.Contains(item.Reason, "read") || strings.Contains(item.Reason, "not merged")
				}):
					// A hook that cannot be read is kept, until it can.
					n.sync()
					n.holds(u.new)
				}
				u.recovers(n, k+i)
			}
		}
	})
}

func TestKillPowerCutOrFailureAtEveryCallOfTheRecovery(t *testing.T) {
	eachFilesystem(t, func(u *upgrade, shape func(*disk)) {
		// The kills that leave the most to do: just before the commit, halfway
		// through the steps, just before and just after the journal, and just
		// after the commit.
		var first, commit int
		for k := 0; commit == 0; k++ {
			n, d := u.interrupt(shape, k, "")
			if !exists(filepath.Join(n.State, transaction.JournalFile)) {
				first = k + 1
			} else if !exists(filepath.Join(n.State, transaction.NextStateFile)) {
				commit = k
			}
			d.close()
		}
		random := rand.New(rand.NewPCG(3, 4))
		for _, k := range []int{first - 1, first, (first + commit) / 2, commit - 1, commit} {
			for _, fault := range []string{"kill", "power cut", "failure"} {
				for j, reached := 0, true; reached; j++ {
					n, d := u.interrupt(shape, k, fmt.Sprintf("write %d, then a %s at %d", k, fault, j))
					came := d.killAtWrite(j)
					if fault == "failure" {
						d.failAt(j, errnos[j%len(errnos)], false)
						came = func() bool { return d.calls > j }
					}
					_, _ = Recover(context.Background(), d.on(n), func() error { return nil })
					if reached = came(); fault == "power cut" {
						d.cutPower(float64(j%3)/2, random)
					}
					d.close()
					u.recovers(n, j)
				}
			}
		}
	})
}

// An operator may well look at a node, and edit a hook, before hook-sync runs again.
func TestEditAfterAKillSurvivesTheRecovery(t *testing.T) {
	eachFilesystem(t, func(u *upgrade, shape func(*disk)) {
		for k := 0; ; k++ {
			n, d := u.interrupt(shape, k, fmt.Sprintf("write %d", k))
			if n == nil {
				return
			}
			d.close()
			base := n.installed()["a.d/update"]
			n.write(tree{"a.d/update": "late edit"})
			item := n.sync().item("a.d/update")
			if got := n.installed()["a.d/update"]; got != "late edit" {
				n.t.Fatalf("the edit became %q", got)
			}
			// An edit of the new copy has missed nothing.
			if item.Conflict != (base == "update 1") {
				n.t.Fatalf("an edit of %q gave %+v", base, item)
			}
		}
	})
}

// node.sync compares the dry run with the real one.
func TestDryRunKnowsWhatCannotBeRolledBack(t *testing.T) {
	u := newUpgrade(t)
	for _, deleted := range [][]string{{"a.d/carried", "b.d/carried"}, {"a.d"}} {
		for k := 0; ; k++ {
			n, d := u.interrupt(func(*disk) {}, k, fmt.Sprintf("write %d, and %s deleted", k, deleted))
			if n == nil {
				break
			}
			d.close()
			for _, name := range deleted {
				n.remove(name)
			}
			n.sync()
			if got := n.installed()["b.d/carried"]; got != "" && got != "my carried" {
				n.t.Fatalf("a deleted hook is back as %q", got)
			}
		}
	}
}

// A rollback may add a history entry, which is then the one that an undo takes.
func TestDryRunOfAnUndoKnowsWhatTheRollbackSaves(t *testing.T) {
	eachFilesystem(t, func(u *upgrade, shape func(*disk)) {
		rescues := 0
		for k := 0; ; k++ {
			n, d := u.interrupt(shape, k, fmt.Sprint("write ", k))
			if n == nil {
				break
			}
			d.close()
			n.write(tree{"a.d/merge": "edited after the kill\n"})
			_, _ = n.undo("") // It may be refused, if the dry run is too.
			if slices.ContainsFunc(n.history(), func(e Entry) bool { return e.Command == Rescuing }) {
				rescues++
			}
		}
		if rescues == 0 {
			u.t.Error("no rollback saved a file")
		}
	})
}

func TestKillWhileInstallingAfreshDeletesNoHook(t *testing.T) {
	t.Parallel()
	files := tree{h: "v1", "b.d/other": "other"}
	random := rand.New(rand.NewPCG(5, 6))
	for k, reached := 0, true; reached; k++ {
		for _, chance := range []float64{0, 0.5, 1} {
			n := newNode(at{t, fmt.Sprintf("write %d", k)}, t.TempDir())
			n.ship(files).sync()
			must(t, os.RemoveAll(n.Hooks))
			d := n.newDisk()
			came := d.killAtWrite(k)
			_, _ = Run(context.Background(), d.on(n))
			reached = came()
			d.cutPower(chance, random)
			d.close()
			n.sync()
			n.holds(files)
		}
	}
}

// Each way of saving is tried before each call that a sync makes.
func TestEditSavedDuringASyncIsNeverLost(t *testing.T) {
	t.Parallel()
	for name, shape := range filesystems {
		t.Run(name, func(t *testing.T) { saveBeforeEachCall(t, shape) })
	}
	t.Run("two filesystems, no leases", func(t *testing.T) {
		saveBeforeEachCall(t, func(d *disk) { d.twoFilesystems, d.noLeases = true, true })
	})
}

func saveBeforeEachCall(t *testing.T, shape func(*disk)) {
	t.Parallel()
	saves := map[string]func(n *node, name string, opened *os.File){
		"in place": func(n *node, name string, _ *os.File) { n.write(tree{name: "raced"}) },
		"by rename": func(n *node, name string, _ *os.File) {
			n.write(tree{".swap": "raced"})
			must(n.t, os.Rename(n.file(".swap"), n.file(name)))
		},
		"through a file opened before": func(n *node, _ string, opened *os.File) {
			if opened != nil {
				_, err := opened.WriteAt([]byte("raced"), 0)
				must(n.t, err)
			}
		},
	}
	for how, save := range saves {
		for _, name := range []string{"a.d/update", "a.d/remove", "a.d/install"} {
			if name == "a.d/install" && how == "through a file opened before" {
				continue
			}
			for k, reached := 0, true; reached; k++ {
				n := newNode(at{t, fmt.Sprintf("%s %s at call %d", name, how, k)}, t.TempDir())
				n.ship(tree{"a.d/update": "u1", "a.d/remove": "r1", "a.d/other": "o1"}).sync()
				n.ship(tree{"a.d/update": "u2", "a.d/install": "i2", "a.d/other": "o2"})
				opened, _ := os.OpenFile(n.file(name), os.O_WRONLY, 0)
				d := n.newDisk()
				shape(d)
				d.fail = func(call int, _ string, _ bool) error {
					if call == k {
						save(n, name, opened)
					}
					return nil
				}
				n.mustWork(Run(context.Background(), d.on(n)))
				d.close()
				_ = opened.Close()
				if reached = d.calls > k; !reached {
					break
				}
				if n.installed()["a.d/other"] != "o2" {
					n.t.Fatalf("the other hook was not updated")
				}
				if n.installed()[name] == "raced" {
					continue
				}
				if notes := n.sync().Notes; how != "through a file opened before" || len(notes) != 1 || !strings.Contains(notes[0], "undo 2") {
					n.t.Fatalf("the edit is not installed; notes: %q", notes)
				}
				n.mustWork(n.undo("2"))
				if got := n.installed()[name]; got != "raced" {
					n.t.Fatalf("undo gave %q", got)
				}
			}
		}
	}
}
