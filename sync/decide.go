package sync

import (
	"github.com/hook-sync/hook-sync/sync/internal/merge"
)

// decision is what is to become of one hook.
type decision struct {
	action Action
	reason string
	after  Copy // what is installed afterwards
	record record
	// warn marks a Keep that the operator should know about.
	warn bool
}

const reasonDeleted = "deleted here"

// decide applies the rules of a sync to one hook. shipped is a File, or Absent
// if the package no longer has the hook.
func decide(shipped Copy, recorded record, installed Copy) decision {
	if !recorded.pinnedAt(shipped) {
		recorded.Pinned = nil
	}
	var d decision
	switch {
	case installed.Kind == Unreadable:
		d = decision{action: Keep, reason: "cannot be read", after: installed, record: recorded, warn: true}
	case shipped.Kind == Absent:
		d = decideRetired(recorded, installed)
	case installed.Kind == Absent:
		d = decideAbsent(shipped, recorded)
	case installed.HasContent(shipped.Sum) || installed.HasContent(recorded.Sum):
		d = decideUnedited(shipped, recorded, installed)
	default:
		d = decideEdited(shipped, recorded, installed)
	}
	switch {
	case recorded.Pinned != nil && d.after != installed:
		return decision{action: Keep, reason: "you undid the update; kept until the package changes it again", after: installed, record: recorded}
	case d.action == None:
		d.record.Pinned = nil
	}
	return d
}

// mergeBit merges the execute bit three ways. With no record, it is left alone.
func mergeBit(shipped Copy, recorded record, installed bool) bool {
	if recorded.exists() && installed == recorded.Executable {
		return shipped.Executable
	}
	return installed
}

func decideAbsent(shipped Copy, recorded record) decision {
	install := decision{action: Install, reason: "new in the package", after: shipped, record: recorded.withCopy(shipped)}
	switch {
	case recorded.Retired == missing:
		return decision{action: Conflict, reason: "not installed, and since the state was damaged it is not known whether it is new or you deleted it", record: recorded}
	case !recorded.exists() && recorded.Applied.Deleted: // A folder of edits may name a hook before it is shipped.
		return decision{action: Keep, reason: reasonDeleted, record: install.record}
	case !recorded.exists():
		install.after.Executable = shipped.Executable && !recorded.Applied.Disabled
		install.reason += bitRemark(shipped, install.after)
		return install
	case recorded.Retired == removed || recorded.Retired == renamed:
		install.reason = "shipped again"
		return install
	case recorded.Retired == removedFlipped:
		install.after.Executable = !recorded.Executable
		install.reason = "shipped again" + bitRemark(shipped, install.after)
		return install
	case recorded.Sum == shipped.Sum:
		return decision{action: Keep, reason: reasonDeleted, record: install.record}
	}
	// The old record is kept. Some editors remove a file for an instant while they
	// save it, and that edit must still be in conflict with the shipped change.
	recorded.Retired = stillShipped
	return decision{action: Keep, reason: reasonDeleted + "; the package has changed it", record: recorded, warn: true}
}

func decideUnedited(shipped Copy, recorded record, installed Copy) decision {
	d := decision{
		action: Update,
		after:  Copy{Kind: File, Sum: shipped.Sum, Executable: mergeBit(shipped, recorded, installed.Executable)},
		record: recorded.withCopy(shipped),
	}
	switch {
	case installed.Sum != shipped.Sum:
		d.reason = "changed in the package" + bitRemark(shipped, d.after)
	case installed != d.after:
		d.reason = "the package changed its execute bit"
	case installed == shipped:
		d.action, d.reason = None, "up to date"
	case installed.Executable:
		d.action, d.reason = Keep, "made executable here"
	default:
		d.action, d.reason = Keep, "disabled here"
	}
	return d
}

func decideRetired(recorded record, installed Copy) decision {
	d := decision{action: Keep, after: installed, record: recorded}
	switch {
	case !recorded.live() && (recorded.exists() || recorded.Applied.hasText() || installed.Kind == Absent || installed.Kind == Blocked):
		d.action = unlisted
	case !recorded.exists():
		d.reason = "no longer shipped, and differs from every shipped version; kept"
	case installed.Kind == Absent:
		d.action, d.reason, d.record.Retired = None, "no longer shipped; deleted here", leftToOperator
	case !installed.HasContent(recorded.Sum):
		d.reason, d.record.Retired, d.warn = describeEdit(installed)+"; no longer shipped, and kept as your own hook", leftToOperator, true
	default:
		d.action, d.reason, d.after, d.record.Retired = Remove, "no longer shipped", Copy{}, removed
		if installed.Executable != recorded.Executable {
			d.record.Retired = removedFlipped
		}
	}
	return d
}

func bitRemark(shipped, after Copy) string {
	if shipped.Executable && !after.Executable {
		return "; stays disabled"
	}
	return ""
}

func actionFor(before, after Copy) Action {
	switch {
	case before == after:
		return Keep
	case before.Kind == Absent:
		return Install
	case after.Kind == Absent:
		return Remove
	}
	return Update
}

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
