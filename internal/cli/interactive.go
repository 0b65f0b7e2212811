package cli

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"

	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/internal/hint"
	"github.com/hook-sync/hook-sync/internal/hookfile"
	"github.com/hook-sync/hook-sync/internal/report"
	"github.com/hook-sync/hook-sync/sync"
)

const choices = `  k  keep your copy
  t  take the shipped copy; yours goes to the history
  m  merge the two, if the changes do not overlap
  e  merge the two in your editor
  d  show the diff again
  s  skip: leave it as it is (default)
`

// canAsk reports whether a person is there to answer a question.
func (a *app) canAsk() bool { return isTerminal(a.stdin) && isTerminal(a.stderr) }

// promptResolver returns the resolver that shows the diff and asks. Without a terminal
// it never waits.
func (a *app) promptResolver() resolver {
	answers := bufio.NewReader(a.stdin)
	return func(ctx context.Context, o sync.Options, c sync.Comparison) (*sync.Plan, error) {
		if !a.canAsk() {
			return nil, hint.Mark(errChooseAnother, errors.New("cannot ask what to do, because there is no terminal"))
		}
		unchanged := &sync.Plan{Items: []sync.Item{c.Item}}
		text := unifiedDiff(c)
		if text == "" {
			return unchanged, nil
		}
		if c.Action.Changes() {
			unchanged.Items[0].Action, unchanged.Items[0].Reason = sync.Keep, "skipped"
		}
		for answer := "d"; ; {
			var plan *sync.Plan
			var err error
			switch answer {
			case "k", "keep":
				return sync.Resolve(ctx, o, sync.KeepEdit, c.Path)
			case "t", "take", "take-default":
				return sync.Resolve(ctx, o, sync.TakeDefault, c.Path)
			case "m", "merge":
				plan, err = sync.Resolve(ctx, o, sync.MergeEdit, c.Path)
			case "e", "edit":
				plan, err = a.edit(ctx, o, c)
			case "d", "diff":
				err = a.writeDiff(a.stderr, text)
			case "", "s", "skip":
				return unchanged, nil
			}
			if plan != nil {
				return plan, nil
			} else if err != nil {
				a.say("%v", err)
			}
			fmt.Fprintf(a.stderr, "\n%s: %s\n%sWhich? [k/t/m/e/d/S] ", report.Safe(c.Path), report.Safe(c.Reason), choices)
			if answer, err = readAnswer(ctx, answers); err != nil {
				fmt.Fprintln(a.stderr)
				return nil, fmt.Errorf("%q is left as it is: %w", c.Path, err)
			}
		}
	}
}

// readAnswer reads a line, or gives up on Ctrl-C.
func readAnswer(ctx context.Context, answers *bufio.Reader) (string, error) {
	lines := make(chan string, 1)
	go func() {
		defer close(lines)
		if line, err := answers.ReadString('\n'); err == nil {
			lines <- line
		}
	}()
	select {
	case line, ok := <-lines:
		if !ok {
			return "", errors.New("no answer was given")
		}
		return strings.ToLower(strings.TrimSpace(line)), nil
	case <-ctx.Done():
		return "", context.Cause(ctx)
	}
}

// editor returns the operator's editor. The shell runs it, as git has it do, with
// the file as one more argument.
func (a *app) editor() (string, error) {
	named := cmp.Or(a.process.Getenv("VISUAL"), a.process.Getenv("EDITOR"))
	if named == "" && !isTerminal(a.stdin) {
		return "", hint.With(errors.New("there is no terminal, and no editor is named"), "set $VISUAL or $EDITOR")
	}
	return cmp.Or(named, "vi"), nil
}

// editorDraft returns what the editor opens with: the two copies merged, with markers
// around the edits that touch.
func editorDraft(c sync.Comparison) ([]byte, error) {
	var cause error
	switch {
	case c.Shipped.Kind == sync.Absent:
		cause = errors.New("it is no longer shipped")
	case c.Installed.Kind == sync.Absent && c.Shipped.Data != nil:
		return c.Shipped.Data, nil
	case c.Installed.Kind != sync.File:
		cause = errors.New("the installed copy is not a readable file")
	case c.Installed.Data == nil || c.Shipped.Data == nil || c.Installed.Binary() || c.Shipped.Binary():
		cause = errors.New("it is not text, or is over 4 MiB")
	default:
		return c.WithConflictMarkers(), nil
	}
	return nil, hint.Mark(errChooseAnother, fmt.Errorf("cannot edit %q: %w", c.Path, cause))
}

// edit opens the draft in a private folder, away from any hook runner, and
// installs the result. If that is refused, the operator's work stays in the
// file that the error names.
func (a *app) edit(ctx context.Context, o sync.Options, c sync.Comparison) (*sync.Plan, error) {
	draft, draftErr := editorDraft(c)
	if o.DryRun {
		c.Action, c.Reason, c.Conflict = sync.Merge, "would be merged in your editor", false
		return &sync.Plan{Items: []sync.Item{c.Item}}, draftErr
	}
	editor, err := a.editor()
	if err = cmp.Or(err, draftErr); err != nil {
		return nil, err
	}
	folder, err := os.MkdirTemp("", "hook-sync-")
	if err != nil {
		return nil, hint.With(err, "set $TMPDIR to a writable folder")
	}
	file := filepath.Join(folder, path.Base(c.Path))
	if err = os.WriteFile(file, draft, 0o600); err == nil {
		err = a.runEditor(editor, file)
	}
	result, readErr := files.ReadPath(file, hookfile.MaxSize)
	var plan *sync.Plan
	switch err = cmp.Or(err, readErr); {
	case err != nil:
		err = fmt.Errorf("cannot edit %q: %w", c.Path, err)
	case len(bytes.TrimSpace(result)) == 0:
		err, result = fmt.Errorf("cannot resolve %q: the result is empty", c.Path), draft
	default:
		// An interrupt that the editor dealt with must not cost the work done in it.
		plan, err = sync.ResolveWith(context.WithoutCancel(ctx), o, c, result)
	}
	if err != nil && readErr == nil && !bytes.Equal(result, draft) {
		return nil, fmt.Errorf("%w; nothing is installed, and your text is in %s", err, file)
	}
	_ = os.RemoveAll(folder)
	return plan, hint.With(err, "nothing is installed; try again, or choose --keep or --take-default")
}

func (a *app) runEditor(editor, file string) error {
	cmd := exec.Command("/bin/sh", "-c", editor+` "$@"`, editor, file)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = a.stdin, a.stderr, a.stderr
	if isTerminal(a.stdout) { // Otherwise it is for the report alone.
		cmd.Stdout = a.stdout
	}
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("the editor %q failed: %w", editor, err)
	}
	return nil
}
