package manual

import (
	"fmt"
	"strings"
)

// Markdown returns the whole reference as one page.
func Markdown(root Command) string {
	var p markdownPage
	p.WriteString("# Commands\n\n<!-- Written by \"make docs\" from the commands' help. Do not edit. -->\n\n")
	p.WriteString("| Command | Purpose |\n|---|---|\n")
	for _, c := range root.Leaves() {
		fmt.Fprintf(&p, "| [`%s`](#%s) | %s |\n", strings.TrimPrefix(c.Path, root.Path+" "), c.slug(), markdown(c.Summary))
	}
	p.WriteString("\n## Global flags\n\nEvery command takes these, and reads the ones that it needs. A command that does not list\n" +
		"`--revision` or `--host-path` accepts them too, but warns that they have no effect.\n")
	p.flags(root.Flags)
	for _, c := range root.Leaves() {
		fmt.Fprintf(&p, "\n## %s\n", c.Path)
		p.code("text", c.Usage)
		for _, b := range blocks(c.Description) {
			if b.verbatim {
				p.code("text", b.text())
			} else {
				fmt.Fprintf(&p, "\n%s\n", markdown(b.text()))
			}
		}
		p.flags(c.Flags)
		fmt.Fprintf(&p, "\n**Exit status:** %s\n", markdown(c.ExitStatus))
		p.code("sh", unindent(c.Example))
	}
	return p.String()
}

type markdownPage struct{ strings.Builder }

func (p *markdownPage) code(language, text string) {
	if text != "" {
		fmt.Fprintf(p, "\n```%s\n%s\n```\n", language, text)
	}
}

func (p *markdownPage) flags(items []Item) {
	if len(items) > 0 {
		p.WriteString("\n| Flag | Meaning |\n|---|---|\n")
	}
	for _, item := range items {
		fmt.Fprintf(p, "| `%s` | %s |\n", strings.ReplaceAll(item.Term, "|", `\|`), markdown(item.Text))
	}
}

func markdown(text string) string {
	return strings.NewReplacer(`\`, `\\`, "*", `\*`, "_", `\_`, "<", `\<`, "|", `\|`, "`", "\\`", "$", `\$`, "~", `\~`).Replace(text)
}
