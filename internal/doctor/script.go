package doctor

import (
	"bytes"
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

const nodeField = "spec.nodeName"

// unfilteredList returns the first line on which a shell script lists pods with
// no node selector, or 0. It runs nothing. scriptSelects says that
// kill-host-pods.py adds the selector itself.
func unfilteredList(script []byte, scriptSelects bool) (line uint) {
	if !bytes.Contains(bytes.ToLower(script), []byte("kubectl")) && !bytes.Contains(script, []byte("pods")) {
		return 0
	}
	script = bytes.ReplaceAll(bytes.TrimPrefix(script, []byte("\ufeff")), []byte("\r\n"), []byte("\n"))
	file, err := syntax.NewParser().Parse(bytes.NewReader(script), "")
	if err != nil {
		return 0
	}
	source := func(n syntax.Node) string { return string(script[n.Pos().Offset():n.End().Offset()]) }
	// selectors are the ways to write the selector: itself, or a variable that holds it.
	selectors := []string{nodeField}
	var calls []*syntax.CallExpr
	syntax.Walk(file, func(n syntax.Node) bool {
		switch n := n.(type) {
		case *syntax.Assign:
			if n.Name != nil && strings.Contains(source(n), nodeField) {
				selectors = append(selectors, "$"+n.Name.Value, "${"+n.Name.Value)
			}
		case *syntax.CallExpr:
			calls = append(calls, n)
		}
		return true
	})
	unquote := strings.NewReplacer(`"`, "", `'`, "")
	for _, call := range calls {
		words := make([]string, len(call.Args))
		for i, word := range call.Args {
			words[i] = unquote.Replace(source(word))
		}
		text := strings.Join(words, " ")
		if listsPods(words, scriptSelects) && !slices.ContainsFunc(selectors, func(s string) bool { return strings.Contains(text, s) }) {
			return call.Pos().Line()
		}
	}
	return 0
}

// listsPods looks past wrappers such as sudo, timeout and microk8s.
func listsPods(words []string, scriptSelects bool) bool {
	if len(words) == 0 || slices.Contains([]string{"echo", "printf", "logger", "[", "test", "chmod", "ls", "ln", "cp"}, words[0]) {
		return false
	}
	for i, word := range words {
		switch program := strings.ToLower(path.Base(word)); {
		case strings.ContainsAny(word, " \t\n"):
		case program == "kill-host-pods.py":
			return !scriptSelects
		case strings.Contains(program, "kubectl"):
			args := positional(words[i+1:])
			return len(args) == 2 && args[0] == "get" && slices.ContainsFunc(strings.Split(args[1], ","), func(resource string) bool {
				return resource == "pods" || resource == "pod" || resource == "po"
			})
		case strings.HasSuffix(word, "/api/v1/pods"), strings.Contains(word, "/api/v1/pods?"):
			return true
		}
	}
	return false
}

// positional drops kubectl's flags, and the values of those that take one.
func positional(words []string) (args []string) {
	valued := []string{
		"-n", "--namespace", "-l", "--selector", "--field-selector", "-o", "--output", "-L", "--label-columns", "--sort-by", "--template",
		"--kubeconfig", "--context", "-s", "--server", "--token", "--request-timeout", "--chunk-size",
	}
	for i := 0; i < len(words); i++ {
		if slices.Contains(valued, words[i]) {
			i++
		} else if !strings.HasPrefix(words[i], "-") {
			args = append(args, words[i])
		}
	}
	return args
}
