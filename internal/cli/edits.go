package cli

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hook-sync/hook-sync/hooks"
	"github.com/hook-sync/hook-sync/internal/edits"
	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/internal/hint"
	"github.com/hook-sync/hook-sync/internal/report"
	"github.com/hook-sync/hook-sync/sync"
)

func (a *app) editsCommand() *cobra.Command {
	return parent("edits", "Keep your edits in a folder, and put them on every node", a.editsExportCommand(), a.editsApplyCommand())
}

func (a *app) editsExportCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "export DIR",
		Short: "Write this node's edits into a folder",
		Long: `Use this to keep your edits in git, and after you have resolved a conflict.

Write DIR/edits.yaml, which lists each hook that you have changed, disabled,
deleted or added, and the texts as DIR/hooks/PATH. They replace an earlier export.
Other files in DIR stay. It changes nothing on the node.

Exit status: 0 done; 2 error.`,
		Example:           "  hook-sync edits export site-edits",
		Args:              arguments(1, 1),
		ValidArgsFunction: completeFolders,
		RunE: func(c *cobra.Command, args []string) error {
			return a.withHooks(c.Context(), func(o sync.Options) (err error) {
				if err := checkEditsFolder(args[0], o); err != nil {
					return err
				}
				r := exportReport{Header: report.NewHeader(false), dir: args[0]}
				if r.Hooks, err = sync.ReadEdits(c.Context(), o); err != nil {
					return err
				}
				if r.Changed, err = edits.Write(args[0], o.Hooks, r.Hooks); err != nil {
					return err
				}
				r.Digest = edits.Digest(r.Hooks)
				return a.print(r)
			})
		},
	}
}

// checkEditsFolder keeps the folder apart from the node's own. With /etc/NAME as
// the folder, its "hooks" would be the installed hooks.
func checkEditsFolder(dir string, o sync.Options) error {
	if dir == "" {
		return errors.New("the folder's name is empty")
	}
	texts := filepath.Join(files.Absolute(dir), "hooks")
	for _, ours := range []string{o.Hooks, o.State, o.Shipped.Dir} {
		if ours != "" && (files.Inside(texts, ours) || files.Inside(ours, texts)) {
			return hint.With(fmt.Errorf("cannot keep edits in %q: %q overlaps %q", dir, texts, ours), "give the edits a folder of their own")
		}
	}
	return nil
}

type exportReport struct {
	report.Header
	// Changed is about the folder.
	Changed bool        `json:"changed"`
	Digest  string      `json:"digest"`
	Hooks   []sync.Edit `json:"edits"`

	dir string
}

func (r exportReport) Text(page *report.Page) {
	var rows [][]string
	for _, e := range r.Hooks {
		rows = append(rows, []string{e.Path, describeEdit(e)})
	}
	page.Table([]string{"HOOK", "EDIT"}, rows)
	page.Gap()
	page.Line("%s in %s.", report.Count(len(r.Hooks), "edit"), r.dir)
}

func describeEdit(e sync.Edit) string {
	var words []string
	add := func(applies bool, word string) {
		if applies {
			words = append(words, word)
		}
	}
	add(e.BasedOn != hooks.Sum{}, "changed")
	add(e.BasedOn == hooks.Sum{} && e.Text != nil, "added")
	add(e.Disabled, "disabled")
	add(e.Enabled, "enabled")
	add(e.Deleted, "deleted")
	add(e.Private, "private")
	return strings.Join(words, ", ")
}

func (a *app) editsApplyCommand() *cobra.Command {
	var dryRun, force bool
	c := &cobra.Command{
		Use:   "apply DIR",
		Short: "Make this node's hooks match a folder of edits",
		Long: `Use this on every node, with a folder that "edits export" wrote.

Change, disable, delete and add hooks as the folder says. A hook that an earlier
apply changed, and that the folder no longer lists, goes back to the shipped copy
or is removed. It is one change, which "undo" reverses. It runs no hook.

An edit of the node's own that is not in the folder stays, unless --force is given.
It then moves to the history.

Exit status: 0 done, also with conflicts; 1 if a hook still differs from the
folder; 2 error, and nothing has changed.`,
		Example:           "  hook-sync edits apply site-edits --dry-run\n  hook-sync edits apply site-edits",
		Args:              arguments(1, 1),
		ValidArgsFunction: completeFolders,
		RunE: func(c *cobra.Command, args []string) error {
			return a.withHooks(c.Context(), func(o sync.Options) error {
				if err := checkEditsFolder(args[0], o); err != nil {
					return err
				}
				wanted, err := edits.Read(args[0])
				if err != nil {
					return err
				}
				// A sync of a snap that ships no hooks is a dry run, but it may have hooks of the operator's.
				o.DryRun = dryRun
				plan, err := sync.ApplyEdits(c.Context(), o, wanted, force)
				if err != nil {
					return err
				}
				if !dryRun {
					plan.Notes = append(plan.Notes, a.reportEdits(c)...)
				}
				a.warn(plan.Notes)
				r := applyReport{planReport{report.NewHeader(dryRun), plan.IsChange(), plan, a}, args[0], force}
				return a.printAndCheck(r, len(r.differing()) > 0)
			})
		},
	}
	c.Flags().BoolVar(&force, "force", false, "also replace this node's own edits")
	a.revisionFlag(c.Flags())
	dryRunFlag(c, &dryRun)
	return c
}

// reportEdits lets fleet see a change at once, also where no daemon runs. A package
// that has not had its first refresh has nothing to report yet.
func (a *app) reportEdits(c *cobra.Command) (warnings []string) {
	s, err := a.unattendedSettings()
	if err != nil {
		return []string{err.Error()}
	}
	if last, _ := sync.Last(c.Context(), s.SyncFolders(nil)); last.Never {
		return nil
	}
	return reportOnce(c.Context(), s, nil)
}

type applyReport struct {
	planReport
	dir    string
	forced bool
}

func (r applyReport) differing() []sync.Item {
	return slices.DeleteFunc(slices.Clone(r.Items), func(item sync.Item) bool { return !item.Differs })
}

func (r applyReport) Text(page *report.Page) {
	r.planReport.Text(page)
	if len(r.Conflicts()) > 0 && !r.app.preview {
		page.Line("Resolve a conflict on one node, and export the edits again for the others.")
	}
	differing := r.differing()
	if len(differing) == 0 {
		return
	}
	page.Line("This node differs from the folder in %s.", report.Count(len(differing), "hook"))
	if !r.forced && slices.ContainsFunc(differing, func(item sync.Item) bool { return item.Reason == sync.ReasonOwnEdit }) {
		page.Line("Replace its own edits, and save them in the history: %s", r.app.command("edits", "apply", hookArgument(r.dir), "--force"))
	}
}
