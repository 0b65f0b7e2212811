package cli

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/hook-sync/hook-sync/internal/hookfile"
)

// host is the host layout in a scratch folder, for tests of the real process.
type host struct {
	*testing.T
	root string
}

func newHost(t *testing.T) host { return host{t, t.TempDir()} }

func (h host) path(name string) string { return filepath.Join(h.root, name) }
func (h host) hooks() string           { return h.path("etc/hook-sync/hooks") }

func (h host) must(err error) {
	h.Helper()
	if err != nil {
		h.Fatal(err)
	}
}

func (h host) write(name, content string) {
	h.Helper()
	h.must(os.MkdirAll(filepath.Dir(h.path(name)), 0o755))
	h.must(os.WriteFile(h.path(name), []byte(content), 0o755))
}

// program runs with nothing of this machine's environment but the PATH.
func (h host) program(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(name, args...)
	cmd.Dir, cmd.Env = h.root, []string{"PATH=" + os.Getenv("PATH"), "HOOK_SYNC_ROOT=" + h.root, "TMPDIR=" + h.root}
	return cmd
}

func (h host) command(args ...string) *exec.Cmd { return h.program("hook-sync", args...) }

func (h host) run(args ...string) string {
	h.Helper()
	out, err := h.command(args...).CombinedOutput()
	if err != nil {
		h.Fatalf("%v: %v\n%s", args, err, out)
	}
	return string(out)
}

// release writes a shipped tree named revision, whose hooks all say that name.
func (h host) release(revision string, n int) (flags []string) {
	for i := range n {
		h.write(fmt.Sprintf("%s/a.d/%d", revision, i), fmt.Sprintf("%s %d", revision, i))
	}
	return []string{"--defaults", revision, "--revision", revision}
}

// revisions counts the installed hooks by the release that they are whole copies of.
func (h host) revisions() map[string]int {
	entries, err := os.ReadDir(h.hooks() + "/a.d")
	h.must(err)
	found := map[string]int{}
	for _, entry := range entries {
		data, err := os.ReadFile(h.hooks() + "/a.d/" + entry.Name())
		revision, whole := strings.CutSuffix(string(data), " "+entry.Name())
		if err != nil || !whole {
			h.Fatalf("a.d/%s holds %q (%v)", entry.Name(), data, err)
		}
		found[revision]++
	}
	return found
}

func TestSIGKILLAtRandomMoments(t *testing.T) {
	t.Parallel()
	const n = 24
	h := newHost(t)
	releases := [][]string{h.release("v1", n), h.release("v2", n), h.release("v3", n)}
	h.run(append(releases[0], "refresh")...)
	marker, journal := h.path("var/lib/hook-sync/restart-pending"), h.path("var/lib/hook-sync/journal")
	random := rand.New(rand.NewPCG(1, 1))
	now, interrupted := 0, 0
	for round := 0; round < 30 || interrupted < 5; round++ {
		if round > 500 {
			t.Fatal("no kill ever hit a change")
		}
		next := (now + 1) % 3
		h.must(os.RemoveAll(marker))
		cmd := h.command(append(releases[next], "refresh")...)
		h.must(cmd.Start())
		// The clock starts with the change, however long the start-up takes.
		for there := false; !there; {
			_, journalErr := os.Stat(journal)
			_, markerErr := os.Stat(marker)
			there = journalErr == nil || markerErr == nil
		}
		<-time.After(time.Duration(random.Float64() * random.Float64() * float64(40*time.Millisecond)))
		h.must(cmd.Process.Kill())
		_ = cmd.Wait()
		if _, err := os.Stat(journal); err == nil {
			interrupted++
		}
		h.revisions()

		if round%2 == 0 {
			h.run("run", "reconcile")
			if found := h.revisions(); len(found) != 1 {
				t.Fatalf("round %d: a mix of %v", round, found)
			}
		}
		// Any revision may be current next, the old one too.
		now = random.IntN(3)
		if out := h.run(append(releases[now], "refresh")...); h.revisions()[releases[now][1]] != n || strings.Contains(out, "edit") {
			t.Fatalf("round %d: %v\n%s", round, h.revisions(), out)
		}
		if _, err := os.Stat(marker); err != nil {
			t.Fatalf("round %d: the restart was forgotten", round)
		}
	}
}

func TestTwentyCommandsAtOnce(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	h.run(append(h.release("v1", 50), "refresh")...)
	v2 := h.release("v2", 50)
	h.write("v2/post-refresh.d/once", "#!/bin/sh\nprintf x >>ran\n")
	var running []*exec.Cmd
	for i := range 20 {
		cmd := h.command(append(strings.Fields([]string{"refresh", "sync", "status", "refresh --dry-run", "run reconcile"}[i%5]), v2...)...)
		cmd.Stdout, cmd.Stderr = new(bytes.Buffer), new(bytes.Buffer)
		h.must(cmd.Start())
		running = append(running, cmd)
	}
	for _, cmd := range running {
		if err := cmd.Wait(); err != nil || strings.Contains(fmt.Sprint(cmd.Stdout), "conflict") {
			t.Errorf("%v: %v\n%s%s", cmd.Args, err, cmd.Stdout, cmd.Stderr)
		}
	}
	ran, _ := os.ReadFile(h.path("ran"))
	changes, _ := os.ReadDir(h.path("var/lib/hook-sync/history"))
	if h.revisions()["v2"] != 50 || string(ran) != "x" || len(changes) != 2 {
		t.Errorf("%v, post-refresh ran %q, %d changes", h.revisions(), ran, len(changes))
	}
}

