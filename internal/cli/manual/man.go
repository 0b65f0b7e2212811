package manual

import (
	"fmt"
	"strings"
)

// ManPages returns a section 1 page for root and for each command below it, by
// file name.
func ManPages(root Command, version, date string) map[string]string {
	pages := map[string]string{}
	for _, c := range root.all() {
		var p manPage
		fmt.Fprintf(&p, ".TH \"%s\" 1 \"%s\" \"%s\"\n.nh\n.ad l\n", roff(strings.ToUpper(c.slug())), date, roff(root.Path+" "+version))
		fmt.Fprintf(&p, ".SH NAME\n%s \\- %s\n", roff(c.slug()), roff(c.Summary))
		fmt.Fprintf(&p, ".SH SYNOPSIS\n\\fB%s\\fR%s\n", roff(c.Path), roff(strings.TrimPrefix(c.Usage, c.Path)))
		p.WriteString(".SH DESCRIPTION\n")
		for _, b := range blocks(c.Description) {
			p.block(b)
		}
		var commands []Item
		for _, child := range c.Children {
			for _, leaf := range child.Leaves() {
				commands = append(commands, Item{leaf.slug() + "(1)", leaf.Summary})
			}
		}
		p.list("COMMANDS", commands)
		p.list("OPTIONS", c.Flags)
		if c.ExitStatus != "" {
			fmt.Fprintf(&p, ".SH EXIT STATUS\n%s\n", roff(c.ExitStatus))
		}
		if c.Example != "" {
			fmt.Fprintf(&p, ".SH EXAMPLES\n.EX\n%s\n.EE\n", roff(unindent(c.Example)))
		}
		if c.Path != root.Path {
			fmt.Fprintf(&p, ".SH SEE ALSO\n\\fB%s\\fR(1), for the options that every command takes.\n", roff(root.slug()))
		}
		pages[c.slug()+".1"] = p.String()
	}
	return pages
}

type manPage struct{ strings.Builder }

func (p *manPage) block(b block) {
	if b.verbatim {
		fmt.Fprintf(p, ".PP\n.RS 2\n.EX\n%s\n.EE\n.RE\n", roff(b.text()))
	} else {
		fmt.Fprintf(p, ".PP\n%s\n", roff(b.text()))
	}
}

func (p *manPage) list(heading string, items []Item) {
	if len(items) > 0 {
		fmt.Fprintf(p, ".SH %s\n", heading)
	}
	for _, item := range items {
		fmt.Fprintf(p, ".TP\n\\fB%s\\fR\n%s\n", roff(item.Term), roff(item.Text))
	}
}

// roff keeps text as typed, so that a command can be copied from the page, and
// no line is taken for a request.
func roff(text string) string {
	escaped := strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`, `"`, `\(dq`, "`", `\(ga`, "~", `\(ti`, "^", `\(ha`, "\n.", "\n\\&.").Replace("\n" + text)
	return escaped[1:]
}
