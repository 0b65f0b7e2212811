package doctor

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/afero"

	"github.com/hook-sync/hook-sync/hooks"
	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/internal/report"
	"github.com/hook-sync/hook-sync/internal/stored"
)

const (
	// few is how many findings of one kind are spelled out.
	few           = 10
	largestScript = 1 << 20
)

// fewOf sums up the findings past the first few.
func fewOf(findings []report.Finding, noun string) []report.Finding {
	if len(findings) <= few {
		return findings
	}
	rest := findings[few:]
	return append(findings[:few:few], report.Worst(rest).Because("and %s like that", report.Count(len(rest), "more "+noun)).Then("mend these, and look again"))
}

func (e *exam) hooks(ctx context.Context) []report.Finding {
	var compared []report.Finding
	done := make(chan struct{})
	// The comparison may have to wait for a sync.
	go func() { compared = e.compare(ctx); close(done) }()
	installed := e.installed(ctx)
	<-done
	return append(compared, installed...)
}

func (e *exam) compare(ctx context.Context) []report.Finding {
	plan, err := e.Settings.PlanSync(ctx, nil)
	switch {
	case errors.Is(err, stored.ErrBusy):
		return []report.Finding{report.Skip.Of(err, "")}
	case errors.Is(err, fs.ErrPermission):
		return []report.Finding{report.Skip.Because("%v", err).Then("run as root")}
	case err != nil:
		return []report.Finding{report.Fail.Of(err, "mend that, and sync again")}
	}
	var conflicts, overwritten, findings []report.Finding
	for _, item := range plan.Items {
		if item.Conflict {
			conflicts = append(conflicts, report.Warn.Because("%s is in conflict: %s", item.Path, item.Reason).
				Then("see the difference, and settle it").Run(e.Command("resolve", item.Path)))
		}
		if item.Overwritten != 0 {
			overwritten = append(overwritten, report.Warn.Because("another program overwrote your edit of %s", item.Path).
				Then("bring it back").Run(e.Command("undo", strconv.Itoa(int(item.Overwritten)))))
		}
	}
	if n := plan.Changes(); n > 0 {
		findings = append(findings, report.Warn.Because("%s still to sync", report.Count(n, "hook")).Then("make the changes").Run(e.ClusterCommand("refresh")))
	}
	for _, note := range plan.Notes {
		findings = append(findings, report.Warn.Because("%s", note).Then("a sync settles that").Run(e.Command("sync")))
	}
	return slices.Concat(fewOf(conflicts, "hook"), fewOf(overwritten, "hook"), findings,
		[]report.Finding{report.OK.Because("%s in sync", report.Count(len(plan.Items), "shipped hook"))})
}

// installed looks at all that lies in the event folders, the operator's own hooks too.
func (e *exam) installed(ctx context.Context) (findings []report.Finding) {
	folders, err := files.Names(afero.NewOsFs(), e.Settings.Hooks+"/")
	if err != nil {
		return []report.Finding{report.Skip.Because("cannot list %q: %v", e.Settings.Hooks, files.Cause(err))}
	}
	var broken, strays, unfiltered []report.Finding
	scriptSelects := e.scriptSelectsNode()
reading:
	for _, folder := range folders {
		event, isEvent := strings.CutSuffix(folder, ".d")
		if !isEvent || strings.HasPrefix(folder, ".") {
			continue
		}
		entries, err := hooks.List(e.Settings.Hooks, event)
		if err != nil && !files.Absent(err) {
			findings = append(findings, report.Skip.Because("%v", err))
		}
		for _, entry := range entries {
			if ctx.Err() != nil {
				findings = append(findings, report.Skip.Because("there was no time to read every hook"))
				break reading
			}
			if entry.Skip != "" {
				strays = append(strays, e.stray(entry)...)
				continue
			}
			script := e.read(entry)
			broken = append(broken, e.shebang(entry, script)...)
			if line := unfilteredList(script, scriptSelects); line > 0 {
				unfiltered = append(unfiltered, report.Warn.Because("%s lists pods with no node selector, on line %d", entry.Path, line).
					Then("from Kubernetes 1.32 a node gets Forbidden for that: add --field-selector spec.nodeName=NODE, or take the shipped hook"))
			}
		}
	}
	return slices.Concat(fewOf(broken, "hook"), fewOf(strays, "file"), fewOf(unfiltered, "hook"), findings)
}

// shebang only warns of an interpreter that env has to find: the runner's $PATH may not be ours.
func (e *exam) shebang(entry hooks.Entry, script []byte) []report.Finding {
	if err := hooks.CheckShebang(e.file(entry)); err != nil {
		f := report.Fail.Of(err, "")
		f.Message = entry.Path + " cannot start: " + f.Message
		return []report.Finding{f}
	}
	if program := envInterpreter(script); program != "" && !e.hasProgram(program) {
		return []report.Finding{report.Warn.Because("%s may not start: its interpreter %q is not in $PATH", entry.Path, program).
			Then("install it, or mend the shebang line")}
	}
	return nil
}

func (e *exam) hasProgram(name string) bool {
	places := []string{name}
	if snap := e.Settings.Snap; snap != nil {
		for _, folder := range []string{"bin", "sbin", "usr/bin", "usr/sbin"} {
			places = append(places, filepath.Join(snap.Mount, folder, name))
		}
	}
	return slices.ContainsFunc(places, func(place string) bool {
		_, err := exec.LookPath(place)
		return err == nil
	})
}

// stray finds a file that we skip, but MicroK8s's runner would not: that one
// executes whatever its owner may.
func (e *exam) stray(entry hooks.Entry) []report.Finding {
	info, err := os.Stat(e.file(entry))
	switch {
	case err != nil || !info.Mode().IsRegular() || info.Mode()&0o100 == 0:
		return nil
	case entry.Skip == hooks.WorldWritable:
		return []report.Finding{report.Warn.Because("%s is world-writable: hook-sync skips it, but another runner would execute it", entry.Path).
			Then("check its content, and then run").Run("chmod o-w " + report.ShellWord(e.file(entry)))}
	}
	return []report.Finding{report.Warn.Because("%s is a leftover that another runner would execute: %s", entry.Path, entry.Skip).
		Then("move it out of the folder, or run").Run("chmod a-x " + report.ShellWord(e.file(entry)))}
}

func (e *exam) file(entry hooks.Entry) string { return filepath.Join(e.Settings.Hooks, entry.Path) }

// read returns nothing for a file that is unreadable, or too large for a script.
func (e *exam) read(entry hooks.Entry) []byte {
	script, _ := files.ReadFile(afero.NewOsFs(), e.file(entry), largestScript)
	return script
}

// scriptSelectsNode reports whether the snap's kill-host-pods.py sets the node
// selector itself, as hook-sync does in its place.
func (e *exam) scriptSelectsNode() bool {
	script, err := files.ReadFile(afero.NewOsFs(), e.Settings.Machine().SnapProfile().Hooks.RestartScript, largestScript)
	_, isBinary := errors.AsType[files.TooLargeError](err)
	return isBinary || bytes.Contains(script, []byte(nodeField)) || bytes.Contains(script, []byte("hook-sync"))
}
