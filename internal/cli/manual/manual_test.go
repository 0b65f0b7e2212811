package manual

import (
	"strings"
	"testing"
)

func TestHelpTextSurvivesAsTyped(t *testing.T) {
	root := Command{Path: "tool", Children: []Command{{
		Path: "tool run", Usage: "tool run EVENT", Summary: "Run hooks",
		Description: "Skips *.bak and\n.swp files:\n  a\\b   'one'\nThat is all.",
		Flags:       []Item{{"--as A|B", "a|b, in <DIR>"}},
		Example:     "  tool run --as A\n\n  tool run x",
	}}}
	for format, test := range map[string]struct {
		page string
		want []string
	}{
		"man": {ManPages(root, "v1", "2026-01-02")["tool-run.1"], []string{
			"Skips *.bak and\n\\&.swp files:\n", ".EX\na\\eb   \\(aqone\\(aq\n.EE\n.RE\n.PP\nThat is all.", "tool run \\-\\-as A\n\ntool run x\n",
		}},
		"markdown": {Markdown(root), []string{
			`Skips \*.bak`, "```text\na\\b   'one'\n```\n\nThat is all.", "| `--as A\\|B` | a\\|b, in \\<DIR> |", "(#tool-run)",
		}},
	} {
		for _, want := range test.want {
			if !strings.Contains(test.page, want) {
				t.Errorf("%s lacks %q:\n%s", format, want, test.page)
			}
		}
	}
}
