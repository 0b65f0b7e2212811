package sync

import (
	"os"
	"strings"
	"testing"

	"github.com/hook-sync/hook-sync/hooks"
)

const (
	h      = "a.d/h"
	gone   = ""
	folder = "a folder"
	asIs   = "as it is"
)

func only(name, content string) tree {
	if content == gone {
		return tree{}
	}
	return tree{name: content}
}

func labelled(v string) func(*hooks.Manifest) { return func(m *hooks.Manifest) { m.Version = v } }

// operate does to the hook h what an operator might.
func (n *node) operate(content string) {
	const name = h
	n.t.Helper()
	if content == asIs {
		return
	}
	n.remove(name)
	if content == folder {
		n.write(tree{name + "/inside": "mine"})
	} else {
		n.write(only(name, content))
	}
}

// Each row runs as an upgrade, and as a revert to a revision that was synced before.
func TestSyncRules(t *testing.T) {
	for name, row := range map[string]struct {
		recorded, operator, shipped string
		action                      Action
		want                        string
	}{
		"absent, no record":          {gone, asIs, "new", Install, "new"},
		"equals shipped":             {"old", "new", "new", None, "new"},
		"equals shipped, no record":  {gone, "new", "new", None, "new"},
		"nothing changed":            {"old", asIs, "old", None, "old"},
		"equals recorded, changed":   {"old", asIs, "new", Update, "new"},
		"equals recorded, gone":      {"old", asIs, gone, Remove, gone},
		"unknown content, shipped":   {gone, "mine", "new", Conflict, "mine"},
		"unknown content, an addon":  {gone, "mine", gone, unlisted, "mine"},
		"edited":                     {"old", "mine", "old", Keep, "mine"},
		"only line ends edited":      {"old\n", "old\r\n", "new\n", Conflict, "old\r\n"},
		"deleted":                    {"old", gone, "old", Keep, gone},
		"a link":                     {"old", "-> /nowhere", "old", Keep, "-> /nowhere"},
		"a folder":                   {"old", folder, "old", Keep, folder},
		"edited, changed":            {"old", "mine", "new", Conflict, "mine"},
		"a link, changed":            {"old", "-> /nowhere", "new", Conflict, "-> /nowhere"},
		"a folder, changed":          {"old", folder, "new", Conflict, folder},
		"deleted, changed":           {"old", gone, "new", Keep, gone},
		"edited, gone":               {"old", "mine", gone, Keep, "mine"},
		"a link, gone":               {"old", "-> /nowhere", gone, Keep, "-> /nowhere"},
		"deleted, gone":              {"old", gone, gone, None, gone},
		"disabled":                   {"old", "-x old", "old", Keep, "-x old"},
		"disabled, changed":          {"old", "-x old", "new", Update, "-x new"},
		"disabled, gone":             {"old", "-x old", gone, Remove, gone},
		"enabled here, changed":      {"-x old", "old", "-x new", Update, "new"},
		"package enables":            {"-x old", asIs, "old", Update, "old"},
		"package disables":           {"old", asIs, "-x new", Update, "-x new"},
		"package disables an edit":   {"old", "mine", "-x old", Update, "-x mine"},
		"both disable":               {"old", "-x old", "-x old", None, "-x old"},
		"a conflict keeps its mode":  {"old", "mine", "-x new", Conflict, "mine"},
		"a link to the shipped copy": {"old", "-> ../other", "new", Conflict, "-> ../other"},
	} {
		for _, want := range []Direction{Upgrade, Downgrade} {
			t.Run(name+"/"+string(want), func(t *testing.T) {
				n := newNode(t, t.TempDir())
				from, to := "1.31.0", "1.32.0"
				if want == Downgrade {
					from, to = to, from
					if row.recorded != gone {
						n.ship(only(h, row.shipped), labelled(to)).sync()
					}
				}
				n.ship(only(h, row.recorded), labelled(from)).sync()
				n.operate(row.operator)
				plan := n.ship(only(h, row.shipped), labelled(to)).sync()

				n.expect(plan, h, row.action)
				if row.want == folder {
					n.holds(tree{h + "/inside": "mine"})
				} else {
					n.holds(only(h, row.want))
				}
				if plan.Direction != want {
					t.Errorf("direction %q", plan.Direction)
				}
				if again := n.sync().item(h); again.Conflict != (row.action == Conflict) {
					t.Errorf("the next run reports %+v", again)
				}
			})
		}
	}
}

func TestEqualContentIsRecorded(t *testing.T) {
	n := newNode(t, t.TempDir())
	n.write(tree{h: "v1"})
	n.ship(tree{h: "v1"}).sync()
	n.expect(n.ship(tree{h: "v2"}).sync(), h, Update)
}

