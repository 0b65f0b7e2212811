package sync

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/hook-sync/hook-sync/hooks"
	"github.com/hook-sync/hook-sync/sync/internal/transaction"
)

func init() {
	// Seeded, unless -rapid.seed says otherwise.
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
}

var modelPaths = []string{"a.d/1", "a.d/2", "a.d/3", "b.d/4"}

// model drives a node as a packager and an operator would. Every text that
// either writes is new, so it can be told who wrote what.
type model struct {
	*node
	revisions []revision
	current   int
	serial    int
	// mine is what the operator has written, and has not replaced or deleted.
	mine map[string]bool
	// touched is set once the installed hooks may differ from the shipped ones.
	touched bool
	// writers are files that a program has opened, and has yet to write to.
	writers []*os.File
}

type revision struct {
	files   tree
	renames map[string]string
	tree    *hooks.Tree
}

func (m *model) rewrite(t *rapid.T, content, author string) string {
	content, disabled := strings.CutPrefix(content, "-x ")
	lines := strings.SplitAfter(content, "\n")
	if m.serial++; len(lines) < 6 {
		lines = strings.SplitAfter(fmt.Sprintf("a%[1]d\nb%[1]d\nc%[1]d\nd%[1]d\ne%[1]d\n", m.serial), "\n")
	}
	lines[rapid.IntRange(0, 4).Draw(t, "line")] = fmt.Sprintf("%s %d\n", author, m.serial)
	return map[bool]string{true: "-x "}[disabled] + strings.Join(lines, "")
}

func flipped(content string) string {
	if content, disabled := strings.CutPrefix(content, "-x "); disabled {
		return content
	}
	return "-x " + content
}

func (m *model) Ship(t *rapid.T) {
	next := revision{files: tree{}, renames: map[string]string{}}
	if len(m.revisions) > 0 {
		next.files = maps.Clone(m.revisions[m.current].files)
	}
	for _, name := range modelPaths {
		content, has := next.files[name]
		switch how := rapid.IntRange(0, 6).Draw(t, name); {
		case how <= 1:
			next.files[name] = m.rewrite(t, content, "package")
		case how == 2 && has && next.renames[name] == "":
			delete(next.files, name)
		case how == 3 && has:
			next.files[name] = flipped(content)
		case how == 4 && has && next.renames[name] == "":
			if to := rapid.SampledFrom(modelPaths).Draw(t, "to"); next.files[to] == "" {
				next.files[to], next.renames[to] = content, name
				delete(next.files, name)
			}
		}
	}
	var amend []func(*hooks.Manifest)
	for to, from := range next.renames {
		amend = append(amend, renamedFrom(to, from))
	}
	next.tree = pack(t, m.dir, next.files, amend...)
	m.revisions = append(m.revisions, next)
	m.current, m.Shipped = len(m.revisions)-1, next.tree
}

func (m *model) Revert(t *rapid.T) {
	m.current = rapid.IntRange(0, len(m.revisions)-1).Draw(t, "revision")
	m.Shipped = m.revisions[m.current].tree
}

// operator replaces a hook, and with it whatever of their own it held.
func (m *model) operator(t *rapid.T, change func(content string) string) {
	name := rapid.SampledFrom(modelPaths).Draw(t, "hook")
	content := m.installed()[name]
	delete(m.mine, strings.TrimPrefix(content, "-x "))
	m.touched = true
	m.closeWriters(name)
	if content = change(content); content == gone {
		m.remove(name)
		return
	}
	m.write(tree{name: content})
	if strings.Contains(content, "operator") {
		m.mine[strings.TrimPrefix(content, "-x ")] = true
	}
}

func (m *model) Edit(t *rapid.T) {
	m.operator(t, func(content string) string { return m.rewrite(t, content, "operator") })
}

func (m *model) Delete(t *rapid.T) { m.operator(t, func(string) string { return gone }) }

func (m *model) Chmod(t *rapid.T) {
	m.operator(t, func(content string) string {
		if content == gone {
			return gone
		}
		return flipped(content)
	})
}

