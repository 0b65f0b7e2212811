// Package container stands in for a container runtime, in tests and in the
// benchmark. Its containers are real processes with real bind mounts, so the
// kernel describes them as it does containerd's. Only the cgroup file of each
// process is a stand-in. It needs user namespaces and a static busybox, but no root.
package container

import (
	"context"
	"errors"
	"flag"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// Process 1's mounts are those of its main thread. This keeps that thread from
// being picked to make a container's mount namespace.
func init() { runtime.LockOSThread() }

// OnOwnHost reports whether this process was started by HostCommand.
func OnOwnHost() bool { return os.Getpid() == 1 && os.Getenv(hostVariable) != "" }

const hostVariable = "LAB_OWN_HOST"

// namespaces are the arguments with which unshare makes a host.
var namespaces = []string{"--user", "--map-root-user", "--mount", "--pid", "--kill-child", "--mount-proc"}

// HostCommand returns a command that runs this program again as process 1 of a
// host of its own, with its own mounts and its own /proc. Whatever it starts or
// mounts ends with it.
func HostCommand(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "unshare", slices.Concat(namespaces, os.Args[:1], args)...)
	cmd.Env = append(os.Environ(), hostVariable+"=1")
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd
}

// HideProcesses changes a command so that its /proc shows none of this machine's processes.
func HideProcesses(cmd *exec.Cmd) (err error) {
	cmd.Args = slices.Concat([]string{"unshare"}, namespaces, []string{cmd.Path}, cmd.Args[1:])
	cmd.Path, err = exec.LookPath("unshare")
	return err
}

// RunOnOwnHost runs a test again through HostCommand, and then returns true. In
// that second run it returns false, and the test goes on.
func RunOnOwnHost(t *testing.T) bool {
	t.Helper()
	if OnOwnHost() {
		return false
	}
	// Keep the choice of subtests that was made with -run.
	pattern := "^" + t.Name() + "$"
	if _, subtests, chosen := strings.Cut(flag.Lookup("test.run").Value.String(), "/"); chosen {
		pattern += "/" + subtests
	}
	out, err := HostCommand(t.Context(), "-test.v", "-test.run", pattern).CombinedOutput()
	if err != nil || !strings.Contains(string(out), "--- PASS: "+t.Name()+" ") {
		t.Fatalf("%v (this test needs user namespaces)\n%s", err, out)
	}
	t.Logf("%s", out)
	return true
}

// Available says what this machine lacks for containers, or returns nil.
func Available(ctx context.Context) error {
	if _, err := exec.LookPath("busybox"); err != nil {
		return errors.New("it needs busybox; install the package busybox-static")
	}
	if exec.CommandContext(ctx, "unshare", slices.Concat(namespaces, []string{"true"})...).Run() != nil {
		return errors.New("it needs user namespaces, and this machine has none")
	}
	return nil
}
