package hooks

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"syscall"
	"testing"
	"unicode/utf16"

	hooksync "github.com/hook-sync/hook-sync"
	"github.com/hook-sync/hook-sync/internal/hookfile"
)

func sumOf(content string) Sum { return sha256.Sum256([]byte(content)) }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, words string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		t.Errorf("got error %v, want one with %q", err, words)
	}
}

// write adds executable files to dir, and returns it.
func write(t *testing.T, dir string, files map[string]string) string {
	t.Helper()
	for name, content := range files {
		must(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o755))
	}
	return dir
}

// testdata/schema1.yaml is never regenerated: every later release has to open it.
func schema1(t testing.TB) string {
	data, err := os.ReadFile("testdata/schema1.yaml")
	must(t, err)
	return string(data)
}

func TestManifestOpensAsPeopleSaveIt(t *testing.T) {
	clean := schema1(t)
	want := Manifest{
		Schema: 1, Version: "1.30",
		Hooks:   map[string]Hook{"reconcile.d/10-new": {sumOf("v2"), true, []Sum{sumOf("v1")}, []string{"reconcile.d/10-old"}}},
		Retired: map[string][]Sum{"reconcile.d/20-gone": {sumOf("gone")}},
	}
	wide := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(clean)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	for name, saved := range map[string]string{
		"clean":            clean,
		"CRLF":             strings.ReplaceAll(clean, "\n", "\r\n"),
		"BOM":              "\ufeff" + clean,
		"UTF-16":           string(wide),
		"tabs":             strings.ReplaceAll(clean, "  ", "\t"),
		"comments":         "# top\n" + strings.ReplaceAll(clean, "\n", " # why\n"),
		"no final newline": strings.TrimSpace(clean),
		"document marks":   "---\n" + clean + "---\n",
		"quoted values":    strings.NewReplacer("true", `"true"`, "schema: 1", "schema: '1'").Replace(clean),
		"unquoted version": strings.ReplaceAll(clean, `"`, ""),
	} {
		if got, err := ParseManifest([]byte(saved)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: %+v, %v", name, got, err)
		}
	}
}

func TestLongManifestIsEncodedWhole(t *testing.T) {
	m := Manifest{Schema: 1, Version: "1", Hooks: map[string]Hook{}, Retired: map[string][]Sum{"gone": {sumOf("")}}}
	m.Hooks["a.d/not-utf8-\xff"] = Hook{Sum: sumOf("")}
	for i := range 1234 {
		m.Hooks[fmt.Sprint("a.d/", i)] = Hook{Sum: sumOf(fmt.Sprint(i))}
	}
	data, err := m.Encode()
	must(t, err)
	if got, err := ParseManifest(data); err != nil || !reflect.DeepEqual(got, m) {
		t.Errorf("%d hooks, %v", len(got.Hooks), err)
	}
}

func badManifests() map[string]string {
	entry := func(name string) string { return fmt.Sprintf("  %s: {sha256: %s}\n", name, sumOf("")) }
	head := "schema: 1\nhooks:\n"
	bomb := "schema: 1\nretired:\n  a: &a [" + strings.Repeat(sumOf("").String()+",", 1000) + "]\n"
	for i := range 1000 {
		bomb += fmt.Sprintf("  b%d: *a\n", i)
	}
	return map[string]string{
		`"/etc/passwd" is absolute`:                               head + entry("/etc/passwd"),
		`"a.d/../../x" holds ".."`:                                head + entry("a.d/../../x"),
		`"../x" holds ".."`:                                       "schema: 1\nretired: {../x: []}\n",
		`"../y" holds ".."`:                                       head + "  a: {sha256: " + sumOf("").String() + ", renamedFrom: [../y]}\n",
		`"a.d//x" is not of the form`:                             head + entry("a.d//x"),
		`is reserved`:                                             head + entry(".hook-sync-staging/0"),
		`line 4: "a.d/x" repeats line 3`:                          head + entry("a.d/x") + entry("a.d/x"),
		`line 2: a second document`:                               "schema: 1\n---\nschema: 1\n",
		`"hokos"; did you mean "hooks"?`:                          "schema: 1\nhokos: {}\n",
		`line 3: unknown key "sha265"`:                            head + "  a: {sha265: x}\n",
		`"abc" is not a SHA-256`:                                  head + "  a: {sha256: abc}\n",
		`"a" has no sha256`:                                       head + "  a:\n",
		`"hooks" must be a set of`:                                "schema: 1\nhooks: [a]\n",
		`lacks the line "schema: 1"`:                              "",
		`line 2 has a non-breaking space`:                         "schema: 1\nversion:\u00a0a\nhooks: {}\n",
		`limit of 100000`:                                         "schema: 1\nretired: {" + strings.Repeat("a: [], ", 2*maxHooks),
		`keys and list items than the limit of 1000000`:           "schema: 1\nretired: {a: [" + strings.Repeat("a,", 8_000_000) + "]}",
		`items than the limit`:                                    "schema: 1\nretired:\n a:\n" + strings.Repeat(" -\n", 2_000_000),
		`limit of 8192 bytes`:                                     "schema: 1\nretired:\n  ? " + strings.Repeat("a", 9000) + "\n",
		`absolute paths, not "opt"`:                               "schema: 1\nhostPaths: [opt]\n",
		`schema 2`:                                                "schema: 2\n",
		`both shipped and retired`:                                head + entry("a") + "retired: {a: []}\n",
		`aliases expand past the limit`:                           bomb,
		`line 1: "schema" must be a whole`:                        "schema: 1.5\n",
		`line 1: aliases expand past`:                             "schema: &a [*a, *a]\n",
		`line 3: "executable" must be true or false, not "maybe"`: head + "  a: {executable: maybe}\n",
		`line 4: each item of "a" must be a single value`:         "schema: 1\nretired:\n  a:\n  - [b]\n",
		`limit of 16 folders`:                                     head + entry(strings.Repeat("d/", 17)+"x"),
	}
}

