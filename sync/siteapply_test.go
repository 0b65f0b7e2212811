package sync

import (
	"context"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func applying(edits []Edit, force bool) func(context.Context, Options) (*Plan, error) {
	return func(ctx context.Context, o Options) (*Plan, error) { return ApplyEdits(ctx, o, edits, force) }
}

func (n *node) export() []Edit {
	n.t.Helper()
	edits, err := ReadEdits(context.Background(), n.Options)
	must(n.t, err)
	return edits
}

func sameEdits(a, b []Edit) bool {
	return slices.EqualFunc(a, b, func(a, b Edit) bool { return a.Path == b.Path && a.Difference == b.Difference })
}

// site is a model whose operator also exports the edits, and applies any earlier export.
type site struct {
	*model
	folders [][]Edit
}

func (s *site) Export(t *rapid.T) {
	s.Merge = false
	plan := s.sync()
	folder := s.export()
	if reported, known := plan.Edits(); !known || !sameEdits(reported, folder) {
		t.Fatalf("the node reports %+v, and exports %+v", reported, folder)
	}
	s.folders = append(s.folders, folder)
	if rapid.Bool().Draw(t, "and apply") {
		before := s.installed()
		s.mustWork(s.do(applying(folder, false)))
		s.holds(before)
	}
}

// wasExported reports whether any folder has had this text.
func (s *site) wasExported(content string) bool {
	hasText := func(e Edit) bool { return string(e.Text) == strings.TrimPrefix(content, "-x ") }
	return slices.ContainsFunc(slices.Concat(s.folders...), hasText)
}

func (s *site) Apply(t *rapid.T) {
	folder, force := rapid.SampledFrom(s.folders).Draw(t, "folder"), rapid.Bool().Draw(t, "force")
	s.Merge, s.touched = false, true
	if rapid.Bool().Draw(t, "sync first") {
		s.sync()
	}
	_, err := Recover(context.Background(), s.Options, func() error { return nil })
	must(t, err)
	before := s.installed()
	plan, err := s.do(applying(folder, force))
	if err != nil {
		wantError(t, err, "has not yet been renamed")
		return
	}
	for name, content := range before {
		if !force && strings.Contains(content, "operator") && !s.wasExported(content) && slices.Contains(modelPaths, name) && s.installed()[name] != content {
			t.Fatalf("the node's own edit of %s was replaced", name)
		}
	}
	written := stamps(t, s.dir)
	if again := s.mustWork(s.do(applying(folder, force))); again.IsChange() || stamps(t, s.dir) != written {
		t.Fatalf("after %+v\na second apply did %+v", plan.Items, again.Items)
	}

	// Unless it said otherwise, the node now has the folder's edits, and a sync keeps them.
	if len(plan.Notes) > 0 || slices.ContainsFunc(plan.Items, func(item Item) bool { return item.Differs }) {
		return
	}
	synced := s.sync()
	if reported, _ := synced.Edits(); !sameEdits(reported, folder) || !slices.Equal(synced.Conflicts(), plan.Conflicts()) {
		t.Fatalf("after applying %+v\nwith %+v\nthe node has %+v\nand %+v", folder, plan.Items, reported, synced.Items)
	}
}

func (s *site) CrashInApply(t *rapid.T) {
	s.touched = true
	d := s.newDisk()
	defer d.close()
	random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
	d.killAtWrite(random.IntN(60))
	_, _ = ApplyEdits(context.Background(), d.on(s.node), rapid.SampledFrom(s.folders).Draw(t, "folder"), true)
	d.cutPower(float64(random.IntN(3))/2, random)
}

func TestModelWithFoldersOfEdits(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"alone", "with overwrites"} {
		t.Run(name, rapid.MakeCheck(func(t *rapid.T) {
			dir, err := os.MkdirTemp("", "model")
			must(t, err)
			defer os.RemoveAll(dir)
			s := &site{&model{node: newNode(t, dir), mine: map[string]bool{}}, [][]Edit{nil}}
			defer func() {
				for _, r := range s.revisions {
					_ = r.tree.Close()
				}
			}()
			s.RestoreEdits = name == "with overwrites"
			s.Ship(t)
			actions := map[string]func(*rapid.T){
				"": s.Check, "ship": s.Ship, "revert": s.Revert, "sync": s.Sync, "edit": s.Edit, "delete": s.Delete, "chmod": s.Chmod,
				"resolve or undo": func(t *rapid.T) { _, _ = s.do(s.change(t)) },
				"export":          s.Export, "apply": s.Apply, "crash": s.CrashInApply,
			}
			if s.RestoreEdits {
				actions["overwrite"] = s.Overwrite
			}
			t.Repeat(actions)
			s.Sync(t)
			s.Check(t)
		}))
	}
}

func TestOverwrittenEditsAreExportedAndAppliedAllTheSame(t *testing.T) {
	n := operatedNode(t, t.TempDir(), true)
	want, folder := n.installed(), n.export()
	n.overwrite()
	if got := n.export(); !sameEdits(got, folder) || len(folder) != 4 {
		t.Errorf("exported %+v, and after the overwrite %+v", folder, got)
	}
	n.mustWork(n.do(applying(folder, false)))
	n.holds(want)
}

func TestAppliedCopyOfARetiredHookStays(t *testing.T) {
	n := newNode(t, t.TempDir())
	n.Earlier = map[string][]Copy{added: {fileOf([]byte("retired"), true)}}
	n.ship(tree{plain: "plain 1"}).sync()
	folder := []Edit{{Path: added, Difference: Difference{Sum: sumOf("retired")}, Text: []byte("retired")}}
	n.mustWork(n.do(applying(folder, false)))
	if plan := n.sync(); !slices.Equal(plan.Own, []string{added}) {
		t.Errorf("%+v", plan)
	}
	n.holds(tree{plain: "plain 1", added: "retired"})
}
