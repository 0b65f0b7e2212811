package pods

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/hook-sync/hook-sync/internal/rollout"
)

const (
	// slowPod is how long a terminating pod counts against the concurrency.
	slowPod = 5 * time.Second
	// attempts is how often a pass sends a request that gets no clear answer.
	attempts = 3

	reasonNotYet = "it has not been tried yet"
)

// scope says which pods a command is about.
type scope int

const (
	// everyMatch is for a command that a person waits for. It tries again until its timeout.
	everyMatch scope = iota
	// roundsPods and duePods are for a pass, which leaves whatever is refused or
	// stuck to the next one. duePods are those that the daemon has found with a stale mount.
	roundsPods
	duePods
	// noPods only looks after what earlier restarts have left.
	noPods
)

// request is what a command wants.
type request struct {
	Options
	scope scope
	// rule is set for a drain or a prune. Those have no record, and let all their pods
	// go side by side. Any other command is a restart, and has restartRule.
	rule        rule
	restartRule restartRule
	// doneWhenAccepted does not wait for the pods to go.
	doneWhenAccepted bool

	wantsCordon bool
	// wait asks for the replacements to be Ready.
	wait bool
	// endsRound removes the marker when the round is complete.
	endsRound bool
	// ending is set after a timeout, a signal or an error. Nothing more is begun then.
	ending bool
}

func (q request) hasNextPass() bool { return q.scope != everyMatch }
func (q request) isRestart() bool   { return q.rule == nil }

// world is all that a step knows, apart from the record.
type world struct {
	// serverNow is by the API server's clock.
	now, serverNow time.Time
	node           string
	self           self
	// taints keep new pods off the node. A restart's own cordon is not among them.
	taints []corev1.Taint
	cordon cordon
	pods   podSet
	// selected are the pods that the command is about, as it first saw them. It never
	// takes in a later one, which could be a replacement.
	selected []*pod
	rollout  rollout.State

	// change is set if the marker was when the command began.
	change *Change
	// pending is set if the marker still is, and for that change.
	pending   bool
	obstacles Obstacles
	last      Status

	// The rest is what this command has done so far.
	answers                  map[types.UID]answer
	cordonUse                cordonUse
	releasedSlot, markerDone bool
}

// verb is the kind of an action.
type verb int

const (
	// tryRemoval sends a removal as a dry run.
	tryRemoval verb = iota
	removePod
	checkCordon
	setCordon
	liftCordon
	takeSlot
	reportSlot
	releaseSlot
	clearMarker
)

// action is one thing to do. Only tryRemoval and removePod have a pod.
type action struct {
	verb verb
	pod  *pod
}

// decision is the result of plan.
type decision struct {
	// record is to be saved before any of the actions.
	record  Record
	actions []action
	status  Status
	// needsNewList is set if the decision is safe only with a list that was made under the
	// lock. A watch may not yet have told us of a pod that another process has evicted.
	needsNewList bool
	// worthWaiting is set if the command should stay for something to change.
	worthWaiting bool

	// outcomes, changed and warnings are for the command's report.
	outcomes []Outcome
	changed  bool
	warnings []string
	// noSlot is why the pods get no slot, and awaits what keeps the restart from being complete.
	noSlot error
	awaits string
}

// task is a pod that is to go, and has not begun to.
type task struct {
	*pod
	answer  answer
	outcome *Outcome
}

// planner holds the values of one call of plan.
type planner struct {
	world
	request
	decision

	// round is nil outside a round. openTargets are its pods that still need a restart.
	round         *Round
	openTargets   []*pod
	owned         map[Owner][]*pod
	workloadIndex map[Owner]int
	tasks         []*task
	// stopping counts the pods that count against the concurrency.
	stopping int
	// evicting is set while a pod may be evicted now, is going, or is next in turn.
	evicting bool
}

// plan decides what to do next. It is pure, and a dry run makes the same call.
func plan(w world, r Record, q request) decision {
	pl := &planner{world: w, request: q, decision: decision{record: r, status: w.last}, owned: w.pods.byOwner()}
	if !q.isRestart() {
		pl.choose(q.rule)
		pl.removeNext(pl.nextInTurn())
		return pl.decision
	}
	pl.choose(pl.joinRound())
	pl.followReplacements()
	pl.noteRefusals()
	pl.adoptSlot()
	pl.removeNext(pl.nextInTurn())
	pl.finish()
	pl.noteTargets()
	if pl.record.Node = ""; pl.record.needsFollowUp() {
		pl.record.Node = pl.node
	}
	return pl.decision
}

