package kube

import (
	"fmt"
	"os"
	"strings"

	"github.com/google/shlex"
	"github.com/spf13/afero"

	"github.com/hook-sync/hook-sync/internal/distro"
	"github.com/hook-sync/hook-sync/internal/files"
)

const maxArgsSize = 1 << 20

// KubeletArgs are the flags in the kubelet's arguments file.
type KubeletArgs struct {
	// Profile is the distribution whose file was read.
	Profile distro.Profile
	// Flags maps a name without its dashes to its last value. It is nil if there is no file.
	Flags map[string]string
}

// ReadKubeletArgs reads the flags of the first distribution that has a file of
// them on the machine. It is no error if none has.
func ReadKubeletArgs(m distro.Machine) (KubeletArgs, error) {
	for _, p := range m.Profiles() {
		text, err := files.ReadFile(afero.NewOsFs(), p.KubeletFlags, maxArgsSize)
		if files.Absent(err) {
			continue
		} else if err != nil {
			return KubeletArgs{}, fmt.Errorf("cannot read the kubelet's arguments %q: %w", p.KubeletFlags, files.Cause(err))
		}
		return KubeletArgs{Profile: p, Flags: ParseArgs(string(text), m.Variable)}, nil
	}
	return KubeletArgs{}, nil
}

// ParseArgs reads flags written as --flag=value or --flag value, with a
// shell's quotes and comments, also inside an assignment such as
// KUBELET_ARGS="…". It runs nothing. A variable that getenv does not know
// stays as written, so that an error can show it.
func ParseArgs(text string, getenv func(string) string) map[string]string {
	var words []string
	for line := range strings.Lines(strings.TrimPrefix(text, "\ufeff")) {
		split := splitWords(line)
		if len(split) == 1 && strings.HasPrefix(split[0], "KUBELET_") {
			_, value, _ := strings.Cut(split[0], "=")
			split = splitWords(value)
		}
		words = append(words, split...)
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