func TestKeptHooksWarnWhenThePackageMovesOn(t *testing.T) {
	n := newNode(t, t.TempDir())
	n.ship(tree{"a.d/deleted": "v1", "a.d/retired": "v1", "a.d/edited": "v1"}).sync()
	n.remove("a.d/deleted")
	n.write(tree{"a.d/retired": "mine", "a.d/edited": "mine"})
	plan := n.ship(tree{"a.d/deleted": "v2", "a.d/edited": "v1"}).sync()
	if !plan.item("a.d/deleted").Warning || !plan.item("a.d/retired").Warning || plan.item("a.d/edited").Warning || plan.NeedsAttention() {
		t.Errorf("%+v", plan.Items)
	}
	// From now on it is the operator's, even if it becomes the old copy again.
	n.write(tree{"a.d/retired": "v1"})
	n.expect(n.sync(), "a.d/retired", unlisted)
}

func TestRevertRemembersWhatTheOperatorDidToARetiredHook(t *testing.T) {
	for operator, want := range map[string]string{asIs: "v1", "mine": "mine", gone: gone, "-x v1": "-x v1"} {
		n := newNode(t, t.TempDir())
		n.ship(tree{h: "v1"}).sync()
		n.operate(operator)
		n.ship(tree{}).sync()
		if plan := n.ship(tree{h: "v1"}).sync(); plan.item(h).Conflict {
			t.Errorf("%q: %+v", operator, plan.Items)
		}
		n.holds(only(h, want))
	}
}

func TestEarlierCopiesCountOnlyWithNoRecord(t *testing.T) {
	past := func(m *hooks.Manifest) {
		m.Hooks[h] = hooks.Hook{Sum: m.Hooks[h].Sum, Executable: true, Previous: []hooks.Sum{sumOf("v1")}}
		m.Retired = map[string][]hooks.Sum{"a.d/retired": {sumOf("r1")}, "a.d/edited": {sumOf("e1")}}
	}
	n := newNode(t, t.TempDir())
	n.Earlier = map[string][]Copy{"a.d/listed": {{Kind: File, Sum: sumOf("l1"), Executable: false}}}
	old := tree{h: "-x v1", "a.d/retired": "r1", "a.d/edited": "mine", "a.d/addon": "addon", "a.d/listed": "-x l1"}
	n.write(old)
	plan := n.ship(tree{h: "v2", "a.d/listed": "l2"}, past).sync()
	n.expect(plan, h, Update)
	n.expect(plan, "a.d/retired", Remove)
	n.expect(plan, "a.d/edited", Keep)
	n.holds(tree{h: "-x v2", "a.d/edited": "mine", "a.d/addon": "addon", "a.d/listed": "l2"})

	n.write(old)
	n.sync()
	n.holds(old)
}

func TestRenameCarriesWhatTheOperatorDid(t *testing.T) {
	const to = "b.d/new"
	for name, row := range map[string]struct {
		operator, shipped, want string
		declared, conflict      bool
	}{
		"untouched":          {asIs, "v1", "v1", false, false},
		"edited":             {"mine", "v1", "mine", false, false},
		"deleted":            {gone, "v1", gone, false, false},
		"disabled":           {"-x v1", "v1", "-x v1", false, false},
		"a link":             {"-> /opt/mine", "v1", "-> /opt/mine", false, false},
		"changed":            {asIs, "v2", "v2", true, false},
		"disabled, changed":  {"-x v1", "v2", "-x v2", true, false},
		"deleted, changed":   {gone, "v2", gone, true, false},
		"edited and changed": {"mine", "v2", "mine", true, true},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNode(t, t.TempDir())
			n.ship(tree{h: "v1"}).sync()
			n.operate(row.operator)
			before := n.installed()
			var amend []func(*hooks.Manifest)
			if row.declared {
				amend = append(amend, renamedFrom(to, h))
			}
			if got := n.ship(tree{to: row.shipped}, amend...).sync().item(to); got.Action != Rename || got.From != h || got.Conflict != row.conflict {
				t.Errorf("%+v", got)
			}
			n.holds(only(to, row.want))

			// The old revision's manifest knows of no rename.
			if got := n.ship(tree{h: "v1"}).sync().item(h); got.Action != Rename || got.Conflict {
				t.Errorf("revert: %+v", got)
			}
			n.holds(before)
		})
	}
}

func TestAmbiguousChecksumsAreNoRename(t *testing.T) {
	n := newNode(t, t.TempDir())
	n.ship(tree{h: "same"}).sync()
	n.write(tree{h: "mine"})
	n.ship(tree{"a.d/x": "same", "a.d/y": "same"}).sync()
	n.holds(tree{h: "mine", "a.d/x": "same", "a.d/y": "same"})
}

