package e2e_test

import (
	"crypto/x509"
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hook-sync/hook-sync/test/lab"
)

type diagnosed struct {
	ID, Status, Message string
	Findings            []struct{ Status, Message, Hint string }
}

type diagnosis struct {
	*command
	checks []diagnosed
}

// doctor runs doctor, and holds every report to the rules that all must keep.
func (w *world) doctor(exit int, args ...string) diagnosis {
	w.Helper()
	before := w.files()
	w.proxy.Reset(nil)
	d := diagnosis{command: w.run(exit, append([]string{"doctor", "-o", "json"}, args...)...)}
	wrote := w.count(func(r lab.Request) bool {
		return r.Method != http.MethodGet && !strings.HasSuffix(r.URL.Path, "reviews")
	})
	if wrote > 0 || w.files() != before {
		d.fatalf("it changed something; it sent %v", w.proxy.Requests())
	}
	var report struct{ Checks []diagnosed }
	w.check(json.Unmarshal(d.stdout.Bytes(), &report))
	d.checks = report.Checks

	manual := w.read("../../docs/reference/checks.md")
	var ids []string
	for _, c := range d.checks {
		ids = append(ids, c.ID)
		if !strings.Contains(manual, "\n| `"+c.ID+"` |") {
			d.fatalf("checks.md has no row for %s", c.ID)
		}
		for _, f := range c.Findings {
			switch {
			case f.Message == "" || !strings.Contains(c.Message, f.Hint):
				d.fatalf("%s gives no reason, or its message lacks the hint", c.ID)
			case f.Status == "ok" || f.Status == "skip":
			case f.Hint == "" || strings.Contains(f.Hint, "system:nodes"):
				d.fatalf("%s gives no way forward, or speaks of rights for all nodes", c.ID)
			}
		}
	}
	if got := strings.Join(ids, " "); got != "hooks kubeconfig api-server node-name permissions version-skew serving-certificate restart hook-runs mounts rollout" {
		d.fatalf("the checks are %s", got)
	}
	return d
}

// want checks one check. A word that begins with "!" must not be in its message.
func (d diagnosis) want(id, status string, words ...string) diagnosis {
	d.w.Helper()
	c := d.checks[slices.IndexFunc(d.checks, func(c diagnosed) bool { return c.ID == id })]
	if c.Status != status {
		d.fatalf("%s is %s, want %s", id, c.Status, status)
	}
	for _, word := range words {
		if text, absent := strings.CutPrefix(word, "!"); strings.Contains(c.Message, text) == absent {
			d.fatalf("%s does not meet %q", id, word)
		}
	}
	return d
}

// makeHealthy turns the world into a healthy node with the hook that we ship.
func (w *world) makeHealthy() *world {
	w.Helper()
	w.write(w.mount("1/default-hooks", restartHook), w.read("../../default-hooks/"+restartHook))
	w.write(w.data("1/args/kubelet"), "--cert-dir=${SNAP_DATA}/certs\n")
	w.patchStatus(`{"addresses":[{"type":"InternalIP","address":"192.0.2.7"},{"type":"Hostname","address":"NAME"}]}`)
	w.serve("kubelet.crt", 365*24*time.Hour, "192.0.2.7")
	w.refresh()
	return w
}

func (w *world) patchStatus(status string) {
	w.Helper()
	w.do(http.MethodPatch, "/api/v1/nodes/"+w.name+"/status", `{"status":`+strings.ReplaceAll(status, "NAME", w.name)+`}`, nil)
}

// serve writes a serving certificate that was issued half a year ago.
func (w *world) serve(file string, left time.Duration, ip string) {
	w.Helper()
	pair := w.lab.CA.Sign(&x509.Certificate{
		DNSNames: []string{w.name}, IPAddresses: []net.IP{net.ParseIP(ip)},
		NotBefore: time.Now().AddDate(0, -6, 0), NotAfter: time.Now().Add(left),
	})
	w.write(w.data("1/certs", file), string(pair.Cert)+string(pair.Key))
}

// conflict edits a hook whose shipped copy then changes.
func (w *world) conflict(hook string) {
	w.Helper()
	w.write(w.mount("current/default-hooks", hook), "#!/bin/sh\n: one\n")
	w.run(0, "sync")
	w.write(w.data("common/hooks", hook), "#!/bin/sh\n: mine\n")
	w.write(w.mount("current/default-hooks", hook), "#!/bin/sh\n: two\n")
}

