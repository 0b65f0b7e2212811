// Package edits reads and writes the folder in which a team keeps its edits, and
// gives a set of edits the digest by which nodes are compared with that folder.
//
// The folder has a list, edits.yaml, and the text of each changed or added hook as
// hooks/PATH. People edit both by hand, and git changes their modes and line ends.
// So all that counts about a file's mode is in the list.
package edits

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/hook-sync/hook-sync/hooks"
	"github.com/hook-sync/hook-sync/internal/hint"
	"github.com/hook-sync/hook-sync/sync"
)

// The names in the folder.
const (
	listFile    = "edits.yaml"
	textsFolder = "hooks"
)

const schema = 1

// None is the digest of no edits at all.
const None = "none"

// entry is what the list says about one hook.
type entry struct {
	BasedOn  hooks.Sum `yaml:"basedOn"`
	Disabled bool      `yaml:"disabled"`
	Enabled  bool      `yaml:"enabled"`
	Deleted  bool      `yaml:"deleted"`
	Private  bool      `yaml:"private"`
	// Verbatim is set if the text must not go through cleanText.
	Verbatim bool `yaml:"verbatim"`
}

// Digest is equal for equal edits. It is short enough for a table, and long
// enough that no two sets of edits share it by chance.
func Digest(edits []sync.Edit) string {
	if len(edits) == 0 {
		return None
	}
	hash := sha256.New()
	for _, e := range slices.SortedFunc(slices.Values(edits), byPath) {
		// Nodes of different releases are compared, so this line must never change.
		fmt.Fprintf(hash, "%s %s %t %t %t %s\x00", e.Sum, e.BasedOn, e.Disabled, e.Enabled, e.Deleted, e.Path)
	}
	return fmt.Sprintf("%.6x", hash.Sum(nil))
}

func byPath(a, b sync.Edit) int { return strings.Compare(a.Path, b.Path) }

var conflictMarkers = regexp.MustCompile(`(?ms)^<{7} .*^={7}$.*^>{7} `)

// cleanText undoes what git and editors on Windows do to a script. With a byte order
// mark, or with carriage returns, it could not even start.
func cleanText(data []byte) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil || bytes.IndexByte(text, 0) >= 0 {
		return data, nil //nolint:nilerr // It is no text, but a program.
	}
	text = bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
	if !bytes.Contains(text, []byte("\n")) {
		text = bytes.ReplaceAll(text, []byte("\r"), []byte("\n"))
	}
	const advice = `fix the text, or give the hook "verbatim: true" if it is meant to be so`
	switch {
	case len(text) == 0:
		return nil, hint.With(errors.New("it is empty"), advice)
	case conflictMarkers.Match(text):
		return nil, hint.With(errors.New("it has the conflict markers of an unfinished merge"), advice)
	}
	return text, nil
}
