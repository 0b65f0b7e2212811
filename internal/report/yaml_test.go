package report

import (
	"bytes"
	"encoding/json"
	"os/exec"
	"slices"
	"testing"

	"gopkg.in/yaml.v3"
	kubeyaml "sigs.k8s.io/yaml"
)

// tricky returns strings that some YAML parser takes for something else, and
// every string of up to three characters that mean something in YAML.
func tricky() []string {
	all := append([]string{
		"1:1.5", "1:30", "\nleading", "trailing\n", " padded ", "0o17", "017", "1_000", "0b1", "1e3", ".inf", ".NaN", "2024-01-01",
		"2001-12-14 21:59:43.10 -5", "=", "<<", "~", "Null", "oFF", "", "a: b", "a #b", "a\u2028b", "a\u0085b", "a\u00a0", "\ufeffa", "a\r\nb",
	}, hostile...)
	const special = "a1:#- \n'\"[.,"
	for _, a := range special {
		for _, b := range special {
			all = append(all, string([]rune{a, b}))
			for _, c := range special {
				all = append(all, string([]rune{a, b, c}))
			}
		}
	}
	return all
}

// throughPyYAML reads YAML 1.1, as Ansible does.
func throughPyYAML(document []byte) ([]byte, error) {
	cmd := exec.Command("/usr/bin/python3", "-c", "import json, sys, yaml; json.dump(yaml.safe_load(sys.stdin.buffer), sys.stdout)")
	cmd.Stdin = bytes.NewReader(document)
	return cmd.CombinedOutput()
}

func throughYAMLv3(document []byte) ([]byte, error) {
	var value any
	if err := yaml.Unmarshal(document, &value); err != nil {
		return nil, err
	}
	return json.Marshal(value)
}

func TestOtherParsersReadOurYAMLAsOurJSON(t *testing.T) {
	want := tricky()
	var document bytes.Buffer
	if err := Write(&document, YAML, words{want}); err != nil {
		t.Fatal(err)
	}
	for parser, toJSON := range map[string]func([]byte) ([]byte, error){
		"PyYAML (the package python3-yaml)": throughPyYAML, "yaml.v3": throughYAMLv3, "kubectl's": kubeyaml.YAMLToJSON,
	} {
		var got words
		converted, err := toJSON(document.Bytes())
		if err == nil {
			err = json.Unmarshal(converted, &got)
		}
		if err != nil || !slices.Equal(got.Words, want) {
			t.Errorf("%s: %v\n%.600s", parser, err, converted)
		}
	}
}
