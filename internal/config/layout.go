// Package config works out where things are and how to behave, from flags,
// variables, the config file and the defaults of the snap or host layout, in
// that order.
package config

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/internal/hint"
	"github.com/hook-sync/hook-sync/internal/kube"
	"github.com/hook-sync/hook-sync/internal/snap"
)

// HostDefaults is where a host package ships its hooks, below the root.
const HostDefaults = "/usr/share/hook-sync/default-hooks"

// Flags holds the settings given on the command line. Empty means not given.
type Flags struct {
	Root, Snap                     string
	Defaults, Hooks, State, Config string
	Revision                       string
	Kubeconfig, Node               string
	MetricsFile                    string
	HostPaths                      []string // non-nil replaces the default
}

// Process is the running program's surroundings.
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

// Settings is the outcome. Its paths are absolute.
type Settings struct {
	Process Process
	Root    string     // prefix of default paths; "/" unless --root is given
	Snap    *snap.Snap // nil in the host layout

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
	Kubeconfig, Node kube.Choice
	// Unattended rules out $KUBECONFIG, which may be inherited and name another
	// cluster. Commands set it, and their hooks inherit it.
	Unattended bool
	// Event is set when a hook of that event called us.
	Event string

	MetricsFile string
	Sync        Sync
	Restart     Restart // HostPaths is the complete list
	Publish     Publish
	// ConfigErr is what is wrong with the config file or a variable. The
	// settings then do the least: no merge, no restart, no publishing.
	ConfigErr error

	given Flags
}

// Resolve works out the settings. A bad config is not its error, since refresh
// has to go on: callers check ConfigErr.
func Resolve(flags Flags, p Process) (*Settings, error) {
	given := flags.orVariables(p)
	s := &Settings{
		Process:    p,
		Root:       cmp.Or(given.Root, "/"),
		Event:      p.Getenv(eventVariable),
		Unattended: p.Getenv(unattendedVariable) != "",
		given:      given,
	}
	if err := checkHostPaths("--host-path", flags.orVariables(Process{}).HostPaths); err != nil {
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
	s.Restart.HostPaths = s.hostPaths(config.Restart.HostPaths)
	s.MetricsFile = cmp.Or(given.MetricsFile, config.MetricsFile)
	s.Kubeconfig = first(
		kube.Choice{Value: files.Absolute(flags.Kubeconfig), Source: "--kubeconfig"},
		kube.Choice{Value: given.Kubeconfig, Source: "$HOOK_SYNC_KUBECONFIG"},
		kube.Choice{Value: config.Kubeconfig, Source: "the config file"})
	s.Node = first(
		kube.Choice{Value: flags.Node, Source: "--node"},
		kube.Choice{Value: given.Node, Source: "$HOOK_SYNC_NODE"},
		kube.Choice{Value: p.Getenv("NODE_NAME"), Source: "$NODE_NAME"},
		kube.Choice{Value: config.Node, Source: "the config file"})
	return s, nil
}

func (s *Settings) findPaths() (err error) {
	if s.given.Snap != "" {
		s.Snap, err = snap.Named(s.Root, s.given.Snap)
	} else {
		s.Snap, err = snap.Own(s.Process.Getenv, s.Process.Executable)
	}
	if err != nil {
		return err
	}
	if snap := s.Snap; snap != nil {
		s.Defaults = cmp.Or(s.given.Defaults, filepath.Join(snap.Mount, "default-hooks"))
		s.Hooks = cmp.Or(s.given.Hooks, filepath.Join(snap.Common, "hooks"))
		s.State = cmp.Or(s.given.State, filepath.Join(snap.Common, "hook-sync"))
		s.ConfigFile = cmp.Or(s.given.Config, filepath.Join(snap.Common, "hook-sync.yaml"))
		s.Revision = cmp.Or(s.given.Revision, snap.Revision)
		habits := s.Machine().SnapProfile().Hooks
		s.Marker, s.OptOut = habits.Marker, habits.RestartOptOut
		return nil
	}
	s.Defaults = cmp.Or(s.given.Defaults, filepath.Join(s.Root, HostDefaults))
	s.MayEmbed = s.given.Defaults == ""
	s.Hooks = cmp.Or(s.given.Hooks, filepath.Join(s.Root, "etc/hook-sync/hooks"))
	s.State = cmp.Or(s.given.State, filepath.Join(s.Root, "var/lib/hook-sync"))
	s.ConfigFile = cmp.Or(s.given.Config, filepath.Join(s.Root, "etc/hook-sync/config.yaml"))
	s.Revision = s.given.Revision
	s.Marker = filepath.Join(s.State, "restart-pending")
	return nil
}

// checkPaths refuses folders that would have us write into the package, or
// put our own files where a runner executes them.
func (s *Settings) checkPaths() error {
	switch {
	case files.Inside(s.Hooks, s.Defaults) || files.Inside(s.Defaults, s.Hooks):
		return hint.With(fmt.Errorf("the shipped hooks %q and the installed hooks %q overlap", s.Defaults, s.Hooks),
			"give --defaults and --hooks separate folders")
	case files.Inside(s.State, s.Hooks) || files.Inside(s.State, s.Defaults):
		return hint.With(fmt.Errorf("the state folder %q lies among the hooks", s.State), "give --state a folder of its own")
	}
	return nil
}

func (s *Settings) hostPaths(fromConfig []string) []string {
	switch {
	case s.given.HostPaths != nil:
		return s.given.HostPaths
	case s.Snap != nil:
		return append([]string{s.Snap.CurrentData(), s.Snap.Data, s.Snap.CurrentMount(), s.Snap.Mount}, fromConfig...)
	}
	return append([]string{s.Hooks}, fromConfig...)
}

// RestartOff says why a pending restart is switched off, or "" if it is on.
func (s *Settings) RestartOff() string {
	switch {
	case s.ConfigErr != nil:
		return "the config is bad"
	case !s.Restart.Enabled:
		return "restart.enabled is false"
	case s.OptOut != "" && files.Present(s.OptOut):
		return s.OptOut + " exists"
	}
	return ""
}

func first(choices ...kube.Choice) kube.Choice {
	for _, c := range choices {
		if c.Value != "" {
			return c
		}
	}
	return kube.Choice{}
}
