// Package sync brings installed hooks up to date without losing an edit.
//
// A hook has three copies: the shipped one in the package, the recorded one,
// which is the shipped copy as of the last sync that settled it, and the
// installed one. Comparing them gives a Plan, which is carried out as one
// transaction: after a failure, a kill or a power cut, the next call that
// writes finds all of it done or takes all of it back. Whatever is replaced or
// removed moves to the history.
//
// Calls from any number of processes take turns.
package sync

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/hook-sync/hook-sync/hooks"
	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/internal/stored"
)

// ErrNewerState means that a later release wrote the state. Nothing is changed.
var ErrNewerState = stored.ErrNewer

// Options says what to work on.
type Options struct {
	// Shipped is the package's tree. Recover, History and Last need none.
	Shipped *hooks.Tree
	// Hooks and State are folders, which are created when needed.
	Hooks, State string
	// Revision labels the change. "" means the last one given.
	Revision string
	// Earlier adds to the earlier shipped copies that the manifest lists.
	Earlier map[string][]Copy
	// Merge lets Run merge an edit with a shipped change that it does not touch.
	Merge bool
	// DryRun returns the same plan, and writes nothing at all.
	DryRun bool
	// Waiting, if set, is told who holds the lock during a long wait.
	Waiting func(holder string)

	open files.Opener
	// labelsOnly spares decoding the records.
	labelsOnly bool
}

// Run syncs the installed hooks with the shipped ones. A conflict is no error.
// After an error the hooks are as they were, or will be once Recover succeeds.
func Run(ctx context.Context, o Options) (*Plan, error) {
	return o.change(ctx, (*session).planSync)
}

// Recover finishes or takes back an interrupted change, and calls settled
// while no other change can begin. With nothing to recover it writes nothing.
// The notes say what it did.
func Recover(ctx context.Context, o Options, settled func() error) (notes []string, err error) {
	release, err := o.lock().Share(ctx)
	if err != nil {
		return nil, err
	}
	if !exists(filepath.Join(o.State, journalFolder)) && !exists(filepath.Join(o.Hooks, stagingFolder)) {
		defer release()
		return nil, settled()
	}
	release()
	s, err := o.begin(ctx)
	defer s.end()
	if err != nil && !errors.Is(err, errUntidy) {
		return nil, err
	}
	return s.allNotes(), settled()
}

// List returns the entries of an event as they are once an interrupted change
// is settled. It writes nothing.
func List(ctx context.Context, o Options, event string) ([]hooks.Entry, error) {
	o.DryRun = true
	s, err := o.begin(ctx)
	defer s.end()
	if err != nil && !errors.Is(err, ErrNewerState) {
		return nil, err
	}
	return s.newPlan(Syncing).Event(event)
}

// Synced describes the last sync.
type Synced struct {
	Revision string
	// Source is the Dir of the tree that was synced from.
	Source string
	// Never is set if there is no state and no installed hook.
	Never bool
}

// Last describes the last sync. It writes nothing.
func Last(ctx context.Context, o Options) (Synced, error) {
	o.DryRun, o.labelsOnly = true, true
	s, err := o.begin(ctx)
	defer s.end()
	if err != nil {
		return Synced{}, err
	}
	return Synced{
		Revision: string(s.state.Revision),
		Source:   string(s.state.Source),
		Never:    !s.hadState && s.view.onlyHolds(".", nil),
	}, nil
}

// change plans and applies, and plans anew if a hook was saved in between.
func (o Options) change(ctx context.Context, plan func(*session) (*Plan, error)) (*Plan, error) {
	const attempts = 5
	if o.Shipped == nil {
		return nil, errors.New("sync: Options.Shipped is nil")
	}
	s, err := o.begin(ctx)
	defer s.end()
	if err == nil {
		err = s.fileOverwrites(ctx)
	}
	if err != nil {
		return nil, err
	}
	for attempt := 1; ; attempt++ {
		p, err := plan(s)
		if err != nil {
			return nil, err
		}
		err = s.apply(ctx, p)
		if errors.Is(err, errRaced) && attempt < attempts {
			continue
		} else if err != nil {
			return nil, fmt.Errorf("cannot change the hooks in %q: %w", o.Hooks, err)
		}
		p.Notes = append(s.allNotes(), p.Notes...)
		return p, nil
	}
}