// start starts a command, and returns a function that gives its next line.
func (h host) start(cmd *exec.Cmd) (line func() string) {
	out, err := cmd.StdoutPipe()
	h.must(err)
	cmd.Stderr = cmd.Stdout
	h.must(cmd.Start())
	lines := bufio.NewScanner(out)
	return func() string {
		lines.Scan()
		return lines.Text()
	}
}

func ended(pid string) func() bool {
	return func() bool {
		stat, err := os.ReadFile("/proc/" + pid + "/stat")
		return err != nil || strings.Contains(string(stat), ") Z ")
	}
}

func TestWaitNamesTheHolderAndADeadOneHoldsNothing(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	h.write("etc/hook-sync/hooks/e.d/hook", "#!/bin/sh\necho $$\nexec sleep \"$1\"\n")
	holder := h.command("run", "e", "--", "600")
	hook := h.start(holder)()
	waiter := h.command("run", "e", "--", "0")
	if got, want := h.start(waiter)(), fmt.Sprintf("hook-sync: waiting for process %d (hook-sync run e -- 600)", holder.Process.Pid); got != want {
		t.Errorf("%q", got)
	}
	h.must(holder.Process.Kill())
	_ = holder.Wait()
	h.must(waiter.Wait())
	if !eventually(ended(hook)) {
		t.Error("the hook outlived SIGKILL to hook-sync")
	}
}

func TestSIGTERMEndsTheHooks(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	h.write("etc/hook-sync/hooks/e.d/1", "#!/bin/sh\ntrap '' TERM\nsleep 600 &\necho $!\nwait\n")
	h.write("etc/hook-sync/hooks/e.d/2", "#!/bin/sh\ntouch later\n")
	cmd := h.command("run", "e")
	child := h.start(cmd)()
	h.must(cmd.Process.Signal(syscall.SIGTERM))
	_ = cmd.Wait()
	if _, err := os.Stat(h.path("later")); cmd.ProcessState.ExitCode() != 2 || err == nil || !eventually(ended(child)) {
		t.Errorf("%v; the later hook: %v", cmd.ProcessState, err)
	}
}

