package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/hook-sync/hook-sync/test/lab"
)

// demo is a run of the story. After the first error every step does nothing, so
// that the story can be read without error handling.
type demo struct {
	ctx    context.Context
	binary string
	lab    *lab.Lab
	parts  int
	err    error
}

func (d *demo) do(step func() error) {
	if d.err == nil {
		d.err = step()
	}
}

func (d *demo) part(title string, tell func()) {
	d.parts++
	d.say("==== %d. %s", d.parts, title)
	if d.err == nil {
		tell()
	}
}

func (d *demo) say(format string, args ...any) {
	if d.err == nil {
		fmt.Printf("\n"+format+"\n", args...)
	}
}

// machine is a scratch folder that stands for a computer's root folder.
type machine struct {
	*demo
	name, root string
	// env is added to the environment of its commands.
	env []string
	// kubelet is nil on a machine that is not a node.
	kubelet *lab.Node
}

func (d *demo) machine(name string) *machine {
	m := &machine{demo: d, name: name, root: filepath.Join(d.lab.Dir, name)}
	d.do(func() error { return os.MkdirAll(m.root, 0o755) })
	return m
}

// node adds a node to the cluster, with its credentials where kubeadm keeps them.
func (d *demo) node(name string) *machine {
	m := d.machine(name)
	d.do(func() (err error) {
		m.kubelet, err = d.lab.AddNode(d.ctx, name)
		if err != nil {
			return err
		}
		m.kubelet.StartKubelet()
		return d.lab.CA.WriteKubeconfig(m.root+"/etc/kubernetes/kubelet.conf", d.lab.API.URL, d.lab.CA.Node(name).AuthInfo())
	})
	return m
}

// admin is where kubectl works.
func (d *demo) admin() *machine {
	m := d.machine("admin")
	m.env = []string{"KUBECONFIG=" + d.lab.AdminKubeconfig}
	return m
}

// write puts an executable file on the machine.
func (m *machine) write(path, text string) {
	m.do(func() error { return os.MkdirAll(filepath.Dir(m.root+path), 0o755) })
	m.do(func() error { return os.WriteFile(m.root+path, []byte(text), 0o755) })
}

func (m *machine) shell(command string) *exec.Cmd {
	cmd := exec.CommandContext(m.ctx, "sh", "-c", command)
	cmd.Dir = m.root
	cmd.Env = append([]string{"PATH=" + filepath.Dir(m.binary) + ":/usr/bin:/bin", "HOOK_SYNC_ROOT=" + m.root}, m.env...)
	return cmd
}

// startDaemon runs the daemon until stop is called. Its log is shown only if the story has failed.
func (m *machine) startDaemon() (stop func()) {
	var log strings.Builder
	cmd := m.shell("exec hook-sync daemon --every 200ms")
	cmd.Stdout, cmd.Stderr = &log, &log
	m.do(cmd.Start)
	return func() {
		if cmd.Process == nil {
			return
		}
		err := errors.Join(cmd.Process.Signal(syscall.SIGTERM), cmd.Wait())
		if err = cmp.Or(m.err, err); err != nil {
			m.err = fmt.Errorf("%w\nthe daemon's log:\n%s", err, &log)
		}
	}
}

// await repeats a command that changes nothing, until its output has the text in it.
func (m *machine) await(command, text string) {
	m.do(func() error {
		return lab.Eventually(m.ctx, func() error {
			if out, _ := m.shell(command).CombinedOutput(); !strings.Contains(string(out), text) {
				return fmt.Errorf("%s: the output lacks %q:\n%s", command, text, out)
			}
			return nil
		})
	})
}

// quietly runs a shell command in the machine's folder, and returns its output.
// The command must end with the given exit status.
func (m *machine) quietly(status int, command string) (output string) {
	m.do(func() error {
		cmd := m.shell(command)
		out, err := cmd.CombinedOutput()
		output = string(out)
		if cmd.ProcessState.ExitCode() != status {
			return fmt.Errorf("%s: got %v, want exit status %d:\n%s", command, err, status, output) //nolint:errorlint // err may be nil.
		}
		return nil
	})
	return output
}

// run shows a command and its output, which must have each of the texts in it.
func (m *machine) run(status int, command string, texts ...string) {
	output := m.quietly(status, command)
	m.do(func() error {
		fmt.Printf("\n%s$ %s\n%s", m.name, command, output)
		for _, text := range texts {
			if !strings.Contains(output, text) {
				return fmt.Errorf("the output lacks %q", text)
			}
		}
		return nil
	})
}

// wantRestarts checks how many pods have been removed from a node so far.
func (m *machine) wantRestarts(want int) {
	m.do(func() error {
		return lab.Eventually(m.ctx, func() error {
			if got := len(m.kubelet.Removed()); got != want {
				return fmt.Errorf("%s has had %d restarts, not %d", m.name, got, want)
			}
			return nil
		})
	})
}
