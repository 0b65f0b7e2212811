package pods

import (
	"path"
	"slices"
	stdsync "sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/internal/mounts"
)

// findingsLifetime is how long the findings for a pod's mounts are reused. The rules
// ask for them several times while the plan is made. A pod that then has to wait
// is inspected again, because it may be fresh by then.
const findingsLifetime = time.Second

// mountsOf returns what a pod's running containers hold.
type mountsOf func(*pod) []mounts.Finding

// newMountsOf reads /proc only once it is asked about a pod that needs it.
func newMountsOf(local Node) mountsOf {
	var (
		mu        stdsync.Mutex
		inspector = mounts.Inspector{Processes: &mounts.Processes{}}
		known     map[*pod][]mounts.Finding
		expires   time.Time
	)
	return func(p *pod) []mounts.Finding {
		if !slices.ContainsFunc(p.containers, func(c mounts.Container) bool { return c.Running && len(c.Mounts) > 0 }) {
			return nil
		}
		mu.Lock()
		defer mu.Unlock()
		if time.Now().After(expires) {
			_ = inspector.Processes.Scan() // Without /proc, every mount is unknown.
			known, expires = map[*pod][]mounts.Finding{}, time.Now().Add(findingsLifetime)
		}
		if known[p] == nil {
			known[p] = local.afterSync(inspector.Inspect(p.containers))
		}
		return known[p]
	}
}

// afterSync changes the findings to what they would be after the sync that a dry run has planned.
func (n Node) afterSync(findings []mounts.Finding) []mounts.Finding {
	if len(n.AfterSync) == 0 {
		return findings
	}
	for i, f := range findings {
		if status, changes := n.AfterSync[files.Resolve(f.HostPath)]; changes && f.Status != mounts.Unknown {
			findings[i].Status, findings[i].Reason = status, "the sync would replace or remove the file"
		}
	}
	return findings
}

// finishedInit is an init container that has ended. It holds no mount any more,
// but may have installed files through one.
type finishedInit struct {
	startedAt time.Time
	mounts    []mounts.Mount
}

func finishedInits(from *corev1.Pod, containers []mounts.Container) (inits []finishedInit) {
	for _, status := range from.Status.InitContainerStatuses {
		i := slices.IndexFunc(containers, func(c mounts.Container) bool { return c.Name == status.Name })
		at, _ := lastStart(&status)
		if i >= 0 && status.State.Terminated != nil && plausible(at) {
			inits = append(inits, finishedInit{at, containers[i].Mounts})
		}
	}
	return inits
}

// hostPathsOf lists each hostPath volume, alone and with each subPath of its mounts.
func hostPathsOf(spec *corev1.PodSpec, containers []mounts.Container) (paths []string) {
	for _, volume := range spec.Volumes {
		if volume.HostPath != nil {
			paths = append(paths, path.Clean(volume.HostPath.Path))
		}
	}
	for _, c := range containers {
		for _, m := range c.Mounts {
			if m.SubPath != "" {
				paths = append(paths, m.Path())
			}
		}
	}
	return paths
}
