package status

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/hook-sync/hook-sync/internal/pods"
)

func TestTheAnnotationKeepsItsFormat(t *testing.T) {
	fixture, err := os.ReadFile("testdata/annotation.json")
	if err != nil {
		t.Fatal(err)
	}
	want := Summary{
		Revision: "8205", Conflicts: []string{"reconcile.d/20-sysctl"}, ConflictCount: 1, Changes: 2, Overwritten: 1,
		RestartPending: true, RestartSince: time.Date(2026, 3, 2, 10, 15, 0, 0, time.UTC), RestartBlocked: "pod shop/db-0",
	}
	if got, err := decodeAnnotation(string(fixture)); err != nil || !reflect.DeepEqual(got.Summary, want) {
		t.Errorf("read %+v, %v", got, err)
	}
	var compact bytes.Buffer
	if err := json.Compact(&compact, fixture); err != nil {
		t.Fatal(err)
	}
	if got := (annotation{Summary: want}).encode(); got != compact.String() {
		t.Errorf("wrote %s", got)
	}
}

func conflicts(from, to int) (paths []string) {
	for i := from; i < to; i++ {
		paths = append(paths, fmt.Sprintf("x.d/%06d", i))
	}
	return paths
}

func TestTheAnnotationStaysSmall(t *testing.T) {
	paths := conflicts(0, 100_000)
	paths[0] = strings.Repeat("é\xff", 4000)
	text := annotation{Summary: Summary{Conflicts: paths, Error: paths[0], Revision: paths[0]}}.encode()
	if len(text) > 2000 {
		t.Fatalf("%d bytes", len(text))
	}
	if got, err := decodeAnnotation(text); err != nil || got.ConflictCount != len(paths) {
		t.Errorf("read %+v, %v", got, err)
	}
}

func TestOnlyNewsMakesAnEvent(t *testing.T) {
	round := func(key string, action pods.Action, state pods.State) observation {
		target := pods.TargetStatus{Outcome: pods.Outcome{Namespace: "a", Name: "b", UID: "1", Action: action, State: state}}
		return observation{summary: Summary{RestartPending: true}, Snapshot: Snapshot{Restart: Restart{Status: pods.Status{Round: key, Targets: []pods.TargetStatus{target}}}}}
	}
	inConflict := func(from, to int) observation { return observation{summary: Summary{Conflicts: conflicts(from, to)}} }
	var told sentEvents
	for _, step := range []struct {
		name string
		o    observation
		want string
	}{
		{"a conflict", inConflict(0, 1), "applied: x.d/000000"},
		{"the same", inConflict(0, 1), ""},
		{"an error hides it", observation{summary: Summary{Error: "broken"}}, ""},
		{"it shows again", inConflict(0, 1), ""},
		{"another in its place", inConflict(1, 2), "applied: x.d/000001"},
		{"many", inConflict(1, 31), "and 19 more"},
		{"one is resolved, and another comes into view", inConflict(2, 31), ""},
		{"one more, out of view", inConflict(2, 32), "applied: 1 hook"},
		{"a hook fails", observation{summary: Summary{FailedHooks: []string{"x.d/1"}}}, "HookFailed"},
		{"it fails again", observation{summary: Summary{FailedHooks: []string{"x.d/1"}}}, ""},
		{"another fails too", observation{summary: Summary{FailedHooks: []string{"x.d/1", "x.d/2"}}}, "status: x.d/2"},
		{"a pod that needed no restart", round("1", pods.Skip, pods.Done), ""},
		{"blocked", round("1", pods.Evict, pods.Blocked), "Cannot restart a/b"},
		{"waiting", round("1", pods.Evict, pods.Waiting), ""},
		{"blocked again", round("1", pods.Evict, pods.Blocked), ""},
		{"blocked in a new round", round("2", pods.Evict, pods.Blocked), "Cannot restart a/b"},
		{"restarted", round("2", pods.Evict, pods.Done), "Restarted 1 pod: a/b"},
		{"still restarted", round("2", pods.Evict, pods.Done), ""},
	} {
		var events []event
		step.o.summary = step.o.summary.bounded()
		told, events = told.with(step.o)
		if len(events) != min(len(step.want), 1) || !strings.Contains(fmt.Sprint(events), step.want) {
			t.Errorf("%s: got %v, want %q", step.name, events, step.want)
		}
	}
}

// testdata/published.json is never regenerated: every later release has to open
// it, or would send its Events again.
func TestPublishedOfSchema1Opens(t *testing.T) {
	saved, err := ReadSaved("testdata")
	if m := saved.Published; err != nil || len(m.Conditions) != 1 || m.Events.ConflictCount != 1 || len(m.Events.Restarted) != 1 {
		t.Errorf("%+v, %v", m, err)
	}
}

// JSON can spell a time that, in UTC, it cannot. One such node must not cost the whole report.
func TestARowAlwaysEncodes(t *testing.T) {
	for _, since := range []string{"9999-12-31T23:59:59-23:00", "0000-01-01T00:00:00+23:00"} {
		row := rowOf(`{"schema":1,"restartPending":true,"restartSince":"` + since + `"}`)
		if _, err := json.Marshal(row); err != nil || !row.RestartPending {
			t.Errorf("%s: %+v, %v", since, row, err)
		}
	}
}

func TestARowNamesOneConflictAndCountsTheRest(t *testing.T) {
	row := rowOf(`{"schema":1,"conflicts":["x.d/1","x.d/2","x.d/3"],"conflictCount":4}`)
	if got := strings.Join(row.Problems, "; "); got != "4 conflicts: x.d/1 and 3 more" || len(row.Conflicts) != 3 {
		t.Errorf("the row is %+v", row)
	}
}

func TestARowNamesAFailedHookAndAnotherRevision(t *testing.T) {
	var node corev1.Node
	node.Annotations = map[string]string{packagePrefix + "a": `{"schema":1,"revision":"7","failedHooks":["x.d/1"],"failedHookCount":2}`}
	for wanted, problems := range map[string]string{
		"":  "2 failed hooks: x.d/1 and 1 more",
		"7": "2 failed hooks: x.d/1 and 1 more",
		"8": "2 failed hooks: x.d/1 and 1 more; not on revision 8",
	} {
		if row := newRow(&node, FleetQuery{Revision: wanted}); strings.Join(row.Problems, "; ") != problems || !row.NeedsAttention {
			t.Errorf("with --revision %q, the row is %+v", wanted, row)
		}
	}
}

func rowOf(annotation string) Row {
	var node corev1.Node
	node.Annotations = map[string]string{packagePrefix + "a": annotation}
	return newRow(&node, FleetQuery{})
}

// testdata/health.json is never regenerated: every later release has to open it.
func TestHealthOfSchema1Opens(t *testing.T) {
	saved, err := ReadSaved("testdata")
	if told := saved.Health; err != nil || told.Revision != "8205" || told.snapHealth != blocked("hook-conflict", "1 hook conflict", "status") {
		t.Errorf("%+v, %v", told, err)
	}
}
