package program

import (
	"bufio"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/prometheus/procfs"
)

func isRunning(pid int) bool {
	p, err := procfs.NewProc(pid)
	if err != nil {
		return false
	}
	stat, err := p.Stat()
	return err == nil && stat.State != "Z"
}

// The neighbour stands for a snap's configure hook, which shares our cgroup and
// starts a process of its own while our hooks run.
func TestOnlyWhatOurProgramsLeftIsEnded(t *testing.T) {
	const detach = "setsid env -i sleep 600 >/dev/null 2>&1 & echo $!"
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	pidIn := func(line string, err error) int {
		t.Helper()
		check(err)
		pid, err := strconv.Atoi(strings.TrimSpace(line))
		check(err)
		return pid
	}
	neighbour := exec.Command("sh", "-c", "read now; "+detach)
	signal, err := neighbour.StdinPipe()
	check(err)
	said, err := neighbour.StdoutPipe()
	check(err)
	check(neighbour.Start())

	end := Track()
	check(signal.Close())
	theirs := pidIn(bufio.NewReader(said).ReadString('\n'))
	defer func() { _ = syscall.Kill(theirs, syscall.SIGKILL) }()
	check(neighbour.Wait())
	out, err := shell("trap '' TERM; "+detach).Output(t.Context(), 100)
	ours := pidIn(string(out), err)

	if ended := end(); len(ended) != 1 || isRunning(ours) || !isRunning(theirs) {
		t.Errorf("ended %q; ours runs: %t; the neighbour's runs: %t", ended, isRunning(ours), isRunning(theirs))
	}
}
