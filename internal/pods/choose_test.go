package pods

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/hook-sync/hook-sync/internal/mounts"
)

func TestTheRestartRule(t *testing.T) {
	byHand := restartRule{self: self{names: []string{"myself"}}}
	withOwner, anyPod := restartRule{ownership: needOwner, anyPath: true}, restartRule{ownership: needNothing, anyPath: true}
	inRound := restartRule{round: roundOf(testPod("target")), now: refreshed.Add(time.Hour)}
	taint := corev1.Taint{Key: "gpu", Value: "broken", Effect: corev1.TaintEffectNoSchedule}
	tainted, cordoned := restartRule{taints: []corev1.Taint{taint}}, restartRule{taints: []corev1.Taint{cordonTaint}}
	pinned := func(p *pod) { p.pinned = true }
	tolerant := func(p *pod) { p.tolerations = []corev1.Toleration{{Key: "gpu", Operator: corev1.TolerationOpExists}} }
	runsOnce := func(p *pod) { p.restartPolicy = corev1.RestartPolicyNever }
	pathGone := func(p *pod) {
		p.findings = []mounts.Finding{{HostPath: "/etc/x", Reason: "it is gone", MustWait: true}}
	}
	for name, c := range map[string]struct {
		rule restartRule
		pod  *pod
		want string
	}{
		"a watched mount":      {byHand, testPod("a"), "remove: mounts /agent/bin"},
		"however new":          {byHand, testPod("a", startedAt(refreshed.Add(time.Hour))), "remove: mounts /agent/bin"},
		"another mount":        {byHand, testPod("a", mounting("/agent-2")), ""},
		"the current revision": {byHand, testPod("a", mounting("/snap/k/7/cni")), "remove: mounts /snap/k/7/cni"},
		"an old revision":      {byHand, testPod("a", mounting("/snap/k/6/cni")), "skip: pinned to an old revision"},
		"our own pod":          {byHand, testPod("myself"), "skip: hook-sync runs in it"},
		"mirror":               {byHand, testPod("a", mirror), "skip: a mirror pod"},
		"terminating":          {byHand, testPod("a", terminating), "skip: already terminating"},
		"finished":             {byHand, testPod("a", inPhase(corev1.PodFailed)), "skip: finished (Failed)"},
		"bare":                 {byHand, testPod("a", bare), "skip: it has no controller, so nothing would replace it"},
		"of a Job":             {byHand, testPod("a", ownedBy("Job", "j")), "skip: belongs to a Job"},
		"opted out":            {byHand, testPod("a", optedOut), `skip: annotated hook-sync/restart: "false"`},
		"not started":          {byHand, testPod("a", startedAt(time.Time{})), "skip: has not started a container"},
		"runs once":            {byHand, testPod("a", ownedBy("Workflow", "w"), runsOnce), "skip: its restartPolicy is Never, so it would lose its work"},

		"a path is gone":                {byHand, testPod("a", pathGone), "wait: mounts /etc/x: it is gone"},
		"it started before the refresh": {inRound, testPod("target", pathGone), "wait: mounts /etc/x: it is gone"},
		"a taint":                       {tainted, testPod("a", pinned), "wait: it can come back only on this node, and does not tolerate the taint gpu=broken:NoSchedule"},
		"a taint that it tolerates":     {tainted, testPod("a", pinned, tolerant), "remove: mounts /agent/bin"},
		"a taint, and other nodes":      {tainted, testPod("a"), "remove: mounts /agent/bin"},
		"a cordon":                      {cordoned, testPod("a", pinned, tolerant), "wait: it can come back only on this node, which is cordoned"},
		"a cordon, and a DaemonSet":     {cordoned, testPod("a", pinned, ownedBy("DaemonSet", "cni")), "remove: mounts /agent/bin"},

		"any owner: a Job": {withOwner, testPod("a", ownedBy("Job", "j")), "remove: runs on this node"},
		"any owner: bare":  {withOwner, testPod("a", bare), "skip: it has no owner"},
		"any pod: bare":    {anyPod, testPod("a", bare), "remove: runs on this node"},
		"any pod: mirror":  {anyPod, testPod("a", bare, mirror), "skip: a mirror pod"},

		"a target":                   {inRound, testPod("target"), "remove: mounts /agent/bin"},
		"a target of other paths":    {inRound, testPod("target", mounting("/opt")), "remove: already chosen for this restart"},
		"a target that is going":     {inRound, testPod("target", terminating), "remove: already terminating"},
		"a target that started anew": {inRound, testPod("target", startedAt(refreshed.Add(time.Second))), "skip: needs no restart: started after the refresh"},
		"a target's replacement":     {inRound, testPod("a"), "skip: needs no restart: created after the restart began"},
	} {
		wantChoice(t, name, c.rule.choose(c.pod), c.want)
	}
}

