package pods

import (
	"context"
	"errors"
	stdsync "sync"
	"time"

	"github.com/hook-sync/hook-sync/internal/kube"
)

// A request that fails for a temporary reason is sent this often, with growing pauses.
const (
	attempts   = 3
	firstPause = 100 * time.Millisecond
)

// retry repeats a request after a temporary failure, but not if the server is
// down: inside a snap's post-refresh hook it always is, and stays so.
func retry(ctx context.Context, request func() error) error {
	for attempt := 1; ; attempt++ {
		err := request()
		if attempt == attempts || !kube.Temporary(err) || kube.Down(err) || errors.Is(err, context.DeadlineExceeded) ||
			!sleep(ctx, backoff(attempt)) {
			return err
		}
	}
}

func backoff(attempt int) time.Duration { return firstPause << min(2*(attempt-1), 4) }

// inBackground runs work until ctx ends or stop is called. stop waits for it.
func inBackground(ctx context.Context, work func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var running stdsync.WaitGroup
	running.Go(func() { work(ctx) })
	return func() {
		cancel()
		running.Wait()
	}
}

// sleep reports whether the time passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
