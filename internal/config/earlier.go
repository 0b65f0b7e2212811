package config

import (
	_ "embed"
	"os"
	"path/filepath"
	"strings"

	"github.com/hook-sync/hook-sync/hooks"
	"github.com/hook-sync/hook-sync/sync"
)

//go:embed microk8s.tsv
var microk8s string

// earlier lists what the snap has shipped in other revisions. None of that
// says anything about a tree that is not the snap's own.
func earlier(s *Settings) map[string][]sync.Copy {
	const folder = "default-hooks"
	copies := map[string][]sync.Copy{}
	if !sameFolder(s.Defaults, filepath.Join(s.Snap.Mount, folder)) {
		return copies
	}
	if s.Snap.Name() == "microk8s" {
		copies = microk8sCopies()
	}
	for _, mount := range s.Snap.OtherMounts() {
		tree, err := hooks.Open(filepath.Join(mount, folder))
		if err != nil {
			continue // a revision with no hooks, or broken ones, proves nothing
		}
		for name, hook := range tree.Hooks {
			copies[name] = append(copies[name], sync.Copy{Kind: sync.File, Sum: hook.Sum, Executable: hook.Executable})
		}
		_ = tree.Close()
	}
	return copies
}

func microk8sCopies() map[string][]sync.Copy {
	copies := map[string][]sync.Copy{}
	for line := range strings.Lines(microk8s) {
		c := sync.Copy{Kind: sync.File}
		if f := strings.Fields(line); len(f) == 3 && c.Sum.UnmarshalText([]byte(f[1])) == nil {
			c.Executable = f[2] == "yes"
			copies[f[0]] = append(copies[f[0]], c)
		}
	}
	return copies
}

func sameFolder(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}
