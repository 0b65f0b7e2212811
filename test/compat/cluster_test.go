package compat_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/hook-sync/hook-sync/test/lab"
)

var background = context.Background()

// node is a script's own Node, with a namespace of the same name.
type node struct {
	*lab.Node
	proxy *lab.Proxy
	// uids are those of the script's pods, by name.
	uids map[string]types.UID
}

type nodeKey struct{}

func nodeOf(ts *testscript.TestScript) *node { return ts.Value(nodeKey{}).(*node) }

// node NAME makes the script's machine a node of the lab, with the files of a
// kubeadm node. $ADMIN is then an administrator's kubeconfig.
func addNode(ts *testscript.TestScript, _ bool, args []string) {
	name := args[0]
	added, err := cluster.AddNode(background, name)
	ts.Check(err)
	ts.Defer(added.StartKubelet())
	ts.Check(cluster.Apply(background, "{apiVersion: v1, kind: Namespace, metadata: {name: "+name+"}}"))
	n := nodeOf(ts)
	*n = node{Node: added, proxy: cluster.NewProxy(cluster.CA.Node(name)), uids: map[string]types.UID{}}
	ts.Check(cluster.CA.WriteKubeconfig(ts.MkAbs("etc/kubernetes/kubelet.conf"), n.proxy.URL, cluster.CA.Node(name).AuthInfo()))

	certificate := ts.MkAbs("var/lib/kubelet/pki/kubelet.crt")
	ts.Check(os.MkdirAll(filepath.Dir(certificate), 0o755))
	ts.Check(os.WriteFile(certificate, cluster.CA.Server().Cert, 0o644))
	ts.Setenv("ADMIN", cluster.AdminKubeconfig)
}

// pod NAME CONTROLLER [PHASE] creates a pod that mounts /opt/agent. It started
// before any time in testdata, so by its age it is always stale.
func addPod(ts *testscript.TestScript, _ bool, args []string) {
	n := nodeOf(ts)
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: n.Name, Name: args[0], Labels: map[string]string{"app": args[1]},
			// The garbage collector cannot look this group up, so it keeps the pod.
			OwnerReferences: []metav1.OwnerReference{{
				APIVersion: "example.com/v1", Kind: "Agent", Name: args[1], UID: types.UID("uid-" + args[1]), Controller: new(true),
			}},
		},
		Spec: corev1.PodSpec{
			NodeName:   n.Name,
			Containers: []corev1.Container{{Name: "main", Image: "image"}},
			Volumes: []corev1.Volume{{
				Name: "host", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/opt/agent"}},
			}},
		},
	}
	pod.Status = lab.RunningStatus(pod, recordedAt.Add(-time.Hour))
	if len(args) > 2 {
		pod.Status = corev1.PodStatus{Phase: corev1.PodPhase(args[2])}
	}
	ts.Check(cluster.CreatePod(background, pod))
	n.uids[pod.Name] = pod.UID
}

// api METHOD PATH [BODY] sends a request as an administrator, and prints the reply.
func callAPI(ts *testscript.TestScript, _ bool, args []string) {
	var body any
	if len(args) > 2 {
		body = args[2]
	}
	var reply json.RawMessage
	ts.Check(cluster.Do(background, args[0], args[1], body, &reply))
	fmt.Fprintf(ts.Stdout(), "%s\n", reply)
}

// apply FILE applies the objects in a file.
func apply(ts *testscript.TestScript, _ bool, args []string) {
	ts.Check(cluster.Apply(background, ts.ReadFile(args[0])))
}

// annotation KEY prints an annotation of the Node. With "!" there must be none.
func annotation(ts *testscript.TestScript, absent bool, args []string) {
	var object corev1.Node
	ts.Check(cluster.Do(background, http.MethodGet, "/api/v1/nodes/"+nodeOf(ts).Name, nil, &object))
	value, present := object.Annotations[args[0]]
	if present == absent {
		ts.Fatalf("the Node's annotations are %q", object.Annotations)
	}
	fmt.Fprintln(ts.Stdout(), value)
}

// removed NAME... checks that these pods of the script are gone, and no others.
func removed(ts *testscript.TestScript, _ bool, want []string) {
	n := nodeOf(ts)
	present, err := cluster.Pods(background, n.Name)
	ts.Check(err)
	var got []string
	for name, uid := range n.uids {
		if !slices.ContainsFunc(present, func(p corev1.Pod) bool { return p.UID == uid && p.DeletionTimestamp == nil }) {
			got = append(got, name)
		}
	}
	slices.Sort(got)
	if !slices.Equal(got, want) {
		ts.Fatalf("removed %q, want %q", got, want)
	}
}

// kill-at-eviction N ARG... runs hook-sync, and kills it as it asks for its Nth
// eviction. The API server does not get that request.
func killAtEviction(ts *testscript.TestScript, _ bool, args []string) {
	fatal, err := strconv.Atoi(args[0])
	ts.Check(err)
	ctx, kill := context.WithCancel(background)
	defer kill()
	var evictions atomic.Int64
	proxy := nodeOf(ts).proxy
	proxy.Reset(func(_ int, w http.ResponseWriter, r *http.Request, server http.Handler) {
		isEviction := strings.HasSuffix(r.URL.Path, "/eviction") && !r.URL.Query().Has("dryRun")
		if isEviction && evictions.Add(1) >= int64(fatal) {
			kill()
			<-r.Context().Done()
			return
		}
		server.ServeHTTP(w, r)
	})
	defer proxy.Reset(nil)

	cmd := exec.CommandContext(ctx, binary, args[1:]...)
	cmd.Env = []string{"HOOK_SYNC_ROOT=" + ts.Getenv("WORK")}
	if out, _ := cmd.CombinedOutput(); ctx.Err() == nil {
		ts.Fatalf("it ended before that eviction:\n%s", out)
	}
}
