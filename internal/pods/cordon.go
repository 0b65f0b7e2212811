package pods

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/hook-sync/hook-sync/internal/hint"
	"github.com/hook-sync/hook-sync/internal/kube"
)

// maxConflicts bounds how often a patch is redone because the Node changed under it.
const maxConflicts = 8

// CordonState is what a command did about the cordon, or in a dry run would do.
type CordonState string

// The cordon's states. A command that has nothing to do with it gives none.
const (
	CordonSet CordonState = "set"
	// CordonKept means that the node was cordoned already, and stays so.
	CordonKept   CordonState = "kept"
	CordonLifted CordonState = "lifted"
	CordonAbsent CordonState = "absent"
)

// changeCordon reads the node's cordon, asks next what it should be, and returns
// the latter. The server applies the change only if the Node is still as it was read.
func (c *command) changeCordon(ctx context.Context, dryRun DryRun, next func(cordon) cordon) (want cordon, err error) {
	attempt := func() error {
		node, err := c.client.Node(ctx, c.result.Node)
		if err != nil {
			return err
		}
		had := cordonOf(node)
		want = next(had)
		if want.equal(had) || dryRun == ClientDryRun {
			return nil
		}
		node, err = c.client.PatchNode(ctx, node.Name, want.patch(node.ResourceVersion), dryRun == ServerDryRun)
		if err == nil && cordonOf(node).owner != want.owner {
			return errors.New("the server accepted the change, but admission undid it")
		}
		return err
	}
	for range maxConflicts {
		err = retry(ctx, attempt)
		if !apierrors.IsConflict(err) {
			break
		}
	}
	return want, kube.Cause(err)
}

func (c *command) cordon(ctx context.Context, dryRun DryRun, by cordonOwner) (CordonState, error) {
	now, err := c.changeCordon(ctx, dryRun, func(had cordon) cordon {
		want := had.with(by, c.local.stateOnHost())
		// A restart's cordon lasts only while it removes pods, and that is its change.
		c.result.Changed = c.result.Changed || by == byDrain && had.owner == nobody
		return want
	})
	if err != nil {
		c.result.Changed = false
		return "", hint.With(fmt.Errorf("cannot cordon node %q, so no pod was touched: %w", c.result.Node, err),
			"let these credentials patch the Node, or name others with --kubeconfig")
	}
	if now.owner != by {
		return CordonKept, nil
	}
	return CordonSet, nil
}

// uncordon changes the cordon as next says, and tells in the result whether that lifted it.
func (c *command) uncordon(ctx context.Context, next func(cordon) cordon) error {
	_, err := c.changeCordon(ctx, c.DryRun, func(had cordon) cordon {
		// If a reply is lost, the next read finds no cordon, and the first answer stands.
		want := next(had)
		if want.owner != nobody {
			c.result.Cordon = CordonKept
		} else if had.owner != nobody {
			c.result.Cordon = CordonLifted
		}
		return want
	})
	if err != nil {
		c.result.Cordon = ""
		return c.explain(ctx, fmt.Errorf("cannot uncordon node %q: %w", c.result.Node, err))
	}
	c.result.Changed = c.result.Changed || c.result.Cordon == CordonLifted
	return nil
}
