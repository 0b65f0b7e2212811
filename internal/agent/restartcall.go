package agent

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/google/shlex"
	"github.com/spf13/pflag"
	"mvdan.cc/sh/v3/syntax"

	"github.com/hook-sync/hook-sync/internal/pods"
)

// restartCall is how a hook calls "pods restart --if-pending".
type restartCall struct {
	options pods.RestartOptions
	// hostPaths is nil unless the hook passes --host-path.
	hostPaths []string
}

// setsVariable matches a change to a variable that a restart reads.
var setsVariable = regexp.MustCompile(`(?m)^[^#\n]*(\bunset\b.*\b(HOOK_SYNC_|NODE_NAME)|\b(HOOK_SYNC_\w+|NODE_NAME|SNAP\w*)=)`)

// parseRestartCall reads the call from a hook's text, and runs nothing. options are
// those of a call without flags. The error says why the text alone cannot tell
// which pods the hook restarts.
func parseRestartCall(script []byte, options pods.RestartOptions) (restartCall, error) {
	file, err := syntax.NewParser().Parse(bytes.NewReader(script), "")
	if err != nil {
		return restartCall{}, errors.New("it is not a shell script that can be parsed")
	}
	if setsVariable.Match(script) {
		return restartCall{}, errors.New("it changes a variable that the restart reads")
	}
	var calls [][]*syntax.Word
	readsFile := false
	syntax.Walk(file, func(n syntax.Node) bool {
		if call, ok := n.(*syntax.CallExpr); ok && len(call.Args) > 0 {
			readsFile = readsFile || call.Args[0].Lit() == "." || call.Args[0].Lit() == "source"
			if slices.ContainsFunc(call.Args, func(w *syntax.Word) bool { return w.Lit() == "pods" }) {
				calls = append(calls, call.Args)
			}
		}
		return true
	})
	switch {
	case readsFile:
		return restartCall{}, errors.New("it reads in another script")
	case len(calls) != 1 || bytes.Contains(script, []byte("kill-host-pods")):
		return restartCall{}, errors.New(`it does not make exactly one plain call of "pods restart"`)
	}
	words := calls[0]
	if words[0].Lit() == "exec" {
		words = words[1:]
	}
	args, err := plainWords(script, words[1:]) // The first word names the program.
	if err != nil {
		return restartCall{}, err
	}
	return parseRestartFlags(args, options)
}

// plainWords removes the quotes from words that the shell would not expand.
func plainWords(script []byte, words []*syntax.Word) (args []string, err error) {
	for _, word := range words {
		source := string(script[word.Pos().Offset():word.End().Offset()])
		if strings.ContainsAny(source, "$`*?[{~<\\") {
			return nil, fmt.Errorf("the value of %s is known only when it runs", source)
		}
		unquoted, err := shlex.Split(source)
		if err != nil {
			return nil, err
		}
		args = append(args, unquoted...)
	}
	return args, nil
}

func parseRestartFlags(args []string, options pods.RestartOptions) (restartCall, error) {
	call := restartCall{options: options}
	o := &call.options
	f := pflag.NewFlagSet("", pflag.ContinueOnError)
	f.SetOutput(io.Discard)
	f.StringArrayVar(&call.hostPaths, "host-path", nil, "")
	f.BoolVar(&o.IfPending, "if-pending", false, "")
	f.BoolVar(&o.Stale, "stale", false, "")
	f.BoolVar(&o.DisableEviction, "disable-eviction", false, "")
	f.BoolVar(&o.Cordon, "cordon", o.Cordon, "")
	f.StringVarP(&o.Namespace, "namespace", "n", "", "")
	f.StringVarP(&o.Labels, "selector", "l", "", "")
	f.StringVar(&o.Fields, "field-selector", "", "")
	// These flags do not change which pods are chosen.
	f.Duration("timeout", 0, "")
	f.Int("concurrency", 0, "")
	f.Int("grace-period", 0, "")
	f.Bool("wait", false, "")
	f.StringP("output", "o", "", "")
	switch err := f.Parse(args); {
	case err != nil:
		return restartCall{}, fmt.Errorf("a dry run cannot follow its flags (%w)", err)
	case !o.IfPending || !slices.Equal(f.Args(), []string{"pods", "restart"}):
		return restartCall{}, errors.New(`it does not call "pods restart --if-pending"`)
	}
	return call, nil
}
