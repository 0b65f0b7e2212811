package rollout

import (
	"errors"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/hook-sync/hook-sync/internal/report"
)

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
