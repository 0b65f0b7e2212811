// Package report renders results as text, JSON or YAML, and keeps text from
// files or the cluster from acting on a terminal.
package report

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"unicode/utf8"

	"gopkg.in/yaml.v3"
)

// Format is the value of -o. It implements pflag.Value.
type Format string

// The formats.
const (
	Text Format = "text"
	JSON Format = "json"
	YAML Format = "yaml"
)

func (f *Format) String() string { return string(*f) }

// Type names the flag's value in help.
func (*Format) Type() string { return "format" }

// Set accepts the name of a format.
func (f *Format) Set(s string) error {
	switch Format(s) {
	case Text, JSON, YAML:
		*f = Format(s)
		return nil
	}
	return errors.New("use text, json or yaml")
}

// Header is the start of every report. Embed it.
type Header struct {
	Schema int  `json:"schema"`
	DryRun bool `json:"dryRun"`
}

// NewHeader returns the header of this release's reports.
func NewHeader(dryRun bool) Header { return Header{Schema: 1, DryRun: dryRun} }

// Report is a result. Its JSON tags give the JSON and the YAML form.
type Report interface {
	// Text writes the form for people.
	Text(page *Page)
}

// Write renders r as one document.
func Write(w io.Writer, format Format, r Report) error {
	if format == Text {
		var page Page
		r.Text(&page)
		if bytes.HasSuffix(page.text.Bytes(), []byte("\n\n")) {
			page.text.Truncate(page.text.Len() - 1) // a gap that nothing follows
		}
		text := page.text.String()
		if page.continued && text != "" {
			text = "\n" + text
		}
		_, err := io.WriteString(w, text)
		return err
	}
	var data bytes.Buffer
	encoder := json.NewEncoder(&data)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(r); err != nil {
		return err
	}
	document := EscapeControls(data.Bytes())
	if format == YAML {
		return writeYAML(w, document)
	}
	_, err := w.Write(document)
	return err
}

// EscapeControls escapes the characters that encoding/json leaves as they are,
// although a terminal would act on them or YAML forbids them.
func EscapeControls(document []byte) []byte {
	escaped := make([]byte, 0, len(document))
	for _, r := range string(document) {
		if 0x7f <= r && r <= 0x9f || r == 0xfeff || r == 0xfffe || r == 0xffff {
			escaped = fmt.Appendf(escaped, `\u%04x`, r)
		} else {
			escaped = utf8.AppendRune(escaped, r)
		}
	}
	return escaped
}

// writeYAML converts the JSON form, so that the two forms cannot differ.
func writeYAML(w io.Writer, document []byte) error {
	var node yaml.Node
	if err := yaml.Unmarshal(document, &node); err != nil {
		return err
	}
	useBlockStyle(&node)
	encoder := yaml.NewEncoder(w)
	encoder.SetIndent(2)
	return errors.Join(encoder.Encode(&node), encoder.Close())
}

// useBlockStyle also takes the quotes off the strings that need none.
func useBlockStyle(node *yaml.Node) {
	if node.Tag != "!!str" || isPlainText(node.Value) {
		node.Style = 0
	}
	for _, child := range node.Content {
		useBlockStyle(child)
	}
}

// isPlainText reports whether every YAML parser reads text as a string when it
// has no quotes. Parsers disagree about numbers and dates: YAML 1.1 reads 1:1.5
// as 61.5. But none of those begins with a letter or a slash.
func isPlainText(text string) bool {
	if text == "" || Safe(text) != text {
		return false
	}
	lower := strings.ToLower(text)
	if slices.Contains([]string{"y", "n", "yes", "no", "on", "off", "true", "false", "null"}, lower) {
		return false
	}
	return lower[0] == '/' || 'a' <= lower[0] && lower[0] <= 'z'
}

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
