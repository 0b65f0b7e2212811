package agent

import (
	"strings"
	"testing"
)

func TestTheRevisionToGoBackToIsNeverOneThatWasReverted(t *testing.T) {
	for history, want := range map[string]string{
		"1": "", "1 1": "", "1 2": "1", "1 2 2": "1", "1 2 3": "2",
		"1 2 1": "1", "1 2 3 2": "2", "1 2 1 1": "1",
		"1 2 1 2": "1", "1 2 1 3": "1", "1 2 3 1 3": "1",
	} {
		var r revisionRecord
		for _, revision := range strings.Fields(history) {
			if r.Revision != "" {
				r.Earlier = append(r.Earlier, earlierRevision{Revision: r.Revision})
			}
			r.Revision = revision
		}
		if got := r.toGoBackTo(); got != want {
			t.Errorf("after %s: got %q, want %q", history, got, want)
		}
	}
}
