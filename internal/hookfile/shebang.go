package hookfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/hook-sync/hook-sync/internal/hint"
)

// CheckShebang says in words why file could not be started, or returns nil if
// nothing is wrong with its first line.
func CheckShebang(file string) error {
	line, err := firstLine(file)
	if err != nil {
		return nil //nolint:nilerr // A file that cannot be read cannot be checked.
	}
	command, isProgram := interpreter(line), strings.HasPrefix(line, "\x7fELF")
	switch {
	case isProgram && isOnNoexecMount(file):
		return hint.With(errors.New("it is a compiled program, on a filesystem that is mounted noexec"),
			"put it on another filesystem and link to it, or mount this one with exec")
	case isProgram:
		return nil
	case strings.HasPrefix(line, "\ufeff"):
		return hint.With(errors.New("a byte order mark (BOM) hides its shebang line"), "save it as UTF-8 without a BOM")
	case command == nil:
		return hint.With(errors.New("it has no shebang line"), `begin it with a line such as "#!/bin/sh"`)
	case strings.HasSuffix(line, "\r"):
		return hint.With(errors.New("its shebang line ends in a carriage return (CRLF)"), "save it with Unix line ends")
	}
	if _, err := os.Stat(command[0]); errors.Is(err, fs.ErrNotExist) {
		return hint.With(fmt.Errorf("its interpreter %q does not exist", command[0]), "install it, or fix the shebang line")
	}
	if isOnNoexecMount(command[0]) {
		return hint.With(fmt.Errorf("its interpreter %q is on a filesystem that is mounted noexec", command[0]),
			"name another in the shebang line, or mount that filesystem with exec")
	}
	return nil
}

// Command returns the command that starts a hook. Hardened hosts mount /var
// with noexec, and a snap's hooks lie there. The kernel then refuses a script, but
// its interpreter may read it, so we make the call that the kernel would have made.
func Command(file string) []string {
	if !isOnNoexecMount(file) {
		return []string{file}
	}
	line, _ := firstLine(file) // If that fails, so does the start, with the same error.
	return append(interpreter(line), file)
}

func isOnNoexecMount(file string) bool {
	var mount unix.Statfs_t
	return unix.Statfs(file, &mount) == nil && mount.Flags&unix.ST_NOEXEC != 0
}

func firstLine(file string) (string, error) {
	f, err := os.OpenFile(file, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return "", err
	}
	defer f.Close()
	head, err := io.ReadAll(io.LimitReader(f, 256)) // as much as the kernel looks at
	line, _, _ := bytes.Cut(head, []byte("\n"))
	return string(line), err
}

// interpreter reads a shebang line as Linux does: a path, and all the rest as one
// argument. It returns nil for any other line.
func interpreter(line string) []string {
	const blanks = " \t"
	command, isScript := strings.CutPrefix(line, "#!")
	command = strings.Trim(command, blanks)
	if !isScript || command == "" {
		return nil
	}
	words := []string{command}
	if i := strings.IndexAny(command, blanks); i >= 0 {
		words = []string{command[:i], strings.TrimLeft(command[i:], blanks)}
	}
	if !strings.Contains(words[0], "/") {
		words[0] = "./" + words[0] // The kernel does not search $PATH.
	}
	return words
}
