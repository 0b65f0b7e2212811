package rollout

import (
	"errors"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

func TestThePrintedPolicyReadsBack(t *testing.T) {
	want := Policy{MaxNodes: 3, Expire: 90 * time.Second, BackOffAfter: time.Hour}
	text, err := Manifest(want)
	if err != nil {
		t.Fatal(err)
	}
	var object corev1.ConfigMap
	if err := yaml.UnmarshalStrict([]byte(text[strings.LastIndex(text, "---"):]), &object); err != nil {
		t.Fatal(err)
	}
	if got, err := parsePolicy(object.Data); err != nil || got != want {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestAPolicyThatIsNonsenseNamesTheKey(t *testing.T) {
	for _, c := range [][2]string{
		{"maxNodes", "two"}, {"maxNodes", "0"}, {"maxNodes", "-1"}, {"maxNodes", ""}, {"maxNodes", "10%"}, {"maxNodes", "99999999999999999999"},
		{"expire", "30"}, {"expire", "0s"}, {"backOffAfter", "-1m"}, {"paused", "maybe"}, {"pasued", "true"}, {"schema", "2"},
	} {
		p, err := parsePolicy(map[string]string{"maxNodes": "2", c[0]: c[1]})
		if err == nil || !strings.Contains(err.Error(), c[0]) || p.Expire != 30*time.Minute {
			t.Errorf("%q: got %+v, %v", c, p, err)
		}
	}
	if _, err := parsePolicy(nil); err == nil || !strings.Contains(err.Error(), "maxNodes") {
		t.Errorf("with no data, got %v", err)
	}
	if p, err := parsePolicy(map[string]string{"maxNodes": " 2\r\n", "paused": "True\n"}); err != nil || p.MaxNodes != 2 || !p.Paused {
		t.Errorf("as an editor saves it, got %+v, %v", p, err)
	}
}

func TestWhoMayTakeASlot(t *testing.T) {
	two := map[string]string{"b": "", "a": ""}
	for name, c := range map[string]struct {
		policy     Policy
		node, want string
	}{
		"one is free":           {Policy{MaxNodes: 3}, "c", ""},
		"all are held":          {Policy{MaxNodes: 2}, "c", "waiting for a slot, held by a, b"},
		"the limit was lowered": {Policy{MaxNodes: 1}, "c", "waiting for a slot, held by a, b"},
		"a holder":              {Policy{MaxNodes: 1}, "a", ""},
		"paused":                {Policy{MaxNodes: 3, Paused: true}, "c", "waiting for a slot: the rollout is paused"},
		"a holder, paused":      {Policy{MaxNodes: 3, Paused: true}, "a", ""},
	} {
		got := ""
		if wait := mayTake(c.policy, two, c.node); wait != nil {
			got = wait.Error()
		}
		if got != c.want {
			t.Errorf("%s: got %q", name, got)
		}
	}
}

func TestAWaitReadsTheSameWhoeverHoldsTheSlots(t *testing.T) {
	for _, holders := range [][]string{{"a"}, {"b", "c"}} {
		if got := WithoutHolders((&WaitError{Holders: holders}).Error()); got != "waiting for a slot" {
			t.Errorf("with %v: got %q", holders, got)
		}
	}
}

func TestAWrongClockNeitherTakesALiveSlotNorKeepsADeadOne(t *testing.T) {
	now, year := time.Date(2026, 3, 2, 10, 0, 0, 0, time.UTC), 365*24*time.Hour
	for name, c := range map[string]struct {
		age, watched time.Duration
		want         bool
	}{
		"live":                          {time.Minute, time.Minute, false},
		"not yet expired":               {29 * time.Minute, 29 * time.Minute, false},
		"dead":                          {31 * time.Minute, 6 * time.Minute, true},
		"live, and our clock is ahead":  {year, 2 * time.Minute, false},
		"live, and its clock is ahead":  {-year, 2 * time.Minute, false},
		"dead, and its clock was ahead": {-year, 31 * time.Minute, true},
	} {
		if got := (slot{Renewed: now.Add(-c.age)}).expired(DefaultPolicy(), now, c.watched); got != c.want {
			t.Errorf("%s: expired is %t", name, got)
		}
	}
	unreadable := parseSlot(`{"schema": 2}`)
	if unreadable.expired(DefaultPolicy(), now, 29*time.Minute) || !unreadable.expired(DefaultPolicy(), now, 31*time.Minute) {
		t.Error("an entry that cannot be read must last exactly as long as it is watched")
	}
}

func TestARenewalOrARebootBeginsTheWatchAgain(t *testing.T) {
	old := map[string]sighting{"same": {"x", 10}, "renewed": {"x", 10}, "before a reboot": {"x", 99}, "released": {"x", 10}}
	got := updateSightings(old, map[string]string{"same": "x", "renewed": "y", "before a reboot": "x", "new": "x"}, 20)
	if len(got) != 4 || got["same"].At != 10 || got["renewed"].At != 20 || got["before a reboot"].At != 20 || got["new"].At != 20 {
		t.Errorf("got %v", got)
	}
}

func TestOnlyANodeThatHasWaitedLongBacksOff(t *testing.T) {
	var m Memory
	for _, c := range []struct {
		at      time.Duration
		err     error
		backOff bool
	}{
		{time.Hour, &WaitError{}, false},
		{time.Hour + 9*time.Minute, &WaitError{}, false},
		{time.Hour + 10*time.Minute, &WaitError{}, true},
		{time.Hour + 11*time.Minute, errors.New("the policy is not valid"), false},
		{time.Hour + 12*time.Minute, nil, false},
		{time.Hour + 13*time.Minute, &WaitError{}, false},
	} {
		m.note(c.err, DefaultPolicy(), c.at)
		if pause := m.NextLook - c.at; (pause >= 30*time.Second && pause < 90*time.Second) != c.backOff {
			t.Errorf("at %s: got %+v", c.at, m)
		}
	}
}
