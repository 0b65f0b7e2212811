package mounts

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"

	"github.com/hook-sync/hook-sync/internal/snap"
)

// result is a status with its reason.
type result struct {
	status   Status
	reason   string
	mustWait bool
	unseen   unseen
}

var holdsCurrent = result{status: Fresh, reason: "the mount matches the path on the host"}

func unknownBecause(err error) result {
	r := result{status: Unknown, reason: err.Error()}
	switch {
	case errors.Is(err, errNotRunning), errors.Is(err, errOtherView):
		r.unseen = nothingToSee
	case errors.Is(err, errNoProcess):
		r.unseen = processUnseen
	case errors.Is(err, errNoView):
		r.unseen = pathUnseen
	}
	return r
}

func noHelp(status Status, why string) result {
	return result{status: status, reason: why + ", so a restart would not help", mustWait: true}
}

// withoutProcess judges a mount that cannot be looked into. The host alone may show
// that a new container could not start.
func withoutProcess(h *host, m Mount, cause error) result {
	r := unknownBecause(cause)
	if m.volumeType == corev1.HostPathUnset {
		return r
	}
	if _, err := h.find(m); err == nil && !fitsType(m) {
		r.reason, r.mustWait = noHelp(Unknown, misfit(m)).reason, true
	}
	return r
}

// compareMount compares what a container holds with what the hostPath names now.
func compareMount(h *host, in *inside, m Mount) result {
	now, err := h.find(m)
	if err != nil {
		r := unknownBecause(err)
		r.unseen = cmp.Or(r.unseen, nothingToSee)
		return r
	}
	entries, err := in.find(m.MountPath, now.object)
	if now.gone != "" {
		if err == nil && isMadeAgain(h, in, m, entries[0], now) {
			return result{status: Stale, reason: "the path is gone, and the kubelet makes it again"}
		}
		return noHelp(Unknown, now.gone)
	} else if err != nil {
		return withoutProcess(h, m, err)
	}
	if slices.ContainsFunc(entries, func(entry *mountinfo.Info) bool { return objectOf(entry) == now.object }) {
		return holdsCurrent
	}
	held := objectOf(entries[0])
	if err := doubtAboutNames(m, held, now.object); err != nil {
		return withoutProcess(h, m, err)
	}
	// A confined snap's runtime, for one, has its own /etc and /tmp.
	if runtime := in.runtimeMounts(); runtime != nil && !now.looksTheSame(h.table, runtime) {
		return unknownBecause(errors.New("the container runtime has a view of this path that is not the host's"))
	}
	if why := whyNoStart(m, now); why != "" {
		return noHelp(Unknown, why)
	}
	if why := whyNoBetter(h, in, entries[0], now); why != "" {
		return noHelp(Stale, why)
	}
	stale := result{status: Stale, reason: whyStale(h.table.pathOf(held), held, now)}
	if mayBeHardLink(held, now) {
		return compareInodes(in, entries[0].Mountpoint, now, stale)
	}
	return stale
}

// namedFilesystems are those for which mountinfo is known to show a mount's true
// path. NFS always shows "/", and a FUSE or network filesystem may show a file as
// deleted when only its cache entry has expired.
var namedFilesystems = []string{
	"bcachefs", "btrfs", "devtmpfs", "erofs", "ext2", "ext3", "ext4", "f2fs",
	"overlay", "ramfs", "rootfs", "squashfs", "tmpfs", "xfs", "zfs",
}

// doubtAboutNames says why two objects that differ may yet not prove a stale mount.
func doubtAboutNames(m Mount, held, now object) error {
	switch {
	case held.filesystem == "autofs" || now.filesystem == "autofs":
		return errors.New("the path is mounted on demand")
	case now.filesystem == "proc":
		return errInProc
	case held.sameDevice(now) && !slices.Contains(namedFilesystems, now.filesystem):
		return fmt.Errorf("a filesystem of type %s does not show which file is mounted", now.filesystem)
	case m.origin == editable && !strings.HasSuffix(held.path, path.Join("/", m.SubPath)):
		return errors.New("its subPathExpr uses a value that may have changed since the container started")
	}
	return nil
}

