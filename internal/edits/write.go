package edits

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"

	"gopkg.in/yaml.v3"

	"github.com/hook-sync/hook-sync/hooks"
	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/internal/hint"
	"github.com/hook-sync/hook-sync/internal/hookfile"
	"github.com/hook-sync/hook-sync/sync"
)

// Write makes dir hold the edits of the hooks in the folder installed, and reports
// whether that changed a file. It replaces and removes only the files that an
// earlier list in dir names.
func Write(dir, installed string, edits []sync.Edit) (changed bool, err error) {
	if changed, err = write(dir, installed, edits); err != nil {
		return changed, fmt.Errorf("cannot export the edits to %q: %w", dir, err)
	}
	return changed, nil
}

func write(dir, installed string, edits []sync.Edit) (changed bool, err error) {
	fsys, err := files.Make(files.Open, dir)
	if err != nil {
		return false, files.Cause(err)
	}
	defer fsys.Close()
	earlier, err := readList(fsys)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return false, hint.With(err, "fix %s, or export to a new folder", listFile)
	}
	edits = slices.SortedFunc(slices.Values(edits), byPath)
	list, err := encodeList(edits)
	if err != nil {
		return false, err
	}
	if err := checkRoom(fsys, earlier, edits); err != nil {
		return false, err
	}

	// The list goes last. After a kill, it still names every file that is to be removed.
	hasText := map[string]bool{}
	for _, e := range edits {
		hasText[e.Path] = e.Text != nil
	}
	for name := range earlier {
		if file := path.Join(textsFolder, name); !hasText[name] {
			removed, err := remove(fsys, file)
			if changed = changed || removed; err != nil {
				return changed, err
			}
		}
	}
	for _, e := range edits {
		if e.Text != nil {
			written, err := update(fsys, path.Join(textsFolder, e.Path), e.Text, modeOf(e, installed))
			if changed = changed || written; err != nil {
				return changed, err
			}
		}
	}
	written, err := update(fsys, listFile, list, 0o644)
	return changed || written, err
}

// checkRoom refuses to write over a file that no export has put there.
func checkRoom(fsys files.FS, earlier map[string]entry, edits []sync.Edit) error {
	for _, e := range edits {
		file := path.Join(textsFolder, e.Path)
		text, err := files.ReadFile(fsys, file, hookfile.MaxSize)
		if _, isListed := earlier[e.Path]; isListed || files.Absent(err) || err == nil && e.Text != nil && bytes.Equal(text, e.Text) {
			continue
		}
		return hint.With(fmt.Errorf("%q is in the way, and %s does not list it", file, listFile), "move that file, or export to a new folder")
	}
	return nil
}

// encodeList gives each hook one line, so that git merges the lists of two people well.
func encodeList(edits []sync.Edit) ([]byte, error) {
	scalar := func(tag, value string) *yaml.Node { return &yaml.Node{Kind: yaml.ScalarNode, Tag: tag, Value: value} }
	entries := &yaml.Node{Kind: yaml.MappingNode}
	for _, e := range edits {
		name, keys := new(yaml.Node), &yaml.Node{Kind: yaml.MappingNode, Style: yaml.FlowStyle}
		name.SetString(e.Path)
		if e.BasedOn != (hooks.Sum{}) {
			keys.Content = append(keys.Content, scalar("", "basedOn"), scalar("!!str", e.BasedOn.String()))
		}
		clean, err := cleanText(e.Text)
		verbatim := e.Text != nil && (err != nil || !bytes.Equal(clean, e.Text))
		for _, key := range []struct {
			name string
			on   bool
		}{{"disabled", e.Disabled}, {"enabled", e.Enabled}, {"deleted", e.Deleted}, {"private", e.Private}, {"verbatim", verbatim}} {
			if key.on {
				keys.Content = append(keys.Content, scalar("", key.name), scalar("", "true"))
			}
		}
		entries.Content = append(entries.Content, name, keys)
	}
	var text bytes.Buffer
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	err := encoder.Encode(struct {
		Schema int        `yaml:"schema"`
		Hooks  *yaml.Node `yaml:"hooks"`
	}{schema, entries})
	return text.Bytes(), errors.Join(err, encoder.Close())
}

// modeOf lets others read an exported hook only if they can reach and read the installed one.
func modeOf(e sync.Edit, installed string) fs.FileMode {
	mode := fs.FileMode(0o755)
	if e.Disabled {
		mode = 0o644
	}
	for folder := files.Resolve(filepath.Join(installed, e.Path)); folder != "/"; {
		folder = filepath.Dir(folder)
		if info, err := os.Stat(folder); e.Private || err != nil || info.Mode()&0o011 != 0o011 {
			return mode & 0o700
		}
	}
	return mode
}

// update leaves a file alone if it has the data, and is no more readable than mode.
func update(fsys files.FS, file string, data []byte, mode fs.FileMode) (written bool, err error) {
	old, readErr := files.ReadFile(fsys, file, hookfile.MaxSize)
	if info, err := files.Lstat(fsys, file); err == nil && readErr == nil && bytes.Equal(old, data) && info.Mode()&0o044&^mode == 0 {
		return false, nil
	}
	if err = fsys.MkdirAll(path.Dir(file), 0o755); err == nil {
		err = files.Replace(fsys, file, data, mode)
	}
	if err != nil {
		return false, fmt.Errorf("%q: %w", file, files.Cause(err))
	}
	return true, nil
}

// remove also removes the folders that the file leaves empty.
func remove(fsys files.FS, file string) (removed bool, err error) {
	if err := fsys.Remove(file); files.Absent(err) {
		return false, nil
	} else if err != nil {
		return false, fmt.Errorf("%q: %w", file, files.Cause(err))
	}
	for folder := path.Dir(file); folder != "."; folder = path.Dir(folder) {
		_ = fsys.Remove(folder) // One that is not empty stays.
	}
	return true, nil
}
