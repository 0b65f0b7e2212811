package config

import (
	"cmp"
	"slices"
	"strings"
)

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
