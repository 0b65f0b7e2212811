package rollout

import (
	"errors"
	"fmt"
	"time"

	"github.com/hook-sync/hook-sync/internal/report"
)

// The list of slots has no data here, so applying it again keeps the slots that
// nodes hold. For the same reason the policy has no "paused". The policy comes last,
// so that no node finds it before the rest exists.
const manifest = `apiVersion: v1
kind: ConfigMap
metadata:
  name: %[3]s
  namespace: %[1]s
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: %[2]s
  namespace: %[1]s
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [%[2]s]
    verbs: [get]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [%[3]s]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: %[2]s
  namespace: %[1]s
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: %[2]s
subjects:
  - apiGroup: rbac.authorization.k8s.io
    kind: Group
    name: system:nodes
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: %[2]s
  namespace: %[1]s
data:
  schema: "1"
  maxNodes: "%[4]d"
  expire: %[5]s
  backOffAfter: %[6]s
`

// Manifest gives the objects that put a policy in force, as YAML for "kubectl apply".
func Manifest(p Policy) (string, error) {
	switch {
	case p.MaxNodes < 1:
		return "", errors.New("--max-nodes is needed, and must be 1 or more")
	case p.Expire < time.Second:
		return "", fmt.Errorf("--expire must be 1s or more, not %s", p.Expire)
	case p.BackOffAfter < 0:
		return "", fmt.Errorf("--back-off-after must not be negative, as %s is", p.BackOffAfter)
	}
	return fmt.Sprintf(manifest, namespace, policyName, slotsName, p.MaxNodes, report.Duration(p.Expire), report.Duration(p.BackOffAfter)), nil
}
