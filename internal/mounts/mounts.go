// Package mounts tells whether a container still holds what its hostPath names.
//
// A bind mount keeps the object that its path named when the container started.
// The kernel shows that object in the mountinfo file of the container's
// processes, as a device and a path within that device. The same pair can be
// worked out for the hostPath from the mountinfo file of process 1, and the mount
// is stale if the two differ. This needs no runtime socket and no capability.
//
// A wrong "stale" gets a healthy pod evicted, so any doubt gives "unknown".
// docs/explanation/mounts.md lists the cases.
package mounts

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"
)

// Status says whether a container holds what its hostPath names now.
type Status string

// The statuses.
const (
	Fresh Status = "fresh"
	Stale Status = "stale"
	// Unknown means that the evidence is missing or cannot be trusted, or that the
	// path names nothing that a new container could mount.
	Unknown Status = "unknown"
)

// Finding is the result for one hostPath mount of one container.
type Finding struct {
	Namespace string    `json:"namespace"`
	Name      string    `json:"name"`
	UID       types.UID `json:"uid"`
	Container string    `json:"container"`
	// HostPath includes the mount's subPath. Volume is the path without it.
	HostPath  string `json:"hostPath"`
	Volume    string `json:"-"`
	MountPath string `json:"mountPath"`
	Status    Status `json:"status"`
	Reason    string `json:"reason"`
	// MustWait is set if a new container could not start with the path as it is now,
	// or would be worse off than this one.
	MustWait bool `json:"-"`

	unseen unseen
}

// unseen is what kept hook-sync from judging a running container's mount.
type unseen string

const (
	processUnseen unseen = "hook-sync cannot see the containers' processes: it needs the host's /proc, without hidepid"
	pathUnseen    unseen = "hook-sync cannot see the pods' host paths: it needs the host's view of the files, and of process 1"
	// nothingToSee is for a mount that no running container holds, whose process has changed its
	// root, as the DaemonSet's own does, or whose path nobody could judge, as one below /proc.
	// None of these says whether we can see the others.
	nothingToSee unseen = "-"
)

// Blind says why none of the running containers' mounts could be looked at. It is
// empty if one could, or if there is none.
func Blind(findings []Finding) string {
	why := ""
	for _, f := range findings {
		if f.unseen == "" {
			return ""
		} else if f.unseen != nothingToSee {
			why = string(f.unseen)
		}
	}
	return why
}

// Pod returns the pod's namespace and name.
func (f Finding) Pod() string { return f.Namespace + "/" + f.Name }

// With returns the findings that have a status.
func With(status Status, findings []Finding) []Finding {
	return slices.DeleteFunc(slices.Clone(findings), func(f Finding) bool { return f.Status != status })
}

// Pods returns the pods that the findings are about, sorted and each once.
func Pods(findings []Finding) []string {
	var names []string
	for _, f := range findings {
		names = append(names, f.Pod())
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Inspector checks the mounts of containers. It is not safe for concurrent use.
type Inspector struct {
	// Processes must have been scanned since the containers started.
	Processes *Processes

	host   *host
	prober prober
}

// Inspect returns a finding for each mount of each running container, and for each
// hostPath that no running container of its pod holds.
func (in *Inspector) Inspect(containers []Container) []Finding {
	if in.host == nil {
		in.host = readHost(&in.prober)
	}
	findings := in.inspectOnce(containers)
	if len(With(Stale, findings)) == 0 {
		return findings
	}
	// The mount tables and the links are not read at one instant, so a change in
	// between can make a fresh mount look stale. A second look must agree.
	in.host = readHost(&in.prober)
	second := in.inspectOnce(containers)
	for i, f := range second {
		if f.Status == Stale && findings[i].Status != Stale {
			second[i].Status, second[i].Reason = Unknown, "the path is changing"
		}
	}
	return second
}

func (in *Inspector) inspectOnce(containers []Container) []Finding {
	type podPath struct {
		pod  types.UID
		path string
	}
	covered := map[podPath]bool{}
	for _, c := range containers {
		for _, m := range c.Mounts {
			covered[podPath{c.UID, m.Path()}] = covered[podPath{c.UID, m.Path()}] || c.Running
		}
	}
	findings := []Finding{}
	for _, c := range containers {
		if len(c.Mounts) == 0 {
			continue
		}
		inside, err := in.Processes.lookInto(c)
		for _, m := range c.Mounts {
			if !c.Running && covered[podPath{c.UID, m.Path()}] {
				continue
			}
			var r result
			if err == nil {
				r = compareMount(in.host, inside, m)
			} else {
				r = withoutProcess(in.host, m, err)
			}
			findings = append(findings, Finding{
				Namespace: c.Namespace, Name: c.Pod, UID: c.UID, Container: c.Name,
				HostPath: m.Path(), Volume: m.Volume, MountPath: m.MountPath,
				Status: r.status, Reason: r.reason, MustWait: r.mustWait, unseen: r.unseen,
			})
		}
	}
	return findings
}
