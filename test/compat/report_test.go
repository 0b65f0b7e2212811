package compat_test

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"
	"sigs.k8s.io/yaml"
)

// anyText stands in a recorded report for text that may change: wording, times
// and paths of the test's machine.
const anyText = "*"

// stableFields hold names and fixed values, which scripts compare.
var stableFields = []string{
	"action", "command", "conflicts", "cordon", "direction", "from", "id", "lastVersion", "marker", "name",
	"namespace", "node", "path", "result", "retired", "revision", "shipped", "state", "status",
}

// report NAME checks that stdout is one JSON document, and that it holds all
// that the released binary printed here, which is in testdata/reports/NAME.yaml.
func report(ts *testscript.TestScript, _ bool, args []string) {
	file := "testdata/reports/" + args[0] + ".yaml"
	var got, want any
	ts.Check(json.Unmarshal([]byte(ts.ReadFile("stdout")), &got))
	if *record {
		data, err := yaml.Marshal(withoutWording("", got))
		ts.Check(err)
		ts.Check(os.WriteFile(file, data, 0o644))
	}
	data, err := os.ReadFile(file)
	ts.Check(err)
	ts.Check(yaml.Unmarshal(data, &want))
	ts.Check(holds(args[0], got, want))
}

func withoutWording(field string, value any) any {
	switch value := value.(type) {
	case map[string]any:
		object := map[string]any{}
		for name, member := range value {
			object[name] = withoutWording(name, member)
		}
		return object
	case []any:
		list := []any{}
		for _, item := range value {
			list = append(list, withoutWording(field, item))
		}
		return list
	case string:
		if !slices.Contains(stableFields, field) || strings.Contains(value, " ") {
			return anyText
		}
	}
	return value
}

// holds checks that got has all that want has. It may have more fields, and
// more entries in its lists.
func holds(place string, got, want any) error {
	if fmt.Sprintf("%T", got) != fmt.Sprintf("%T", want) {
		return fmt.Errorf("%s is %#v, and the release had %#v", place, got, want)
	}
	switch want := want.(type) {
	case map[string]any:
		for name, member := range want {
			if err := holds(place+"."+name, got.(map[string]any)[name], member); err != nil {
				return err
			}
		}
	case []any:
		for _, item := range want {
			if !slices.ContainsFunc(got.([]any), func(candidate any) bool { return holds(place, candidate, item) == nil }) {
				return fmt.Errorf("%s has no entry like %v", place, item)
			}
		}
	default:
		if want != anyText && got != want {
			return fmt.Errorf("%s is %#v, and the release had %#v", place, got, want)
		}
	}
	return nil
}
