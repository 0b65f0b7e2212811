package compat_test

import (
	"path/filepath"
	"strings"
	"testing"
)

func TestTheGoAPIOnlyGrows(t *testing.T) {
	t.Parallel()
	noteSources()
	// The Makefile pins the tool's version, and builds it on first use.
	tool, err := output("../..", "make", "--silent", "--no-print-directory", "apidiff")
	must(t, err)
	apidiff := strings.TrimSpace(tool)

	for name, pkg := range map[string]string{"root": ".", "hooks": "./hooks", "sync": "./sync"} {
		released, err := filepath.Abs("testdata/api/" + name + ".export")
		must(t, err)
		if *record {
			_, err := inSource(apidiff, "-w", released, pkg)
			must(t, err)
		}
		breaks, err := inSource(apidiff, "-incompatible", released, pkg)
		must(t, err)
		if breaks != "" {
			t.Errorf("package %s breaks its released API:\n%s", name, breaks)
		}
	}
}
