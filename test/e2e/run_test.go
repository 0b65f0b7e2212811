package e2e_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"os/exec"
	"slices"
	"strings"
	stdsync "sync"
	"syscall"
	"time"

	"github.com/hook-sync/hook-sync/test/lab"
)

// command is a run of the binary inside the world's snap.
type command struct {
	*exec.Cmd
	w              *world
	stdout, stderr output
	began          time.Time
	took           time.Duration
}

// output may be read while the command runs.
type output struct {
	mu   stdsync.Mutex
	text strings.Builder
}

func (o *output) Write(data []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(data)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

func (o *output) Bytes() []byte { return []byte(o.String()) }
func (o *output) Len() int      { return len(o.String()) }

func (w *world) command(args ...string) *command {
	c := &command{Cmd: exec.CommandContext(w.Context(), binary, args...), w: w}
	c.Env = append([]string{
		"PATH=/usr/bin:/bin", "HOOK_SYNC_ROOT=" + w.root, "HOOK_SYNC_SNAP=" + w.snap,
		fmt.Sprintf("%s=%d", lab.SlowdownVariable, w.slowdown),
	}, w.env...)
	c.Stdout, c.Stderr = &c.stdout, &c.stderr
	return c
}

func (c *command) start() *command {
	c.w.Helper()
	c.began = time.Now()
	c.w.check(c.Start())
	return c
}

// wait gives the exit status, or -1 after a fatal signal.
func (c *command) wait() int {
	_ = c.Wait() // The status says it all.
	c.took = time.Since(c.began)
	return c.ProcessState.ExitCode()
}

func (c *command) fatalf(format string, args ...any) {
	c.w.Helper()
	c.w.Fatalf("%s: "+format+"\n%s%s", append(append([]any{c.Args[1:]}, args...), &c.stdout, &c.stderr)...)
}

func (c *command) wantExit(want int) *command {
	c.w.Helper()
	c.wait()
	return c.wantStatus(want)
}

func (c *command) wantStatus(want int) *command {
	c.w.Helper()
	if got := c.ProcessState.ExitCode(); got != want {
		c.fatalf("exit status %d, want %d", got, want)
	}
	return c
}

func (w *world) run(exit int, args ...string) *command {
	w.Helper()
	return w.command(args...).start().wantExit(exit)
}

// restart runs one pass of the round, with a JSON report.
func (w *world) restart(exit int, args ...string) *command {
	w.Helper()
	return w.run(exit, append([]string{"pods", "restart", "--if-pending", "-o", "json"}, args...)...)
}

// refresh leaves the report on the Node up to date.
func (w *world) refresh() {
	w.Helper()
	w.run(0, "refresh")
}

// interrupt runs a command that would wait for ever. Once its progress has
// shown the words, it gets SIGTERM, which ends the wait as a timeout does.
func (w *world) interrupt(words string, args ...string) *command {
	w.Helper()
	c := w.command(slices.Concat(args, []string{"--timeout", "1h"})...).start()
	c.awaitSaid(words)
	w.check(c.Process.Signal(syscall.SIGTERM))
	return c.wantExit(75)
}

func (c *command) lacks(words ...string) error {
	said := c.stdout.String() + c.stderr.String()
	for _, word := range words {
		if !strings.Contains(said, word) {
			return fmt.Errorf("it did not say %q", word)
		}
	}
	return nil
}

func (c *command) wantSaid(words ...string) {
	c.w.Helper()
	if err := c.lacks(words...); err != nil {
		c.fatalf("%v", err)
	}
}

// awaitSaid waits for a command that is still running to say the words.
func (c *command) awaitSaid(words ...string) {
	c.w.Helper()
	if err := lab.Eventually(c.w.Context(), func() error { return c.lacks(words...) }); err != nil {
		c.fatalf("%v", err)
	}
}

// wantPrompt tells a command that ended by itself from one that sat out a
// long wait. It is no measure of speed.
func (c *command) wantPrompt() *command {
	c.w.Helper()
	if c.took > slack {
		c.fatalf("it took %s", c.took)
	}
	return c
}

type reportedPod struct{ Namespace, Name, Action, State, Reason string }

func (c *command) pods() []reportedPod {
	c.w.Helper()
	var report struct {
		Schema int
		Pods   []reportedPod
	}
	if err := json.Unmarshal(c.stdout.Bytes(), &report); err != nil || report.Schema != 1 {
		c.fatalf("no JSON report of schema 1: %v", err)
	}
	return report.Pods
}

// wantPods compares the whole report. Each wanted line is "ACTION STATE: part of the reason".
func (c *command) wantPods(want map[string]string) *command {
	c.w.Helper()
	missing := maps.Clone(want)
	for _, p := range c.pods() {
		what, reason, _ := strings.Cut(missing[p.Name], ": ")
		if what != strings.TrimSpace(p.Action+" "+p.State) || p.Reason == "" || !strings.Contains(p.Reason, reason) {
			c.fatalf("got %+v, want %q", p, missing[p.Name])
		}
		delete(missing, p.Name)
	}
	if len(missing) > 0 {
		c.fatalf("the report lacks %q", missing)
	}
	return c
}