// joinRound opens the round, if there is one, and adds the pods that need a restart. It returns
// the command's own rule. Even a restart by hand joins a pending round. Otherwise the
// next pass could restart its replacements.
func (pl *planner) joinRound() rule {
	own := pl.restartRule
	own.self, own.taints, own.now = pl.self, pl.taints, pl.now
	if pl.change == nil {
		return own.chooseWithFix
	}
	pl.round, own.earlier = pl.record.Round.resume(*pl.change, pl.node), pl.change.Earlier
	// The round's targets are the same whichever command begins it.
	ofRound := own
	ofRound.round, ofRound.anyPath, ofRound.ownership = pl.round, false, needController
	// A restart by hand may have other host paths, so it gives the round no work.
	action, rules := Skip, []rule{ofRound.choose}
	if pl.scope == roundsPods {
		own.round = pl.round
		action, rules = pl.action(), append(rules, own.choose)
	}
	pods := pl.pods.sorted()
	pl.round.addTargets(pods, pl.now, action, rules...)
	pl.openTargets = slices.DeleteFunc(pods, func(p *pod) bool { return !pl.round.target(p.uid).isWanted() || !ofRound.choose(p).remove })
	if len(pl.openTargets) > 0 {
		pl.round.Ended = time.Time{}
	} else if pl.round.Ended.IsZero() {
		pl.round.Ended = pl.now
	}
	if !pl.round.begun {
		pl.record.Refused, pl.status.Upgraded = nil, nil
	}
	// The record may by now have the round of a later change.
	if pl.pending {
		saved := *pl.round
		saved.begun = false
		pl.record.Round = &saved
	}
	return own.chooseWithFix
}

// choose gives each selected pod an outcome, and makes a task of each that has still to go.
func (pl *planner) choose(choose rule) {
	// The tasks point into the outcomes, so that slice must never be moved.
	pl.outcomes = make([]Outcome, 0, len(pl.selected))
	for _, first := range pl.selected {
		chosen := choose(first)
		if chosen == (choice{}) {
			continue
		}
		pl.outcomes = append(pl.outcomes, first.skipped(chosen.reason))
		if !chosen.remove {
			continue
		}
		o, p, a := &pl.outcomes[len(pl.outcomes)-1], pl.pods[first.uid], pl.answers[first.uid]
		o.Action = pl.action()
		pl.changed = pl.changed || a.sent && (p == nil || p.terminating)
		switch {
		case p == nil && !a.sent && !first.terminating:
			*o = first.skipped("already gone")
		case p == nil, pl.doneWhenAccepted && p.terminating:
			o.State = Done
		case p.terminating && p.optedOut && pl.isRestart():
			*o = p.skipped(reasonOptedOut)
		case p.terminating && pl.DryRun != RealRun:
			o.State = Planned
		case p.terminating:
			pl.awaitGone(p, first, a, o)
		default:
			pl.addTask(&task{p, a, o}, choose(p))
		}
	}
}

func (pl *planner) addTask(t *task, now choice) {
	switch {
	case !now.remove:
		*t.outcome = t.skipped(cmp.Or(now.reason, "no longer needs a restart"))
	case (pl.endsRound || pl.scope == duePods) && !pl.ending && pl.obstacles.Off != "":
		*t.outcome = t.skipped(pl.obstacles.Off)
	case pl.endsRound && !pl.ending && !pl.pending:
		*t.outcome = t.skipped("no restart is pending any more")
	case now.waits != "":
		t.outcome.State, t.outcome.Reason, t.outcome.Spared = Waiting, now.waits, true
	default:
		pl.tasks = append(pl.tasks, t)
		switch a := t.answer; {
		case a.reply == notNow || a.reply == budgetsOverlap:
			t.outcome.State, t.outcome.Reason = Blocked, explainBudget(t.pod, a.reason)
		case a.reply == forbidden:
			t.outcome.State, t.outcome.Reason = Failed, a.reason
		case a.isOpen():
			t.outcome.State, t.outcome.Reason = Waiting, a.reason
		case pl.DryRun == ClientDryRun, pl.DryRun == ServerDryRun && a.reply == accepted:
			t.outcome.State = Planned
		default:
			t.outcome.State, t.outcome.Reason = Waiting, reasonNotYet
		}
	}
}

