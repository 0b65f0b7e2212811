package files

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"
)

// A writer makes the local kernel answer EAGAIN, as NFSv4 does with no writer at all.
func TestARefusedLeaseMeansAWriterOnlyOnALocalFilesystem(t *testing.T) {
	file := filepath.Join(t.TempDir(), "hook")
	writer, err := os.Create(file)
	if err != nil {
		t.Fatal(err)
	}
	defer writer.Close()
	fsys, err := Open(filepath.Dir(file))
	if err != nil {
		t.Fatal(err)
	}
	defer fsys.Close()
	if err := fsys.CheckClosed("hook"); !errors.Is(err, ErrOpenForWriting) {
		t.Errorf("on a local filesystem: %v", err)
	}
	defer func(actual func(uintptr) uint32) { filesystemType = actual }(filesystemType)
	for _, network := range []uint32{unix.NFS_SUPER_MAGIC, unix.CIFS_SUPER_MAGIC, unix.SMB2_SUPER_MAGIC} {
		filesystemType = func(uintptr) uint32 { return network }
		if err := fsys.CheckClosed("hook"); !errors.Is(err, ErrNoLease) {
			t.Errorf("on filesystem %x: %v", network, err)
		}
	}
}
