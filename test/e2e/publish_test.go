package e2e_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"reflect"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/hook-sync/hook-sync/test/container"
)

const statusAnnotation = "hook-sync/status"

func (w *world) condition(kind corev1.NodeConditionType) corev1.NodeCondition {
	w.Helper()
	for _, c := range w.nodeObject().Status.Conditions {
		if c.Type == kind {
			return c
		}
	}
	return corev1.NodeCondition{}
}

func (w *world) wantCondition(kind corev1.NodeConditionType, want string) {
	w.Helper()
	if c := w.condition(kind); string(c.Status)+" "+c.Reason != want {
		w.Fatalf("%s is %+v, want %s", kind, c, want)
	}
}

func (w *world) published(parts ...string) error {
	w.Helper()
	got := w.nodeObject().Annotations[statusAnnotation]
	for _, part := range parts {
		if !strings.Contains(got, part) {
			return fmt.Errorf("the annotation lacks %s: %s", part, got)
		}
	}
	return nil
}

// wantEvents takes, for each Event about the node, "REASON: part of the message".
func (w *world) wantEvents(want ...string) {
	w.Helper()
	var list corev1.EventList
	w.do(http.MethodGet, "/api/v1/namespaces/default/events?fieldSelector=source=hook-sync,involvedObject.name="+w.name, nil, &list)
	for _, line := range want {
		reason, words, _ := strings.Cut(line, ": ")
		i := slices.IndexFunc(list.Items, func(e corev1.Event) bool { return e.Reason == reason && strings.Contains(e.Message, words) })
		if i < 0 {
			w.Fatalf("no Event %q in %+v", line, list.Items)
		}
		list.Items = slices.Delete(list.Items, i, i+1)
	}
	if len(list.Items) > 0 {
		w.Fatalf("more Events than wanted: %+v", list.Items)
	}
}

// wantQuiet runs a command that must neither write nor send anything. It sees no other
// process, because a pod that runs on this machine would make a refresh ask about it.
func (w *world) wantQuiet(args ...string) {
	w.Helper()
	before := w.files()
	w.proxy.Reset(nil)
	c := w.command(args...)
	w.check(container.HideProcesses(c.Cmd))
	if c.start().wantExit(0); len(w.proxy.Requests()) > 0 || w.files() != before {
		c.fatalf("it sent %v, and the files went from\n%sto\n%s", w.proxy.Requests(), before, w.files())
	}
}

func TestRefreshPublishesOnlyWhatChanged(t *testing.T) {
	w := newWorld(t)
	w.patchStatus(`{"conditions":[{"type":"Ready","status":"True","reason":"KubeletReady"},{"type":"DiskPressure","status":"False"}]}`)
	kubelets := w.nodeObject().Status.Conditions
	w.makeHealthy()
	w.check(w.published(`"schema":1`, `"revision":"1"`, `"conflicts":[]`, `"restartPending":false`))
	w.wantCondition("HooksInSync", "True InSync")
	w.wantCondition("ServingCertificateValid", "True Valid")
	w.wantQuiet("refresh")

	w.conflict("other.d/10-a")
	w.refresh()
	w.check(w.published(`"conflicts":["other.d/10-a"]`))
	w.wantCondition("HooksInSync", "False Conflict")
	w.wantQuiet("refresh")
	w.conflict("other.d/20-b")
	w.refresh()
	w.wantEvents("HookConflict: applied: other.d/10-a", "HookConflict: applied: other.d/20-b")

	w.run(0, "resolve", "other.d/10-a", "other.d/20-b", "--keep")
	w.serve("kubelet.crt", -time.Hour, "192.0.2.7")
	w.wantQuiet("run", "reconcile")
	w.wantQuiet("refresh", "--dry-run", "--metrics-file", w.root+"/m.prom")
	w.refresh()
	w.wantCondition("HooksInSync", "True InSync")
	w.wantCondition("ServingCertificateValid", "False Expired")

	others := slices.DeleteFunc(w.nodeObject().Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == "HooksInSync" || c.Type == "ServingCertificateValid"
	})
	if !reflect.DeepEqual(others, kubelets) {
		t.Errorf("the kubelet's conditions became %+v", others)
	}

	version := w.nodeObject().ResourceVersion
	w.write(w.data("common/hook-sync/status.json"), "damaged")
	w.proxy.Reset(nil)
	if w.run(0, "refresh"); w.writes() > 0 || w.nodeObject().ResourceVersion != version {
		t.Errorf("the Node was up to date, yet got %v", w.proxy.Requests())
	}
}

func TestRestartsAreAnnouncedOnce(t *testing.T) {
	w := newWorld(t)
	w.pod("cni")
	w.pod("db")
	w.budget("keep-db", "db")
	w.upgrade()
	w.refresh()
	w.refresh()
	w.check(w.published(`"revision":"2"`, `"restartPending":true`, `"restartBlocked":"pod `+w.name+`/db"`))
	const oldHookFailed = "HookFailed: " + restartHook // Revision 1 ships one that fails.
	w.wantEvents(oldHookFailed, "PodsRestarted: /cni", "RestartBlocked: keep-db")

	w.do(http.MethodDelete, w.budgetPath("keep-db"), nil, nil)
	w.refresh()
	w.check(w.published(`"restartPending":false`))
	w.wantEvents(oldHookFailed, "PodsRestarted: /cni", "RestartBlocked: keep-db", "PodsRestarted: pod: "+w.name+"/db")
}

