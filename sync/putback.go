package sync

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/hook-sync/hook-sync/hooks"
	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/internal/hookfile"
	"github.com/hook-sync/hook-sync/sync/internal/transaction"
)

// The other writer may go on for minutes after its copy, and whatever runs the hooks
// does not wait for it. A transaction would have to, because its staging folder comes
// and goes, and that makes cp -r and chmod -R fail. So an edit is put back at once
// by exchanging it with the shipped copy, from outside the hooks folder. No name comes
// or goes, and the hook's record stays true.
//
// The shipped copy then lies in the state folder as displaced/SUM/HOOK. That file is
// the only journal: whichever call finds it once the other writer has ended
// finishes the restore, and makes the history entry.
const displacedFolder = "displaced"

// standIn takes the place of a deleted hook until the other writer has ended.
var standIn = fileOf(nil, false)

// displacedFiles maps each hook that was put back to the sums of the shipped copies
// that made way for it.
func (s *store) displacedFiles() map[string][]hooks.Sum {
	found := map[string][]hooks.Sum{}
	if s.fs == nil {
		return found
	}
	// A user who may not read the folder can only make dry runs.
	_ = files.Walk(s.fs, displacedFolder, func(name string) error {
		var sum hooks.Sum
		digits, hook, _ := strings.Cut(strings.TrimPrefix(name, displacedFolder+"/"), "/")
		if sum.UnmarshalText([]byte(digits)) == nil && hookfile.CheckPath(hook) == nil {
			found[hook] = append(found[hook], sum)
		}
		return nil
	})
	return found
}

func displacedFile(hook string, shipped hooks.Sum) string {
	return path.Join(displacedFolder, shipped.String(), hook)
}

// isStandIn reports whether an installed file only stands in for a deleted hook.
func (pl *planner) isStandIn(hook string, installed Copy) bool {
	return installed == standIn && len(pl.displaced[hook]) > 0 && pl.store.state.records[hook].SavedEdit.Edit.Kind == Absent
}

// putBack puts back the edits that a scan has found overwritten, and lists them. Any
// that it cannot, as when the state folder is on another filesystem, are recorded as
// overwritten, and a transaction restores them.
func (w *workspace) putBack(sc *scan) (items []Item) {
	for _, s := range sc.hooks {
		if s.installed != s.shipped || s.open || sc.judge(s) != byOverwrite || !s.losesSomething(true) || w.exchange(s) != nil {
			continue
		}
		w.planner.unfinished[s.path] = true
		lost := s.lastSeen()
		reason := decide(s.shipped, lost.Recorded, lost.Before).reason + "; " + restored
		items = append(items, Item{Path: s.path, Action: actionFor(s.installed, lost.Before), Reason: reason, Restored: true})
	}
	return items
}

// exchange puts one edit back. After an error the hook is as it was.
func (w *workspace) exchange(s *seenHook) error {
	state, slot := w.store.fs, displacedFile(s.path, s.shipped.Sum)
	// Only a transaction keeps a file of which nobody knows whether it is open.
	if err := w.installed.FS.CheckClosed(s.path); errors.Is(err, files.ErrNoLease) {
		return err
	}
	// The other writer may have started again before the last restore was finished.
	if s.putBack && isClosedCopy(state, slot, s.shipped.Sum) {
		_ = state.Remove(slot)
	}
	if taken, err := files.Exists(state, slot); taken || err != nil {
		return errors.Join(fs.ErrExist, err)
	}
	written, err := w.writeEdit(s, slot)
	if err == nil {
		err = state.Move(slot, w.installed.FS, s.path, files.Exchange)
	}
	if err != nil {
		_ = state.Remove(slot)
		return err
	}
	if isClosedCopy(state, slot, s.shipped.Sum) {
		return nil
	}
	// Someone has begun to write to the hook since the scan, so it goes back.
	if state.Move(slot, w.installed.FS, s.path, files.Exchange) == nil && isClosedCopy(state, slot, written) {
		_ = state.Remove(slot)
	}
	w.planner.unfinished[s.path] = true
	return transaction.ErrRaced
}

// isClosedCopy reports whether a file has the sum, and no program is known to be writing to it.
func isClosedCopy(fsys files.FS, name string, sum hooks.Sum) bool {
	if errors.Is(files.CheckClosed(fsys, name), files.ErrOpenForWriting) {
		return false
	}
	found, _ := transaction.Inspect(fsys, name)
	return found.HasContent(sum)
}

