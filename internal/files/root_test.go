package files

import (
	"errors"
	"io/fs"
	"os"
	"testing"
)

// os.Root alone would follow these links, since they stay inside the folder.
func TestNothingIsChangedThroughALink(t *testing.T) {
	dir := t.TempDir()
	if err := errors.Join(os.Mkdir(dir+"/real", 0o755), os.WriteFile(dir+"/real/file", []byte("text"), 0o600),
		os.WriteFile(dir+"/other", nil, 0o600), os.Symlink("real", dir+"/folder"), os.Symlink("real/file", dir+"/link")); err != nil {
		t.Fatal(err)
	}
	fsys, err := Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	defer fsys.Close()
	open := func(name string, flag int) error {
		_, err := fsys.OpenFile(name, flag, 0o600)
		return err
	}
	for what, err := range map[string]error{
		"truncate":        open("link", os.O_WRONLY|os.O_TRUNC),
		"truncate below":  open("folder/file", os.O_WRONLY|os.O_TRUNC),
		"create":          open("folder/new", os.O_WRONLY|os.O_CREATE|os.O_EXCL),
		"chmod":           fsys.Chmod("link", 0o777),
		"make a folder":   fsys.Mkdir("folder/new", 0o755),
		"link":            fsys.Link("other", "folder/new"),
		"rename into":     fsys.Rename("other", "folder/file"),
		"rename out of":   fsys.Rename("folder/file", "new"),
		"describe a file": Probe(fsys, []string{"folder/file"}, 100)[0].Err,
	} {
		if err == nil || errors.Is(err, fs.ErrNotExist) {
			t.Errorf("%s: got %v", what, err)
		}
	}
}
