package doctor

import (
	"os"
	"path/filepath"

	"github.com/hook-sync/hook-sync/hooks"
	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/internal/report"
)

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
