package e2e_test

import (
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/hook-sync/hook-sync/test/lab"
)

// script(1) gives the refresh a real terminal, and the restart inside its hook has only a pipe.
func TestRefreshShowsItsProgressOnATerminalAndReportsInOrder(t *testing.T) {
	w := newWorld(t)
	slow := w.pod("slow", annotated(lab.StopAfter, "1h"))
	w.upgrade()

	c := w.command()
	script, err := exec.LookPath("script")
	w.check(err)
	c.Path, c.Args = script, []string{"script", "--quiet", "--return", "--command", "stty cols 40; " + binary + " refresh", os.DevNull}
	c.start().awaitSaid("\r\x1b[K0 of 1 done; ")
	w.do(http.MethodDelete, lab.PodPath(slow)+"?gracePeriodSeconds=0", nil, nil)
	said := c.wantExit(0).stdout.String()

	// Each progress line is cut to fit, and the last one is erased before the tables.
	inOrder := regexp.MustCompile(`(?s)^Upgrade from 1 to 2.*1 hook: 1 update\.\r\n(\r\x1b\[K[^\r\n]{39})+\r\x1b\[K.*\nRUN .*\nPOD .*/slow +evict +done`)
	if !inOrder.MatchString(said) || strings.Contains(said, "Restarted") || strings.Contains(said, "progress:") {
		t.Errorf("%q", said)
	}
}

func refreshWaitsForASlotWithoutAWarning(t *testing.T, l *lab.Lab) {
	f := newFleet(t, l, 2, 1)
	holder, next := f.nodes[0], f.nodes[1]
	holder.breakReplacements()
	holder.restart(75)
	next.write(next.mount("1/default-hooks", restartHook), next.read("../../default-hooks/"+restartHook))
	waitsFor := ": waiting for a slot, held by " + holder.name + ".\n"
	wantQuiet := func(c *command) {
		t.Helper()
		c.wantSaid(waitsFor)
		if alarming := regexp.MustCompile(`(warning|not done): .*slot|failed`); alarming.MatchString(c.stdout.String() + c.stderr.String()) {
			c.fatalf("a normal wait looks like trouble")
		}
	}
	wantQuiet(next.run(0, "refresh"))
	wantQuiet(next.run(0, "refresh", "--dry-run"))
	next.run(0, "refresh", "-o", "json").wantSaid(`"restartWaiting": "waiting for a slot`)

	// Without a hook for it, the refresh does the restart itself.
	next.env = append(next.env, "HOOK_SYNC_TIMEOUT=5s")
	next.check(os.RemoveAll(next.mount("1/default-hooks")))
	next.check(os.RemoveAll(next.data("common/hooks")))
	next.check(os.Remove(next.data("common/hook-sync/state.json")))
	wantQuiet(next.run(0, "refresh"))
	wantQuiet(next.run(75, "refresh", "--strict"))

	// It is just as normal that a new pod takes a while to start.
	waitsFor = "still pending: replacement " + holder.name + "/" + holder.awaitPending() + " is not Ready.\n"
	holder.restart(75)
	holder.write(holder.mount("1/default-hooks", restartHook), holder.read("../../default-hooks/"+restartHook))
	wantQuiet(holder.run(0, "refresh"))
}
