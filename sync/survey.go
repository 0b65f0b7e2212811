package sync

import (
	"maps"
	"slices"

	"github.com/hook-sync/hook-sync/hooks"
)

// facts are the three copies of one hook.
type facts struct {
	path      string
	shipped   Copy
	recorded  record
	installed Copy
	// unreadable is why installed is Unreadable.
	unreadable error
	// adopted is set if recorded is an earlier shipped copy, and not from the state.
	adopted bool
	// from is the former path, if recorded and installed are those of a hook
	// that is being renamed.
	from string
}

func (f *facts) unedited() bool {
	return f.installed.holds(f.shipped.Sum) || f.installed.holds(f.recorded.Sum)
}

// source is where the installed copy lies now.
func (f *facts) source() string {
	if f.from != "" {
		return f.from
	}
	return f.path
}

func (s *session) shipped(name string) Copy {
	if hook, ok := s.Shipped.Hooks[name]; ok {
		return Copy{File, hook.Sum, hook.Executable}
	}
	return Copy{}
}

// survey gathers, in order, every path that is or ever was shipped.
func (s *session) survey() []*facts {
	names := slices.AppendSeq(slices.Collect(maps.Keys(s.Shipped.Hooks)), maps.Keys(s.state.records))
	names = slices.AppendSeq(names, maps.Keys(s.Shipped.Retired))
	for name := range s.Earlier {
		if hooks.CheckPath(name) == nil {
			names = append(names, name)
		}
	}
	heirs := map[string]string{}
	for name, hook := range s.Shipped.Hooks {
		for _, former := range hook.RenamedFrom {
			names, heirs[former] = append(names, former), name
		}
	}
	slices.Sort(names)
	// What the package holds in a form that cannot be shipped is not retired.
	names = slices.DeleteFunc(slices.Compact(names), func(name string) bool {
		return len(s.Shipped.Odd) > 0 && slices.ContainsFunc(append(foldersAbove(name), name), func(at string) bool {
			_, odd := slices.BinarySearch(s.Shipped.Odd, at)
			return odd
		})
	})

	all := make([]*facts, len(names))
	for i, name := range names {
		if all[i] = (&facts{path: name, shipped: s.shipped(name)}); s.view.fs != nil {
			all[i].recorded = s.state.records[name]
		}
	}
	s.view.inspectAll(all)
	for _, f := range all {
		if !f.recorded.exists() && f.installed.Kind == File {
			f.adopt(s.earlier(f, heirs[f.path]))
		}
	}
	return all
}

// earlier lists the copies that were shipped under f's path before. heir is
// the hook that the manifest says it was renamed to, if any.
func (s *session) earlier(f *facts, heir string) []Copy {
	// A manifest keeps no execute bit for them. Today's stands in, which leaves
	// the installed bit alone; and hooks that are gone were executable.
	executable := f.shipped.Executable || f.shipped.Kind == Absent
	sums := slices.Concat(s.Shipped.Hooks[f.path].Previous, s.Shipped.Retired[f.path])
	if hook, ok := s.Shipped.Hooks[heir]; ok && f.shipped.Kind == Absent {
		executable = hook.Executable
		sums = append(append(sums, hook.Sum), hook.Previous...)
	}
	copies := slices.Clone(s.Earlier[f.path])
	for _, sum := range sums {
		if !slices.ContainsFunc(s.Earlier[f.path], func(c Copy) bool { return c.Sum == sum }) {
			copies = append(copies, Copy{File, sum, executable})
		}
	}
	return copies
}

// adopt takes an earlier shipped copy that equals the installed one for the
// record. If it was shipped with either bit, the installed bit is left alone.
func (f *facts) adopt(earlier []Copy) {
	for _, c := range earlier {
		if c.Sum == f.installed.Sum && (!f.adopted || c.Executable == f.shipped.Executable) {
			f.recorded, f.adopted = f.recorded.settledAt(c), true
		}
	}
}
