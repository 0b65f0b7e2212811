package edits

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"

	"github.com/spf13/afero"

	"github.com/hook-sync/hook-sync/hooks"
	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/internal/hint"
	"github.com/hook-sync/hook-sync/internal/hookfile"
	"github.com/hook-sync/hook-sync/internal/strictyaml"
	"github.com/hook-sync/hook-sync/sync"
)

// Read returns the edits in a folder, in order and with their texts. It follows no
// link that leads out of the folder.
func Read(dir string) ([]sync.Edit, error) {
	edits, err := read(dir)
	if err != nil {
		return nil, fmt.Errorf("cannot use the edits in %q: %w", dir, err)
	}
	return edits, nil
}

func read(dir string) (edits []sync.Edit, err error) {
	const advice = `name the folder that "hook-sync edits export" wrote`
	fsys, err := files.Open(dir)
	if err != nil {
		return nil, hint.With(files.Cause(err), advice)
	}
	defer fsys.Close()
	entries, err := readList(fsys)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, hint.With(fmt.Errorf("it has no %s", listFile), advice)
	} else if err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		edit, err := readEdit(fsys, name, entries[name])
		if err != nil {
			return nil, fmt.Errorf("%q: %w", name, err)
		}
		// A copy of the shipped hook that nobody has changed yet is no edit.
		if edit.Text != nil || edit.Disabled || edit.Enabled || edit.Deleted {
			edits = append(edits, edit)
		}
	}
	return edits, checkAllListed(fsys, entries)
}

func readList(fsys files.FS) (map[string]entry, error) {
	var list struct {
		Schema int                   `yaml:"schema"`
		Hooks  strictyaml.Map[entry] `yaml:"hooks"`
	}
	data, err := files.ReadFile(fsys, listFile, hookfile.MaxSize)
	if err == nil {
		err = strictyaml.Decode(data, &list)
	}
	switch {
	case list.Schema > schema:
		err = hint.With(fmt.Errorf("it has schema %d, and this release knows %d", list.Schema, schema), "use the later release of hook-sync that wrote it")
	case err == nil && list.Schema != schema:
		err = hint.With(errors.New("it has no schema number"), `begin it with the line "schema: %d"`, schema)
	}
	for _, name := range slices.Sorted(maps.Keys(list.Hooks)) {
		if err == nil {
			err = hint.With(hookfile.CheckPath(name), "name each hook by its path below the hooks folder, such as reconcile.d/50-site")
		}
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", listFile, files.Cause(err))
	}
	return list.Hooks, nil
}

func readEdit(fsys files.FS, name string, e entry) (sync.Edit, error) {
	edit := sync.Edit{Path: name, Private: e.Private}
	edit.Disabled, edit.Enabled, edit.Deleted = e.Disabled, e.Enabled, e.Deleted
	file := path.Join(textsFolder, name)
	text, err := files.ReadFile(fsys, file, hookfile.MaxSize)
	hasText, needsText := !files.Absent(err), e.BasedOn != hooks.Sum{} || !e.Disabled && !e.Enabled && !e.Deleted
	switch {
	case e.Disabled && e.Enabled, e.Deleted && e != entry{Deleted: true}:
		return edit, hint.With(errors.New("its keys contradict each other"), `give "deleted" alone, and only one of "disabled" and "enabled"`)
	case e.Deleted && hasText:
		return edit, hint.With(fmt.Errorf("it is listed as deleted, but %q is there", file), `remove either that file or the key "deleted"`)
	case !hasText && needsText:
		return edit, hint.With(fmt.Errorf("its text, %q, is missing", file), "add that file, or take the hook out of %s", listFile)
	case !hasText:
		return edit, nil
	case err == nil && !e.Verbatim:
		text, err = cleanText(text)
	}
	if err != nil {
		return edit, hint.With(fmt.Errorf("%s: %w", file, files.Cause(err)), "make it a plain file with the hook's text")
	}
	if sum := hooks.Sum(sha256.Sum256(text)); sum != e.BasedOn {
		edit.Text, edit.Sum, edit.BasedOn = append([]byte{}, text...), sum, e.BasedOn
	}
	return edit, nil
}

// checkAllListed refuses a text that is not in the list. Someone who has added a
// hook, and forgotten its line, would otherwise believe that it is on every node.
func checkAllListed(fsys files.FS, entries map[string]entry) error {
	return fs.WalkDir(afero.NewIOFS(fsys), textsFolder, func(file string, found fs.DirEntry, err error) error {
		if err != nil || file == textsFolder {
			if errors.Is(err, fs.ErrNotExist) { // git keeps no empty folder.
				return nil
			}
			return err
		}
		name := file[len(textsFolder)+1:]
		_, isListed := entries[name]
		skip := hooks.SkipFor(name, 0o700)
		switch isLitter := skip == hooks.Hidden || skip == hooks.Leftover; {
		case found.IsDir() && isLitter:
			return fs.SkipDir
		case found.IsDir() || isListed || isLitter:
			return nil
		}
		return hint.With(fmt.Errorf("%q is not listed in %s", file, listFile), `to add a hook of your own, list it as "%s: {}"; or remove the file`, name)
	})
}
