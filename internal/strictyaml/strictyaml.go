// Package strictyaml decodes the YAML that people write, and refuses what it
// would otherwise misread, in words that name the line and no Go type.
//
// It walks yaml.v3's node tree itself. The library's own decoder looks for
// repeated keys in quadratic time, which a large manifest cannot afford.
package strictyaml

import (
	"bytes"
	"encoding"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"
	"time"

	"gopkg.in/yaml.v3"

	"github.com/hook-sync/hook-sync/internal/hint"
)

// mostAliased bounds the values that aliases may expand to.
const mostAliased = 100_000

// Decode fills into, a pointer to a struct with yaml tags, from one document.
// Keys that are left out or empty keep the value they had.
func Decode[T any](data []byte, into *T) error {
	decoder := yaml.NewDecoder(bytes.NewReader(untab(data)))
	var document *yaml.Node
	for {
		var next yaml.Node
		switch err := decoder.Decode(&next); {
		case errors.Is(err, io.EOF) && document == nil:
			return nil
		case errors.Is(err, io.EOF):
			return (&walk{keys: map[reflect.Type][]string{}}).decode(document, reflect.ValueOf(into).Elem(), "the file")
		case err != nil:
			return syntaxError(data, err)
		case next.Content[0].ShortTag() == "!!null":
		case document != nil:
			return hint.With(fmt.Errorf("line %d: a second document begins", next.Line), `keep one document, and remove the "---"`)
		default:
			document = next.Content[0]
		}
	}
}

// syntaxError points at what pasting leaves in a file, which the parser only
// trips over some lines away.
func syntaxError(data []byte, err error) error {
	err = errors.New(strings.TrimPrefix(err.Error(), "yaml: "))
	for _, suspect := range [][2]string{{"```", "a Markdown fence"}, {"\u00a0", "a non-breaking space"}, {"\n\t", "a tab in place of spaces"}} {
		if at := bytes.Index(data, []byte(suspect[0])); at >= 0 {
			return fmt.Errorf("%w (line %d has %s)", err, 1+bytes.Count(data[:at+1], []byte("\n")), suspect[1])
		}
	}
	return err
}

// untab turns tabs that indent a line into spaces, since YAML forbids them.
func untab(data []byte) []byte {
	if !bytes.HasPrefix(data, []byte("\t")) && !bytes.Contains(data, []byte("\n\t")) || bytes.IndexByte(data, 0) >= 0 {
		return data
	}
	var out []byte
	for line := range bytes.Lines(data) {
		rest := bytes.TrimLeft(line, "\t")
		out = append(append(out, bytes.Repeat([]byte("        "), len(line)-len(rest))...), rest...)
	}
	return out
}

type walk struct {
	inAlias, aliased int
	keys             map[reflect.Type][]string // of each struct, by field
}

func (w *walk) decode(node *yaml.Node, into reflect.Value, what string) error {
	if node.Kind == yaml.AliasNode {
		w.inAlias++
		defer func() { w.inAlias-- }()
		node = node.Alias
	}
	if w.inAlias > 0 {
		if w.aliased++; w.aliased > mostAliased {
			return fmt.Errorf("line %d: aliases expand past the limit of %d values", node.Line, mostAliased)
		}
	}
	if node.ShortTag() == "!!null" {
		return nil
	}
	if text, ok := reflect.TypeAssert[encoding.TextUnmarshaler](into.Addr()); ok {
		return decodeText(node, text, what)
	}
	switch into.Kind() {
	case reflect.Pointer:
		into.Set(reflect.New(into.Type().Elem()))
		return w.decode(node, into.Elem(), what)
	case reflect.Struct, reflect.Map:
		return w.decodeMapping(node, into, what)
	case reflect.Slice:
		return w.decodeList(node, into, what)
	default:
		return decodeScalar(node, into, what)
	}
}

func (w *walk) decodeList(node *yaml.Node, into reflect.Value, what string) error {
	if node.Kind != yaml.SequenceNode {
		return mismatch(node, what, "a list, such as [a, b]")
	}
	into.Set(reflect.MakeSlice(into.Type(), len(node.Content), len(node.Content)))
	for i, item := range node.Content {
		if err := w.decode(item, into.Index(i), "each item of "+what); err != nil {
			return err
		}
	}
	return nil
}

