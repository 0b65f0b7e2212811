// Package config works out where things are and how to behave, from flags,
// variables, the config file and the defaults of the snap or host layout, in
// that order.
package config

import (
	"cmp"
	"slices"
	"strings"

	"github.com/hook-sync/hook-sync/internal/distro"
	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/internal/snap"
)

// Flags holds the settings given on the command line. Empty means not given.
type Flags struct {
	Root, Snap, Package            string
	Defaults, Hooks, State, Config string
	Revision                       string
	Kubeconfig, Node               string
	MetricsFile                    string
	HostPaths                      []string // non-nil replaces the default
	// HostRoot is the folder that the process has changed root into.
	HostRoot string
	// From is the file of a package that is previewed. Defaults is then where its
	// hooks are unpacked, and its revision counts as becoming current now.
	From string
}

// Process is the environment and the path of the running program.
type Process struct {
	Environ    []string
	Executable string
}

// Getenv returns a variable's value, or "".
func (p Process) Getenv(name string) string {
	for _, entry := range slices.Backward(p.Environ) {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value
		}
	}
	return ""
}

// InHook reports whether one of our hooks started the process.
func (p Process) InHook() bool { return p.Getenv(eventVariable) != "" }

// Command is what an operator types to run this copy of hook-sync. Inside another
// snap, or a parallel instance, snapd gives it a name such as "microk8s.hook-sync".
func (p Process) Command() string {
	const name = "hook-sync"
	if own, _ := snap.Own(p.Getenv, p.Executable); own != nil {
		return cmp.Or(own.Command(name), name)
	}
	return name
}

// Choice is a value, and the flag, variable or file that gave it.
type Choice struct{ Value, Source string }

// Settings is the result of Resolve. Its paths are absolute.
type Settings struct {
	Process Process
	Root    string     // prefix of default paths; "/" unless --root is given
	Snap    *snap.Snap // nil in the host layout
	// Package is the host package whose layout this is; "" for hook-sync's own.
	Package string

	Defaults string
	// MayEmbed is set when the embedded hooks may stand in for a missing
	// Defaults folder.
	MayEmbed   bool
	Hooks      string
	State      string
	ConfigFile string
	Revision   string // "" means the last one given
	Marker     string
	OptOut     string // a file that switches the restart off; "" on a host

	// Kubeconfig and Node are empty unless a flag, a variable or the config
	// names them. $NODE_NAME counts, $KUBECONFIG does not.
	Kubeconfig, Node Choice
	// Unattended rules out $KUBECONFIG, which may be inherited and name another
	// cluster. Commands set it, and their hooks inherit it.
	Unattended bool
	// Refreshing is set by the refresh command, and not by the daemon.
	Refreshing bool
	// Event is set when a hook of that event called us.
	Event string

	MetricsFile string
	Sync        Sync
	Restart     Restart // HostPaths is the complete list
	Publish     Publish
	// ConfigErr is what is wrong with the config file or a variable. The
	// settings then do the least: no merge, no restart, no publishing.
	ConfigErr error

	// ManifestPaths are the hostPaths of the shipped manifest.
	ManifestPaths []string
	ManifestErr   error

	// Given is what the flags and the variables say, and flags what the flags alone do.
	Given, flags Flags
}

// Resolve works out the settings. It returns no error for a bad config, because
// a refresh has to go on without one. Other callers check ConfigErr.
func Resolve(flags Flags, p Process) (*Settings, error) {
	p = flags.withoutOtherLayout(p)
	given := flags.orVariables(p)
	s := &Settings{
		Process:    p,
		Root:       cmp.Or(given.Root, "/"),
		Event:      p.Getenv(eventVariable),
		Unattended: p.Getenv(unattendedVariable) != "",
		flags:      flags,
		Given:      given,
	}
	if err := checkHostPaths("--host-path", flags.orVariables(Process{}).HostPaths); err != nil {
		return nil, err
	}
	if err := given.checkPackage(); err != nil {
		return nil, err
	}
	if err := s.findPaths(); err != nil {
		return nil, err
	}
	s.Revision = strings.ToValidUTF8(s.Revision, "?")
	if err := s.checkPaths(); err != nil {
		return nil, err
	}
	config, err := readConfig(s.ConfigFile, given.Config != "")
	if err == nil {
		err = cmp.Or(config.applyVariables(p), checkHostPaths("$"+hostPathVariable, given.HostPaths))
	}
	if err != nil {
		config, s.ConfigErr = DefaultConfig(), err
		config.Restart.Enabled, config.Publish.Enabled = false, false
	}
	s.Sync, s.Restart, s.Publish = config.Sync, config.Restart, config.Publish
	s.ManifestPaths, s.ManifestErr = manifestHostPaths(s.Defaults)
	s.Restart.HostPaths = s.hostPaths(slices.Concat(s.ManifestPaths, config.Restart.HostPaths))
	if s.IsDaemonSet() {
		config.MetricsFile = "" // That file is the host's daemon's.
	}
	s.MetricsFile = cmp.Or(given.MetricsFile, config.MetricsFile)
	s.Kubeconfig = first(
		Choice{Value: files.Absolute(flags.Kubeconfig), Source: "--kubeconfig"},
		Choice{Value: given.Kubeconfig, Source: "$HOOK_SYNC_KUBECONFIG"},
		Choice{Value: config.Kubeconfig, Source: "the config file"})
	s.Node = first(
		Choice{Value: flags.Node, Source: "--node"},
		Choice{Value: given.Node, Source: "$HOOK_SYNC_NODE"},
		Choice{Value: p.Getenv("NODE_NAME"), Source: "$NODE_NAME"},
		Choice{Value: config.Node, Source: "the config file"})
	return s, nil
}

// WithPackageFile gives the settings for the preview of a package that is not installed.
func (s *Settings) WithPackageFile(file, defaults, revision string) (*Settings, error) {
	changed := *s
	changed.flags.From, changed.flags.Defaults, changed.flags.Revision = file, defaults, revision
	return changed.Again()
}

func first(choices ...Choice) Choice {
	for _, c := range choices {
		if c.Value != "" {
			return c
		}
	}
	return Choice{}
}

// Again resolves the same flags and variables anew, for files that may have changed.
func (s *Settings) Again() (*Settings, error) {
	again, err := Resolve(s.flags, s.Process)
	if err == nil {
		again.Unattended, again.Refreshing = s.Unattended, s.Refreshing
	}
	return again, err
}

// Machine says where to look for the files of a distribution.
func (s *Settings) Machine() distro.Machine {
	return distro.Machine{Root: s.Root, Snap: s.Snap, Getenv: s.Process.Getenv}
}

// IsOutsideSnap reports whether the layout is that of a snap which --snap names.
func (s *Settings) IsOutsideSnap() bool { return s.Snap != nil && s.Snap.Outside }

// IsDaemonSet reports whether the layout is that of a pod on this node. It has the
// host's config file, a state folder of its own, and no hooks.
func (s *Settings) IsDaemonSet() bool {
	return s.Given.HostRoot != "" && s.Snap == nil && s.Package == ""
}
