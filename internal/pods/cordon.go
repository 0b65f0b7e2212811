package pods

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/hook-sync/hook-sync/internal/hint"
	"github.com/hook-sync/hook-sync/internal/kube"
)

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
	err = kube.RetryOnConflict(func() error {
		node, err := c.client.Node(ctx, c.result.Node)
		if err != nil {
			return err
		}
		c.setNode(node)
		want = next(c.world.cordon)
		if want.equal(c.world.cordon) || dryRun == ClientDryRun {
			return nil
		}
		node, err = c.client.PatchNode(ctx, node.Name, want.patch(node.ResourceVersion), dryRun == ServerDryRun)
		if err != nil {
			return err
		} else if cordonOf(node).owner != want.owner {
			return errors.New("the server accepted the change, but admission undid it")
		}
		if dryRun == RealRun {
			c.setNode(node)
		}
		return nil
	})
	return want, kube.Cause(err)
}

func (c *command) cordon(ctx context.Context, dryRun DryRun, by cordonOwner) (CordonState, error) {
	wasAbsent := false
	now, err := c.changeCordon(ctx, dryRun, func(had cordon) cordon {
		wasAbsent = wasAbsent || had.owner == nobody
		return had.with(by, c.local.User)
	})
	if err != nil {
		return "", hint.With(fmt.Errorf("cannot cordon node %q, so no pod was touched: %w", c.result.Node, err),
			"let these credentials patch the Node, or name others with --kubeconfig")
	}
	// A restart's cordon lasts only while it removes pods, and that is its change.
	c.result.Changed = c.result.Changed || by == byDrain && wasAbsent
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

// shareCordon lets restarts that run at the same time share a cordon. Each holds a
// shared lock while it relies on the cordon, and only the last one lifts it. A restart
// that is killed holds no lock, so the next one lifts its cordon.
func (c *command) shareCordon(ctx context.Context) error {
	if c.store == nil {
		return nil
	}
	leave, err := c.store.CordonLock().Join(ctx)
	if err == nil {
		c.leaveCordon = leave
	}
	return err
}

// liftCordon lifts this command's cordon, or one that a killed restart left behind.
func (c *command) liftCordon(ctx context.Context) error {
	c.leaveCordon()
	leftBehind := c.world.cordonUse != cordonHeld
	c.world.cordonUse, c.leaveCordon = cordonLeft, func() {}
	if c.local.Store.CordonLock().InUse() {
		c.result.Cordon = CordonKept
		return nil
	}
	err := c.uncordon(ctx, func(had cordon) cordon { return had.withoutRestart(c.local.User) })
	if err != nil {
		c.world.cordonUse = cordonHeld
		c.result.warn(`the node may still be cordoned: the next restart or "hook-sync node uncordon" uncordons it`)
	} else if leftBehind && c.result.Cordon == CordonLifted {
		c.world.last.Uncordoned = time.Now().UTC()
	}
	return err
}

// Uncordon lifts a cordon that hook-sync set, and with force anyone's.
func Uncordon(ctx context.Context, local Node, o Options, force bool) (*Result, error) {
	return run(ctx, local, o, func(ctx context.Context, c *command) error {
		if err := c.connectToNode(ctx); err != nil {
			return err
		}
		c.result.Cordon = CordonAbsent
		err := c.uncordon(ctx, func(had cordon) cordon {
			if had.owner == someoneElse && !force {
				return had
			}
			return cordon{}
		})
		if c.result.Cordon == CordonKept {
			err = hint.With(fmt.Errorf("cannot uncordon node %q: someone else cordoned it", c.result.Node),
				"if they are done with it, add --force")
		}
		return err
	})
}

// The annotations that go with a cordon of ours.
const (
	// ownerAnnotation names the command that cordoned the Node.
	ownerAnnotation = "hook-sync/cordon"
	// usersAnnotation lists, as JSON, the state folders of the restarts that rely on the cordon.
	usersAnnotation = "hook-sync/cordon-users"
)

// cordonOwner is who cordoned a node.
type cordonOwner string

const (
	nobody      cordonOwner = ""
	byRestart   cordonOwner = "restart"
	byDrain     cordonOwner = "drain"
	someoneElse cordonOwner = "someone else"
)

// cordon is a node's cordon. The zero value stands for none.
type cordon struct {
	owner cordonOwner
	// users are the state folders of the restarts that rely on it. Each package on a
	// node has its own, and their restarts share no lock.
	users []string
}

func (c cordon) equal(other cordon) bool {
	return c.owner == other.owner && slices.Equal(c.users, other.users)
}

// CordonedByRestart reports whether a node is cordoned, and a restart did that.
func CordonedByRestart(node *corev1.Node) bool { return cordonOf(node).owner == byRestart }

// cordonOf does not trust the annotations alone: "kubectl uncordon" leaves them
// behind, and the next "kubectl cordon" would then look like ours.
func cordonOf(node *corev1.Node) cordon {
	if !node.Spec.Unschedulable {
		return cordon{}
	}
	setByOther := slices.ContainsFunc(node.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager != kube.FieldManager && entry.FieldsV1 != nil &&
			bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:unschedulable"`))
	})
	c := cordon{owner: cordonOwner(node.Annotations[ownerAnnotation])}
	if setByOther || c.owner != byRestart && c.owner != byDrain {
		return cordon{owner: someoneElse}
	}
	_ = json.Unmarshal([]byte(node.Annotations[usersAnnotation]), &c.users) // Without a list, any restart may lift it.
	return c
}

// with gives the cordon once a command has asked for it. Nobody takes over someone
// else's, but a drain takes over a restart's, which would be lifted too soon.
func (c cordon) with(asker cordonOwner, state string) cordon {
	switch {
	case c.owner != nobody && c.owner != byRestart, asker == byRestart && slices.Contains(c.users, state):
		return c
	case asker == byRestart:
		return cordon{byRestart, append(slices.Clone(c.users), state)}
	}
	return cordon{owner: asker}
}

// withoutRestart gives the cordon once the restarts of one state folder are done with it.
func (c cordon) withoutRestart(state string) cordon {
	others := slices.DeleteFunc(slices.Clone(c.users), func(user string) bool { return user == state })
	switch {
	case c.owner != byRestart:
		return c
	case len(others) > 0:
		return cordon{byRestart, others}
	}
	return cordon{}
}

// patch sets the cordon and its annotations, if the Node still has that version.
func (c cordon) patch(version string) []byte {
	annotations := map[string]*string{ownerAnnotation: nil, usersAnnotation: nil} // A merge patch removes what is null.
	if c.owner != nobody {
		annotations[ownerAnnotation] = new(string(c.owner))
	}
	if len(c.users) > 0 {
		users, _ := json.Marshal(c.users) // Strings always encode.
		annotations[usersAnnotation] = new(string(users))
	}
	encoded, _ := json.Marshal(annotations)
	return fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q,"annotations":%s},"spec":{"unschedulable":%t}}`, version, encoded, c.owner != nobody)
}
