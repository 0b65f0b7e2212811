package report

import (
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/hook-sync/hook-sync/internal/hint"
)

// Status is a verdict.
type Status string

// The statuses.
const (
	OK Status = "ok"
	// Skip means that the check could not be made.
	Skip Status = "skip"
	Warn Status = "warn"
	Fail Status = "fail"
)

// Bad reports whether someone should act.
func (s Status) Bad() bool { return s == Warn || s == Fail }

// Finding is one thing that a check found.
type Finding struct {
	Status  Status `json:"status"`
	Message string `json:"message"`
	// Hint is the way forward. Each warning and failure has one.
	Hint string `json:"hint,omitempty"`
	// Command, if set, is what the hint asks to run, ready for a shell.
	Command string `json:"command,omitempty"`
}

// Because returns a finding of this status.
func (s Status) Because(format string, args ...any) Finding {
	return Finding{Status: s, Message: fmt.Sprintf(format, args...)}
}

// Of returns a finding of this status for an error, with its hint or else the fallback.
func (s Status) Of(err error, fallback string) Finding {
	if way := hint.Of(err); way != "" {
		fallback = way
	}
	return Finding{Status: s, Message: err.Error(), Hint: fallback}
}

// Then adds the way forward.
func (f Finding) Then(format string, args ...any) Finding {
	f.Hint = fmt.Sprintf(format, args...)
	return f
}

// Run adds the command that the hint leads up to.
func (f Finding) Run(command string) Finding {
	f.Command = command
	return f
}

// String gives the cause and the way forward on one line.
func (f Finding) String() string {
	text := f.Message
	if f.Hint != "" {
		text += "; " + f.Hint
	}
	if f.Command != "" {
		text += ": " + f.Command
	}
	return text
}

// Worst returns the gravest status among the findings.
func Worst(findings []Finding) Status {
	for _, status := range []Status{Fail, Warn, Skip} {
		if slices.ContainsFunc(findings, func(f Finding) bool { return f.Status == status }) {
			return status
		}
	}
	return OK
}

// Date spells a moment. It is absolute, so a message does not change by the minute.
func Date(t time.Time) string { return t.UTC().Format(time.RFC3339) }

// Some lists the first few of total names, and counts the rest.
func Some(names []string, few, total int) string {
	names = names[:min(len(names), few)]
	if rest := total - len(names); rest > 0 {
		return fmt.Sprintf("%s and %d more", strings.Join(names, ", "), rest)
	}
	return strings.Join(names, ", ")
}

// Clip returns valid UTF-8 of at most limit bytes, which is 3 or more. The
// result shares no memory with a longer text.
func Clip(text string, limit int) string {
	if text = strings.ToValidUTF8(text, "\ufffd"); len(text) <= limit {
		return text
	}
	end := limit - len("...")
	for !utf8.RuneStart(text[end]) {
		end--
	}
	return text[:end] + "..."
}
