package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"reflect"
	"strings"
	stdsync "sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/internal/pods"
	"github.com/hook-sync/hook-sync/internal/rollout"
	"github.com/hook-sync/hook-sync/internal/status"
	"github.com/hook-sync/hook-sync/internal/stored"
	"github.com/hook-sync/hook-sync/sync"
)

// checkMountsEvery does not follow --every. A stale mount is reported within
// 15 s however long the passes are, and however far apart.
const checkMountsEvery = 5 * time.Second

// mountWatch is the part of the daemon that reports stale mounts, and restarts
// their pods if the config asks for that.
type mountWatch struct {
	DaemonOptions
	pods.MountWatch
	log *quietLog
	// requests holds the latest restart that the checks have asked for.
	requests chan staleRestart
	// restartEnded is set after each restart, until the next check.
	restartEnded atomic.Bool
}

type staleRestart struct {
	settings *Node
	due      []types.UID
}

// watchMounts runs until ctx ends.
func watchMounts(ctx context.Context, o DaemonOptions) {
	w := &mountWatch{DaemonOptions: o, log: newQuietLog(o.Log, time.Now), requests: make(chan staleRestart, 1)}
	defer w.log.close()
	// A restart may wait for minutes, and the checks go on meanwhile.
	var restarts stdsync.WaitGroup
	restarts.Go(func() { w.restartOnRequest(ctx) })
	defer restarts.Wait()
	for {
		w.check(ctx)
		if !sleep(ctx, checkMountsEvery) {
			return
		}
	}
}

func (w *mountWatch) check(ctx context.Context) {
	s, err := w.Settings()
	if err != nil {
		return // The passes log this.
	}
	if _, err := s.readRecord(); errors.Is(err, stored.ErrNewer) {
		return // State of a later release is left as it is.
	}
	if w.restartEnded.Swap(false) {
		w.Restarted()
	}
	restarts := s.Restart.Stale
	if restarts {
		d := s.duty(ctx, nil)
		restarts = d.off == "" && d.hookState != sync.Edited
	}
	installing := ""
	if restarts {
		installing = busyPackageManager(s.Root)
	}
	check, err := w.Check(ctx, s.PodNode(), restarts && installing == "", time.Now())
	if ctx.Err() != nil {
		return
	}
	changed, saveErr := saveMounts(ctx, s, check.Status)
	w.log.outcome("the check of mounts", cmp.Or(err, saveErr))
	w.log.printed("warning", describeMounts(check, installing))
	if changed {
		_ = w.AfterPass(ctx, s) // The next pass tries again, and logs a failure.
	}
	select {
	case <-w.requests: // A request that still waits is out of date.
	default:
	}
	if len(check.Due) > 0 {
		w.requests <- staleRestart{s, check.Due}
	}
}

func saveMounts(ctx context.Context, s *Node, found pods.MountStatus) (changed bool, err error) {
	if saved, err := status.ReadSaved(s.State); err != nil || reflect.DeepEqual(saved.Mounts, &found) {
		return false, err
	}
	return true, status.ChangeSaved(ctx, s.State, func(saved *status.Saved) error {
		saved.Mounts = &found
		return nil
	})
}

func describeMounts(check pods.MountCheck, installing string) string {
	var text strings.Builder
	for _, f := range check.Stale {
		fmt.Fprintf(&text, "pod %s holds a stale mount of %q: %s\n", f.Pod(), f.HostPath, f.Reason)
	}
	for _, o := range check.LeftToHost {
		fmt.Fprintf(&text, "pod %s/%s is not restarted: %s\n", o.Namespace, o.Name, o.Reason)
	}
	if len(check.Stale) > 0 && installing != "" {
		fmt.Fprintf(&text, "pods with a stale mount are not restarted until %s has finished\n", installing)
	}
	for _, controller := range check.Status.Stopped {
		fmt.Fprintf(&text, "the pods of %s went %s, so they are no longer restarted; they may be the cause\n", controller, pods.StaleTooOften)
	}
	return text.String()
}

func (w *mountWatch) restartOnRequest(ctx context.Context) {
	log := newQuietLog(w.Log, time.Now)
	defer log.close()
	for {
		var request staleRestart
		select {
		case <-ctx.Done():
			return
		case request = <-w.requests:
		}
		o := request.settings.RestartOptions()
		o.Stale, o.Only = true, request.due
		result, err := pods.Restart(ctx, request.settings.unaskedPodNode(), o)
		w.restartEnded.Store(true)
		for _, outcome := range result.Pods {
			if outcome.Removed() {
				w.Log("restarted %s/%s: %s", outcome.Namespace, outcome.Name, outcome.Reason)
			}
		}
		if err != nil && (rollout.IsNormalWait(err) || result.Slot == pods.SlotHeld) { // That is normal during a rollout.
			result.Warnings, err = append(result.Warnings, err.Error()), nil
		}
		if ctx.Err() == nil {
			log.printed("warning", strings.Join(result.Warnings, "\n"))
			log.outcome("the restart of pods with a stale mount", err)
		}
	}
}

// packageLocks are the files that package managers lock while they install. apt
// holds the first from its first run of dpkg to its last.
var packageLocks = []struct{ manager, file string }{
	{"apt or dpkg", "var/lib/dpkg/lock-frontend"},
	{"rpm", "var/lib/rpm/.rpm.lock"},
	{"rpm", "usr/lib/sysimage/rpm/.rpm.lock"},
}

// busyPackageManager names the package manager that is installing, or returns "".
// Minutes may pass between its replacing a file and the package's call of refresh.
// That refresh would restart again any pod that was restarted in between.
func busyPackageManager(root string) string {
	for _, lock := range packageLocks {
		if files.IsWriteLocked(filepath.Join(root, lock.file)) {
			return lock.manager
		}
	}
	return ""
}
