package cli

import (
	"context"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/hook-sync/hook-sync/internal/report"
	"github.com/hook-sync/hook-sync/sync"
)

func (a *app) historyCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "history [ID]",
		Short: "Show what each change did",
		Long: `Use this to see what an upgrade did, or to find the ID of a change to undo.

List the changes that were made to the hooks, the oldest first. With an ID, show
that change in full, and where the files that it replaced are saved.

At least the last 20 changes are kept, and any older one that has the only copy
of an edit.

Exit status: 0 done; 2 error.`,
		Example:           "  hook-sync history\n  hook-sync history 2",
		Args:              arguments(0, 1),
		ValidArgsFunction: a.completeIDs,
		RunE: func(c *cobra.Command, args []string) error {
			entries, err := a.history(c.Context(), append(args, "")[0])
			if err != nil {
				return err
			}
			return a.print(historyReport{report.NewHeader(false), entries, a, len(args) == 1})
		},
	}
}

func (a *app) history(ctx context.Context, id string) ([]sync.Entry, error) {
	s, err := a.settings()
	if err != nil {
		return nil, err
	}
	return sync.History(ctx, s.SyncFolders(a.waiting), id)
}

func (a *app) undoCommand() *cobra.Command {
	var dryRun bool
	c := &cobra.Command{
		Use:   "undo [ID]",
		Short: "Undo a change to the hooks",
		Long: `Use this when an update broke a hook, or to bring back a replaced edit.

Undo the change with that ID, or the last one. A hook that was edited since is
kept as it is. No sync repeats the change until the package changes that hook
again. An undo is a change too, so it can be undone.

Exit status: 0 done; 2 error, or nothing could be undone.`,
		Example:           "  hook-sync undo --dry-run\n  hook-sync undo 2",
		Args:              arguments(0, 1),
		ValidArgsFunction: a.completeIDs,
		RunE: func(c *cobra.Command, args []string) error {
			return a.changeHooks(c.Context(), dryRun, func(o sync.Options) (*sync.Plan, error) {
				return sync.Undo(c.Context(), o, append(args, "")[0])
			})
		},
	}
	a.revisionFlag(c.Flags())
	dryRunFlag(c, &dryRun)
	return c
}

type historyReport struct {
	report.Header
	History []sync.Entry `json:"history"`
	app     *app
	inFull  bool
}

func (r historyReport) Text(page *report.Page) {
	if len(r.History) == 0 {
		page.Line("The history is empty.")
		return
	}
	var rows [][]string
	for _, e := range r.History {
		rows = append(rows, r.rows(e)...)
	}
	page.Table([]string{"ID", "TIME (UTC)", "COMMAND", "ACTION", "HOOK"}, rows)
	page.Gap()
	last := r.History[len(r.History)-1]
	if r.inFull {
		for _, past := range last.Hooks {
			page.Line("%s: %s", past.Path, past.Reason)
			if past.Saved != "" {
				page.Line("  saved as %s", past.Saved)
			}
		}
		page.Gap()
	}
	page.Line("Undo a change: %s", r.app.command("undo", strconv.Itoa(int(last.ID))))
}

func (r historyReport) rows(e sync.Entry) (rows [][]string) {
	const most = 10
	lead := []string{strconv.Itoa(int(e.ID)), e.Time.Format("2006-01-02 15:04"), string(e.Command)}
	if e.Problem != "" {
		return [][]string{{lead[0], "", "", "", e.Problem}}
	} else if e.Undoes != 0 {
		lead[2] += " " + strconv.Itoa(int(e.Undoes))
	}
	for i, past := range e.Hooks {
		if i == most && !r.inFull {
			return append(rows, append(lead, "", "and "+strconv.Itoa(len(e.Hooks)-most)+" more"))
		}
		if past.Edit {
			past.Path += " (edit saved)"
		}
		rows, lead = append(rows, append(lead, string(past.Action), past.Path)), []string{"", "", ""}
	}
	return rows
}
