package cli

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// To have a new hint tested, add the situation that brings it up to situations,
// or the command that prints it to askers.

// layout is one way to call hook-sync and name the folders. Paths are below the host's root.
type layout struct {
	call, shipped, installed string
}

var layouts = []layout{
	{"hook-sync --root .", "usr/share/hook-sync/default-hooks", "etc/hook-sync/hooks"},
	{"hook-sync --root . --package agent", "usr/share/agent/default-hooks", "etc/agent/hooks"},
	{"hook-sync --root . --snap agent", "snap/agent/current/default-hooks", "var/snap/agent/common/hooks"},
	{"hook-sync --root . --defaults 'my shipped' --hooks 'my hooks' --state 'my state'", "my shipped", "my hooks"},
	{"agent.hook-sync --root .", "snap/agent/1/default-hooks", "var/snap/agent/common/hooks"},
}

// snapCommand stands in for the command by which snapd offers a snap's own copy of hook-sync.
const snapCommand = `#!/bin/sh
SNAP=$PWD/snap/agent/1 SNAP_DATA=$PWD/var/snap/agent/1 SNAP_COMMON=$PWD/var/snap/agent/common \
	SNAP_REVISION=1 exec hook-sync "$@"`

// situations are shell scripts that run after a first refresh. $S and $I are the
// shipped and the installed hook, and hs is hook-sync with the layout's flags.
var situations = map[string]string{
	"a conflict":           `echo mine >>"$I"; echo theirs >>"$S"`,
	"a binary conflict":    `printf '\0mine' >>"$I"; echo theirs >>"$S"`,
	"a link":               `mv "$I" elsewhere; ln -s "$PWD/elsewhere" "$I"; echo theirs >>"$S"`,
	"a dangling link":      `ln -sf nowhere "$I"; echo theirs >>"$S"`,
	"a linked folder":      `mv "${I%/*}" elsewhere; ln -s "$PWD/elsewhere" "${I%/*}"; echo theirs >>"$S"`,
	"a folder":             `rm "$I"; mkdir "$I"; echo theirs >>"$S"`,
	"a deleted hook":       `rm "$I"; echo theirs >>"$S"`,
	"an update":            `echo theirs >>"$S"`,
	"a retired edit":       `echo mine >>"$I"; mv "$S" "${S%/*}/new"; echo new >>"${S%/*}/new"`,
	"a renamed edit":       `echo mine >>"$I"; mv "$S" "${S%/*}/new"`,
	"an edit after a sync": `echo theirs >>"$S"; hs sync; echo mine >>"$I"`,
	"an overwritten edit":  `echo mine >>"$I"; hs sync; cp "$S" "$I"; hs sync`,
	"an emptied edit":      `echo mine >>"$I"; hs sync; : >"$I"; hs sync`,
	"open modes":           `chmod o+w "$I" "${I%/*}"; cp -p "$S" "$I.bak"`,
}

// askers are the commands whose output is searched for suggestions.
var askers = []string{
	"status", "doctor", "refresh --dry-run", "undo --dry-run", "undo 99", "diff no-such-hook",
	`resolve "$HOOK"`, `resolve "$HOOK" --merge --dry-run`, `resolve "$HOOK" --edit --dry-run`, `resolve "$HOOK" --take-default --dry-run`,
}

// suggestion matches a command in double quotes, at the end of a line after a
// colon, or on an indented line of its own.
var suggestion = regexp.MustCompile(`(?m)"((?:agent\.)?hook-sync [^"\n]*)"|(?:: +|^ +)((?:(?:agent\.)?hook-sync (?:--|[a-z]+(?: [^,\n]*)?$)|chmod |chown |cp ).*)$`)

// inSituation runs a script in a shell that has none of our variables, as a user's would not.
func (h host) inSituation(l layout, script string) (string, error) {
	const hook = "a b.d/10-x"
	cmd := h.program("bash", "-c", `hs() { `+l.call+` "$@"; }; `+script)
	cmd.Env = []string{
		"PATH=snap/bin:" + os.Getenv("PATH"), "HOOK=" + hook, "S=" + l.shipped + "/" + hook, "I=" + l.installed + "/" + hook,
		`EDITOR=sed -i '/^[<=>|]\{7\}/d'`,
	}
	out, err := cmd.CombinedOutput()
	return string(out), err
}