func TestRevertAcrossTwoRenames(t *testing.T) {
	n := newNode(t, t.TempDir())
	n.ship(tree{"a.d/1": "v1"}).sync()
	n.write(tree{"a.d/1": "-x v1"})
	n.ship(tree{"a.d/2": "v2"}, renamedFrom("a.d/2", "a.d/1")).sync()
	n.ship(tree{"a.d/3": "v3"}, renamedFrom("a.d/3", "a.d/2")).sync()
	n.ship(tree{"a.d/1": "v1"}).sync()
	n.holds(tree{"a.d/1": "-x v1"})
}

func TestDeclaredRenameWithNoRecord(t *testing.T) {
	for installed, want := range map[string]string{"v1": "v2", "-x v1": "-x v2", "mine": "mine"} {
		n := newNode(t, t.TempDir())
		n.write(tree{h: installed})
		n.ship(tree{"a.d/new": "v2"}, func(m *hooks.Manifest) {
			m.Hooks["a.d/new"] = hooks.Hook{Sum: sumOf("v2"), Executable: true, Previous: []hooks.Sum{sumOf("v1")}, RenamedFrom: []string{h}}
		}).sync()
		n.holds(tree{"a.d/new": want})
	}
}

func TestRenameNeverOverwritesTheNewName(t *testing.T) {
	n := newNode(t, t.TempDir())
	n.ship(tree{h: "v1"}).sync()
	n.write(tree{h: "mine", "a.d/new": "also mine"})
	got := n.ship(tree{"a.d/new": "v1"}).sync().item("a.d/new")
	n.holds(tree{h: "mine", "a.d/new": "also mine"})
	if !got.Conflict || !strings.Contains(got.Reason, h) {
		t.Errorf("%+v", got)
	}
}

func TestPackageTurnsAFileIntoAFolderAndBack(t *testing.T) {
	n := newNode(t, t.TempDir())
	for _, files := range []tree{{"lib": "a file"}, {"lib/x": "x", "lib/deep/y": "y"}, {"lib": "a file"}} {
		n.ship(files).sync()
		n.holds(files)
	}
}

func TestHooksFolderThatIsGoneIsInstalledAfresh(t *testing.T) {
	n := newNode(t, t.TempDir())
	n.ship(tree{h: "v1"}).sync()
	must(t, os.RemoveAll(n.Hooks))
	if plan := n.sync(); len(plan.Notes) != 1 || !strings.Contains(plan.Notes[0], "installed again") {
		t.Errorf("notes: %q", plan.Notes)
	}
	n.holds(tree{h: "v1"})
}

func TestVersionsOnlyLabel(t *testing.T) {
	for _, row := range []struct {
		from, to string
		want     Direction
	}{
		{"1.9.0", "1.10.0", Upgrade}, {"v1.32.0\n", "1.31", Downgrade}, {"7", "12", Upgrade},
		{"x1", "x2", ""}, {"1:2.3-1", "1:2.4-1", ""}, {"1.0+k3s1", "1.0+k3s2", ""}, {"", "1", ""},
	} {
		n := newNode(t, t.TempDir())
		n.Revision = row.from
		n.ship(tree{h: "old"}).sync()
		n.Revision = row.to
		if got := n.ship(tree{h: "new"}).sync().Direction; got != row.want {
			t.Errorf("%q to %q: %q", row.from, row.to, got)
		}
		n.holds(tree{h: "new"})
	}
}

func TestRenameIsSeenThoughTheRecordLags(t *testing.T) {
	for _, row := range []struct{ recorded, operator string }{{"v1", "mine"}, {"v1", gone}, {gone, "mine"}} {
		n := newNode(t, t.TempDir())
		n.ship(only(h, row.recorded)).sync()
		n.operate(row.operator)
		n.ship(tree{h: "v2"}).sync()
		if item := n.ship(tree{"a.d/new": "v2"}).sync().item("a.d/new"); item.Action != Rename || item.Conflict != (row.operator != gone) {
			t.Errorf("%+v: %+v", row, item)
		}
		n.holds(only("a.d/new", row.operator))
	}
}

func TestDowngradeReversesARenameThatThisNodeNeverMade(t *testing.T) {
	n := newNode(t, t.TempDir())
	n.ship(tree{"a.d/new": "v2"}, renamedFrom("a.d/new", h)).sync()
	n.write(tree{"a.d/new": "-x v2"})
	n.ship(tree{h: "v1"}).sync()
	n.holds(tree{h: "-x v1"})
}

func TestRenameFromANameThatIsStillShippedWarns(t *testing.T) {
	n := newNode(t, t.TempDir())
	n.ship(tree{h: "v1"}).sync()
	if item := n.ship(tree{h: "another", "a.d/new": "v1"}, renamedFrom("a.d/new", h)).sync().item("a.d/new"); !item.Warning {
		t.Errorf("%+v", item)
	}
}
