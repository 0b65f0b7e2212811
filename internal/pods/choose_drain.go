package pods

import (
	"fmt"
	"strings"
)

// drainRule chooses the pods to drain.
type drainRule struct {
	self                      self
	force, deleteEmptyDirData bool
}

func (r drainRule) choose(p *pod) choice {
	switch {
	case r.self.is(p):
		return skip(reasonSelf)
	case p.mirror:
		return skip(reasonMirror)
	case p.controller.kind == "DaemonSet":
		return skip("belongs to a DaemonSet")
	case p.terminating:
		return remove(reasonTerminating)
	case p.finished():
		return remove(fmt.Sprintf("finished (%s)", p.phase))
	}
	var objections, flags []string
	if p.controller.kind == "" && !r.force {
		objections, flags = append(objections, "no controller would bring it back"), append(flags, "--force")
	}
	if p.usesEmptyDir && !r.deleteEmptyDirData {
		objections, flags = append(objections, "its emptyDir data would be lost"), append(flags, "--delete-emptydir-data")
	}
	if len(flags) > 0 {
		return choice{reason: strings.Join(objections, ", and "), missingFlags: strings.Join(flags, " ")}
	}
	return remove("runs on this node")
}
