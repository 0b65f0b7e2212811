package sync

import (
	"cmp"
	"crypto/sha256"
	"io/fs"
	"maps"
	"slices"

	"github.com/hook-sync/hook-sync/hooks"
	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/internal/hookfile"
	"github.com/hook-sync/hook-sync/sync/internal/transaction"
)

// Kind is what stands at a hook's path.
type Kind = transaction.Kind

// The kinds.
const (
	Absent  = transaction.Absent
	File    = transaction.File
	Link    = transaction.Link
	Folder  = transaction.Folder
	Special = transaction.Special
	// Unreadable is a file that is too large, or that cannot be read.
	Unreadable = transaction.Unreadable
	// Blocked means that a link or a file stands where the hook's folder belongs.
	Blocked = transaction.Blocked
)

// Copy is all that counts about one copy of a hook: its Kind, the Sum of a file's
// content or of a link's target, and whether it is Executable. Other mode bits,
// owner, group and extended attributes are never an edit.
type Copy = transaction.Copy

func fileOf(content []byte, executable bool) Copy {
	return Copy{Kind: File, Sum: sha256.Sum256(content), Executable: executable}
}

// restoredMode is the mode of an edit that comes back: the one that it had, or
// present if that is not known. A disabled hook has no execute bit left.
func restoredMode(had, present fs.FileMode, executable bool) fs.FileMode {
	if !executable {
		return cmp.Or(had, present) &^ 0o111
	}
	return withExecute(cmp.Or(had, present), true)
}

// withExecute switches the execute bits on wherever mode may read, or all off.
// A mode whose owner's bit is right already stays as it is.
func withExecute(mode fs.FileMode, executable bool) fs.FileMode {
	switch {
	case executable == (mode&0o100 != 0):
		return mode
	case executable:
		return mode | 0o100 | mode&0o044>>2
	}
	return mode &^ 0o111
}

// copies are the three copies of one hook.
type copies struct {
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
	// reversal is set if recorded and installed are as they were before an overwrite.
	reversal *reversal
	// inTheWay is an overwrite's copy under the new name of a hook that is being renamed.
	inTheWay *reversal
}

func (c *copies) unedited() bool {
	return c.installed.HasContent(c.shipped.Sum) || c.installed.HasContent(c.recorded.Sum)
}

// source is where the installed copy lies now.
func (c *copies) source() string {
	if c.from != "" {
		return c.from
	}
	return c.path
}

func shippedCopy(tree *hooks.Tree, name string) Copy {
	if hook, ok := tree.Hooks[name]; ok {
		return Copy{Kind: File, Sum: hook.Sum, Executable: hook.Executable}
	}
	return Copy{}
}

// readCopies returns the copies of every path that is or ever was shipped, in order.
func (pl *planner) readCopies() []*copies { return pl.readCopiesOf(pl.knownPaths()) }

func (pl *planner) readCopiesOf(names []string) []*copies {
	renamedTo := map[string]string{}
	for name, hook := range pl.tree.Hooks {
		for _, former := range hook.RenamedFrom {
			renamedTo[former] = name
		}
	}
	probed := pl.probe(names)
	all := make([]*copies, len(names))
	for i, name := range names {
		c := &copies{path: name, shipped: shippedCopy(pl.tree, name)}
		all[i] = c
		// When the hooks folder is gone, the records count for nothing.
		if pl.installed.FS != nil {
			c.recorded = pl.store.state.records[name]
		}
		c.installed, c.unreadable = pl.installedCopy(name, probed[name])
		// What a folder of edits has put there is the operator's, even if it was once shipped.
		if !c.recorded.exists() && c.installed.Kind == File && c.installed.Sum != c.recorded.Applied.Sum {
			c.adopt(pl.earlierCopies(c, renamedTo[name]))
		}
	}
	return all
}

// installedCopy is what a plan takes an installed file for.
func (pl *planner) installedCopy(name string, probed files.Probed) (Copy, error) {
	installed, err := transaction.CopyOf(probed)
	switch {
	case pl.unfinished[name]:
		return Copy{Kind: Unreadable}, files.ErrOpenForWriting
	case pl.isStandIn(name, installed):
		return Copy{}, nil
	}
	return installed, err
}

// probe reads the installed files, apart from those that the last scan has read.
func (pl *planner) probe(names []string) map[string]files.Probed {
	probed := pl.probed
	if probed == nil {
		probed = make(map[string]files.Probed, len(names))
	}
	var unread, locations []string
	for _, name := range names {
		if _, read := probed[name]; read {
			continue
		}
		if at := pl.installed.Locate(name); at != "" {
			unread, locations = append(unread, name), append(locations, at)
		} else {
			probed[name] = files.Probed{Err: fs.ErrNotExist}
		}
	}
	for i, found := range files.Probe(pl.installed.FS, locations, hookfile.MaxSize) {
		probed[unread[i]] = found
	}
	return probed
}

// knownPaths lists, in order, the given names and every path that is or ever was shipped.
func (pl *planner) knownPaths(names ...string) []string {
	for name, hook := range pl.tree.Hooks {
		names = append(append(names, name), hook.RenamedFrom...)
	}
	for name, r := range pl.store.state.records {
		// A hook that the operator has added may have a record, for its content alone.
		r.Applied = Difference{}
		if !r.withoutFile().equal(record{}) {
			names = append(names, name)
		}
	}
	names = slices.AppendSeq(names, maps.Keys(pl.tree.Retired))
	for name := range pl.earlier {
		if hookfile.CheckPath(name) == nil {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	// A path that the package has in a form that cannot be installed, such as a
	// broken link, is left out. Otherwise it would look retired, and be removed.
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool {
		return len(pl.tree.Odd) > 0 && slices.ContainsFunc(append(transaction.FoldersAbove(name), name), func(at string) bool {
			_, odd := slices.BinarySearch(pl.tree.Odd, at)
			return odd
		})
	})
}

// earlierCopies lists the copies that were shipped under c's path before.
// renamedTo is the name that the manifest says the hook has today, if any.
func (pl *planner) earlierCopies(c *copies, renamedTo string) []Copy {
	// A manifest keeps no execute bit for earlier copies. Assuming today's bit
	// leaves the installed bit alone. A retired hook is assumed executable.
	executable := c.shipped.Executable || c.shipped.Kind == Absent
	sums := slices.Concat(pl.tree.Hooks[c.path].Previous, pl.tree.Retired[c.path])
	if hook, ok := pl.tree.Hooks[renamedTo]; ok && c.shipped.Kind == Absent {
		executable = hook.Executable
		sums = append(append(sums, hook.Sum), hook.Previous...)
	}
	earlier := slices.Clone(pl.earlier[c.path])
	for _, sum := range sums {
		if !slices.ContainsFunc(pl.earlier[c.path], func(known Copy) bool { return known.Sum == sum }) {
			earlier = append(earlier, Copy{Kind: File, Sum: sum, Executable: executable})
		}
	}
	return earlier
}

// adopt makes an earlier shipped copy that equals the installed one the recorded
// copy. If it was shipped with either bit, the installed bit is left alone.
func (c *copies) adopt(earlier []Copy) {
	for _, e := range earlier {
		if e.Sum == c.installed.Sum && (!c.adopted || e.Executable == c.shipped.Executable) {
			c.recorded, c.adopted = c.recorded.withCopy(e), true
		}
	}
}
