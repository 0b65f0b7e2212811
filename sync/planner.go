package sync

import (
	"fmt"
	"slices"

	"github.com/hook-sync/hook-sync/sync/internal/merge"
)

// judged is a hook with its verdict.
type judged struct {
	*facts
	verdict
	// content is what to install, if it is neither shipped nor installed.
	content []byte
}

// moves reports whether the hooks folder has to change.
func (j *judged) moves() bool {
	return j.after != j.installed || j.from != "" && j.installed.Kind != Absent
}

func (s *session) planSync() (*Plan, error) {
	p := s.newPlan(Syncing)
	p.label(s.Options)
	if p.afresh {
		p.Notes = append(p.Notes, fmt.Sprintf("the hooks folder %s is gone: every hook is installed afresh", s.Hooks))
	}
	for _, name := range s.Shipped.Odd {
		p.Notes = append(p.Notes, fmt.Sprintf("the package's %s is left out: it is neither a file nor a link to one in the tree", name))
	}
	p.Notes = append(p.Notes, s.lateEdits()...)
	for _, j := range s.judge() {
		s.add(p, j)
	}
	return p, nil
}

// judge decides on every hook.
func (s *session) judge() []*judged {
	all := s.survey()
	sources := findRenames(all, s.Shipped.Hooks)
	taken, stuck := map[string]bool{}, map[string]error{}
	for _, f := range all {
		source := sources[f.path]
		if source != nil && f.installed.Kind == Unreadable {
			taken[source.path] = true // both wait until it is known what is there
		}
		if source == nil || f.installed.Kind != Absent || source.installed.Kind == Blocked {
			continue
		}
		// If the hook cannot move, its new name is not installed: both would run.
		for _, name := range []string{source.path, f.path} {
			if err := s.view.frozen(name); err != nil && source.installed.Kind != Absent {
				stuck[f.path] = fmt.Errorf("renamed from %s, which cannot move: %w", source.path, err)
			}
		}
		if taken[source.path] = true; stuck[f.path] == nil {
			f.takeOver(source)
		}
	}

	var judgements []*judged
	going := map[string]bool{}
	for _, f := range all {
		if taken[f.path] {
			continue
		}
		j := s.judgeOne(f)
		if err := stuck[f.path]; err != nil {
			j.refuse(err.Error())
		}
		going[f.path] = j.action == Remove
		judgements = append(judgements, j)
	}
	for _, j := range judgements {
		s.makeWay(j, going)
		if source := sources[j.path]; source != nil && !taken[source.path] && !going[source.path] && source.installed.Kind != Absent {
			j.reason, j.warn = j.reason+"; its former self "+source.path+" stays, and runs too", true
		}
	}
	return judgements
}

func (s *session) judgeOne(f *facts) *judged {
	j := &judged{facts: f, verdict: decide(f.shipped, f.recorded, f.installed)}
	switch {
	case f.unreadable != nil:
		j.reason += ": " + f.unreadable.Error()
	case j.action == Conflict && s.Merge && j.record.Held == nil:
		if err := s.merge(j); err != nil {
			j.reason += "; not merged: " + err.Error()
		}
	case f.adopted && j.action == Update && f.installed.Sum != f.shipped.Sum:
		j.reason = "an earlier shipped copy" + bitRemark(f.shipped, j.after)
	}
	if j.from == "" && j.moves() {
		if err := s.view.frozen(f.path); err != nil {
			j.refuse(fmt.Sprintf("cannot %s: %v", j.action, err))
		}
	}
	return j
}

// refuse turns a change that the filesystem would not allow into a conflict,
// so that one odd hook does not stop the others.
func (j *judged) refuse(reason string) {
	j.verdict, j.content = verdict{action: Conflict, reason: reason, after: j.installed, record: j.recorded}, nil
}

// makeWay installs a hook whose place this plan clears: the package has turned
// a file into a folder, or a folder into a file.
func (s *session) makeWay(j *judged, going map[string]bool) {
	if j.shipped.Kind != File || j.recorded.live() || j.from != "" {
		return
	}
	switch j.installed.Kind {
	case Blocked:
		if !slices.ContainsFunc(foldersAbove(j.path), func(folder string) bool { return going[folder] }) {
			return
		}
		j.installed = Copy{}
	case Folder:
		ours := false
		for name, goes := range going {
			ours = ours || goes && slices.Contains(foldersAbove(name), j.path)
		}
		if !ours || !s.view.onlyHolds(j.path, going) {
			return
		}
	default:
		return
	}
	j.verdict = decide(j.shipped, j.recorded, Copy{})
}

// merge turns a conflict into a merge, or says why not.
func (s *session) merge(j *judged) error {
	texts, err := s.texts(j.facts)
	if err != nil {
		return err
	}
	content, err := merge.Clean(texts.Recorded.Data, texts.Installed.Data, texts.Shipped.Data)
	if err == nil {
		err = merge.CheckScript(j.path, content)
	}
	if err == nil {
		j.settleWith(content, Merge, "the edit and the package's change do not touch")
	}
	return err
}

// settleWith installs content as the operator's edit of today's shipped copy.
func (j *judged) settleWith(content []byte, action Action, reason string) {
	executable := j.shipped.Executable
	if j.installed.Kind == File {
		executable = mergeBit(j.shipped, j.recorded, j.installed.Executable)
	}
	j.content = content
	j.verdict = verdict{action: action, reason: reason, after: fileOf(content, executable), record: j.recorded.settledAt(j.shipped)}
	j.record.Held = nil
}

func (j *judged) item() Item {
	item := Item{
		Path: j.path, Action: j.action, Reason: j.reason, From: j.from,
		Conflict: j.action == Conflict, Warning: j.warn, Overwritten: j.record.Overwritten,
	}
	if item.Overwritten != 0 {
		item.Reason, item.Warning = item.Reason+"; "+overwritten, true
	}
	if j.from != "" {
		item.Action, item.Reason = Rename, "was "+j.from+"; "+item.Reason
	}
	return item
}

// add puts a verdict into the plan.
func (s *session) add(p *Plan, j *judged) {
	s.remember(j)
	if p.afresh || !j.record.equal(s.state.records[j.path]) {
		p.records[j.path] = j.record
	}
	if j.action == unlisted {
		return
	}
	item := j.item()
	p.Items = append(p.Items, item)
	if !j.moves() && j.from == "" && p.command == Syncing {
		return
	}
	st := step{
		Path: text(j.path), From: text(j.from), Action: item.Action, Reason: text(item.Reason),
		Before: j.installed, After: j.after, Recorded: j.recorded,
		Edit:    j.installed.Kind != Absent && !j.unedited(),
		content: j.content,
	}
	p.outcome[j.path] = outcome{j.after, s.view.locate(j.source())}
	if j.from != "" {
		former := j.recorded
		if !former.exists() {
			former = former.settledAt(j.shipped)
		}
		p.records[j.from] = record{Sum: former.Sum, Executable: former.Executable, Fate: renamed}
		p.outcome[j.from] = outcome{}
	}
	p.steps = append(p.steps, st)
}
