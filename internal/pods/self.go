package pods

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/hook-sync/hook-sync/internal/distro"
	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/internal/kube"
)

// self is every clue to the pod that we run in. No one clue is always there:
// hostNetwork hides the hostname, and the token and the variables are optional.
type self struct {
	uids  []types.UID
	names []string
	// namespace is empty if unknown. The names then count in every namespace.
	namespace string
}

func findSelf(m distro.Machine, credentials *kube.Credentials) self {
	read := func(name string) string {
		data, _ := files.ReadPath(filepath.Join(m.Root, name), 16<<20) // Outside a pod there is none.
		return strings.TrimSpace(string(data))
	}
	me := self{
		uids: []types.UID{
			types.UID(m.Getenv("POD_UID")), podInMounts(read("/proc/self/mountinfo")),
			podInToken(read(kube.ServiceAccountFolder + "/token")), podInToken(credentials.Config.BearerToken),
		},
		names:     []string{m.Getenv("POD_NAME")},
		namespace: cmp.Or(m.Getenv("POD_NAMESPACE"), read(kube.ServiceAccountFolder+"/namespace")),
	}
	if m.Getenv("KUBERNETES_SERVICE_HOST") != "" {
		hostname, _ := os.Hostname()
		me.names = append(me.names, hostname, m.Getenv("HOSTNAME"))
	}
	return me
}

func (me self) is(p *pod) bool {
	return slices.Contains(me.uids, p.uid) ||
		slices.Contains(me.names, p.name) && (me.namespace == "" || me.namespace == p.namespace)
}

// podInToken reads the pod that a service account token is bound to. The
// signature does not matter: the answer can only spare a pod.
func podInToken(token string) types.UID {
	parts := strings.Split(token, ".")
	if len(parts) != 3 {
		return ""
	}
	var claims struct {
		Kubernetes struct {
			Pod struct {
				UID types.UID `json:"uid"`
			} `json:"pod"`
		} `json:"kubernetes.io"`
	}
	payload, _ := base64.RawURLEncoding.DecodeString(parts[1])
	_ = json.Unmarshal(payload, &claims) // Any other token names no pod.
	return claims.Kubernetes.Pod.UID
}

// podInMounts finds the kubelet's …/pods/UID/etc-hosts mounted on /etc/hosts.
func podInMounts(mountinfo string) types.UID {
	for line := range strings.Lines(mountinfo) {
		// 36 35 98:0 SOURCE MOUNT-POINT …
		if f := strings.Fields(line); len(f) > 4 && f[4] == "/etc/hosts" && path.Base(f[3]) == "etc-hosts" {
			return types.UID(path.Base(path.Dir(f[3])))
		}
	}
	return ""
}
