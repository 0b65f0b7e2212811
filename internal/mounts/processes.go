package mounts

import (
	"bytes"
	"cmp"
	"errors"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/moby/sys/mountinfo"
	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/hook-sync/hook-sync/internal/files"
)

// idLength is the number of hexadecimal digits in a container's ID.
const idLength = 64

// Processes knows which processes belong to which container. The zero value
// knows none until Scan.
type Processes struct {
	byPID       map[int]cgroups
	byContainer map[string][]int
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
	all, err := procfs.AllProcs()
	if err != nil {
		return err
	}
	last, buffer := p.byPID, make([]byte, 16<<10)
	p.byPID, p.byContainer = make(map[int]cgroups, len(all)), map[string][]int{}
	p.justRead = map[string]bool{}
	for _, one := range all {
		pid := one.PID
		process, seen := last[pid]
		if !process.readTwice {
			text, _ := readInto(buffer, procFile(pid, "cgroup")) // A process that has ended is in no container.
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
func readInto(buffer []byte, name string) ([]byte, error) {
	fd, err := unix.Open(name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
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

// oldest returns the process that the runtime started. A later one may have
// made a mount namespace of its own.
func (p *Processes) oldest(containerID string) (oldest process, found bool) {
	var alive []process
	for _, pid := range p.byContainer[containerID] {
		if one, found := findProcess(pid); found {
			alive = append(alive, one)
		}
	}
	if len(alive) == 0 {
		return process{}, false
	}
	return slices.MinFunc(alive, func(a, b process) int { return cmp.Compare(a.Started, b.Started) }), true
}

// readMounts takes a process ID, or "self".
func readMounts(process string) ([]*mountinfo.Info, error) {
	file, err := os.Open("/proc/" + process + "/mountinfo")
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
	mounts, _ := readMounts(strconv.Itoa(process.PID)) // A process that has ended has no mounts.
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

// clockTick is the unit of the times in /proc/PID/stat, on every architecture.
const clockTick = 10 * time.Millisecond

// process is a running process.
type process struct {
	PID, Parent int
	// Started counts from the machine's boot.
	Started time.Duration
}

// procFile returns the path of one of a process's files.
func procFile(pid int, name string) string { return "/proc/" + strconv.Itoa(pid) + "/" + name }

// findProcess returns false for a process that is gone.
func findProcess(pid int) (process, bool) {
	p, err := procfs.NewProc(pid)
	if err != nil {
		return process{}, false
	}
	stat, err := p.Stat()
	return process{pid, stat.PPID, time.Duration(stat.Starttime) * clockTick}, err == nil
}

// uptime is a clock that all processes share, and that nobody can set.
func uptime() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &now) // Every kernel that runs Go has this clock.
	return time.Duration(now.Nano())
}

// inside is the mounts of a container, as its oldest process sees them.
type inside struct {
	process
	mounts []*mountinfo.Info
}

var (
	errNotRunning = errors.New("no running container holds it")
	errNoProcess  = errors.New("the container has no process here")
	errOtherView  = errors.New("the container's process does not see the mounts that the kubelet gave it")
)

// lookInto returns a container's mounts, or why they cannot be trusted.
func (p *Processes) lookInto(c Container) (*inside, error) {
	if !c.Running {
		return nil, errNotRunning
	}
	process, found := p.oldest(c.ID)
	if !found {
		return nil, errNoProcess
	}
	mounts, err := readMounts(strconv.Itoa(process.PID))
	if err != nil {
		return nil, errNoProcess
	}
	// A process may call chroot or pivot_root, or enter the host's namespace. Its
	// view is the container's only if the kubelet's file is still in its place.
	in := &inside{process: process, mounts: mounts}
	for _, m := range slices.Concat(in.at(c.terminationPath), in.at(withUsualLinks(c.terminationPath))) {
		if strings.Contains(m.Root, "/"+c.kubeletUID+"/containers/"+c.Name+"/") {
			return in, nil
		}
	}
	return nil, errOtherView
}

// at returns the mounts at a path. There are two if a later mount on the host propagated.
func (in *inside) at(mountPoint string) []*mountinfo.Info {
	return in.where(func(m *mountinfo.Info) bool { return m.Mountpoint == mountPoint })
}

// holding returns the mounts of an object, wherever they are.
func (in *inside) holding(o object) []*mountinfo.Info {
	return in.where(func(m *mountinfo.Info) bool { return objectOf(m) == o })
}

func (in *inside) where(wanted func(*mountinfo.Info) bool) (found []*mountinfo.Info) {
	for _, m := range in.mounts {
		if wanted(m) {
			found = append(found, m)
		}
	}
	return found
}

// find returns the mounts that the runtime made for a mountPath. The kernel shows
// the mountPath with the image's links resolved, and we may not read the image.
// So if nothing is at the path itself, the mount is known by what it holds, or
// else by the links that most images have.
func (in *inside) find(mountPath string, now object) ([]*mountinfo.Info, error) {
	if exact := in.at(mountPath); len(exact) > 0 {
		return exact, nil
	}
	usual, current := in.at(withUsualLinks(mountPath)), in.holding(now)
	earlier := now
	earlier.deleted = true
	switch {
	case len(usual) == 0 && len(current) > 0:
		return current, nil
	case len(usual) == 0 && len(in.holding(earlier)) > 0:
		return in.holding(earlier), nil
	case len(usual) > 0 && len(current) == 0, slices.ContainsFunc(usual, func(m *mountinfo.Info) bool { return objectOf(m) == now }):
		return usual, nil
	}
	return nil, errors.New("the mount cannot be found in the container")
}

var usualLinks = map[string]string{
	"/var/run": "/run", "/var/lock": "/run/lock",
	"/bin": "/usr/bin", "/sbin": "/usr/sbin", "/lib": "/usr/lib", "/lib64": "/usr/lib64",
}

func withUsualLinks(name string) string {
	for link, target := range usualLinks {
		if files.Within(name, link) {
			return target + strings.TrimPrefix(name, link)
		}
	}
	return name
}

// runtimeMounts returns the mounts of the process that started the container.
// It returns nil if they cannot be read, or if that process is in the container too.
func (in *inside) runtimeMounts() *table {
	runtime, err := readTable(strconv.Itoa(in.Parent))
	if err != nil || podIn(runtime.mounts) == podIn(in.mounts) {
		return nil
	}
	return runtime
}

// terminationFile matches the file that the kubelet mounts into each of its
// containers, …/pods/UID/containers/NAME/RANDOM. A pod's sandbox has none.
var terminationFile = regexp.MustCompile(`/([0-9a-f-]+)/containers/[^/]+/[^/]+$`)

// podIn returns the kubelet's UID of the pod whose termination file is among the mounts, or "".
func podIn(mounts []*mountinfo.Info) string {
	for _, m := range mounts {
		if match := terminationFile.FindStringSubmatch(objectOf(m).path); match != nil {
			return match[1]
		}
	}
	return ""
}
