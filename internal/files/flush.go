package files

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
)

const (
	// fewNames are flushed as fast one by one as by a syncfs.
	fewNames = 6
	// manyNames take longer one by one than a syncfs is likely to, however busy.
	manyNames = 256
	// littleUnwritten is what a syncfs may write for other programs, in KiB.
	littleUnwritten = 8 << 10
)

func (r *root) Flush(names ...string) error {
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	switch {
	case len(names) == 1:
		return r.withFile(names[0], (*os.File).Sync)
	case len(names) > fewNames && prefersSyncfs(len(names), kernelRelease(), meminfo()):
		return pathError("syncfs", r.Name(), unix.Syncfs(int(r.top.Fd())))
	}
	// Side by side, so that they share the filesystem's journal commits.
	var group errgroup.Group
	group.SetLimit(32)
	for _, name := range names {
		group.Go(func() error { return r.withFile(name, (*os.File).Sync) })
	}
	return group.Wait()
}

// prefersSyncfs weighs one syncfs against an fsync for each name. It is the
// faster, unless it has to wait for what a busy node's pods have written. And
// before Linux 5.8 it reports no error of the disk.
func prefersSyncfs(names int, release, meminfo string) bool {
	var major, minor int
	if _, err := fmt.Sscanf(release, "%d.%d", &major, &minor); err != nil || major < 5 || major == 5 && minor < 8 {
		return false
	}
	unwritten := 0
	for _, field := range []string{"\nDirty:", "\nWriteback:"} {
		kib := littleUnwritten
		if _, rest, ok := strings.Cut(meminfo, field); ok {
			_, _ = fmt.Sscan(rest, &kib)
		}
		unwritten += kib
	}
	return names > manyNames || unwritten < littleUnwritten
}

func kernelRelease() string {
	var name unix.Utsname
	_ = unix.Uname(&name)
	return unix.ByteSliceToString(name.Release[:])
}

func meminfo() string {
	data, _ := os.ReadFile("/proc/meminfo")
	return string(data)
}