func (m *model) Open(*rapid.T) {
	for _, name := range modelPaths {
		if f, err := os.OpenFile(m.file(name), os.O_WRONLY|os.O_APPEND, 0); err == nil {
			m.writers = append(m.writers, f)
		}
	}
}

// Write adds a line through each open file, wherever that file is by now.
func (m *model) Write(t *rapid.T) {
	for _, f := range m.writers {
		read := func() string {
			data, err := os.ReadFile(fmt.Sprint("/proc/self/fd/", f.Fd()))
			must(t, err)
			return string(data)
		}
		delete(m.mine, read())
		m.serial++
		_, err := fmt.Fprintln(f, "operator", m.serial)
		must(t, err)
		m.mine[read()], m.touched = true, true
	}
	m.closeWriters("")
}

// closeWriters closes the files that are open on an installed hook, or all for "".
func (m *model) closeWriters(name string) {
	installed, _ := os.Stat(m.file(name))
	m.writers = slices.DeleteFunc(m.writers, func(f *os.File) bool {
		info, _ := f.Stat()
		return (name == "" || installed != nil && os.SameFile(info, installed)) && f.Close() == nil
	})
}

func operatorLines(files tree) (lines []string) {
	for name, content := range files {
		for line := range strings.Lines(strings.TrimPrefix(content, "-x ")) {
			if strings.HasPrefix(line, "operator") && !strings.HasPrefix(name, ".hook-sync-") {
				lines = append(lines, line)
			}
		}
	}
	slices.Sort(lines)
	return lines
}

func (m *model) Sync(t *rapid.T) {
	m.Merge = rapid.Bool().Draw(t, "merge")
	before := m.installed()
	interrupted := exists(m.State + "/" + transaction.JournalFolder)
	m.sync()
	// A sync leaves each of the operator's lines installed, and exactly as often.
	if was, is := operatorLines(before), operatorLines(m.installed()); !interrupted && !slices.Equal(was, is) {
		t.Fatalf("the operator's lines %q became %q", was, is)
	}
	if !m.touched {
		m.holds(m.revisions[m.current].files)
	}
}

// holds leaves out the replaced files, which may stay beside the events' folders.
func (m *model) holds(want tree) {
	got, want := m.installed(), maps.Clone(want)
	for _, files := range []tree{got, want} {
		maps.DeleteFunc(files, func(name, _ string) bool { return strings.HasPrefix(name, ".hook-sync-history-") })
	}
	if !maps.Equal(got, want) {
		m.t.Fatalf("installed:\n got %q\nwant %q", got, want)
	}
}

// change draws a resolve or an undo. Either may be refused.
func (m *model) change(t *rapid.T) func(context.Context, Options) (*Plan, error) {
	m.touched = true
	name, how := rapid.SampledFrom(modelPaths).Draw(t, "hook"), rapid.IntRange(0, 4).Draw(t, "how")
	id := map[bool]string{true: fmt.Sprint(rapid.IntRange(1, 5).Draw(t, "id"))}[how == 0]
	return func(ctx context.Context, o Options) (*Plan, error) {
		if how == 0 || how == 4 {
			return Undo(ctx, o, id)
		}
		return Resolve(ctx, o, Resolution(how), name)
	}
}

func (m *model) ResolveOrUndo(t *rapid.T) {
	plan, err := m.do(m.change(t))
	if err != nil {
		return
	}
	// The next sync leaves alone what was just resolved or undone.
	dry := m.Options
	dry.DryRun = true
	next := m.mustWork(Run(context.Background(), dry))
	for _, item := range plan.Items {
		if after := next.item(item.Path); item.Action.Changes() && after.Action.Changes() && after.From == "" {
			t.Fatalf("after %+v, a sync would %+v", item, after)
		}
	}
}

