package files

import (
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func TestARefusedAttributeIsReportedAndFailsNothing(t *testing.T) {
	dir := t.TempDir()
	fsys, err := Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	defer fsys.Close()
	var notKept []string
	err = Write(fsys, "hook", strings.NewReader("content"), Attrs{
		Mode:    0o755,
		NotKept: func(attribute string, _ error) { notKept = append(notKept, attribute) },
		extended: map[string]attribute{
			"security.capability": {value: []byte("not a capability")},
			"security.unreadable": {err: unix.EPERM},
			"user.note":           {value: []byte("kept")},
		},
	})
	if err != nil || !slices.Equal(notKept, []string{"security.capability", "security.unreadable"}) {
		t.Errorf("not kept: %q; error: %v", notKept, err)
	}
	if size, err := unix.Getxattr(dir+"/hook", "user.note", nil); size != len("kept") {
		t.Errorf("user.note has %d bytes: %v", size, err)
	}
}
