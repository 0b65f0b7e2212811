package agent

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/hook-sync/hook-sync/internal/events"
)

func TestFailingHookIsLoggedOnceAndThenSummedUp(t *testing.T) {
	var lines []string
	var now time.Time
	log := newQuietLog(func(format string, args ...any) { lines = append(lines, fmt.Sprintf(format, args...)) }, func() time.Time { return now })
	passes := func(n int, outcome events.Outcome, output string) {
		for range n {
			log.runs([]events.Run{{Path: "h", Outcome: outcome, Reason: "exit status 1", Output: output}})
			now = now.Add(5 * time.Second)
		}
	}
	passes(60, events.Failed, "Forbidden\n")
	passes(60, events.OK, "all is well\n")
	passes(3, events.Failed, "")
	log.close()
	want := []string{
		"h failed: exit status 1", "h: Forbidden",
		"h has failed 13 times in a row: exit status 1", "h has failed 37 times in a row: exit status 1",
		"h works again; it had failed 60 times in a row", "h: all is well",
		"h failed: exit status 1", "h has failed 3 times in a row: exit status 1",
	}
	if !slices.Equal(lines, want) {
		t.Errorf("%q", lines)
	}
}
