package status

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"time"

	"github.com/spf13/afero"

	"github.com/hook-sync/hook-sync/internal/events"
	"github.com/hook-sync/hook-sync/internal/pods"
	"github.com/hook-sync/hook-sync/internal/stored"
	"github.com/hook-sync/hook-sync/sync"
)

const savedFile = "status.json"

// Saved is status.json: all that a node remembers only so as to report it, or to send
// fewer requests. It can be lost without harm.
type Saved struct {
	stored.Header
	Restart     pods.Status       `json:"restart,omitzero"`
	Mounts      *pods.MountStatus `json:"mounts,omitempty"`
	LastRefresh *LastRefresh      `json:"lastRefresh,omitempty"`
	Published   published         `json:"published,omitzero"`
	Health      savedHealth       `json:"health,omitzero"`

	// Warnings tell of files that are damaged.
	Warnings []string `json:"-"`
	// toRetire are the files that have to go when this is next written.
	toRetire []string
}

// LastRefresh is the report of the last refresh that changed something or failed.
type LastRefresh struct {
	stored.Header
	Time     time.Time      `json:"time"`
	Revision string         `json:"revision,omitempty"`
	Hooks    []sync.Item    `json:"hooks,omitempty"`
	Runs     []events.Run   `json:"runs,omitempty"`
	Pods     []pods.Outcome `json:"pods,omitempty"`
	Notes    []string       `json:"warnings,omitempty"`
	Failures []string       `json:"failures,omitempty"`
}

// ReadSaved counts what is missing or damaged as empty. It needs no lock.
func ReadSaved(state string) (Saved, error) {
	var saved Saved
	var failure error
	read := func(name string, into stored.File) bool {
		err := stored.ReadFile(filepath.Join(state, name), into)
		switch {
		case errors.Is(err, stored.ErrDamaged):
			saved.Warnings = append(saved.Warnings, fmt.Sprintf("%v; it is ignored, and gets set aside", err))
		case errors.Is(err, fs.ErrNotExist), err == nil && name == savedFile:
			return err == nil
		case err != nil:
			failure = errors.Join(failure, err)
			return false
		}
		saved.toRetire = append(saved.toRetire, filepath.Join(state, name))
		return err == nil
	}
	if found := (Saved{}); read(savedFile, &found) {
		saved = found
	}
	// Earlier releases had a file for each part. One that is still there is the later.
	if last := new(LastRefresh); read("last-refresh.json", last) {
		saved.LastRefresh = last
	}
	var old struct {
		stored.Header
		published
		savedHealth
	}
	if read("published.json", &old) {
		saved.Published = old.published
	}
	if read("health.json", &old) {
		saved.Health = old.savedHealth
	}
	return saved, failure
}

// ChangeSaved lets change work on the file's content, under its lock. It stores the
// result if that differs, even if change returns an error.
func ChangeSaved(ctx context.Context, state string, change func(*Saved) error) error {
	// The lock is held for as long as a report to the Node or to snapd takes.
	release, err := stored.Lock{State: state, Name: "status", Wait: waitTimeout + time.Second}.Take(ctx)
	if err != nil {
		return err
	}
	defer release()
	saved, err := ReadSaved(state)
	if err != nil {
		return err
	}
	before, _ := stored.Encode(&saved) // What was just decoded can be encoded.
	changeErr := change(&saved)
	if after, err := stored.Encode(&saved); err != nil || bytes.Equal(before, after) && saved.toRetire == nil {
		return cmp.Or(changeErr, err)
	}
	file := filepath.Join(state, savedFile)
	if len(saved.toRetire) > 0 && saved.toRetire[0] == file {
		saved.toRetire = saved.toRetire[1:]
		_, _ = stored.SetAside(afero.NewOsFs(), file) // Otherwise it is just replaced.
	}
	if err := stored.WriteFile(file, &saved); err != nil {
		return err
	}
	return cmp.Or(changeErr, stored.Retire(saved.toRetire...))
}
