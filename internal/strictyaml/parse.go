package strictyaml

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/internal/hint"
)

// parse returns the one document in data. Empty documents do not count.
func parse(data []byte) (*yaml.Node, error) {
	if err := CheckSize(data); err != nil {
		return nil, err
	}
	decoder := yaml.NewDecoder(bytes.NewReader(untab(data)))
	document := new(yaml.Node)
	for {
		var next yaml.Node
		err := decoder.Decode(&next)
		switch {
		case errors.Is(err, io.EOF):
			return document, nil
		case err != nil:
			return nil, syntaxError(data, err)
		case isEmpty(next.Content[0]):
		case !isEmpty(document):
			return nil, hint.With(fmt.Errorf("line %d: a second document begins", next.Line), `keep one document, and remove the "---"`)
		default:
			document = next.Content[0]
		}
	}
}

func isEmpty(node *yaml.Node) bool { return node.ShortTag() == "!!null" }

// syntaxError adds to the parser's error what pasting may have left in the
// file, because the parser often fails some lines away from it.
func syntaxError(data []byte, err error) error {
	err = errors.New(strings.TrimPrefix(err.Error(), "yaml: "))
	for _, suspect := range [][2]string{{"```", "a Markdown fence"}, {"\u00a0", "a non-breaking space"}, {"\n\t", "a tab in place of spaces"}} {
		if at := bytes.Index(data, []byte(suspect[0])); at >= 0 {
			return fmt.Errorf("%w (line %d has %s)", err, 1+bytes.Count(data[:at+1], []byte("\n")), suspect[1])
		}
	}
	return err
}

// untab turns tabs that indent a line into spaces, since YAML forbids them. It
// leaves UTF-16 alone, which it knows by its zero bytes. It also leaves a file
// with so many tabs that the spaces would fill the memory.
func untab(data []byte) []byte {
	if bytes.IndexByte(data, 0) >= 0 || bytes.Count(data, []byte("\t")) > 4*maxEntries {
		return data
	}
	out := make([]byte, 0, len(data))
	for line := range bytes.Lines(data) {
		rest := bytes.TrimLeft(line, "\t")
		out = append(out, bytes.Repeat([]byte("        "), len(line)-len(rest))...)
		out = append(out, rest...)
	}
	return out
}

// maxAliased is the limit on the values that aliases expand to.
const maxAliased = 100_000

// expandAliases replaces each alias by what it names, and counts the values
// that this adds. The limit also ends an alias that holds itself.
func expandAliases(node *yaml.Node, inAlias bool, count *int) error {
	if node.Alias != nil {
		*node, inAlias = *node.Alias, true
	}
	if inAlias {
		*count += 1 + len(node.Value)/256 // A long text counts as many.
	}
	if *count > maxAliased {
		return hint.Mark(files.ErrLimit, fmt.Errorf("line %d: aliases expand past the limit of %d values", node.Line, maxAliased))
	}
	for _, child := range node.Content {
		if err := expandAliases(child, inAlias, count); err != nil {
			return err
		}
	}
	return nil
}

// maxEntries is the limit on the keys and list items of one file. A parser
// needs some hundred bytes of memory for each, however short it is in the text.
const maxEntries = 1_000_000

// checksumDigits is the length of a SHA-256 checksum in hex.
const checksumDigits = 64

// CheckSize refuses YAML or JSON with too many entries, without parsing it. It
// counts the characters that can begin an entry, wherever they stand. Checksums
// do not count: they are so long that the limit on a file's size bounds them.
func CheckSize(data []byte) error {
	if len(data) <= maxEntries {
		return nil
	}
	entries := 0
	for i := range data {
		if beginsEntry(data[i:]) && !beginsChecksum(data[i+1:]) {
			entries++
		}
	}
	if entries > maxEntries {
		return hint.Mark(files.ErrLimit, fmt.Errorf("it has more keys and list items than the limit of %d", maxEntries))
	}
	return nil
}

func beginsEntry(text []byte) bool {
	switch text[0] {
	case ':', ',', '?', '[', '{':
		return true
	case '-': // In front of a visible ASCII character, a dash is part of a word.
		return len(text) == 1 || text[1] <= ' ' || text[1] > '~'
	}
	return false
}

func beginsChecksum(text []byte) bool {
	text = bytes.TrimLeft(text, " \t\r\n\"'")
	return len(text) >= checksumDigits && len(bytes.TrimLeft(text[:checksumDigits], "0123456789abcdefABCDEF")) == 0
}
