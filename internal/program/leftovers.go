package program

import (
	"fmt"
	"math/rand/v2"
	"os"
	"reflect"
	"slices"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// killWait bounds the wait for processes to end, since one in a stuck system call never does.
const killWait = 5 * time.Second

// Track marks every process that descends from a program which we start from now
// on. The function that it returns ends those that still run in our cgroup, and
// names them. So it spares what our caller has started beside us, and what
// systemd has taken over.
//
// The mark is a random value of RLIMIT_LOCKS, a limit that Linux has ignored since
// 2.4.25. Unlike a parent, a process group or a variable, it stays with a process
// that detaches itself and clears its environment.
func Track() (end func() (ended []string)) {
	var before unix.Rlimit
	mark := 1<<30 + rand.Uint64N(1<<30)
	if unix.Getrlimit(unix.RLIMIT_LOCKS, &before) != nil || unix.Setrlimit(unix.RLIMIT_LOCKS, &unix.Rlimit{Cur: mark, Max: before.Max}) != nil {
		return func() []string { return nil } // Without the mark, no process is known to be ours.
	}
	return func() []string {
		_ = unix.Setrlimit(unix.RLIMIT_LOCKS, &before)
		ours := Cgroups()
		return endAll(func(p procfs.Proc) bool {
			if limits, err := p.Limits(); err != nil || limits.FileLocks != mark {
				return false
			}
			cgroups, _ := p.Cgroups()
			return reflect.DeepEqual(cgroups, ours)
		})
	}
}

// EndWithVariable ends the processes that were started with NAME=VALUE in their environment.
func EndWithVariable(variable string) {
	endAll(func(p procfs.Proc) bool {
		environ, _ := p.Environ()
		return slices.Contains(environ, variable)
	})
}

// Cgroups returns the cgroups of this process, or none if /proc does not tell.
func Cgroups() []procfs.Cgroup {
	self, err := procfs.Self()
	if err != nil {
		return nil
	}
	cgroups, _ := self.Cgroups()
	return cgroups
}

// endAll sends SIGTERM, and later SIGKILL, until no chosen process is left.
func endAll(chosen func(procfs.Proc) bool) (ended []string) {
	seen := map[int]bool{}
	for start := time.Now(); time.Since(start) < killWait; <-time.After(20 * time.Millisecond) {
		all, _ := procfs.AllProcs()
		found := false
		for _, p := range all {
			if p.PID == os.Getpid() || !chosen(p) {
				continue
			}
			stat, err := p.Stat()
			if err != nil || stat.State == "Z" {
				continue
			}
			found = true
			if !seen[p.PID] {
				seen[p.PID], ended = true, append(ended, fmt.Sprintf("%s (process %d)", stat.Comm, p.PID))
				_ = syscall.Kill(p.PID, syscall.SIGTERM)
			} else if time.Since(start) > grace {
				_ = syscall.Kill(p.PID, syscall.SIGKILL)
			}
		}
		if !found {
			break
		}
	}
	return ended
}