func TestDoctorHasNoWarningForAHealthyNode(t *testing.T) {
	w := newWorld(t).makeHealthy()
	w.write(w.data("common/hooks", restartHook), w.read("../../default-hooks/"+restartHook)+"# A kept edit.\n")
	w.write(w.data("common/hooks/notes.d"), "A file is no event.\n")
	w.write(w.data("common/hooks/other.d/10-host"), "#!/usr/bin/env -S A=b sh -e\n")
	w.write(w.data("common/hooks/other.d/20-snap"), "#!/usr/bin/env only-in-the-snap\n")
	w.write(w.mount("1/usr/bin/only-in-the-snap"), "#!/bin/sh\n")
	d := w.doctor(0)
	for _, c := range d.checks {
		if c.ID != "rollout" {
			d.want(c.ID, "ok")
		}
	}
	d.want("rollout", "skip", "no limit")
	d.want("kubeconfig", "ok", w.data("1/credentials/kubelet.config"), "the snap's kubelet credentials")
	d.want("node-name", "ok", `the credential: "`+w.name+`"`, "--hostname-override: none", "the hostname")

	text := w.run(0, "doctor")
	text.wantSaid("11 checks: 10 ok, 0 warn, 0 fail, 1 skip")
	for line := range strings.Lines(text.stdout.String()) {
		if len(line) > 81 && len(strings.Fields(line)) > 1 {
			t.Errorf("too wide: %s", line)
		}
	}
}

func TestDoctorFindsWhatIsWrongWithHooks(t *testing.T) {
	w := newWorld(t).makeHealthy()
	hook := func(name, text string) { w.write(w.data("common/hooks/other.d", name), text) }
	w.conflict("other.d/10-edited")
	hook("20-old.dpkg-old", "#!/bin/sh\n")
	hook("21-harmless.bak", "#!/bin/sh\n")
	w.check(os.Chmod(w.data("common/hooks/other.d/21-harmless.bak"), 0o644))
	hook("22-open", "#!/bin/sh\n")
	w.check(os.Chmod(w.data("common/hooks/other.d/22-open"), 0o777))
	hook("30-lists", "#!/bin/sh\n\"$SNAP/scripts/kill-host-pods.py\" --with-owner -- -A\n")
	hook("31-env", "#!/usr/bin/env no-such-shell\n")
	w.write(w.mount("1/default-hooks/other.d/40-new"), "#!/bin/sh\n")
	w.doctor(0).want("hooks", "warn", "10-edited is in conflict", "resolve other.d/10-edited", "20-old.dpkg-old is skipped by hook-sync", "!21-harmless",
		"22-open is world-writable", "30-lists lists pods with no node selector, on line 2", "1 hook still to sync",
		`31-env may not start: its interpreter "no-such-shell"`)

	w.check(os.MkdirAll(w.mount("1/scripts"), 0o755))
	w.check(os.Symlink(binary, w.mount("1/scripts/kill-host-pods.py")))
	hook("50-crlf", "#!/bin/sh\r\n")
	hook("51-gone\x1b[2J", "#!/no/such/shell\n")
	w.doctor(1).want("hooks", "fail", "50-crlf cannot start", "CRLF", `"/no/such/shell" does not exist`, "!30-lists")
	if c := w.run(1, "doctor"); strings.Contains(c.stdout.String(), "\x1b") {
		c.fatalf("a file's name reached the terminal raw")
	}
	w.check(os.RemoveAll(w.mount("1/default-hooks")))
	w.doctor(1).want("hooks", "fail", "cannot use the shipped hooks").want("api-server", "ok")
}

func TestDoctorChecksTheServingCertificate(t *testing.T) {
	w := newWorld(t).makeHealthy()
	const id, day, rotated = "serving-certificate", 24 * time.Hour, "kubelet-server-current.pem"
	w.serve("kubelet.crt", -day, "192.0.2.7")
	w.doctor(1).want(id, "fail", "expired", "kubelet.crt")
	w.serve("kubelet.crt", 5*day, "192.0.2.7")
	w.doctor(0).want(id, "warn", "expires soon")

	w.write(w.data("1/args/kubelet"), "--cert-dir ${SNAP_DATA}/certs\n--rotate-server-certificates\n")
	w.doctor(1).want(id, "fail", "missing while rotation is on", "kubectl get csr")
	w.serve(rotated, 100*day, "192.0.2.8")
	w.doctor(1).want(id, "fail", "lacks the node's address 192.0.2.7")
	w.serve(rotated, 100*day, "192.0.2.7")
	w.doctor(0).want(id, "ok", rotated)
}

