package sync

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"strings"
	stdsync "sync"
	"testing"

	"github.com/spf13/afero"

	"github.com/hook-sync/hook-sync/internal/files"
)

// These tests are about changes that resemble an overwrite, and overwrites that
// resemble something else.

// The shell's * leaves out a name that starts with a dot.
func TestOverwriteThatSkipsADotfileIsReversed(t *testing.T) {
	n := operatedNode(t, t.TempDir(), true)
	n.ship(tree{".keep": "", edited: script1, plain: "plain 1"}).sync()
	n.copyIn(tree{edited: script1, plain: "plain 1"})
	n.sync()
	n.holds(tree{".keep": "", edited: scriptEdited, plain: "plain 1", added: "added"})
}

func TestCopyThatWasKilledLeavesNoEditToRestore(t *testing.T) {
	t.Parallel()
	for _, name := range []string{edited, deleted, plain} {
		for _, written := range []int{0, 3} {
			n := operatedNode(at{t, fmt.Sprintf("%d bytes of %s", written, name)}, t.TempDir(), true)
			n.copyIn(tree{disabled: "disabled 1", name: shipped1[name][:written]})
			if plan := n.sync(); len(plan.Conflicts()) > 0 || n.sync().NeedsAttention() {
				n.t.Fatalf("%+v", plan.Items)
			}
			n.holds(operated)
		}
	}
}

func TestHookThatTheOperatorEmptiedIsRestored(t *testing.T) {
	n := operatedNode(t, t.TempDir(), true)
	n.copyIn(tree{plain: ""})
	n.sync()
	n.overwrite()
	n.sync()
	n.holds(tree{edited: scriptEdited, disabled: "-x disabled 1", plain: "", added: "added"})
}

// watchedFS calls before with the name of each folder that is opened, and fails if that does.
type watchedFS struct {
	files.FS
	before func(folder string) error
}

func (w watchedFS) Folder(name string) (*os.File, error) {
	if err := w.before(name); err != nil {
		return nil, err
	}
	return w.FS.Folder(name)
}

func (w watchedFS) OpenFile(name string, flag int, mode os.FileMode) (afero.File, error) {
	if err := w.before(name); err != nil {
		return nil, err
	}
	return w.FS.OpenFile(name, flag, mode)
}

func (w watchedFS) Open(name string) (afero.File, error) { return w.OpenFile(name, os.O_RDONLY, 0) }

func (n *node) beforeOpening(before func(folder string) error) Options {
	o := n.Options
	o.open = func(dir string) (files.FS, error) {
		fsys, err := openUnflushed(dir)
		return &watchedFS{fsys, before}, err
	}
	return o
}

func TestOverwriteBetweenTwoReadsIsReversed(t *testing.T) {
	const first, second = "a.d/first", "b.d/second"
	n := newNode(t, t.TempDir())
	n.RestoreEdits = true
	n.ship(tree{first: "1", second: "2"}).sync()
	n.write(tree{second: "mine"})
	n.sync()
	overwrite := stdsync.OnceFunc(n.overwrite)
	n.mustWork(Watch(context.Background(), n.beforeOpening(func(folder string) error {
		if folder == "b.d" {
			overwrite()
		}
		return nil
	})))
	n.sync()
	n.holds(tree{first: "1", second: "mine"})
}

func TestDryRunWithoutRootHidesNoOverwrite(t *testing.T) {
	n := operatedNode(t, t.TempDir(), true)
	n.overwrite()
	n.DryRun = true
	without := func(private string) *Plan {
		return n.mustWork(Run(context.Background(), n.beforeOpening(func(folder string) error {
			if strings.HasPrefix(folder, private) {
				return fs.ErrPermission
			}
			return nil
		})))
	}
	if plan := without(objectsFolder); !plan.item(edited).Restored || len(plan.Notes) > 0 {
		t.Errorf("with no access to the objects: %+v, %q", plan.Items, plan.Notes)
	}
	if plan := without(historyFolder); !strings.Contains(strings.Join(plan.Notes, "\n"), "may have been overwritten") {
		t.Errorf("with no access to the history: %q", plan.Notes)
	}
}

// Only the revision that was rolled back ships a hook of that name.
func TestOwnHookComesBackAfterARollback(t *testing.T) {
	for _, onceShipped := range []bool{false, true} {
		for _, restore := range []bool{false, true} {
			n := newNode(at{t, fmt.Sprintf("once shipped %v, restore %v", onceShipped, restore)}, t.TempDir())
			n.RecordEdits, n.RestoreEdits = true, restore
			if onceShipped {
				n.ship(tree{plain: "plain 1", added: "theirs"}).sync()
			}
			n.write(tree{added: "mine"})
			n.ship(tree{plain: "plain 1"}).sync()
			n.copyIn(tree{plain: "plain 2", added: "theirs"})
			n.Earlier = map[string][]Copy{plain: {fileOf([]byte("plain 2"), true)}, added: {fileOf([]byte("theirs"), true)}}
			if item := n.sync().item(added); !restore {
				n.mustWork(n.undo(fmt.Sprint(item.Overwritten)))
			}
			n.sync()
			n.holds(tree{plain: "plain 1", added: "mine"})
		}
	}
}

func TestEditThatShortensTheLastLineStays(t *testing.T) {
	n := operatedNode(t, t.TempDir(), true)
	n.copyIn(tree{plain: "plain"})
	n.sync()
	n.holds(changed(operated, tree{plain: "plain"}))
}

func TestSyncWorksOnceTheSavedEditIsGone(t *testing.T) {
	n := operatedNode(t, t.TempDir(), false)
	n.overwrite()
	n.sync()
	entries := n.history()
	for _, past := range entries[len(entries)-1].Hooks {
		if past.Path == edited {
			must(t, os.Remove(past.Saved))
		}
	}
	n.RestoreEdits = true
	if item := n.sync().item(edited); item.Restored || !item.Warning {
		t.Errorf("%+v", item)
	}
	n.holds(changed(operated, tree{edited: script1}))
}
