// Package manual renders a tree of commands as man pages and as Markdown.
//
// Its input is help text, written for a terminal. cobra's own generator reads
// that as Markdown, which loses "*", "_" and indented lines; it also has no
// section for the exit status.
package manual

import (
	"slices"
	"strings"
)

// Command is one entry of the reference.
type Command struct {
	Path    string // "hook-sync pods restart"
	Usage   string
	Summary string
	// Description is plain text. Indented lines are kept as they are.
	Description string
	Example     string
	Flags       []Item
	ExitStatus  string
	Children    []Command
}

// Item is a term with its meaning.
type Item struct{ Term, Text string }

// all lists c and everything below it, parents first.
func (c Command) all() []Command {
	list := []Command{c}
	for _, child := range c.Children {
		list = append(list, child.all()...)
	}
	return list
}

// Leaves lists the commands at or below c that do something.
func (c Command) Leaves() []Command {
	return slices.DeleteFunc(c.all(), func(c Command) bool { return len(c.Children) > 0 })
}

func (c Command) slug() string { return strings.ReplaceAll(c.Path, " ", "-") }

// block is a paragraph, or a run of indented lines.
type block struct {
	lines    []string
	verbatim bool
}

func (b block) text() string { return strings.Join(b.lines, "\n") }

func blocks(text string) []block {
	var list []block
	open := false
	for line := range strings.SplitSeq(text, "\n") {
		if strings.TrimSpace(line) == "" {
			open = false
			continue
		}
		line, indented := strings.CutPrefix(strings.ReplaceAll(line, "\t", "  "), "  ")
		if !open || list[len(list)-1].verbatim != indented {
			list, open = append(list, block{verbatim: indented}), true
		}
		last := &list[len(list)-1]
		last.lines = append(last.lines, line)
	}
	return list
}

// unindent removes the two spaces that help puts before an example's lines.
func unindent(example string) string {
	return strings.Trim(strings.ReplaceAll("\n"+example, "\n  ", "\n"), "\n")
}
