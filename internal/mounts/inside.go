package mounts

import (
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/sys/mountinfo"

	"github.com/hook-sync/hook-sync/internal/files"
)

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
