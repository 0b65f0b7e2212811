package kube

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"regexp"
	"strings"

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

// These files are not parsed as shell scripts, because systemd reads most of them,
// and takes the "<" of --eviction-hard=memory.available<1Mi as text.
var (
	// quoted matches an escaped character or a quoted part of a word. A quote may
	// stay open, since its value may go on in the next line.
	quoted     = regexp.MustCompile(`\\.|"(\\.|[^"\\])*"?|'[^']*'?`)
	oneWord    = regexp.MustCompile(`(` + quoted.String() + `|[^\s"'\\])+`)
	escaped    = regexp.MustCompile(`\\(.)`)
	assignment = regexp.MustCompile(`^[A-Za-z_]\w*=`)
)

// flagWords returns the words of a line, or of its value if it is an assignment.
// systemd takes such a value with or without quotes around it.
func flagWords(line string) []string {
	words := splitWords(strings.TrimPrefix(line, "export "))
	if len(words) == 0 || !assignment.MatchString(words[0]) {
		return words
	}
	_, value, _ := strings.Cut(words[0], "=")
	return append(splitWords(value), words[1:]...)
}

// splitWords splits one line into words, up to a comment, and takes their quotes off.
func splitWords(line string) (words []string) {
	line = strings.TrimSuffix(strings.TrimRight(line, "\r\n"), `\`)
	for _, word := range oneWord.FindAllString(line, -1) {
		if word[0] == '#' {
			break
		}
		words = append(words, quoted.ReplaceAllStringFunc(word, func(part string) string {
			switch part[0] {
			case '\'':
				return strings.TrimSuffix(part[1:], "'")
			case '"':
				part = strings.TrimSuffix(part[1:], `"`)
			}
			return escaped.ReplaceAllString(part, "$1")
		}))
	}
	return words
}
