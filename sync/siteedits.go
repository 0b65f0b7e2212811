package sync

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hook-sync/hook-sync/hooks"
	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/internal/hint"
	"github.com/hook-sync/hook-sync/internal/hookfile"
)

// This file describes a node's edits in a form that means the same on every node.
// siteapply.go makes a node match such a description.

// Edit is what the operator has done to one hook.
type Edit struct {
	Path string `json:"path"`
	Difference
	// Private is set if not everyone may read the text.
	Private bool `json:"private,omitempty"`
	// Text is the content whose checksum is Sum.
	Text []byte `json:"-"`
}

// Difference is how a hook differs from the package. The zero value means not at all.
type Difference struct {
	// Sum is of the operator's text. It is zero if the text is the shipped one.
	Sum hooks.Sum `json:"sha256,omitzero"`
	// BasedOn is the shipped copy that the text was made from. It is zero for a
	// hook of the operator's own.
	BasedOn hooks.Sum `json:"basedOn,omitzero"`
	// Unless Disabled or Enabled is set, a shipped hook has the shipped execute
	// bit, and the operator's own is executable.
	Disabled bool `json:"disabled,omitempty"`
	Enabled  bool `json:"enabled,omitempty"`
	Deleted  bool `json:"deleted,omitempty"`
}

func (d Difference) hasText() bool { return d.Sum != hooks.Sum{} }
func (d Difference) hasBase() bool { return d.BasedOn != hooks.Sum{} }

// from returns the copy that differs from shipped in this way.
func (d Difference) from(shipped Copy) Copy {
	c := shipped
	switch {
	case d.Deleted, !d.hasText() && shipped.Kind == Absent:
		return Copy{}
	case d.hasText():
		c = Copy{Kind: File, Sum: d.Sum, Executable: shipped.Executable || shipped.Kind == Absent || !d.hasBase()}
	}
	c.Executable = (c.Executable || d.Enabled) && !d.Disabled
	return c
}

// localHook is a hook, shipped or not, as a sync would leave it.
type localHook struct {
	*hookPlan
	// file is the copy that counts: for a link, the file that it leads to, and for a
	// hook that was renamed to NAME.disabled, that file. at is its path on the machine.
	file Copy
	at   string
}

// difference describes the hook by what is installed.
func (l localHook) difference() (d Difference) {
	isShipped := l.shipped.Kind == File
	if l.file.Kind != File { // Anything else does not run.
		return Difference{Deleted: isShipped && l.file.Kind == Absent, Disabled: isShipped && l.file.Kind != Absent}
	}
	switch {
	case !isShipped:
		d.Sum = l.file.Sum
	case l.file.Sum != l.shipped.Sum && l.file.Sum != l.record.Sum:
		d.Sum, d.BasedOn = l.file.Sum, l.record.Sum
	}
	usual := d.from(l.shipped).Executable
	d.Disabled, d.Enabled = usual && !l.file.Executable, !usual && l.file.Executable
	return d
}

// hasFile reports whether the installed file is the one that d asks for.
func (l localHook) hasFile(d Difference) bool {
	return d == l.difference() || l.file == d.from(l.shipped) || d.Deleted && l.after.Kind == Absent
}

// hasBase reports whether the hook counts as made from the copy that d names. That
// matters only to a hook which could be in conflict.
func (l localHook) hasBase(d Difference) bool {
	if d.Deleted {
		return l.record.Retired != missing
	}
	return !d.hasText() || l.shipped.Kind == Absent || d.Sum == l.shipped.Sum || d.BasedOn == l.record.Sum
}

// edit prefers what was last applied, for as long as that is true. A folder may say
// more than the files can, such as that a hook which this version lacks is deleted,
// and a node that matches the folder must have the folder's digest.
func (l localHook) edit() Edit {
	if d := l.record.Applied; d != (Difference{}) && l.hasFile(d) && l.hasBase(d) {
		return Edit{Path: l.path, Difference: d}
	}
	return Edit{Path: l.path, Difference: l.difference()}
}

// localHooks adds to the decided hooks the operator's own and those that are named,
// and returns them in order. It leaves out the other hooks that are simply up to date.
func (pl *planner) localHooks(decided []*hookPlan, named map[string]Edit) (all []localHook, err error) {
	own, switchedOff, err := pl.listOwnFiles()
	own = slices.AppendSeq(own, maps.Keys(named))
	isDecided := make(map[string]bool, len(decided))
	for _, h := range decided {
		isDecided[h.path], isDecided[h.from] = true, true
	}
	slices.Sort(own)
	own = slices.DeleteFunc(slices.Compact(own), func(name string) bool { return isDecided[name] })
	decided = slices.Clip(decided)
	for _, c := range pl.readCopiesOf(own) {
		decided = append(decided, &hookPlan{copies: c, decision: decision{action: unlisted, after: c.installed, record: c.recorded}})
	}
	for _, h := range decided {
		if _, isNamed := named[h.path]; !isNamed && h.after == h.shipped && h.record.Applied == (Difference{}) {
			continue
		}
		l := localHook{h, h.after, filepath.Join(pl.installed.Path, pl.installed.Locate(h.source()))}
		switch renamed := switchedOff[h.path]; {
		case h.after.Kind == Link || h.after.Kind == Blocked:
			l.follow()
		case h.after.Kind == Absent && renamed != "":
			l.at = filepath.Join(pl.installed.Path, renamed)
			l.follow()
			l.file.Executable = false
			h.reason = strings.Replace(h.reason, reasonDeleted, "disabled here, as "+path.Base(renamed), 1)
		}
		all = append(all, l)
	}
	slices.SortFunc(all, func(a, b localHook) int { return strings.Compare(a.path, b.path) })
	return all, err
}

