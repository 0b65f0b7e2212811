package sync

import (
	"os"
	"strconv"
	"testing"
	"time"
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
