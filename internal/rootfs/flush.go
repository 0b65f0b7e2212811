package rootfs

import (
	"os"
	"slices"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
)

// Up to this many names are flushed side by side, so that they share one
// journal commit. Beyond it one syncfs is cheaper, although that also waits
// for what other programs have written to the filesystem.
const mostFsyncs = 32

func (r *root) Flush(names ...string) error {
	if len(names) > mostFsyncs {
		return pathError("syncfs", r.Name(), unix.Syncfs(int(r.top.Fd())))
	}
	if len(names) == 1 {
		return r.withFile(names[0], (*os.File).Sync)
	}
	// Each name once: callers add their folders without looking.
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	var group errgroup.Group
	for _, name := range names {
		group.Go(func() error { return r.withFile(name, (*os.File).Sync) })
	}
	return group.Wait()
}