func (w *walk) decodeMapping(node *yaml.Node, into reflect.Value, what string) error {
	if node.Kind != yaml.MappingNode {
		return mismatch(node, what, `a set of "key: value" lines`)
	}
	if into.Kind() == reflect.Map {
		into.Set(reflect.MakeMapWithSize(into.Type(), len(node.Content)/2))
	}
	seen := map[string]int{}
	for pair := range slices.Chunk(node.Content, 2) {
		key, err := w.key(pair[0])
		if err != nil {
			return err
		}
		if first, again := seen[key]; again {
			return fmt.Errorf("line %d: %q repeats line %d", pair[0].Line, key, first)
		}
		seen[key] = pair[0].Line
		value, err := w.slot(into, key)
		if err != nil {
			return fmt.Errorf("line %d: %w", pair[0].Line, err)
		}
		if err := w.decode(pair[1], value, `"`+key+`"`); err != nil {
			return err
		}
		if into.Kind() == reflect.Map {
			into.SetMapIndex(reflect.ValueOf(key), value)
		}
	}
	return nil
}

func (w *walk) key(node *yaml.Node) (string, error) {
	if node.Kind == yaml.ScalarNode && node.Tag == "!!str" {
		return node.Value, nil
	}
	var key string
	err := w.decode(node, reflect.ValueOf(&key).Elem(), "a key")
	return key, err
}

// slot returns the struct's field for key, or a new element of the map.
func (w *walk) slot(of reflect.Value, key string) (reflect.Value, error) {
	if of.Kind() == reflect.Map {
		return reflect.New(of.Type().Elem()).Elem(), nil
	}
	known := w.keys[of.Type()]
	if known == nil {
		for i := range of.NumField() {
			name, _, _ := strings.Cut(of.Type().Field(i).Tag.Get("yaml"), ",")
			known = append(known, name)
		}
		w.keys[of.Type()] = known
	}
	if i := slices.Index(known, key); i >= 0 {
		return of.Field(i), nil
	}
	return reflect.Value{}, hint.With(fmt.Errorf("unknown key %.64q; did you mean %q?", key, hint.Nearest(key, known, 1)[0]),
		"the keys here are %s", strings.Join(known, ", "))
}

func decodeText(node *yaml.Node, into encoding.TextUnmarshaler, what string) error {
	if node.Kind != yaml.ScalarNode {
		return mismatch(node, what, "a single value")
	}
	if err := into.UnmarshalText([]byte(node.Value)); err != nil {
		return fmt.Errorf("line %d: %s: %w", node.Line, what, err)
	}
	return nil
}

func decodeScalar(node *yaml.Node, into reflect.Value, what string) error {
	if node.Kind == yaml.ScalarNode && into.Kind() == reflect.String && node.Tag != "!!binary" {
		into.SetString(node.Value) // as written: 1.30 is not 1.3
		return nil
	}
	if node.Tag == "!!bool" && into.Kind() == reflect.Bool && (node.Value == "true" || node.Value == "false") {
		into.SetBool(node.Value == "true") // as below, without a new decoder for each hook
		return nil
	}
	want := "a single value"
	switch {
	case into.Type() == reflect.TypeFor[time.Duration]():
		want = "a duration with a unit, such as 90s"
	case into.Kind() == reflect.Bool:
		want = "true or false"
	case into.CanInt():
		want = "a whole number"
	}
	plain := *node
	if plain.Style&yaml.TaggedStyle == 0 {
		plain.Style, plain.Tag = 0, "" // "true" and "16" mean the same in quotes
	}
	if plain.Kind != yaml.ScalarNode || plain.ShortTag() == "!!float" || plain.ShortTag() == "!!null" || plain.Decode(into.Addr().Interface()) != nil {
		return mismatch(node, what, want)
	}
	return nil
}

func mismatch(node *yaml.Node, what, want string) error {
	if node.Kind == yaml.ScalarNode {
		return fmt.Errorf("line %d: %s must be %s, not %.64q", node.Line, what, want, node.Value)
	}
	return fmt.Errorf("line %d: %s must be %s", node.Line, what, want)
}