// whyStale says what happened on the host. heldAt is where the held object is
// now, or was until it was deleted. It is empty if no path leads there.
func whyStale(heldAt string, held object, now target) string {
	kind := kindOf(now.info.Mode())
	if old, current := revisions(heldAt, now.resolved); old != "" && len(now.links) > 0 {
		return fmt.Sprintf("holds revision %s; current is %s", old, current)
	}
	switch {
	case held.deleted && heldAt == now.resolved && kind == "file":
		return "the file was replaced"
	case held.deleted && heldAt == now.resolved:
		return fmt.Sprintf("the %s was created again", kind)
	case held.deleted:
		return fmt.Sprintf("holds a deleted %s; the path leads to %s", kind, now.resolved)
	case heldAt == "" && len(now.links) == 0:
		return "another filesystem is mounted there"
	case heldAt == "":
		return fmt.Sprintf("holds a %s that the host no longer shows; the path leads to %s", kind, now.resolved)
	case len(now.links) == 0:
		return fmt.Sprintf("the %s was replaced; the old one is at %s", kind, heldAt)
	}
	return fmt.Sprintf("holds %s; the path leads to %s", heldAt, now.resolved)
}

func kindOf(mode fs.FileMode) string {
	switch {
	case mode.IsDir():
		return "folder"
	case mode&fs.ModeSocket != 0:
		return "socket"
	case mode&fs.ModeDevice != 0:
		return "device"
	}
	return "file"
}

// revisions returns the snap revisions in which two paths first differ, or nothing.
func revisions(a, b string) (inA, inB string) {
	partsA, partsB := strings.Split(a, "/"), strings.Split(b, "/")
	for i := range min(len(partsA), len(partsB)) {
		if partsA[i] == partsB[i] {
			continue
		}
		// A revision follows the snap's name, as in /var/snap/NAME/REVISION.
		if i >= 2 && partsA[i-2] == "snap" && snap.IsRevision(partsA[i]) && snap.IsRevision(partsB[i]) {
			return partsA[i], partsB[i]
		}
		break
	}
	return "", ""
}

// mayBeHardLink reports whether two names could be those of one file. A file that
// is replaced by a hard link to itself even shows as deleted.
func mayBeHardLink(held object, now target) bool {
	return held.sameDevice(now.object) && !now.info.IsDir() && (held.deleted || now.info.Sys().(*syscall.Stat_t).Nlink > 1)
}

// compareInodes returns stale only if the container's file is not the host's.
func compareInodes(in *inside, mountPoint string, now target, stale result) result {
	// This needs CAP_SYS_PTRACE, which a user at a terminal has and the daemon has
	// not. A mount point has no links, so the path cannot lead out of the container.
	if held, err := os.Lstat(procFile(in.PID, "root"+mountPoint)); err == nil {
		if os.SameFile(held, now.info) {
			return holdsCurrent
		}
		return stale
	}
	// The container cannot hold a file that was made after it started.
	if identify(now.resolved).born.After(wallTime(in.Started + clockTick)) {
		return stale
	}
	return result{status: Unknown, reason: "the path has a new name for a file that is older than the container, and may be the one that it holds"}
}

// wallTime converts a time since boot, by the clock as it is set now.
func wallTime(sinceBoot time.Duration) time.Time {
	return time.Now().Add(sinceBoot - uptime())
}

// identity tells a file from any other, also from a later one with its inode
// number. It is zero for a path that leads nowhere.
type identity struct {
	major, minor uint32
	inode        uint64
	born         time.Time
}

func identify(name string) identity {
	var stat unix.Statx_t
	if unix.Statx(unix.AT_FDCWD, name, unix.AT_NO_AUTOMOUNT, unix.STATX_BASIC_STATS|unix.STATX_BTIME, &stat) != nil {
		return identity{}
	}
	id := identity{major: stat.Dev_major, minor: stat.Dev_minor, inode: stat.Ino}
	switch {
	case stat.Mask&unix.STATX_BTIME != 0:
		id.born = time.Unix(stat.Btime.Sec, int64(stat.Btime.Nsec))
	case stat.Mode&unix.S_IFMT != unix.S_IFDIR:
		// Before Linux 5.18, tmpfs keeps no birth time. A socket is never modified.
		id.born = time.Unix(stat.Mtime.Sec, int64(stat.Mtime.Nsec))
	}
	return id
}