func (m *model) Crash(t *rapid.T) {
	change := Run
	if m.touched && rapid.Bool().Draw(t, "resolving") {
		change = m.change(t)
	}
	d := m.newDisk()
	defer d.close()
	d.noExchange, d.twoFilesystems = rapid.Bool().Draw(t, "no exchange"), rapid.Bool().Draw(t, "two filesystems")
	d.noLeases = rapid.Bool().Draw(t, "no leases")
	// rapid favours small numbers, and the writes that matter come late.
	random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
	d.killAtWrite(random.IntN(80))
	_, _ = change(context.Background(), d.on(m.node))
	if len(m.writers) == 0 { // No program outlives a power cut.
		d.cutPower(float64(random.IntN(3))/2, random)
	}
}

// Overwrite must change nothing, once a sync has followed it.
func (m *model) Overwrite(t *rapid.T) {
	m.sync()
	before := m.installed()
	m.overwrite()
	if rapid.Bool().Draw(t, "watched") {
		m.watch()
	}
	m.sync()
	m.holds(before)
}

// Configure overwrites the hooks one by one, beside a daemon that may be killed and
// an operator who may go on working. Unless that happens, it must change nothing.
func (m *model) Configure(t *rapid.T) {
	m.sync()
	if m.OtherWriter == nil {
		m.OtherWriter = &fakeWriter{}
	}
	n, before, undisturbed := snapNode{m.node, m.OtherWriter.(*fakeWriter)}, m.installed(), true
	meanwhile := func() {
		switch rapid.IntRange(0, 4).Draw(t, "meanwhile") {
		case 1:
			m.watch()
		case 2:
			d := m.newDisk()
			defer d.close()
			d.killAtWrite(rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0)).IntN(60))
			_, _ = Watch(context.Background(), d.on(m.node))
		case 3:
			m.watch()
			rapid.SampledFrom([]func(*rapid.T){m.Edit, m.Delete, m.Chmod}).Draw(t, "operator")(t)
			m.watch()
			undisturbed = false
		}
		m.Check(t)
	}
	n.startConfigure()
	files := m.revisions[m.current].files
	for _, name := range slices.Sorted(maps.Keys(files)) {
		m.copyIn(tree{name: files[name]})
		meanwhile()
	}
	must(t, os.MkdirAll(m.Hooks, 0o755))
	n.endConfigure()
	meanwhile()
	if m.sync(); undisturbed {
		m.holds(before)
	}
}

func (m *model) Check(t *rapid.T) {
	for content := range m.mine {
		if !m.keeps(content) {
			t.Fatalf("the operator's %q is gone", content)
		}
	}
	for name := range m.installed() {
		if !slices.Contains(modelPaths, name) && !strings.HasPrefix(name, ".hook-sync-") {
			t.Fatalf("%s is no hook", name)
		}
	}
}

// Besides the checks here, node.do compares each dry run with the real one, and
// node.sync sees that a second sync writes nothing.
func TestModel(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"untouched", "with an operator", "with overwrites"} {
		t.Run(name, rapid.MakeCheck(func(t *rapid.T) {
			dir, err := os.MkdirTemp("", "model")
			must(t, err)
			defer os.RemoveAll(dir)
			m := &model{node: newNode(t, dir), mine: map[string]bool{}}
			defer func() {
				for _, r := range m.revisions {
					_ = r.tree.Close()
				}
			}()
			m.RestoreEdits = name == "with overwrites"
			m.Ship(t)
			actions := map[string]func(*rapid.T){"": m.Check, "ship": m.Ship, "revert": m.Revert, "sync": m.Sync, "crash": m.Crash}
			if name != "untouched" {
				maps.Copy(actions, map[string]func(*rapid.T){
					"edit": m.Edit, "delete": m.Delete, "chmod": m.Chmod, "resolve or undo": m.ResolveOrUndo,
					"upgrade": func(t *rapid.T) { m.Ship(t); m.Sync(t) },
				})
			}
			switch name {
			case "with an operator":
				actions["open"], actions["write"] = m.Open, m.Write
			case "with overwrites":
				actions["overwrite"], actions["configure"] = m.Overwrite, m.Configure
			}
			t.Repeat(actions)
			m.Sync(t)
			m.Write(t)
			m.Check(t)
		}))
	}
}
