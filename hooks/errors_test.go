package hooks

import (
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/hook-sync/hook-sync/internal/hookfile"
)

func TestCallersCanTellRefusalsApart(t *testing.T) {
	open := func(files map[string]string) error {
		_, err := Open(write(t, t.TempDir(), files))
		return err
	}
	withManifest := func(text string) error { return open(map[string]string{"a.d/x": "", hookfile.ManifestName: text}) }
	large := write(t, t.TempDir(), map[string]string{"a.d/x": ""})
	must(t, os.Truncate(large+"/a.d/x", hookfile.MaxSize+1))
	_, tooLarge := Open(large)
	_, missing := Open(large + "/missing")
	_, badEvent := List(large, "../x")
	r, _ := runner(t, "#!/bin/sh\nsleep 600\n")
	r.Timeout = time.Millisecond

	refusals := map[error][]error{
		fs.ErrNotExist:   {missing},
		ErrNoHooks:       {open(nil)},
		ErrBadManifest:   {withManifest("["), withManifest("hokos: {}"), withManifest("")},
		ErrNewerManifest: {withManifest("schema: 2\n"), withManifest("schema: 2\nlater: key\n")},
		ErrMismatch:      {withManifest("schema: 1\n")},
		ErrLimit:         {tooLarge, open(map[string]string{strings.Repeat("d/", 17) + "x": ""}), withManifest(strings.Repeat(",", 2_000_000))},
		ErrBadName:       {badEvent, hookfile.CheckPath("../x")},
		ErrTimeout:       {r.Run(t.Context(), "h")},
	}
	for kind := range refusals {
		for want, errs := range refusals {
			for _, err := range errs {
				if errors.Is(err, kind) != errors.Is(want, kind) {
					t.Errorf("errors.Is(%v, %v) is %t", err, kind, errors.Is(err, kind))
				}
			}
		}
	}
}

func TestFilesThatAreNotExecutableAreHooksToo(t *testing.T) {
	for name, isHook := range map[string]bool{"a.d/x": true, "10-x": true, "settings.conf": true, "README.md": false, "LICENSE": false, ".gitkeep": false} {
		dir := write(t, t.TempDir(), map[string]string{name: "text"})
		must(t, os.Chmod(dir+"/"+name, 0o644))
		if _, err := Open(dir); errors.Is(err, ErrNoHooks) == isHook {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestEmbeddedProgramsRunWithoutAManifest(t *testing.T) {
	// An embed.FS gives every file the mode 0o444.
	tree, err := Load(fstest.MapFS{
		"a.d/script":       {Data: []byte("#!/bin/sh\n"), Mode: 0o444},
		"a.d/binary":       {Data: []byte("\x7fELF"), Mode: 0o444},
		"a.d/data":         {Data: []byte("a = b\n"), Mode: 0o444},
		"a.d/switched-off": {Data: []byte("#!/bin/sh\n"), Mode: 0o644},
	})
	must(t, err)
	for name, hook := range tree.Hooks {
		if hook.Executable != slices.Contains([]string{"a.d/script", "a.d/binary"}, name) {
			t.Errorf("%s: executable is %t", name, hook.Executable)
		}
	}
}
