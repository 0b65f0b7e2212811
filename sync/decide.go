package sync

// verdict is what is to become of one hook.
type verdict struct {
	action Action
	reason string
	after  Copy // the installed copy
	record record
	// warn marks a Keep that the operator should know about.
	warn bool
}

// decide holds the rules of a sync. shipped is a File, or Absent if the package
// no longer has the hook.
func decide(shipped Copy, recorded record, installed Copy) verdict {
	if !recorded.heldAt(shipped) {
		recorded.Held = nil
	}
	var v verdict
	switch {
	case installed.Kind == Unreadable:
		v = verdict{action: Keep, reason: "cannot be read", after: installed, record: recorded, warn: true}
	case shipped.Kind == Absent:
		v = decideRetired(recorded, installed)
	case installed.Kind == Absent:
		v = decideAbsent(shipped, recorded)
	case installed.holds(shipped.Sum) || installed.holds(recorded.Sum):
		v = decideUnedited(shipped, recorded, installed)
	default:
		v = decideEdited(shipped, recorded, installed)
	}
	switch {
	case recorded.Held != nil && v.after != installed:
		return verdict{action: Keep, reason: "undone; held until the package changes it", after: installed, record: recorded}
	case v.action == None:
		v.record.Held = nil
	}
	return v
}

// mergeBit merges the execute bit three ways. With no record, it is left alone.
func mergeBit(shipped Copy, recorded record, installed bool) bool {
	if recorded.exists() && installed == recorded.Executable {
		return shipped.Executable
	}
	return installed
}

func decideAbsent(shipped Copy, recorded record) verdict {
	install := verdict{action: Install, reason: "new in the package", after: shipped, record: recorded.settledAt(shipped)}
	switch {
	case !recorded.exists():
		return install
	case recorded.Fate == removed || recorded.Fate == renamed:
		install.reason = "shipped again"
		return install
	case recorded.Fate == removedFlipped:
		install.after.Executable = !recorded.Executable
		install.reason = "shipped again" + bitRemark(shipped, install.after)
		return install
	case recorded.Sum == shipped.Sum:
		return verdict{action: Keep, reason: "deleted here", record: install.record}
	}
	// The record stays behind. An editor may have the file away for an instant,
	// and its edit must then still meet the shipped change as a conflict.
	recorded.Fate = stillShipped
	return verdict{action: Keep, reason: "deleted here; the package has changed it", record: recorded, warn: true}
}

func decideUnedited(shipped Copy, recorded record, installed Copy) verdict {
	v := verdict{
		action: Update,
		after:  Copy{File, shipped.Sum, mergeBit(shipped, recorded, installed.Executable)},
		record: recorded.settledAt(shipped),
	}
	switch {
	case installed.Sum != shipped.Sum:
		v.reason = "changed in the package" + bitRemark(shipped, v.after)
	case installed != v.after:
		v.reason = "the package changed its execute bit"
	case installed == shipped:
		v.action, v.reason = None, "up to date"
	case installed.Executable:
		v.action, v.reason = Keep, "made executable here"
	default:
		v.action, v.reason = Keep, "disabled here"
	}
	return v
}

func decideEdited(shipped Copy, recorded record, installed Copy) verdict {
	how := describeEdit(installed)
	switch {
	case !recorded.exists():
		if installed.Kind == File {
			how = "no record, and not a copy known to be shipped"
		}
		return verdict{action: Conflict, reason: how, after: installed, record: recorded}
	case recorded.Sum != shipped.Sum:
		recorded.Fate = stillShipped
		return verdict{action: Conflict, reason: how + ", and changed in the package", after: installed, record: recorded}
	}
	v := verdict{action: Keep, reason: how, after: installed, record: recorded.settledAt(shipped)}
	if installed.Kind == File && installed.Executable != mergeBit(shipped, recorded, installed.Executable) {
		v.after.Executable = shipped.Executable
		v.action, v.reason = Update, "the package changed its execute bit; the edit stays"
	}
	return v
}

func decideRetired(recorded record, installed Copy) verdict {
	v := verdict{action: Keep, after: installed, record: recorded}
	switch {
	case !recorded.live() && (recorded.exists() || installed.Kind == Absent || installed.Kind == Blocked):
		v.action = unlisted
	case !recorded.exists():
		v.reason = "not shipped, and not a copy that was; left alone"
	case installed.Kind == Absent:
		v.action, v.reason, v.record.Fate = None, "no longer shipped; deleted here", left
	case !installed.holds(recorded.Sum):
		v.reason, v.record.Fate, v.warn = describeEdit(installed)+"; no longer shipped, so now yours", left, true
	default:
		v.action, v.reason, v.after, v.record.Fate = Remove, "no longer shipped", Copy{}, removed
		if installed.Executable != recorded.Executable {
			v.record.Fate = removedFlipped
		}
	}
	return v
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

func bitRemark(shipped, after Copy) string {
	if shipped.Executable && !after.Executable {
		return "; stays disabled"
	}
	return ""
}
