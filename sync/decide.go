package sync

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
// if the package no longer has the hook. The rules for conflicts are in conflict.go.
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
	case !recorded.live() && (recorded.exists() || installed.Kind == Absent || installed.Kind == Blocked):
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
