package e2e_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"
)

// vendor builds the releases of a package, and installs them on the world's node.
type vendor struct {
	*world
	format string
	// flags choose the package's layout, and installed is its hooks folder.
	flags     []string
	installed string
}

func newVendor(w *world, format string) vendor {
	if format == "snap" {
		return vendor{w, format, nil, w.data("common/hooks")}
	}
	return vendor{w, format, []string{"--package", "k8s"}, w.hostPackage("k8s").installed("")}
}

// tool runs a packaging tool, in a user namespace if it has to be root.
func (w *world) tool(args ...string) {
	w.Helper()
	if os.Geteuid() != 0 {
		args = append([]string{"unshare", "--map-root-user"}, args...)
	}
	if out, err := exec.Command(args[0], args[1:]...).CombinedOutput(); err != nil {
		w.Fatalf("%v: %v\n%s", args, err, out)
	}
}

// release builds a package in which every hook that the test names prints the version.
// Its hooks and its scripts leave a file in the root if they run.
func (v vendor) release(name, version string, hooks ...string) string {
	v.Helper()
	work := v.TempDir()
	tree, file := work+"/tree", work+"/a [new] 100% "+v.format
	shipped := tree + map[bool]string{true: "/default-hooks", false: "/usr/share/k8s/default-hooks"}[v.format == "snap"]
	v.write(tree+"/opt/k8s/program", version)
	script := "#!/bin/sh\n: >" + v.root + "/ran-" + version + "\n"
	for _, hook := range hooks {
		v.write(filepath.Join(shipped, hook), script+"# "+hook+"\n")
	}
	if len(hooks) > 0 {
		v.write(filepath.Join(shipped, restartHook), v.read("../../default-hooks/"+restartHook))
		v.check(os.Symlink(filepath.Base(hooks[0]), filepath.Join(shipped, hooks[0]+"-link")))
		v.check(os.Link(filepath.Join(shipped, hooks[0]), filepath.Join(shipped, hooks[0]+"-twin")))
		v.run(0, "manifest", "generate", shipped, "--host-path", "/opt/k8s-"+version)
	}
	switch v.format {
	case "deb":
		v.write(tree+"/DEBIAN/control", "Package: "+name+"\nVersion: "+version+"-1\nArchitecture: all\nMaintainer: test\nDescription: test\n")
		v.write(tree+"/DEBIAN/preinst", script)
		v.tool("dpkg-deb", "--root-owner-group", "--build", tree, file)
	case "rpm":
		v.write(work+"/spec", fmt.Sprintf("Name: %s\nVersion: %s\nRelease: 1\nSummary: test\nLicense: none\nBuildArch: noarch\nAutoReq: no\n"+
			"%%description\n%%install\ncp -a %s/. %%{buildroot}\n%%pre\n%s%%files\n/*\n", name, version, tree, script))
		v.tool("rpmbuild", "-bb", "--dbpath", work+"/db", "-D", "_topdir "+work, "-D", "_tmppath "+work, "-D", "__os_install_post %{nil}", work+"/spec")
		v.check(os.Rename(work+"/RPMS/noarch/"+name+"-"+version+"-1.noarch.rpm", file))
	case "snap":
		v.write(tree+"/meta/snap.yaml", "name: "+name+"\nversion: '"+version+"'\n")
		v.write(tree+"/meta/hooks/post-refresh", script)
		v.tool("mksquashfs", tree, file, "-quiet")
	}
	return file
}

// install unpacks a release with its manager's tool, and refreshes as its script would.
func (v vendor) install(file, version string) *command {
	v.Helper()
	plain := v.TempDir() + "/package." + v.format
	v.write(plain, v.read(file))
	refresh := []string{"refresh", "-o", "json", "--revision", version}
	switch v.format {
	case "deb":
		v.check(os.RemoveAll(v.root + "/usr/share/k8s"))
		v.tool("dpkg-deb", "--extract", plain, v.root)
	case "rpm":
		v.tool("rpm", "--root", v.root, "--dbpath", "/var/lib/rpm", "--upgrade", "--nodeps", "--noscripts", plain)
	case "snap":
		v.tool("unsquashfs", "-force", "-dest", v.mount(version), plain)
		v.switchTo(version, time.Now())
	}
	return v.run(0, append(refresh, v.flags...)...)
}

