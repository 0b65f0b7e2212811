package mounts_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"

	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/internal/mounts"
	"github.com/hook-sync/hook-sync/test/container"
)

// tree changes a small set of paths at random. Most changes fail, as when a
// parent is missing, and that does no harm.
type tree struct {
	*rig
	random *rand.Rand
	log    []string
}

func (t *tree) somePath() string {
	name := t.dir
	for range 1 + t.random.IntN(2) {
		name = filepath.Join(name, []string{"a", "b", "c d"}[t.random.IntN(3)])
	}
	return name
}

func (t *tree) change() {
	from, to, spare := t.somePath(), t.somePath(), t.path("spare")
	relative, _ := filepath.Rel(t.dir, from)
	changes := []struct {
		name string
		make func() error
	}{
		{"mkdir", func() error { return os.MkdirAll(to, 0o755) }},
		{"write", func() error { return os.WriteFile(to, []byte("text"), 0o644) }},
		{"socket", func() error { _ = os.Remove(to); return unix.Mknod(to, unix.S_IFSOCK|0o600, 0) }},
		{"remove", func() error { return os.RemoveAll(to) }},
		{"rename", func() error { return unix.Rename(from, to) }},
		{"exchange", func() error { return unix.Renameat2(unix.AT_FDCWD, from, unix.AT_FDCWD, to, unix.RENAME_EXCHANGE) }},
		{"replace", func() error { _ = os.WriteFile(spare, nil, 0o644); return unix.Rename(spare, to) }},
		{"hard link", func() error { _ = os.Remove(to); return os.Link(from, to) }},
		{"relink", func() error { _ = os.Link(to, spare); _ = os.Remove(to); return unix.Rename(spare, to) }},
		{"absolute link", func() error { _ = os.Remove(to); return os.Symlink(from, to) }},
		{"relative link", func() error { _ = os.Remove(to); return os.Symlink(relative, to) }},
		{"mount", func() error { return unix.Mount("tmpfs", to, "tmpfs", 0, "") }},
		{"bind", func() error { return unix.Mount(from, to, "", unix.MS_BIND, "") }},
		{"unmount", func() error { return unix.Unmount(to, unix.MNT_DETACH) }},
	}
	c := changes[t.random.IntN(len(changes))]
	t.log = append(t.log, fmt.Sprintf("%s %q %q: %v", c.name, from, to, c.make()))
	_ = os.Remove(spare)
}

// The truth is whether the container's file and the host's are one inode.
func TestRandomChangesGiveTheStatusThatTheInodesShow(t *testing.T) {
	if container.RunOnOwnHost(t) {
		return
	}
	counts := map[mounts.Status]int{}
	for seed := range uint64(60) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			tree := &tree{rig: newRig(t), random: rand.New(rand.NewPCG(seed, 1))}
			pod := tree.podOfEverything()
			root := fmt.Sprintf("/proc/%d/root", tree.start(pod).PID)
			for range 15 {
				tree.change()
				asRoot, asDaemon := inspect(pod), inspectAsTheDaemon(pod)
				for i, f := range asRoot {
					truth := tree.trueStatus(root+f.MountPath, f.HostPath)
					counts[truth]++
					if f.Status != truth || asDaemon[i].Status != truth && asDaemon[i].Status != mounts.Unknown {
						t.Fatalf("it is %s\nroot: %+v\nthe daemon: %+v\n%s", truth, f, asDaemon[i], strings.Join(tree.log, "\n"))
					}
				}
			}
		})
	}
	if min(counts[mounts.Fresh], counts[mounts.Stale], counts[mounts.Unknown]) < 200 {
		t.Errorf("the cases are too one-sided: %v", counts)
	}
}

// podOfEverything makes a random tree, and a pod that mounts each of its paths.
func (t *tree) podOfEverything() *corev1.Pod {
	t.sh("mkdir -p a/a b " + t.scratch + "/folder; touch a/b b/a " + t.scratch + "/file")
	for range 10 {
		t.change()
	}
	pod, mounted := t.newPod("memory", at("/memory")), map[string]bool{}
	for range 40 {
		if name := t.somePath(); t.canMount(name) && !mounted[name] {
			mounted[name] = true
			container.AddHostPath(pod, name, at(fmt.Sprint("/", len(mounted))))
		}
	}
	t.log = append(t.log, "the container starts")
	return pod
}

func (t *tree) trueStatus(inContainer, onHost string) mounts.Status {
	switch {
	case files.Same(inContainer, onHost):
		return mounts.Fresh
	case t.canMount(onHost):
		return mounts.Stale
	}
	return mounts.Unknown
}

// canMount tries what a new container would do.
func (t *tree) canMount(name string) bool {
	for _, mountPoint := range []string{"folder", "file"} {
		mountPoint = filepath.Join(t.scratch, mountPoint)
		if unix.Mount(name, mountPoint, "", unix.MS_BIND, "") == nil {
			t.check(unix.Unmount(mountPoint, unix.MNT_DETACH))
			return true
		}
	}
	return false
}