func TestBadManifestNamesTheCause(t *testing.T) {
	for want, manifest := range badManifests() {
		_, err := ParseManifest([]byte(manifest))
		wantError(t, err, want)
	}
}

// The most hooks that are allowed, with as many earlier copies as fit into the limit on size.
func TestTheLargestManifestOpens(t *testing.T) {
	sum := sumOf("").String()
	var text bytes.Buffer
	text.WriteString("schema: 1\nhooks:\n")
	for i := range maxHooks {
		fmt.Fprintf(&text, "  a.d/%d:\n    sha256: %s\n    executable: true\n    previous:\n%s", i, sum, strings.Repeat("      - "+sum+"\n", 7))
	}
	m, err := ParseManifest(text.Bytes())
	if err != nil || text.Len() > hookfile.MaxSize || len(m.Hooks) != maxHooks || len(m.Hooks["a.d/0"].Previous) != 7 {
		t.Errorf("%d bytes gave %d hooks, and %v", text.Len(), len(m.Hooks), err)
	}
}

func FuzzManifest(f *testing.F) {
	f.Add([]byte(schema1(f)))
	for _, manifest := range badManifests() {
		f.Add([]byte(manifest[:min(len(manifest), 500)]))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		m, err := ParseManifest(data)
		if err != nil {
			return
		}
		for name := range m.Hooks {
			if !filepath.IsLocal(name) {
				t.Fatalf("%q is accepted", name)
			}
		}
		first, err := m.Encode()
		must(t, err)
		m, err = ParseManifest(first)
		must(t, err)
		if second, _ := m.Encode(); string(first) != string(second) {
			t.Fatalf("%s\nbecame\n%s", first, second)
		}
	})
}

func TestBrokenPackageIsRefused(t *testing.T) {
	manifest := fmt.Sprintf("schema: 1\nhooks:\n  a.d/x: {sha256: %s, executable: true}\n", sumOf("x"))
	sparse := func(name string) func(string) error {
		return func(dir string) error { return os.Truncate(filepath.Join(dir, name), hookfile.MaxSize+1) }
	}
	for want, spoil := range map[string]func(dir string) error{
		"no such file": os.RemoveAll,
		"no hook and no manifest": func(dir string) error {
			_ = os.Remove(dir + "/a.d/x")
			return os.Remove(dir + "/" + hookfile.ManifestName)
		},
		"holds no hook": func(dir string) error {
			return errors.Join(os.Rename(dir+"/a.d/x", dir+"/a.d/.gitkeep"), os.Rename(dir+"/"+hookfile.ManifestName, dir+"/.README"))
		},
		"missing from the tree": func(dir string) error { return os.Remove(dir + "/a.d/x") },
		"not listed":            func(dir string) error { return os.WriteFile(dir+"/a.d/y", nil, 0o644) },
		"checksum differs":      func(dir string) error { return os.WriteFile(dir+"/a.d/x", nil, 0o755) },
		"execute bit differs":   func(dir string) error { return os.Chmod(dir+"/a.d/x", 0o644) },
		"not a regular file": func(dir string) error {
			_ = os.Remove(dir + "/" + hookfile.ManifestName)
			return syscall.Mkfifo(dir+"/"+hookfile.ManifestName, 0o644)
		},
		`"a.d/x": it is larger than the limit of 64 MiB`:       sparse("a.d/x"),
		"manifest.yaml: it is larger than the limit of 64 MiB": sparse(hookfile.ManifestName),
		"limit of 16 folders": func(dir string) error {
			write(t, dir, map[string]string{strings.Repeat("d/", 17) + "x": ""})
			return nil
		},
	} {
		dir := write(t, t.TempDir(), map[string]string{"a.d/x": "x", hookfile.ManifestName: manifest})
		must(t, spoil(dir))
		_, err := Open(dir)
		wantError(t, err, want)
	}
}

func TestSixteenFoldersDeepIsAllowed(t *testing.T) {
	tree, err := Open(write(t, t.TempDir(), map[string]string{strings.Repeat("d/", 16) + "x": ""}))
	must(t, err)
	must(t, tree.Close())
}

func TestOurOwnManifestIsUpToDate(t *testing.T) {
	onDisk, err := Open("../default-hooks")
	if err != nil {
		t.Fatalf(`%v; run "make manifest"`, err)
	}
	defer onDisk.Close()
	embedded, err := Load(hooksync.DefaultHooks())
	must(t, err)
	if !onDisk.HasManifest || embedded.Digest() != onDisk.Digest() {
		t.Error("the embedded hooks are not those of default-hooks")
	}
}
