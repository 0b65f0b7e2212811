package cli

import (
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/aymanbagabas/go-udiff"
	"github.com/spf13/cobra"

	"github.com/hook-sync/hook-sync/internal/report"
	"github.com/hook-sync/hook-sync/sync"
)

func (a *app) diffCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "diff [HOOK...]",
		Short: "Show what you changed, and what the package changed",
		Long: `Use this to understand a conflict before you resolve it.

Show, as a unified diff against the recorded copy, what was changed on this node
and what was changed in the package. A conflict has both. With no record, it
compares the installed copy with the shipped one.

Exit status: 0 no difference; 1 differences; 2 error.`,
		Example:           "  hook-sync diff\n  hook-sync diff reconcile.d/10-pods-restart",
		Args:              arguments(0, -1),
		ValidArgsFunction: a.completeHooks,
		RunE: func(c *cobra.Command, names []string) error {
			return a.withHooks(c.Context(), func(o sync.Options) error {
				comparisons, err := sync.Compare(c.Context(), o, names...)
				if err != nil {
					return err
				}
				return a.printDiffs(comparisons)
			})
		},
	}
}

func (a *app) printDiffs(comparisons []sync.Comparison) error {
	r := diffReport{Header: report.NewHeader(false), Hooks: []hookDiff{}}
	for _, c := range comparisons {
		if text := unifiedDiff(c); text != "" {
			r.Hooks = append(r.Hooks, hookDiff{c.Item, text})
			if a.format == report.Text {
				if err := a.writeDiff(a.stdout, text); err != nil {
					return err
				}
			}
		}
	}
	return a.printAndCheck(r, len(r.Hooks) > 0)
}

// writeDiff keeps every byte for patch, except on a terminal.
func (a *app) writeDiff(to *os.File, text string) error {
	if isTerminal(to) {
		text = diffForTerminal(text, a.process.Getenv("NO_COLOR") == "" && a.process.Getenv("TERM") != "dumb")
	}
	_, err := io.WriteString(to, text)
	return err
}

type hookDiff struct {
	sync.Item
	Diff string `json:"diff"`
}

type diffReport struct {
	report.Header
	Hooks []hookDiff `json:"hooks"`
}

// Text has nothing to add to writeDiff: a page would alter the bytes.
func (diffReport) Text(*report.Page) {}

// side is one copy under its label.
type side struct {
	label string
	sync.Content
}

// unifiedDiff returns what the operator changed, and then what the package changed, each
// against the recorded copy. If that is not known, it returns the one diff from
// the shipped copy to the installed one. With no difference it returns "".
func unifiedDiff(c sync.Comparison) string {
	shipped, recorded, installed := side{"shipped", c.Shipped}, side{"recorded", c.Recorded}, side{"installed", c.Installed}
	var out strings.Builder
	section := func(title string, from, to side) {
		if from.Copy != to.Copy {
			fmt.Fprintf(&out, "# %s: %s\n%s", report.Safe(c.Path), title, between(c.Path, from, to))
		}
	}
	if c.From != "" {
		fmt.Fprintf(&out, "# %s: renamed from %s\n", report.Safe(c.Path), report.Safe(c.From))
	}
	switch {
	case installed.Copy == shipped.Copy:
	case c.Action == sync.Install:
		section("changed in the package", installed, shipped)
	case recorded.Data == nil && recorded.Sum != shipped.Sum && recorded.Sum != installed.Sum || recorded.Kind == sync.Absent:
		section("the installed copy against the shipped one", shipped, installed)
	default:
		section("changed on this node", recorded, installed)
		section("changed in the package", recorded, shipped)
	}
	return out.String()
}

func between(path string, from, to side) string {
	fromName, toName := quote(from.label+"/"+path), quote(to.label+"/"+path)
	for _, s := range []side{from, to} {
		switch s.Kind {
		case sync.File, sync.Absent:
		case sync.Link:
			return fmt.Sprintf("# The %s copy is a link to %s\n", s.label, report.Safe(string(s.Data)))
		case sync.Blocked:
			return fmt.Sprintf("# A link or a file stands where the %s copy's folder belongs\n", s.label)
		default:
			return fmt.Sprintf("# The %s copy is no file to compare (%s)\n", s.label, s.Kind)
		}
	}
	header := fmt.Sprintf("diff --git %s %s\n", fromName, toName)
	switch {
	case from.Kind == sync.Absent:
		header, fromName = header+"new file mode "+mode(to)+"\n", "/dev/null"
	case to.Kind == sync.Absent:
		header, toName = header+"deleted file mode "+mode(from)+"\n", "/dev/null"
	case from.Executable != to.Executable:
		header += "old mode " + mode(from) + "\nnew mode " + mode(to) + "\n"
	}
	switch {
	case from.Sum == to.Sum:
		return header
	case from.Binary() || to.Binary():
		return header + fmt.Sprintf("Binary files %s and %s differ\n", fromName, toName)
	case from.Kind == sync.File && from.Data == nil || to.Kind == sync.File && to.Data == nil:
		return header + fmt.Sprintf("Files %s and %s differ, and are too large to compare\n", fromName, toName)
	}
	return header + udiff.Unified(fromName, toName, string(from.Data), string(to.Data))
}

func mode(s side) string {
	if s.Executable {
		return "100755"
	}
	return "100644"
}

// quote writes an unusual name as a C string, which patch reads.
func quote(name string) string {
	var quoted strings.Builder
	for _, b := range []byte(name) {
		switch {
		case b == '"' || b == '\\':
			quoted.Write([]byte{'\\', b})
		case b < ' ' || b > '~':
			fmt.Fprintf(&quoted, `\%03o`, b)
		default:
			quoted.WriteByte(b)
		}
	}
	if quoted.Len() == len(name) && !strings.Contains(name, " ") {
		return name
	}
	return `"` + quoted.String() + `"`
}

// diffForTerminal spells out the control characters of a diff, tabs aside, so that
// a hook's content cannot act on the terminal, and colours it if asked.
func diffForTerminal(diff string, colour bool) string {
	const bold, red, green, cyan = "1", "31", "32", "36"
	var out strings.Builder
	inHunk := false
	for line := range strings.Lines(diff) {
		inHunk = line[0] == '@' || inHunk && strings.ContainsRune(`+- \`, rune(line[0]))
		code := bold
		if inHunk {
			code = map[byte]string{'-': red, '+': green, '@': cyan}[line[0]]
		}
		parts := strings.Split(strings.TrimSuffix(line, "\n"), "\t")
		for i, part := range parts {
			parts[i] = report.Safe(part)
		}
		if line = strings.Join(parts, "\t"); colour && code != "" {
			line = "\x1b[" + code + "m" + line + "\x1b[0m"
		}
		out.WriteString(line + "\n")
	}
	return out.String()
}
