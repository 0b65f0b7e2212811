package files

import (
	"crypto/sha256"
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
	if found := ProbeClosed(file, 1); !errors.Is(found.Err, ErrOpenForWriting) {
		t.Errorf("on a local filesystem: %+v", found)
	}
	defer func(actual func(uintptr) uint32) { filesystemType = actual }(filesystemType)
	for _, network := range []uint32{unix.NFS_SUPER_MAGIC, unix.CIFS_SUPER_MAGIC, unix.SMB2_SUPER_MAGIC} {
		filesystemType = func(uintptr) uint32 { return network }
		if found := ProbeClosed(file, 1); found.Err != nil || found.Closed || found.Sum != sha256.Sum256(nil) {
			t.Errorf("on filesystem %x: %+v", network, found)
		}
	}
}
