// Package stored reads and writes the JSON files of the state folder. Each
// carries a schema number, and one from a later release is never rewritten.
// The package also has the locks that let one process at a time write them.
package stored

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
	"unicode/utf8"

	"github.com/spf13/afero"

	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/internal/hint"
)

// Schema is the number of the stored formats that this release writes.
const Schema = 1

const (
	maxSize  = 256 << 20
	fileMode = 0o644
)

// Errors that callers branch on, besides fs.ErrNotExist.
var (
	ErrDamaged = errors.New("it is damaged")
	ErrNewer   = errors.New("it has a newer schema")
)

// Lost reports whether a read failed because the file is missing or damaged.
func Lost(err error) bool { return errors.Is(err, fs.ErrNotExist) || errors.Is(err, ErrDamaged) }

// Header opens every stored file. Embed it.
type Header struct {
	Schema int `json:"schema"`
}

func (h *Header) header() *Header { return h }

// File is a pointer to a struct that embeds Header. If it has a method
// "Validate() error", a file that fails it counts as damaged.
type File interface{ header() *Header }

// Decode fills into from data.
func Decode(data []byte, into File) error {
	err := json.Unmarshal(data, into)
	schema := into.header().Schema
	if err != nil {
		// A later schema may give any other field a new shape.
		var h Header
		if json.Unmarshal(data, &h) == nil {
			schema = h.Schema
		}
	}
	switch v, validates := into.(interface{ Validate() error }); {
	case schema > Schema:
		return hint.With(fmt.Errorf("%w (%d; this release knows %d)", ErrNewer, schema, Schema),
			"use the later release of hook-sync that wrote it")
	case err == nil && schema < 1:
		err = errors.New("no schema number")
	case err == nil && validates:
		err = v.Validate()
	}
	if err != nil {
		return fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	return nil
}

// Encode returns the bytes to store for file.
func Encode(file File) ([]byte, error) {
	file.header().Schema = Schema
	data, err := json.Marshal(file)
	// A file that a person might read is indented. A long one is faster without.
	var indented bytes.Buffer
	if err == nil && len(data) < 16<<10 && json.Indent(&indented, data, "", "\t") == nil {
		data = indented.Bytes()
	}
	return append(data, '\n'), err
}

// Read fills into from the named file. After an error, into is undefined.
func Read(fsys afero.Fs, name string, into File) error {
	data, err := content(fsys, name)
	if err != nil {
		return err
	}
	return Decode(data, into)
}

// content counts as damage whatever stands in the place of a file, and is none.
func content(fsys afero.Fs, name string) ([]byte, error) {
	data, err := files.ReadFile(fsys, name, maxSize)
	if err == nil {
		return data, nil
	}
	_, tooLarge := errors.AsType[files.TooLargeError](err)
	info, statErr := files.Lstat(fsys, name)
	badLink := statErr == nil && info.Mode()&fs.ModeSymlink != 0
	if tooLarge || badLink || errors.Is(err, files.ErrNotFile) || errors.Is(err, syscall.ELOOP) {
		return nil, fmt.Errorf("%w: %s", ErrDamaged, files.Cause(err).Error())
	}
	return nil, files.Cause(err)
}

// ReadFile is Read for a path on the machine.
func ReadFile(file string, into File) error {
	if err := Read(afero.NewOsFs(), file, into); err != nil {
		return fmt.Errorf("cannot read %q: %w", file, err)
	}
	return nil
}

// WriteFile stores from at a path on the machine, durably and all at once.
// Callers hold a lock.
func WriteFile(file string, from File) error {
	data, err := Encode(from)
	if err != nil {
		return err
	}
	return files.ReplaceFile(file, data, fileMode)
}

// SetAside renames a damaged file out of the way and returns its new name.
func SetAside(fsys afero.Fs, name string) (string, error) {
	aside := name + ".damaged-" + time.Now().UTC().Format("20060102T150405.000000Z")
	if err := fsys.Rename(name, aside); err != nil {
		return "", fmt.Errorf("cannot set %q aside: %w", filepath.Base(name), files.Cause(err))
	}
	return aside, nil
}

// Text is a string that survives JSON even if it is not UTF-8, as a file's name
// need not be. Such a string is stored in Go's quoted form.
type Text string

// MarshalText quotes the string if it has to.
func (t Text) MarshalText() ([]byte, error) {
	if !utf8.ValidString(string(t)) || strings.HasPrefix(string(t), `"`) {
		return strconv.AppendQuote(nil, string(t)), nil
	}
	return []byte(t), nil
}

// UnmarshalText reverses MarshalText.
func (t *Text) UnmarshalText(data []byte) (err error) {
	s := string(data)
	if strings.HasPrefix(s, `"`) {
		s, err = strconv.Unquote(s)
	}
	*t = Text(s)
	return err
}
