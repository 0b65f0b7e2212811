// Package doctor checks a node, and says what is wrong with it. It changes
// nothing: its only POSTs are reviews, which the API server does not store.
// docs/reference/checks.md lists the checks.
package doctor

import (
	"context"
	"slices"
	"strings"
	stdsync "sync"
	"time"

	"github.com/hook-sync/hook-sync/internal/kube"
	"github.com/hook-sync/hook-sync/internal/report"
	"github.com/hook-sync/hook-sync/internal/serving"
	"github.com/hook-sync/hook-sync/internal/status"
)

// ID names a check.
type ID string

// The checks.
const (
	Hooks              ID = "hooks"
	Kubeconfig         ID = "kubeconfig"
	APIServer          ID = "api-server"
	NodeName           ID = "node-name"
	Permissions        ID = "permissions"
	VersionSkew        ID = "version-skew"
	ServingCertificate ID = "serving-certificate"
	Restart            ID = "restart"
	HookRuns           ID = "hook-runs"
	Mounts             ID = "mounts"
	Rollout            ID = "rollout"
)

// The limits count from the start, and keep doctor within 10 s.
var (
	// connectTimeout is for the API server to show that it is there.
	connectTimeout = kube.FixedTimeout(4 * time.Second)
	// requestTimeout ends every request, and the wait for a sync.
	requestTimeout = kube.FixedTimeout(7 * time.Second)
	// limit abandons what ignores a deadline: a stuck disk.
	limit = kube.FixedTimeout(8 * time.Second)
)

// Check is the outcome of one check.
type Check struct {
	ID     ID            `json:"id"`
	Status report.Status `json:"status"`
	// Message is all the findings on one line, each with its hint.
	Message  string           `json:"message"`
	Findings []report.Finding `json:"findings"`
}

// newCheck leaves out the findings that are ok, if any other is not.
func newCheck(id ID, findings ...report.Finding) Check {
	c := Check{ID: id, Status: report.Worst(findings), Findings: findings}
	if c.Status.Bad() {
		c.Findings = slices.DeleteFunc(findings, func(f report.Finding) bool { return f.Status == report.OK })
	}
	texts := make([]string, len(c.Findings))
	for i, f := range c.Findings {
		texts[i] = f.String()
	}
	c.Message = strings.Join(texts, ". ")
	return c
}

// Options describes what to check.
type Options struct {
	Node status.Node
	// NotAdopted tells of other hooks on this machine that we could look after.
	NotAdopted []report.Finding
	// OnlyPackages names the node's packages, if it has their hooks and none of hook-sync's own.
	OnlyPackages []string
	// ConfigFile is the config file, which need not exist.
	ConfigFile string
	// LiveSnapshot is Node.Snapshot, with what the API server adds to it.
	LiveSnapshot func(context.Context) (status.Snapshot, error)
	// HasNoRestartHook reports whether the restart is left to hooks, and none of those is enabled.
	HasNoRestartHook func(context.Context) bool
	// Abandoned tells of the snaps whose pods nobody restarts.
	Abandoned []report.Finding
	// RestartElsewhere is set if another program is about to restart the pods.
	RestartElsewhere error
	// Cordon is set if a restart cordons the node.
	Cordon bool
	// Command returns a hook-sync command that acts on the same folders, cluster and node.
	Command func(args ...string) string
}

// doctor is one run of the checks.
type doctor struct {
	Options
	now     time.Time
	results chan Check
	// snapshot waits for the result of LiveSnapshot.
	snapshot func() status.Snapshot
}

func (d *doctor) record(id ID, findings ...report.Finding) { d.results <- newCheck(id, findings...) }

// Run makes every check, and returns them in a fixed order.
func Run(ctx context.Context, o Options) []Check {
	order := []ID{Hooks, Kubeconfig, APIServer, NodeName, Permissions, VersionSkew, ServingCertificate, Restart, HookRuns, Mounts, Rollout}
	// Room for two reports of each: a later one replaces the first.
	d := &doctor{Options: o, now: time.Now(), results: make(chan Check, 2*len(order))}
	timeUp := time.After(limit)
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()

	parts := []func(){func() { d.node(ctx) }}
	switch {
	case o.Node.Hooks.None():
		d.skip("the DaemonSet has no hooks", Hooks, HookRuns)
	case len(o.OnlyPackages) > 0:
		d.record(Hooks, append(d.otherPackages(), d.NotAdopted...)...)
		d.skip(ownHooksUnused, HookRuns)
	default:
		parts = append(parts, func() { d.record(Hooks, d.hooks(ctx)...) }, func() { d.record(HookRuns, d.hookRuns()...) })
	}
	ended := make(chan struct{}, len(parts))
	for _, part := range parts {
		go func() { part(); ended <- struct{}{} }()
	}
	for range parts {
		select {
		case <-ended:
		case <-timeUp:
			timeUp = time.After(0)
		}
	}

	checks := make([]Check, len(order))
	for i, id := range order {
		checks[i] = newCheck(id, report.Skip.Because("it did not finish within %s: a disk may hang", limit))
	}
	for len(d.results) > 0 {
		c := <-d.results
		checks[slices.Index(order, c.ID)] = c
	}
	return checks
}

// node makes the checks that need the cluster. Two of them can be answered in part
// from files, so they are first made without it, in case the rest hangs.
func (d *doctor) node(ctx context.Context) {
	certificate := serving.Find(d.Node.Cluster.Machine)
	stored, err := d.Node.Snapshot(ctx)
	noHook := stored.Restart.Pending && d.HasNoRestartHook(ctx)
	check := func(c cluster, s status.Snapshot) {
		d.record(ServingCertificate, certificate.Check(d.now, c.addresses()).Finding)
		d.record(Restart, d.restart(c, s, err, noHook)...)
	}
	check(cluster{}, stored)
	d.snapshot = stdsync.OnceValue(func() status.Snapshot {
		live, _ := d.LiveSnapshot(ctx) // It reads the same files.
		return live
	})
	go d.snapshot()
	check(d.cluster(ctx), d.snapshot())
}

// firstFew sums up the findings past the first few.
func firstFew(findings []report.Finding, noun string) []report.Finding {
	if len(findings) <= maxFindings {
		return findings
	}
	rest := findings[maxFindings:]
	return append(findings[:maxFindings:maxFindings], report.Worst(rest).Because("and %s like that", report.Count(len(rest), "more "+noun)).Then("fix these, and run doctor again"))
}

func (d *doctor) skip(why string, ids ...ID) {
	for _, id := range ids {
		d.record(id, report.Skip.Because("%s", why))
	}
}
