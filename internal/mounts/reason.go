package mounts

import (
	"fmt"
	"io/fs"
	"strings"

	"github.com/hook-sync/hook-sync/internal/snap"
)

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
