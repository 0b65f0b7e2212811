package sync

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/hook-sync/hook-sync/internal/hookfile"
)

// Each oddity stands in for the hook, and then for its folder.
func TestOddEntriesAreKeptAndStopNoOtherHook(t *testing.T) {
	for kind, make := range map[string]func(file, outside string) error{
		"dangling link": func(file, outside string) error { return os.Symlink(outside+"/missing", file) },
		"looping link":  func(file, _ string) error { return os.Symlink(filepath.Base(file), file) },
		"link to a file outside": func(file, outside string) error {
			return os.Symlink(outside+"/h", file)
		},
		"link to a folder outside": func(file, outside string) error { return os.Symlink(outside, file) },
		"link to a folder inside": func(file, _ string) error {
			return os.Symlink(strings.Repeat("../", strings.Count(file[strings.LastIndex(file, "/hooks/"):], "/")-2)+"b.d", file)
		},
		"FIFO": func(file, _ string) error { return syscall.Mkfifo(file, 0o755) },
		"socket": func(file, _ string) error {
			t.Chdir(filepath.Dir(file))
			l, err := net.ListenUnix("unix", &net.UnixAddr{Name: filepath.Base(file)})
			if err != nil {
				return err
			}
			l.SetUnlinkOnClose(false)
			return l.Close()
		},
		"file": func(file, _ string) error { return os.WriteFile(file, []byte("mine"), 0o644) },
	} {
		for _, place := range []string{h, "a.d"} {
			n := newNode(at{t, kind + " at " + place}, t.TempDir())
			outside := filepath.Join(n.dir, "outside")
			writeTree(t, outside, tree{"h": "v1"})
			n.ship(tree{h: "v1", "b.d/h": "v1"}).sync()
			n.remove(place)
			must(t, make(n.file(place), outside))
			odd, untouched := n.installed()[place], stamps(t, outside)

			n.expect(n.sync(), h, Keep)
			n.expect(n.ship(tree{h: "v2", "a.d/new": "new", "b.d/h": "other v2"}).sync(), h, Conflict)
			n.ship(tree{"b.d/h": "other v2"}).sync()
			n.holds(tree{place: odd, "b.d/h": "other v2"})
			if stamps(t, outside) != untouched {
				n.t.Fatalf("wrote outside")
			}
		}
	}
}

func TestOddShippedEntriesAreLeftOutAndNotRetired(t *testing.T) {
	n := newNode(t, t.TempDir())
	writeTree(t, n.dir, tree{"secret": "secret"})
	n.ship(tree{h: "v1", "b.d/x": "x", "a.d/other": "v1"}).sync()
	plan := n.ship(tree{h: "-> ../../secret", "b.d": "-> nowhere", "a.d/other": "v2", "a.d/alias": "-> other"}).sync()
	n.holds(tree{h: "v1", "b.d/x": "x", "a.d/other": "v2", "a.d/alias": "v2"})
	if len(plan.Notes) != 2 {
		t.Errorf("notes: %q", plan.Notes)
	}
}

func TestOddNamesSurviveTheStateAndTheManifest(t *testing.T) {
	revision := func(content string) tree {
		files := tree{}
		for _, name := range []string{"a.d/with space", "a.d/new\nline", "a.d/\x1b[31m", "a.d/\xff\xfe", "a.d/\xff\xfd", `"quoted"`, "a.d/-rf", "123", "null", "\xff.d/x", "a.d/" + strings.Repeat("n", 255)} {
			files[name] = content + name
		}
		return files
	}
	n := newNode(t, t.TempDir())
	n.ship(revision("v1"), labelled("1")).sync()
	n.ship(revision("v2"), labelled("2")).sync()
	n.holds(revision("v2"))
	n.mustWork(n.undo(""))
	n.holds(revision("v1"))
}

func TestHardLinksAreNeverWrittenThrough(t *testing.T) {
	n := newNode(t, t.TempDir())
	n.ship(tree{h: "v1", "a.d/mode": "mode"}).sync()
	outside := filepath.Join(n.dir, "outside")
	must(t, errors.Join(os.Mkdir(outside, 0o755), os.Link(n.file(h), outside+"/h"), os.Link(n.file("a.d/mode"), outside+"/mode")))
	n.ship(tree{h: "v2", "a.d/mode": "-x mode"}).sync()
	n.holds(tree{h: "v2", "a.d/mode": "-x mode"})
	if got := readTree(t, outside); got["h"] != "v1" || got["mode"] != "mode" {
		t.Errorf("outside: %q", got)
	}
}

func TestHooksFolderMayBeALink(t *testing.T) {
	n := newNode(t, t.TempDir())
	must(t, os.Symlink("real", n.Hooks))
	_, err := n.ship(tree{h: "v1"}).do(Run)
	wantError(t, err, "broken link")

	must(t, os.Mkdir(filepath.Join(n.dir, "real"), 0o755))
	n.sync()
	n.ship(tree{h: "v2"}).sync()
	if got := readTree(t, filepath.Join(n.dir, "real")); got[h] != "v2" {
		t.Errorf("%q", got)
	}
}

