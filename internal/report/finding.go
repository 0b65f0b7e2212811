package report

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/hook-sync/hook-sync/internal/hint"
)

// Status is the result of a check.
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
	// Hint says what to do. Each warning and failure has one.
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
	return Finding{Status: s, Message: err.Error(), Hint: cmp.Or(hint.Of(err), fallback)}
}

// Then adds a hint.
func (f Finding) Then(format string, args ...any) Finding {
	f.Hint = fmt.Sprintf(format, args...)
	return f
}

// Run adds the command that the hint asks to run.
func (f Finding) Run(command string) Finding {
	f.Command = command
	return f
}

// String gives the message and the hint on one line.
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

// Worst returns the most serious status among the findings.
func Worst(findings []Finding) Status {
	for _, status := range []Status{Fail, Warn, Skip} {
		if slices.ContainsFunc(findings, func(f Finding) bool { return f.Status == status }) {
			return status
		}
	}
	return OK
}
