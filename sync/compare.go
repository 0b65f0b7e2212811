package sync

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/internal/hint"
	"github.com/hook-sync/hook-sync/sync/internal/merge"
)

// maxTextSize bounds what is read whole, to be compared or merged line by line.
const maxTextSize = 4 << 20

// Content is a copy with its content.
type Content struct {
	Copy
	// Data is a file's content or a link's target. It is nil for anything else,
	// for a file over 4 MiB, and for a recorded copy that was not kept.
	Data []byte
}

// Binary reports whether Data is not text.
func (c Content) Binary() bool { return merge.Binary(c.Data) }

// Comparison is a hook's three copies, and what a sync would do about them.
type Comparison struct {
	Item
	Shipped, Recorded, Installed Content
}

// WithConflictMarkers merges the installed and the shipped copy for a person to
// finish, with git's conflict markers around the changes that touch.
func (c Comparison) WithConflictMarkers() []byte {
	return merge.Marked(c.Recorded.Data, c.Installed.Data, c.Shipped.Data)
}

// Compare returns the named hooks, or with no names all whose installed copy
// is not the shipped one. It writes nothing.
func Compare(ctx context.Context, o Options, names ...string) ([]Comparison, error) {
	var comparisons []Comparison
	o.DryRun = true
	_, err := o.change(ctx, func(pl *planner) (*Plan, error) {
		pl.wantsOverwritten = true
		picked, err := pl.pick(names)
		for _, h := range picked {
			if len(names) > 0 || h.action != unlisted && (h.installed != h.shipped || h.from != "") && (h.shipped.Kind == File || h.recorded.exists()) {
				c := pl.compare(h.copies)
				if h.reversal != nil && !pl.restoresEdits {
					// A sync would only report this edit, and the item says what a sync would do.
					h.cancelReversal()
					h = pl.decideOne(h.copies)
				}
				c.Item = pl.item(h)
				comparisons = append(comparisons, c)
			}
		}
		return pl.newPlan(Syncing), err
	})
	return comparisons, err
}

// pick decides on the named hooks, or all for no names. A name may also be the
// installed file's path.
func (pl *planner) pick(names []string) ([]*hookPlan, error) {
	all := slices.DeleteFunc(pl.decideAll(), func(h *hookPlan) bool { return h.action == unlisted && h.installed.Kind == Absent })
	if len(names) == 0 {
		return all, nil
	}
	wanted := map[string]bool{}
	for _, name := range names {
		name = strings.TrimPrefix(path.Clean(name), filepath.Clean(pl.installed.Path)+"/")
		i := slices.IndexFunc(all, func(h *hookPlan) bool { return h.path == name || h.from == name })
		if i < 0 {
			return nil, unknownHook(name, all)
		}
		wanted[all[i].path] = true
	}
	return slices.DeleteFunc(all, func(h *hookPlan) bool { return !wanted[h.path] }), nil
}

func unknownHook(name string, all []*hookPlan) error {
	var known, containing []string
	for _, h := range all {
		known = append(known, h.path)
		if strings.Contains(h.path, name) {
			containing = append(containing, h.path)
		}
	}
	if len(containing) > 0 {
		known = containing
	}
	err := fmt.Errorf("no shipped hook is named %q", name)
	if len(known) > 0 {
		err = fmt.Errorf("%w; the nearest: %s", err, strings.Join(hint.Nearest(name, known, 3), ", "))
	}
	return hint.With(hint.Mark(ErrUnknownHook, err), `"hook-sync status --all" lists them`)
}

func (pl *planner) compare(f *copies) Comparison {
	c := Comparison{Shipped: Content{Copy: f.shipped}, Recorded: Content{Copy: f.recorded.copy()}, Installed: Content{Copy: f.installed}}
	if f.shipped.Kind == File {
		c.Shipped.read(pl.tree.Content(f.path))
	}
	at := pl.installed.Locate(f.source())
	switch {
	case f.installed.Kind == File && f.reversal != nil:
		c.Installed.read(f.reversal.saved.fs.Open(f.reversal.saved.name))
	case f.installed.Kind == File:
		c.Installed.read(pl.installed.FS.Open(at))
	case f.installed.Kind == Link:
		target, _ := pl.installed.FS.ReadlinkIfPossible(at)
		c.Installed.Data = []byte(target)
	}
	switch {
	case !f.recorded.exists():
	case f.shipped.HasContent(f.recorded.Sum):
		c.Recorded.Data = c.Shipped.Data
	case f.installed.HasContent(f.recorded.Sum):
		c.Recorded.Data = c.Installed.Data
	default:
		if data, err := pl.store.readObject(f.recorded.Sum); err == nil {
			c.Recorded.Data = data
		}
	}
	return c
}

// read sets Data, provided that the file still is the copy that the plan saw.
func (c *Content) read(file io.ReadCloser, err error) {
	if err != nil {
		return
	}
	defer file.Close()
	if data, err := io.ReadAll(io.LimitReader(file, maxTextSize)); err == nil && sha256.Sum256(data) == c.Sum {
		c.Data = data
	}
}

// texts returns the three copies for a merge, or says which is lacking.
func (pl *planner) texts(f *copies) (Comparison, error) {
	c := pl.compare(f)
	switch {
	case f.installed.Kind != File:
		return c, files.ErrNotFile
	case c.Shipped.Data == nil || c.Installed.Data == nil:
		return c, errors.New("it is over 4 MiB, or cannot be read")
	case c.Recorded.Data == nil:
		if _, err := pl.store.readObject(f.recorded.Sum); errors.Is(err, fs.ErrPermission) {
			return c, errors.New("only root may read the copy that was edited")
		}
		return c, errors.New("the copy that was edited is not known")
	}
	return c, nil
}
