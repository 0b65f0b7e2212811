package mounts_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/hook-sync/hook-sync/internal/mounts"
	"github.com/hook-sync/hook-sync/test/container"
)

// rig is a folder of the host, and containers that mount parts of it.
type rig struct {
	*testing.T
	dir, scratch string
}

// newRig's folder is shared, as a host's mounts are under systemd. Below it,
// "memory" is a tmpfs.
func newRig(t *testing.T) *rig {
	if !container.OnOwnHost() {
		t.Fatal("a rig mounts filesystems, so call container.RunOnOwnHost first")
	}
	r := &rig{T: t, dir: t.TempDir(), scratch: t.TempDir()}
	r.check(unix.Mount(r.dir, r.dir, "", unix.MS_BIND, ""))
	r.check(unix.Mount("", r.dir, "", unix.MS_SHARED, ""))
	t.Cleanup(func() { r.check(unix.Unmount(r.dir, unix.MNT_DETACH)) })
	r.sh("mkdir memory; mount -t tmpfs tmpfs memory")
	return r
}

func (r *rig) check(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) path(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(r.dir, name)
}

// sh runs commands on the host, in the rig's folder. "socket PATH" makes a socket.
func (r *rig) sh(script string) {
	r.Helper()
	for command := range strings.SplitSeq(script, "; ") {
		if name, isSocket := strings.CutPrefix(command, "socket "); isSocket {
			r.check(unix.Mknod(r.path(name), unix.S_IFSOCK|0o600, 0))
			continue
		}
		cmd := exec.Command("sh", "-ec", command)
		cmd.Dir = r.dir
		if out, err := cmd.CombinedOutput(); err != nil {
			r.Fatalf("%s: %v\n%s", command, err, out)
		}
	}
}

func (r *rig) newPod(hostPath string, mount corev1.VolumeMount) *corev1.Pod {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "agent", UID: types.UID(fmt.Sprintf("%x", rand.Uint64()))},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "main"}}},
	}
	container.AddHostPath(pod, r.path(hostPath), mount)
	return pod
}

// start runs the pod's container, and puts its ID into the pod's status.
func (r *rig) start(pod *corev1.Pod, changes ...func(*container.Spec)) *container.Container {
	r.Helper()
	spec := container.SpecOf(r.scratch, pod)
	for _, change := range changes {
		change(&spec)
	}
	c, err := container.Start(spec)
	r.check(err)
	r.Cleanup(c.Stop)
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{c.Status("main", time.Now())}
	r.awaitLaterFileTimes()
	return c
}

// awaitLaterFileTimes waits until a new file's time is clearly after this moment.
// The kernel counts the times of files and of processes in coarse ticks.
func (r *rig) awaitLaterFileTimes() {
	probe := filepath.Join(r.scratch, "probe")
	for later := time.Now().Add(25 * time.Millisecond); ; <-time.After(5 * time.Millisecond) {
		r.check(os.WriteFile(probe, []byte("x"), 0o644))
		if info, err := os.Stat(probe); err == nil && info.ModTime().After(later) {
			return
		}
	}
}

func inspect(pod *corev1.Pod) []mounts.Finding {
	var processes mounts.Processes
	if err := processes.Scan(); err != nil {
		panic(err)
	}
	return (&mounts.Inspector{Processes: &processes}).Inspect(mounts.ContainersOf(pod))
}

// inspectAsTheDaemon has no capability at all, so it may not look into a container's root.
func inspectAsTheDaemon(pod *corev1.Pod) []mounts.Finding {
	done := make(chan []mounts.Finding)
	go func() {
		runtime.LockOSThread() // Capabilities belong to a thread. This one ends with the goroutine.
		var none [2]unix.CapUserData
		if err := unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0]); err != nil {
			panic(err)
		}
		done <- inspect(pod)
	}()
	return <-done
}

// want compares the pod's first finding with "STATUS: part of the reason", in
// which $DIR is the rig's folder. The daemon may get another result than root.
func (r *rig) want(pod *corev1.Pod, want ...string) {
	r.Helper()
	for i, findings := range [][]mounts.Finding{inspect(pod), inspectAsTheDaemon(pod)} {
		status, reason, _ := strings.Cut(strings.ReplaceAll(want[min(i, len(want)-1)], "$DIR", r.dir), ": ")
		if f := findings[0]; string(f.Status) != status || f.Reason == "" || !strings.Contains(f.Reason, reason) ||
			f.MustWait != strings.HasSuffix(f.Reason, "a restart would not help") {
			r.Errorf("as %s: got %s: %s; want %s: %s", []string{"root", "the daemon"}[i], f.Status, f.Reason, status, reason)
		}
	}
}
