package files

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
)

// Flush makes the named files' content and the named folders' entries durable.
func Flush(fsys FS, names ...string) error {
	// Up to this many names are flushed as fast one by one as all together.
	const few = 6
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	if len(names) > few {
		if err := fsys.SyncAll(); !errors.Is(err, errors.ErrUnsupported) {
			return err
		}
	}
	// Calls that run side by side share the filesystem's journal commits.
	var group errgroup.Group
	group.SetLimit(32)
	for _, name := range names {
		group.Go(func() error { return fsys.Sync(name) })
	}
	return group.Wait()
}

func (r *root) Sync(name string) error { return r.withFile(name, (*os.File).Sync) }

func (r *root) SyncAll() error {
	var system unix.Utsname
	if unix.Uname(&system) != nil || !syncfsReportsErrors(unix.ByteSliceToString(system.Release[:])) {
		return errors.ErrUnsupported
	}
	return pathError("syncfs", r.Name(), unix.Syncfs(int(r.top.Fd())))
}

// syncfsReportsErrors reports whether a kernel is Linux 5.8 or later. Before
// that, syncfs(2) succeeds even if the disk fails.
func syncfsReportsErrors(release string) bool {
	var major, minor int
	_, err := fmt.Sscanf(release, "%d.%d", &major, &minor)
	return err == nil && (major > 5 || major == 5 && minor >= 8)
}