func TestALostReplyMakesNoSecondEvent(t *testing.T) {
	w := newWorld(t).makeHealthy()
	w.conflict("other.d/10-a")
	w.proxy.Reset(func(_ int, out http.ResponseWriter, r *http.Request, server http.Handler) {
		if strings.HasSuffix(r.URL.Path, "/events") {
			server.ServeHTTP(httptest.NewRecorder(), r)
			out.WriteHeader(http.StatusBadGateway)
			return
		}
		server.ServeHTTP(out, r)
	})
	w.run(0, "refresh").wantSaid("cannot create an Event")
	w.proxy.Reset(nil)
	w.refresh()
	if w.writes() != 1 {
		t.Errorf("the second try sent %v", w.proxy.Requests())
	}
	w.wantEvents("HookConflict: other.d/10-a")
}

func TestPublishingNeverFailsARefresh(t *testing.T) {
	w := newWorld(t)
	const unpublished = "the Node does not show"
	w.slowdown = givesUp
	for _, server := range []string{closedPort(), w.lab.NewBalancer().URL} {
		w.connectTo(server, w.ownUser())
		w.write(w.mount("1/default-hooks/other.d/10-a"), "#!/bin/sh\n")
		w.run(0, "refresh").wantPrompt().wantSaid(unpublished)
	}
	w.slowdown = neverGivesUp
	w.connectTo(w.lab.API.URL, w.lab.CA.User("nobody").AuthInfo())
	w.run(0, "refresh").wantSaid(unpublished, "forbidden")

	w.check(os.Remove(w.kubeconfig()))
	if c := w.run(0, "refresh"); c.stderr.Len() > 0 {
		c.fatalf("a machine with no credentials got a warning")
	}
	w.connectTo(w.proxy.URL, w.ownUser())
	w.write(w.data("common/hook-sync.yaml"), "publish: {enabled: false}\n")
	w.wantQuiet("refresh")
	w.check(os.Remove(w.data("common/hook-sync.yaml")))

	state := w.data("common/hook-sync/state.json")
	ours := w.read(state)
	w.write(state, `{"schema": 2}`)
	w.wantQuiet("refresh", "--metrics-file", w.root+"/m.prom")
	w.write(state, ours)
	w.refresh()
	w.check(w.published(`"revision":"1"`))
}

func TestTheDaemonPublishesLaterAndThenRests(t *testing.T) {
	w := newWorld(t).makeHealthy()
	w.conflict("other.d/10-a")
	w.write(w.data("common/hooks/reconcile.d/90-count"), "#!/bin/sh\nprintf . >>\"$PASSES\"\n")
	passes := t.TempDir() + "/passes"
	w.write(passes, "")
	w.env = []string{"PASSES=" + passes}
	awaitPasses := func(n int) {
		n += len(w.read(passes))
		w.eventually(func() error {
			if len(w.read(passes)) < n {
				return errors.New("too few passes")
			}
			return nil
		})
	}
	w.proxy.Reset(func(_ int, out http.ResponseWriter, _ *http.Request, _ http.Handler) {
		out.WriteHeader(http.StatusServiceUnavailable)
	})
	daemon := w.command("daemon", "--every", "20ms", "--metrics-file", w.root+"/m.prom").start()
	awaitPasses(3)
	if metrics := w.read(w.root + "/m.prom"); !strings.Contains(metrics, "hook_sync_conflicts 1\n") {
		t.Errorf("with the server down, the metrics are\n%s", metrics)
	}
	w.proxy.Reset(nil)
	w.eventually(func() error { return w.published("other.d/10-a", `"restartPending":false`) })

	w.run(0, "resolve", "other.d/10-a", "--take-default")
	w.eventually(func() error { return w.published(`"conflicts":[]`) })
	awaitPasses(3)
	before := w.files()
	w.proxy.Reset(nil)
	if awaitPasses(20); len(w.proxy.Requests()) > 0 || w.files() != before {
		t.Errorf("idle passes sent %v, and the files went from\n%sto\n%s", w.proxy.Requests(), before, w.files())
	}
	w.check(daemon.Process.Signal(syscall.SIGTERM))
	daemon.wantExit(0)
	if said := daemon.stderr.String(); strings.Count(said, "the report on this node failed") != 1 {
		daemon.fatalf("the failure was not logged once")
	}
}

func TestANodeThatJoinsAgainIsToldAgain(t *testing.T) {
	w := newWorld(t).makeHealthy()
	again := func() {
		w.do(http.MethodDelete, "/api/v1/nodes/"+w.name, nil, nil)
		_, err := w.lab.AddNode(t.Context(), w.name)
		w.check(err)
	}
	again()
	w.connectTo(w.proxy.URL, w.ownUser())
	w.refresh()
	w.check(w.published(`"revision":"1"`))

	// With the same credentials, only time tells.
	again()
	memory := w.data("common/hook-sync/status.json")
	w.write(memory, strings.ReplaceAll(w.read(memory), `"time": "2`, `"time": "1`))
	w.refresh()
	w.check(w.published(`"revision":"1"`))
	w.wantCondition("HooksInSync", "True InSync")
}
