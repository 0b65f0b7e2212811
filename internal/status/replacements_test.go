package status

import (
	"strings"
	"testing"
	"time"

	"github.com/hook-sync/hook-sync/internal/pods"
)

func TestAReplacementIsAnnouncedOnceAndWarnedOfOnce(t *testing.T) {
	since := time.Date(2026, 3, 2, 10, 0, 0, 0, time.UTC)
	unready := []pods.Replacement{{Namespace: "shop", Name: "db-0", Since: since}}
	var told []string
	for _, step := range []struct {
		after   time.Duration
		unready []pods.Replacement
		want    string
	}{
		{0, unready, "ReplacementPending"}, {time.Minute, unready, ""},
		{3 * time.Minute, unready, "ReplacementNotReady"}, {time.Hour, unready, ""},
		{time.Hour, nil, ""}, {0, unready, "ReplacementPending"},
	} {
		var events []event
		told, events = replacementEvents(told, step.unready, since.Add(step.after))
		var got []string
		for _, e := range events {
			got = append(got, e.reason)
		}
		if strings.Join(got, " ") != step.want {
			t.Errorf("after %s: got %q, want %q", step.after, got, step.want)
		}
	}
}
