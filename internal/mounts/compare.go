package mounts

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
)

// result is a status with its reason.
type result struct {
	status Status
	reason string
}

var holdsCurrent = result{Fresh, "the mount matches the path on the host"}

func unknownBecause(err error) result { return result{Unknown, fmt.Sprint(err)} }

// compareMount compares what a container holds with what the hostPath names now.
func compareMount(h *host, in *inside, m Mount) result {
	now, err := h.find(m)
	if err != nil {
		return unknownBecause(err)
	}
	entries, err := in.find(m.MountPath, now.object)
	if err != nil {
		return unknownBecause(err)
	}
	if slices.ContainsFunc(entries, func(entry *mountinfo.Info) bool { return objectOf(entry) == now.object }) {
		return holdsCurrent
	}
	held := objectOf(entries[0])
	if err := doubtAboutNames(m, held, now.object); err != nil {
		return unknownBecause(err)
	}
	// A confined snap's runtime, for one, has its own /etc and /tmp.
	if runtime := in.runtimeMounts(); runtime != nil && !now.looksTheSame(h.table, runtime) {
		return unknownBecause(errors.New("the container runtime has a view of this path that is not the host's"))
	}
	if err := restartWouldFail(m, now); err != nil {
		return unknownBecause(err)
	}
	stale := result{Stale, whyStale(h.table.pathOf(held), held, now)}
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
		return errors.New("the path leads into /proc, which differs for each process")
	case held.sameDevice(now) && !slices.Contains(namedFilesystems, now.filesystem):
		return fmt.Errorf("a filesystem of type %s does not show which file is mounted", now.filesystem)
	case m.origin == editable && !strings.HasSuffix(held.path, path.Join("/", m.SubPath)):
		return errors.New("its subPathExpr uses a value that may have changed since the container started")
	}
	return nil
}
