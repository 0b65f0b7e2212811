package sync

import (
	"maps"
	"slices"
	"testing"

	"github.com/hook-sync/hook-sync/hooks"
)

func TestPruningKeepsOneCopyOfEachEdit(t *testing.T) {
	a, b := []hooks.Sum{{'a'}}, []hooks.Sum{{'b'}}
	dropped, needed := chooseToPrune([]contents{
		{id: 1, edits: a, saved: a, objects: []hooks.Sum{{1}}},
		{id: 2, edits: a, saved: a, objects: []hooks.Sum{{2}}},
		{id: 3, edits: b, saved: b, objects: []hooks.Sum{{3}}},
		{id: 4, objects: []hooks.Sum{{4}}},
		{id: 5, edits: b, stays: true, objects: []hooks.Sum{{5}}}, // Its file is gone, so it is no copy.
	})
	var ids []ID
	for _, entry := range dropped {
		ids = append(ids, entry.id)
	}
	if !slices.Equal(ids, []ID{4, 1}) || !maps.Equal(needed, map[hooks.Sum]bool{{2}: true, {3}: true, {5}: true}) {
		t.Errorf("it drops %v, and needs %v", ids, needed)
	}
}
