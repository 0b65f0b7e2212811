package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/hook-sync/hook-sync/internal/hint"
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
