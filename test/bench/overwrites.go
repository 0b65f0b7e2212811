package main

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// standIn is a snap whose configure hook overwrites its hooks, as that of MicroK8s 1.32 does.
type standIn struct {
	*bench
	root, mount, common string
}

func (b *bench) newStandIn(hooks int) standIn {
	root := filepath.Join(b.dir, fmt.Sprint("overwrites-", hooks))
	s := standIn{b, root, root + "/snap/microk8s/1", root + "/var/snap/microk8s/common"}
	for _, folder := range []string{s.mount + "/meta/hooks", s.mount + "/default-hooks/event.d", root + "/var/snap/microk8s/1"} {
		check(os.MkdirAll(folder, 0o755))
	}
	check(os.Symlink("1", root+"/snap/microk8s/current"))
	check(os.Symlink("1", root+"/var/snap/microk8s/current"))
	check(os.WriteFile(s.mount+"/meta/hooks/configure", must(os.ReadFile("test/packaging/guest/overwrite")), 0o755))
	for i := range hooks {
		check(os.WriteFile(fmt.Sprint(s.mount, "/default-hooks/event.d/", i), fmt.Append(nil, "#!/bin/sh\necho ", i, "\n"), 0o755))
	}
	check(s.configure("0").Run())
	s.run(s.hookSync("refresh")...)
	return s
}

// configure returns the snap's hook, which goes on for some seconds after its copy.
func (s standIn) configure(seconds string) *exec.Cmd {
	cmd := s.command(s.mount + "/meta/hooks/configure")
	cmd.Env = append(cmd.Env, "SNAP="+s.mount, "SNAP_DATA="+s.root+"/var/snap/microk8s/1", "SNAP_COMMON="+s.common, "OTHER_WORK="+seconds)
	return cmd
}

func (s standIn) hook(i int) string { return fmt.Sprint(s.common, "/hooks/event.d/", i) }

func (s standIn) hookSync(args ...string) []string {
	return append([]string{s.binary, "--root", s.root, "--snap", "microk8s"}, args...)
}

func (s standIn) startDaemon(args ...string) (daemon *exec.Cmd, stop func()) {
	daemon = s.command(s.hookSync(append([]string{"daemon"}, args...)...)...)
	check(daemon.Start())
	return daemon, func() {
		check(daemon.Process.Signal(syscall.SIGTERM))
		check(daemon.Wait())
	}
}

// edit edits the first hook, and returns how long the daemon takes to record that.
func (s standIn) edit(text string) time.Duration {
	check(os.WriteFile(s.hook(0), []byte(text), 0o755))
	state := s.common + "/hook-sync/state.json"
	return timeUntil(func() bool {
		return contains(state, fmt.Sprintf("%x", sha256.Sum256([]byte(text)))) && !contains(state, `"draft"`)
	})
}

// isRestored reports whether the first hook has the edit, the second is disabled and the third deleted.
func (s standIn) isRestored(edit string) bool {
	_, deleted := os.Stat(s.hook(2))
	return contains(s.hook(0), edit) && must(os.Stat(s.hook(1))).Mode()&0o111 == 0 && deleted != nil
}

// timeUntil returns how long it takes for done to hold.
func timeUntil(done func() bool) time.Duration {
	start := time.Now()
	for ; !done(); <-time.After(2 * time.Millisecond) {
		if time.Since(start) > time.Minute {
			check(errors.New("the daemon did nothing for a minute"))
		}
	}
	return time.Since(start)
}

func contains(file, text string) bool {
	data, _ := os.ReadFile(file)
	return strings.Contains(string(data), text)
}

func (b *bench) overwrites() {
	s := b.newStandIn(8)
	check(os.Chmod(s.hook(1), 0o660))
	check(os.Remove(s.hook(2)))
	s.editAndOverwrite(200)
	s.overlap(1000)

	// The first run stores what a daemon stores only once.
	idle := append([]string{"timeout", "--preserve-status", "3"}, s.hookSync("daemon", "--every", "20ms")...)
	b.run(idle...)
	writes, _ := b.effects(idle...)
	b.target("the idle daemon, with edits to guard", writes == 0, "no write", "%d writes", writes)

	b.newStandIn(1000).idleShare()
}

