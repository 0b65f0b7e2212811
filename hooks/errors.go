package hooks

import (
	"errors"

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
