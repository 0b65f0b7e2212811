package mounts

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
	corev1 "k8s.io/api/core/v1"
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
	case errors.Is(err, errNotRunning):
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
		return unknownBecause(err)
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
		return errors.New("the path leads into /proc, which differs for each process")
	case held.sameDevice(now) && !slices.Contains(namedFilesystems, now.filesystem):
		return fmt.Errorf("a filesystem of type %s does not show which file is mounted", now.filesystem)
	case m.origin == editable && !strings.HasSuffix(held.path, path.Join("/", m.SubPath)):
		return errors.New("its subPathExpr uses a value that may have changed since the container started")
	}
	return nil
}
