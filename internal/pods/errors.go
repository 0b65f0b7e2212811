package pods

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/hook-sync/hook-sync/internal/hint"
	"github.com/hook-sync/hook-sync/internal/kube"
	"github.com/hook-sync/hook-sync/internal/report"
	"github.com/hook-sync/hook-sync/internal/revision"
	"github.com/hook-sync/hook-sync/internal/stored"
)

// ErrTryAgain marks the errors after which the same command may well succeed:
// pods remain, or the API server is down.
var ErrTryAgain = errors.New("try again")

// explain marks a temporary error with ErrTryAgain, and names the server.
func (c *command) explain(ctx context.Context, err error) error {
	if ctx.Err() == nil && !kube.Temporary(err) {
		return err
	}
	return hint.Mark(ErrTryAgain, hint.With(err, "try again when the API server at %s answers", c.client.Credentials.Config.Host))
}

// markTemporary adds ErrTryAgain to the errors that another process causes.
func markTemporary(err error) error {
	if errors.Is(err, stored.ErrBusy) || errors.Is(err, revision.ErrSuperseded) {
		return hint.Mark(ErrTryAgain, err)
	}
	return err
}

// remainingError sums up the pods that remain, and is nil if none does.
func (r *Result) remainingError() error {
	left, o := remaining(r.Pods)
	if left == 0 {
		return nil
	}
	if i := slices.IndexFunc(r.Pods, func(o Outcome) bool { return o.State == Failed }); i >= 0 {
		o = r.Pods[i]
		return hint.With(fmt.Errorf("cannot %s pod \"%s/%s\": %s", o.Action, o.Namespace, o.Name, o.Reason),
			`"hook-sync doctor" checks what these credentials may do`)
	}
	err := fmt.Errorf("%s left; %s/%s: %s", report.Count(left, "pod"), o.Namespace, o.Name, o.Reason)
	if o.State == Blocked && o.Action == Evict {
		err = hint.With(err, "let the disruption budget allow an eviction, or override it with --disable-eviction")
	} else if o.State == Terminating && r.Marker == MarkerKept {
		err = hint.With(err, "if it never stops, skip it with: kubectl annotate pod -n %s %s %s=false", o.Namespace, o.Name, optOutAnnotation)
	}
	return hint.Mark(ErrTryAgain, err)
}
