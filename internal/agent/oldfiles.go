package agent

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/internal/pods"
	"github.com/hook-sync/hook-sync/internal/stored"
)

// Earlier releases kept the record in several files. Each of them takes the place of its
// part of node.json, and goes once that has been written. So one that is there is always
// the later, also after a downgrade and another upgrade.
var oldFiles = []string{"revision.json", "round.json", "replacements.json", "mounts.json", "slot-wait.json"}

type (
	oldRevision struct {
		stored.Header
		revisionRecord
	}
	oldRound struct {
		stored.Header
		pods.Round
		Targets []struct {
			pods.Target
			State pods.State `json:"state"`
			At    time.Time  `json:"at"`
		} `json:"targets"`
		// Siblings are the other pods that the targets' controllers had.
		Siblings []types.UID `json:"siblings"`
	}
	oldReplacements struct {
		stored.Header
		Workloads []pods.Workload `json:"workloads"`
	}
	oldMounts struct {
		stored.Header
		Controllers []pods.StaleTimes `json:"controllers"`
	}
)

// Validate makes a round that cannot be trusted count as damaged.
func (old *oldRound) Validate() error { return pods.Record{Round: old.round()}.Validate() }

func (s *Node) readOldFiles(l *loaded) error {
	l.hasOldFiles = slices.ContainsFunc(oldFiles, func(name string) bool {
		return files.Present(s.stateFile(name)) || files.Present(s.stateFile(name+".copy"))
	})
	if !l.hasOldFiles {
		return nil
	}
	revision, revisionErr := readWithCopy(l, pairOf[oldRevision](s, "revision.json"))
	round, roundErr := readWithCopy(l, pairOf[oldRound](s, "round.json"))
	replacements, replacementsErr := readWithCopy(l, pairOf[oldReplacements](s, "replacements.json"))
	mounts, mountsErr := readWithCopy(&loaded{}, pairOf[oldMounts](s, "mounts.json"))
	if revision != nil {
		l.Revision = revision.revisionRecord
	}
	if round != nil {
		l.Round = round.round()
	}
	if replacements == nil && round != nil && len(l.Workloads) == 0 {
		replacements = &oldReplacements{Workloads: round.workloads()}
	}
	// Workloads were the only sign that the node might hold a slot or a cordon.
	if replacements != nil && len(replacements.Workloads) > 0 {
		l.Workloads, l.Cordon, l.Slot = replacements.Workloads, true, &pods.SlotUse{Round: cmp.Or(l.Round, &pods.Round{}).Key}
	}
	if mounts != nil {
		l.StaleRestarts = mounts.Controllers
	}
	return errors.Join(revisionErr, roundErr, replacementsErr, mountsErr)
}

func (s *Node) retireOldFiles() error {
	for _, name := range oldFiles {
		if err := stored.Retire(s.stateFile(name)); err != nil {
			return err
		}
	}
	return nil
}

func (old *oldRound) round() *pods.Round {
	round, open := old.Round, false
	round.Targets, round.Ended = []pods.Target{}, old.Since
	for _, t := range old.Targets {
		round.Targets = append(round.Targets, t.Target)
		open = open || pods.Outcome{Action: t.Action, State: t.State}.Remains()
		if t.At.After(round.Ended) {
			round.Ended = t.At
		}
	}
	if open {
		round.Ended = time.Time{}
	}
	return &round
}

// workloads are for an unfinished round of the release that stored none.
func (old *oldRound) workloads() (all []pods.Workload) {
	if !old.round().Ended.IsZero() {
		return nil
	}
	for _, t := range old.Targets {
		controller := strings.Split(t.Controller, "/")
		if len(controller) < 2 || t.Action == pods.Skip {
			continue
		}
		owner := pods.Owner{Namespace: t.Namespace, Kind: controller[0], Name: controller[1]}
		i := slices.IndexFunc(all, func(w pods.Workload) bool { return w.Owner == owner })
		if i < 0 {
			i, all = len(all), append(all, pods.Workload{Owner: owner, Before: slices.Clone(old.Siblings)})
		}
		all[i].Before, all[i].Chosen, all[i].Count = append(all[i].Before, t.UID), append(all[i].Chosen, t.UID), all[i].Count+1
	}
	return all
}
