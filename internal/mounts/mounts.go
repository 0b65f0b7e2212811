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
	// Unknown means that the evidence is missing or cannot be trusted, or that a
	// restart would not help.
	Unknown Status = "unknown"
)

// Finding is the result for one hostPath mount of one running container.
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

// Inspect returns a finding for each mount of each running container, in their order.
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
	findings := []Finding{}
	for _, c := range containers {
		if !c.Running || len(c.Mounts) == 0 {
			continue
		}
		inside, err := in.Processes.lookInto(c)
		for _, m := range c.Mounts {
			result := unknownBecause(err)
			if err == nil {
				result = compareMount(in.host, inside, m)
			}
			findings = append(findings, Finding{
				Namespace: c.Namespace, Name: c.Pod, UID: c.UID, Container: c.Name,
				HostPath: m.Path(), Volume: m.Volume, MountPath: m.MountPath,
				Status: result.status, Reason: result.reason,
			})
		}
	}
	return findings
}
