package e2e_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/hook-sync/hook-sync/test/lab"
)

// ownAnnotation is the report of hook-sync's own package.
const ownAnnotation = "status.hook-sync/hook-sync"

const wellNode = `{"schema":1,"revision":"7","conflicts":[],"conflictCount":0,"restartPending":false}`

type fleetRow struct {
	Name           string
	NeedsAttention bool
	Problems       []string
}

func (c *command) nodes() []fleetRow {
	c.w.Helper()
	var report struct{ Nodes []fleetRow }
	c.w.check(json.Unmarshal(c.stdout.Bytes(), &report))
	return report.Nodes
}

// addNodes creates well nodes.
func addNodes(ctx context.Context, l *lab.Lab, n int) error {
	var group errgroup.Group
	group.SetLimit(8)
	for i := range n {
		group.Go(func() error {
			meta := metav1.ObjectMeta{Name: fmt.Sprintf("bulk-%04d", i), Annotations: map[string]string{ownAnnotation: wellNode}}
			return l.Do(ctx, http.MethodPost, "/api/v1/nodes", &corev1.Node{ObjectMeta: meta}, nil)
		})
	}
	return group.Wait()
}

func TestFleet(t *testing.T) {
	l := ownLab(t, lab.Options{NoControllers: true})
	w := worldIn(t, l, "edited").makeHealthy()
	w.conflict("other.d/10-a")
	w.refresh()
	admin := l.NewProxy(l.CA.User("admin", "system:masters"))
	home := t.TempDir()
	w.check(l.CA.WriteKubeconfig(filepath.Join(home, ".kube/config"), admin.URL, w.ownUser()))
	w.env = []string{"HOME=" + home, "HOOK_SYNC_KUBECONFIG=" + w.node.Kubeconfig}

	for name, annotation := range map[string]string{
		"a-well":  wellNode,
		"garbage": "\x1b[2J{",
		"hostile": `{"schema":1,"revision":"\u001b]0;x\u0007\nforged  ok","conflicts":["` + strings.Repeat(`\u202e`, 20000) + `"],"conflictCount":-1}`,
		"later":   `{"schema":2,"conflicts":{}}`,
		"pending": `{"schema":1,"restartPending":true}`,
	} {
		w.do(http.MethodPost, "/api/v1/nodes", &corev1.Node{ObjectMeta: metav1.ObjectMeta{
			Name: name, Labels: map[string]string{"kind": name}, Annotations: map[string]string{ownAnnotation: annotation},
		}}, nil)
	}
	w.do(http.MethodPost, "/api/v1/nodes", `{"metadata":{"name":"silent"}}`, nil)
	w.do(http.MethodPost, "/api/v1/nodes", &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: "uncertified", Annotations: map[string]string{ownAnnotation: wellNode}},
		Status:     corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: "ServingCertificateValid", Status: "False", Reason: "Missing"}}},
	}, nil)

	// Nodes that need attention come first.
	want := []string{
		"edited: 1 conflict: other.d/10-a", "garbage: unreadable report", "hostile: 1 conflict", "later: report of a later release",
		"pending: restart pending", "silent: never reported", "uncertified: serving certificate: Missing", "a-well: ",
	}
	got := w.run(0, "fleet", "-o", "json").nodes()
	if !slices.EqualFunc(got, want, func(row fleetRow, want string) bool {
		return strings.HasPrefix(row.Name+": "+strings.Join(row.Problems, "; "), want) && row.NeedsAttention == (row.Name != "a-well")
	}) {
		t.Errorf("the rows are %+v", got)
	}
	text := w.run(1, "fleet", "--check").stdout.String()
	if strings.ContainsAny(text, "\x1b\a\u202e") || strings.Contains(text, "\nforged") || len(text) > 2000 {
		t.Errorf("an annotation reached the terminal raw:\n%q", text)
	}
	w.run(0, "fleet", "--check", "-l", "kind=a-well").wantSaid("1 node: 0 in need")
	w.run(2, "fleet", "-l", "=(").wantSaid("selector")

	// The list is paged, and begins again if the server forgets it.
	w.check(addNodes(t.Context(), l, 250))
	admin.Reset(func(n int, out http.ResponseWriter, r *http.Request, server http.Handler) {
		if n == 1 {
			out.WriteHeader(http.StatusGone)
			return
		}
		server.ServeHTTP(out, r)
	})
	if rows := w.run(0, "fleet", "-o", "json").nodes(); len(rows) != 250+len(want) || len(admin.Requests()) != 4 {
		t.Errorf("%d rows from %v", len(rows), admin.Requests())
	}
	w.run(0, "fleet").wantSaid("a-well, bulk-0000, bulk-0001 and 248 more ")
	w.run(0, "fleet", "--all").wantSaid("\nbulk-0249 ")

	// kubectl's order: the flag, the variable, the home folder.
	w.env = append(w.env, "KUBECONFIG="+filepath.Join(home, "absent")+":"+l.AdminKubeconfig)
	admin.Reset(nil)
	w.run(0, "fleet")
	w.connectTo(l.API.URL, l.CA.User("nobody").AuthInfo())
	w.run(2, "fleet", "--kubeconfig", w.kubeconfig()).wantSaid("forbidden", "kubectl get nodes")
	w.run(2, "fleet", "--context", "absent").wantSaid("absent")
	if len(admin.Requests()) > 0 {
		t.Errorf("the home folder's kubeconfig was used: %v", admin.Requests())
	}
	w.env = []string{"HOME=" + t.TempDir()}
	w.run(2, "fleet").wantSaid("--kubeconfig")
}
