package sync

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"syscall"
	"testing"

	"github.com/hook-sync/hook-sync/internal/stored"
	"github.com/hook-sync/hook-sync/sync/internal/transaction"
)

func TestDamagedStateIsSetAsideAndOverwritesNoEdit(t *testing.T) {
	write := func(content func(good string) string) func(string) error {
		return func(file string) error {
			good, _ := os.ReadFile(file)
			return os.WriteFile(file, []byte(content(string(good))), 0o644)
		}
	}
	for name, damage := range map[string]func(file string) error{
		"empty":       write(func(string) string { return "" }),
		"truncated":   write(func(good string) string { return good[:len(good)/2] }),
		"zeroed":      write(func(good string) string { return strings.Repeat("\x00", len(good)) }),
		"null":        write(func(string) string { return "null" }),
		"no hooks":    write(func(string) string { return `{"schema": 1}` }),
		"bad sum":     write(func(good string) string { return strings.Replace(good, `"sha256": "`, `"sha256": "z`, 1) }),
		"path out":    write(func(good string) string { return strings.Replace(good, h, "../victim", 1) }),
		"a FIFO":      func(file string) error { return errors.Join(os.Remove(file), syscall.Mkfifo(file, 0o644)) },
		"a folder":    func(file string) error { return errors.Join(os.Remove(file), os.Mkdir(file, 0o755)) },
		"a link loop": func(file string) error { return errors.Join(os.Remove(file), os.Symlink(stateFile, file)) },
	} {
		t.Run(name, func(t *testing.T) {
			n := newNode(t, t.TempDir())
			writeTree(t, n.dir, tree{"victim": "v1"})
			n.ship(tree{h: "v1", "a.d/same": "same"}).sync()
			n.write(tree{h: "mine"})
			must(t, damage(filepath.Join(n.State, stateFile)))

			plan := n.ship(tree{h: "v2", "a.d/same": "same", "a.d/new": "new"}).sync()
			n.expect(plan, h, Conflict)
			n.expect(plan, "a.d/new", Conflict)
			n.holds(tree{h: "mine", "a.d/same": "same"})
			aside, _ := filepath.Glob(filepath.Join(n.State, stateFile+".damaged-*"))
			if len(aside) != 1 || len(plan.Notes) != 1 || !strings.Contains(plan.Notes[0], aside[0]) || !exists(n.dir+"/victim") {
				t.Errorf("set aside %q, notes %q", aside, plan.Notes)
			}
		})
	}
}

func TestNewerStateIsNeverRewritten(t *testing.T) {
	for _, name := range []string{stateFile, transaction.JournalFile} {
		n := newNode(t, t.TempDir())
		n.ship(tree{h: "v1"}).sync()
		writeTree(t, n.State, tree{name: `-x {"schema": 2, "hooks": "of another shape"}`})
		n.ship(tree{h: "v2"})
		before := stamps(t, n.dir)
		_, syncErr := n.do(Run)
		_, undoErr := n.undo("")
		if !errors.Is(syncErr, ErrNewerState) || !errors.Is(undoErr, ErrNewerState) || stamps(t, n.dir) != before {
			t.Errorf("%s: %v, %v", name, syncErr, undoErr)
		}
	}
}

func TestFilesOfALostJournalAreSetAside(t *testing.T) {
	for _, journal := range []tree{{}, {transaction.JournalFile: "garbled"}} {
		n := newNode(t, t.TempDir())
		n.ship(tree{h: "v1"}).sync()
		n.write(tree{transaction.StagingFolder + "/0": "the only copy"})
		writeTree(t, n.State, journal)
		if notes := n.sync().Notes; len(notes) != 1 || !n.keeps("the only copy") {
			t.Errorf("notes: %q", notes)
		}
		n.holds(tree{h: "v1"})
	}
}

// testdata/schema1 is a node as schema 1 stores it, killed halfway through an
// upgrade. It is never regenerated: every later release has to open it.
func TestSchema1Opens(t *testing.T) {
	n := newNode(t, t.TempDir())
	must(t, os.CopyFS(n.dir, os.DirFS("testdata/schema1")))
	entries, err := History(context.Background(), n.Options, "")
	must(t, err)
	var commands []Command
	for _, e := range entries {
		commands = append(commands, e.Command)
	}
	if want := []Command{Syncing, Syncing, Resolving, Syncing, Undoing, Overwriting}; !reflect.DeepEqual(commands, want) {
		t.Errorf("history: %v", commands)
	}

	// The journal is rolled back, the undo lasts, the retired record remembers the
	// execute bit, the rename goes backwards, and the base of the merge is there.
	n.Merge = true
	n.ship(tree{"a.d/held": "held 3", "a.d/retired": "retired", "a.d/before": "renamed 1", "a.d/edited": "top\nmiddle\nend 4\n", "a.d/taken": "taken 2", "a.d/journalled": "journalled 1"}).sync()
	n.mustWork(n.undo("6"))
	n.holds(tree{"a.d/held": "held 1", "a.d/retired": "-x retired", "a.d/before": "renamed 1", "a.d/edited": "mine\nmiddle\nend 4\n", "a.d/taken": "overwritten", "a.d/journalled": "journalled 1"})
}

func FuzzState(f *testing.F) {
	for _, name := range []string{stateFile, transaction.JournalFile, "history/2/change.json"} {
		data, err := os.ReadFile("testdata/schema1/state/" + name)
		must(f, err)
		f.Add(data)
	}
	f.Add([]byte(`{"schema":1,"id":1,"hooks":[{"path":"\"\\xff\"","aliases":["../x"]}]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, pair := range [][2]stored.File{{new(storedState), new(storedState)}, {new(change), new(change)}} {
			if err := stored.Decode(data, pair[0]); errors.Is(err, stored.ErrDamaged) || errors.Is(err, stored.ErrNewer) {
				continue
			} else if err != nil {
				t.Fatal(err)
			}
			first, err := stored.Encode(pair[0])
			must(t, err)
			must(t, stored.Decode(first, pair[1]))
			if second, _ := stored.Encode(pair[1]); string(first) != string(second) {
				t.Fatalf("%s\nbecame\n%s", first, second)
			}
		}
	})
}

func TestDamageIsReportedEvenAfterACommandThatFailed(t *testing.T) {
	n := newNode(t, t.TempDir())
	n.ship(tree{h: "v1"}).sync()
	writeTree(t, n.State, tree{stateFile: "junk"})
	_, err := n.undo("99")
	wantError(t, err, "no history entry")
	if notes := n.sync().Notes; len(notes) != 1 {
		t.Errorf("%q", notes)
	}
}

func TestStateServesOneHooksFolder(t *testing.T) {
	n := newNode(t, t.TempDir())
	n.ship(tree{h: "v1"}).sync()
	first := n.Hooks
	n.Hooks += "-second"
	_, err := n.ship(tree{h: "v2"}).do(Run)
	wantError(t, err, "belongs to the hooks in")

	must(t, os.Rename(first, n.Hooks))
	n.expect(n.sync(), h, Update)
}
