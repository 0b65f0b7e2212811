package program

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"
)

const (
	// termWait is the time between SIGTERM and SIGKILL.
	termWait = time.Second
	// killWait bounds the whole wait, since a process in a stuck system call never ends.
	killWait = 5 * time.Second
)

// Cgroup returns the content of our /proc/self/cgroup, or "".
func Cgroup() string { return ReadProc(os.Getpid(), "cgroup") }

// EndLeftovers ends the processes that our hooks left behind, and returns their
// names. Those are the processes of our cgroup that started after us, and are not
// in our process group. So it finds one that has detached itself with setsid, and
// spares one that systemd has taken over.
//
// If other programs share the cgroup, give a variable that only our hooks have.
// A process must then have that NAME=VALUE too.
func EndLeftovers(variable string) (ended []string) {
	seen := map[Process]bool{}
	for start := time.Now(); time.Since(start) < killWait; <-time.After(20 * time.Millisecond) {
		found := findLeftovers(variable)
		if len(found) == 0 {
			break
		}
		for _, p := range found {
			switch {
			case time.Since(start) > termWait:
				_ = syscall.Kill(p.PID, syscall.SIGKILL)
			case !seen[p]:
				_ = syscall.Kill(p.PID, syscall.SIGTERM)
			}
			if !seen[p] {
				seen[p], ended = true, append(ended, fmt.Sprintf("%s (process %d)", p.Name, p.PID))
			}
		}
	}
	return ended
}

func findLeftovers(variable string) (found []Process) {
	us, known := Find(os.Getpid())
	cgroup := Cgroup()
	if !known || cgroup == "" {
		return nil
	}
	pids, _ := PIDs()
	for _, pid := range pids {
		p, exists := Find(pid)
		// Start times count in hundredths of a second, so ours and our parent's can be equal.
		isLater := p.Started > us.Started || p.Started == us.Started && p.PID > us.PID
		if !exists || p.Zombie || !isLater || p.Group == us.Group || ReadProc(pid, "cgroup") != cgroup {
			continue
		}
		if variable == "" || slices.Contains(strings.Split(ReadProc(pid, "environ"), "\x00"), variable) {
			found = append(found, p)
		}
	}
	return found
}
