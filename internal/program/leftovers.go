package program

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/hook-sync/hook-sync/internal/files"
)

const (
	// termWait is the time between SIGTERM and SIGKILL.
	termWait = time.Second
	// killWait bounds the whole wait, since a process in a stuck system call never ends.
	killWait    = 5 * time.Second
	maxProcFile = 8 << 20
)

// process is what /proc/PID/stat says.
type process struct {
	pid, group, started int
	name                string
}

// Cgroup returns the content of our /proc/self/cgroup, or "".
func Cgroup() string { return string(readProc(os.Getpid(), "cgroup")) }

// EndLeftovers ends the processes that our hooks left behind, and returns their
// names. Those are the processes of our cgroup that started after us, and are not
// in our process group. So it finds one that has detached itself with setsid, and
// spares one that systemd has taken over.
//
// If other programs share the cgroup, give a variable that only our hooks have.
// A process must then have that NAME=VALUE too.
func EndLeftovers(variable string) (ended []string) {
	seen := map[process]bool{}
	for start := time.Now(); time.Since(start) < killWait; <-time.After(20 * time.Millisecond) {
		found := findLeftovers(variable)
		if len(found) == 0 {
			break
		}
		for _, p := range found {
			switch {
			case time.Since(start) > termWait:
				_ = syscall.Kill(p.pid, syscall.SIGKILL)
			case !seen[p]:
				_ = syscall.Kill(p.pid, syscall.SIGTERM)
			}
			if !seen[p] {
				seen[p], ended = true, append(ended, fmt.Sprintf("%s (process %d)", p.name, p.pid))
			}
		}
	}
	return ended
}

func findLeftovers(variable string) (found []process) {
	us, known := readProcess(os.Getpid())
	cgroup := Cgroup()
	if !known || cgroup == "" {
		return nil
	}
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, _ := strconv.Atoi(entry.Name())
		p, running := readProcess(pid)
		// Start times count in hundredths of a second, so ours and our parent's can be equal.
		isLater := p.started > us.started || p.started == us.started && p.pid > us.pid
		if !running || !isLater || p.group == us.group || string(readProc(pid, "cgroup")) != cgroup {
			continue
		}
		if variable == "" || slices.Contains(strings.Split(string(readProc(pid, "environ")), "\x00"), variable) {
			found = append(found, p)
		}
	}
	return found
}

// readProcess returns false for a process that has ended.
func readProcess(pid int) (process, bool) {
	// PID (NAME) STATE PARENT GROUP …, where the name may hold anything.
	stat := readProc(pid, "stat")
	open, end := bytes.IndexByte(stat, '('), bytes.LastIndexByte(stat, ')')
	fields := strings.Fields(string(stat[end+1:]))
	if open < 0 || len(fields) < 20 || fields[0] == "Z" {
		return process{}, false
	}
	p := process{pid: pid, name: string(stat[open+1 : end])}
	p.group, _ = strconv.Atoi(fields[2])
	p.started, _ = strconv.Atoi(fields[19])
	return p, true
}

func readProc(pid int, name string) []byte {
	data, _ := files.ReadPath(fmt.Sprintf("/proc/%d/%s", pid, name), maxProcFile)
	return data
}
