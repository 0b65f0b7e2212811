package config

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/internal/hint"
)

const (
	snapVariable       = "HOOK_SYNC_SNAP"
	packageVariable    = "HOOK_SYNC_PACKAGE"
	hostPathVariable   = "HOOK_SYNC_HOST_PATH"
	eventVariable      = "HOOK_SYNC_EVENT"
	unattendedVariable = "HOOK_SYNC_UNATTENDED"
	// reportedVariable names the state folder of a refresh that reports its hooks' restart.
	reportedVariable = "HOOK_SYNC_REPORTED"
)

// binding ties a flag to its variable.
type binding struct {
	variable string
	value    *string
	isPath   bool
}

func (f *Flags) bindings() []binding {
	return []binding{
		{"HOOK_SYNC_ROOT", &f.Root, true},
		{snapVariable, &f.Snap, false},
		{packageVariable, &f.Package, false},
		{"HOOK_SYNC_DEFAULTS", &f.Defaults, true},
		{"HOOK_SYNC_HOOKS", &f.Hooks, true},
		{"HOOK_SYNC_STATE", &f.State, true},
		{"HOOK_SYNC_CONFIG", &f.Config, true},
		{"HOOK_SYNC_REVISION", &f.Revision, false},
		{"HOOK_SYNC_KUBECONFIG", &f.Kubeconfig, true},
		{"HOOK_SYNC_NODE", &f.Node, false},
		{"HOOK_SYNC_METRICS_FILE", &f.MetricsFile, true},
	}
}

// Argument is a flag's name, without the dashes, and its value.
type Argument struct{ Flag, Value string }

// Arguments returns the given flags that make a suggested command act on the same
// hooks and pods. A package named by its variable counts too. In a hook, so do all the
// variables that choose folders, because the reader's shell does not have them.
func (f Flags) Arguments(p Process) []Argument {
	p = f.withoutOtherLayout(p)
	folders := f
	folders.Package = cmp.Or(f.Package, p.Getenv(packageVariable))
	if p.InHook() {
		folders = folders.orVariables(p)
	}
	args := slices.DeleteFunc([]Argument{
		{"host-root", f.HostRoot}, {"root", folders.Root}, {"snap", folders.Snap}, {"package", folders.Package},
		{"defaults", folders.Defaults}, {"hooks", folders.Hooks}, {"state", folders.State}, {"config", folders.Config},
		{"kubeconfig", f.Kubeconfig}, {"node", f.Node},
	}, func(a Argument) bool { return a.Value == "" })
	for _, path := range f.HostPaths { // An empty one asks for the empty list.
		args = append(args, Argument{"host-path", path})
	}
	return args
}

// withoutOtherLayout drops the variables that are meant for another package than
// the one that --package or --snap names. A hook inherits its own package's
// folders and revision, and must not apply them to a package that it calls.
func (f Flags) withoutOtherLayout(p Process) Process {
	isOther := f.Package != p.Getenv(packageVariable) || f.Snap != p.Getenv(snapVariable)
	if f.Package+f.Snap == "" || !isOther {
		return p
	}
	dropped := []string{snapVariable, packageVariable}
	if p.InHook() && (f.Package != "" || p.Getenv(packageVariable) != "") {
		dropped = append(dropped, "HOOK_SYNC_DEFAULTS", "HOOK_SYNC_HOOKS", "HOOK_SYNC_STATE", "HOOK_SYNC_CONFIG",
			"HOOK_SYNC_REVISION", "HOOK_SYNC_METRICS_FILE", hostPathVariable)
	}
	p.Environ = slices.DeleteFunc(slices.Clone(p.Environ), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return slices.Contains(dropped, name)
	})
	return p
}

// orVariables fills in the flags that were not given, and makes paths absolute.
func (f Flags) orVariables(p Process) Flags {
	for _, b := range f.bindings() {
		*b.value = cmp.Or(*b.value, p.Getenv(b.variable))
		if b.isPath {
			*b.value = files.Absolute(*b.value)
		}
	}
	if list := p.Getenv(hostPathVariable); f.HostPaths == nil && list != "" {
		f.HostPaths = splitPaths(list)
	}
	// --host-path "" asks for the empty list.
	f.HostPaths = slices.DeleteFunc(slices.Clone(f.HostPaths), func(s string) bool { return s == "" })
	return f
}

