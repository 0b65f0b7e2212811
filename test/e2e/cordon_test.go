package e2e_test

import (
	"errors"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/hook-sync/hook-sync/test/lab"
)

const denyCordon = `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: NAME}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes], resourceNames: [NAME]}]
  validations: [{expression: "!has(object.spec.unschedulable)", message: a change freeze is on}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: NAME}
spec: {policyName: NAME, validationActions: [Deny]}
`

// brokenWebhook is served by the world's proxy, whose certificate the server does not trust.
const brokenWebhook = `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: NAME}
webhooks:
- name: nodes.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  objectSelector: {matchLabels: {kubernetes.io/hostname: NAME}}
  rules: [{apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes]}]
  clientConfig:
    url: `

const podsOnly = `
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: NAME}
rules:
- {apiGroups: [""], resources: [pods, pods/eviction], verbs: ["*"]}
- {apiGroups: [""], resources: [nodes], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: NAME}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: NAME}
subjects: [{kind: User, name: NAME}]
`

func TestNoEvictionIsSentIfTheCordonFails(t *testing.T) {
	for words, setUp := range map[string]func(*world) lab.KeyPair{
		"a change freeze is on":  func(w *world) lab.KeyPair { w.apply(denyCordon); return w.lab.CA.Node(w.name) },
		"failed calling webhook": func(w *world) lab.KeyPair { w.apply(brokenWebhook + w.proxy.URL); return w.lab.CA.Node(w.name) },
		"cannot patch resource":  func(w *world) lab.KeyPair { w.apply(podsOnly); return w.lab.CA.User(w.name) },
	} {
		t.Run(words, func(t *testing.T) {
			w := newWorld(t)
			w.pod("stale")
			user := setUp(w)
			w.eventually(func() error {
				client, path := w.lab.ClientFor(user), "/api/v1/nodes/"+w.name
				if client.Do(t.Context(), http.MethodPatch, path+"?dryRun=All", `{"spec":{"unschedulable":true}}`, nil) == nil {
					return errors.New("the cordon is still allowed")
				}
				return client.Do(t.Context(), http.MethodGet, path, nil, nil)
			})
			w.proxy = w.lab.NewProxy(user)
			w.beginRound()

			w.restart(2, "--cordon").wantSaid(words)
			w.restart(2, "--cordon", "--dry-run=server").wantSaid(words)
			w.run(2, "node", "drain").wantSaid(words, "no pod was touched")
			w.run(2, "node", "drain", "--dry-run=server").wantSaid(words)
			if w.count(func(r lab.Request) bool { return isRemoval(r.Method, r.URL.Path) }) > 0 {
				t.Errorf("sent %v", w.proxy.Requests())
			}
			w.wantMarker(true)
		})
	}
}

func TestARestartDoesNotCordonWhileEveryEvictionIsRefused(t *testing.T) {
	w := newWorld(t)
	w.pod("db")
	w.budget("strict", "db")
	w.setMarker()
	before := w.nodeObject().ResourceVersion
	if dry := w.restart(75, "--cordon", "--dry-run=server"); strings.Contains(dry.stdout.String(), `"cordon"`) {
		dry.fatalf("it promised a cordon")
	}
	w.restart(75, "--cordon").wantPods(map[string]string{"db": "evict blocked: strict"})
	if w.nodeObject().ResourceVersion != before {
		t.Error("the Node was changed")
	}
}

func TestARestartLiftsItsCordonAfterASignal(t *testing.T) {
	w := newWorld(t)
	w.pod("held", finalized)
	w.write(w.data("common/hook-sync.yaml"), "restart: {cordon: true}")
	restart := w.command("pods", "restart").start()
	w.awaitWrites(4) // Two dry runs, the cordon and the eviction.
	w.wantCordon(true)
	w.check(restart.Process.Signal(syscall.SIGTERM))
	restart.wantExit(75)
	w.wantCordon(false)
}

func TestTheMarkerStaysUntilTheCordonIsLifted(t *testing.T) {
	w := newWorld(t)
	w.pod("stale")
	w.setMarker()
	w.proxy.Reset(func(_ int, reply http.ResponseWriter, r *http.Request, server http.Handler) {
		if r.Method == http.MethodPatch && w.nodeObject().Spec.Unschedulable {
			refuse(reply, http.StatusServiceUnavailable, metav1.StatusReasonServiceUnavailable)
			return
		}
		server.ServeHTTP(reply, r)
	})
	w.restart(75, "--cordon").wantSaid("may still be cordoned")
	w.wantMarker(true)
	w.proxy.Reset(nil)
	w.run(0, "pods", "restart", "--if-pending", "--dry-run").wantSaid("would be uncordoned")
	w.restart(0)
	w.wantCordon(false)
	w.wantMarker(false)
}

func TestOnlyOurOwnCordonIsLifted(t *testing.T) {
	w := newWorld(t)
	restart := func() {
		t.Helper()
		w.pod("stale")
		w.run(0, "pods", "restart", "--cordon")
		w.wantLeft(w.name)
	}
	w.pod("previewed")
	w.run(0, "pods", "restart", "--cordon", "--dry-run").wantSaid("would be cordoned meanwhile")
	w.setCordon(true)
	restart()
	w.run(0, "node", "drain")
	w.run(2, "node", "uncordon").wantSaid("someone else", "--force")
	w.run(0, "node", "uncordon", "--force", "--dry-run").wantSaid("would be uncordoned")
	w.run(0, "node", "uncordon", "--force", "--dry-run=server")
	w.wantCordon(true)
	w.run(0, "node", "uncordon", "--force")
	w.wantCordon(false)
	w.run(0, "node", "uncordon").wantSaid("not cordoned")

	w.run(0, "node", "drain")
	restart()
	w.wantCordon(true)
	w.run(0, "node", "uncordon")
	w.wantCordon(false)

	// kubectl leaves our annotation behind, and the next cordon is not ours.
	w.run(0, "node", "drain")
	w.setCordon(false)
	w.setCordon(true)
	w.run(2, "node", "uncordon")
	w.wantCordon(true)
}

