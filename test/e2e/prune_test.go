package e2e_test

import (
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/hook-sync/hook-sync/test/lab"
)

func TestPruneDeletesOnlyFinishedPodsOfThisNode(t *testing.T) {
	w := newWorld(t)
	other := w.addNode(w.name + "-other").Name
	w.addNamespace(w.name + "-b")
	succeeded, failed := finishedAgo(corev1.PodSucceeded, 2*time.Hour), finishedAgo(corev1.PodFailed, 2*time.Hour)
	w.pod("succeeded", succeeded, bare)
	w.pod("failed", failed, inNamespace(w.name+"-b"))
	w.pod("just-failed", finishedAgo(corev1.PodFailed, time.Minute))
	w.pod("mirror", succeeded, annotated(corev1.MirrorPodAnnotationKey, "hash"))
	w.pod("first-try", failed, ownedBy("Job", "retrying"))
	w.pod("second-try", ownedBy("Job", "retrying"))
	w.pod("pending", pending)
	w.pod("elsewhere", succeeded, onNode(other))

	w.run(0, "pods", "prune", "-o", "json", "--older-than", "1h", "--dry-run").wantPods(map[string]string{
		"succeeded": "delete planned: Succeeded", "failed": "delete planned: Failed",
		"just-failed": "skip: less than 1h", "mirror": "skip: mirror", "first-try": "skip: Job retrying is still running",
	})
	w.run(0, "pods", "prune", "-o", "json", "-l", "app=first-try").wantPods(map[string]string{"first-try": "skip: still running"})
	w.run(0, "pods", "prune", "--dry-run=server").wantSaid("3 pods to delete")
	w.wantLeft(w.name, "succeeded", "failed", "just-failed", "mirror", "first-try", "second-try", "pending")
	w.run(0, "pods", "prune", "-o", "json", "--phase", "Failed", "--older-than", "1h").wantSaid(`"done"`)
	w.wantLeft(w.name, "succeeded", "just-failed", "mirror", "first-try", "second-try", "pending")
	w.run(0, "pods", "prune")
	w.wantLeft(w.name, "mirror", "first-try", "second-try", "pending")
	w.wantLeft(other, "elsewhere")
}

// job creates a Job that the lab's controller leaves alone, and gives the change that makes a pod its own.
func (w *world) job(name, status string) change {
	w.Helper()
	w.apply(fmt.Sprintf(`
apiVersion: batch/v1
kind: Job
metadata: {name: %s, namespace: NAME}
spec:
  managedBy: example.com/test
  template: {spec: {restartPolicy: Never, containers: [{name: main, image: image}]}}
`, name))
	var job metav1.PartialObjectMetadata
	w.do(http.MethodPatch, "/apis/batch/v1/namespaces/"+w.name+"/jobs/"+name+"/status", `{"status":`+status+`}`, &job)
	return func(p *corev1.Pod) {
		p.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(&job, job.GroupVersionKind())}
	}
}

// enterPod gives the binary what a pod with the shipped service account has, and no kubeconfig.
func (w *world) enterPod(pod *corev1.Pod) {
	w.Helper()
	var reply struct{ Status struct{ Token string } }
	w.do(http.MethodPost, "/api/v1/namespaces/kube-system/serviceaccounts/hook-sync-prune/token",
		fmt.Sprintf(`{"spec":{"boundObjectRef":{"apiVersion":"v1","kind":"Pod","name":%q}}}`, pod.Name), &reply)
	account := filepath.Join(w.root, "var/run/secrets/kubernetes.io/serviceaccount")
	w.write(filepath.Join(account, "token"), reply.Status.Token)
	w.write(filepath.Join(account, "ca.crt"), string(w.lab.CA.Cert))
	w.check(os.Remove(w.kubeconfig()))
	server, err := url.Parse(w.lab.API.URL)
	w.check(err)
	w.env = []string{"KUBERNETES_SERVICE_HOST=" + server.Hostname(), "KUBERNETES_SERVICE_PORT=" + server.Port(), "HOOK_SYNC_SNAP="}
}

func TestPruneWorksInAPodWithTheShippedRole(t *testing.T) {
	w := worldIn(t, ownLab(t, lab.Options{NoControllers: true}), "node-a")
	other := w.addNode("node-b").Name
	w.apply(w.read("../../packaging/rbac/prune.yaml"))
	failed := finishedAgo(corev1.PodFailed, time.Hour)
	now := time.Now().UTC().Format(time.RFC3339)
	w.pod("between-tries", failed, w.job("running", `{"failed":1}`))
	w.pod("given-up", failed, w.job("failed", `{"startTime":"`+now+`","conditions":[
		{"type":"FailureTarget","status":"True"},{"type":"Failed","status":"True"}]}`))
	w.pod("orphan", failed, ownedBy("Job", "deleted"))
	w.pod("elsewhere", failed, onNode(other), inNamespace("default"))
	w.enterPod(w.pod("myself", failed, inNamespace("kube-system"), func(p *corev1.Pod) { p.Spec.ServiceAccountName = "hook-sync-prune" }))
	// RBAC takes a moment to see a new binding.
	account := w.lab.ClientFor(w.lab.CA.User("system:serviceaccount:kube-system:hook-sync-prune"))
	w.eventually(func() error { return account.Do(w.Context(), http.MethodGet, "/api/v1/pods?limit=1", nil, nil) })

	w.run(2, "pods", "prune", "--node", "no-such-node").wantSaid("not found")
	w.run(0, "pods", "prune", "-o", "json", "--node", w.name).wantPods(map[string]string{
		"between-tries": "skip: still running", "given-up": "delete done", "orphan": "delete done", "myself": "skip: runs in it",
	})
	w.wantLeft(other, "elsewhere")
	// Since 1.32 a node may not list the others' pods. Before, it may not delete them.
	w.run(2, "pods", "prune", "--all-nodes", "-n", "default", "--kubeconfig", w.node.Kubeconfig).wantSaid("forbidden")
	w.run(0, "pods", "prune", "--all-nodes")
	w.wantLeft(other)
	w.wantLeft(w.name, "between-tries", "myself")
}