// measured is a program that runs hook-sync and prints its peak memory. Linux
// counts a parent's peak as its child's, so the test cannot be that parent.
func measured() {
	cmd := exec.Command("hook-sync", os.Args[1:]...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	_ = cmd.Run()
	fmt.Fprintln(os.Stderr, "peak", cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)
	os.Exit(cmd.ProcessState.ExitCode())
}

// peak runs a command, and returns its error output and its peak memory in MiB.
func (h host) peak(status int, args ...string) (string, int) {
	h.Helper()
	cmd := h.program("measured", args...)
	var stderr strings.Builder
	cmd.Stdout, cmd.Stderr = io.Discard, &stderr
	if err := cmd.Run(); cmd.ProcessState.ExitCode() != status {
		h.Fatalf("%v: %v\n%s", args, err, &stderr)
	}
	var kib int
	_, err := fmt.Sscanf(stderr.String()[strings.LastIndex(stderr.String(), "peak "):], "peak %d", &kib)
	h.must(err)
	return stderr.String(), kib >> 10
}

func TestGigabytesOfOutputAndLargeHooksAreStreamed(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	h.write("v1/e.d/loud", "#!/bin/sh\nhead -c 2147483648 /dev/zero\n")
	h.write("v1/large", "")
	h.must(os.Truncate(h.path("v1/large"), hookfile.MaxSize))
	for _, args := range [][]string{{"sync", "--defaults", "v1"}, {"run", "e"}} {
		if _, mib := h.peak(0, args...); mib > 50 {
			t.Errorf("%v took %d MiB", args, mib)
		}
	}
}

func TestLimitsAreRefusedWithin100MiB(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	var manifest strings.Builder
	manifest.WriteString("schema: 1\nhooks:\n")
	h.write("many/a.d/first", "")
	for i := range 100_000 + 1 {
		fmt.Fprintf(&manifest, "  a.d/%d:\n    sha256: %064d\n    executable: true\n", i, 1)
		// Links, because they need no inode each.
		if i%50_000 == 0 {
			h.write(fmt.Sprint("source", i/50_000), "")
		}
		h.must(os.Link(h.path(fmt.Sprint("source", i/50_000)), h.path(fmt.Sprint("many/a.d/", i))))
	}
	h.write("listed/manifest.yaml", manifest.String())
	for _, name := range []string{"hook/a.d/x", "manifest/manifest.yaml", "config.yaml"} {
		h.write(name, "")
		h.must(os.Truncate(h.path(name), 10<<30))
	}
	for flag, want := range map[string]string{
		"--defaults=many": "limit of 100000", "--defaults=listed": "limit of 100000", "--defaults=hook": "limit of 64 MiB",
		"--defaults=manifest": "limit of 64 MiB", "--config=config.yaml": "limit of 1 MiB",
	} {
		if message, mib := h.peak(2, "sync", flag); !strings.Contains(message, want) || mib > 100 {
			t.Errorf("%s took %d MiB: %s", flag, mib, message)
		}
	}
}

// mounted runs a script with a mount table of its own, which needs no root.
func (h host) mounted(script string) {
	h.Helper()
	out, err := h.program("unshare", "--map-root-user", "--mount", "sh", "-exc", script).CombinedOutput()
	if err != nil {
		h.Fatalf("%v (this test needs user namespaces)\n%s", err, out)
	}
}

func TestFullDiskLeavesTheOldTree(t *testing.T) {
	t.Parallel()
	for _, full := range []string{"etc", "var"} {
		h := newHost(t)
		h.release("v1", 8)
		h.release("v2", 8)
		// At each amount of free space, until there is enough.
		h.mounted(`
			mkdir ` + full + `; mount -t tmpfs -o size=256k tmpfs ` + full + `
			hook-sync refresh --defaults v1
			! cat /dev/zero >` + full + `/filler
			failures=0
			until hook-sync refresh --defaults v2 2>error; do
				test $? = 2
				grep -q 'no space left on device' error
				diff -r v1 etc/hook-sync/hooks
				truncate -s -4096 ` + full + `/filler
				failures=$((failures + 1))
			done
			test $failures -ge 8
			diff -r v2/a.d etc/hook-sync/hooks/a.d
			rm ` + full + `/filler
			hook-sync refresh --defaults v2
			test -e var/lib/hook-sync/restart-pending
			hook-sync undo --defaults v2
			diff -r v1 etc/hook-sync/hooks`)
	}
}

func TestDryRunForeseesAFullOrReadOnlyStateFolder(t *testing.T) {
	t.Parallel()
	for cause, provoke := range map[string]string{
		"no space":  "cat /dev/zero >var/filler || true",
		"read-only": "mount -o remount,bind,ro var",
	} {
		h := newHost(t)
		h.release("v1", 1)
		// Revision 2 is new to the refresh alone, and revision 3 to the sync too.
		h.mounted(`
			mkdir var; mount -t tmpfs -o size=256k tmpfs var
			hook-sync refresh --defaults v1 --revision 1
			hook-sync sync --defaults v1 --revision 2
			test -z "$(hook-sync refresh --defaults v1 --revision 3 --dry-run 2>&1 | grep 'real run')"
			` + provoke + `
			for command in 'refresh --revision 2' 'refresh --revision 3' 'sync --revision 3'; do
				hook-sync $command --defaults v1 --dry-run 2>&1 | grep 'would fail.*` + cause + `'
				! hook-sync $command --defaults v1 || exit 1
			done`)
	}
}

func TestMountPointsAmongTheHooks(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	for _, revision := range []string{"v1", "v2"} {
		h.release(revision, 2)
		h.write(revision+"/b.d/x", revision)
	}
	h.mounted(`
		H=etc/hook-sync/hooks
		mkdir -p $H; mount -t tmpfs tmpfs $H
		hook-sync sync --defaults v1
		mount --bind $H/b.d $H/b.d
		mount --bind $H/a.d/0 $H/a.d/0
		hook-sync sync --defaults v2 >out
		test "$(grep -c 'conflict .* mount point' out)" = 2
		cmp v2/a.d/1 $H/a.d/1
		umount $H/b.d $H/a.d/0
		mount -o remount,bind,ro $H
		hook-sync sync --defaults v2 --dry-run 2>&1 | grep -q 'would fail.*read-only'
		! hook-sync sync --defaults v2 2>error || exit 1
		grep -q read-only error
		mount -o remount,bind,rw $H
		hook-sync sync --defaults v2
		diff -r v2 $H`)
}

// script(1) gives the command a real terminal.
func TestPromptOnATerminal(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	h.run(append(h.release("v1", 1), "sync")...)
	h.release("v2", 1)
	h.write("etc/hook-sync/hooks/a.d/0", "mine \x1b[2J 0")
	answer := func(keys string) string {
		cmd := h.program("script", "--quiet", "--return", "--command", "hook-sync resolve --defaults v2 a.d/0", os.DevNull)
		cmd.Stdin = strings.NewReader(keys)
		out, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
		return string(out)
	}
	out := answer("what\nm\n\n")
	if !strings.Contains(out, "\x1b[32m+mine \\x1b[2J") || !strings.Contains(out, "affect the same lines") || strings.Count(out, "Which?") != 3 || h.revisions()["v2"] != 0 {
		t.Errorf("%q", out)
	}
	if out = answer("T\n"); h.revisions()["v2"] != 1 {
		t.Errorf("%q", out)
	}
}
