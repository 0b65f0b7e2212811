package files

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
)

// In random trees of links, loops included, Resolve agrees with the standard
// library wherever that has an answer, and keeps a missing leaf.
func TestResolveAgreesWithEvalSymlinks(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	somePath := func() (path string) {
		for range 1 + random.IntN(3) {
			path += []string{"a", "b", "c", "dir", "dir/..", "."}[random.IntN(6)] + "/"
		}
		return path
	}
	compared := 0
	for range 50 {
		root := t.TempDir()
		if err := os.Mkdir(filepath.Join(root, "dir"), 0o755); err != nil {
			t.Fatal(err)
		}
		for _, link := range []string{"a", "b", "c", "dir/a", "dir/b"} {
			target := []string{"", root + "/"}[random.IntN(2)] + somePath()
			if err := os.Symlink(target, filepath.Join(root, link)); err != nil {
				t.Fatal(err)
			}
		}
		for range 20 {
			name := root + "/" + somePath()
			got := Resolve(name + "missing")
			if want, err := filepath.EvalSymlinks(name); err == nil {
				if compared++; got != filepath.Join(want, "missing") {
					t.Errorf("Resolve(%q) = %q, want it in %q", name+"missing", got, want)
				}
			}
		}
	}
	if compared < 100 {
		t.Errorf("only %d paths had an answer", compared)
	}
}
