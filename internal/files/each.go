package files

import (
	"runtime"
	"sync"
	"sync/atomic"
)

// Each calls do for the files 0 to n-1, on a few processors if they are many,
// and returns the first error.
func Each(n int, do func(i int) error) error { return each(n, 16, do) }

// each starts no worker for fewer than fewest calls.
func each(n, fewest int, do func(i int) error) error {
	const mostWorkers = 4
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
	for range min(runtime.GOMAXPROCS(0), mostWorkers, n/fewest) - 1 {
		group.Go(work)
	}
	work()
	group.Wait()
	if err := failure.Load(); err != nil {
		return *err
	}
	return nil
}
