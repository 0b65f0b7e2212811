package report

import (
	"encoding/json"
	"os/exec"
	"strings"
	"testing"

	"gopkg.in/yaml.v3"
)

var hostile = []string{"\x1b[2J", "a\nb", "\u009b31m", "\u202etxt", "$(id) 'x' \\", "no", "1.30", "\x7f", "😀", ": #", "a\tb"}

type words struct {
	Words []string `json:"words"`
}

func (w words) Text(page *Page) {
	page.Table([]string{"WORD"}, [][]string{w.Words})
	page.Line("%s", w.Words)
}

func TestEveryFormatKeepsTextAsText(t *testing.T) {
	for format, decode := range map[Format]func([]byte, any) error{Text: nil, JSON: json.Unmarshal, YAML: yaml.Unmarshal} {
		var out strings.Builder
		if err := Write(&out, format, words{hostile}); err != nil {
			t.Fatal(err)
		}
		if strings.ContainsAny(out.String(), "\x1b\u009b\x7f\t") {
			t.Errorf("%s has a control character: %q", format, out.String())
		}
		var back words
		if decode != nil && (decode([]byte(out.String()), &back) != nil || strings.Join(back.Words, "|") != strings.Join(hostile, "|")) {
			t.Errorf("%s gave back %q", format, back.Words)
		}
	}
}

func TestShellWordSurvivesTheShell(t *testing.T) {
	for _, word := range append(hostile, "\xff", "", "plain/10-x.sh") {
		if got, err := exec.Command("env", "LC_ALL=C.UTF-8", "bash", "-c", "printf %s "+ShellWord(word)).Output(); err != nil || string(got) != word {
			t.Errorf("%q became %q, %v", word, got, err)
		}
	}
}
