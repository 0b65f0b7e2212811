package hooks

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"reflect"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestListOrdersByBytesAndSaysWhyItSkips(t *testing.T) {
	want := []Entry{
		{"e.d/#x#", Leftover}, {"e.d/.hidden", Hidden}, {"e.d/10-a.sh", ""}, {"e.d/9-a", ""}, {"e.d/Z", ""}, {"e.d/a", ""},
		{"e.d/a-off", ""}, {"e.d/a.OFF", SwitchedOff}, {"e.d/a.bak", Leftover}, {"e.d/a.disabled", SwitchedOff}, {"e.d/a.dpkg-old", Leftover}, {"e.d/a.orig", Leftover}, {"e.d/a.pacnew", Leftover},
		{"e.d/a.rpmnew", Leftover}, {"e.d/a.rpmsave", Leftover}, {"e.d/a.swp", Leftover}, {"e.d/a.ucf-dist", Leftover}, {"e.d/a;6a01bc2f", Leftover}, {"e.d/a;b", ""}, {"e.d/a~", Leftover},
		{"e.d/fifo", NotAFile}, {"e.d/group-only", NotExecutable}, {"e.d/link", ""}, {"e.d/loop", BrokenLink}, {"e.d/open", WorldWritable},
	}
	dir := t.TempDir()
	for _, e := range want {
		if e.Path != "e.d/fifo" && e.Path != "e.d/link" && e.Path != "e.d/loop" {
			write(t, dir, map[string]string{e.Path: ""})
		}
	}
	must(t, syscall.Mkfifo(dir+"/e.d/fifo", 0o755))
	must(t, os.Symlink("a", dir+"/e.d/link"))
	must(t, os.Symlink("loop", dir+"/e.d/loop"))
	must(t, os.Chmod(dir+"/e.d/group-only", 0o654))
	must(t, os.Chmod(dir+"/e.d/open", 0o757))
	if got, err := List(dir, "e"); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("%v, %v", got, err)
	}

	must(t, syscall.Mkfifo(dir+"/fifo.d", 0o755))
	_, err := List(dir, "fifo")
	wantError(t, err, "not a directory")
	_, err = List(dir, "../e")
	wantError(t, err, "not an event's name")
}

// output passes each write of a hook on, so that a test can wait for it.
type output chan string

func (o output) Write(p []byte) (int, error) {
	o <- string(p)
	return len(p), nil
}

func runner(t *testing.T, script string) (Runner, output) {
	out := make(output, 10)
	return Runner{Dir: write(t, t.TempDir(), map[string]string{"h": script}), Stdout: out}, out
}

func alive(pid string) bool {
	stat, err := os.ReadFile("/proc/" + strings.TrimSpace(pid) + "/stat")
	return err == nil && !strings.Contains(string(stat), ") Z ")
}

func TestHookReadsNothingAndGetsItsArguments(t *testing.T) {
	r, out := runner(t, "#!/bin/sh\ncat; echo \"$1|$2\"\n")
	must(t, r.Run(t.Context(), "h", "a b", "$(c)"))
	if got := <-out; got != "a b|$(c)\n" {
		t.Errorf("%q", got)
	}
}

func TestHookThatHangsTimesOut(t *testing.T) {
	r, _ := runner(t, "#!/bin/sh\nsleep 600\n")
	r.Timeout = 50 * time.Millisecond
	wantError(t, r.Run(t.Context(), "h"), "timed out after 50ms")
}

func TestWholeGroupIsKilledThoughItIgnoresSIGTERM(t *testing.T) {
	r, out := runner(t, "#!/bin/sh\ntrap '' TERM\nsleep 600 &\necho $!\nwait\n")
	ctx, cancel := context.WithCancel(t.Context())
	var child string
	go func() {
		child = <-out
		cancel()
	}()
	wantError(t, r.Run(ctx, "h"), "killed")
	for deadline := time.Now().Add(time.Minute); alive(child); <-time.After(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the hook's child lives on")
		}
	}
}

func TestChildThatHoldsThePipeIsNotWaitedFor(t *testing.T) {
	r, out := runner(t, "#!/bin/sh\nsleep 600 &\necho $!\n")
	must(t, r.Run(t.Context(), "h"))
	child := strings.TrimSpace(<-out)
	if !alive(child) {
		t.Fatal("a hook that ended well may leave a process behind")
	}
	pid, err := strconv.Atoi(child)
	must(t, err)
	must(t, syscall.Kill(pid, syscall.SIGKILL))
}

