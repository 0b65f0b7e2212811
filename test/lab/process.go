package lab

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"syscall"
	"time"
)

// process is a child that cannot outlive this program.
type process struct {
	cmd    *exec.Cmd
	log    string
	exited chan struct{}
}

func startProcess(log, program string, args ...string) (*process, error) {
	out, err := os.OpenFile(log, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer out.Close()
	p := &process{cmd: exec.CommandContext(context.Background(), program, args...), log: log, exited: make(chan struct{})}
	p.cmd.Stdout, p.cmd.Stderr = out, out
	p.cmd.Dir = filepath.Dir(log)
	// The caller's variables could name a proxy or a real cluster. etcd 3.4
	// starts on Arm only when told to.
	p.cmd.Env = []string{"GOGC=200", "ETCD_UNSUPPORTED_ARCH=" + runtime.GOARCH}
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
	started := make(chan error)
	go func() {
		// The kernel sends Pdeathsig when the forking thread ends, so keep it.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(p.exited)
		err := p.cmd.Start()
		started <- err
		if err == nil {
			_ = p.cmd.Wait() // await reports an early exit, with the log.
		}
	}()
	if err := <-started; err != nil {
		return nil, fmt.Errorf("cannot start %q: %w", program, err)
	}
	return p, nil
}

// stop kills the process and waits for it. A nil process is already stopped.
func (p *process) stop() {
	if p != nil {
		_ = p.cmd.Process.Kill() // It may have exited.
		<-p.exited
	}
}

// await polls ready until it succeeds or the process exits.
func (p *process) await(ctx context.Context, ready func() error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		select {
		case <-p.exited:
			cancel()
		case <-ctx.Done():
		}
	}()
	if err := Eventually(ctx, ready); err != nil {
		log, _ := os.ReadFile(p.log)
		return fmt.Errorf("%s did not become ready: %w\n%s", filepath.Base(p.cmd.Path), err, lastLines(log))
	}
	return nil
}

// Eventually calls check until it returns nil. After three minutes, or when
// ctx ends, it gives check's last error.
func Eventually(ctx context.Context, check func() error) error {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Minute)
	defer cancel()
	for delay := 10 * time.Millisecond; ; delay = min(2*delay, 200*time.Millisecond) {
		err := check()
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(delay):
		}
	}
}

// freeAddress picks a loopback port below the ephemeral range, so that no
// outgoing connection takes it while its server is stopped.
func freeAddress(ctx context.Context) (string, error) {
	var address string
	err := Eventually(ctx, func() error {
		address = net.JoinHostPort("127.0.0.1", strconv.Itoa(20000+rand.IntN(12000)))
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
		if err != nil {
			return err
		}
		return listener.Close()
	})
	return address, err
}
