package kube

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"strings"

	"github.com/google/shlex"
	"mvdan.cc/sh/v3/syntax"

	"github.com/hook-sync/hook-sync/internal/distro"
	"github.com/hook-sync/hook-sync/internal/files"
)

const maxArgsSize = 1 << 20

// ReadFlags reads the flags from those of a distribution's files that exist. It
// maps each name, without its dashes, to its last value. With no file it returns nil.
func ReadFlags(m distro.Machine, p distro.Profile, paths ...string) (map[string]string, error) {
	var flags map[string]string
	for _, path := range paths {
		text, err := files.ReadPath(path, maxArgsSize)
		if files.Absent(err) {
			continue
		} else if err != nil {
			return nil, fmt.Errorf("cannot read the kubelet's arguments %q: %w", path, files.Cause(err))
		}
		if flags == nil {
			flags = map[string]string{}
		}
		maps.Copy(flags, ParseArgs(string(text), func(name string) string {
			return cmp.Or(p.SnapVariable(name), m.Getenv(name))
		}))
	}
	return flags, nil
}

// ParseArgs reads flags written as --flag=value or --flag value, with a
// shell's quotes and comments, also inside an assignment such as
// KUBELET_ARGS="…". It runs nothing. A variable that getenv does not know
// stays as written, so that an error can show it.
func ParseArgs(text string, getenv func(string) string) map[string]string {
	var words []string
	for line := range strings.Lines(strings.TrimPrefix(text, "\ufeff")) {
		words = append(words, flagWords(line)...)
	}
	flags := map[string]string{}
	for i, word := range words {
		flag, ok := strings.CutPrefix(word, "--")
		if !ok {
			continue
		}
		name, value, joined := strings.Cut(flag, "=")
		if !joined && i+1 < len(words) && !strings.HasPrefix(words[i+1], "-") {
			value = words[i+1]
		}
		// The kubelet takes an underscore for a dash.
		flags[strings.ReplaceAll(name, "_", "-")] = os.Expand(value, func(variable string) string {
			if known := getenv(variable); known != "" {
				return known
			}
			return "${" + variable + "}"
		})
	}
	return flags
}

// flagWords returns the words of a line, or of its value if it is an assignment.
// systemd takes such a value with or without quotes around it.
func flagWords(line string) []string {
	words := splitWords(strings.TrimPrefix(line, "export "))
	if len(words) == 0 {
		return nil
	}
	name, value, assigned := strings.Cut(words[0], "=")
	if !assigned || !syntax.ValidName(name) {
		return words
	}
	return append(splitWords(value), words[1:]...)
}

// splitWords splits one line into words. It is not parsed as a shell script,
// because systemd takes the "<" of --eviction-hard=memory.available<1Mi as text.
// A quoted value may go on in the next line, so an open quote is closed here.
func splitWords(line string) []string {
	line = strings.TrimSuffix(strings.TrimRight(line, "\r\n"), `\`)
	for _, closing := range []string{"", `"`, "'"} {
		if words, err := shlex.Split(line + closing); err == nil {
			return words
		}
	}
	return nil
}
