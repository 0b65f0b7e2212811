package sync

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/hook-sync/hook-sync/sync/internal/transaction"
)

// openAll opens every installed hook for writing, as a slow program might. The
// result writes a different text through each, and returns the texts.
func (n *node) openAll() (write func() []string) {
	var opened []*os.File
	for name := range n.installed() {
		if f, err := os.OpenFile(n.file(name), os.O_WRONLY, 0); err == nil && name[0] != '.' {
			opened = append(opened, f)
		}
	}
	return func() (texts []string) {
		for _, f := range opened {
			texts = append(texts, "written late to "+f.Name())
			must(n.t, f.Truncate(0))
			_, err := f.WriteString(texts[len(texts)-1])
			must(n.t, err)
			must(n.t, f.Close())
		}
		return texts
	}
}

func (n *node) keepsAll(texts []string) {
	n.t.Helper()
	for _, text := range texts {
		if !n.keeps(text) {
			n.t.Fatalf("%q is lost", text)
		}
	}
}

func TestWriteThroughAFileOpenedAfterAKillIsKept(t *testing.T) {
	eachFilesystem(t, func(u *upgrade, shape func(*disk)) {
		for k := 0; ; k++ {
			n, d := u.interrupt(shape, k, fmt.Sprintf("write %d", k))
			if n == nil {
				return
			}
			write := n.openAll()
			d.fail = nil
			n.mustWork(Run(context.Background(), d.on(n)))
			d.close()
			n.keepsAll(write())
		}
	})
}

// The sync replaces the first hook. A program opens it, and the last hook is
// edited, so that the sync rolls back and plans again.
func TestWriteThroughAFileThatWasRolledBackCanBeUndone(t *testing.T) {
	for name, shape := range filesystems {
		n := newNode(at{t, name}, t.TempDir())
		n.ship(tree{"a.d/first": "f1", "a.d/last": "l1"}).sync()
		n.ship(tree{"a.d/first": "f2", "a.d/last": "l2"})
		d := n.newDisk()
		shape(d)
		var opened *os.File
		d.changed = func() {
			if data, _ := os.ReadFile(n.file("a.d/first")); opened == nil && string(data) == "f2" {
				opened, _ = os.OpenFile(n.file("a.d/first"), os.O_WRONLY|os.O_APPEND, 0)
				n.write(tree{"a.d/last": "mine"})
			}
		}
		n.mustWork(Run(context.Background(), d.on(n)))
		d.close()
		_, err := opened.WriteString(" and more")
		must(n.t, err)
		must(n.t, opened.Close())

		if notes := n.sync().Notes; len(notes) != 1 || !strings.Contains(notes[0], "undo 2") {
			n.t.Fatalf("notes: %q", notes)
		}
		n.mustWork(n.undo("2"))
		n.expect(n.sync(), "a.d/first", Keep)
		if got := n.installed(); got["a.d/first"] != "f2 and more" || got["a.d/last"] != "mine" {
			n.t.Fatalf("installed: %q", got)
		}
	}
}

func TestPruningSparesAFileThatIsStillOpen(t *testing.T) {
	for name, shape := range filesystems {
		for _, writes := range []bool{true, false} {
			n := newNode(at{t, name}, t.TempDir())
			n.ship(tree{h: "v0"}).sync()
			opened, err := os.OpenFile(n.file(h), os.O_WRONLY|os.O_APPEND, 0)
			must(t, err)
			d := n.newDisk()
			shape(d)
			for i := range keptChanges + pruneEvery {
				n.ship(tree{h: fmt.Sprint("v", i+1)})
				if i == 0 {
					n.mustWork(Run(context.Background(), d.on(n)))
				} else {
					n.mustWork(Run(context.Background(), n.Options))
				}
				if i == 0 && !writes {
					must(t, opened.Close())
				}
			}
			d.close()
			if writes {
				_, err = opened.WriteString(" and more")
				must(t, err)
				must(t, opened.Close())
				n.keepsAll([]string{"v0 and more"})
			} else if left, _ := filepath.Glob(n.file(".*")); len(left) > 0 || n.keeps("v0") {
				n.t.Fatalf("a file that was closed unchanged is never pruned: %q", left)
			}
		}
	}
}

func TestLateWriteIsKeptWhereTheKernelCannotTellWhoIsWriting(t *testing.T) {
	for _, twoFilesystems := range []bool{false, true} {
		n := newNode(at{t, fmt.Sprint("two filesystems: ", twoFilesystems)}, t.TempDir())
		n.ship(tree{h: "v0"}).sync()
		write := n.openAll()
		for i := range keptChanges + pruneEvery {
			n.ship(tree{h: fmt.Sprint("v", i+1)})
			d := n.newDisk()
			d.noLeases, d.twoFilesystems = true, twoFilesystems
			n.mustWork(Run(context.Background(), d.on(n)))
			d.close()
		}
		n.keepsAll(write())
	}
}

