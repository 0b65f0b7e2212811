package doctor

import (
	"bytes"
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/afero"

	"github.com/hook-sync/hook-sync/hooks"
	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/internal/hookfile"
	"github.com/hook-sync/hook-sync/internal/report"
)

// installed looks at all that lies in the event folders, the operator's own hooks too.
func (d *doctor) installed(ctx context.Context) (findings []report.Finding) {
	folders, err := files.Names(afero.NewOsFs(), d.Node.Hooks.Installed+"/")
	if err != nil {
		return []report.Finding{report.Skip.Because("cannot list %q: %v", d.Node.Hooks.Installed, files.Cause(err))}
	}
	var broken, leftovers, unfiltered []report.Finding
	scriptSelects := d.scriptSelectsNode()
	trust := newTrust(d.Node.Hooks.Installed)
	trust.check("the hooks folder", d.Node.Hooks.Installed)
	trust.check("the folder of shipped hooks", d.Node.Hooks.Shipped)
	trust.check("the state folder", d.Node.State)
	trust.check("the config file", d.ConfigFile)
reading:
	for _, folder := range folders {
		event, isEvent := strings.CutSuffix(folder, ".d")
		if !isEvent || strings.HasPrefix(folder, ".") {
			continue
		}
		trust.check("the event folder "+folder, filepath.Join(d.Node.Hooks.Installed, folder))
		entries, err := hooks.List(d.Node.Hooks.Installed, event)
		if err != nil && !files.Absent(err) {
			findings = append(findings, report.Skip.Because("%v", err))
		}
		for _, entry := range entries {
			if ctx.Err() != nil {
				findings = append(findings, report.Skip.Because("there was no time to read every hook"))
				break reading
			}
			trust.checkHook(d.Node.Hooks.Installed, d.Node.Hooks.Shipped, entry)
			if entry.Skip != "" {
				leftovers = append(leftovers, d.leftover(entry)...)
				continue
			}
			script := d.read(entry)
			broken = append(broken, d.shebang(entry, script)...)
			if line := unfilteredList(script, scriptSelects); line > 0 {
				unfiltered = append(unfiltered, report.Warn.Because("%s lists pods with no node selector, on line %d", entry.Path, line).
					Then("from Kubernetes 1.32 a node gets Forbidden for that: add --field-selector spec.nodeName=NODE, or take the shipped hook"))
			}
		}
	}
	return slices.Concat(firstFew(trust.findings, "path"), firstFew(broken, "hook"), firstFew(leftovers, "file"), firstFew(unfiltered, "hook"), findings)
}

// shebang only warns of an interpreter that env has to find: the runner's $PATH may not be ours.
func (d *doctor) shebang(entry hooks.Entry, script []byte) []report.Finding {
	if err := hookfile.CheckShebang(d.file(entry)); err != nil {
		f := report.Fail.Of(err, "")
		f.Message = entry.Path + " cannot start: " + f.Message
		return []report.Finding{f}
	}
	if program := envInterpreter(script); program != "" && !d.hasProgram(program) {
		return []report.Finding{report.Warn.Because("%s may not start: its interpreter %q is not in $PATH", entry.Path, program).
			Then("install it, or fix the shebang line")}
	}
	return nil
}

func (d *doctor) hasProgram(name string) bool {
	places := []string{name}
	if snap := d.Node.Cluster.Machine.Snap; snap != nil {
		for _, folder := range []string{"bin", "sbin", "usr/bin", "usr/sbin"} {
			places = append(places, filepath.Join(snap.Mount, folder, name))
		}
	}
	return slices.ContainsFunc(places, func(place string) bool {
		_, err := exec.LookPath(place)
		return err == nil
	})
}

