package files

import (
	"io/fs"
	"testing"
)

func TestWhoMayReplaceAnEntry(t *testing.T) {
	const root, us, other = 0, 1000, 65534
	const sticky = fs.ModeSticky | 0o777
	for _, c := range []struct {
		name                    string
		mode                    fs.FileMode
		entryOwner, folderOwner int
		want                    bool
	}{
		{"a private folder", 0o755, other, root, false},
		{"a group's folder", 0o770, root, root, false},
		{"an open folder", 0o777, root, root, true},
		{"a drop box", 0o733, root, root, true},
		{"root's entry in /tmp", sticky, root, root, false},
		{"our entry in /tmp", sticky, us, root, false},
		{"another user's entry in /tmp", sticky, other, root, true},
		{"the owner's entry in a sticky folder", sticky, other, other, false},
	} {
		if got := isUnsafe(c.mode, c.entryOwner, c.folderOwner, us); got != c.want {
			t.Errorf("%s: got %t", c.name, got)
		}
	}
}
