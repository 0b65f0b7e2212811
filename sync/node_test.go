package sync

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hook-sync/hook-sync/hooks"
	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/internal/hookfile"
)

// tree maps paths to content. The prefix "-x " marks a file that is not
// executable, and "-> " a link.
type tree map[string]string

// tb is what testing.T and rapid.T share.
type tb interface {
	Helper()
	Fatalf(format string, args ...any)
}

// node is a package, a hooks folder and a state folder below one folder.
type node struct {
	t   tb
	dir string
	Options
}

func newNode(t tb, dir string) *node {
	return &node{t: t, dir: dir, Options: Options{Hooks: filepath.Join(dir, "hooks"), State: filepath.Join(dir, "state"), open: openUnflushed}}
}

// openUnflushed spares the disk in tests that cut no power.
func openUnflushed(dir string) (files.FS, error) {
	fsys, err := files.Open(dir)
	if err != nil {
		return nil, err
	}
	return unflushed{fsys}, nil
}

type unflushed struct{ files.FS }

func (u unflushed) Sync(name string) error {
	_, err := u.Type(name)
	return err
}

func must(t tb, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

func writeTree(t tb, dir string, files tree) {
	t.Helper()
	must(t, os.MkdirAll(dir, 0o755))
	for name, content := range files {
		file := filepath.Join(dir, name)
		must(t, os.MkdirAll(filepath.Dir(file), 0o755))
		if target, ok := strings.CutPrefix(content, "-> "); ok {
			must(t, os.RemoveAll(file))
			must(t, os.Symlink(target, file))
			continue
		}
		content, disabled := strings.CutPrefix(content, "-x ")
		must(t, os.WriteFile(file, []byte(content), 0o644))
		must(t, os.Chmod(file, withExecute(0o644, !disabled)))
	}
}

func readTree(t tb, dir string) tree {
	t.Helper()
	files := tree{}
	err := filepath.WalkDir(dir+"/", func(file string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		name := strings.TrimPrefix(file, dir+"/")
		info, err := entry.Info()
		switch {
		case err != nil:
		case entry.Type() == fs.ModeSymlink:
			files[name], err = os.Readlink(file)
			files[name] = "-> " + files[name]
		case !entry.Type().IsRegular():
			files[name] = entry.Type().String()
		default:
			var data []byte
			data, err = os.ReadFile(file)
			if files[name] = string(data); info.Mode()&0o100 == 0 {
				files[name] = "-x " + files[name]
			}
		}
		return err
	})
	if !os.IsNotExist(err) {
		must(t, err)
	}
	return files
}

// stamps changes whenever anything below dir is written, renamed or removed.
func stamps(t tb, dir string) string {
	t.Helper()
	var all strings.Builder
	must(t, filepath.Walk(dir, func(file string, info fs.FileInfo, err error) error {
		if err == nil {
			fmt.Fprintln(&all, file, info.Mode(), info.Size(), info.ModTime().UnixNano())
		}
		return err
	}))
	return all.String()
}

// pack writes a shipped tree in a new folder below dir, and opens it.
func pack(t tb, dir string, files tree, amend ...func(*hooks.Manifest)) *hooks.Tree {
	t.Helper()
	dir, err := os.MkdirTemp(dir, "shipped")
	must(t, err)
	writeTree(t, dir, files)
	if len(amend) > 0 || len(files) == 0 {
		m, err := hooks.Generate(context.Background(), dir, hooks.GenerateOptions{})
		must(t, err)
		for _, a := range amend {
			a(&m)
		}
		data, err := m.Encode()
		must(t, err)
		must(t, os.WriteFile(filepath.Join(dir, hookfile.ManifestName), data, 0o644))
	}
	shipped, err := hooks.Open(dir)
	must(t, err)
	return shipped
}

func renamedFrom(name string, former ...string) func(*hooks.Manifest) {
	return func(m *hooks.Manifest) {
		hook := m.Hooks[name]
		hook.RenamedFrom = former
		m.Hooks[name] = hook
	}
}

func sumOf(content string) hooks.Sum { return fileOf([]byte(content), true).Sum }

func (n *node) ship(files tree, amend ...func(*hooks.Manifest)) *node {
	n.t.Helper()
	n.Shipped = pack(n.t, n.dir, files, amend...)
	return n
}

func (n *node) write(files tree)   { n.t.Helper(); writeTree(n.t, n.Hooks, files) }
func (n *node) remove(name string) { n.t.Helper(); must(n.t, os.RemoveAll(n.file(name))) }
func (n *node) installed() tree    { n.t.Helper(); return readTree(n.t, n.Hooks) }

func (n *node) file(name string) string { return filepath.Join(n.Hooks, name) }

func (n *node) holds(want tree) {
	n.t.Helper()
	if got := n.installed(); !maps.Equal(got, want) {
		n.t.Fatalf("installed:\n got %q\nwant %q", got, want)
	}
}

// do makes a change, after a dry run that must write nothing and give the same
// answer.
func (n *node) do(change func(context.Context, Options) (*Plan, error)) (*Plan, error) {
	n.t.Helper()
	dry := n.Options
	dry.DryRun = true
	before := stamps(n.t, n.dir)
	promised, dryErr := change(context.Background(), dry)
	if after := stamps(n.t, n.dir); after != before {
		n.t.Fatalf("a dry run wrote:\n%s\nbecame\n%s", before, after)
	}
	var promisedRuns []hooks.Entry
	if dryErr == nil {
		promisedRuns, _ = promised.Event("a")
	}
	plan, err := change(context.Background(), n.Options)
	if (err == nil) != (dryErr == nil) {
		n.t.Fatalf("the dry run gave %v, and the real one %v", dryErr, err)
	} else if err != nil {
		return nil, err
	}
	if !slices.Equal(plan.Items, promised.Items) {
		n.t.Fatalf("the dry run planned\n%+v\nand the real one\n%+v", promised.Items, plan.Items)
	}
	if runs, _ := hooks.List(n.Hooks, "a"); !slices.Equal(runs, promisedRuns) && !n.hasLinks() {
		n.t.Fatalf("the dry run would run\n%v\nand the real one\n%v", promisedRuns, runs)
	}
	return plan, nil
}

// hasLinks reports whether one hook's outcome may depend on another's.
func (n *node) hasLinks() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(n.installed())), func(content string) bool { return strings.HasPrefix(content, "-> ") })
}

