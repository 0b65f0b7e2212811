package pods

import (
	"context"
	stdsync "sync"
	"time"

	"github.com/hook-sync/hook-sync/internal/hint"
	"github.com/hook-sync/hook-sync/internal/rollout"
)

const (
	// slotPoll is how often a restart by hand asks for a slot.
	slotPoll = 2 * time.Second
	// slotRecheck is how long the node assumes that it still holds its slot, before it asks again.
	slotRecheck = time.Second
)

// restartSlot is the prerequisite of a restart in a cluster that has a rollout policy.
type restartSlot struct {
	replacements *replacements
	// waits makes check wait for a free slot. Otherwise that is left to the next pass.
	waits bool
	// onWait is told why the node has no slot.
	onWait func(reason string)

	mu     stdsync.Mutex
	member *rollout.Member
	// confirmed is when the server last said that the node holds the slot.
	confirmed time.Time
	// absent is set if the server last said that the node holds no slot.
	absent bool
	// refusal is why the last attempt got no slot, or nil.
	refusal error
}

func (c *command) newMember(node string) *rollout.Member {
	return &rollout.Member{Client: c.client, Node: node, User: c.local.stateOnHost(), Memory: rollout.ReadMemory(c.local.Tracker.State)}
}

// mustWait makes any failure to get a slot a reason to try again later.
func mustWait(err error) error {
	if rollout.IsNormalWait(err) {
		err = hint.With(err, `to see what the rollout waits for, run "hook-sync rollout status" with an admin's kubeconfig`)
	}
	return hint.Mark(ErrTryAgain, err)
}

// ask sends one of the member's requests for a slot, and notes the answer.
func (s *restartSlot) ask(ctx context.Context, request func(context.Context) error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	err := retry(ctx, func() error { return request(ctx) })
	if ctx.Err() != nil {
		return ctx.Err() // The answer before this one says more.
	}
	s.refusal = err
	if err != nil {
		s.onWait(err.Error())
	}
	return mustWait(err)
}

func (s *restartSlot) check(ctx context.Context) error {
	for {
		err := s.ask(ctx, s.member.Check)
		if !rollout.IsNormalWait(err) || !s.waits || !sleep(ctx, slotPoll) {
			return err
		}
	}
}

func (s *restartSlot) acquire(ctx context.Context) error {
	err := s.ask(ctx, s.member.Take)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.absent = false // Even a request that failed may have taken the slot.
	if rollout.IsNormalWait(err) && s.waits {
		return errTaken
	} else if err == nil {
		s.confirmed = time.Now()
	}
	return err
}

// held asks the server again now and then, because a slot can be released or can expire.
func (s *restartSlot) held(ctx context.Context) bool {
	s.mu.Lock()
	confirmed := s.confirmed
	s.mu.Unlock()
	if confirmed.IsZero() || time.Since(confirmed) < slotRecheck {
		return !confirmed.IsZero()
	}
	held, err := s.renew(ctx)
	return held && err == nil
}

// renew keeps the slot, if the node holds one, and tells the cluster what the node waits for.
func (s *restartSlot) renew(ctx context.Context) (held bool, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.absent {
		return false, nil
	}
	err = retry(ctx, func() (err error) {
		held, err = s.member.Renew(ctx, s.replacements.look(nil))
		return err
	})
	if err == nil && !held {
		s.confirmed, s.absent = time.Time{}, true
	}
	return held, mustWait(err)
}

// keepRenewed renews the slot during a long pass, until stop is called. Without a slot it does nothing.
func (s *restartSlot) keepRenewed(ctx context.Context) (stop func()) {
	if s == nil {
		return func() {}
	}
	return inBackground(ctx, func(ctx context.Context) {
		for sleep(ctx, time.Second) {
			_, _ = s.renew(ctx) // The end of the pass renews it again, and reports a failure.
		}
	})
}

func (s *restartSlot) release(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return mustWait(retry(ctx, func() error { return s.member.Release(ctx) }))
}
