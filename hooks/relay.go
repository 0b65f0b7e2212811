package hooks

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"reflect"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hook-sync/hook-sync/internal/files"
)

// outputWait is how long output is still read after a hook has ended. A process
// that the hook left behind can keep the pipe open for ever.
const outputWait = 500 * time.Millisecond

// relay passes a hook's output on through pipes of our own. If the hook had
// our caller's pipe, a process that it left behind would keep that pipe open,
// and the caller would hang.
type relay struct {
	readers, writers []*os.File
	copying          sync.WaitGroup
}

func relayOutput(cmd *exec.Cmd, stdout, stderr io.Writer) (*relay, error) {
	r := new(relay)
	// Two pipes to one writer would mix up the order of the hook's lines.
	shared := reflect.ValueOf(stdout).Comparable() && stdout == stderr
	for stream, to := range map[*io.Writer]io.Writer{&cmd.Stdout: stdout, &cmd.Stderr: stderr} {
		if to == nil || shared && stream == &cmd.Stderr {
			continue
		}
		reader, writer, err := os.Pipe()
		if err != nil {
			r.finish(context.Background())
			return nil, err
		}
		*stream, r.readers, r.writers = writer, append(r.readers, reader), append(r.writers, writer)
		r.copying.Go(func() { copyOutput(reader, to) })
	}
	if shared {
		cmd.Stderr = cmd.Stdout
	}
	return r, nil
}

// copyOutput copies until the pipe is closed or its deadline passes. What is in the
// pipe by then is still passed on, so a slow reader loses nothing.
func copyOutput(from *os.File, to io.Writer) {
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

// finish waits for the output of a hook that has ended. If a writer blocks, it
// gives up soon after ctx ends.
func (r *relay) finish(ctx context.Context) {
	for i, reader := range r.readers {
		_ = r.writers[i].Close()
		_ = reader.SetReadDeadline(time.Now().Add(outputWait))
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
	case <-time.After(outputWait):
	}
}
