package sync

import (
	"context"
	"io/fs"
	"os"
	"strconv"
	"strings"
	stdsync "sync"
	"testing"
	"time"

	"github.com/spf13/afero"

	"github.com/hook-sync/hook-sync/internal/files"
)

// These tests are about changes that resemble an overwrite, and overwrites that
// resemble something else.

func (n *node) backdate(name string, by time.Duration) {
	n.t.Helper()
	then := time.Now().Add(-by)
	must(n.t, os.Chtimes(n.file(name), then, then))
}

// An overwrite would have replaced the edit of yesterday too.
func TestHooksPutBackBesideAnOlderEditAreNotRestored(t *testing.T) {
	n := operatedNode(t, t.TempDir(), true)
	n.write(tree{plain: "edited yesterday"})
	n.backdate(plain, 24*time.Hour)
	putBack := tree{edited: script1, disabled: "disabled 1", deleted: "deleted 1"}
	n.copyIn(putBack)
	if item := n.sync().item(edited); item.Overwritten == 0 {
		t.Errorf("the edit is not reported: %+v", item)
	}
	putBack[plain], putBack[added] = "edited yesterday", "added"
	n.holds(putBack)
}

func TestOverwriteBesideAnOpenFileIsNotTakenForTheOperators(t *testing.T) {
	n := operatedNode(t, t.TempDir(), true)
	n.ship(tree{edited: script1, plain: "plain 1"}).sync()
	f, err := os.OpenFile(n.file(plain), os.O_WRONLY, 0)
	must(t, err)
	defer f.Close()
	n.overwrite()
	n.backdate(edited, time.Minute)
	n.backdate(plain, time.Minute)
	if item := n.sync().item(edited); item.Overwritten == 0 {
		t.Errorf("the edit is not reported: %+v", item)
	}
}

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
		n := operatedNode(at{t, name}, t.TempDir(), true)
		n.copyIn(tree{disabled: "disabled 1", name: ""})
		then := time.Now().Add(-time.Minute)
		must(t, os.Chtimes(n.file(disabled), then, then))
		must(t, os.Chtimes(n.file(name), then, then))
		n.sync()
		saved := n.history()[len(n.history())-1].ID
		n.overwrite()
		if n.sync(); n.installed()[name] != shipped1[name] {
			n.t.Fatalf("the unfinished copy was restored: %q", n.installed())
		}
		n.mustWork(n.undo(strconv.Itoa(int(saved))))
		n.holds(operated)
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
	overwrite := stdsync.OnceFunc(func() {
		n.overwrite()
		// A busy machine lets us go on only a second later.
		n.backdate(first, 1500*time.Millisecond)
		n.backdate(second, 1500*time.Millisecond)
	})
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
