package pods

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/hook-sync/hook-sync/internal/kube"
	"github.com/hook-sync/hook-sync/internal/mounts"
	"github.com/hook-sync/hook-sync/internal/stored"
)

// quietTime is how long a path must stay unchanged before the daemon restarts a
// pod for it. An upgrade may replace the path more than once.
const quietTime = 10 * time.Second

// listTimeout keeps a server that hangs from delaying the checks of known containers for long.
var listTimeout = kube.FixedTimeout(5 * time.Second)

// MountWatch is the daemon's view of this node's mounts. The zero value is ready.
type MountWatch struct {
	watcher mounts.Watcher
	listed  nodePods
}

// MountCheck is the result of one check by a MountWatch.
type MountCheck struct {
	Stale  []mounts.Finding
	Record *MountRecord
	// Changed is set if the check has stored a new record.
	Changed bool
	// Due are the pods to restart now.
	Due []types.UID
}

// Check looks at the mounts, and keeps the record in the state folder up to date.
// It sends a request only if a container has started. With restarts, it also
// chooses the pods that are due. If it cannot list the pods, the record says so.
func (w *MountWatch) Check(ctx context.Context, local Node, restarts bool, now time.Time) (MountCheck, error) {
	last, err := ReadMountRecord(local.Tracker.State)
	if err != nil {
		return MountCheck{}, err
	}
	record, before := &MountRecord{}, []byte(nil)
	if last != nil {
		record = last
		before, _ = stored.Encode(last) // What was just decoded can be encoded.
	}
	findings, checkErr := w.watcher.Check(now, func() ([]mounts.Container, error) {
		listed, err := listPods(ctx, local, Options{Concurrency: 1, Timeout: listTimeout})
		if err == nil {
			w.listed = listed
		}
		return listed.containers(), err
	})
	if ctx.Err() != nil {
		return MountCheck{}, ctx.Err()
	}
	check := MountCheck{Stale: mounts.With(mounts.Stale, findings), Record: record}
	record.Pods, record.Mounts, record.Error = mounts.Pods(check.Stale), len(check.Stale), ""
	stalePods, due := w.staleAndDue(check.Stale, now)
	if checkErr != nil {
		// The cause may differ at each try, and every change would be published.
		record.Error = "the node's pods or processes cannot be listed"
	} else {
		record.forget(stalePods, now)
	}
	if restarts {
		check.Due = record.admit(due, now)
	}
	after, err := stored.Encode(record)
	if err != nil || bytes.Equal(before, after) {
		return check, cmp.Or(err, checkErr)
	}
	// A restart that is not counted could be repeated for ever, so it waits for the record.
	if err := stored.WriteFile(mountRecordFile(local.Tracker.State), record); err != nil {
		return MountCheck{Stale: check.Stale}, err
	}
	check.Changed = true
	return check, checkErr
}

// Restarted tells the watch that a restart has ended. It has removed pods, or has
// found that they are no longer to be restarted, so the list of pods is out of date.
func (w *MountWatch) Restarted() { w.watcher.ListAgain() }

// staleAndDue returns the pods with a stale mount, and those of them that may be
// restarted and whose paths have stopped changing.
func (w *MountWatch) staleAndDue(staleOnes []mounts.Finding, now time.Time) (stalePods, due []*pod) {
	for _, p := range w.listed.pods.sorted() {
		c := w.listed.choose(p, staleOnes)
		if c == (choice{}) {
			continue
		}
		stalePods = append(stalePods, p)
		changing := slices.ContainsFunc(staleOnes, func(f mounts.Finding) bool {
			return f.UID == p.uid && w.watcher.UnchangedFor(f, now) < quietTime
		})
		if c.remove && !changing {
			due = append(due, p)
		}
	}
	return stalePods, due
}

// narrowTo keeps the pods that the daemon has found due. A Ready pod is held back
// while another of its controller is not Ready. That may be the replacement of a pod
// that someone else has restarted, such as another package's daemon.
func (r *restart) narrowTo(due []types.UID, selected []*pod, present podSet) []*pod {
	return slices.DeleteFunc(selected, func(p *pod) bool {
		if !slices.Contains(due, p.uid) {
			return true
		}
		for _, sibling := range present.siblingsOf(p) {
			if p.ready && !sibling.ready && !sibling.finished() && !sibling.terminating && !slices.Contains(due, sibling.uid) {
				r.result.warn("pod %s waits for %s to be Ready", p, sibling.name)
				return true
			}
		}
		return false
	})
}