func TestBadShebangIsSaidInWords(t *testing.T) {
	for script, want := range map[string]string{
		"#!/bin/sh\r\ntrue\r\n":         "carriage return (CRLF)",
		"#!/usr/bin/env sh\r\ntrue\r\n": "carriage return (CRLF)",
		"true\n":                        "no shebang line",
		"":                              "no shebang line",
		"\ufeff#!/bin/sh\ntrue\n":       "byte order mark",
		"#!/no/such/shell\n":            `interpreter "/no/such/shell" does not exist`,
		"#!/bin/sh\nexit 3\n":           "exit status 3",
	} {
		r, _ := runner(t, script)
		wantError(t, r.Run(t.Context(), "h"), want)
	}
}

func TestReaderThatStallsDoesNotDefeatTheTimeout(t *testing.T) {
	r, _ := runner(t, "#!/bin/sh\nexec yes\n")
	r.Timeout = 200 * time.Millisecond
	wantError(t, r.Run(t.Context(), "h"), "timed out")
}

func TestSlowReaderGetsAllTheOutput(t *testing.T) {
	r, _ := runner(t, "#!/bin/sh\necho first; sleep 0.1; head -c 50000 /dev/zero\n")
	out, total := make(output), make(chan int)
	r.Stdout = out
	go func() {
		<-time.After(2 * time.Second)
		n := 0
		for part := range out {
			n += len(part)
		}
		total <- n
	}()
	must(t, r.Run(t.Context(), "h"))
	close(out)
	if n := <-total; n != 50006 {
		t.Errorf("%d bytes", n)
	}
}

func TestRunRefusesWhatListSkips(t *testing.T) {
	dir := t.TempDir()
	script := "#!/bin/sh\ntouch " + dir + "/ran\n"
	write(t, dir, map[string]string{"e.d/open": script, "e.d/a.disabled": script, "e.d/a;6a01bc2f": script, "open.d/a": script})
	must(t, os.Chmod(dir+"/e.d/open", 0o757))
	must(t, os.Chmod(dir+"/open.d", 0o777))
	for _, hook := range []string{"e.d/open", "e.d/a.disabled", "e.d/a;6a01bc2f", "open.d/a", "e.d/missing"} {
		if err := (Runner{Dir: dir}).Run(t.Context(), hook); !errors.Is(err, ErrSkipped) {
			t.Errorf("%s: got %v", hook, err)
		}
	}
	write(t, dir, map[string]string{"outside": script})
	wantError(t, Runner{Dir: dir + "/e.d"}.Run(t.Context(), "../outside"), "not inside the hooks folder")
	if _, err := os.Stat(dir + "/ran"); err == nil {
		t.Error("a hook ran")
	}
}

func TestScriptsRunFromAFilesystemThatIsMountedNoexec(t *testing.T) {
	dir := os.Getenv("NOEXEC_FOLDER")
	if dir == "" { // The test starts again in namespaces of its own, where it may mount.
		cmd := exec.Command("unshare", "--user", "--map-root-user", "--mount", os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
		cmd.Env = append(os.Environ(), "NOEXEC_FOLDER="+t.TempDir())
		if out, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(out), "--- PASS") {
			t.Fatalf("%v\n%s", err, out)
		}
		return
	}
	must(t, syscall.Mount("tmpfs", dir, "tmpfs", syscall.MS_NOEXEC, "mode=755"))
	compiled, err := os.ReadFile("/bin/true")
	must(t, err)
	write(t, dir, map[string]string{
		"env": "#!/usr/bin/env sh\necho \"$0|$1\"\n", "flag": "#! /bin/sh\t-e \nfalse\ntrue\n", "crlf": "#!/bin/sh\r\n", "none": "true\n",
		"compiled": string(compiled), "inside": "#!" + dir + "/compiled\n",
	})
	out := make(output, 10)
	r := Runner{Dir: dir, Stdout: out}
	must(t, r.Run(t.Context(), "env", "a b"))
	if got := <-out; got != dir+"/env|a b\n" {
		t.Errorf("it printed %q", got)
	}
	for hook, want := range map[string]string{
		"flag": "exit status 1", "crlf": "carriage return", "none": "no shebang line", "compiled": "mounted noexec", "inside": "mounted noexec",
	} {
		wantError(t, r.Run(t.Context(), hook), want)
	}
}
