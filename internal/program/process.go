package program

import (
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hook-sync/hook-sync/internal/files"
)

// ClockTick is the unit of the times in /proc/PID/stat, on every architecture.
const ClockTick = 10 * time.Millisecond

// Process is what /proc/PID/stat says.
type Process struct {
	PID, Parent, Group int
	Name               string
	// Started counts from the machine's boot.
	Started time.Duration
	// Zombie is set if it has ended, and its parent has not yet noticed.
	Zombie bool
}

// PIDs lists the machine's processes.
func PIDs() ([]int, error) {
	dir, err := os.Open("/proc")
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	names, err := dir.Readdirnames(-1)
	pids := make([]int, 0, len(names))
	for _, name := range names {
		if pid, err := strconv.Atoi(name); err == nil {
			pids = append(pids, pid)
		}
	}
	return pids, err
}

// ProcFile returns the path of one of a process's files.
func ProcFile(pid int, name string) string { return "/proc/" + strconv.Itoa(pid) + "/" + name }

// ReadProc returns one of a process's files, or "" if the process has ended.
func ReadProc(pid int, name string) string {
	data, _ := files.ReadPath(ProcFile(pid, name), 8<<20)
	return string(data)
}

// Find returns false for a process that is gone.
func Find(pid int) (Process, bool) {
	// PID (NAME) STATE PARENT GROUP …, where the name may hold anything.
	stat := ReadProc(pid, "stat")
	open, end := strings.IndexByte(stat, '('), strings.LastIndexByte(stat, ')')
	fields := strings.Fields(stat[end+1:])
	if open < 0 || len(fields) < 20 {
		return Process{}, false
	}
	p := Process{PID: pid, Name: stat[open+1 : end], Zombie: fields[0] == "Z"}
	p.Parent, _ = strconv.Atoi(fields[1])
	p.Group, _ = strconv.Atoi(fields[2])
	ticks, _ := strconv.ParseInt(fields[19], 10, 64)
	p.Started = time.Duration(ticks) * ClockTick
	return p, true
}

// IsAncestor reports whether a process started us, directly or not.
func IsAncestor(pid int) bool {
	for ancestor := os.Getppid(); ancestor != 0; {
		if ancestor == pid {
			return true
		}
		p, _ := Find(ancestor)
		ancestor = p.Parent
	}
	return false
}

// Uptime is a clock that all processes share, and that nobody can set.
func Uptime() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &now) // Every kernel that runs Go has this clock.
	return time.Duration(now.Nano())
}
