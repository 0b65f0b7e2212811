package main

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// standIn is a snap of 8 hooks whose configure hook overwrites them, as that of
// MicroK8s 1.32 does.
type standIn struct {
	*bench
	root, mount, common string
}

func (b *bench) newStandIn() standIn {
	root := filepath.Join(b.dir, "overwrites")
	s := standIn{b, root, root + "/snap/microk8s/1", root + "/var/snap/microk8s/common"}
	for _, folder := range []string{s.mount + "/meta/hooks", s.mount + "/default-hooks/event.d", root + "/var/snap/microk8s/1"} {
		check(os.MkdirAll(folder, 0o755))
	}
	check(os.Symlink("1", root+"/snap/microk8s/current"))
	check(os.Symlink("1", root+"/var/snap/microk8s/current"))
	check(os.WriteFile(s.mount+"/meta/hooks/configure", must(os.ReadFile("test/packaging/guest/overwrite")), 0o755))
	for i := range 8 {
		check(os.WriteFile(fmt.Sprint(s.mount, "/default-hooks/event.d/", i), fmt.Append(nil, "#!/bin/sh\necho ", i, "\n"), 0o755))
	}
	s.configure()
	return s
}

func (s standIn) configure() {
	s.run("env", "SNAP="+s.mount, "SNAP_DATA="+s.root+"/var/snap/microk8s/1", "SNAP_COMMON="+s.common, "OTHER_WORK=0.5", s.mount+"/meta/hooks/configure")
}

func (s standIn) hook(i int) string { return fmt.Sprint(s.common, "/hooks/event.d/", i) }

func (s standIn) daemon(args ...string) []string {
	return append([]string{s.binary, "daemon", "--root", s.root, "--snap", "microk8s"}, args...)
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
	s := b.newStandIn()
	recorded, restored := s.editAndOverwrite(20)
	b.target("an edit, until the daemon has recorded it", recorded <= time.Second, "at most 1 s", "%.2f s at worst", recorded.Seconds())
	b.target("the end of configure, until the edits are back", restored <= time.Second, "at most 1 s", "%.2f s at worst", restored.Seconds())

	// The first run stores what a daemon stores only once.
	idle := append([]string{"timeout", "--preserve-status", "3"}, s.daemon("--every", "20ms")...)
	b.run(idle...)
	writes, _ := b.effects(idle...)
	b.target("the idle daemon, with edits to guard", writes == 0, "no write", "%d writes", writes)
}

// editAndOverwrite returns the longest times of some turns. All the while, the
// daemon's pass is busy with a hook.
func (s standIn) editAndOverwrite(turns int) (recorded, restored time.Duration) {
	busy := s.common + "/hooks/reconcile.d/busy"
	check(os.MkdirAll(filepath.Dir(busy), 0o755))
	check(os.WriteFile(busy, []byte("#!/bin/sh\necho busy >"+s.root+"/busy\nexec sleep 110\n"), 0o755))
	daemon := s.command(s.daemon()...)
	check(daemon.Start())
	defer func() {
		check(daemon.Process.Signal(syscall.SIGTERM))
		check(daemon.Wait())
		check(os.Remove(busy))
	}()
	timeUntil(func() bool { return contains(s.root+"/busy", "busy") })
	check(os.Chmod(s.hook(1), 0o660))
	check(os.Remove(s.hook(2)))
	for turn := range turns {
		edit := fmt.Sprintf("#!/bin/sh\necho edit %d\n", turn)
		check(os.WriteFile(s.hook(0), []byte(edit), 0o755))
		recorded = max(recorded, timeUntil(func() bool {
			return contains(s.common+"/hook-sync/state.json", fmt.Sprintf("%x", sha256.Sum256([]byte(edit))))
		}))
		s.configure()
		restored = max(restored, timeUntil(func() bool {
			_, deleted := os.Stat(s.hook(2))
			return contains(s.hook(0), edit) && must(os.Stat(s.hook(1))).Mode()&0o111 == 0 && deleted != nil
		}))
	}
	return recorded, restored
}
