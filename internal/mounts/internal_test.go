package mounts

import (
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/moby/sys/mountinfo"
)

func TestContainerIDsOfEveryCgroupLayout(t *testing.T) {
	id, outer := strings.Repeat("0123abcd", 8), strings.Repeat("ef", 32)
	const slice = "0::/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod0b6a1c0e_5d55_4c0b_9d0a_3c1f6f0a7e11.slice/"
	for text, want := range map[string][]string{
		"0::/kubepods/burstable/pod0b6a1c0e-5d55-4c0b-9d0a-3c1f6f0a7e11/ID\n":         {id},
		"4:memory:/kubepods/pod1/ID\n3:cpu,cpuacct:/kubepods/pod1/ID\n0::/\n":         {id},
		"0::/system.slice/containerd.service/kubepods-pod1.slice:cri-containerd:ID\n": {id},
		slice + "cri-containerd-ID.scope\n":                                           {id},
		slice + "docker-ID.scope\n":                                                   {id},
		slice + "crio-ID.scope/container\n":                                           {id},
		slice + "crio-conmon-ID.scope\n":                                              nil,
		"0::/../../kubepods-pod1.slice/cri-containerd-ID.scope\n":                     {id},
		"0::/docker/" + outer + "/kubelet/kubepods/pod1/ID\n":                         {outer, id},
		"0::/system.slice/kubelet.service\n":                                          nil,
		"0::/IDID\n":                                                                  nil,
	} {
		if got := containerIDs([]byte(strings.ReplaceAll(text, "ID", id))); !slices.Equal(got, want) {
			t.Errorf("%q gives %q", text, got)
		}
	}
}

// These filesystems cannot be mounted in a user namespace.
func TestSomeFilesystemsProveNothing(t *testing.T) {
	on := func(filesystem string, minor int, path string) object {
		return object{minor: minor, filesystem: filesystem, path: path}
	}
	for name, c := range map[string]struct {
		held, now object
		doubt     bool
	}{
		"NFS shows / for any bind mount": {on("nfs4", 50, "/"), on("nfs4", 50, "/data"), true},
		"FUSE":                           {on("fuse.sshfs", 50, "/a"), on("fuse.sshfs", 50, "/b"), true},
		"an automount has expired":       {on("vfat", 1, "/"), on("autofs", 40, "/"), true},
		"another instance of proc":       {on("proc", 20, "/"), on("proc", 21, "/"), true},
		"NFS was mounted again":          {on("nfs4", 50, "/"), on("nfs4", 51, "/data"), false},
		"another btrfs subvolume":        {on("btrfs", 30, "/@old/a"), on("btrfs", 30, "/@new/a"), false},
		"another squashfs":               {on("squashfs", 1, "/"), on("squashfs", 2, "/"), false},
	} {
		if err := doubtAboutNames(Mount{}, c.held, c.now); (err != nil) != c.doubt {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestOnlyTheKubeletsFileNamesAPod(t *testing.T) {
	for root, want := range map[string]string{
		"/var/lib/kubelet/pods/1234/containers/main/5f3a":                              "1234",
		"/1234/containers/main/5f3a//deleted":                                          "1234",
		"/var/lib/kubelet/pods/1234/etc-hosts":                                         "",
		"/var/lib/docker/containers/" + strings.Repeat("a", idLength) + "/resolv.conf": "",
		"/var/lib/containers/storage/overlay":                                          "",
	} {
		if got := podIn([]*mountinfo.Info{{Root: root}}); got != want {
			t.Errorf("%s names pod %q", root, got)
		}
	}
}

func TestAPathThatHangsGetsOneProbeAtATime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var probes atomic.Int32
		serverIsBack := make(chan struct{})
		p := prober{look: func(name string) identity {
			if name == "/nfs" {
				probes.Add(1)
				<-serverIsBack
			}
			return identity{inode: 1}
		}}
		answers := func(name string) bool { _, answered := p.identify(name); return answered }
		for range 3 {
			if answers("/nfs") || !answers("/local") || probes.Load() != 1 {
				t.Fatalf("%d probes", probes.Load())
			}
		}
		close(serverIsBack)
		synctest.Wait()
		if !answers("/nfs") {
			t.Error("the path is still taken to hang")
		}
	})
}
