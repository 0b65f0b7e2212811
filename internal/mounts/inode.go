package mounts

import (
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hook-sync/hook-sync/internal/program"
)

// mayBeHardLink reports whether two names could be those of one file. A file that
// is replaced by a hard link to itself even shows as deleted.
func mayBeHardLink(held object, now target) bool {
	return held.sameDevice(now.object) && !now.info.IsDir() && (held.deleted || now.info.Sys().(*syscall.Stat_t).Nlink > 1)
}

// compareInodes returns stale only if the container's file is not the host's.
func compareInodes(in *inside, mountPoint string, now target, stale result) result {
	// This needs CAP_SYS_PTRACE, which a user at a terminal has and the daemon has
	// not. A mount point has no links, so the path cannot lead out of the container.
	if held, err := os.Lstat(program.ProcFile(in.PID, "root"+mountPoint)); err == nil {
		if os.SameFile(held, now.info) {
			return holdsCurrent
		}
		return stale
	}
	// The container cannot hold a file that was made after it started.
	if identify(now.resolved).born.After(wallTime(in.Started + program.ClockTick)) {
		return stale
	}
	return result{status: Unknown, reason: "the path has a new name for a file that is older than the container, and may be the one that it holds"}
}

// wallTime converts a time since boot, by the clock as it is set now.
func wallTime(sinceBoot time.Duration) time.Time {
	return time.Now().Add(sinceBoot - program.Uptime())
}

// identity tells a file from any other, also from a later one with its inode
// number. It is zero for a path that leads nowhere.
type identity struct {
	major, minor uint32
	inode        uint64
	born         time.Time
}

func identify(name string) identity {
	var stat unix.Statx_t
	if unix.Statx(unix.AT_FDCWD, name, unix.AT_NO_AUTOMOUNT, unix.STATX_BASIC_STATS|unix.STATX_BTIME, &stat) != nil {
		return identity{}
	}
	id := identity{major: stat.Dev_major, minor: stat.Dev_minor, inode: stat.Ino}
	switch {
	case stat.Mask&unix.STATX_BTIME != 0:
		id.born = time.Unix(stat.Btime.Sec, int64(stat.Btime.Nsec))
	case stat.Mode&unix.S_IFMT != unix.S_IFDIR:
		// Before Linux 5.18, tmpfs keeps no birth time. A socket is never modified.
		id.born = time.Unix(stat.Mtime.Sec, int64(stat.Mtime.Nsec))
	}
	return id
}