func TestDoctorSaysWhatBlocksARestart(t *testing.T) {
	w := newWorld(t).makeHealthy()
	w.pod("db")
	w.budget("keep-db", "db")
	w.setMarker()
	then := time.Now().Add(-3 * time.Hour)
	w.check(os.Chtimes(w.marker(), then, then))
	w.doctor(0).want("restart", "warn", "pending for 3h", "no pass has finished it", "!--kubeconfig", "!--node")
	w.doctor(0, "--kubeconfig", w.node.Kubeconfig, "--node", w.name).
		want("restart", "warn", "--kubeconfig "+w.node.Kubeconfig+" --node "+w.name+" pods restart")

	w.restart(75)
	w.doctor(0).want("restart", "warn", "pending for 3h", w.name+"/db is blocked", "keep-db", "--disable-eviction")

	w.check(os.Chmod(w.data("common/hooks", restartHook), 0o644))
	w.doctor(0).want("restart", "warn", "no enabled hook")
	w.write(w.data("1/var/lock/no-cni-reload"), "")
	w.doctor(0).want("restart", "warn", "switched off", "no-cni-reload")

	w.check(os.Remove(w.marker()))
	w.do(http.MethodPatch, "/api/v1/nodes/"+w.name+"?fieldManager=hook-sync",
		`{"metadata":{"annotations":{"hook-sync/cordon":"restart"}},"spec":{"unschedulable":true}}`, nil)
	w.doctor(0).want("restart", "warn", "left this node cordoned", "node uncordon")
}

func TestDoctorNamesThePodsThatWillNotGo(t *testing.T) {
	w := newWorld(t).makeHealthy()
	w.pod("held", finalized)
	w.pod("refused")
	w.setMarker()
	answer := func(path string, status int) {
		w.proxy.Reset(func(_ int, out http.ResponseWriter, r *http.Request, server http.Handler) {
			if strings.HasSuffix(r.URL.Path, path) {
				out.WriteHeader(status)
				return
			}
			server.ServeHTTP(out, r)
		})
	}
	answer("/eviction", http.StatusServiceUnavailable)
	w.run(75, "pods", "restart", "--if-pending").wantSaid("2 pods left; " + w.name + "/held: the server")
	w.doctor(0).want("restart", "warn", "2 pods left")
	answer("/refused/eviction", http.StatusForbidden)
	w.run(2, "pods", "restart", "--if-pending", "-l", "app=refused").wantSaid("failed")
	w.interrupt("example.com/hold", "pods", "restart", "--if-pending", "-l", "app=held")
	w.doctor(1).want("restart", "fail", "refuses to remove pod "+w.name+"/refused", "/held is still terminating")
}

func TestAnOverwrittenEditIsReported(t *testing.T) {
	w := newWorld(t).makeHealthy()
	hook := w.data("common/hooks", restartHook)
	shipped := w.read(hook)
	w.write(hook, shipped+"# Mine.\n")
	daemon := w.command("daemon", "--every", "20ms").start()
	w.eventually(func() error {
		if !strings.Contains(w.read(w.data("common/hook-sync/state.json")), `"seen"`) {
			return errors.New("the edit is not saved")
		}
		return nil
	})
	w.write(hook+".new", shipped)
	w.check(os.Rename(hook+".new", hook))
	w.eventually(func() error { return w.published(`"overwritten":1`) })
	w.check(daemon.Process.Signal(os.Interrupt))
	daemon.wantExit(0)
	w.doctor(0).want("hooks", "warn", "overwrote your edit", "undo")
	w.refresh()
	w.wantCondition("HooksInSync", "False EditOverwritten")
}

func TestCheckHealthNeverFails(t *testing.T) {
	w := newWorld(t).makeHealthy()
	w.conflict("other.d/10-a")
	w.run(0, "check-health").wantSaid("only a snap")
	w.write(w.root+"/bin/snapctl", "#!/bin/sh\necho \"$*\"; exit 1\n")
	w.env = []string{"PATH=" + w.root + "/bin", "HOOK_SYNC_SNAP=", "SNAP=" + w.mount("1"), "SNAP_DATA=" + w.data("1"), "SNAP_COMMON=" + w.data("common")}
	w.run(0, "check-health").wantSaid("set-health blocked 1 hook conflict")
}