// leftover finds a file that we skip, but that a distribution's own runner would
// not, because it runs every file that its owner may execute.
func (d *doctor) leftover(entry hooks.Entry) []report.Finding {
	info, err := os.Stat(d.file(entry))
	switch {
	case err != nil || !info.Mode().IsRegular() || info.Mode()&0o100 == 0 || entry.Skip == hooks.Replaceable:
		return nil
	case entry.Skip == hooks.WorldWritable:
		return []report.Finding{report.Warn.Because("%s is world-writable: hook-sync skips it, but another runner would execute it", entry.Path).
			Then("check its content, and then run").Run("chmod o-w " + report.ShellWord(d.file(entry)))}
	}
	return []report.Finding{report.Warn.Because("%s is skipped by hook-sync, but another runner would execute it: %s", entry.Path, entry.Skip).
		Then("move it out of the folder, or run").Run("chmod a-x " + report.ShellWord(d.file(entry)))}
}

func (d *doctor) file(entry hooks.Entry) string {
	return filepath.Join(d.Node.Hooks.Installed, entry.Path)
}

// read returns nothing for a file that is unreadable, or too large for a script.
func (d *doctor) read(entry hooks.Entry) []byte {
	script, _ := files.ReadPath(d.file(entry), largestScript)
	return script
}

// scriptSelectsNode reports whether the snap's kill-host-pods.py sets the node
// selector itself, as hook-sync does in its place.
func (d *doctor) scriptSelectsNode() bool {
	script, err := files.ReadPath(d.Node.Cluster.Machine.SnapProfile().Hooks.RestartScript, largestScript)
	_, isBinary := errors.AsType[files.TooLargeError](err)
	return isBinary || bytes.Contains(script, []byte(nodeField)) || bytes.Contains(script, []byte("hook-sync"))
}

// trust collects the files and folders through which another user could make
// root run their code. It names each only once.
type trust struct {
	// owner is the one user besides root who may own them.
	owner    int
	seen     map[string]bool
	findings []report.Finding
}

// newTrust expects root to own everything, unless the user who runs doctor owns
// the hooks folder. Such a folder is that user's own, and root does not run it.
func newTrust(hooksFolder string) *trust {
	t := &trust{seen: map[string]bool{}}
	if info, err := os.Stat(hooksFolder); err == nil && files.Owner(info) == os.Geteuid() {
		t.owner = os.Geteuid()
	}
	return t
}

// check looks at one path, and at the folders above it. what says what it is.
func (t *trust) check(what, name string) {
	if info, err := os.Stat(name); err == nil {
		if info.Mode()&0o002 != 0 && name != os.DevNull {
			t.warn("chmod o-w", name, report.Warn.Because("%s is world-writable, so anyone could make root run their code", what))
		}
		if owner := files.Owner(info); owner != 0 && owner != t.owner {
			t.warn("chown root", name, report.Warn.Because("%s is not root's: its owner, user %d, could make root run their code", what, owner))
		}
	}
	folder := files.UnsafeFolder(name)
	if info, err := os.Stat(folder); err == nil && info.Mode()&os.ModeSticky != 0 {
		t.findings = append(t.findings, report.Warn.Because("another user has put %s, or a folder or link on the way to it, into the world-writable folder %s", what, folder).
			Then("check its content, and make it root's or move it elsewhere"))
	} else if err == nil {
		t.warn("chmod o-w", folder, report.Warn.Because("anyone may replace %s, because the folder %s is world-writable", what, folder))
	}
}

// checkHook looks at a hook that runs, or that would run if it could be trusted.
// Its shipped copy counts too, because a sync installs whatever is written there.
func (t *trust) checkHook(hooksFolder, shippedFolder string, entry hooks.Entry) {
	// A world-writable hook is reported as a file that another runner would execute.
	if entry.Skip == "" || entry.Skip == hooks.Replaceable {
		t.check(entry.Path, filepath.Join(hooksFolder, entry.Path))
	}
	if shipped := filepath.Join(shippedFolder, entry.Path); files.Present(shipped) {
		t.check("the shipped copy of "+entry.Path, shipped)
	}
}

func (t *trust) warn(fix, name string, f report.Finding) {
	key := fix + files.Resolve(name)
	if !t.seen[key] {
		t.seen[key] = true
		t.findings = append(t.findings, f.Then("check its content, and then run").Run(fix+" "+report.ShellWord(name)))
	}
}