func TestFolderThatIsNoFolderIsRefused(t *testing.T) {
	for _, role := range []string{"hooks", "state"} {
		n := newNode(t, t.TempDir())
		must(t, syscall.Mkfifo(filepath.Join(n.dir, role), 0o644))
		_, err := n.ship(tree{h: "v1"}).do(Run)
		wantError(t, err, role, "not a directory")
	}
}

func TestUmaskChangesNothing(t *testing.T) {
	n := newNode(t, t.TempDir())
	n.ship(tree{"a.d/deep/h": "v1", "a.d/data": "-x data"})
	defer syscall.Umask(syscall.Umask(0o077))
	n.sync()
	for name, want := range map[string]fs.FileMode{".": 0o755, "a.d": 0o755, "a.d/deep": 0o755, "a.d/deep/h": 0o755, "a.d/data": 0o644} {
		if info, err := os.Stat(n.file(name)); err != nil || info.Mode().Perm() != want {
			t.Errorf("%s: %v, %v", name, info.Mode(), err)
		}
	}
}

func TestModeOwnerAndAttributesAreNoEditAndSurvive(t *testing.T) {
	n := newNode(t, t.TempDir())
	n.ship(tree{h: "v1"}).sync()
	uid, gid := os.Getuid(), os.Getgid()
	if uid == 0 {
		uid, gid = 1234, 5678
	}
	const mode = fs.ModeSetgid | 0o770
	must(t, errors.Join(os.Chown(n.file(h), uid, gid), os.Chmod(n.file(h), mode), unix.Setxattr(n.file(h), "user.note", []byte("kept"), 0)))
	n.expect(n.sync(), h, None)
	n.expect(n.ship(tree{h: "v2"}).sync(), h, Update)

	info, err := os.Stat(n.file(h))
	must(t, err)
	note := make([]byte, 4)
	_, err = unix.Getxattr(n.file(h), "user.note", note)
	if st := info.Sys().(*syscall.Stat_t); info.Mode() != mode || int(st.Uid) != uid || int(st.Gid) != gid || string(note) != "kept" {
		t.Errorf("%v %d:%d %q %v", info.Mode(), st.Uid, st.Gid, note, err)
	}
}

func TestUndoLeavesAPrivateEditPrivate(t *testing.T) {
	n := newNode(t, t.TempDir())
	n.ship(tree{h: "v1"}).sync()
	n.write(tree{h: "secret"})
	must(t, os.Chmod(n.file(h), 0o700))
	n.mustWork(n.resolve(TakeDefault, h))
	must(t, os.Chmod(n.file(h), 0o755))
	n.mustWork(n.undo(""))
	n.holds(tree{h: "secret"})
	if mode := n.mode(h); mode != 0o700 {
		t.Errorf("its mode is %v", mode)
	}
}

// forbidChanges makes a folder refuse changes: root ignores modes, and only root may
// make something immutable.
func forbidChanges(t *testing.T, name string) (allow func()) {
	set := func(flags int, mode fs.FileMode) {
		if os.Getuid() != 0 {
			must(t, os.Chmod(name, mode))
			return
		}
		f, err := os.Open(name)
		must(t, err)
		defer f.Close()
		const immutable = 0x10
		now, err := unix.IoctlGetInt(int(f.Fd()), unix.FS_IOC_GETFLAGS)
		must(t, err)
		must(t, unix.IoctlSetPointerInt(int(f.Fd()), unix.FS_IOC_SETFLAGS, now&^immutable|flags*immutable))
	}
	set(1, 0o555)
	allowed := false
	allow = func() {
		if !allowed {
			set(0, 0o755)
		}
		allowed = true
	}
	t.Cleanup(allow)
	return allow
}

func TestHookThatIsNotWritableIsAConflictUntilItIs(t *testing.T) {
	names := []string{"a.d"}
	if os.Getuid() == 0 {
		names = append(names, h)
	}
	for _, name := range names {
		for _, next := range []tree{{h: "v2"}, {}, {"b.d/renamed": "v1"}} {
			n := newNode(t, t.TempDir())
			n.ship(tree{h: "v1", "b.d/other": "o1"}).sync()
			allow := forbidChanges(t, n.file(name))
			next["b.d/other"] = "o2"
			if plan := n.ship(next).sync(); len(plan.Conflicts()) != 1 {
				t.Errorf("%+v", plan.Items)
			}
			n.holds(tree{h: "v1", "b.d/other": "o2"})
			allow()
			n.sync()
			n.holds(next)
		}
	}
}

func TestOversizedInstalledFileIsKept(t *testing.T) {
	n := newNode(t, t.TempDir())
	n.ship(tree{h: "v1"}).sync()
	must(t, os.Truncate(n.file(h), hookfile.MaxSize+1))
	plan := n.mustWork(Run(context.Background(), n.ship(tree{h: "v2"}).Options))
	if item := plan.item(h); item.Action != Keep || !strings.Contains(item.Reason, "64 MiB") {
		t.Errorf("%+v", item)
	}
	if info, err := os.Stat(n.file(h)); err != nil || info.Size() != hookfile.MaxSize+1 {
		t.Errorf("%v, %v", info, err)
	}
}
