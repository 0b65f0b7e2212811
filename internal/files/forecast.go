package files

import (
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// Writes describes new files and folders, by their sizes, below a folder that
// need not exist yet.
type Writes struct {
	Dir   string
	Sizes []int64
}

// Forecast is for dry runs. It returns a warning if the writes would fail
// because a folder is read-only or its disk is full, and otherwise "". It knows
// nothing of quotas.
func Forecast(all ...Writes) string {
	onDevice := map[uint64][]int64{}
	for _, w := range all {
		if len(w.Sizes) == 0 {
			continue
		}
		dir := w.Dir
		for !Present(dir) && dir != filepath.Dir(dir) {
			dir = filepath.Dir(dir)
		}
		if err := checkFolder(dir); err != nil {
			return fmt.Sprintf("a real run would fail: %s: %v", dir, err)
		}
		var (
			st   unix.Stat_t
			disk unix.Statfs_t
		)
		if unix.Stat(dir, &st) != nil || unix.Statfs(dir, &disk) != nil {
			continue
		}
		onDevice[st.Dev] = append(onDevice[st.Dev], w.Sizes...)
		if warning := forecastSpace(dir, &disk, onDevice[st.Dev]); warning != "" {
			return warning
		}
	}
	return ""
}

func checkFolder(dir string) error {
	fsys, err := Open(dir)
	if err != nil {
		return Cause(err)
	}
	defer fsys.Close()
	return fsys.CheckRename(".")
}

func forecastSpace(dir string, disk *unix.Statfs_t, sizes []int64) string {
	var blocks uint64
	blockSize := max(int64(disk.Bsize), 1) //nolint:unconvert // It has 32 bits on some machines.
	for _, size := range sizes {
		blocks += uint64((size + blockSize - 1) / blockSize)
	}
	// A filesystem with no fixed number of blocks or inodes reports a total of 0.
	noInodes := disk.Files > 0 && disk.Ffree < uint64(len(sizes))
	noBlocks := disk.Blocks > 0 && disk.Bavail < blocks
	switch {
	case noInodes, noBlocks && (os.Geteuid() != 0 || disk.Bfree < blocks):
		return fmt.Sprintf("a real run would fail: %s: %v", dir, unix.ENOSPC)
	case noBlocks:
		// The kernel does not say how much of the reserve root may really use.
		return fmt.Sprintf("a real run may fail: %s: %v, apart from what is reserved for root", dir, unix.ENOSPC)
	}
	return ""
}
