package e2e_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"

	"github.com/hook-sync/hook-sync/test/lab"
)

// world is one test's own node, namespace and snap. The node and the namespace
// share a name. The snap's kubelet credentials lead through a proxy.
type world struct {
	*testing.T
	lab   *lab.Lab
	name  string
	node  *lab.Node
	proxy *lab.Proxy
	root  string
	snap  string
	// env is added to the binary's environment.
	env []string
	// slowdown multiplies the binary's fixed time limits.
	slowdown int
}

const (
	// neverGivesUp makes the limits so long that no load on the machine reaches them.
	neverGivesUp = 60
	// givesUp is for a test in which something hangs, and a limit must end the wait.
	givesUp = 2
)

var worlds atomic.Int32

func newWorld(t *testing.T) *world {
	t.Helper()
	t.Parallel()
	return worldIn(t, shared, fmt.Sprintf("w%d", worlds.Add(1)))
}

func worldIn(t *testing.T, l *lab.Lab, name string) *world {
	t.Helper()
	noteSources()
	w := &world{T: t, lab: l, name: name, root: t.TempDir(), snap: "k8s", slowdown: neverGivesUp, proxy: l.NewProxy(l.CA.Node(name))}
	w.node = w.addNode(name)
	w.addNamespace(name)
	w.switchTo("1", time.Now().Add(-time.Minute))
	return w
}

func (w *world) check(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) eventually(check func() error) {
	w.Helper()
	w.check(lab.Eventually(w.Context(), check))
}

func (w *world) addNode(name string) *lab.Node {
	w.Helper()
	node, err := w.lab.AddNode(w.Context(), name)
	w.check(err)
	w.Cleanup(node.StartKubelet())
	return node
}

func (w *world) addNamespace(name string) {
	w.Helper()
	w.apply("{apiVersion: v1, kind: Namespace, metadata: {name: " + name + "}}")
}

// apply stands the world's name in for each NAME.
func (w *world) apply(manifests string) {
	w.Helper()
	w.check(w.lab.Apply(w.Context(), strings.ReplaceAll(manifests, "NAME", w.name)))
}

func (w *world) do(method, path string, in, out any) {
	w.Helper()
	w.check(w.lab.Do(w.Context(), method, path, in, out))
}

func (w *world) mount(parts ...string) string {
	return filepath.Join(w.root, "snap", w.snap, filepath.Join(parts...))
}

func (w *world) data(parts ...string) string {
	return filepath.Join(w.root, "var/snap", w.snap, filepath.Join(parts...))
}

func (w *world) marker() string     { return w.data("current/var/lock/snapdata-mounts-need-reload") }
func (w *world) kubeconfig() string { return w.data("current/credentials/kubelet.config") }
func (w *world) recordFile() string { return w.data("common/hook-sync/node.json") }

func (w *world) write(file, text string) {
	w.Helper()
	w.check(os.MkdirAll(filepath.Dir(file), 0o755))
	w.check(os.WriteFile(file, []byte(text), 0o755))
}

func (w *world) read(file string) string {
	w.Helper()
	data, err := os.ReadFile(file)
	w.check(err)
	return string(data)
}

// switchTo makes a revision current as of a given time, as snapd does.
func (w *world) switchTo(revision string, since time.Time) {
	w.Helper()
	for _, dir := range []string{w.mount(revision, "default-hooks"), w.data(revision), w.data("common")} {
		w.check(os.MkdirAll(dir, 0o755))
	}
	at := unix.NsecToTimeval(since.UnixNano())
	for _, link := range []string{w.mount("current"), w.data("current")} {
		w.check(os.RemoveAll(link))
		w.check(os.Symlink(revision, link))
		w.check(unix.Lutimes(link, []unix.Timeval{at, at}))
	}
	w.check(w.lab.CA.WriteKubeconfig(w.kubeconfig(), w.proxy.URL, w.lab.CA.Node(w.name).AuthInfo()))
}

func (w *world) setMarker() { w.Helper(); w.write(w.marker(), "") }

// beginRound sets the marker for a revision that becomes current in an hour.
// Every replacement then looks stale, and only the round keeps it safe.
func (w *world) beginRound() {
	w.Helper()
	w.switchTo("1", time.Now().Add(time.Hour))
	w.setMarker()
}

func (w *world) wantMarker(want bool) {
	w.Helper()
	if _, err := os.Lstat(w.marker()); (err == nil) != want {
		w.Fatalf("marker set: %t, want %t", err == nil, want)
	}
}

func (w *world) nodeObject() *corev1.Node {
	w.Helper()
	node := &corev1.Node{}
	w.do(http.MethodGet, "/api/v1/nodes/"+w.name, nil, node)
	return node
}

// setCordon acts as an operator with kubectl.
func (w *world) setCordon(on bool) {
	w.Helper()
	w.do(http.MethodPatch, "/api/v1/nodes/"+w.name+"?fieldManager=kubectl", fmt.Sprintf(`{"spec":{"unschedulable":%t}}`, on), nil)
}

func (w *world) wantCordon(want bool) {
	w.Helper()
	if got := w.nodeObject().Spec.Unschedulable; got != want {
		w.Fatalf("cordoned: %t, want %t", got, want)
	}
}

// writes counts the requests since the proxy's last reset that could change something.
func (w *world) writes() int {
	return w.count(func(r lab.Request) bool { return r.Method != http.MethodGet })
}

func (w *world) count(wanted func(lab.Request) bool) int {
	return len(slices.DeleteFunc(w.proxy.Requests(), func(r lab.Request) bool { return !wanted(r) }))
}

func isRemoval(method, path string) bool {
	return method == http.MethodDelete || strings.HasSuffix(path, "/eviction")
}

// files lists every path under the root with its size and time.
func (w *world) files() string {
	w.Helper()
	var list strings.Builder
	w.check(filepath.Walk(w.root, func(path string, info os.FileInfo, err error) error {
		if err == nil {
			fmt.Fprintln(&list, path, info.Size(), info.ModTime())
		}
		return err
	}))
	return list.String()
}
