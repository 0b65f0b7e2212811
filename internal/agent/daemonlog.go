package agent

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/hook-sync/hook-sync/internal/events"
	"github.com/hook-sync/hook-sync/internal/hint"
	"github.com/hook-sync/hook-sync/internal/report"
)

// A failure that goes on is summed up after a minute, and then ever less
// often, down to once an hour.
const (
	firstSummary = time.Minute
	lastSummary  = time.Hour
)

// quietLog logs what is new, and counts what is not.
type quietLog struct {
	log     func(format string, args ...any)
	now     func() time.Time
	failing map[string]*repeatedFailure
	output  map[string]string
}

// repeatedFailure is one subject failing again and again.
type repeatedFailure struct {
	cause    string
	count    int
	reported int // the count at the last line
	next     time.Time
	pause    time.Duration
}

func newQuietLog(log func(string, ...any), now func() time.Time) *quietLog {
	return &quietLog{log: log, now: now, failing: map[string]*repeatedFailure{}, output: map[string]string{}}
}

func (q *quietLog) runs(runs []events.Run) {
	for _, run := range runs {
		switch {
		case run.Outcome == events.OK:
			q.succeeded(run.Path)
			q.printed(run.Path, run.Output)
		case run.Bad() && q.failed(run.Path, run.Reason):
			q.lines(run.Path, run.Output)
		}
	}
}

func (q *quietLog) outcome(subject string, err error) {
	if err == nil {
		q.succeeded(subject)
	} else if q.failed(subject, err.Error()) && hint.Of(err) != "" {
		q.log("hint: %s", hint.Of(err))
	}
}

// failed logs a failure if it is the first in a row, and reports whether it was.
// A later one waits for the summary even if its text differs, because the text
// may only hold another time or port.
func (q *quietLog) failed(subject, cause string) (first bool) {
	s := q.failing[subject]
	if s == nil {
		q.failing[subject] = &repeatedFailure{cause: cause, count: 1, reported: 1, next: q.now().Add(firstSummary), pause: firstSummary}
		q.log("%s failed: %s", subject, cause)
		return true
	}
	s.cause, s.count = cause, s.count+1
	if !q.now().Before(s.next) {
		s.pause = min(2*s.pause, lastSummary)
		s.next = q.now().Add(s.pause)
		q.summary(subject, s)
	}
	return false
}

func (q *quietLog) summary(subject string, s *repeatedFailure) {
	if s.count > s.reported {
		q.log("%s has failed %d times in a row: %s", subject, s.count, s.cause)
		s.reported = s.count
	}
}

func (q *quietLog) succeeded(subject string) {
	if s := q.failing[subject]; s != nil {
		q.log("%s works again; it had failed %s in a row", subject, report.Count(s.count, "time"))
		delete(q.failing, subject)
	}
}

// printed logs output, unless the pass before had the same.
func (q *quietLog) printed(subject, output string) {
	if output != q.output[subject] {
		q.lines(subject, output)
	}
	q.output[subject] = output
	if output == "" {
		delete(q.output, subject)
	}
}

func (q *quietLog) lines(subject, output string) {
	for line := range strings.Lines(output) {
		if line = strings.TrimRight(line, "\r\n"); line != "" {
			q.log("%s: %s", subject, line)
		}
	}
}

func (q *quietLog) close() {
	for _, subject := range slices.Sorted(maps.Keys(q.failing)) {
		q.summary(subject, q.failing[subject])
	}
}
