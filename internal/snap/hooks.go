package snap

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/procfs"

	"github.com/hook-sync/hook-sync/internal/files"
)

// Hooks are the programs in a snap's meta/hooks, which snapd runs. Such a
// program may run cp -r and chmod -R over the installed hooks, and then fails if a
// file comes or goes meanwhile. snapd would then roll the whole refresh back.
type Hooks struct{ snap *Snap }

// Hooks returns the snap's own hooks, of all its mounted revisions.
func (s *Snap) Hooks() *Hooks { return &Hooks{snap: s} }

func (h *Hooks) files() (all []string) {
	for _, mount := range append(h.snap.OtherMounts(), h.snap.Mount) {
		entries, _ := os.ReadDir(filepath.Join(mount, "meta/hooks"))
		for _, entry := range entries {
			all = append(all, filepath.Join(mount, "meta/hooks", entry.Name()))
		}
	}
	return all
}

// Exclude keeps the hooks from starting until release is called, and describes
// one that is running already. Looking for a process is not enough, since a hook
// could start just afterwards. So it first takes a lease on each hook's file,
// which makes the kernel delay whoever opens or executes it. The kernel ends the
// lease if we die, and after 45 seconds if we hang.
func (h *Hooks) Exclude() (release func(), running string) {
	// A file is open for an instant while it starts, before its process shows it.
	// One that stays open, as in a pager, has to do without the lease.
	const attempts, pause = 10, 10 * time.Millisecond
	for attempt := 1; ; attempt++ {
		release, inUse := h.lease()
		running := h.Running()
		if !inUse || running != "" || attempt == attempts {
			return release, running
		}
		release()
		<-time.After(pause)
	}
}

func (h *Hooks) lease() (release func(), inUse bool) {
	var (
		releases []func()
		leased   []os.FileInfo
	)
	for _, file := range h.files() {
		// Opening a second name of a file would break our own lease on it.
		info, err := os.Stat(file)
		if err != nil || !info.Mode().IsRegular() || slices.ContainsFunc(leased, func(l os.FileInfo) bool { return os.SameFile(l, info) }) {
			continue
		}
		f, err := os.OpenFile(file, os.O_RDONLY|syscall.O_NONBLOCK, 0)
		if err != nil {
			inUse = inUse || errors.Is(err, syscall.EWOULDBLOCK) // Another call has a lease.
			continue
		}
		endLease, err := files.LeaseAlone(f)
		inUse = inUse || errors.Is(err, files.ErrOpenForWriting)
		leased, releases = append(leased, info), append(releases, func() { endLease(); _ = f.Close() })
	}
	return func() {
		for _, release := range releases {
			release()
		}
	}, inUse
}

// Running describes a hook that is running as root, or returns "". A hook that has
// started us does not count: it waits for us, and we would wait for it.
func (h *Hooks) Running() string { return h.RunningWith() }

// RunningWith is Running, for some more scripts besides the snap's hooks.
func (h *Hooks) RunningWith(scripts ...string) string {
	hookFiles := append(h.files(), scripts...)
	if len(hookFiles) == 0 {
		return ""
	}
	processes, _ := procfs.AllProcs()
	// A hook is among the newest processes, and a busy node has thousands.
	for _, p := range slices.Backward(processes) {
		if hook := h.hookOf(p, hookFiles); hook != "" && isTrusted(p) && !isAncestor(p) {
			return fmt.Sprintf("the %s hook of snap %s (process %d)", hook, h.snap.Instance, p.PID)
		}
	}
	return ""
}

// isTrusted reports whether root or our own user has started a process. Any user
// can give a process the name of a hook. The real user counts, and not the
// effective one, because anyone can start a setuid program under any name.
func isTrusted(p procfs.Proc) bool {
	status, err := p.NewStatus()
	return err == nil && (status.UIDs[0] == 0 || int(status.UIDs[0]) == os.Geteuid())
}

// isAncestor reports whether a process started us, directly or not.
func isAncestor(p procfs.Proc) bool {
	for pid := os.Getppid(); pid != 0; {
		ancestor, err := procfs.NewProc(pid)
		if err != nil || pid == p.PID {
			return err == nil
		}
		stat, _ := ancestor.Stat() // If it has ended, no parent is known.
		pid = stat.PPID
	}
	return false
}

// hookOf returns the name of the hook that a process runs, or "".
func (h *Hooks) hookOf(p procfs.Proc, hookFiles []string) string {
	args, _ := p.CmdLine()
	if len(args) == 0 {
		return ""
	}
	running := args[0]
	// For a script, the interpreter's first file is what runs. A pager or an
	// editor may name the file too, and does not run it.
	for _, arg := range args[1:] {
		if isInterpreter(filepath.Base(running)) && arg != "" && !strings.HasPrefix(arg, "-") {
			running = arg
		}
	}
	name := filepath.Base(running)
	// Inside its mount namespace, a snap is always below /snap.
	if inside, _ := filepath.Match("/snap/"+h.snap.Name()+"/*/meta/hooks/*", running); inside {
		return name
	}
	if !filepath.IsAbs(running) {
		running = fmt.Sprintf("/proc/%d/cwd/%s", p.PID, running)
	}
	// The name is compared first, so that nothing else is looked up: another
	// process's path may lead to a network filesystem that hangs.
	for _, file := range hookFiles {
		if filepath.Base(file) == name && files.Same(file, running) {
			return name
		}
	}
	return ""
}

func isInterpreter(name string) bool {
	return slices.Contains([]string{"sh", "bash", "dash", "env", "busybox"}, name) || strings.HasPrefix(name, "python")
}
