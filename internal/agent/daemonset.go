package agent

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	stdsync "sync"
	"time"

	"github.com/hook-sync/hook-sync/internal/config"
	"github.com/hook-sync/hook-sync/internal/hint"
	"github.com/hook-sync/hook-sync/internal/kube"
	"github.com/hook-sync/hook-sync/internal/pods"
)

// RunDaemonSet is the daemon of a pod that has changed root into the host's. It has no hooks:
// it watches the mounts and reports. It returns nil once ctx ends, and an error if it cannot begin.
func RunDaemonSet(ctx context.Context, o DaemonOptions) error {
	s, err := o.Settings()
	if err != nil {
		return err
	}
	if !s.IsDaemonSet() {
		return hint.With(errors.New("with --host-root, the daemon looks after no snap or package"), "leave out --snap and --package")
	}
	// On a host, no credentials may mean that the machine is no node. A pod is always on one.
	if _, err := kube.FindCredentials(ctx, s.Cluster()); err != nil {
		return err
	}
	// What an earlier pod found must not make this one Ready.
	if _, err := saveMounts(ctx, s, pods.MountStatus{Error: "the mounts have not been checked yet"}); err != nil {
		return err
	}
	leave, err := s.daemonLock().Join(ctx)
	if err != nil {
		return err
	}
	o.AfterPass = oneAtATime(o.AfterPass)
	log := newQuietLog(o.Log, time.Now)
	defer log.close()
	var background stdsync.WaitGroup
	background.Go(func() { watchMounts(ctx, o) })
	for sleep(ctx, o.Every) {
		next, err := o.Settings()
		log.outcome("the layout", err)
		if err != nil {
			continue
		}
		s = next
		log.outcome("the config", s.ConfigErr)
		log.printed("warning", strings.Join(s.followUp(ctx), "\n"))
		if err := o.AfterPass(ctx, s); ctx.Err() == nil {
			log.outcome("the report on this node", err)
		}
	}
	background.Wait()
	// The chart may be being uninstalled, and then nothing would correct the Node's condition.
	leave()
	log.outcome("the report on this node", o.AfterPass(context.WithoutCancel(ctx), s))
	return nil
}

// CheckReady says why the DaemonSet's daemon is not watching the mounts, or returns nil.
func (s *Node) CheckReady(ctx context.Context) error {
	switch snapshot, err := s.Snapshot(ctx); {
	case err != nil:
		return err
	case snapshot.Mounts == nil:
		return errors.New("the daemon is not running")
	case snapshot.Mounts.Error != "":
		return errors.New(snapshot.Mounts.Error)
	}
	return nil
}

// hook-sync may also be installed on the host. Two rules then keep a pod from being restarted twice:
//
//   - The DaemonSet spares each pod that mounts one of the host's watched paths. Those are the
//     only pods that a refresh restarts by their start time, and so could restart again.
//   - Any other pod is restarted only while it holds a stale mount, which its replacement does
//     not. The DaemonSet takes the host's lock for each step, so the two take turns at it.

// onHost returns, for the DaemonSet, each layout that has a state folder on the host.
// The error tells of one whose watched paths cannot be known, as in the middle of a snap's refresh.
func (s *Node) onHost() (layouts []*Node, err error) {
	if !s.IsDaemonSet() {
		return nil, nil
	}
	for _, flags := range config.Layouts(s.Root) {
		other, cause := config.Resolve(flags, config.Process{})
		if cause == nil && filepath.Clean(other.State) == filepath.Clean(s.State) {
			continue
		}
		if cause == nil {
			layouts, cause = append(layouts, &Node{Settings: other}), errors.Join(other.ConfigErr, other.ManifestErr)
		}
		if cause != nil {
			err = fmt.Errorf("cannot tell which pods the host's hook-sync restarts for %s: %w", flags.Snap+flags.Package, cause)
		}
	}
	return layouts, err
}

// pathsLeftToHost are the watched paths of the host's layouts.
func (s *Node) pathsLeftToHost() (paths []string) {
	layouts, _ := s.onHost() // The error is an obstacle to any restart.
	for _, other := range layouts {
		paths = append(paths, other.Restart.HostPaths...)
	}
	return paths
}

// lockWithHost takes our own lock, and keeps the host's layouts from taking theirs. It writes nothing to those.
func (s *Node) lockWithHost(ctx context.Context, waiting func(holder string)) (release func(), err error) {
	own, err := s.lock(ctx, waiting)
	if err != nil {
		return nil, err
	}
	held := []func(){own}
	release = func() {
		for _, letGo := range held {
			letGo()
		}
	}
	layouts, _ := s.onHost() // The error is an obstacle to any restart.
	for _, other := range layouts {
		theirs, err := other.nodeLock(waiting).Share(ctx)
		if err != nil {
			release()
			return nil, err
		}
		held = append(held, theirs)
	}
	return release, nil
}
