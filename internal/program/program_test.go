package program

import (
	"context"
	"errors"
	"io"
	"os"
	"strings"
	"testing"
	"time"
)

func shell(script string) Program {
	return Program{Name: "sh", Args: []string{"-c", script}, Timeout: time.Hour}
}

func TestErrorsSayWhatHappened(t *testing.T) {
	hangs := shell("sleep 3600")
	hangs.Timeout = 50 * time.Millisecond
	for want, p := range map[string]Program{
		"sh: it timed out after 50ms":              hangs,
		"it printed more than the limit of 1 MiB":  shell("trap '' PIPE; while :; do yes; done"),
		"sh: no such repository (exit status 128)": shell("echo no such repository >&2; exit 128"),
	} {
		if _, err := p.Output(t.Context(), 1<<20); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestChildrenAreKilledToo(t *testing.T) {
	// The child has the pipe as a file, so the read ends only when the child does.
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		_, _ = reader.Read(make([]byte, 1))
		cancel()
	}()
	if err := shell("sleep 3600 & echo; wait").Run(ctx, writer); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	writer.Close()
	_ = reader.SetReadDeadline(time.Now().Add(time.Minute))
	if _, err := io.ReadAll(reader); err != nil {
		t.Errorf("the child still runs: %v", err)
	}
}
