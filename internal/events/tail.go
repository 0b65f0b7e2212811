package events

import (
	"io"
	"sync"
)

const tailSize = 2 << 10

// tail keeps the end of a hook's output, however much it prints.
type tail struct {
	mu   sync.Mutex
	data []byte
}

type teeWriter struct {
	tail *tail
	also io.Writer
}

// tee returns a writer that also passes the output on to w, unless that is nil.
func (t *tail) tee(w io.Writer) io.Writer { return teeWriter{t, w} }

// Write never fails: a log that is full or closed must not break the hook.
func (w teeWriter) Write(p []byte) (int, error) {
	w.tail.add(p)
	if w.also != nil {
		_, _ = w.also.Write(p)
	}
	return len(p), nil
}

func (t *tail) add(p []byte) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.data = append(t.data, p[max(0, len(p)-tailSize):]...)
	if extra := len(t.data) - tailSize; extra > 0 {
		t.data = append(t.data[:0], t.data[extra:]...)
	}
}

func (t *tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return string(t.data)
}