func (pl *planner) isTask(p *pod) bool {
	return slices.ContainsFunc(pl.tasks, func(t *task) bool { return t.uid == p.uid })
}

// awaitGone deals with a chosen pod that is terminating.
func (pl *planner) awaitGone(p, first *pod, a answer, o *Outcome) {
	o.State, o.Reason = Terminating, "the kubelet has not finished stopping it"
	if len(p.finalizers) > 0 {
		o.Reason = "waiting for the finalizer " + strings.Join(p.finalizers, ", ")
	}
	age := pl.now.Sub(a.at).Abs()
	// A pod that is slow or held must not use up the concurrency.
	if a.sent && age < min(slowPod, pl.Timeout/4) && (!p.stopped || len(p.finalizers) == 0) {
		pl.stopping++
	}
	// Most finalizers are removed a moment after the containers stop. An earlier pass
	// has waited for this one, if the pod was terminating when we came.
	heldBefore := first.terminating && len(first.finalizers) > 0
	pl.awaitUnless(heldBefore || pl.isStuck(p) && (!a.sent || age >= slowPod))
}

// isStuck reports whether a terminating pod shows no sign of going: a finalizer holds
// it after its containers have stopped, or its grace period ended a while ago.
func (pl *planner) isStuck(p *pod) bool {
	return p.stopped && len(p.finalizers) > 0 || pl.serverNow.Sub(p.graceEnds) > time.Minute
}

// awaitUnless keeps the command going, unless the wait looks endless and another pass will follow.
func (pl *planner) awaitUnless(endless bool) {
	if pl.DryRun == RealRun && !pl.ending && (!endless || !pl.hasNextPass()) {
		pl.worthWaiting, pl.evicting = true, true
	}
}

// nextInTurn returns the tasks for which a request may be sent now. In a restart, the
// pods of one controller go one after another.
func (pl *planner) nextInTurn() (next []*task) {
	// A pod that is not Ready goes first. Its loss costs nothing, and replacing it may
	// be what makes room in the budget for the others.
	tasks := slices.Clone(pl.tasks)
	slices.SortStableFunc(tasks, func(a, b *task) int { return a.rank() - b.rank() })
	ahead := map[Owner]*task{}
	for _, t := range tasks {
		mayAsk := pl.mayAsk(t)
		if !mayAsk && !t.answer.isOpen() {
			continue
		}
		what := ""
		switch first := ahead[t.owner()]; {
		case !pl.isRestart():
		case first != nil && pl.DryRun == RealRun:
			what = first.name + " to go"
		default:
			what = pl.siblingAwaitedBy(t)
			if what == "" || t.answer.isOpen() {
				ahead[t.owner()] = t
			}
		}
		if what == "" && mayAsk {
			next = append(next, t)
		} else if what != "" && !t.answer.isRefusal() {
			t.outcome.State, t.outcome.Reason = Waiting, "waits for "+what
		}
	}
	return next
}

// rank puts first a pod that may be going already, and then those that are not Ready.
func (t *task) rank() int {
	switch {
	case t.answer.isOpen():
		return 0
	case !t.ready:
		return 1
	}
	return 2
}

// mayAsk reports whether the server's earlier answers leave room for another request.
func (pl *planner) mayAsk(t *task) bool {
	switch a := t.answer; {
	case a.reply == notAsked:
		return true
	case a.reply == accepted:
		return pl.DryRun == RealRun
	case a.isOpen() && a.tries < attempts, a.isRefusal() && pl.needsRealRequest(t):
		return true
	case pl.hasNextPass() || pl.doneWhenAccepted || pl.DryRun != RealRun || a.reply != notNow && !a.isOpen():
		return false
	default:
		pl.worthWaiting = !pl.ending
		return pl.now.Sub(a.at).Abs() >= min(time.Duration(a.tries)*time.Second/2, 5*time.Second)
	}
}

