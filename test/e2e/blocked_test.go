package e2e_test

import (
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hook-sync/hook-sync/test/lab"
)

// slack is what a loaded machine may add. client-go's own retries would add 100 s.
const slack = 45 * time.Second

func TestWhatBlocksOnePodHoldsUpNoOther(t *testing.T) {
	w := newWorld(t)
	w.pod("a-budget")
	w.pod("a-two-budgets")
	held := w.pod("a-finalizer", finalized)
	w.pod("a-slow", annotated(lab.StopAfter, "1h"))
	w.pod("free")
	w.budget("strict", "a-budget")
	w.budget("one", "a-two-budgets")
	w.budget("two", "a-two-budgets")
	w.setMarker()

	first := w.command("pods", "restart", "--if-pending", "--timeout", "10m", "--concurrency", "1").start()
	w.awaitWrites(5)
	first.awaitSaid("1 of 5 done; ")
	w.check(first.Process.Signal(syscall.SIGTERM))
	first.wantExit(75)
	if n := w.writes(); n != 5 {
		t.Errorf("%d evictions for 5 pods: a refusal is for the next pass", n)
	}
	w.restart(75, "-l", "app in (a-budget, a-two-budgets)").wantPods(map[string]string{
		"a-budget": "evict blocked: budget strict", "a-two-budgets": "evict blocked: more than one disruption budget",
	})
	for name, reason := range map[string]string{"a-finalizer": "example.com/hold", "a-slow": "kubelet has not"} {
		w.interrupt(reason, "pods", "restart", "--if-pending", "-o", "json", "-l", "app="+name).
			wantPods(map[string]string{name: "evict terminating: " + reason})
	}
	w.wantMarker(true)
	w.restart(0, "--dry-run", "-l", "app=a-slow").wantPods(map[string]string{"a-slow": "evict planned: already terminating"})
	w.run(75, "pods", "restart", "--kubeconfig", w.lab.AdminKubeconfig, "--node", w.name, "-l", "app=a-two-budgets").
		wantPrompt().wantSaid("never be evicted: one, two")

	w.do(http.MethodPatch, lab.PodPath(held), `{"metadata":{"finalizers":null}}`, nil)
	w.do(http.MethodDelete, lab.PodPath(w.newPod("a-slow"))+"?gracePeriodSeconds=0", nil, nil)
	w.restart(75).wantPrompt()
	before := w.files()
	w.restart(75, "--dry-run=server").wantSaid("budget strict")
	w.restart(75)
	if w.files() != before {
		t.Error("a pass that learnt nothing new wrote something")
	}
	w.restart(0, "--disable-eviction").wantPods(map[string]string{"a-budget": "delete done", "a-two-budgets": "delete done"})
	w.wantMarker(false)
}

func TestARestartByHandWaitsForTheBudget(t *testing.T) {
	w := newWorld(t)
	w.pod("db")
	w.budget("strict", "db")
	w.interrupt("strict", "pods", "restart").wantSaid("--disable-eviction")
	// However far it gets in that time, the timeout ends it.
	w.run(75, "pods", "restart", "--timeout", "2s").wantPrompt()

	w.proxy.Reset(nil)
	restart := w.command("pods", "restart").start()
	w.awaitWrites(2)
	w.do(http.MethodDelete, w.budgetPath("strict"), nil, nil)
	restart.wantExit(0)
	w.wantLeft(w.name)
}

func (w *world) awaitWrites(n int) {
	w.Helper()
	w.eventually(func() error {
		if w.writes() < n {
			return os.ErrDeadlineExceeded
		}
		return nil
	})
}

func TestVersionSkewIsAWarningOnceARound(t *testing.T) {
	w := newWorld(t)
	w.do(http.MethodPatch, "/api/v1/nodes/"+w.name+"/status", `{"status":{"nodeInfo":{"kubeletVersion":"v1.99.0"}}}`, nil)
	w.pod("db")
	w.budget("strict", "db")
	w.setMarker()
	asksVersion := func(r lab.Request) bool { return r.URL.Path == "/version" }
	w.restart(75).wantSaid("warning: ", "1.99")
	w.proxy.Reset(nil)
	w.restart(75)
	if n := w.count(asksVersion); n > 0 {
		t.Errorf("the second pass asked for the version %d times", n)
	}
}

func TestATerminalGetsOneLiveLine(t *testing.T) {
	w := newWorld(t)
	w.pod(strings.Repeat("long", 15), finalized)
	screen, err := os.OpenFile("/dev/ptmx", os.O_RDWR|syscall.O_NOCTTY, 0)
	w.check(err)
	defer screen.Close()
	w.check(unix.IoctlSetPointerInt(int(screen.Fd()), unix.TIOCSPTLCK, 0))
	w.check(unix.IoctlSetWinsize(int(screen.Fd()), unix.TIOCSWINSZ, &unix.Winsize{Row: 24, Col: 40}))
	fd, _, errno := unix.Syscall(unix.SYS_IOCTL, screen.Fd(), unix.TIOCGPTPEER, unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC)
	if errno != 0 {
		t.Fatal(errno)
	}
	terminal := os.NewFile(fd, "terminal")

	restart := w.command("pods", "restart")
	restart.Stderr = terminal
	restart.start()
	w.check(terminal.Close())
	var shown []byte
	for buffer := make([]byte, 256); strings.Count(string(shown), "\r\x1b[K") < 3; {
		n, err := screen.Read(buffer)
		w.check(err)
		shown = append(shown, buffer[:n]...)
	}
	w.check(restart.Process.Signal(syscall.SIGINT))
	restart.wantExit(75)
	for _, line := range strings.Split(string(shown), "\r\x1b[K")[1:3] {
		if !strings.HasPrefix(line, "0 of 1 done") || len(line) >= 40 || strings.Contains(line, "\n") {
			t.Errorf("the live line was %q", line)
		}
	}
}

func TestAnUnobservedBudgetBlocksWithoutStalling(t *testing.T) {
	w := worldIn(t, ownLab(t, lab.Options{NoControllers: true}), "node-a")
	w.pod("db")
	w.pod("free")
	w.unobservedBudget("strict", "db")
	w.setMarker()
	w.restart(75).wantPrompt().wantPods(map[string]string{"db": "evict blocked: strict is still being processed", "free": "evict done"})
	w.interrupt("strict", "node", "drain")
}