func newSituation(t *testing.T, l layout, script string) host {
	h := newHost(t)
	out, err := h.inSituation(l, `set -e
		mkdir -p {,var/}snap/agent/1; ln -s 1 snap/agent/current; ln -s 1 var/snap/agent/current
		mkdir snap/bin; echo '`+snapCommand+`' >snap/bin/agent.hook-sync; chmod +x snap/bin/*
		mkdir -p "${S%/*}"; printf '#!/bin/sh\n' >"$S"; chmod +x "$S"
		hs refresh; `+script)
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return h
}

func TestEverySuggestedCommandWorksWhenPasted(t *testing.T) {
	names := slices.Sorted(maps.Keys(situations))
	for i, name := range names {
		// The first layout has only the flag that keeps the test in its own folder.
		for _, l := range []layout{layouts[0], layouts[1+i%(len(layouts)-1)]} {
			t.Run(name+" with "+l.call, func(t *testing.T) {
				t.Parallel()
				said, _ := newSituation(t, l, situations[name]).inSituation(l, "hs "+strings.Join(askers, "; hs "))
				pasteAll(t, l, situations[name], said)
			})
		}
	}
}

// pasteAll runs each command that said suggests, each in a situation of its own.
func pasteAll(t *testing.T, l layout, situation, said string) {
	var commands []string
	for _, match := range suggestion.FindAllStringSubmatch(said, -1) {
		commands = append(commands, match[1]+match[2])
	}
	if len(commands) < 2 {
		t.Fatalf("nothing is suggested in\n%s", said)
	}
	slices.Sort(commands)
	for _, command := range slices.Compact(commands) {
		h := newSituation(t, l, situation)
		command = regexp.MustCompile(regexp.QuoteMeta(filepath.Dir(h.root))+`/\d+`).ReplaceAllString(command, h.root)
		// This check comes first: without its flags, the command would act on this machine's own hooks.
		isOurs := strings.HasPrefix(strings.TrimPrefix(command, "agent."), "hook-sync")
		if isOurs && !strings.HasPrefix(command, l.call+" ") {
			t.Errorf("%s does not begin with %s", command, l.call)
			continue
		}
		out, err := h.inSituation(l, command)
		exit, _ := errors.AsType[*exec.ExitError](err)
		onlyReports := exit != nil && exit.ExitCode() == 1 && isOurs
		if err != nil && !onlyReports {
			t.Errorf("%s: %v\n%s", command, err, out)
		}
	}
}

// A command in a message gets its flags from withFlags, which knows it by its double quotes.
func TestMessagesNameCommandsSoThatTheyGetTheirFlags(t *testing.T) {
	root := new(app).rootCommand()
	named := regexp.MustCompile(`(.)hook-sync ((?:--|[a-z])[^"]*)`)
	message := regexp.MustCompile(`hint\.With\(|\.Then\(|Then\(|\.note\(|\.warn\(|\.Log\(|Errorf\(|^\s*` + "`")
	for _, folder := range []string{"../../hooks", "../../sync", "../../internal"} {
		err := filepath.WalkDir(folder, func(file string, _ fs.DirEntry, err error) error {
			if err != nil || !strings.HasSuffix(file, ".go") || strings.HasSuffix(file, "_test.go") {
				return err
			}
			source, err := os.ReadFile(file)
			for line := range strings.Lines(string(source)) {
				for _, match := range named.FindAllStringSubmatch(line, -1) {
					words := strings.Fields(match[2])
					command, _, _ := root.Find(words)
					isCommand := command != root || strings.HasPrefix(words[0], "--")
					if message.MatchString(line) && isCommand && (match[1] != `"` || strings.HasPrefix(words[0], "--")) {
						t.Errorf(`%s: write the command as "hook-sync COMMAND", in double quotes and with no layout flags: %s`, file, line)
					}
				}
			}
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}
}
