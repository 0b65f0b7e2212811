package pods

import (
	"cmp"
	"context"
	"errors"

	"github.com/hook-sync/hook-sync/internal/hint"
	"github.com/hook-sync/hook-sync/internal/layout"
)

// KillHostOptions are the options of KillHost.
type KillHostOptions struct {
	Options
	// AllNamespaces beats Namespace. With neither, the kubeconfig's namespace counts.
	AllNamespaces bool
	// WithSnapDataMounts picks only pods that mount the snap's current data folder.
	WithSnapDataMounts bool
	// HostPaths, unless nil, stand in for that folder.
	HostPaths []string
	// WithOwner picks only pods that have an owner.
	WithOwner bool
}

// KillHost deletes this node's pods as MicroK8s's kill-host-pods.py does. With
// WithSnapDataMounts and the marker set, it deletes only the round's pods, and
// leaves the marker to its caller.
func KillHost(ctx context.Context, settings *layout.Settings, o KillHostOptions) (*Result, error) {
	o.DisableEviction = true
	if o.AllNamespaces {
		o.Namespace = ""
	}
	return run(ctx, settings, o.Options, func(ctx context.Context, s *session) (err error) {
		// Some releases' hooks pass no node, and others the hostname as it is spelt.
		if _, s.Fields, err = splitFields(s.Fields); err != nil {
			return err
		}
		r := newRestart(s)
		if r.rule, err = o.rule(settings.Snap); err != nil {
			return err
		}
		if err := s.connect(); err != nil {
			return err
		}
		if !o.AllNamespaces {
			s.Namespace = cmp.Or(s.Namespace, s.client.Credentials.Namespace)
		}
		if !o.WithSnapDataMounts {
			return r.pass(ctx)
		}
		r.onlyStale = true
		return r.inRound(ctx, func() error { return r.pass(ctx) })
	})
}

func (o KillHostOptions) rule(snap *layout.Snap) (restartRule, error) {
	rule := restartRule{ownership: needNothing}
	if o.WithOwner {
		rule.ownership = needOwner
	}
	switch {
	case !o.WithSnapDataMounts:
	case o.HostPaths != nil:
		rule.paths = newPathMatcher(o.HostPaths, snap)
	case snap != nil:
		rule.paths = newPathMatcher([]string{snap.CurrentData(), snap.Data}, snap)
	default:
		return rule, hint.With(errors.New("--with-snap-data-mounts needs a snap, and this is not running in one"),
			"name the snap with --snap, or its folder with --host-path")
	}
	return rule, nil
}