// editAndOverwrite times some turns. All the while, the daemon's pass is busy with a hook.
func (s standIn) editAndOverwrite(turns int) {
	busy := s.common + "/hooks/reconcile.d/busy"
	check(os.MkdirAll(filepath.Dir(busy), 0o755))
	check(os.WriteFile(busy, []byte("#!/bin/sh\necho busy >"+s.root+"/busy\nexec sleep 110\n"), 0o755))
	defer func() { check(os.Remove(busy)) }()
	_, stop := s.startDaemon()
	defer stop()
	timeUntil(func() bool { return contains(s.root+"/busy", "busy") })
	var (
		recorded, finished time.Duration
		back               []time.Duration
	)
	for turn := range turns {
		edit := fmt.Sprintf("#!/bin/sh\necho edit %d\n", turn)
		recorded = max(recorded, s.edit(edit))
		back = append(back, s.timeRestore(s.configure("0.3")))
		finished = max(finished, timeUntil(func() bool { return s.isRestored(edit) }))
	}
	slices.Sort(back)
	median, worst := back[len(back)/2], back[len(back)-1]
	s.target("an edit, until the daemon has recorded it", recorded <= time.Second, "at most 1 s", "%.2f s at worst", recorded.Seconds())
	s.target("cp closes a hook, until the edit is back", median <= 50*time.Millisecond && worst <= 250*time.Millisecond,
		"50 ms; 250 ms at worst", "%.1f ms; %.1f ms at worst", median.Seconds()*1e3, worst.Seconds()*1e3)
	s.target("the end of configure, until a deleted hook is gone", finished <= time.Second, "at most 1 s", "%.2f s at worst", finished.Seconds())
}

// timeRestore runs configure. It returns the longest time, over the three hooks that
// the operator has changed, from cp closing one until another file has its name.
func (s standIn) timeRestore(configure *exec.Cmd) (longest time.Duration) {
	fd := must(unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC))
	events := os.NewFile(uintptr(fd), "inotify")
	defer events.Close()
	must(unix.InotifyAddWatch(fd, filepath.Dir(s.hook(0)), unix.IN_CLOSE_WRITE|unix.IN_MOVED_TO))
	check(events.SetReadDeadline(time.Now().Add(time.Minute)))
	check(configure.Start())
	closed, buffer := map[string]time.Time{}, make([]byte, 4096)
	for back := 0; back < 3; {
		for read := buffer[:must(events.Read(buffer))]; len(read) > 0; {
			var event unix.InotifyEvent
			header := must(binary.Decode(read, binary.NativeEndian, &event))
			name := string(bytes.TrimRight(read[header:header+int(event.Len)], "\x00"))
			read = read[header+int(event.Len):]
			if event.Mask&unix.IN_CLOSE_WRITE != 0 {
				closed[name] = time.Now()
			} else {
				longest, back = max(longest, time.Since(closed[name])), back+1
			}
		}
	}
	check(configure.Wait())
	return longest
}

// overlap starts each configure while the daemon may still be busy with the one before.
func (s standIn) overlap(runs int) {
	_, stop := s.startDaemon()
	defer stop()
	const edit = "#!/bin/sh\necho overlapped\n"
	s.edit(edit)
	random, failed := rand.New(rand.NewPCG(1, 1)), 0
	for range runs {
		if s.configure("0").Run() != nil {
			failed++
		}
		<-time.After(time.Duration(random.IntN(40)) * time.Millisecond)
	}
	timeUntil(func() bool { return s.isRestored(edit) })
	s.target(fmt.Sprintf("%d runs of configure beside the daemon", runs), failed == 0, "none fails", "%d failed", failed)
}

// idleShare measures a daemon that guards the hooks, reports on them, and has taken
// the snap's restart over, for two minutes.
func (s standIn) idleShare() {
	check(os.MkdirAll(s.mount+"/scripts", 0o755))
	check(os.WriteFile(s.mount+"/scripts/run-lifecycle-hooks.py", nil, 0o755))
	daemon, stop := s.startDaemon("--metrics-file", s.root+"/metrics.prom")
	defer stop()
	s.edit("#!/bin/sh\necho edit\n")
	<-time.After(10 * time.Second)
	const period = 2 * time.Minute
	process := must(procfs.NewProc(daemon.Process.Pid))
	before := must(process.Stat()).CPUTime()
	<-time.After(period)
	share := 100 * (must(process.Stat()).CPUTime() - before) / period.Seconds()
	s.target("the idle daemon, with 1,000 hooks", share <= 1, "at most 1% of a core", "%.2f%%", share)
}
