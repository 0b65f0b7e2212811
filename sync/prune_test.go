package sync

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"testing"

	"github.com/hook-sync/hook-sync/hooks"
)

func TestPruningKeepsOneCopyOfEachEdit(t *testing.T) {
	a, b := []hooks.Sum{{'a'}}, []hooks.Sum{{'b'}}
	dropped := chooseToPrune([]contents{
		{id: 1, edits: a, saved: a},
		{id: 2, edits: a, saved: a},
		{id: 3, edits: b, saved: b},
		{id: 4},
		{id: 5, edits: b, stays: true}, // Its file is gone, so it is no copy.
	})
	var ids []ID
	for _, entry := range dropped {
		ids = append(ids, entry.id)
	}
	if !slices.Equal(ids, []ID{4, 1}) {
		t.Errorf("it drops %v", ids)
	}
}

// upgradeUntilPruned ships files, with one more hook that changes until the
// first entries of the history are due to go.
func (n *node) upgradeUntilPruned(files tree) {
	for i := range keptChanges + pruneEvery {
		files = maps.Clone(files)
		files["c.d/changing"] = fmt.Sprint(i)
		n.ship(files).sync()
	}
}

func TestPruningSparesAFileThatWasWrittenAfterItWasReplaced(t *testing.T) {
	t.Parallel()
	n := newNode(t, t.TempDir())
	n.ship(tree{h: "v0"}).sync()
	opened, err := os.OpenFile(n.file(h), os.O_WRONLY|os.O_APPEND, 0)
	must(t, err)
	n.ship(tree{h: "v1"}).sync()
	_, err = opened.WriteString(" and more")
	must(t, errors.Join(err, opened.Close()))
	n.upgradeUntilPruned(tree{h: "v1"})
	n.keepsAll([]string{"v0 and more"})
}

// That entry has no content of the operator's, so only the record keeps it.
func TestPruningSparesAnOverwriteThatIsStillReported(t *testing.T) {
	t.Parallel()
	n := newNode(t, t.TempDir())
	n.RecordEdits = true
	n.ship(shipped1).sync()
	n.remove(deleted)
	n.watch()
	n.overwrite()
	entry := n.sync().item(deleted).Overwritten
	n.upgradeUntilPruned(shipped1)
	n.mustWork(n.undo(fmt.Sprint(entry)))
	if exists(n.file(deleted)) {
		t.Error("the undo did not delete the hook again")
	}
}
