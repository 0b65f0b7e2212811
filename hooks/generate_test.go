package hooks

import (
	"crypto/sha256"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"testing"

	"github.com/hook-sync/hook-sync/internal/hookfile"
)

// releases has a change, a rename and then a change, and a retirement.
var releases = []map[string]string{
	{"a.d/changed": "c1", "a.d/old": "r1", "a.d/retired": "x1"},
	{"a.d/changed": "c2", "a.d/new": "r1", "a.d/retired": "x2"},
	{"a.d/changed": "c3", "a.d/new": "r2"},
}

func checkHistory(t *testing.T, dir string, opts GenerateOptions) {
	t.Helper()
	want := Manifest{
		Schema: 1, Version: "3",
		Hooks: map[string]Hook{
			"a.d/changed": {sumOf("c3"), true, sortedSet([]Sum{sumOf("c1"), sumOf("c2")}), nil},
			"a.d/new":     {sumOf("r2"), true, []Sum{sumOf("r1")}, []string{"a.d/old"}},
		},
		Retired: map[string][]Sum{"a.d/retired": sortedSet([]Sum{sumOf("x1"), sumOf("x2")})},
	}
	opts.Version = "3"
	// Once more over its own result, and then with nothing but that.
	for _, opts := range []GenerateOptions{opts, opts, {}} {
		got, err := Generate(t.Context(), dir, opts)
		must(t, err)
		if !reflect.DeepEqual(got, want) {
			t.Fatalf("got %+v\nwant %+v", got, want)
		}
		data, err := got.Encode()
		must(t, err)
		write(t, dir, map[string]string{hookfile.ManifestName: string(data)})
	}
}

func TestGenerateFromOlderTrees(t *testing.T) {
	older := []string{write(t, t.TempDir(), releases[0]), write(t, t.TempDir(), releases[1])}
	checkHistory(t, write(t, t.TempDir(), releases[2]), GenerateOptions{Previous: older})
}

func TestGenerateFromGit(t *testing.T) {
	t.Setenv("GIT_CONFIG_NOSYSTEM", "1")
	t.Setenv("GIT_CONFIG_GLOBAL", os.DevNull)
	repo := t.TempDir()
	dir := filepath.Join(repo, "default-hooks")
	git := func(args ...string) {
		cmd := exec.Command("git", append([]string{"-C", repo, "-c", "user.name=test", "-c", "user.email=test@example.com"}, args...)...)
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("git %v: %v\n%s", args, err, out)
		}
	}
	git("init")
	git("config", "diff.renames", "false")
	write(t, repo, map[string]string{"elsewhere": "no hook"})
	for _, release := range releases {
		must(t, os.RemoveAll(dir))
		write(t, dir, release)
		git("add", ".")
		git("commit", "-m", "release")
	}
	checkHistory(t, dir, GenerateOptions{Git: true})

	git("clone", "--depth=1", "file://"+repo, "shallow")
	_, err := Generate(t.Context(), filepath.Join(repo, "shallow/default-hooks"), GenerateOptions{Git: true})
	wantError(t, err, "shallow")
}

func TestRetiringARenamedHookRetiresItsFormerNameToo(t *testing.T) {
	m, err := Generate(t.Context(), write(t, t.TempDir(), map[string]string{hookfile.ManifestName: schema1(t)}), GenerateOptions{})
	must(t, err)
	if want := sortedSet([]Sum{sumOf("v1"), sumOf("v2")}); !reflect.DeepEqual(m.Retired["reconcile.d/10-old"], want) || len(m.Retired) != 3 {
		t.Errorf("%v", m.Retired)
	}
}

func TestWhatAKilledPackageManagerLeftIsNotShipped(t *testing.T) {
	dir := write(t, t.TempDir(), map[string]string{"e.d/10-x": "#!/bin/sh\n"})
	m, err := Generate(t.Context(), dir, GenerateOptions{})
	must(t, err)
	manifest, err := m.Encode()
	must(t, err)
	write(t, dir, map[string]string{"e.d/10-x;6a01bc2f": "#!/bi", "manifest.yaml;6a01bc2f": "sche", "e.d/10-x.dpkg-new": "", "f.d.dpkg-new/10-y": ""})
	for _, withManifest := range []bool{false, true} {
		if withManifest {
			write(t, dir, map[string]string{hookfile.ManifestName: string(manifest)})
		}
		tree, err := Open(dir)
		must(t, err)
		if _, shipped := tree.Hooks["e.d/10-x"]; !shipped || len(tree.Hooks) != 1 {
			t.Errorf("with a manifest: %t; the tree has %v", withManifest, tree.Hooks)
		}
		must(t, tree.Close())
	}

	// A manifest that lists such a name has the last word.
	m.Hooks["e.d/10-x.dpkg-new"] = Hook{Sum: sha256.Sum256(nil), Executable: true}
	manifest, err = m.Encode()
	must(t, err)
	tree, err := Open(write(t, dir, map[string]string{hookfile.ManifestName: string(manifest)}))
	must(t, err)
	must(t, tree.Close())
}