// A rename touches two names, and either may be saved at any instant. That is also
// so while it is rolled back, which an edit of another hook brings about.
func TestEditSavedWhileItsHookIsRenamedIsNeverLost(t *testing.T) {
	t.Parallel()
	for shapeName, shape := range filesystems {
		for _, c := range []struct {
			names     []string
			rollsBack bool
		}{{[]string{"a.d/old"}, true}, {[]string{"a.d/new"}, true}, {[]string{"a.d/old", "a.d/new"}, false}} {
			for k, reached := 0, true; reached; k++ {
				n := newNode(at{t, fmt.Sprintf("%s: %v at call %d", shapeName, c, k)}, t.TempDir())
				n.ship(tree{"a.d/old": "v1", "a.d/z": "z1"}).sync()
				n.write(tree{"a.d/old": "earlier edit"})
				n.ship(tree{"a.d/new": "v1", "a.d/z": "z2"}, renamedFrom("a.d/new", "a.d/old"))
				d := n.newDisk()
				shape(d)
				kept := []string{"earlier edit"}
				save := func(name string) {
					replaced := n.installed()[name]
					kept = append(slices.DeleteFunc(kept, func(text string) bool { return text == replaced }), "saved as "+name)
					n.write(tree{".swap": "saved as " + name})
					must(n.t, os.Rename(n.file(".swap"), n.file(name)))
				}
				d.fail = func(call int, _ string, _ bool) error {
					if c.rollsBack && exists(n.file("a.d/new")) && !slices.Contains(kept, "saved as a.d/z") {
						save("a.d/z")
					}
					for _, name := range c.names {
						if call == k {
							save(name)
						}
					}
					return nil
				}
				n.mustWork(Run(context.Background(), d.on(n)))
				d.close()
				reached = d.calls > k
				n.keepsAll(kept)
				must(t, os.RemoveAll(n.dir))
			}
		}
	}
}

// With no exchange, a kill leaves the new file under two names and the old one under a third.
func TestNoCopyIsLostToEditsInTheMiddleOfAnExchange(t *testing.T) {
	n := newNode(t, t.TempDir())
	n.ship(tree{h: "top\nmiddle\nend 1\n"}).sync()
	n.write(tree{h: "mine\nmiddle\nend 1\n"})
	n.ship(tree{h: "top\nmiddle\nend 2\n"}).Merge = true
	d := n.newDisk()
	d.noExchange = true
	d.fail = func(int, string, bool) error {
		if n.installed()[h] == "mine\nmiddle\nend 2\n" {
			return errKilled
		}
		return nil
	}
	_, err := Run(context.Background(), d.on(n))
	d.close()
	wantError(t, err, "killed")
	n.write(tree{h: "in place"})
	n.write(tree{".swap": "by rename"})
	must(t, os.Rename(n.file(".swap"), n.file(h)))
	for i := range keptChanges + pruneEvery {
		n.ship(tree{h: "v2", "a.d/other": fmt.Sprint(i)})
		n.mustWork(Run(context.Background(), n.Options))
	}
	n.keepsAll([]string{"mine\nmiddle\nend 1\n", "in place", "by rename"})
}

func TestFilesystemWithNoSafeWayToMoveAHookIsRefused(t *testing.T) {
	n := newNode(t, t.TempDir())
	n.ship(tree{h: "v1"}).sync()
	n.ship(tree{h: "v2"})
	d := n.newDisk()
	defer d.close()
	d.noExchange = true
	d.fail = func(_ int, op string, _ bool) error { return map[string]error{"link": syscall.EPERM}[op] }
	_, err := Run(context.Background(), d.on(n))
	wantError(t, err, "needs a hard link")
	n.holds(tree{h: "v1"})
}

func TestPruningSparesTheSecondFileOfASlot(t *testing.T) {
	n := newNode(t, t.TempDir())
	for i := range keptChanges + pruneEvery {
		n.ship(tree{h: fmt.Sprint("v", i)})
		n.mustWork(Run(context.Background(), n.Options))
		if i == 1 {
			writeTree(t, n.State, tree{entryFolder(2) + "/saved/0" + transaction.AsideSuffix: "caught between two saves"})
		}
	}
	n.keepsAll([]string{"caught between two saves"})
	if n.keeps("v1") {
		t.Error("nothing was pruned")
	}
}
