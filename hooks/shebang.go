package hooks

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"syscall"

	"github.com/hook-sync/hook-sync/internal/hint"
)

// CheckShebang says in words why the kernel could not start file, or returns
// nil if nothing is wrong with its first line.
func CheckShebang(file string) error {
	f, err := os.OpenFile(file, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil // A file that cannot be read cannot be checked.
	}
	defer f.Close()
	head := make([]byte, 256) // as much as the kernel looks at
	n, _ := io.ReadFull(f, head)
	line, _, _ := bytes.Cut(head[:n], []byte("\n"))
	command, isScript := bytes.CutPrefix(line, []byte("#!"))
	words := bytes.Fields(command)
	switch {
	case bytes.HasPrefix(line, []byte("\x7fELF")):
		return nil
	case bytes.HasPrefix(line, []byte("\xef\xbb\xbf")):
		return hint.With(errors.New("a byte order mark (BOM) hides its shebang line"), "save it as UTF-8 without a BOM")
	case !isScript || len(words) == 0:
		return hint.With(errors.New("it has no shebang line"), `begin it with a line such as "#!/bin/sh"`)
	case bytes.HasSuffix(line, []byte("\r")):
		return hint.With(errors.New("its shebang line ends in a carriage return (CRLF)"), "save it with Unix line ends")
	}
	if _, err := os.Stat(string(words[0])); errors.Is(err, fs.ErrNotExist) {
		return hint.With(fmt.Errorf("its interpreter %q does not exist", words[0]), "install it, or fix the shebang line")
	}
	return nil
}
