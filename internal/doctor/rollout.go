package doctor

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/hook-sync/hook-sync/internal/kube"
	"github.com/hook-sync/hook-sync/internal/report"
	"github.com/hook-sync/hook-sync/internal/rollout"
	"github.com/hook-sync/hook-sync/internal/status"
)

// rolloutCheck says whether a limit is in force for these credentials.
func (d *doctor) rolloutCheck(ctx context.Context, client *kube.Client) report.Finding {
	limit, err := rollout.ReadStatus(ctx, client)
	restart := d.snapshot().Restart
	switch {
	case !limit.Limited && (err == nil || apierrors.IsForbidden(err)):
		return report.Skip.Because(`no limit is in force, so all nodes may restart pods at once; "hook-sync rollout init" sets one`)
	case kube.Temporary(err):
		return report.Warn.Of(err, "no pod is restarted until the API server answers")
	case err != nil:
		return report.Fail.Of(err, "no pod is restarted until it can be read")
	case restart.By.IsOther() && restart.By != status.ByOperator:
		return report.Warn.Because("the cluster has a limit, but on this node %s", restart.Others()).Then("%s", othersRestart(restart).Hint)
	case limit.Paused:
		return report.Warn.Because("the rollout is paused, so no node begins a restart").
			Then("when it may go on, run with an admin's kubeconfig").Run(d.Command("rollout", "resume"))
	}
	window := ""
	if !limit.Opens.IsZero() {
		window = "; the maintenance window opens at " + report.Date(limit.Opens)
	}
	return report.OK.Because("a limit is in force: at most %s may restart pods at once, with %s in use now%s",
		report.Count(limit.MaxNodes, "node"), report.Count(len(limit.Held()), "slot"), window)
}
