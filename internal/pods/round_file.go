package pods

import (
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"time"

	"github.com/hook-sync/hook-sync/internal/revision"
	"github.com/hook-sync/hook-sync/internal/stored"
)

// Validate refuses a round that could not keep a pod from being restarted twice.
func (r *Round) Validate() error {
	if r.Activation == "" || slices.ContainsFunc(r.Targets, func(t Target) bool { return t.UID == "" }) {
		return errors.New("the revision's activation or a pod's UID is missing")
	}
	return nil
}

func roundFile(state string) string { return filepath.Join(state, "round.json") }

// ReadRound returns the last round, or nil if there was none. It takes no lock
// and opens no connection. The round may be of an earlier activation.
func ReadRound(state string) (*Round, error) {
	round, _, err := stored.ReadOrCopy[Round](roundFile(state))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return round, err
}

// BelongsTo reports whether there is a round, and it is that of the activation.
func (r *Round) BelongsTo(activation revision.Activation) bool {
	if r == nil || !activation.FromMarker {
		return r != nil && r.Activation == activation.Key
	}
	// Only the marker's mtime tells when the revision became current, and anyone may
	// touch the marker. That is a new request only if it came after the last round
	// had ended.
	return r.Activation == activation.Key || slices.ContainsFunc(r.Targets, func(t Target) bool {
		return t.Remains() || t.At.After(activation.Since)
	})
}

// openRound returns the activation's round, which is empty if it has not begun. It writes nothing.
func (c *command) openRound(activation revision.Activation) (*Round, error) {
	round, lost, err := stored.ReadOrCopy[Round](roundFile(c.local.Tracker.State))
	switch {
	case lost != nil:
		c.result.warn("%v; its backup copy is used", lost)
	case errors.Is(err, stored.ErrDamaged):
		c.result.warn("%v; only the pods' start times are used", err)
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return nil, err
	}
	if !round.BelongsTo(activation) || round.Node != c.result.Node {
		return &Round{Activation: activation.Key, Since: activation.Since.UTC(), Node: c.result.Node, Targets: []Target{}, now: time.Now()}, nil
	}
	round.resumed, round.now = true, time.Now()
	return round, nil
}

// save writes the round unless nothing changed, as at each pass while a budget blocks.
func (r *Round) save(state string) error { return stored.WriteWithCopy(roundFile(state), r) }
