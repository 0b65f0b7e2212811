// Package strictyaml decodes the YAML that people write, and refuses what
// yaml.v3 would misread.
//
// It gives yaml.v3 one value at a time, for two reasons. The library's errors
// name a Go type and no key. And it looks for repeated keys by comparing each
// with every other, which takes minutes for the longest manifest.
package strictyaml

import (
	"encoding"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"gopkg.in/yaml.v3"

	"github.com/hook-sync/hook-sync/internal/hint"
)

// Decode fills into, a pointer to a struct with yaml tags, from one document.
// Keys that are left out or empty keep the value they had.
func Decode[T any](data []byte, into *T) error {
	document, err := parse(data)
	if err != nil {
		return err
	}
	if err := expandAliases(document, false, new(int)); err != nil {
		return err
	}
	return decode(document, into, "the file")
}

// Map is a mapping whose keys the file chooses.
type Map[V any] map[string]V

func (m *Map[V]) decodeEntries(node *yaml.Node, name string) error {
	*m = Map[V]{}
	return eachEntry(node, name, func(key, value *yaml.Node) error {
		var entry V
		err := decode(value, &entry, `"`+key.Value+`"`)
		(*m)[key.Value] = entry
		return err
	})
}

type anyMap interface {
	decodeEntries(node *yaml.Node, name string) error
}

// decode fills the value that into points to. An error calls the value by name.
func decode(node *yaml.Node, into any, name string) error {
	if isEmpty(node) {
		return nil
	}
	if m, ok := into.(anyMap); ok {
		return m.decodeEntries(node, name)
	}
	keys, fields := fieldsOf(into)
	if keys == nil {
		return decodeValue(node, into, name)
	}
	return eachEntry(node, name, func(key, value *yaml.Node) error {
		if i := slices.Index(keys, key.Value); i >= 0 {
			return decode(value, fields[i], `"`+key.Value+`"`)
		}
		return hint.With(fmt.Errorf("line %d: unknown key %.64q; did you mean %q?", key.Line, key.Value, hint.Nearest(key.Value, keys, 1)[0]),
			"the keys here are %s", strings.Join(keys, ", "))
	})
}

// fieldsOf returns the keys of a struct and pointers to its fields, or nil for any other value.
func fieldsOf(pointer any) (keys []string, fields []any) {
	if value := reflect.ValueOf(pointer).Elem(); value.Kind() == reflect.Struct {
		for field, content := range value.Fields() {
			key, _, _ := strings.Cut(field.Tag.Get("yaml"), ",")
			keys, fields = append(keys, key), append(fields, content.Addr().Interface())
		}
	}
	return keys, fields
}

func eachEntry(mapping *yaml.Node, name string, visit func(key, value *yaml.Node) error) error {
	if mapping.Kind != yaml.MappingNode {
		return mismatch(mapping, name, `a set of "key: value" lines`)
	}
	lines := map[string]int{}
	for entry := range slices.Chunk(mapping.Content, 2) {
		key := entry[0]
		if key.Tag != "!!str" { // A name that is not UTF-8 is written as !!binary.
			var text string
			if err := decode(key, &text, "a key"); err != nil {
				return err
			}
			key.Value = text
		}
		if first, repeated := lines[key.Value]; repeated {
			return fmt.Errorf("line %d: %q repeats line %d", key.Line, key.Value, first)
		}
		lines[key.Value] = key.Line
		if err := visit(key, entry[1]); err != nil {
			return err
		}
	}
	return nil
}

// decodeValue has yaml.v3 decode a single value, or a list of single values.
func decodeValue(node *yaml.Node, into any, name string) error {
	value, kind, want := *node, yaml.ScalarNode, ""
	switch into.(type) {
	case *string, encoding.TextUnmarshaler:
		want = "a single value"
	case *time.Duration:
		want = "a duration with a unit, such as 90s"
	case *bool, **bool:
		value.Style, value.Tag, want = 0, "", "true or false" // Quotes make no difference.
	case *int:
		value.Style, value.Tag, want = 0, "", "a whole number"
		if value.ShortTag() != "!!int" { // yaml.v3 would cut 1.5 down to 1.
			return mismatch(node, name, want)
		}
	default:
		kind, want = yaml.SequenceNode, "a list, such as [a, b]"
	}
	if value.Kind != kind || isEmpty(&value) {
		return mismatch(node, name, want)
	}
	for _, item := range value.Content {
		if item.Kind != yaml.ScalarNode {
			return mismatch(item, "each item of "+name, "a single value")
		}
		if _, isText := into.(*[]string); isText && isEmpty(item) {
			item.SetString("") // yaml.v3 would drop the item without a word.
		}
	}
	err := value.Decode(into)
	if _, ok := errors.AsType[*yaml.TypeError](err); ok {
		return mismatch(node, name, want)
	} else if err != nil {
		return fmt.Errorf("line %d: %s: %w", node.Line, name, err)
	}
	return nil
}

func mismatch(node *yaml.Node, name, want string) error {
	if node.Kind == yaml.ScalarNode {
		return fmt.Errorf("line %d: %s must be %s, not %.64q", node.Line, name, want, node.Value)
	}
	return fmt.Errorf("line %d: %s must be %s", node.Line, name, want)
}
