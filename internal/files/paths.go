package files

import (
	"os"
	"path"
	"path/filepath"
	"strings"
)

// Present reports whether a path on the machine leads to something that we may look at.
func Present(name string) bool {
	_, err := os.Stat(name)
	return err == nil
}

// MayExist is Present, but also true if we may not look. The caller then tries
// to read the file, and reports the refusal.
func MayExist(name string) bool {
	_, err := os.Stat(name)
	return !Absent(err)
}

// Same reports whether two paths on the machine lead to one file or folder.
func Same(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

// Within reports whether name is folder or lies below it, going by whole path
// components. It only compares the two as they are written.
func Within(name, folder string) bool {
	return name == folder || strings.HasPrefix(name, strings.TrimSuffix(folder, "/")+"/")
}

// Inside is Within, for the paths as they are written or with their links resolved.
func Inside(name, folder string) bool {
	return Within(name, folder) || Within(Resolve(name), Resolve(folder))
}

// maxLinks is the kernel's own limit for one path.
const maxLinks = 40

// Resolve follows every link in an absolute path. Unlike filepath.EvalSymlinks
// it goes on past what is missing, because a pod outlives the folder that it
// mounted, and a file that we are about to write does not exist yet.
func Resolve(name string) string {
	resolved, _ := ResolveLinks(name)
	return resolved
}

// ResolveLinks is Resolve, and also returns the links that it followed.
func ResolveLinks(name string) (resolved string, links []string) {
	return resolve(name, func(string) {})
}

// resolve calls visit for each entry that it looks up on the way.
func resolve(name string, visit func(entry string)) (resolved string, links []string) {
	if !path.IsAbs(name) {
		return name, nil
	}
	done, rest := "/", strings.Split(name, "/")
	for len(rest) > 0 {
		next := path.Join(done, rest[0])
		rest = rest[1:]
		visit(next)
		target, err := os.Readlink(next)
		if err != nil {
			done = next
			continue
		}
		links = append(links, next)
		if len(links) > maxLinks {
			return name, links
		}
		if path.IsAbs(target) {
			done = "/"
		}
		rest = append(strings.Split(target, "/"), rest...)
	}
	return done, links
}

// Absolute returns name as an absolute path. An empty name stays empty.
func Absolute(name string) string {
	if abs, err := filepath.Abs(name); err == nil && name != "" {
		return abs
	}
	return name
}