// writeEdit writes the file of the last scan, or a stand-in, durably and exactly as it was.
func (w *workspace) writeEdit(s *seenHook, slot string) (hooks.Sum, error) {
	state, lost := w.store.fs, s.lastSeen()
	edit, content := standIn, io.Reader(bytes.NewReader(nil))
	if lost.Before.Kind == File {
		object, err := state.Open(objectFile(lost.Before.Sum))
		if err != nil {
			return edit.Sum, err
		}
		defer object.Close()
		edit, content = lost.Before, object
	}
	attrs, err := files.ReadAttrs(w.installed.FS, s.path)
	if err != nil {
		return edit.Sum, err
	}
	attrs.Mode = restoredMode(lost.Mode, attrs.Mode, edit.Executable)
	if err := state.MkdirAll(path.Dir(slot), 0o700); err != nil {
		return edit.Sum, err
	}
	if err := writeChecked(state, slot, content, attrs, edit.Sum, transaction.ErrRaced); err != nil {
		return edit.Sum, err
	}
	if modified := time.Unix(0, s.last.Modified); s.last.Modified > 0 {
		if err := state.Chtimes(slot, modified, modified); err != nil {
			return edit.Sum, err
		}
	}
	return edit.Sum, files.Flush(state, slot)
}

// finishPutBack makes the history entries of the edits that were put back, and
// removes the stand-ins. It does nothing while the other writer runs. If it is cut
// short, the next call does it again.
func (w *workspace) finishPutBack(ctx context.Context, dryRun bool) error {
	pl := w.planner
	if pl.displaced = w.store.displacedFiles(); len(pl.displaced) == 0 {
		return nil
	}
	if !dryRun {
		release, running := pl.otherWriter.Exclude()
		defer release()
		if running != "" {
			return nil
		}
	}
	overwrites, restores := pl.planPutBack()
	for _, p := range []*Plan{overwrites, restores} {
		if err := w.apply(ctx, p); err != nil {
			return err
		}
	}
	pl.finished = pl.displaced
	if dryRun {
		return nil
	}
	for hook := range pl.displaced {
		if err := w.finishHook(hook); err != nil {
			return err
		}
	}
	if err := w.store.fs.RemoveAll(displacedFolder); err != nil {
		return err
	}
	return files.Flush(w.store.fs, ".")
}

// planPutBack describes the overwrite and the restore, which have both happened already.
func (pl *planner) planPutBack() (overwrites, restores *Plan) {
	overwrites, restores = pl.newPlan(Overwriting), pl.newPlan(Syncing)
	overwrites.hooksFolderGone, restores.hooksFolderGone, restores.made = false, false, true
	for _, hook := range slices.Sorted(maps.Keys(pl.displaced)) {
		for _, shipped := range pl.displaced[hook] {
			saved := location{pl.store.fs, displacedFile(hook, shipped)}
			lost := pl.store.state.records[hook].lastSeen(hook)
			lost.After, _ = transaction.Inspect(saved.fs, saved.name)
			if lost.After == lost.Before || lost.After == standIn && shipped != standIn.Sum {
				continue // A kill came before the exchange.
			}
			lost.Action = actionFor(lost.Before, lost.After)
			if pl.history.findEdit(lost, true) == 0 && pl.hasContentOf(overwrites, lost) {
				overwrites.steps = append(overwrites.steps, lost)
			}
			// If the file has another sum by now, the history tells of a late write.
			restores.steps = append(restores.steps, step{
				Path: lost.Path, Action: actionFor(lost.After, lost.Before), Reason: restored,
				Before: Copy{Kind: File, Sum: shipped, Executable: lost.After.Executable}, After: lost.Before, Recorded: lost.Recorded, saved: saved,
			})
		}
	}
	return overwrites, restores
}

// finishHook removes a stand-in, or gives an edit the mode that it had before the
// other writer's chmod -R.
func (w *workspace) finishHook(hook string) error {
	folder, last := w.installed.FS, w.store.state.records[hook].SavedEdit
	switch installed, _ := w.installed.Inspect(hook); {
	case w.planner.isStandIn(hook, installed):
		// It is looked at once more when nobody can open it any longer.
		const aside = displacedFolder + "/stand-in"
		if err := folder.Move(hook, w.store.fs, aside, files.Overwrite); err != nil {
			return transaction.Raced(err)
		}
		if !isClosedCopy(w.store.fs, aside, standIn.Sum) {
			return w.store.fs.Move(aside, folder, hook, files.NoReplace)
		}
		return files.Flush(folder, path.Dir(hook))
	case installed == last.Edit && last.Mode != 0:
		return transaction.Raced(folder.Chmod(hook, restoredMode(last.Mode, 0, installed.Executable)))
	}
	return nil
}
