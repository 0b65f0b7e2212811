package report

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"
	"unicode/utf8"

	"mvdan.cc/sh/v3/syntax"
)

// Page collects the text form of a report. Everything written to it is made
// Safe, so callers need not think about where a string came from.
type Page struct {
	text bytes.Buffer
	// continued is set if the page follows text that has been printed already.
	continued bool
}

// Continue puts an empty line before the page, unless the page stays empty.
func (p *Page) Continue() { p.continued = true }

// Line writes one line.
func (p *Page) Line(format string, args ...any) {
	p.text.WriteString(Safe(fmt.Sprintf(format, args...)) + "\n")
}

// Gap ends a section with an empty line, unless nothing comes before it.
func (p *Page) Gap() {
	if p.text.Len() > 0 && !bytes.HasSuffix(p.text.Bytes(), []byte("\n\n")) {
		p.text.WriteByte('\n')
	}
}

// Table writes aligned rows as a section of its own. With no rows it writes
// nothing.
func (p *Page) Table(heading []string, rows [][]string) {
	if len(rows) == 0 {
		return
	}
	p.Gap()
	var table strings.Builder
	w := tabwriter.NewWriter(&table, 0, 0, 2, ' ', 0)
	for _, row := range append([][]string{heading}, rows...) {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = Safe(cell)
		}
		fmt.Fprintln(w, strings.Join(cells, "\t"))
	}
	_ = w.Flush() // a strings.Builder does not fail
	for line := range strings.Lines(table.String()) {
		p.text.WriteString(strings.TrimRight(line, " \n") + "\n")
	}
}

// Safe returns s on one line, with control characters, direction marks and
// invalid UTF-8 spelled out as Go escapes.
func Safe(s string) string {
	var b strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		if unicode.IsGraphic(r) && (r != utf8.RuneError || size > 1) {
			b.WriteString(s[:size])
		} else {
			b.WriteString(strings.Trim(strconv.Quote(s[:size]), `"`))
		}
		s = s[size:]
	}
	return b.String()
}

// ShellWord quotes s so that a suggested command can be pasted into a shell.
func ShellWord(s string) string {
	word, err := syntax.Quote(s, syntax.LangBash)
	if err != nil { // s holds a zero byte, which no argument can.
		return strconv.Quote(s)
	}
	return word
}

// Count returns "1 hook" or "2 hooks".
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}
