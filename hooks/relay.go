package hooks

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hook-sync/hook-sync/internal/files"
)

// linger is how long the children that a hook leaves behind may go on printing.
const linger = 500 * time.Millisecond

// relay passes a hook's output on through pipes of our own. Given our caller's
// pipe, a child left behind would hold it open, and hang the caller.
type relay struct {
	readers, writers []*os.File
	copying          sync.WaitGroup
}

func relayOutput(cmd *exec.Cmd, stdout, stderr io.Writer) (*relay, error) {
	r := new(relay)
	for stream, to := range map[*io.Writer]io.Writer{&cmd.Stdout: stdout, &cmd.Stderr: stderr} {
		if to == nil {
			continue
		}
		reader, writer, err := os.Pipe()
		if err != nil {
			r.finish(context.Background())
			return nil, err
		}
		*stream, r.readers, r.writers = writer, append(r.readers, reader), append(r.writers, writer)
		r.copying.Go(func() { pass(reader, to) })
	}
	return r, nil
}

// pass copies until the pipe is closed or its deadline passes. What is in the
// pipe by then is still passed on, so a slow reader loses nothing.
func pass(from *os.File, to io.Writer) {
	defer from.Close()
	if _, err := files.Copy(to, from); !errors.Is(err, os.ErrDeadlineExceeded) {
		return
	}
	waiting := 0
	if raw, err := from.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { waiting, _ = unix.IoctlGetInt(int(fd), unix.TIOCINQ) })
	}
	_ = from.SetReadDeadline(time.Time{})
	_, _ = files.Copy(to, io.LimitReader(from, int64(waiting)))
}

// finish waits for the output of a hook that has ended. It gives up soon after
// ctx ends, on a writer that takes nothing.
func (r *relay) finish(ctx context.Context) {
	for i, reader := range r.readers {
		_ = r.writers[i].Close()
		_ = reader.SetReadDeadline(time.Now().Add(linger))
	}
	done := make(chan struct{})
	go func() {
		r.copying.Wait()
		close(done)
	}()
	select {
	case <-done:
		return
	case <-ctx.Done():
	}
	select {
	case <-done:
	case <-time.After(linger):
	}
}
