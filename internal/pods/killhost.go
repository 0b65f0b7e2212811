package pods

import (
	"cmp"
	"context"
)

// KillHostOptions are the options of KillHost.
type KillHostOptions struct {
	Options
	// AllNamespaces beats Namespace. With neither, the kubeconfig's namespace counts.
	AllNamespaces bool
	// WithSnapDataMounts picks only pods that mount one of the settings' host paths.
	WithSnapDataMounts bool
	// WithOwner picks only pods that have an owner.
	WithOwner bool
}

// KillHost deletes this node's pods as MicroK8s's kill-host-pods.py does. With
// WithSnapDataMounts and the marker set, it deletes only the round's pods, and
// leaves the marker to its caller.
func KillHost(ctx context.Context, local Node, o KillHostOptions) (*Result, error) {
	o.DisableEviction = true
	if o.AllNamespaces {
		o.Namespace = ""
	}
	return run(ctx, local, o.Options, func(ctx context.Context, c *command) (err error) {
		// Some releases' hooks pass no node, and others the hostname as it is spelt.
		if _, c.Fields, err = splitFields(c.Fields); err != nil {
			return err
		}
		r := newRestart(c)
		r.rule.ownership = needNothing
		if o.WithOwner {
			r.rule.ownership = needOwner
		}
		if err := c.connect(ctx); err != nil {
			return err
		}
		if !o.AllNamespaces {
			c.Namespace = cmp.Or(c.Namespace, c.client.Credentials.Namespace)
		}
		if !o.WithSnapDataMounts {
			r.rule.paths = nil
			return r.pass(ctx)
		}
		if local.Tracker.Snap == nil {
			c.result.warn("this is not running in a snap, so it looks for pods that mount %q", local.HostPaths)
		}
		r.onlyTargets = true
		return r.inRound(ctx, func() error {
			r.followsReplacements = r.activation != nil
			return r.pass(ctx)
		})
	})
}
