package sync

import (
	"context"
	"errors"
	"testing"
)

func TestRefusalsCanBeToldApart(t *testing.T) {
	ctx := context.Background()
	resolveWith := func(n *node, meanwhile tree, content string) (*Plan, error) {
		compared, err := Compare(ctx, n.Options, h)
		must(t, err)
		n.write(meanwhile)
		return ResolveWith(ctx, n.Options, compared[0], []byte(content))
	}
	refusals := map[error]func(*node) (*Plan, error){
		ErrUnknownHook:  func(n *node) (*Plan, error) { return n.resolve(KeepEdit, "a.d/other") },
		ErrUnknownEntry: func(n *node) (*Plan, error) { return n.undo("99") },
		ErrCannotUndo:   func(n *node) (*Plan, error) { return n.undo("1") },
		ErrCannotMerge:  func(n *node) (*Plan, error) { return n.resolve(MergeEdit, h) },
		ErrBadContent:   func(n *node) (*Plan, error) { return resolveWith(n, nil, "<<<<<<< installed\n") },
		ErrChanged:      func(n *node) (*Plan, error) { return resolveWith(n, tree{h: "again"}, script2) },
		ErrSyncFirst: func(n *node) (*Plan, error) {
			return n.ship(tree{"a.d/new": script2}).resolve(KeepEdit, "a.d/new")
		},
		ErrNotWritable: func(n *node) (*Plan, error) {
			n.write(tree{"a.d": "-> elsewhere"})
			return n.resolve(TakeDefault, h)
		},
		ErrOtherHooksFolder: func(n *node) (*Plan, error) {
			n.Hooks += "-second"
			return n.do(Run)
		},
		ErrBusy: func(n *node) (*Plan, error) {
			release, err := n.lock().Take(ctx)
			must(t, err)
			defer release()
			ended, cancel := context.WithCancel(ctx)
			cancel()
			return Run(ended, n.Options)
		},
	}
	for want, provoke := range refusals {
		_, err := provoke(inConflict(t, "mine"))
		for kind := range refusals {
			if errors.Is(err, kind) != (kind == want) { //nolint:errorlint // These are the sentinels themselves.
				t.Errorf("wanted %q; errors.Is(%q, %q) is %v", want, err, kind, errors.Is(err, kind))
			}
		}
	}
}
