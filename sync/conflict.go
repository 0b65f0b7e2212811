package sync

import "github.com/hook-sync/hook-sync/sync/internal/merge"

// A conflict is an edited hook whose shipped copy has changed too. decideEdited
// finds it. The planner may then merge it, and also reports as a conflict any
// change that the filesystem would refuse.

// decideEdited decides on a hook that is neither the shipped nor the recorded copy.
func decideEdited(shipped Copy, recorded record, installed Copy) decision {
	how := describeEdit(installed)
	switch {
	case !recorded.exists():
		if installed.Kind == File {
			how = "differs from every version that the package has shipped"
		}
		return decision{action: Conflict, reason: how, after: installed, record: recorded}
	case recorded.Sum != shipped.Sum:
		recorded.Retired = stillShipped
		return decision{action: Conflict, reason: how + ", and changed in the package", after: installed, record: recorded}
	}
	d := decision{action: Keep, reason: how, after: installed, record: recorded.withCopy(shipped)}
	if installed.Kind == File && installed.Executable != mergeBit(shipped, recorded, installed.Executable) {
		d.after.Executable = shipped.Executable
		d.action, d.reason = Update, "the package changed its execute bit; your edit is kept"
	}
	return d
}

func describeEdit(installed Copy) string {
	switch installed.Kind {
	case File:
		return "edited here"
	case Blocked:
		return "its folder is a link or a file"
	default:
		return "replaced by a " + string(installed.Kind)
	}
}

// leaveInConflict turns a change that the filesystem would not allow into a conflict,
// so that one odd hook does not stop the others.
func (h *hookPlan) leaveInConflict(reason string) {
	h.cancelReversal()
	h.decision, h.content = decision{action: Conflict, reason: reason, after: h.installed, record: h.recorded}, nil
}

// merge turns a conflict into a merge, or says why not.
func (pl *planner) merge(h *hookPlan) error {
	texts, err := pl.texts(h.copies)
	if err != nil {
		return err
	}
	content, err := merge.Clean(texts.Recorded.Data, texts.Installed.Data, texts.Shipped.Data)
	if err == nil {
		err = merge.CheckScript(h.path, content)
	}
	if err == nil {
		h.installMerged(content, "your edit and the package's change do not overlap")
	}
	return err
}

// installMerged installs content as the operator's edit of today's shipped copy.
func (h *hookPlan) installMerged(content []byte, reason string) {
	executable := h.shipped.Executable
	if h.installed.Kind == File {
		executable = mergeBit(h.shipped, h.recorded, h.installed.Executable)
	}
	h.content = content
	h.decision = decision{action: Merge, reason: reason, after: fileOf(content, executable), record: h.recorded.withCopy(h.shipped)}
	h.record.Pinned = nil
}
