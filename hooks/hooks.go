// Package hooks reads a package's shipped hooks and their manifest, and runs
// the installed hooks of an event.
//
// A hook is named by its path below the hooks folder, with slashes, such as
// "reconcile.d/10-pods-restart".
package hooks

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"

	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/internal/hookfile"
	"github.com/hook-sync/hook-sync/internal/program"
)

// The refusals that a caller can tell apart with errors.Is. For a tree that is
// missing, test for fs.ErrNotExist.
var (
	// ErrNoHooks means that a tree has neither a hook nor a manifest.
	ErrNoHooks = errors.New("it holds no hook and no manifest")
	// ErrBadManifest means that a manifest cannot be parsed, or breaks a rule.
	ErrBadManifest = errors.New("the manifest is not valid")
	// ErrNewerManifest means that a manifest has the schema of a later release.
	ErrNewerManifest = errors.New("the manifest has a newer schema")
	// ErrMismatch means that a manifest disagrees with its tree. A MismatchError says how.
	ErrMismatch = errors.New("the manifest disagrees with the tree")
	// ErrLimit means that a tree, a hook or a manifest is over one of the limits.
	ErrLimit = files.ErrLimit
	// ErrBadName means that a hook or an event cannot have that name.
	ErrBadName = hookfile.ErrBadName
	// ErrTimeout means that a hook was killed because its time was up.
	ErrTimeout = program.ErrTimeout
	// ErrSkipped means that a file was not run, because it is missing or List skips it.
	ErrSkipped = errors.New("it is not run")
)

// Sum is the SHA-256 checksum of a hook's content. Its text form is hex.
type Sum [sha256.Size]byte

func (s Sum) String() string { return hex.EncodeToString(s[:]) }

// MarshalText returns the sum in hex.
func (s Sum) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, s[:]), nil }

// UnmarshalText accepts 64 hex digits.
func (s *Sum) UnmarshalText(text []byte) error {
	if len(text) == hex.EncodedLen(len(s)) {
		if _, err := hex.Decode(s[:], text); err == nil {
			return nil
		}
	}
	return fmt.Errorf("%.80q is not a SHA-256 checksum of 64 hex digits", text)
}

// sortedSet returns sums in order, each once.
func sortedSet(sums []Sum) []Sum {
	slices.SortFunc(sums, func(a, b Sum) int { return bytes.Compare(a[:], b[:]) })
	return slices.Compact(sums)
}
