package snap

import (
	"bufio"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// newSnap returns a snap whose configure hook prints a line and then waits for its input to end.
func newSnap(t *testing.T) (hooks *Hooks, configure string) {
	mount := filepath.Join(t.TempDir(), "snap/agent/7")
	configure = filepath.Join(mount, "meta/hooks/configure")
	if err := os.MkdirAll(filepath.Dir(configure), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(configure, []byte("#!/usr/bin/env bash\necho started\nread -r _\n"), 0o755); err != nil {
		t.Fatal(err)
	}
	return (&Snap{Instance: "agent", Mount: mount}).Hooks(), configure
}

// start runs a command until the test ends, and returns a function that waits for its next line.
func start(t *testing.T, dir string, args ...string) (nextLine func()) {
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir = dir
	stdin, _ := cmd.StdinPipe()
	stdout, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = stdin.Close()
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	return func() { _, _ = bufio.NewReader(stdout).ReadString('\n') }
}

func TestRunningFindsAHookAndNotItsReaders(t *testing.T) {
	for command, runs := range map[string]bool{
		"HOOK": true, "bash -eu HOOK": true, "bash configure": true, "./configure": true,
		"tail -f HOOK": false,
	} {
		t.Run(strings.ReplaceAll(command, "/", ""), func(t *testing.T) {
			hooks, configure := newSnap(t)
			other, _ := newSnap(t)
			start(t, filepath.Dir(configure), strings.Fields(strings.Replace(command, "HOOK", configure, 1))...)()
			release, running := hooks.Exclude()
			release()
			if strings.HasPrefix(running, "the configure hook of snap agent") != runs || other.Running() != "" {
				t.Errorf("running: %q; of another snap: %q", running, other.Running())
			}
		})
	}
}

func TestExcludeDelaysAHookThatStartsAfterTheCheck(t *testing.T) {
	hooks, configure := newSnap(t)
	release, running := hooks.Exclude()
	defer release()
	// Whoever would wait for the lease is refused if they ask not to wait.
	if _, err := os.OpenFile(configure, os.O_RDONLY|syscall.O_NONBLOCK, 0); !errors.Is(err, syscall.EWOULDBLOCK) || running != "" {
		t.Fatalf("running: %q; opening the hook gave %v", running, err)
	}
	started := start(t, "", "bash", configure)
	release()
	started()
	if hooks.Running() == "" {
		t.Error("the hook did not start after the release")
	}
}

func TestRunningIgnoresAnotherUsersProcess(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can start a process as another user")
	}
	hooks, configure := newSnap(t)
	for user, counts := range map[uint32]bool{65534: false, 0: true} {
		cmd := exec.Command("sleep", "1000")
		cmd.Args[0], cmd.SysProcAttr = configure, &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: user}}
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		if running := hooks.Running(); (running != "") != counts {
			t.Errorf("user %d: running: %q", user, running)
		}
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}
}
