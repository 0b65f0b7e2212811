package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

const (
	restartHook = "reconcile.d/10-pods-restart"
	tuningHook  = "reconcile.d/20-tuning"

	brokenRestart = "#!/bin/sh\n# Lists every node's pods.\n\"$SNAP/" + listPodsProgram + "\"\n"
	shippedTuning = "#!/bin/sh\nmax_open_files=1024\n"
	editedTuning  = "#!/bin/sh\nmax_open_files=65536\n"
)

func (s *stage) install(ctx context.Context) error {
	s.scene("Revision 1 is installed on node-a. Both nodes run a pod that mounts\n" +
		"   the snap's data through its \"current\" link.")
	if err := s.switchTo("1", brokenRestart); err != nil {
		return err
	}
	if _, err := s.hookSync(ctx, 0, "sync"); err != nil {
		return err
	}
	var err error
	s.before, err = s.showPods(ctx)
	return err
}

func (s *stage) oldHookFails(ctx context.Context) error {
	s.scene("Its restart hook lists pods with no node selector. Since Kubernetes\n   1.32, a node may not.")
	out, err := s.hookSync(ctx, 2, "run", "reconcile")
	if err == nil && !strings.Contains(out, "forbidden") {
		err = errors.New("the old hook did not get Forbidden")
	}
	return err
}

func (s *stage) operatorEdits(context.Context) error {
	s.scene("The operator edits another hook.")
	if err := writeFile(s.installed(tuningHook), editedTuning); err != nil {
		return err
	}
	return s.showHook(tuningHook, editedTuning)
}

func (s *stage) dryRun(ctx context.Context) error {
	s.scene("Revision 2 arrives, with the hook fixed. What would a refresh do?")
	fixed, err := os.ReadFile(filepath.Join(s.defaults, restartHook))
	if err != nil {
		return err
	}
	s.fixedRestart = string(fixed)
	if err := s.switchTo("2", s.fixedRestart); err != nil {
		return err
	}
	out, err := s.hookSync(ctx, 0, "refresh", "--dry-run")
	if err != nil {
		return err
	}
	hook, err := os.ReadFile(s.installed(restartHook))
	if err == nil && (!bytes.Equal(hook, []byte(brokenRestart)) || len(s.nodes[0].Removed()) > 0) {
		return errors.New("the dry run changed something")
	} else if err == nil && !strings.Contains(out, s.before[0].Name) {
		return errors.New("the dry run did not name the stale pod")
	}
	return err
}

func (s *stage) refresh(ctx context.Context) error {
	s.scene("The refresh itself.")
	_, err := s.hookSync(ctx, 0, "refresh")
	return err
}

func (s *stage) outcome(ctx context.Context) error {
	s.scene("The fixed hook is in place, and the edit is kept. This node's pod is\n   new, and the other node's is untouched.")
	if err := errors.Join(s.showHook(restartHook, s.fixedRestart), s.showHook(tuningHook, editedTuning)); err != nil {
		return err
	}
	after, err := s.showPods(ctx)
	if err != nil {
		return err
	}
	if here, there := len(s.nodes[0].Removed()), len(s.nodes[1].Removed()); here != 1 || there != 0 ||
		after[0].UID == s.before[0].UID || after[1].UID != s.before[1].UID {
		return fmt.Errorf("%d pods were restarted on node-a and %d on node-b, not 1 and 0", here, there)
	}
	return nil
}
