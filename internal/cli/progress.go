package cli

import (
	"bytes"
	"cmp"
	"fmt"
	"strings"
	stdsync "sync"
	"time"

	"golang.org/x/term"

	"github.com/hook-sync/hook-sync/internal/pods"
	"github.com/hook-sync/hook-sync/internal/report"
)

const (
	firstLogLine = 3 * time.Second
	logLineEvery = 15 * time.Second
	eraseLine    = "\r\x1b[K"
	// progressPrefix starts a line that a restart inside a hook writes for the
	// refresh that runs the hook. The hook has a pipe, and only the refresh has the terminal.
	progressPrefix = messagePrefix + "progress: "
)

// progress shows a long wait: as one live line on a terminal, as sparse lines in a log.
type progress struct {
	app      *app
	terminal bool
	// forCaller leaves the display to the refresh that runs our hook.
	forCaller bool

	mu    stdsync.Mutex
	shown bool
	next  time.Time
	// midLine is set while a hook's output does not end in a newline.
	midLine bool
	// said holds our own messages that have come through a hook.
	said map[string]bool
}

func (a *app) newProgress() *progress {
	return &progress{
		app: a, terminal: isTerminal(a.stderr) && a.process.Getenv("TERM") != "dumb",
		next: time.Now().Add(firstLogLine), said: map[string]bool{},
	}
}

func (p *progress) show(now pods.Progress) {
	line := fmt.Sprintf("%d of %d done; %s/%s: %s", now.Done, now.Total, now.Next.Namespace, now.Next.Name, now.Next.Reason)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.showLine(cmp.Or(now.WaitingFor, line))
}

func (p *progress) showLine(line string) {
	switch {
	case p.forCaller:
		fmt.Fprintln(p.app.stderr, progressPrefix+report.Safe(line))
	case p.terminal:
		width, _, err := term.GetSize(int(p.app.stderr.Fd()))
		if err != nil || width < 2 {
			width = 80
		}
		p.endLine()
		// A line that wraps could not be erased.
		fmt.Fprintf(p.app.stderr, "%s%.*s", eraseLine, width-1, report.Safe(line))
		p.shown = true
	case time.Now().After(p.next):
		p.next = time.Now().Add(logLineEvery)
		p.endLine()
		p.app.say("%s", line)
	}
}

// Write passes the hooks' output on to stderr, and shows the progress lines in it.
// A strict refresh runs the same hook many times, so each of our own messages is shown once.
func (p *progress) Write(output []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !bytes.Contains(output, []byte(messagePrefix)) {
		p.pass(output)
		return len(output), nil
	}
	for line := range strings.Lines(string(output)) {
		if text, isProgress := strings.CutPrefix(line, progressPrefix); isProgress {
			p.showLine(strings.TrimSuffix(text, "\n"))
		} else if !p.said[line] {
			p.pass([]byte(line))
			p.remember(line)
		}
	}
	return len(output), nil
}

func (p *progress) remember(line string) {
	const most = 100 // A hook may print without end.
	if strings.HasPrefix(line, messagePrefix) && len(p.said) < most {
		p.said[strings.Clone(line)] = true
	}
}

func (p *progress) pass(output []byte) {
	p.erase()
	_, _ = p.app.stderr.Write(output)
	p.midLine = !bytes.HasSuffix(output, []byte("\n"))
}

// clear leaves the cursor at the start of an empty line.
func (p *progress) clear() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.erase()
	p.endLine()
}

func (p *progress) erase() {
	if p.shown {
		fmt.Fprint(p.app.stderr, eraseLine)
		p.shown = false
	}
}

func (p *progress) endLine() {
	if p.midLine {
		fmt.Fprintln(p.app.stderr)
		p.midLine = false
	}
}
