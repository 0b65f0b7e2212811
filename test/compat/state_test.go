package compat_test

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/rogpeppe/go-internal/txtar"
)

// The files that the released binary stored are kept as they were, in one
// archive for each script, with three exceptions. The script's folder and the
// pods' UIDs differ at each run, so they become variables. Every time becomes
// recordedAt, so that no test depends on the day on which it was recorded.
var (
	recordedAt = time.Date(2020, time.January, 1, 0, 0, 0, 0, time.UTC)
	timestamp  = regexp.MustCompile(`\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?Z`)
)

func archiveOf(ts *testscript.TestScript) string { return "testdata/state/" + ts.Name() + ".txtar" }

func variables(ts *testscript.TestScript) map[string]string {
	values := map[string]string{"${WORK}": ts.Getenv("WORK")}
	for name, uid := range nodeOf(ts).uids {
		values["${UID of "+name+"}"] = string(uid)
	}
	return values
}

// save DIR... moves folders into the script's archive. An entry's name is its
// mode and its path, which for a folder ends in a slash.
func save(ts *testscript.TestScript, _ bool, dirs []string) {
	archive := &txtar.Archive{Comment: []byte("Stored by the released binary. Do not edit; see record.sh.\n")}
	for _, dir := range dirs {
		ts.Check(filepath.Walk(ts.MkAbs(dir), func(path string, info fs.FileInfo, err error) error {
			ts.Check(err)
			archive.Files = append(archive.Files, entryFor(ts, path, info))
			return nil
		}))
		ts.Check(os.RemoveAll(ts.MkAbs(dir)))
	}
	ts.Check(os.WriteFile(archiveOf(ts), txtar.Format(archive), 0o644))
}

func entryFor(ts *testscript.TestScript, path string, info fs.FileInfo) txtar.File {
	name := fmt.Sprintf("%o %s", info.Mode().Perm(), strings.TrimPrefix(path, ts.Getenv("WORK")+"/"))
	if info.IsDir() {
		return txtar.File{Name: name + "/"}
	}
	text := timestamp.ReplaceAllString(ts.ReadFile(path), recordedAt.Format(time.RFC3339))
	for variable, value := range variables(ts) {
		text = strings.ReplaceAll(text, value, variable)
	}
	return txtar.File{Name: name, Data: []byte(text)}
}

// restore unpacks the script's archive.
func restore(ts *testscript.TestScript, _ bool, _ []string) {
	archive, err := txtar.ParseFile(archiveOf(ts))
	ts.Check(err)
	for _, entry := range archive.Files {
		var mode fs.FileMode
		var path string
		_, err := fmt.Sscanf(entry.Name, "%o %s", &mode, &path)
		ts.Check(err)
		if strings.HasSuffix(path, "/") {
			ts.Check(os.MkdirAll(ts.MkAbs(path), mode))
			continue
		}
		text := string(entry.Data)
		for variable, value := range variables(ts) {
			text = strings.ReplaceAll(text, variable, value)
		}
		ts.Check(os.WriteFile(ts.MkAbs(path), []byte(text), mode))
	}
}
