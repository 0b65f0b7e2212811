package program

import (
	"strconv"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// ClockTick is the unit of the times in /proc/PID/stat, on every architecture.
const ClockTick = 10 * time.Millisecond

// Process is a running process.
type Process struct {
	PID, Parent int
	// Started counts from the machine's boot.
	Started time.Duration
}

// PIDs lists the machine's processes.
func PIDs() (pids []int, err error) {
	all, err := procfs.AllProcs()
	for _, p := range all {
		pids = append(pids, p.PID)
	}
	return pids, err
}

// ProcFile returns the path of one of a process's files.
func ProcFile(pid int, name string) string { return "/proc/" + strconv.Itoa(pid) + "/" + name }

// Find returns false for a process that is gone.
func Find(pid int) (Process, bool) {
	p, err := procfs.NewProc(pid)
	if err != nil {
		return Process{}, false
	}
	stat, err := p.Stat()
	return Process{pid, stat.PPID, time.Duration(stat.Starttime) * ClockTick}, err == nil
}

// Uptime is a clock that all processes share, and that nobody can set.
func Uptime() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &now) // Every kernel that runs Go has this clock.
	return time.Duration(now.Nano())
}