func (v vendor) preview(exit int, file string, args ...string) *command {
	v.Helper()
	temp, before := v.TempDir(), v.files()
	v.env = []string{"TMPDIR=" + temp, "HOME=" + temp}
	v.proxy.Reset(nil)
	c := v.run(exit, append(append([]string{"refresh", "--dry-run", "--from", file}, v.flags...), args...)...)
	if left, _ := os.ReadDir(temp); v.files() != before || len(left) > 0 || len(v.node.Removed()) > 0 {
		c.fatalf("it left %v, and the files went from\n%sto\n%s", left, before, v.files())
	}
	return c
}

// forecast is what a preview and the real refresh must agree on.
type forecast struct {
	Changed, RevisionChanged bool
	Hooks                    []struct{ Path, Action, Reason string }
	Runs                     []struct{ Path string }
	Pods                     []struct{ Name, Action string }
}

func (c *command) forecast() (f forecast) {
	c.w.Helper()
	c.w.check(json.Unmarshal(c.stdout.Bytes(), &f))
	return f
}

func TestAnUpgradeDoesWhatItsPreviewSaid(t *testing.T) {
	t.Parallel()
	for _, format := range []string{"deb", "rpm", "snap"} {
		t.Run(format, func(t *testing.T) {
			v := newVendor(newWorld(t), format)
			old := v.release("k8s", "1", "setup.d/10-plain", "setup.d/20-edited", "setup.d/30-retired")
			v.install(old, "1")
			v.write(v.installed+"/setup.d/20-edited", "#!/bin/sh\n# mine\n")
			v.pod("listed", mounting("/opt/k8s-2")) // Only the new manifest names this path.
			v.pod("no-longer-listed", mounting("/opt/k8s-1"))
			v.pod("through-current")
			v.pod("old-revision", mounting(v.data("1")))
			if format != "snap" && v.preview(0, old, "-o", "json").forecast().Changed {
				t.Error("the version that is installed would change something")
			}

			next := v.release("k8s", "2", "setup.d/10-plain", "setup.d/20-edited", "post-refresh.d/10-new")
			text := v.preview(0, next)
			text.wantSaid("setup.d/20-edited", "conflict", "/listed", "nothing was changed")
			if said := text.stdout.String() + text.stderr.String(); regexp.MustCompile(`hook-sync [^\n]*(resolve|sync|refresh|restart)`).MatchString(said) {
				text.fatalf("a preview suggested a change")
			}
			said := v.preview(0, next, "-o", "json").forecast()
			done := v.install(next, "2").forecast()
			if !reflect.DeepEqual(said, done) {
				t.Errorf("the preview said\n%+v\nand the upgrade did\n%+v", said, done)
			}
			if format == "snap" {
				v.wantLeft(v.name, "no-longer-listed", "old-revision")
			} else {
				v.wantLeft(v.name, "no-longer-listed", "old-revision", "through-current")
			}
		})
	}
}

func TestAWrongPackageFileIsRefused(t *testing.T) {
	t.Parallel()
	for _, format := range []string{"deb", "rpm", "snap"} {
		t.Run(format, func(t *testing.T) {
			v := newVendor(newWorld(t), format)
			v.preview(2, v.release("other", "2", "setup.d/10-x")).wantSaid(`"other", and this command is about`)
			v.preview(2, v.release("k8s", "2")).wantSaid("it holds no hooks")

			good, bad := v.release("k8s", "2", "setup.d/10-x"), t.TempDir()+"/bad"
			whole := strings.TrimRight(v.read(good), "\x00") // A snap is padded.
			v.write(bad, whole[:len(whole)-100])
			v.preview(2, bad).wantSaid("cannot preview", "download")
			v.write(bad, "<html>Not found</html>")
			v.preview(2, bad).wantSaid("not a deb, an rpm or a snap")
			v.run(2, "refresh", "--from", good).wantSaid("needs --dry-run")
		})
	}
}