// follow sets file to whatever at leads to.
func (l *localHook) follow() {
	data, err := files.ReadPath(l.at, hookfile.MaxSize)
	info, statErr := os.Stat(l.at)
	switch {
	case files.Absent(statErr) && l.after.Kind == Blocked:
		l.file = Copy{}
	case statErr != nil || !info.Mode().IsRegular():
		l.file = Copy{Kind: Special}
	case err != nil:
		l.file, l.unreadable = Copy{Kind: Unreadable}, files.Cause(err)
	default:
		l.file = fileOf(data, info.Mode()&0o100 != 0)
	}
}

// listOwnFiles lists what may be the operator's own: what an apply has put in place,
// and the files in the events' folders but for hidden ones and leftovers. A shipped
// hook under a name such as NAME.disabled is in switchedOff instead, under NAME.
func (pl *planner) listOwnFiles() (own []string, switchedOff map[string]string, err error) {
	switchedOff = map[string]string{}
	for name, r := range pl.store.state.records {
		if r.Applied != (Difference{}) {
			own = append(own, name)
		}
	}
	own = slices.AppendSeq(own, pl.installed.Moved())
	events, _ := fs.Glob(os.DirFS(pl.installed.Path), "*.d") // The pattern is valid.
	for _, event := range events {
		walkErr := fs.WalkDir(os.DirFS(pl.installed.Path), event, func(name string, entry fs.DirEntry, err error) error {
			if _, isShipped := pl.tree.Hooks[name]; err != nil || isShipped {
				return err
			}
			skip, stem := hooks.SkipFor(name, 0o700), strings.TrimSuffix(name, path.Ext(name))
			isLitter := skip == hooks.Hidden || skip == hooks.Leftover || hookfile.CheckPath(name) != nil
			switch _, stemIsShipped := pl.tree.Hooks[stem]; {
			case entry.IsDir() && isLitter:
				return fs.SkipDir
			case entry.IsDir() || isLitter:
			case skip == hooks.SwitchedOff && stemIsShipped:
				switchedOff[stem] = name
			default:
				own = append(own, name)
			}
			return nil
		})
		if walkErr != nil && !files.Absent(walkErr) {
			err = fmt.Errorf("cannot list the hooks in %q: %w", filepath.Join(pl.installed.Path, event), files.Cause(walkErr))
		}
	}
	return own, switchedOff, err
}

// noteEdits tells the plan of a sync which edits it leaves.
func (pl *planner) noteEdits(p *Plan, decided []*hookPlan) {
	all, err := pl.localHooks(decided, nil)
	p.editsKnown = err == nil
	for _, l := range all {
		if l.action == unlisted && l.file.Kind != Absent {
			p.Own = append(p.Own, l.path)
		}
		p.editsKnown = p.editsKnown && l.file.Kind != Unreadable
		if e := l.edit(); e.Difference != (Difference{}) {
			p.edits = append(p.edits, e)
		}
	}
}

// Edits returns the edits that the plan of Run leaves, in order and without their
// texts. They are not known if a hook cannot be read.
func (p *Plan) Edits() (edits []Edit, known bool) { return p.edits, p.editsKnown }

// ReadEdits returns the edits with their texts, in order. It writes nothing.
func ReadEdits(ctx context.Context, o Options) (edits []Edit, err error) {
	o.DryRun, o.Merge = true, false
	_, err = o.change(ctx, func(pl *planner) (*Plan, error) {
		edits = []Edit{}
		all, err := pl.localHooks(pl.decideAll(), nil)
		for _, l := range all {
			e := l.edit()
			if err := pl.readText(l, &e); err != nil {
				return nil, hint.With(fmt.Errorf("cannot read %q: %w", l.path, files.Cause(err)), "run the command as root, when no program is writing the hook")
			}
			if e.Difference != (Difference{}) {
				edits = append(edits, e)
			}
		}
		return pl.newPlan(Syncing), err
	})
	return edits, err
}

func (pl *planner) readText(l localHook, e *Edit) error {
	if l.file.Kind == Unreadable || !e.hasText() {
		return l.unreadable
	}
	var content io.ReadCloser
	var mode fs.FileMode
	var err error
	switch {
	case l.shipped.HasContent(e.Sum):
		mode = pl.tree.Mode(l.path)
		content, err = pl.tree.Content(l.path)
	case l.reversal != nil:
		mode = l.reversal.mode
		content, err = l.reversal.saved.fs.Open(l.reversal.saved.name)
	default:
		if info, err := os.Stat(l.at); err == nil {
			mode = info.Mode()
		}
		content, err = os.Open(l.at)
	}
	if err != nil {
		return err
	}
	defer content.Close()
	e.Private = mode&0o004 == 0
	if e.Text, err = io.ReadAll(io.LimitReader(content, hookfile.MaxSize)); err == nil && sha256.Sum256(e.Text) != e.Sum {
		return ErrChanged
	}
	return err
}
