package pods

import (
	"context"
	"errors"
	"time"

	"github.com/hook-sync/hook-sync/internal/stored"
)

// sharedUse lets restarts that run at the same time share a prerequisite. Each
// holds a shared lock while it relies on the prerequisite, and only the last one to
// end releases it. A restart that is killed holds no lock, so the next one cleans up.
//
// A restart by hand works without a writable state folder. It then has no lock, and
// acts as if it were alone.
type sharedUse struct {
	lock  stored.Lock
	leave func()
}

func (c *command) newSharedUse(name string) sharedUse {
	// The short wait outlasts another process that only looks whether the lock is free.
	return sharedUse{lock: stored.Lock{State: c.local.Tracker.State, Name: name, Wait: 250 * time.Millisecond}}
}

// join waits until no other restart is in the middle of releasing the prerequisite.
func (u *sharedUse) join(ctx context.Context) (err error) {
	if u.leave != nil {
		return nil
	}
	lock := u.lock
	lock.Wait = 0
	if release, err := lock.Take(ctx); err == nil { // This creates the lock's file.
		release()
	}
	lock.Wait = stored.LockTimeout
	u.leave, err = lock.Share(ctx)
	return markTemporary(err)
}

// stop stops using the prerequisite. It is safe to repeat.
func (u *sharedUse) stop() {
	if u.leave != nil {
		u.leave()
		u.leave = nil
	}
}

// ifLast stops using the prerequisite. Unless another restart still uses it, it then calls release.
func (u *sharedUse) ifLast(ctx context.Context, release func() error) (last bool, err error) {
	u.stop()
	unlock, err := u.lock.Take(ctx)
	if errors.Is(err, stored.ErrBusy) {
		return false, nil
	} else if err == nil {
		defer unlock()
	}
	return true, release()
}
