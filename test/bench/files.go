package main

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/hook-sync/hook-sync/hooks"
)

// pastHistory is enough turns to fill hook-sync's history, so that the turns
// that count pay for pruning it.
const pastHistory = 22

// releases are two versions of a package, between which every turn switches.
type releases struct {
	*bench
	dir   string
	count int
}

// newReleases writes count hooks of 4 KiB twice. Every nth differs.
func (b *bench) newReleases(count, nth int) releases {
	r := releases{b, must(os.MkdirTemp(b.dir, "releases")), count}
	for version := range 2 {
		check(os.MkdirAll(r.tree(version)+"/event.d", 0o755))
		for i := range count {
			head := fmt.Sprintf("#!/bin/sh\n# hook %d, version %d\n", i, map[bool]int{true: version}[i%nth == 0])
			check(os.WriteFile(r.hook(r.tree(version), i), []byte((head + strings.Repeat("echo some work\n", 300))[:4096]), 0o755))
		}
		b.run(b.binary, "manifest", "generate", r.tree(version), "--version", r.version(version))
	}
	return r
}

func (r releases) version(turn int) string      { return fmt.Sprint("1.", turn%2) }
func (r releases) tree(turn int) string         { return filepath.Join(r.dir, r.version(turn)) }
func (releases) hook(tree string, i int) string { return fmt.Sprintf("%s/event.d/%d", tree, i) }

// installs returns a check that a turn put its version into dir.
func (r releases) installs(dir string) func(int) {
	return func(turn int) {
		for _, i := range []int{0, r.count - 1} {
			if string(must(os.ReadFile(r.hook(dir, i)))) != string(must(os.ReadFile(r.hook(r.tree(turn), i)))) {
				check(fmt.Errorf("%s was not brought to %s", dir, r.version(turn)))
			}
		}
	}
}

func (r releases) hookSync(command string) contestant {
	root := filepath.Join(r.dir, command)
	return contestant{name: "hook-sync " + command, command: func(turn int) []string {
		// A real upgrade brings content that the state folder does not have yet.
		tree := must(hooks.Open(r.tree(turn)))
		defer tree.Close()
		for name, hook := range tree.Hooks {
			if installed, _ := os.ReadFile(root + "/etc/hook-sync/hooks/" + name); sha256.Sum256(installed) != hook.Sum {
				check(os.RemoveAll(root + "/var/lib/hook-sync/objects/" + hook.Sum.String()))
			}
		}
		return []string{r.binary, command, "--root", root, "--defaults", r.tree(turn), "--revision", r.version(turn)}
	}, verify: r.installs(root + "/etc/hook-sync/hooks")}
}

func (r releases) rpm() contestant {
	target, top := filepath.Join(r.dir, "rpm"), filepath.Join(r.dir, "rpmbuild")
	for v := range 2 {
		spec := fmt.Sprintf("Name: hooks\nVersion: %s\nRelease: 1\nSummary: hooks\nLicense: none\nBuildArch: noarch\nAutoReqProv: no\n"+
			"%%description\n%%install\nmkdir -p %%{buildroot}%[2]s\ncp -a %[3]s/event.d %%{buildroot}%[2]s\n%%files\n%%config(noreplace) %[2]s/event.d/*\n",
			r.version(v), target, r.tree(v))
		check(os.WriteFile(top+".spec", []byte(spec), 0o644))
		r.run("rpmbuild", "-bb", "--define", "_topdir "+top, "--define", "_tmppath "+top, "--define", "__os_install_post %{nil}", top+".spec")
	}
	return contestant{name: "rpm -U", command: func(turn int) []string {
		return []string{"rpm", "--dbpath", target + "-db", "-U", "--oldpackage", "--nodeps", top + "/RPMS/noarch/hooks-" + r.version(turn) + "-1.noarch.rpm"}
	}, verify: r.installs(target)}
}

