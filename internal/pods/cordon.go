package pods

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/hook-sync/hook-sync/internal/hint"
	"github.com/hook-sync/hook-sync/internal/kube"
)

// CordonAnnotation on a Node names the command that cordoned it.
const CordonAnnotation = "hook-sync/cordon"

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

// cordonOwner is who cordoned a node.
type cordonOwner string

const (
	nobody      cordonOwner = ""
	byRestart   cordonOwner = "restart"
	byDrain     cordonOwner = "drain"
	someoneElse cordonOwner = "someone else"
)

// cordonOwnerOf does not trust the annotation alone: "kubectl uncordon" leaves it
// behind, and the next "kubectl cordon" would then look like ours.
func cordonOwnerOf(node *corev1.Node) cordonOwner {
	if !node.Spec.Unschedulable {
		return nobody
	}
	setByOther := slices.ContainsFunc(node.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager != kube.FieldManager && entry.FieldsV1 != nil &&
			bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:unschedulable"`))
	})
	if owner := cordonOwner(node.Annotations[CordonAnnotation]); !setByOther && (owner == byRestart || owner == byDrain) {
		return owner
	}
	return someoneElse
}

// after gives the owner once another command has asked for the cordon. Nobody takes
// over someone else's, but a drain takes a restart's, which would be lifted too soon.
func (owner cordonOwner) after(asker cordonOwner) cordonOwner {
	if owner == nobody || owner == byRestart {
		return asker
	}
	return owner
}

// changeCordon reads who owns the cordon, asks next who should, and returns the
// first of the two. One patch sets the cordon and its annotation, and the server
// applies it only if the Node has not changed since it was read.
func (c *command) changeCordon(ctx context.Context, dryRun DryRun, next func(cordonOwner) cordonOwner) (had cordonOwner, err error) {
	attempt := func() error {
		node, err := c.client.Node(ctx, c.result.Node)
		if err != nil {
			return err
		}
		had = cordonOwnerOf(node)
		want := next(had)
		if want == had || dryRun == ClientDryRun {
			return nil
		}
		node, err = c.client.PatchNode(ctx, node.Name, cordonPatch(node.ResourceVersion, want), dryRun == ServerDryRun)
		if err == nil && cordonOwnerOf(node) != want {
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
	return had, kube.Cause(err)
}

func cordonPatch(version string, owner cordonOwner) []byte {
	annotation := "null"
	if owner != nobody {
		annotation = strconv.Quote(string(owner))
	}
	return fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q,"annotations":{%q:%s}},"spec":{"unschedulable":%t}}`,
		version, CordonAnnotation, annotation, owner != nobody)
}

func (c *command) cordon(ctx context.Context, dryRun DryRun, by cordonOwner) (CordonState, error) {
	had, err := c.changeCordon(ctx, dryRun, func(had cordonOwner) cordonOwner { return had.after(by) })
	if err != nil {
		return "", hint.With(fmt.Errorf("cannot cordon node %q, so no pod was touched: %w", c.result.Node, err),
			"let these credentials patch the Node, or name others with --kubeconfig")
	}
	if had.after(by) != by {
		return CordonKept, nil
	}
	return CordonSet, nil
}

// uncordon lifts the cordon if one of the given owners has it, and says so in the result.
func (c *command) uncordon(ctx context.Context, owners ...cordonOwner) error {
	had, err := c.changeCordon(ctx, c.DryRun, func(had cordonOwner) cordonOwner {
		if slices.Contains(owners, had) {
			c.result.Cordon = CordonLifted // This stands if the reply is lost and the next read finds no cordon.
			return nobody
		}
		return had
	})
	if err != nil {
		c.result.Cordon = ""
		return c.explain(ctx, fmt.Errorf("cannot uncordon node %q: %w", c.result.Node, err))
	}
	if had != nobody && !slices.Contains(owners, had) {
		c.result.Cordon = CordonKept
	}
	return nil
}
