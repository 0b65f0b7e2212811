package status

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/hook-sync/hook-sync/internal/config"
	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/internal/hint"
	"github.com/hook-sync/hook-sync/internal/report"
)

// metrics renders Prometheus's text format. It holds no time of writing, so
// the file changes only when the node does.
func (o observation) metrics(pkg string) []byte {
	var text bytes.Buffer
	// A collector refuses the same series in two files, so each package has a label.
	ownLabels, lastLabel := "", ""
	if pkg != "" {
		ownLabels, lastLabel = "{"+packageLabel(pkg)+"}", ","+packageLabel(pkg)
	}
	family := func(name, help string) {
		fmt.Fprintf(&text, "# HELP hook_sync_%s %s\n# TYPE hook_sync_%[1]s gauge\n", name, help)
	}
	gauge := func(name, help string, value int64) {
		family(name, help)
		fmt.Fprintf(&text, "hook_sync_%s%s %d\n", name, ownLabels, value)
	}
	labelled := func(name, help, label string, values ...string) {
		family(name, help)
		escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`)
		// People read this file in a terminal, and its labels in alerts.
		values = slices.Clone(values)
		for i := range values {
			values[i] = report.Safe(values[i])
		}
		// Two long paths can be cut to the same, and a series must not repeat.
		for _, value := range slices.Compact(slices.Sorted(slices.Values(values))) {
			fmt.Fprintf(&text, "hook_sync_%s{%s=\"%s\"%s} 1\n", name, label, escape.Replace(value), lastLabel)
		}
	}
	truth := map[bool]int64{true: 1}

	status := o.summary
	labelled("info", "The revision of the shipped hooks.", "revision", status.Revision)
	gauge("error", "Whether the config is not valid, or the hooks cannot be compared.", truth[o.badConfig || status.Error != ""])
	if status.Error == "" {
		gauge("conflicts", "Edited hooks that lack a shipped change.", int64(status.ConflictCount))
		gauge("changes_pending", "Hooks that the next sync will change.", int64(status.Changes))
		gauge("edits_overwritten", "Edits that another program replaced.", int64(status.Overwritten))
	}
	if len(status.Conflicts) > 0 {
		labelled("hook_conflict", "The first hooks in conflict.", "hook", status.Conflicts...)
	}
	gauge("hooks_failed", "Hooks whose last run failed.", int64(status.FailedHookCount))
	if len(status.FailedHooks) > 0 {
		labelled("hook_failed", "The first hooks whose last run failed.", "hook", status.FailedHooks...)
	}
	gauge("restart_pending", "Whether the restart marker is set.", truth[o.Restart.Pending])
	gauge("restart_stuck", "Whether the restart needs a person.", truth[o.Restart.stuck(o.now)])
	gauge("restart_pods_remaining", "Pods that still need a restart.", int64(len(o.Restart.Remaining())))
	gauge("restart_waiting_for_slot", "Whether the restart waits for a rollout slot.", truth[o.Restart.waitsForSlot()])
	gauge("replacements_not_ready", "Replacements of restarted pods that are not Ready.", int64(status.UnreadyReplacementCount))
	if o.Restart.Pending {
		gauge("restart_marker_timestamp_seconds", "When the restart marker was last set.", o.Restart.Since.Unix())
	}
	if o.Mounts != nil && (o.Mounts.Error == "" || o.Mounts.Mounts > 0) { // A zero would claim that all are fresh.
		gauge("stale_mounts", "Mounts that no longer hold what their hostPath names.", int64(o.Mounts.Mounts))
		gauge("stale_pods", "Pods with a stale mount.", int64(len(o.Mounts.Pods)))
		gauge("stale_restarts_stopped", "Controllers whose pods are no longer restarted for a stale mount.", int64(len(o.Mounts.Stopped)))
	}
	if leaf := o.certificate.Leaf; leaf != nil {
		gauge("serving_certificate_expiry_timestamp_seconds", "When the kubelet's serving certificate expires.", leaf.NotAfter.Unix())
	}
	return text.Bytes()
}

// packageLabel needs no escapes, because a package's name has no special character.
func packageLabel(name string) string { return `package="` + name + `"` }

// packageOfMetrics returns whose metrics these are, and false if they are not hook-sync's.
func packageOfMetrics(text []byte) (string, bool) {
	match := regexp.MustCompile(`(?m)^hook_sync_error(?:\{package="(.*)"\})? `).FindSubmatch(text)
	if match == nil {
		return "", false
	}
	return string(match[1]), true
}

func writeMetrics(ctx context.Context, n Node, o observation) error {
	if n.MetricsFile == "" {
		return nil
	}
	text := o.metrics(n.Package)
	old, _ := files.ReadPath(n.MetricsFile, 1<<20) // What cannot be read is not ours.
	if bytes.Equal(old, text) {
		return nil
	}
	err := checkMetricsFile(n, old)
	if err == nil {
		// A refresh and the daemon both write it, so it needs the lock. The temporary name
		// does not end in .prom, so no collector reads it.
		err = ChangeSaved(ctx, n.State, func(*Saved) error { return files.ReplaceFile(n.MetricsFile, text, 0o644) })
	}
	return hint.With(err, "give --metrics-file a file of its own, in the folder of a textfile collector")
}

// checkMetricsFile refuses a path where the rename would replace anything but
// metrics, or put our file where a runner looks. old is what the file holds.
func checkMetricsFile(n Node, old []byte) error {
	refuse := func(why error) error { return fmt.Errorf("cannot write the metrics to %q: %w", n.MetricsFile, why) }
	switch info, err := os.Lstat(n.MetricsFile); {
	case err != nil:
	case !info.Mode().IsRegular():
		return refuse(errors.New("it is not a regular file"))
	case info.Size() > 0 && filepath.Ext(n.MetricsFile) != ".prom" && !bytes.HasPrefix(old, []byte("# HELP hook_sync_")):
		return refuse(errors.New("it holds something else"))
	}
	if owner, ours := packageOfMetrics(old); ours && owner != n.Package {
		return refuse(fmt.Errorf("it holds the metrics of the package %q, which would be lost", cmp.Or(owner, config.OwnPackage)))
	}
	for _, folder := range []string{n.Hooks.Installed, n.Hooks.Shipped} {
		if files.Inside(n.MetricsFile, folder) {
			return refuse(errors.New("it is inside a hooks folder"))
		}
	}
	return nil
}
