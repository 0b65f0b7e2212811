package files

import (
	"io/fs"
	"os"
	"path"
	"slices"
	"syscall"
)

// UnsafeFolder returns the first folder through which any user could put
// something else at an absolute path, or "" if there is none. It looks at every
// folder that the kernel would pass, also on the way to a link's target.
func UnsafeFolder(name string) string {
	found := ""
	resolve(name, func(entry string) {
		if found == "" && letsAnyoneReplace(path.Dir(entry), entry) {
			found = path.Dir(entry)
		}
	})
	return found
}

// UnsafeFolderAfterMove is what UnsafeFolder(name) will return once file has moved
// to name. If file is "", we create a new one.
func UnsafeFolderAfterMove(file, name string) string {
	folder := Resolve(path.Dir(name))
	if found := UnsafeFolder(path.Dir(name)); found != "" {
		return found
	}
	if letsAnyoneReplace(folder, file) {
		return folder
	}
	target, err := os.Readlink(file)
	switch {
	case err != nil:
		return ""
	case path.IsAbs(target):
		return UnsafeFolder(target)
	}
	return UnsafeFolder(folder + "/" + target)
}

// letsAnyoneReplace reports whether any user could replace one entry of a folder. An
// entry that is missing counts as ours, since it will be if we create it.
func letsAnyoneReplace(folder, entry string) bool {
	parent, err := os.Stat(folder)
	if err != nil {
		return false
	}
	owner := os.Geteuid()
	if info, err := os.Lstat(entry); err == nil {
		owner = Owner(info)
	}
	return isUnsafe(parent.Mode(), owner, Owner(parent), os.Geteuid())
}

// isUnsafe decides by the folder's mode and the entry's owner. In a sticky folder
// such as /tmp, anyone may add an entry but only its owner may replace it. So an
// entry there is safe unless another user has added it.
func isUnsafe(folderMode fs.FileMode, entryOwner, folderOwner, us int) bool {
	if folderMode&0o002 == 0 {
		return false
	}
	return folderMode&fs.ModeSticky == 0 || !slices.Contains([]int{0, us, folderOwner}, entryOwner)
}

// Owner returns the user ID of a file on the machine.
func Owner(info fs.FileInfo) int {
	stat, _ := info.Sys().(*syscall.Stat_t)
	return int(stat.Uid)
}
