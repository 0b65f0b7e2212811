package pods

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/hook-sync/hook-sync/internal/hint"
	"github.com/hook-sync/hook-sync/internal/report"
)

// DrainOptions are the options of Drain.
type DrainOptions struct {
	Options
	// Force lets pods go that no controller would bring back.
	Force bool
	// DeleteEmptyDirData lets pods go whose emptyDir data goes with them.
	DeleteEmptyDirData bool
}

// Drain cordons this node and evicts its pods. It changes nothing if a pod
// needs an option that was not given, and touches no pod if the cordon fails.
// The cordon stays, also when pods remain.
func Drain(ctx context.Context, local Node, o DrainOptions) (*Result, error) {
	return run(ctx, local, o.Options, func(ctx context.Context, s *session) error {
		if err := s.connectToNode(ctx); err != nil {
			return err
		}
		view, selected, err := o.survey(ctx, s)
		if err != nil {
			return err
		}
		if s.result.Cordon, err = s.cordon(ctx, s.DryRun, byDrain); err != nil {
			return err
		}
		if s.DryRun == RealRun {
			// A pod may have landed just before the cordon.
			if view, selected, err = o.survey(ctx, s); err != nil {
				return err
			}
		}
		e := &engine{session: s, view: view, patient: true, judge: func(p *pod) verdict { return o.judge(s.self, p) }}
		e.plan(selected)
		// Replacements start elsewhere, out of a node's sight, so only budgets can pace a drain.
		return e.act(ctx, apart(e.tasks))
	})
}

func (o DrainOptions) judge(me self, p *pod) verdict {
	switch {
	case me.is(p):
		return skip(reasonSelf)
	case p.mirror:
		return skip(reasonMirror)
	case p.controller.kind == "DaemonSet":
		return skip("belongs to a DaemonSet")
	case p.terminating:
		return remove(reasonTerminating)
	case p.finished():
		return remove(fmt.Sprintf("finished (%s)", p.phase))
	}
	var objections, flags []string
	if p.controller.kind == "" && !o.Force {
		objections, flags = append(objections, "no controller would bring it back"), append(flags, "--force")
	}
	if p.usesEmptyDir && !o.DeleteEmptyDirData {
		objections, flags = append(objections, "its emptyDir data would be lost"), append(flags, "--delete-emptydir-data")
	}
	if len(flags) > 0 {
		return verdict{reason: strings.Join(objections, ", and "), needs: strings.Join(flags, " ")}
	}
	return remove("runs on this node")
}

// survey lists the pods, and refuses if one of them needs a flag.
func (o DrainOptions) survey(ctx context.Context, s *session) (*view, []*pod, error) {
	view, selected, err := s.survey(ctx, s.Namespace)
	if err != nil {
		return nil, nil, err
	}
	var names, flags []string
	for _, p := range selected {
		if v := o.judge(s.self, p); v.needs != "" {
			s.result.Pods = append(s.result.Pods, p.skipped(v.reason))
			names, flags = append(names, p.String()), append(flags, strings.Fields(v.needs)...)
		}
	}
	if len(names) == 0 {
		return view, selected, nil
	}
	slices.Sort(flags)
	err = fmt.Errorf("cannot drain node %q: it would lose %s or their data: %s",
		s.result.Node, report.Count(len(names), "pod"), strings.Join(names, ", "))
	return nil, nil, hint.With(err, "if that is fine, add %s", strings.Join(slices.Compact(flags), " "))
}

// Uncordon lifts a cordon that hook-sync set, and with force anyone's.
func Uncordon(ctx context.Context, local Node, o Options, force bool) (*Result, error) {
	return run(ctx, local, o, func(ctx context.Context, s *session) error {
		if err := s.connectToNode(ctx); err != nil {
			return err
		}
		holders := []holder{byRestart, byDrain}
		if force {
			holders = append(holders, someoneElse)
		}
		s.result.Cordon = CordonAbsent
		err := s.lift(ctx, holders...)
		if s.result.Cordon == CordonKept {
			err = hint.With(fmt.Errorf("cannot uncordon node %q: someone else cordoned it", s.result.Node),
				"if they are done with it, add --force")
		}
		return err
	})
}