// sync syncs, and checks that a second sync writes nothing.
func (n *node) sync() *Plan {
	n.t.Helper()
	plan, err := n.do(Run)
	must(n.t, err)
	before := stamps(n.t, n.dir)
	again, err := Run(context.Background(), n.Options)
	must(n.t, err)
	if again.Changes() > 0 || stamps(n.t, n.dir) != before {
		n.t.Fatalf("after\n%+v\na second sync wrote:\n%+v", plan.Items, again.Items)
	}
	return plan
}

func (n *node) resolve(how Resolution, names ...string) (*Plan, error) {
	n.t.Helper()
	return n.do(func(ctx context.Context, o Options) (*Plan, error) { return Resolve(ctx, o, how, names...) })
}

func (n *node) undo(id string) (*Plan, error) {
	n.t.Helper()
	return n.do(func(ctx context.Context, o Options) (*Plan, error) { return Undo(ctx, o, id) })
}

func (n *node) mustWork(p *Plan, err error) *Plan {
	n.t.Helper()
	must(n.t, err)
	return p
}

func (p *Plan) item(name string) Item {
	for _, item := range p.Items {
		if item.Path == name {
			return item
		}
	}
	return Item{}
}

func (n *node) expect(p *Plan, name string, want Action) {
	n.t.Helper()
	if got := p.item(name); got.Action != want {
		n.t.Fatalf("%s: got %q (%s), want %q", name, got.Action, got.Reason, want)
	}
}

// keeps reports whether content is installed or in the state folder.
func (n *node) keeps(content string) bool {
	for _, dir := range []string{n.Hooks, n.State} {
		for _, kept := range readTree(n.t, dir) {
			if strings.TrimPrefix(kept, "-x ") == strings.TrimPrefix(content, "-x ") {
				return true
			}
		}
	}
	return false
}

func wantError(t tb, err error, words ...string) {
	t.Helper()
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			t.Fatalf("got error %v, want one with %q", err, word)
		}
	}
}
