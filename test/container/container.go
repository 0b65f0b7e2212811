package container

import (
	"cmp"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
)

// Spec describes a container.
type Spec struct {
	// Dir is a scratch folder, for the image and the kubelet's files.
	Dir          string
	PodUID, Name string
	Binds        []Bind
	// Links are the image's symbolic links, with their targets.
	Links map[string]string
	// Chroot is a folder of the container that its process takes as its root. With
	// HostRoot, the process sees the host's files.
	Chroot string
	// Processes is how many the container has. The default is 1.
	Processes int
}

// HostRoot is a value for Spec.Chroot.
const HostRoot = "the host's root"

// Bind mounts a path of the host in the container.
type Bind struct {
	From, To string
	// Propagates lets later mounts on the host reach the container.
	Propagates bool
}

// Container is a running container.
type Container struct {
	ID string
	// PID is that of its first process.
	PID int

	processes []*exec.Cmd
}

// Start starts a container. It must be called on a host from HostCommand.
func Start(spec Spec) (*Container, error) {
	if !OnOwnHost() {
		return nil, errors.New("containers are started only on a host of the test's own")
	}
	id := make([]byte, 32)
	_, _ = rand.Read(id) // It never fails.
	c := &Container{ID: hex.EncodeToString(id)}
	// The thread stays locked, so it ends with the goroutine and nothing else runs in its namespace.
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		done <- c.start(spec)
	}()
	if err := <-done; err != nil {
		c.Stop()
		return nil, fmt.Errorf("cannot start container %q: %w", spec.Name, err)
	}
	c.PID = c.processes[0].Process.Pid
	for _, p := range c.processes {
		cgroup := "0::/kubepods.slice/kubepods-pod" + spec.PodUID + ".slice/cri-containerd-" + c.ID + ".scope\n"
		if err := SetCgroup(spec.Dir, p.Process.Pid, cgroup); err != nil {
			return nil, err
		}
	}
	return c, nil
}

// SetCgroup covers the cgroup file of a process with a file in dir.
func SetCgroup(dir string, pid int, text string) error {
	file := filepath.Join(dir, fmt.Sprint("cgroup-", pid))
	if err := os.WriteFile(file, []byte(text), 0o644); err != nil {
		return err
	}
	return unix.Mount(file, fmt.Sprintf("/proc/%d/cgroup", pid), "", unix.MS_BIND, "")
}

// Stop ends the container's processes.
func (c *Container) Stop() {
	for _, p := range c.processes {
		_ = p.Process.Kill() // It may have ended already.
		_ = p.Wait()
	}
}

func (c *Container) start(spec Spec) error {
	busybox, err := exec.LookPath("busybox")
	if err != nil {
		return fmt.Errorf("install busybox-static: %w", err)
	}
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer null.Close()
	root := filepath.Join(spec.Dir, "images", c.ID)
	terminationFile := filepath.Join(spec.Dir, "kubelet/pods", spec.PodUID, "containers", spec.Name, c.ID[:8])
	err = errors.Join(
		unix.Unshare(unix.CLONE_NEWNS), unix.Mount("", "/", "", unix.MS_SLAVE|unix.MS_REC, ""),
		create(terminationFile, false), create(root, true), unix.Mount(root, root, "", unix.MS_BIND, ""))
	for link, target := range spec.Links {
		err = errors.Join(err, create(filepath.Dir(root+link), true), os.Symlink(target, root+link))
	}
	binds := append([]Bind{{From: terminationFile, To: corev1.TerminationMessagePathDefault}}, spec.Binds...)
	program, newRoot := busybox, ""
	if spec.Chroot != HostRoot {
		program, newRoot = "/busybox", spec.Chroot
		binds = append(binds, Bind{From: busybox, To: filepath.Join("/", spec.Chroot, program)})
	}
	for _, b := range binds {
		err = cmp.Or(err, b.mount(root, spec.Links))
	}
	if err == nil && spec.Chroot != HostRoot { // Leave the host's mounts behind, as runc does.
		err = errors.Join(unix.Chdir(root), unix.PivotRoot(".", "."), unix.Unmount(".", unix.MNT_DETACH))
	}
	for err == nil && len(c.processes) < max(spec.Processes, 1) {
		cmd := &exec.Cmd{
			Path: program, Args: []string{"busybox", "sleep", "100000"}, Dir: "/",
			Stdin: null, Stdout: null, Stderr: null, SysProcAttr: &syscall.SysProcAttr{Chroot: newRoot},
		}
		err = cmd.Start()
		if err == nil {
			c.processes = append(c.processes, cmd)
		}
	}
	return err
}

func (b Bind) mount(root string, links map[string]string) error {
	to := b.To
	for link, target := range links {
		if below, isBelow := strings.CutPrefix(b.To+"/", link+"/"); isBelow {
			to = filepath.Join(target, below)
		}
	}
	info, err := os.Stat(b.From)
	if err != nil {
		return err
	}
	propagation := uintptr(unix.MS_PRIVATE)
	if b.Propagates {
		propagation = unix.MS_SLAVE
	}
	return errors.Join(create(root+to, info.IsDir()),
		unix.Mount(b.From, root+to, "", unix.MS_BIND|unix.MS_REC, ""), unix.Mount("", root+to, "", propagation|unix.MS_REC, ""))
}

// create makes a folder or an empty file, unless something is there.
func create(name string, folder bool) error {
	if _, err := os.Lstat(name); err == nil {
		return nil
	}
	if folder {
		return os.MkdirAll(name, 0o755)
	}
	return errors.Join(os.MkdirAll(filepath.Dir(name), 0o755), os.WriteFile(name, nil, 0o644))
}
