package agent

import (
	"maps"
	"testing"

	"github.com/hook-sync/hook-sync/internal/mounts"
	"github.com/hook-sync/hook-sync/sync"
)

func TestADryRunKnowsWhichMountedHooksTheSyncWouldReplace(t *testing.T) {
	got := mountsAfter("/hooks", []sync.Item{
		{Path: "updated", Action: sync.Update},
		{Path: "removed", Action: sync.Remove},
		{Path: "new-name", From: "old-name", Action: sync.Rename},
		{Path: "in-conflict", Action: sync.Conflict},
		{Path: "restored", Action: sync.Conflict, Restored: true},
	})
	want := map[string]mounts.Status{
		"/hooks/updated": mounts.Stale, "/hooks/restored": mounts.Stale,
		"/hooks/removed": mounts.Unknown, "/hooks/old-name": mounts.Unknown,
	}
	if !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
