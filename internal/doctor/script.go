package doctor

import (
	"bytes"
	"path"
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

const nodeField = "spec.nodeName"

// podsURL matches the address of a list of pods, and not of one pod.
var podsURL = regexp.MustCompile(`/api/v1/(namespaces/[^/]+/)?pods(\?|$)`)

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
	// kubectls are the ways to write a variable that holds kubectl.
	var kubectls []string
	var calls []*syntax.CallExpr
	syntax.Walk(file, func(n syntax.Node) bool {
		switch n := n.(type) {
		case *syntax.Assign:
			if n.Name == nil {
				break
			}
			name := n.Name.Value
			if strings.Contains(source(n), nodeField) {
				selectors = append(selectors, "$"+name, "${"+name)
			}
			if strings.Contains(source(n), "kubectl") {
				kubectls = append(kubectls, "$"+name, "${"+name+"}", "${"+name+"[@]}")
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
		if i := slices.IndexFunc(words, func(word string) bool { return slices.Contains(kubectls, word) }); i >= 0 {
			words[i] = "kubectl"
		}
		if listsPods(words, scriptSelects) && !slices.ContainsFunc(selectors, func(s string) bool { return strings.Contains(text, s) }) {
			return call.Pos().Line()
		}
	}
	return 0
}

// listsPods looks past wrappers such as sudo and timeout.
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
			if takesAllPods(positional(words[i+1:])) {
				return true
			}
		case podsURL.MatchString(word):
			return true
		}
	}
	return false
}

// takesAllPods reports whether kubectl is given pods and no name, so that it has to list them.
func takesAllPods(args []string) bool {
	return len(args) == 2 && (args[0] == "get" || args[0] == "delete") && slices.ContainsFunc(strings.Split(args[1], ","), func(resource string) bool {
		return resource == "pods" || resource == "pod" || resource == "po"
	})
}

// positional drops kubectl's flags, and the values of those that take one.
func positional(words []string) (args []string) {
	valued := []string{
		"-n", "--namespace", "-l", "--selector", "--field-selector", "-o", "--output", "-L", "--label-columns", "--sort-by", "--template",
		"--kubeconfig", "--context", "-s", "--server", "--token", "--request-timeout", "--chunk-size",
		"-v", "--v", "--as", "--user", "--cluster", "--grace-period", "--timeout",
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

// envInterpreter returns the program that a shebang line has env look for, or "".
func envInterpreter(script []byte) string {
	line, _, _ := bytes.Cut(script, []byte("\n"))
	command, isScript := strings.CutPrefix(string(line), "#!")
	words := strings.Fields(command)
	if !isScript || len(words) == 0 || path.Base(words[0]) != "env" {
		return ""
	}
	for _, word := range words[1:] {
		switch {
		case word == "-S", strings.Contains(word, "="):
		case strings.ContainsAny(word[:1], `-$"'`):
			return "" // Only env can tell what follows.
		default:
			return word
		}
	}
	return ""
}