func TestTheDrainRule(t *testing.T) {
	emptyDir := func(p *pod) { p.usesEmptyDir = true }
	plain, forced := drainRule{self: self{names: []string{"myself"}}}, drainRule{force: true, deleteEmptyDirData: true}
	for name, c := range map[string]struct {
		rule        drainRule
		pod         *pod
		want, flags string
	}{
		"opted out of restarts": {plain, testPod("a", optedOut), "remove: runs on this node", ""},
		"our own pod":           {plain, testPod("myself", bare), "skip: hook-sync runs in it", ""},
		"mirror":                {forced, testPod("a", mirror), "skip: a mirror pod", ""},
		"of a DaemonSet":        {plain, testPod("a", ownedBy("DaemonSet", "cni"), emptyDir), "skip: belongs to a DaemonSet", ""},
		"terminating":           {plain, testPod("a", bare, terminating), "remove: already terminating", ""},
		"finished":              {plain, testPod("a", bare, emptyDir, inPhase(corev1.PodSucceeded)), "remove: finished (Succeeded)", ""},
		"bare":                  {plain, testPod("a", bare), "skip: no controller would bring it back", "--force"},
		"emptyDir":              {drainRule{force: true}, testPod("a", bare, emptyDir), "skip: its emptyDir data would be lost", "--delete-emptydir-data"},
		"both": {
			plain, testPod("a", bare, emptyDir),
			"skip: no controller would bring it back, and its emptyDir data would be lost", "--force --delete-emptydir-data",
		},
		"both, with the flags": {forced, testPod("a", bare, emptyDir), "remove: runs on this node", ""},
	} {
		got := c.rule.choose(c.pod)
		wantChoice(t, name, got, c.want)
		if got.missingFlags != c.flags {
			t.Errorf("%s: asks for %q, want %q", name, got.missingFlags, c.flags)
		}
	}
}

func TestThePruneRule(t *testing.T) {
	rule := pruneRule{
		self: self{names: []string{"myself"}}, phases: []corev1.PodPhase{corev1.PodFailed}, olderThan: time.Hour, now: refreshed,
		runningJobs: map[controller]bool{{"Job", "busy", "busy"}: true},
	}
	failed := inPhase(corev1.PodFailed)
	for want, p := range map[string]*pod{
		"":                                    testPod("a", inPhase(corev1.PodSucceeded)),
		"remove: finished (Failed)":           testPod("a", failed, ownedBy("Job", "done")),
		"skip: hook-sync runs in it":          testPod("myself", failed),
		"skip: a mirror pod":                  testPod("a", failed, mirror),
		"skip: already terminating":           testPod("a", failed, terminating),
		"skip: finished less than 1h ago":     testPod("a", failed, func(p *pod) { p.finishedAt = refreshed.Add(-time.Minute) }),
		"skip: its Job busy is still running": testPod("a", failed, ownedBy("Job", "busy")),
	} {
		wantChoice(t, p.name, rule.choose(p), want)
	}
}
