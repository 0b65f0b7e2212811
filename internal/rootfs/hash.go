package rootfs

import (
	"crypto/sha256"
	"io"
	"io/fs"
	"os"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/spf13/afero"
)

// Hash streams a regular file of at most limit bytes through SHA-256, and
// returns its mode too. flag is added to O_RDONLY.
func Hash(fsys afero.Fs, name string, flag int, limit int64) (sum [sha256.Size]byte, mode fs.FileMode, err error) {
	f, err := fsys.OpenFile(name, os.O_RDONLY|flag, 0)
	if err != nil {
		return sum, 0, err
	}
	defer f.Close()
	info, err := f.Stat()
	switch {
	case err != nil:
		return sum, 0, err
	case !info.Mode().IsRegular():
		return sum, 0, ErrNotFile
	case info.Size() > limit:
		return sum, 0, TooLargeError(limit)
	}
	hash := sha256.New()
	// The limit holds for a file that grows as we read, too.
	n, err := Copy(hash, io.LimitReader(f, limit+1))
	if err == nil && n > limit {
		err = TooLargeError(limit)
	}
	hash.Sum(sum[:0])
	return sum, info.Mode(), err
}

// Each calls do for 0 to n-1 on a few processors, and returns the first error.
func Each(n int, do func(i int) error) error {
	const mostWorkers, fewestEach = 4, 16
	var (
		next    atomic.Int64
		failure atomic.Pointer[error]
		group   sync.WaitGroup
	)
	work := func() {
		for i := int(next.Add(1) - 1); i < n && failure.Load() == nil; i = int(next.Add(1) - 1) {
			if err := do(i); err != nil {
				failure.CompareAndSwap(nil, &err)
			}
		}
	}
	for range min(runtime.GOMAXPROCS(0), mostWorkers, n/fewestEach) - 1 {
		group.Go(work)
	}
	work()
	group.Wait()
	if err := failure.Load(); err != nil {
		return *err
	}
	return nil
}
