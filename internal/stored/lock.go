package stored

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"golang.org/x/sys/unix"

	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/internal/hint"
)

// ErrBusy is returned when the wait for another process runs out.
var ErrBusy = errors.New("it is held")

// LockTimeout is the usual limit of a wait.
const LockTimeout = time.Minute

const (
	retry = 5 * time.Millisecond
	quiet = time.Second // a shorter wait is not worth a message
)

// Lock describes a lock and how to wait for it. A lock is flock(2) on an empty
// file in the state folder, so a process that dies holds nothing, and taking a
// lock that was taken before writes nothing.
//
// These locks are taken in this order:
//
//	EVENT.d  while that event's hooks run
//	node     while the record or the marker changes, and for one step of a pod command
//	sync     while the hooks and the state change; readers share it
//	status   while status.json changes, and a report is sent
//
// Only the first is held while a hook runs, which is why a hook can call hook-sync.
// The locks daemon, watch and cordon guard no file. They show that a daemon runs,
// that the hooks are being watched, and that a restart still needs its cordon.
type Lock struct {
	State string        // the state folder
	Name  string        // one path component
	Wait  time.Duration // 0 tries once
	// Waiting, if set, is told once who holds the lock.
	Waiting func(holder string)
}

func (l Lock) file() string { return filepath.Join(l.State, "locks", l.Name) }

// Take takes the lock, creating its file and folders if need be.
func (l Lock) Take(ctx context.Context) (release func(), err error) {
	f := l.open(os.O_CREATE)
	release, err = l.await(ctx, f, f.TryLock)
	if !errors.Is(err, fs.ErrNotExist) {
		return release, err
	}
	folder, err := files.Make(files.Open, filepath.Dir(l.file()))
	if err != nil {
		return nil, l.refusal(err)
	}
	defer folder.Close()
	return l.await(ctx, f, f.TryLock)
}

// Share takes the lock for reading: it waits for a writer, and keeps writers
// out until it is released. It creates nothing: with no lock file that we may
// open, it succeeds at once.
func (l Lock) Share(ctx context.Context) (release func(), err error) {
	f := l.open(0)
	release, err = l.await(ctx, f, f.TryRLock)
	if files.Absent(err) || errors.Is(err, fs.ErrPermission) {
		return func() {}, nil
	}
	return release, err
}

// Join is Share for a process that wants InUse to show it. It creates the lock's file.
func (l Lock) Join(ctx context.Context) (leave func(), err error) {
	if !files.Present(l.file()) {
		release, err := l.Take(ctx)
		if err != nil {
			return nil, err
		}
		release()
	}
	return l.Share(ctx)
}

// InUse reports whether any process has taken or shares the lock. It creates nothing.
func (l Lock) InUse() bool {
	f := l.open(0)
	defer f.Close()
	free, err := f.TryLock()
	return err == nil && !free
}

// open makes the file private: anyone who could open it could hold it.
func (l Lock) open(flag int) *flock.Flock {
	return flock.New(l.file(), flock.SetFlag(flag|os.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK), flock.SetPermissions(0o600))
}

func (l Lock) await(ctx context.Context, f *flock.Flock, try func() (bool, error)) (func(), error) {
	start, waiting := time.Now(), l.Waiting
	for {
		taken, err := try()
		switch waited := time.Since(start); {
		case err != nil:
			return nil, l.refusal(err)
		case taken:
			return func() { _ = f.Close() }, nil
		case waited >= l.Wait:
			return nil, hint.With(fmt.Errorf("cannot take the %s lock: %w by %s", l.Name, ErrBusy, holder(l.file())),
				"try again when that process has ended")
		case waiting != nil && waited >= quiet:
			waiting(holder(l.file()))
			waiting = nil
		}
		select {
		case <-ctx.Done():
			return nil, fmt.Errorf("cannot take the %s lock: %w by %s: %w", l.Name, ErrBusy, holder(l.file()), context.Cause(ctx))
		case <-time.After(retry):
		}
	}
}

func (l Lock) refusal(err error) error {
	return hint.With(fmt.Errorf("cannot lock %q: %w", l.file(), files.Cause(err)),
		"the state folder must be writable: run as root, or choose one with --state")
}

// holder names the process that has file locked, from the kernel's own table.
func holder(file string) string {
	table, _ := files.ReadPath("/proc/locks", 16<<20)
	var st unix.Stat_t
	_ = unix.Stat(file, &st)
	for line := range strings.Lines(string(table)) {
		// 1: FLOCK ADVISORY WRITE pid major:minor:inode 0 EOF
		// The device is left out: btrfs and overlayfs report another to stat.
		f := strings.Fields(line)
		if len(f) < 6 || f[1] != "FLOCK" || !strings.HasSuffix(f[5], fmt.Sprintf(":%d", st.Ino)) {
			continue
		}
		if command, err := files.ReadPath("/proc/"+f[4]+"/cmdline", 4<<20); err == nil {
			return fmt.Sprintf("process %s (%.120s)", f[4], strings.TrimSpace(strings.ReplaceAll(string(command), "\x00", " ")))
		}
	}
	return "another process"
}
