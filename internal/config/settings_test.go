package config

import (
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
)

// machine makes files, folders (ending in "/") and links ("-> ") in a new root.
func machine(t *testing.T, files map[string]string) string {
	root := t.TempDir()
	for name, content := range files {
		file := filepath.Join(root, name)
		err := os.MkdirAll(filepath.Dir(file), 0o755)
		switch target, link := strings.CutPrefix(content, "-> "); {
		case err != nil:
		case link:
			err = os.Symlink(target, file)
		case strings.HasSuffix(name, "/"):
			err = os.MkdirAll(file, 0o755)
		default:
			err = os.WriteFile(file, []byte(content), 0o644)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return root
}

func resolve(t *testing.T, flags Flags, environ ...string) *Settings {
	t.Helper()
	s, err := Resolve(flags, Process{Environ: environ})
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func paths(s *Settings, root string) string {
	return strings.ReplaceAll(strings.Join([]string{s.Defaults, s.Hooks, s.State, s.ConfigFile, s.Marker, s.Revision}, " "), root, "")
}

func TestLayouts(t *testing.T) {
	root := machine(t, map[string]string{
		"snap/k/7/default-hooks/": "", "snap/k/current": "-> 7", "var/snap/k/7/": "", "var/snap/k/current": "-> 7",
		"var/lib/snapd/snap/k_2/x1/": "", "var/lib/snapd/snap/k_2/current": "-> x1", "var/snap/k_2/x1/": "", "var/snap/k_2/current": "-> x1",
		"snap/terminal/1/bin/hook-sync": "",
	})
	inside := func(mount string) []string {
		return []string{"SNAP=" + root + mount, "SNAP_DATA=" + root + "/var/snap/k/7", "SNAP_COMMON=" + root + "/var/snap/k/common", "SNAP_REVISION=7"}
	}
	const (
		host = "/usr/share/hook-sync/default-hooks /etc/hook-sync/hooks /var/lib/hook-sync /etc/hook-sync/config.yaml /var/lib/hook-sync/restart-pending "
		snap = "/snap/k/7/default-hooks /var/snap/k/common/hooks /var/snap/k/common/hook-sync /var/snap/k/common/hook-sync.yaml /var/snap/k/7/var/lock/snapdata-mounts-need-reload 7"
	)
	for name, row := range map[string]struct {
		snap    string
		process Process
		want    string
	}{
		"host":              {want: host},
		"a stray $SNAP":     {process: Process{Environ: inside("/snap/terminal/1")}, want: host},
		"inside":            {process: Process{Environ: inside("/snap/k/7")}, want: snap},
		"our binary's snap": {process: Process{inside("/snap/terminal/1"), root + "/snap/terminal/1/bin/hook-sync"}, want: strings.Replace(snap, "k/7", "terminal/1", 1)},
		"outside":           {snap: "k", process: Process{Environ: inside("/snap/terminal/1")}, want: snap},
		"parallel instance": {snap: "k_2", want: "/var/lib/snapd" + strings.NewReplacer("/k/", "/k_2/", "7", "x1").Replace(snap)},
	} {
		if s, err := Resolve(Flags{Root: root, Snap: row.snap}, row.process); err != nil || paths(s, root) != row.want {
			t.Errorf("%s: %v, %+v", name, err, s)
		}
	}
	env := resolve(t, Flags{Root: root, Snap: "k_2"}, "SNAP_COOKIE=another").HookEnviron("e")
	if !slices.Contains(env, "SNAP_NAME=k") || !slices.Contains(env, "SNAP_INSTANCE_NAME=k_2") || slices.Contains(env, "SNAP_COOKIE=another") {
		t.Errorf("%q", env)
	}
}

func TestFlagsBeatVariablesBeatTheConfig(t *testing.T) {
	root := machine(t, map[string]string{"etc/hook-sync/config.yaml": "node: config\nkubeconfig: k\nsync: {merge: true}\nrestart: {hostPaths: [/opt/agent]}"})
	s := resolve(t, Flags{Root: root})
	if s.Node.Value != "config" || !s.Sync.Merge || s.Kubeconfig.Value != root+"/etc/hook-sync/k" || !slices.Equal(s.Restart.HostPaths, []string{s.Hooks, "/opt/agent"}) {
		t.Errorf("%+v", s)
	}
	variables := []string{"HOOK_SYNC_NODE=variable", "HOOK_SYNC_MERGE=false", "HOOK_SYNC_HOST_PATH=/a:/b"}
	if s = resolve(t, Flags{Root: root}, variables...); s.Node.Value != "variable" || s.Sync.Merge || !slices.Equal(s.Restart.HostPaths, []string{"/a", "/b"}) {
		t.Errorf("%+v", s)
	}
	for _, hostPaths := range [][]string{{"/flag"}, {}} {
		s = resolve(t, Flags{Root: root, Node: "flag", HostPaths: hostPaths}, variables...)
		// A hook's hook-sync gets the same.
		for _, s := range []*Settings{s, resolve(t, Flags{}, s.HookEnviron("e")...)} {
			if s.Node.Value != "flag" || s.Root != root || !slices.Equal(s.Restart.HostPaths, hostPaths) {
				t.Errorf("%+v", s)
			}
		}
	}
}

func TestBadSettingsAreRefused(t *testing.T) {
	root := t.TempDir()
	for want, flags := range map[string]Flags{
		"not a snap's name":     {Snap: "../x"},
		"cannot find snap":      {Snap: "missing"},
		"overlap":               {Defaults: root + "/a", Hooks: root + "/a/b"},
		"inside a hooks folder": {Hooks: root + "/a", State: root + "/a/x.d"},
		"absolute":              {HostPaths: []string{"opt"}},
	} {
		flags.Root = root
		if _, err := Resolve(flags, Process{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// testdata/schema1.yaml is never regenerated: every later release has to open it.
func schema1(t testing.TB) string {
	data, err := os.ReadFile("testdata/schema1.yaml")
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestConfigOpensAsPeopleSaveIt(t *testing.T) {
	clean := schema1(t)
	want := Config{1, "/etc/kubernetes/kubelet.conf", "worker-1", "/run/hook-sync.prom", Sync{Merge: true}, Restart{false, []string{"/opt/agent"}, false, true, 4, time.Minute}, Publish{false}}
	for _, saved := range []string{
		clean, "\ufeff" + clean, strings.ReplaceAll(clean, "\n", "\r\n"), strings.ReplaceAll(clean, "  ", "\t"),
		strings.ReplaceAll(clean, "\n", " # why\n"), strings.TrimSpace(clean), strings.NewReplacer("true", `"yes"`, " 4", ` "4"`).Replace(clean),
	} {
		if got, err := ParseConfig([]byte(saved)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q: %+v, %v", saved, got, err)
		}
	}
	for _, empty := range []string{"", "\ufeff", "# nothing\r\n", "---\n", "restart:\n"} {
		if got, err := ParseConfig([]byte(empty)); err != nil || !reflect.DeepEqual(got, DefaultConfig()) {
			t.Errorf("%q: %+v, %v", empty, got, err)
		}
	}
}

var badConfigs = map[string]string{
	"restart:\n  enabeld: false":   `line 2: unknown key "enabeld"; did you mean "enabled"?`,
	"restart: {timeout: 90}":       "a duration with a unit",
	"restart: {concurrency: 0}":    "1 or more",
	"restart: {concurrency: 1.5}":  "a whole number",
	"restart: {hostPaths: /opt}":   "must be a list",
	"restart: {hostPaths: [opt]}":  "absolute",
	"restart: {hostPaths: [null]}": "absolute",
	"sync: {merge: maybe}":         "true or false",
	"node: a\n---\nnode: b":        "a second document",
	"node: a\nnode: b":             "repeats line 1",
	"node: [":                      "line 1",
	"just words":                   `must be a set of "key: value" lines`,
}

func TestBadConfigNamesTheCauseAndDoesTheLeast(t *testing.T) {
	check := func(config, want string, environ ...string) {
		s := resolve(t, Flags{Root: machine(t, map[string]string{"etc/hook-sync/config.yaml": config})}, environ...)
		if s.ConfigErr == nil || !strings.Contains(s.ConfigErr.Error(), want) || s.Sync.Merge || s.Restart.Enabled {
			t.Errorf("%.40q: %v, want %q", config, s.ConfigErr, want)
		}
	}
	for config, want := range badConfigs {
		check(config, want, "HOOK_SYNC_MERGE=true")
	}
	check(strings.Repeat("#", maxConfigSize+1), "limit of 1 MiB")
	check("sync: {merge: true}", "$HOOK_SYNC_CORDON must be true or false", "HOOK_SYNC_CORDON=perhaps")
}

func FuzzConfig(f *testing.F) {
	f.Add([]byte(schema1(f)))
	for config := range badConfigs {
		f.Add([]byte(config))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		config, err := ParseConfig(data)
		if err == nil && (config.Restart.Concurrency < 1 || config.Restart.Timeout <= 0) {
			t.Fatalf("%+v is accepted", config)
		}
	})
}