// siblingAwaitedBy says what must happen to another pod of a task's controller before
// its turn comes. A dry run does not wait for what passes by itself.
func (pl *planner) siblingAwaitedBy(t *task) string {
	w, _ := pl.workloadOf(t.pod)
	for _, p := range pl.owned[t.owner()] {
		switch {
		case p.terminating && w.isChosen(p) && !p.optedOut && (pl.DryRun == RealRun || pl.isStuck(p)):
			pl.awaitUnless(pl.isStuck(p))
			return p.name + " to go"
		case pl.scope == duePods && t.ready && !p.ready && !p.finished() && !p.terminating && !pl.isTask(p):
			// It may be the replacement of a pod that another package's daemon has restarted.
			pl.warnings = append(pl.warnings, "pod "+t.String()+" waits for "+p.name+" to be Ready")
			return p.name + " to be Ready"
		}
	}
	i := slices.IndexFunc(pl.status.Awaited, func(a Awaited) bool { return a.Owner == t.owner() })
	if i < 0 {
		return ""
	}
	switch a := pl.status.Awaited[i]; {
	case a.State == replacementNotReady:
		// A replacement that is down may be restarted itself, since that may be what mends it.
		mending := func(other *task) bool { return other.owner() == a.Owner && !other.ready && w.isReplacement(other.pod) }
		if mending(t) || pl.DryRun != RealRun && slices.ContainsFunc(pl.tasks, mending) {
			return ""
		}
		pl.awaitUnless(pl.now.Sub(a.Since) >= StartingTime)
		return a.Pod + " to be Ready"
	case a.isJustGone(pl.now) && pl.DryRun == RealRun:
		pl.awaitUnless(false)
		return "the last pod's replacement to appear"
	}
	return ""
}

// removeNext asks for the removal of the tasks whose turn it is, or for what has to come
// first. A slot and a cordon are taken only for an eviction that the server would
// accept. Otherwise a node whose pods a budget blocks would keep a slot from other
// nodes, and be cordoned and uncordoned at every pass.
func (pl *planner) removeNext(next []*task) {
	if len(next) > 0 && pl.mustWaitForSlot() {
		return
	}
	if pl.DryRun != RealRun {
		pl.changed = slices.ContainsFunc(pl.tasks, func(t *task) bool { return t.outcome.State == Planned })
	}
	if len(next) == 0 || pl.ending || pl.DryRun == ClientDryRun {
		return
	}
	pl.awaitUnless(false)
	if pl.wantsCordon && pl.cordonUse == cordonUnchecked {
		pl.do(checkCordon) // A cordon that is denied must stop even the trials.
		return
	}
	if pl.DryRun == RealRun && !pl.doneWhenAccepted {
		next = next[:min(len(next), max(0, pl.Concurrency-pl.stopping))]
	}
	switch anyReal := slices.ContainsFunc(next, func(t *task) bool { return !pl.needsTrial(t) }); {
	case anyReal && pl.needsSlot():
		pl.useSlot()
		pl.do(takeSlot)
	case anyReal && pl.needsCordon():
		pl.record.Cordon = true
		pl.do(setCordon)
	default:
		for _, t := range next {
			pl.ask(t)
		}
		if anyReal && pl.isRestart() {
			pl.expectAll()
		}
	}
}

func (pl *planner) do(v verb) { pl.actions = append(pl.actions, action{verb: v}) }

func (pl *planner) ask(t *task) {
	if pl.needsTrial(t) {
		pl.actions = append(pl.actions, action{tryRemoval, t.pod})
		return
	}
	pl.actions = append(pl.actions, action{removePod, t.pod})
	pl.needsNewList = pl.needsNewList || pl.isRestart() && len(pl.owned[t.owner()]) > 1
}

// expectAll notes all the tasks at once, so that a restart of many pods saves its record only once.
func (pl *planner) expectAll() {
	for _, t := range pl.tasks {
		pl.expect(t.pod, pl.owned[t.owner()])
	}
	if pl.rollout.Holds {
		pl.useSlot()
	}
}

func (pl *planner) needsTrial(t *task) bool {
	switch a := t.answer; {
	case pl.DryRun == ServerDryRun:
		return true
	case a.reply == accepted, a.isOpen() && !a.trial, a.isRefusal() && pl.needsRealRequest(t):
		return false
	}
	return pl.needsSlot() || pl.needsCordon() || pl.rollout.Limited && !pl.needsRealRequest(t)
}
