package cli

import (
	"os"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/diff"

	"github.com/hook-sync/hook-sync/internal/cli/manual"
)

func TestCommandReferenceIsUpToDate(t *testing.T) {
	const file = "../../docs/reference/commands.md"
	written, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	want := manual.Markdown(describe(new(app).rootCommand()))
	if changes := diff.Diff(file, written, "the commands' help", []byte(want)); changes != nil {
		t.Errorf("docs/reference/commands.md is stale; run \"make docs\"\n%s", changes)
	}
}

func TestEveryCommandHasAnExampleAndAnExitStatus(t *testing.T) {
	for _, c := range describe(new(app).rootCommand()).Leaves() {
		if !strings.Contains(c.Example, strings.TrimPrefix(c.Path, "hook-sync ")) {
			t.Errorf("%s has no example of itself", c.Path)
		}
		if !strings.HasPrefix(c.Description, "Use this ") {
			t.Errorf("%s: begin its Long with a sentence on when to use it", c.Path)
		}
		if c.ExitStatus == "" {
			t.Errorf("%s: end its Long with a paragraph \"Exit status: ...\"", c.Path)
		}
	}
}

// snapd drops each completion that holds one of these characters, and cobra puts
// the description on the same line. See complete.sh in snapd.
func TestSnapdKeepsEveryCompletion(t *testing.T) {
	const dropped = ";&?*{}"
	var check func(manual.Command)
	check = func(c manual.Command) {
		for _, item := range append(c.Flags, manual.Item{Term: "the summary", Text: c.Summary}) {
			if strings.ContainsAny(item.Text, dropped) {
				t.Errorf("%s: write %s with none of %s: %s", c.Path, item.Term, dropped, item.Text)
			}
		}
		for _, child := range c.Children {
			check(child)
		}
	}
	check(describe(new(app).rootCommand()))
}