// joinPaths makes a list for a variable. A backslash goes before a colon that is part of a path.
func joinPaths(paths []string) string {
	escaped := make([]string, len(paths))
	for i, path := range paths {
		escaped[i] = strings.NewReplacer(`\`, `\\`, `:`, `\:`).Replace(path)
	}
	return strings.Join(escaped, ":")
}

// splitPaths reverses joinPaths. A backslash before any other character stands for itself.
func splitPaths(list string) []string {
	// No variable can hold a zero byte.
	return strings.Split(strings.NewReplacer(`\\`, `\`, `\:`, `:`, `:`, "\x00").Replace(list), "\x00")
}

func (c *Config) applyVariables(p Process) error {
	const yesOrNo = "true or false"
	err := cmp.Or(
		variable(p, "HOOK_SYNC_MERGE", &c.Sync.Merge, strconv.ParseBool, yesOrNo),
		variable(p, "HOOK_SYNC_RESTORE_EDITS", &c.Sync.RestoreEdits, parseOptionalBool, yesOrNo),
		variable(p, "HOOK_SYNC_RESTART", &c.Restart.Enabled, strconv.ParseBool, yesOrNo),
		variable(p, "HOOK_SYNC_RESTART_STALE", &c.Restart.Stale, strconv.ParseBool, yesOrNo),
		variable(p, "HOOK_SYNC_CORDON", &c.Restart.Cordon, strconv.ParseBool, yesOrNo),
		variable(p, "HOOK_SYNC_CONCURRENCY", &c.Restart.Concurrency, strconv.Atoi, "a whole number"),
		variable(p, "HOOK_SYNC_TIMEOUT", &c.Restart.Timeout, time.ParseDuration, "a duration such as 90s"),
		variable(p, "HOOK_SYNC_PUBLISH", &c.Publish.Enabled, strconv.ParseBool, yesOrNo))
	return hint.With(cmp.Or(err, c.check()), "fix or unset the HOOK_SYNC_ variable")
}

func parseOptionalBool(text string) (*bool, error) {
	value, err := strconv.ParseBool(text)
	return &value, err
}

func variable[T any](p Process, name string, into *T, parse func(string) (T, error), want string) (err error) {
	if text := p.Getenv(name); text != "" {
		if *into, err = parse(text); err != nil {
			return fmt.Errorf("$%s must be %s, not %q", name, want, text)
		}
	}
	return nil
}

// HookEnviron returns the environment for an event's hooks: ours, with the
// settings that make a nested hook-sync act on the same things.
func (s *Settings) HookEnviron(event string) []string {
	env := slices.Clone(s.Process.Environ)
	if s.IsOutsideSnap() {
		env = slices.DeleteFunc(env, func(entry string) bool { return strings.HasPrefix(entry, "SNAP_") })
		env = append(env, s.Snap.Variables()...)
	}
	for _, b := range s.Given.bindings() {
		if *b.value != "" {
			env = append(env, b.variable+"="+*b.value)
		}
	}
	if s.Given.HostPaths != nil {
		env = append(env, hostPathVariable+"="+cmp.Or(joinPaths(s.Given.HostPaths), ":"))
	}
	if s.Unattended {
		env = append(env, unattendedVariable+"=1")
	}
	return append(env, "HOOK_SYNC="+s.Process.Executable, "HOOK_SYNC_MARKER="+s.Marker, eventVariable+"="+event)
}

// ReportRestartsOfHooks says that this process lists the pods and shows the progress.
// A restart that one of its hooks starts then leaves both out.
func (s *Settings) ReportRestartsOfHooks() {
	s.Process.Environ = append(slices.Clone(s.Process.Environ), reportedVariable+"="+s.State)
}

// CallerReportsRestart reports whether the process that runs our hook has called
// ReportRestartsOfHooks for the same state folder.
func (s *Settings) CallerReportsRestart() bool { return s.Process.Getenv(reportedVariable) == s.State }
