package mounts

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
	corev1 "k8s.io/api/core/v1"

	"github.com/hook-sync/hook-sync/internal/files"
)

// This file answers one question: could a new container start with the path as it
// is now, and would it be better off than the one that runs?

// requiredModes are the kinds of file that the kubelet insists on for each type of volume.
var requiredModes = map[corev1.HostPathType]fs.FileMode{
	corev1.HostPathDirectory:         fs.ModeDir,
	corev1.HostPathDirectoryOrCreate: fs.ModeDir,
	corev1.HostPathFile:              0,
	corev1.HostPathFileOrCreate:      0,
	corev1.HostPathSocket:            fs.ModeSocket,
	corev1.HostPathBlockDev:          fs.ModeDevice,
	corev1.HostPathCharDev:           fs.ModeDevice | fs.ModeCharDevice,
}

// fitsType reports whether the kubelet would accept the volume's path.
func fitsType(m Mount) bool {
	required, checked := requiredModes[m.volumeType]
	if !checked {
		return true
	}
	info, err := os.Stat(m.Volume)
	if err != nil {
		return errors.Is(err, fs.ErrPermission) || errors.Is(err, fs.ErrNotExist) && kubeletCreates(m)
	}
	return info.Mode().Type() == required
}

func misfit(m Mount) string {
	return fmt.Sprintf("the path is no longer of type %s", m.volumeType)
}

// kubeletCreates reports whether the kubelet can make a volume's missing path. It
// makes no folder for a file, and no folder behind a link that leads nowhere.
func kubeletCreates(m Mount) bool {
	switch m.volumeType {
	case corev1.HostPathFileOrCreate:
		return isFolder(path.Dir(files.Resolve(m.Volume)))
	case corev1.HostPathDirectoryOrCreate:
		existing := m.Volume
		for existing != "/" && isMissing(existing) {
			existing = path.Dir(existing)
		}
		return isFolder(existing)
	default:
		return false
	}
}

// isMadeAgain reports whether a restart mends the mount of a path that is gone. It does
// not if the path went with its filesystem, since the container still has that data.
func isMadeAgain(h *host, in *inside, m Mount, entry *mountinfo.Info, now target) bool {
	held := objectOf(entry)
	linkMoved := len(now.links) > 0 && h.table.pathOf(held) != ""
	readOnly := slices.Contains([]string{"squashfs", "erofs"}, now.filesystem)
	if !held.deleted && !linkMoved || readOnly || !kubeletCreates(m) {
		return false
	}
	// The kubelet makes a missing subPath as a folder, whatever it was before.
	kind, _ := heldKind(h, in, entry)
	return m.SubPath == "" || kind.IsDir()
}

// whyNoStart says why a new container could not mount a path that exists, or is empty.
func whyNoStart(m Mount, now target) string {
	switch {
	case now.deleted: // The kernel refuses to mount it again.
		return "the host itself has a deleted file mounted there"
	case !files.Within(now.resolved, files.Resolve(m.Volume)):
		return "the subPath leads out of its volume"
	case !fitsType(m):
		return misfit(m)
	}
	return ""
}

// whyNoBetter says why a container that holds a stale mount should keep it, or is empty.
func whyNoBetter(h *host, in *inside, entry *mountinfo.Info, now target) string {
	if isUnmounted(h.table, objectOf(entry), now) && isEmptyFolder(now.resolved) {
		return "the host has unmounted the filesystem, and the path is now an empty folder"
	}
	kind, known := heldKind(h, in, entry)
	if known == exactKind && kind != now.info.Mode().Type() || known == folderOrNot && kind.IsDir() != now.info.IsDir() {
		return fmt.Sprintf("the path is now another kind of thing, a %s", kindOf(now.info.Mode()))
	}
	return ""
}

// isUnmounted reports whether the held filesystem has been taken away from the path.
// One that is only covered by another is still mounted, and no path leads to it.
func isUnmounted(host *table, held object, now target) bool {
	onlyElsewhere := len(now.links) == 0 && host.pathOf(held) != ""
	return !held.sameDevice(now.object) && (!host.hasDevice(held) || onlyElsewhere)
}

// kindKnown is how much is known of the kind of file that a container holds.
type kindKnown int

const (
	nothingKnown kindKnown = iota
	folderOrNot
	exactKind
)

// heldKind returns the kind of file that is mounted. The container's own view needs
// CAP_SYS_PTRACE, which the daemon lacks. But the host can see the place that the mount
// covers, and the kernel mounts a folder on a folder and on nothing else.
func heldKind(h *host, in *inside, entry *mountinfo.Info) (fs.FileMode, kindKnown) {
	// A look into a network filesystem could hang.
	if slices.Contains(namedFilesystems, entry.FSType) {
		if info, err := os.Lstat(procFile(in.PID, "root"+entry.Mountpoint)); err == nil {
			return info.Mode().Type(), exactKind
		}
	}
	for _, parent := range in.where(func(m *mountinfo.Info) bool { return m.ID == entry.Parent }) {
		covered := objectOf(parent)
		covered.path = path.Join(covered.path, strings.TrimPrefix(entry.Mountpoint, parent.Mountpoint))
		if info, err := os.Lstat(h.table.pathOf(covered)); err == nil {
			return info.Mode().Type(), folderOrNot
		}
	}
	return 0, nothingKnown
}

func isMissing(name string) bool {
	_, err := os.Lstat(name)
	return err != nil
}

func isFolder(name string) bool {
	info, err := os.Stat(name)
	return err == nil && info.IsDir()
}

func isEmptyFolder(name string) bool {
	if !isFolder(name) {
		return false
	}
	folder, err := os.Open(name)
	if err != nil {
		return true // In doubt, the container keeps what it has.
	}
	defer folder.Close()
	_, err = folder.Readdirnames(1)
	return errors.Is(err, io.EOF)
}
