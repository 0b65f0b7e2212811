package e2e_test

import (
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// mustEnd runs a command that would hang if it were at fault. It may end in
// any way but a crash. It has 1 GiB of memory.
func (w *world) mustEnd(args ...string) *command {
	w.Helper()
	c := w.command(args...)
	c.Path, c.Args = "/bin/sh", append([]string{"sh", "-c", `ulimit -d 1048576; exec "$@"`, "sh"}, c.Args...)
	c.start()
	watchdog := time.AfterFunc(2*time.Minute, func() { _ = c.Process.Kill() })
	defer watchdog.Stop()
	if c.wait() < 0 || strings.Contains(c.stderr.String(), "goroutine ") {
		c.fatalf("it hung or crashed")
	}
	return c
}

// useFiles moves the node's credentials into files that the kubeconfig names.
func (w *world) useFiles() {
	w.Helper()
	pair := w.lab.CA.Node(w.name)
	user := &clientcmdapi.AuthInfo{ClientCertificate: w.data("common/cert"), ClientKey: w.data("common/key"), TokenFile: w.data("common/token")}
	w.write(user.ClientCertificate, string(pair.Cert))
	w.write(user.ClientKey, string(pair.Key))
	w.write(user.TokenFile, "unused")
	w.connectTo(w.lab.API.URL, user)
}

func TestNoFileCanHangACommandOrFillItsMemory(t *testing.T) {
	w := newWorld(t).makeHealthy()
	w.useFiles()
	w.write(w.mount("1/meta/snap.yaml"), "version: 1\n")
	w.write(w.data("1/args/kubelet"), "--v=2\n")
	w.write(w.data("common/hook-sync.yaml"), "schema: 1\n")
	w.setMarker()
	w.run(0, "refresh")
	w.setMarker()
	contents := map[string]string{}
	w.check(filepath.WalkDir(w.root, func(file string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			contents[file] = w.read(file)
		}
		return err
	}))
	huge := filepath.Join(t.TempDir(), "huge")
	w.write(huge, "")
	w.check(os.Truncate(huge, 4<<30))
	for file, content := range contents {
		for _, spoil := range []func() error{
			func() error { return syscall.Mkfifo(file, 0o755) },
			func() error { return os.Symlink(huge, file) },
		} {
			w.check(os.RemoveAll(file))
			w.check(spoil())
			for _, args := range []string{"doctor", "status", "pods restart --if-pending --dry-run", "refresh"} {
				if c := w.mustEnd(strings.Fields(args)...); strings.Contains(c.stdout.String(), "a disk may hang") {
					c.fatalf("a check hung on %s", file)
				}
			}
		}
		w.check(os.RemoveAll(file))
		w.write(file, content)
	}
}

func TestAKubeconfigMayComeThroughAPipeThatEnds(t *testing.T) {
	w := newWorld(t)
	c := w.command("pods", "restart", "--kubeconfig", "/dev/stdin")
	c.Stdin = strings.NewReader(w.read(w.kubeconfig()))
	c.start().wantExit(0)

	fifo := filepath.Join(w.root, "fifo")
	w.check(syscall.Mkfifo(fifo, 0o600))
	w.mustEnd("pods", "restart", "--kubeconfig", fifo).wantStatus(2).wantSaid("no program writes to")
	w.mustEnd("fleet", "--kubeconfig", fifo).wantStatus(2).wantSaid("no program writes to")
	writer, err := os.OpenFile(fifo, os.O_RDWR, 0)
	w.check(err)
	defer writer.Close()
	w.mustEnd("pods", "restart", "--kubeconfig", fifo, "--timeout", "1s").wantStatus(2).wantSaid("did not finish in time")
}

func TestACredentialPluginWorksOrIsStopped(t *testing.T) {
	w := newWorld(t)
	pair, calls := w.lab.CA.Node(w.name), filepath.Join(w.root, "calls")
	answer, err := json.Marshal(map[string]string{"clientCertificateData": string(pair.Cert), "clientKeyData": string(pair.Key)})
	w.check(err)
	user := plugin(`echo "$KUBERNETES_EXEC_INFO" >>"$CALLS"
		printf '{"kind": "ExecCredential", "apiVersion": "client.authentication.k8s.io/v1", "status": %s}' "$ANSWER"`)
	user.Exec.Env = []clientcmdapi.ExecEnvVar{{Name: "ANSWER", Value: string(answer)}, {Name: "CALLS", Value: calls}}
	user.Exec.ProvideClusterInfo = true
	w.connectTo(w.lab.API.URL, user)
	w.run(0, "pods", "restart", "--node", w.name)
	if said := w.read(calls); strings.Count(said, "ExecCredential") != 1 || !strings.Contains(said, w.lab.API.URL) {
		t.Errorf("the plugin must be called once, with the cluster's address:\n%s", said)
	}

	// The child keeps our stderr open, so the command would not end if it lived on.
	w.connectTo(w.lab.API.URL, plugin("sleep 600 & wait"))
	w.mustEnd("pods", "restart", "--timeout", "1s").wantStatus(75).wantSaid("sh did not end in time", "exec command")
}
