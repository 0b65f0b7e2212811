package pods

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/hook-sync/hook-sync/internal/kube"
)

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
