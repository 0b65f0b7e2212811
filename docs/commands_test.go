package docs_test

import (
	"flag"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "write the commands' output into the pages")

func TestTutorial(t *testing.T) {
	const name = "tutorial.md"
	page := pages(t)[name]
	replay(t, newMachine(t), "", name, page, blocks(page))
}

func TestTranscripts(t *testing.T) {
	m := newMachine(t)
	l := m.startCluster(t)
	check(t, l.CreatePod(t.Context(), stalePod("agent", "/opt/agent"))) // Only the README's refresh restarts it.
	check(t, l.CreatePod(t.Context(), stalePod("calico-node", "/var/snap/microk8s/current/opt/cni/bin")))
	setUps := map[string]string{
		"../README.md":       upgradable,
		"how-to/microk8s.md": upgradable + microK8s,
	}
	for name, page := range pages(t) {
		transcripts := slices.DeleteFunc(blocks(page), func(b block) bool { return !b.transcript })
		if len(transcripts) > 0 || setUps[name] != "" {
			t.Run(name, func(t *testing.T) { replay(t, m, setUps[name], name, page, transcripts) })
		}
	}
}

// replay runs the blocks of a page in one shell, as a reader would. An "sh" block
// must succeed and print nothing. A "console" block must show the output of its commands.
func replay(t *testing.T, m machine, setUp, name, page string, blocks []block) {
	if len(blocks) == 0 {
		t.Fatal("the page has no commands")
	}
	output, status := m.run(t, setUp, scriptOf(blocks))
	if status != 0 {
		t.Fatalf("exit status %d\n%s", status, output)
	}
	output = regexp.MustCompile(`\d{4}-\d\d-\d\d([ T])\d\d:\d\d`).ReplaceAllString(output, "2026-01-05${1}09:00")
	output = regexp.MustCompile(`09:00:\d\d`).ReplaceAllString(output, "09:00:00")
	outputs := strings.Split(output, "\x00")

	for i, b := range slices.Backward(blocks) {
		switch {
		case b.language == "sh" && outputs[i] != "":
			t.Errorf("the page shows no output for\n%s\nbut the commands give\n%s", b.text, outputs[i])
		case b.language == "sh" || outputs[i] == b.text:
		case *update:
			page = page[:b.start] + outputs[i] + page[b.end:]
		default:
			t.Errorf("the page has\n%s\nbut the commands give\n%s\nIf that is right, run \"make docs\".", b.text, outputs[i])
		}
	}
	if *update {
		check(t, os.WriteFile(name, []byte(page), 0o644))
	}
}

// scriptOf returns a script that runs the blocks, and prints a NUL after each.
// It echoes the commands of a console block. Those may exit 1, as diff does.
func scriptOf(blocks []block) string {
	var script strings.Builder
	for _, b := range blocks {
		if b.language == "sh" {
			script.WriteString(b.text)
		}
		for line := range strings.Lines(b.text) {
			if strings.HasPrefix(line, "$ ") {
				script.WriteString("cat <<'END'\n" + line + "END\n")
				script.WriteString(strings.TrimSpace(line[2:]) + " || [ $? = 1 ]\n")
			}
		}
		script.WriteString("printf '\\0'\n")
	}
	return script.String()
}

// examples returns the hook-sync commands of the manual whose output is not compared.
func examples(t *testing.T) []string {
	var all []string
	command := regexp.MustCompile(`(?m)^ *(?:\$ )?(?:sudo )?(hook-sync .*?)(?: +#.*| \|.*)?$`)
	for name, page := range pages(t) {
		for _, b := range blocks(page) {
			if b.transcript || name == "tutorial.md" || strings.HasPrefix(name, "../examples/") || b.language != "sh" && b.language != "console" {
				continue
			}
			for _, m := range command.FindAllStringSubmatch(strings.ReplaceAll(b.text, "\\\n", ""), -1) {
				all = append(all, m[1])
			}
		}
	}
	slices.Sort(all)
	return slices.Compact(all)
}

func TestCommandsRun(t *testing.T) {
	m := newMachine(t)
	l := m.startCluster(t)
	policy, _ := m.run(t, "", "hook-sync rollout init --max-nodes 2")
	check(t, l.Apply(t.Context(), policy))

	all := examples(t)
	if len(all) < 40 {
		t.Errorf("only %d examples were found", len(all))
	}
	for _, example := range all {
		switch {
		case regexp.MustCompile(` /(etc|usr|var)/| NAME | --from `).MatchString(example):
			example += " --help" // It names this machine's folders, or a package that is the reader's.
		case strings.HasPrefix(example, "hook-sync daemon"):
			example += " --dry-run"
		}
		if out, status := m.run(t, upgradable+microK8s+synced+repository, example); status > 1 {
			t.Errorf("%s: exit status %d\n%s", example, status, out)
		}
	}
}
