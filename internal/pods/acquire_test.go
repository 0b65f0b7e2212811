package pods

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/hook-sync/hook-sync/internal/kube"
)

// steps is a prerequisite that lists what it is asked to do, and fails at one step.
type steps struct {
	taken []string
	fails string
}

func (s *steps) take(step string) error {
	s.taken = append(s.taken, step)
	if step == s.fails {
		return errors.New(step)
	}
	return nil
}

func (s *steps) check(context.Context) error   { return s.take("check") }
func (s *steps) acquire(context.Context) error { return s.take("acquire") }

func (s *steps) held(context.Context) bool {
	return s.fails == "" && slices.Contains(s.taken, "acquire")
}

func TestTheGateAcquiresOnceAndOnlyForARemovalThatWouldSucceed(t *testing.T) {
	for _, c := range []struct {
		fails     string
		checkOnly bool
		want      string
	}{
		{"", false, "check try acquire remove remove"},
		{"", true, "check remove remove"},
		{"check", false, "check"},
		{"try", false, "check try try"},
		{"acquire", false, "check try acquire"},
	} {
		s := &steps{fails: c.fails}
		g := gate{needs: []prerequisite{s}, checkOnly: c.checkOnly}
		ctx, abort := context.WithCancelCause(t.Context())
		for range 2 {
			if g.enter(ctx, abort, func() error { return s.take("try") }) == nil {
				s.taken = append(s.taken, "remove")
			}
		}
		abort(nil)
		if got := strings.Join(s.taken, " "); got != c.want {
			t.Errorf("failing at %q: got %q, want %q", c.fails, got, c.want)
		}
	}
}

func TestWhoOwnsTheCordon(t *testing.T) {
	for _, c := range []struct {
		cordoned            bool
		annotation, manager string
		want                cordonOwner
		afterRestart        cordonOwner
		afterDrain          cordonOwner
	}{
		{false, "", "", nobody, byRestart, byDrain},
		{false, "drain", kube.FieldManager, nobody, byRestart, byDrain},
		{true, "restart", kube.FieldManager, byRestart, byRestart, byDrain},
		{true, "drain", kube.FieldManager, byDrain, byDrain, byDrain},
		{true, "", "kubectl", someoneElse, someoneElse, someoneElse},
		{true, "restart", "kubectl", someoneElse, someoneElse, someoneElse},
		{true, "nonsense", kube.FieldManager, someoneElse, someoneElse, someoneElse},
	} {
		got := cordonOf(&corev1.Node{
			Spec: corev1.NodeSpec{Unschedulable: c.cordoned},
			ObjectMeta: metav1.ObjectMeta{
				Annotations:   map[string]string{ownerAnnotation: c.annotation},
				ManagedFields: []metav1.ManagedFieldsEntry{{Manager: c.manager, FieldsV1: metav1.NewFieldsV1(`{"f:spec":{"f:unschedulable":{}}}`)}},
			},
		})
		restarted, drained := got.with(byRestart, "/state"), got.with(byDrain, "/state")
		if got.owner != c.want || restarted.owner != c.afterRestart || drained.owner != c.afterDrain {
			t.Errorf("%+v: got %q, then %q or %q", c, got, restarted, drained)
		}
	}
}

func TestARestartsCordonStaysUntilEveryStateFolderIsDoneWithIt(t *testing.T) {
	both := cordon{}.with(byRestart, "/a").with(byRestart, "/b").with(byRestart, "/a")
	for name, c := range map[string]struct{ got, want cordon }{
		"one is done":        {both.withoutRestart("/a"), cordon{byRestart, []string{"/b"}}},
		"both are done":      {both.withoutRestart("/a").withoutRestart("/b"), cordon{}},
		"a third is done":    {both.withoutRestart("/c"), both},
		"it lists no users":  {cordon{owner: byRestart}.withoutRestart("/a"), cordon{}},
		"a drain took it on": {both.with(byDrain, "/a").withoutRestart("/a"), cordon{owner: byDrain}},
	} {
		if !c.got.equal(c.want) {
			t.Errorf("%s: got %+v", name, c.got)
		}
	}
}
