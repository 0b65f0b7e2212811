package agent

import (
	"path/filepath"

	"github.com/hook-sync/hook-sync/internal/files"
)

// packageLocks are the files that package managers lock while they install. apt
// holds the first from its first run of dpkg to its last.
var packageLocks = []struct{ manager, file string }{
	{"apt or dpkg", "var/lib/dpkg/lock-frontend"},
	{"rpm", "var/lib/rpm/.rpm.lock"},
	{"rpm", "usr/lib/sysimage/rpm/.rpm.lock"},
}

// busyPackageManager names the package manager that is installing, or returns "".
// Minutes may pass between its replacing a file and the package's call of refresh.
// That refresh would restart again any pod that was restarted in between.
func busyPackageManager(root string) string {
	for _, lock := range packageLocks {
		if files.IsWriteLocked(filepath.Join(root, lock.file)) {
			return lock.manager
		}
	}
	return ""
}