func (r releases) dpkg() contestant {
	root := filepath.Join(r.dir, "dpkg")
	check(os.MkdirAll(root+"/var/lib/dpkg/updates", 0o755))
	for v := range 2 {
		build, conffiles := root+r.version(v), ""
		for i := range r.count {
			conffiles += r.hook("", i) + "\n"
		}
		check(os.MkdirAll(build+"/DEBIAN", 0o755))
		check(os.CopyFS(build+"/event.d", os.DirFS(r.tree(v)+"/event.d")))
		check(os.WriteFile(build+"/DEBIAN/conffiles", []byte(conffiles), 0o644))
		check(os.WriteFile(build+"/DEBIAN/control", []byte("Package: hooks\nVersion: "+r.version(v)+"\nArchitecture: all\nMaintainer: none\nDescription: hooks\n"), 0o644))
		r.run("dpkg-deb", "-Zgzip", "--build", build)
	}
	return contestant{name: "dpkg -i", command: func(turn int) []string {
		return []string{"dpkg", "--root", root, "--log", root + "/log", "--force-not-root", "--force-confold", "-i", root + r.version(turn) + ".deb"}
	}, verify: r.installs(root)}
}

func (r releases) rsync() contestant {
	target := filepath.Join(r.dir, "rsync")
	return contestant{name: "rsync --checksum --fsync", command: func(turn int) []string {
		return []string{"rsync", "-rp", "--checksum", "--fsync", r.tree(turn) + "/", target}
	}, verify: r.installs(target)}
}

func (b *bench) files() {
	var thousand releases
	for _, work := range []struct {
		name              string
		count, nth, turns int
	}{{"upgrade of 8 hooks, all changed", 8, 1, 100}, {"upgrade of 1,000 hooks, 10% changed", 1000, 10, 20}} {
		r := b.newReleases(work.count, work.nth)
		got := b.race(work.name, pastHistory, work.turns, r.rpm(), r.hookSync("sync"), r.hookSync("refresh"), r.dpkg(), r.rsync())
		// The race reports refresh too. It has no target, since rpm does only the work of sync.
		rpm, dpkg, rsync := got[1].times(got[0]), got[1].times(got[3]), got[1].times(got[4])
		b.target(work.name, dpkg < 1 && rsync < 1, "faster than dpkg and rsync --fsync", "%.2f and %.2f times", dpkg, rsync)
		b.target(work.name, rpm <= 1.5, "at most 1.5 times rpm, which does not flush each file", "%.2f times", rpm)
		thousand = r
	}
	b.besideUnflushedWrites()

	work, sync := "1,000 hooks, nothing changed", thousand.hookSync("sync").command(0)
	b.run(sync...)
	sums := []string{"sha256sum"}
	for i := range thousand.count {
		sums = append(sums, thousand.hook(thousand.tree(0), i), thousand.hook(thousand.dir+"/sync/etc/hook-sync/hooks", i))
	}
	got := b.race(work, 3, 41, always("sha256sum", sums...), always("hook-sync sync", sync...))
	writes, _ := b.effects(sync...)
	b.target(work, got[1].times(got[0]) <= 1.5 && writes == 0, "at most 1.5 times sha256sum; no write", "%.2f times; %d writes", got[1].times(got[0]), writes)

	small, large := thousand.hookSync("sync"), b.newReleases(10_000, 10).hookSync("sync")
	small.name, large.name = "1,000 hooks", "10,000 hooks"
	got = b.race("upgrade, 10% changed", pastHistory, 10, small, large)
	b.target("10,000 hooks against 1,000", got[1].times(got[0]) <= 12 && got[1].mib < 64, "at most 12 times; under 64 MiB",
		"%.1f times; %.1f MiB", got[1].times(got[0]), got[1].mib)
}

// besideUnflushedWrites syncs while another program has much to flush, as during an image pull.
func (b *bench) besideUnflushedWrites() {
	const work = "upgrade of 8 hooks beside 1 GiB of unflushed writes"
	idle, busy := b.newReleases(8, 1).hookSync("sync"), b.newReleases(8, 1).hookSync("sync")
	image := filepath.Join(b.dir, "image")
	defer os.Remove(image)
	idle.name, busy.name = "idle", "beside the writes"
	busy.beside = func() {
		f := must(os.Create(image))
		defer f.Close()
		for range 1024 {
			must(f.Write(make([]byte, 1<<20)))
		}
	}
	// The file goes after each turn. ext4 would flush one that is truncated and written again.
	installed := busy.verify
	busy.verify = func(turn int) {
		installed(turn)
		check(os.Remove(image))
	}
	got := b.race(work, 2, 20, idle, busy)
	b.target(work, got[1].times(got[0]) <= 3, "at most 3 times the idle time", "%.2f times", got[1].times(got[0]))
}

func always(name string, args ...string) contestant {
	return contestant{name: name, command: func(int) []string { return args }}
}
