package main

import (
	"os"
	"strings"
	"testing"
)

func TestSnapcraftFileIsPackedWholeOrRefused(t *testing.T) {
	source, err := os.ReadFile("../../snap/snapcraft.yaml")
	if err != nil {
		t.Fatal(err)
	}
	for name, test := range map[string]struct{ old, new, version, arch, want string }{
		"as it is":      {"", "", "1.10", "arm64", "version: \"1.10\"\narchitectures:\n    - arm64"},
		"a changed app": {"restart-delay: 5s", "restart-delay: 9s", "1", "amd64", "restart-delay: 9s"},
		"a new key":     {"grade:", "epoch: 2\ngrade:", "1", "amd64", "field epoch not found"},
		"a new app key": {"    daemon: simple", "    plugs: [network]", "1", "amd64", "field plugs not found"},
		"a plugin":      {"plugin: nil", "plugin: go", "1", "amd64", "must have one part"},
		"no version":    {"", "", "", "amd64", "would refuse the version"},
		"another arch":  {"", "", "1", "s390x", "not among the platforms"},
	} {
		var got []byte
		p, err := parseProject([]byte(strings.Replace(string(source), test.old, test.new, 1)))
		if err == nil {
			got, err = p.snapYAML(test.version, test.arch)
		}
		if err != nil {
			got = []byte(err.Error())
		}
		if !strings.Contains(string(got), test.want) {
			t.Errorf("%s: want %q in:\n%s", name, test.want, got)
		}
	}
}
