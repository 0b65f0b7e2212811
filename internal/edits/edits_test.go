package edits

import (
	"crypto/sha256"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/hook-sync/hook-sync/hooks"
	"github.com/hook-sync/hook-sync/sync"
)

func folder(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, text := range files {
		file := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(file), 0o755); err != nil {
			t.Fatal(err)
		}
		err := os.WriteFile(file, []byte(text), 0o666)
		if target, isLink := strings.CutPrefix(text, "-> "); isLink {
			_ = os.Remove(file)
			err = os.Symlink(target, file)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func own(name, text string) sync.Edit {
	return sync.Edit{Path: name, Difference: sync.Difference{Sum: sha256.Sum256([]byte(text))}, Text: []byte(text)}
}

func TestEveryEditComesBackAsItWasWritten(t *testing.T) {
	changed := own("a.d/changed", "#!/bin/sh\n")
	changed.BasedOn, changed.Disabled, changed.Private = hooks.Sum{0x12, 0x34}, true, true
	want := []sync.Edit{
		own("a.d/# odd: [name]\n\xff", "x"), own("a.d/bom", "\xef\xbb\xbfx"), changed, own("a.d/crlf", "GET /\r\n"),
		{Path: "a.d/deleted", Difference: sync.Difference{Deleted: true}}, own("a.d/empty", ""),
		{Path: "a.d/enabled", Difference: sync.Difference{Enabled: true}},
		own("a.d/markers", "<<<<<<< a\n=======\n>>>>>>> b\n"), own("a.d/program", "\x7fELF\x00\r\n"), own("true", "x"),
	}
	dir := t.TempDir()
	for _, wantChanged := range []bool{true, false} {
		if changed, err := Write(dir, dir, want); err != nil || changed != wantChanged {
			t.Fatalf("changed: %t, %v", changed, err)
		}
	}
	if got, err := Read(dir); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("read %+v, %v", got, err)
	}
	if _, err := Write(dir, dir, nil); err != nil {
		t.Fatal(err)
	}
	if left, _ := os.ReadDir(dir); len(left) != 1 {
		t.Errorf("with no edits, the folder has %v", left)
	}
}

// Nodes of different releases are compared by their digests, so the one here never changes.
func TestATextCountsTheSameHoweverItIsSaved(t *testing.T) {
	for _, text := range []string{"a\nb\n", "a\r\nb\r\n", "a\nb\r\n", "a\rb\r", "\xef\xbb\xbfa\r\nb\r\n", "\xff\xfea\x00\r\x00\n\x00b\x00\r\x00\n\x00"} {
		got, err := Read(folder(t, map[string]string{
			listFile: "\xef\xbb\xbf# Ours.\r\nschema: 1\r\nhooks:\r\n\ta.d/x:\r\n", "hooks/a.d/x": text, "hooks/a.d/x~": "", "hooks/.gitkeep": "", "README.md": "",
		}))
		if err != nil || string(got[0].Text) != "a\nb\n" || Digest(got) != "bd01a81b2c33" {
			t.Errorf("%q: read %+v with the digest %s, %v", text, got, Digest(got), err)
		}
	}
}

func TestAWrongFolderIsRefused(t *testing.T) {
	const start = "schema: 1\nhooks:\n  "
	outside := folder(t, map[string]string{"x": "secret"})
	for want, files := range map[string]map[string]string{
		"has no edits.yaml":   {"hooks/a.d/x": ""},
		"no schema number":    {listFile: ""},
		"has schema 2":        {listFile: "schema: 2\nother: 1"},
		`holds ".."`:          {listFile: start + "../x: {deleted: true}"},
		"is absolute":         {listFile: start + "/etc/x: {deleted: true}"},
		"is reserved":         {listFile: start + ".hook-sync-staging/x: {deleted: true}"},
		`mean "disabled"`:     {listFile: start + "a.d/x: {disable: true}"},
		"repeats line":        {listFile: start + "a.d/x: {deleted: true}\n  a.d/x: {disabled: true}"},
		"64 hex digits":       {listFile: start + "a.d/x: {basedOn: 3699}", "hooks/a.d/x": ""},
		"contradict":          {listFile: start + "a.d/x: {deleted: true, disabled: true}"},
		"is missing":          {listFile: start + "a.d/x: {}"},
		"listed as deleted":   {listFile: start + "a.d/x: {deleted: true}", "hooks/a.d/x": ""},
		"it is empty":         {listFile: start + "a.d/x: {}", "hooks/a.d/x": ""},
		"is not listed":       {listFile: start, "hooks/a.d/x": ""},
		"not a regular file":  {listFile: start + "a.d: {}", "hooks/a.d/x": ""},
		"escapes from parent": {listFile: start + "a.d/x: {}", "hooks/a.d/x": "-> " + outside + "/x"},
		"conflict markers":    {listFile: start + "a.d/x: {}", "hooks/a.d/x": "<<<<<<< HEAD\r\na\r\n=======\r\nb\r\n>>>>>>> main\r\n"},
	} {
		if _, err := Read(folder(t, files)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAnExportReplacesOnlyAnEarlierExport(t *testing.T) {
	outside := t.TempDir()
	for _, files := range []map[string]string{{"hooks/a.d/x": "mine"}, {listFile: "<<<<<<<"}, {"hooks": "-> " + outside}} {
		if changed, err := Write(folder(t, files), outside, []sync.Edit{own("a.d/x", "new")}); err == nil || changed {
			t.Errorf("over %v: changed: %t, %v", files, changed, err)
		}
	}
	if written, _ := os.ReadDir(outside); len(written) > 0 {
		t.Errorf("it wrote %v through a link", written)
	}
}

func TestAHookInAClosedFolderIsExportedForItsOwnerAlone(t *testing.T) {
	installed, dir := t.TempDir(), t.TempDir()
	if err := os.Mkdir(installed+"/a.d", 0o700); err != nil {
		t.Fatal(err)
	}
	_, err := Write(dir, installed, []sync.Edit{own("a.d/x", "secret")})
	if info, _ := os.Stat(dir + "/hooks/a.d/x"); err != nil || info.Mode() != 0o700 {
		t.Errorf("%v, %v", info, err)
	}
}
