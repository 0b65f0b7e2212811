package sync

import (
	"os"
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
