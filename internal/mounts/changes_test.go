package mounts_test

import (
	"cmp"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/hook-sync/hook-sync/test/container"
)

const (
	twoVersions  = "mkdir -p v1/bin v2/bin; ln -s v1 current"
	twoRevisions = "mkdir -p snap/k/8205/bin snap/k/8311/bin; ln -s 8205 snap/k/current"
	mayBeTheSame = "unknown: may be the one that it holds"
)

// In each case the host is prepared, a container mounts the path, and then the host changes.
var hostChanges = map[string]struct {
	before, path, subPath, after string
	volumeType                   corev1.HostPathType
	propagates                   bool
	// asTheDaemon is set if it differs from want.
	want, asTheDaemon string
}{
	"a link moves": {
		before: twoVersions, path: "current/bin", after: "ln -sfn v2 current",
		want: "stale: holds $DIR/v1/bin; the path leads to $DIR/v2/bin",
	},
	"a link moves and comes back":   {before: twoVersions, path: "current/bin", after: "ln -sfn v2 current; ln -sfn v1 current", want: "fresh"},
	"a link moves in a subPath":     {before: twoVersions, path: ".", subPath: "current/bin", after: "ln -sfn v2 current", want: "stale"},
	"a link below the folder moves": {before: twoVersions, path: ".", after: "ln -sfn v2 current", want: "fresh"},
	"a link behind a link moves": {
		before: twoVersions + "; ln -s \"$PWD/current/bin\" bin", path: "bin", after: "ln -sfn v2 current", want: "stale",
	},
	"a link follows its folder": {before: twoVersions, path: "current/bin", after: "mv v1 v3; ln -sfn v3 current", want: "fresh"},
	"a snap is refreshed": {
		before: twoRevisions, path: "snap/k/current/bin", after: "ln -sfn 8311 snap/k/current",
		want: "stale: holds revision 8205; current is 8311",
	},
	"the old revision is removed": {
		before: twoRevisions, path: "snap/k/current/bin", after: "ln -sfn 8311 snap/k/current; rm -r snap/k/8205",
		want: "stale: holds revision 8205; current is 8311",
	},
	"each revision is a filesystem": {
		before: twoRevisions + "; mount -t tmpfs a snap/k/8205; mount -t tmpfs b snap/k/8311",
		path:   "snap/k/current", after: "ln -sfn 8311 snap/k/current", want: "stale: holds revision 8205; current is 8311",
	},
	"a file is replaced by rename": {before: "touch f", path: "f", after: "touch new; mv new f", want: "stale: the file was replaced"},
	"a file is renamed away": {
		before: "touch f", path: "f", after: "mv f old; touch f", want: "stale: the file was replaced; the old one is at $DIR/old",
	},
	"a socket is made again": {
		before: "socket memory/s", path: "memory/s", volumeType: corev1.HostPathSocket, after: "rm memory/s; socket memory/s",
		want: "stale: the socket was created again",
	},
	"a folder is made again":    {before: "mkdir d", path: "d", after: "rmdir d; mkdir d", want: "stale: the folder was created again"},
	"a name has odd characters": {before: "mkdir 'a b\\\tc'", path: "a b\\\tc", want: "fresh"},
	"a file on overlayfs is copied up": {
		before: "mkdir low o memory/up memory/work; touch low/f; mount -t overlay o -o lowerdir=low,upperdir=memory/up,workdir=memory/work o",
		path:   "o/f", after: "echo x >>o/f", want: "fresh",
	},

	"a filesystem covers the path": {before: "mkdir d", path: "d", after: "mount -t tmpfs a d", want: "stale: another filesystem"},
	"a filesystem covers a parent": {before: "mkdir -p d/e", path: "d/e", after: "mount -t tmpfs a d; mkdir d/e", want: "stale"},
	"a filesystem covers a mount": {
		before: "mkdir -p d/e; mount -t tmpfs a d/e", path: "d/e", after: "mount -t tmpfs b d; mkdir d/e", want: "stale",
	},
	"a covered mount does not count":    {before: "mkdir -p d/e; mount -t tmpfs a d/e; mount -t tmpfs b d; mkdir d/e", path: "d/e", want: "fresh"},
	"a new filesystem propagates":       {before: "mkdir d", path: "d", propagates: true, after: "mount -t tmpfs a d", want: "fresh"},
	"the folder is bound onto itself":   {before: "mkdir d", path: "d", after: "mount --bind d d", want: "fresh"},
	"the host holds a deleted file too": {before: "touch a b; mount --bind a b", path: "b", after: "rm a", want: "fresh"},

	"a file is rewritten in place": {before: "touch f", path: "f", after: "echo new >f; chmod 600 f", want: "fresh"},
	"files change below a folder":  {before: "mkdir d; touch d/f", path: "d", after: "touch d/new; mv d/new d/f; mkdir d/e", want: "fresh"},

	"the path is gone":     {before: "mkdir d", path: "d", after: "rmdir d", want: "unknown: is gone"},
	"a link leads nowhere": {before: twoVersions, path: "current/bin", after: "ln -sfn v3 current", want: "unknown: is gone"},
	"links form a loop":    {before: twoVersions, path: "current/bin", after: "ln -sfn current current", want: "unknown: too many levels"},
	"a socket becomes a folder": {
		before: "socket s", path: "s", volumeType: corev1.HostPathSocket, after: "rm s; mkdir s", want: "unknown: no longer of type Socket",
	},
	"a socket with no type becomes a folder": {before: "socket s", path: "s", after: "rm s; mkdir s", want: "stale: another kind of thing"},
	"a folder becomes a file":                {before: "mkdir d", path: "d", after: "rmdir d; touch d", want: "stale: another kind of thing"},
	"a data disk is unmounted": {
		before: "mkdir d; mount -t tmpfs a d; touch d/data", path: "d", after: "umount d", want: "stale: has unmounted the filesystem",
	},
	"it stays mounted elsewhere": {
		before: "mkdir d e; mount -t tmpfs a e; mount --bind e d", path: "d", after: "umount d", want: "stale: has unmounted the filesystem",
	},
	"a filesystem is unmounted from files": {before: "mkdir d; touch d/f; mount -t tmpfs a d", path: "d", after: "umount d", want: "stale"},

	"a folder that the kubelet makes is deleted": {
		before: "mkdir -p d/e", path: "d/e", volumeType: corev1.HostPathDirectoryOrCreate, after: "rm -r d", want: "stale: makes it again",
	},
	"a file that the kubelet makes is deleted": {
		before: "touch f", path: "f", volumeType: corev1.HostPathFileOrCreate, after: "rm f", want: "stale: makes it again",
	},
	"that file's folder is deleted too": {
		before: "mkdir d; touch d/f", path: "d/f", volumeType: corev1.HostPathFileOrCreate, after: "rm -r d", want: "unknown: is gone",
	},
	"a link moves to where the kubelet makes the folder": {
		before: twoVersions + "; mkdir v1/run", path: "current/run", volumeType: corev1.HostPathDirectoryOrCreate, after: "ln -sfn v2 current",
		want: "stale: makes it again",
	},
	"the kubelet cannot make a folder behind a dead link": {
		before: twoVersions, path: "current/bin", volumeType: corev1.HostPathDirectoryOrCreate, after: "ln -sfn v3 current", want: "unknown: is gone",
	},
	"a folder that the kubelet makes goes with its disk": {
		before: "mkdir d; mount -t tmpfs a d; mkdir d/db", path: "d/db", volumeType: corev1.HostPathDirectoryOrCreate, after: "umount d",
		want: "unknown: is gone",
	},

	"a subPath leaves its volume": {
		before: "mkdir -p v/a out; ln -s a v/link", path: "v", subPath: "link", after: "ln -sfn ../out v/link", want: "unknown: out of its volume",
	},

	"a file is replaced by a hard link to itself": {
		before: "touch f", path: "f", after: "ln f g; rm f; mv g f", want: "fresh", asTheDaemon: mayBeTheSame,
	},
	"a link moves to a hard link": {
		before: "touch f; ln f g; ln -s f link", path: "link", after: "ln -sfn g link", want: "fresh", asTheDaemon: mayBeTheSame,
	},
	"an older file is renamed into place": {before: "touch f g", path: "f", after: "mv g f", want: "stale", asTheDaemon: mayBeTheSame},
	"a new file keeps an old time":        {before: "touch f", path: "f", after: "touch -d 2001-01-01 g; mv g f", want: "stale"},

	"a link into /proc":  {before: "ln -s /proc/self/mounts mtab; touch f", path: "mtab", want: "unknown: /proc"},
	"a path below /proc": {path: "/proc/sys", want: "unknown: /proc"},
}

func TestWhatEachChangeOnTheHostMeans(t *testing.T) {
	if container.RunOnOwnHost(t) {
		return
	}
	for name, c := range hostChanges {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.sh(c.before)
			mount := corev1.VolumeMount{MountPath: "/host data", SubPath: c.subPath}
			if c.propagates {
				mount.MountPropagation = new(corev1.MountPropagationHostToContainer)
			}
			pod := r.newPod(c.path, mount)
			pod.Spec.Volumes[0].HostPath.Type = &c.volumeType
			r.start(pod)
			if c.after != "" {
				r.want(pod, "fresh")
			}
			r.sh(c.after)
			r.want(pod, c.want, cmp.Or(c.asTheDaemon, c.want))
		})
	}
}
