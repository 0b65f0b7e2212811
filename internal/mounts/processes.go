package mounts

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

const (
	// idLength is the number of hexadecimal digits in a container's ID.
	idLength = 64
	// clockTick is the unit of the times in /proc/PID/stat, on every architecture.
	clockTick = 10 * time.Millisecond
)

// Processes knows which processes belong to which container. The zero value
// knows none until Scan.
type Processes struct {
	byPID       map[string]cgroups
	byContainer map[string][]string
	// justRead has the containers with a process that the last scan had to read.
	justRead map[string]bool
}

// cgroups is what one process's cgroup file said.
type cgroups struct {
	containerIDs []string
	// readTwice is set once the process has been seen in two scans. A runtime
	// moves a process into its cgroup a moment after starting it.
	readTwice bool
}

// Scan brings the list up to date. It reads only the processes that are new, so
// a scan after the second costs little more than listing /proc.
func (p *Processes) Scan() error {
	dir, err := os.Open("/proc")
	if err != nil {
		return err
	}
	defer dir.Close()
	names, err := dir.Readdirnames(-1)
	if err != nil {
		return err
	}
	last, buffer := p.byPID, make([]byte, 16<<10)
	p.byPID, p.byContainer = make(map[string]cgroups, len(names)), map[string][]string{}
	p.justRead = map[string]bool{}
	for _, pid := range names {
		if pid[0] < '0' || pid[0] > '9' {
			continue
		}
		process, seen := last[pid]
		if !process.readTwice {
			text, _ := readInto(buffer, pid, "cgroup") // A process that has ended is in no container.
			process = cgroups{containerIDs: containerIDs(text), readTwice: seen}
			for _, id := range process.containerIDs {
				p.justRead[id] = true
			}
		}
		p.byPID[pid] = process
		for _, id := range process.containerIDs {
			p.byContainer[id] = append(p.byContainer[id], pid)
		}
	}
	return nil
}

// readInto reads a small file of a process. os.ReadFile would make twice as many
// system calls, and a scan consists of little else.
func readInto(buffer []byte, pid, name string) ([]byte, error) {
	fd, err := unix.Open("/proc/"+pid+"/"+name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(fd)
	n, err := unix.Read(fd, buffer)
	return buffer[:max(n, 0)], err
}

// containerIDs finds the IDs in a cgroup file. The text around an ID differs
// between cgroup versions, drivers and runtimes, so it goes by the ID's shape.
// A process has more than one if its container runs inside another.
func containerIDs(cgroupFile []byte) []string {
	// CRI-O's monitor carries the container's ID, but runs outside the container.
	if bytes.Contains(cgroupFile, []byte("crio-conmon-")) {
		return nil
	}
	var ids []string
	for word := range bytes.FieldsFuncSeq(cgroupFile, func(r rune) bool { return (r < '0' || r > '9') && (r < 'a' || r > 'f') }) {
		if len(word) == idLength && !slices.Contains(ids, string(word)) {
			ids = append(ids, string(word))
		}
	}
	return ids
}

// process is what /proc/PID/stat says.
type process struct {
	pid, parent string
	// started counts from the machine's boot.
	started time.Duration
}

func readProcess(pid string) (process, error) {
	stat, err := readInto(make([]byte, 1<<10), pid, "stat")
	if err != nil {
		return process{}, err
	}
	// The second field is the program's name in brackets, and may hold anything.
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	// proc(5) numbers the fields from 1, and ours begin with its third.
	const parentField, startField = 4 - 3, 22 - 3
	if len(fields) <= startField {
		return process{}, fmt.Errorf("the stat file of process %s is cut short", pid)
	}
	ticks, err := strconv.ParseInt(fields[startField], 10, 64)
	return process{pid: pid, parent: fields[parentField], started: time.Duration(ticks) * clockTick}, err
}

// oldest returns the process that the runtime started. A later one may have
// made a mount namespace of its own.
func (p *Processes) oldest(containerID string) (oldest process, found bool) {
	var alive []process
	for _, pid := range p.byContainer[containerID] {
		if process, err := readProcess(pid); err == nil {
			alive = append(alive, process)
		}
	}
	if len(alive) == 0 {
		return process{}, false
	}
	return slices.MinFunc(alive, func(a, b process) int { return cmp.Compare(a.started, b.started) }), true
}

func readMounts(pid string) ([]*mountinfo.Info, error) {
	file, err := os.Open("/proc/" + pid + "/mountinfo")
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return mountinfo.GetMountsFromReader(file, nil)
}

// podOf returns the kubelet's UID of the pod that a container belongs to. It is
// empty for a sandbox, and for a container that the kubelet did not start.
func (p *Processes) podOf(containerID string) string {
	process, found := p.oldest(containerID)
	if !found {
		return ""
	}
	mounts, _ := readMounts(process.pid) // A process that has ended has no mounts.
	return podIn(mounts)
}

// AnyPod reports whether a container of any pod runs on this machine.
func (p *Processes) AnyPod() bool {
	for id := range p.byContainer {
		if p.podOf(id) != "" {
			return true
		}
	}
	return false
}
