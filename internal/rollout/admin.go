package rollout

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/hook-sync/hook-sync/internal/hint"
	"github.com/hook-sync/hook-sync/internal/kube"
	"github.com/hook-sync/hook-sync/internal/report"
)

// Status is the state of a cluster's rollout.
type Status struct {
	// Limited is false if the cluster has no policy. The rest is then empty.
	Limited  bool   `json:"limited"`
	MaxNodes int    `json:"maxNodes,omitempty"`
	MinReady string `json:"minReady,omitempty"`
	Paused   bool   `json:"paused"`
	Window   Window `json:"window,omitzero"`
	// Opens is set while the window is closed.
	Opens time.Time `json:"opens,omitzero"`
	Slots []Holder  `json:"slots"`
}

// Holder is a node that has a slot.
type Holder struct {
	Node  string    `json:"node"`
	Since time.Time `json:"since,omitzero"`
	// WaitingFor names the pod that keeps the node from giving its slot back.
	WaitingFor string `json:"waitingFor,omitempty"`
	Revisions
	// Deleted means that the Node is gone, so that another may take the slot.
	Deleted bool `json:"deleted,omitempty"`
}

// Held returns the slots of the nodes that still exist.
func (s Status) Held() []Holder {
	return slices.DeleteFunc(slices.Clone(s.Slots), func(h Holder) bool { return h.Deleted })
}

// ReadStatus reads the policy and the slots. A policy that is not valid is an error.
// If these credentials may not read the policy, Limited is false and there is an error.
func ReadStatus(ctx context.Context, client *kube.Client) (Status, error) {
	status := Status{Slots: []Holder{}}
	object, err := read(ctx, client, policyName)
	if apierrors.IsNotFound(err) {
		return status, nil
	} else if err != nil {
		return status, err
	}
	status.Limited = true
	policy, err := parsePolicy(object.Data)
	if err != nil {
		return status, err
	}
	status.MaxNodes, status.MinReady, status.Paused = policy.MaxNodes, report.Duration(policy.MinReady), policy.Paused
	status.Window, status.Opens = policy.Window, policy.Window.Opens(client.ServerTime())
	if object, err = read(ctx, client, slotsName); err != nil {
		return status, err
	}
	for _, node := range slices.Sorted(maps.Keys(object.Data)) {
		s := parseSlot(object.Data[node])
		waits := slices.DeleteFunc(slices.Sorted(maps.Values(s.Users)), func(text string) bool { return text == "" })
		if s.Users == nil {
			waits = []string{"its entry cannot be read"}
		}
		const longest = 400 // A node can write anything there.
		status.Slots = append(status.Slots, Holder{
			Node: node, Since: s.Since, WaitingFor: report.Clip(strings.Join(waits, "; "), longest),
			Revisions: Revisions{report.Clip(s.Revision, longest), report.Clip(s.Previous, longest)}, Deleted: s.isOfDeletedNode(ctx, client, node),
		})
	}
	return status, nil
}

// SetPaused stops or allows new restarts on every node, and reports whether that is a change.
func SetPaused(ctx context.Context, client *kube.Client, paused, dryRun bool) (changed bool, err error) {
	err = change(ctx, client, policyName, func(data map[string]string) bool {
		before, present := data["paused"]
		delete(data, "paused")
		changed = present
		if paused {
			data["paused"], changed = "true", before != "true"
		}
		return changed && !dryRun
	})
	return changed, explainAbsence(err)
}

// Release frees a node's slot, and reports whether it had one.
func Release(ctx context.Context, client *kube.Client, node string, dryRun bool) (changed bool, err error) {
	err = change(ctx, client, slotsName, func(entries map[string]string) bool {
		_, changed = entries[node]
		delete(entries, node)
		return changed && !dryRun
	})
	return changed, explainAbsence(err)
}

func explainAbsence(err error) error {
	if apierrors.IsNotFound(err) {
		return hint.With(errors.New("this cluster has no rollout policy"), `set one with "hook-sync rollout init --max-nodes 1 | kubectl apply -f -"`)
	}
	return err
}

const configMap = `apiVersion: v1
kind: ConfigMap
metadata:
  name: %s
  namespace: ` + namespace + "\n"

// grant takes a name, a namespace, rules and subjects.
const grant = `apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: %[1]s
  namespace: %[2]s
rules:
%[3]s---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: %[1]s
  namespace: %[2]s
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: %[1]s
subjects:
%[4]s`

const (
	readPolicy = `  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [` + policyName + `]
    verbs: [get]
`
	changeSlots = `  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [` + slotsName + `]
    verbs: [get, update]
`
	readLeases = `  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get]
`
	group = `  - apiGroup: rbac.authorization.k8s.io
    kind: Group
    name: %s
`
	serviceAccount = `  - kind: ServiceAccount
    namespace: %q
    name: %q
`
)

// Manifest gives the objects that put a policy in force, as YAML for "kubectl apply".
// Nodes may take slots, and so may the accounts, each of which is NAMESPACE/NAME.
func Manifest(p Policy, accounts []string) (string, error) {
	_, err := p.Window.parse()
	switch {
	case p.MaxNodes < 1:
		return "", errors.New("--max-nodes is needed, and must be 1 or more")
	case p.MinReady < 0:
		return "", fmt.Errorf("--min-ready must not be negative, as %s is", p.MinReady)
	case p.BackOffAfter < 0:
		return "", fmt.Errorf("--back-off-after must not be negative, as %s is", p.BackOffAfter)
	case err != nil:
		return "", err
	}
	members := fmt.Sprintf(group, "system:nodes")
	for _, account := range accounts {
		space, name, _ := strings.Cut(account, "/")
		if len(validation.IsDNS1123Label(space))+len(validation.IsDNS1123Subdomain(name)) > 0 {
			return "", fmt.Errorf("--service-account takes NAMESPACE/NAME, not %.100q", account)
		}
		members += fmt.Sprintf(serviceAccount, space, name)
	}
	// The list of slots has no data here, so applying it again keeps the slots that nodes
	// hold. The policy comes last, so that no node finds it before the rest exists.
	return strings.Join([]string{
		fmt.Sprintf(configMap, slotsName),
		fmt.Sprintf(grant, policyName, namespace, readPolicy+changeSlots, members),
		fmt.Sprintf(grant, policyName, "kube-node-lease", readLeases, members),
		// An account that could not read the policy would take it that there is none.
		fmt.Sprintf(grant, policyName+"-policy", namespace, readPolicy, fmt.Sprintf(group, "system:authenticated")),
		fmt.Sprintf(configMap, policyName) + p.data(),
	}, "---\n"), nil
}

// data has no "paused", so that applying it again keeps a pause.
func (p Policy) data() string {
	text := "data:\n"
	for _, pair := range [][2]string{
		{"schema", "1"}, {"maxNodes", fmt.Sprint(p.MaxNodes)}, {"minReady", report.Duration(p.MinReady)}, {"backOffAfter", report.Duration(p.BackOffAfter)},
		{"days", p.Window.Days}, {"startTime", p.Window.Start}, {"endTime", p.Window.End}, {"timeZone", p.Window.Zone},
	} {
		if pair[1] != "" {
			text += fmt.Sprintf("  %s: %q\n", pair[0], pair[1])
		}
	}
	return text
}