func TestACordonSetJustBeforeOursStaysTheOperators(t *testing.T) {
	w := newWorld(t)
	w.pod("stale")
	w.proxy.Reset(func(_ int, reply http.ResponseWriter, r *http.Request, server http.Handler) {
		if r.Method == http.MethodPatch && !r.URL.Query().Has("dryRun") {
			w.setCordon(true)
		}
		server.ServeHTTP(reply, r)
	})
	w.run(0, "pods", "restart", "--cordon").wantSaid("stays cordoned")
	w.wantCordon(true)
}

func TestDrainRefusesFirstAndThenEmptiesTheNode(t *testing.T) {
	for _, who := range []string{"node", "admin"} {
		t.Run(who, func(t *testing.T) {
			w := newWorld(t)
			if w.env = []string{"POD_NAME=myself"}; who == "admin" {
				w.env = append(w.env, "HOOK_SYNC_KUBECONFIG="+w.lab.AdminKubeconfig, "NODE_NAME="+w.name)
			}
			w.pod("web", mounting("/elsewhere"), annotated("hook-sync/restart", "false"))
			w.pod("db")
			w.pod("bare", bare)
			w.pod("cache", withEmptyDir)
			w.pod("finished", bare, withEmptyDir, finishedAgo(corev1.PodFailed, time.Hour))
			w.pod("daemon", ownedBy("DaemonSet", "daemon"), withEmptyDir)
			w.pod("mirror", bare, annotated(corev1.MirrorPodAnnotationKey, "hash"))
			w.pod("myself")
			w.budget("strict", "db")
			drain := func(exit int, flags ...string) *command {
				t.Helper()
				return w.run(exit, append([]string{"node", "drain", "-o", "json", "--force", "--delete-emptydir-data"}, flags...)...)
			}

			w.run(2, "node", "drain").wantSaid("/bare", "/cache", "--delete-emptydir-data --force")
			w.run(2, "node", "drain", "--force", "--dry-run").wantSaid("add --delete-emptydir-data")
			drain(0, "--dry-run")
			drain(75, "--dry-run=server").wantSaid("strict")
			w.wantCordon(false)
			w.wantLeft(w.name, "web", "db", "bare", "cache", "finished", "daemon", "mirror", "myself")

			blocked := w.command("node", "drain", "-o", "json", "--force", "--delete-emptydir-data", "--timeout", "10m").start()
			blocked.awaitSaid("4 of 5 done; " + w.name + "/db: the disruption budget strict")
			w.check(blocked.Process.Signal(syscall.SIGTERM))
			blocked.wantExit(75).wantPods(map[string]string{
				"web": "evict done", "bare": "evict done", "cache": "evict done", "finished": "evict done", "db": "evict blocked: strict",
				"daemon": "skip: DaemonSet", "mirror": "skip: mirror", "myself": "skip: runs in it",
			})
			w.wantCordon(true)
			drain(0, "--disable-eviction")
			w.wantLeft(w.name, "daemon", "mirror", "myself")
		})
	}
}

// The daemon's restart of stale pods has no marker, and may have no pod left to bring it back.
func TestAPassLiftsTheCordonOfAKilledRestartThatHadNoMarker(t *testing.T) {
	w := newWorld(t).makeHealthy()
	w.pod("agent")
	w.killAfterRemoval("pods", "restart", "--cordon")
	w.proxy.Reset(nil)
	w.run(0, "refresh", "--dry-run", "-o", "json").wantSaid(`"changed": true`, `"uncordoned": true`)
	if w.writes() > 0 {
		t.Errorf("a dry run sent %v", w.proxy.Requests())
	}
	w.wantCordon(true)
	w.run(0, "refresh", "-o", "json").wantSaid(`"changed": true`, `"uncordoned": true`)
	w.wantCordon(false)
	w.run(0, "refresh", "-o", "json").wantSaid(`"changed": false`)
}

func TestAPassLiftsACordonThatARestartWithNoMarkerCouldNotLift(t *testing.T) {
	w := newWorld(t).makeHealthy()
	w.pod("old", ownedBy("Agent", "web"))
	w.proxy.Reset(func(_ int, reply http.ResponseWriter, r *http.Request, server http.Handler) {
		if isRemoval(r.Method, r.URL.Path) && !r.URL.Query().Has("dryRun") {
			w.pod("new", ownedBy("Agent", "web")) // With this replacement, only the cordon is left to look after.
		}
		if r.Method == http.MethodPatch && w.nodeObject().Spec.Unschedulable {
			refuse(reply, http.StatusServiceUnavailable, metav1.StatusReasonServiceUnavailable)
			return
		}
		server.ServeHTTP(reply, r)
	})
	w.run(75, "pods", "restart", "--cordon").wantSaid("may still be cordoned")
	w.proxy.Reset(nil)
	w.refresh()
	w.wantCordon(false)
}
