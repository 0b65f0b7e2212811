package pods

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	stdsync "sync"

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

// holder is who cordoned a node.
type holder string

const (
	nobody      holder = ""
	byRestart   holder = "restart"
	byDrain     holder = "drain"
	someoneElse holder = "someone else"
)

// holderOf does not trust the annotation alone: "kubectl uncordon" leaves it
// behind, and the next "kubectl cordon" would then look like ours.
func holderOf(node *corev1.Node) holder {
	if !node.Spec.Unschedulable {
		return nobody
	}
	setByOther := slices.ContainsFunc(node.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager != kube.FieldManager && entry.FieldsV1 != nil &&
			bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:unschedulable"`))
	})
	if h := holder(node.Annotations[CordonAnnotation]); !setByOther && (h == byRestart || h == byDrain) {
		return h
	}
	return someoneElse
}

// handOver gives the cordon to whom next picks, seeing who has it, and returns
// who had it. One patch sets the cordon and its annotation, and applies only to
// the Node that next saw.
func (s *session) handOver(ctx context.Context, dryRun DryRun, next func(holder) holder) (had holder, err error) {
	attempt := func() error {
		node, err := s.client.Node(ctx, s.result.Node)
		if err != nil {
			return err
		}
		had = holderOf(node)
		want := next(had)
		if want == had || dryRun == ClientDryRun {
			return nil
		}
		node, err = s.client.PatchNode(ctx, node.Name, cordonPatch(node.ResourceVersion, want), dryRun == ServerDryRun)
		if err == nil && holderOf(node) != want {
			return errors.New("the server accepted the change, but admission undid it")
		}
		return err
	}
	for range maxConflicts {
		if err = retry(ctx, attempt); !apierrors.IsConflict(err) {
			break
		}
	}
	return had, kube.Cause(err)
}

func cordonPatch(version string, h holder) []byte {
	var patch struct {
		Metadata struct {
			ResourceVersion string             `json:"resourceVersion"`
			Annotations     map[string]*holder `json:"annotations"`
		} `json:"metadata"`
		Spec struct {
			Unschedulable bool `json:"unschedulable"`
		} `json:"spec"`
	}
	patch.Metadata.ResourceVersion = version
	patch.Metadata.Annotations = map[string]*holder{CordonAnnotation: nil}
	if h != nobody {
		patch.Metadata.Annotations[CordonAnnotation], patch.Spec.Unschedulable = &h, true
	}
	data, _ := json.Marshal(patch) // Strings and a bool always encode.
	return data
}

// cordon leaves anyone else's cordon theirs, except that a drain takes over a
// restart's, which would otherwise be lifted under it.
func (s *session) cordon(ctx context.Context, dryRun DryRun, by holder) (CordonState, error) {
	next := func(had holder) holder {
		if had == nobody || had == byRestart {
			return by
		}
		return had
	}
	had, err := s.handOver(ctx, dryRun, next)
	if err != nil {
		return "", hint.With(fmt.Errorf("cannot cordon node %q, so no pod was touched: %w", s.result.Node, err),
			"let these credentials patch the Node, or name others with --kubeconfig")
	}
	if next(had) != by {
		return CordonKept, nil
	}
	return CordonSet, nil
}

// lift removes the cordon if one of the given holders has it, and says so in the result.
func (s *session) lift(ctx context.Context, holders ...holder) error {
	had, err := s.handOver(ctx, s.DryRun, func(had holder) holder {
		if slices.Contains(holders, had) {
			s.result.Cordon = CordonLifted
			return nobody
		}
		return had
	})
	if err != nil {
		s.result.Cordon = ""
		return s.explain(ctx, fmt.Errorf("cannot uncordon node %q: %w", s.result.Node, err))
	}
	if had != nobody && !slices.Contains(holders, had) {
		s.result.Cordon = CordonKept
	}
	return nil
}

// cordonGate cordons the node for a restart, just before the first removal
// that the server would accept. Cordoning sooner would make the node flap at
// every pass for as long as a budget blocks.
type cordonGate struct {
	*session

	mu              stdsync.Mutex
	rehearsed, open bool
	// used is set once the cordon may be in place.
	used bool
}

// pass returns nil if the caller may remove its pod. probe tries that removal
// as a dry run. If the cordon fails, pass calls abort.
func (g *cordonGate) pass(ctx context.Context, abort context.CancelCauseFunc, probe func() error) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.open || ctx.Err() != nil {
		return ctx.Err()
	}
	if !g.rehearsed {
		// A cordon that is denied must stop even the probes.
		if _, err := g.cordon(ctx, ServerDryRun, byRestart); err != nil {
			abort(err)
			return err
		}
		g.rehearsed = true
		if g.DryRun != RealRun {
			g.open = true
			return nil
		}
	}
	err := probe()
	if err != nil {
		return err
	}
	g.used = true
	if g.result.Cordon, err = g.cordon(ctx, RealRun, byRestart); err != nil {
		abort(err)
	}
	g.open = err == nil
	return err
}
