package rollout

import (
	"cmp"
	"errors"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

func TestThePrintedPolicyReadsBack(t *testing.T) {
	want := Policy{MaxNodes: 3, MinReady: 90 * time.Second, BackOffAfter: time.Hour, Window: Window{"mon,tue", "02:00", "05:00", "Europe/Berlin"}}
	text, err := Manifest(want, []string{"ops/restarter"})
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
	for _, account := range []string{"restarter", "ops/", "a/b/c", "ops/a\nkind: Group"} {
		if _, err := Manifest(want, []string{account}); err == nil {
			t.Errorf("%q is accepted", account)
		}
	}
}

func TestAPolicyThatIsNonsenseNamesTheCause(t *testing.T) {
	for _, c := range [][3]string{
		{"maxNodes", "two"}, {"maxNodes", "0"}, {"maxNodes", "-1"}, {"maxNodes", ""}, {"maxNodes", "10%"}, {"maxNodes", "99999999999999999999"},
		{"minReady", "30"}, {"backOffAfter", "-1m"}, {"paused", "maybe"}, {"pasued", "true"}, {"schema", "2"},
		{"days", "mon,fun", `"fun"`}, {"days", "mon-fri", "mon-fri"}, {"days", "t", `"t"`}, {"days", "mon,", `day ""`},
		{"timeZone", "Mars/Olympus", "Mars"}, {"timeZone", "Local", "Local"}, {"timeZone", "../../etc/passwd", "unknown"},
		{"startTime", "25:00", "25:00"}, {"startTime", "24:00", "24:00"}, {"endTime", "2", "end time"}, {"endTime", "00:00", "never open"},
	} {
		p, err := parsePolicy(map[string]string{"maxNodes": "2", c[0]: c[1]})
		if err == nil || !strings.Contains(err.Error(), cmp.Or(c[2], c[0])) || p.MinReady != 30*time.Second {
			t.Errorf("%q: got %+v, %v", c, p, err)
		}
	}
	if _, err := parsePolicy(nil); err == nil || !strings.Contains(err.Error(), "maxNodes") {
		t.Errorf("with no data, got %v", err)
	}
	if p, err := parsePolicy(map[string]string{"maxNodes": " 2\r\n", "paused": "True\n", "days": "Mon, TUESDAY\n"}); err != nil || p.MaxNodes != 2 || !p.Paused {
		t.Errorf("as an editor saves it, got %+v, %v", p, err)
	}
	if p, err := parsePolicy(map[string]string{"schema": "1", "maxNodes": "1", "expire": "30m", "backOffAfter": "10m"}); err != nil || p.MinReady != 30*time.Second {
		t.Errorf("with the key expire, got %+v, %v", p, err)
	}
}

func TestWhoMayTakeASlot(t *testing.T) {
	two, night := []string{"a", "b"}, Window{Start: "02:00", End: "05:00"}
	for name, c := range map[string]struct {
		state State
		want  string
	}{
		"one is free":             {State{Policy: Policy{MaxNodes: 3}}, ""},
		"all are held":            {State{Policy: Policy{MaxNodes: 2}}, "waiting for a slot, held by a, b"},
		"the limit was lowered":   {State{Policy: Policy{MaxNodes: 1}}, "waiting for a slot, held by a, b"},
		"a holder":                {State{Policy: Policy{MaxNodes: 1, Paused: true, Window: night}, Holds: true}, ""},
		"another package's slot":  {State{Policy: Policy{MaxNodes: 1}, Shares: true}, ""},
		"paused":                  {State{Policy: Policy{MaxNodes: 3, Paused: true}, Shares: true}, "waiting for a slot: the rollout is paused"},
		"the window is closed":    {State{Policy: Policy{MaxNodes: 3, Window: night}}, "waiting for a slot: the maintenance window opens on Tue 2026-03-03 at 02:00 UTC"},
		"the policy is not valid": {State{Policy: Policy{MaxNodes: 3}, Holds: true, Err: errors.New("not valid")}, "not valid"},
	} {
		c.state.Limited, c.state.Others, c.state.Now = true, two, time.Date(2026, 3, 2, 10, 0, 0, 0, time.UTC)
		got := ""
		if wait := c.state.Wait(); wait != nil {
			got = wait.Error()
		}
		if got != c.want || strings.Contains(WithoutHolders(got), "a, b") {
			t.Errorf("%s: got %q", name, got)
		}
	}
}

// In Berlin, 02:00 to 03:00 is skipped on 29 March 2026, and repeated on 25 October.
func TestWhenAWindowOpens(t *testing.T) {
	overMidnight, berlin := Window{Days: "fri", Start: "10pm", End: "02:00"}, Window{Start: "02:00", End: "05:00", Zone: "Europe/Berlin"}
	skippedHour := Window{Days: "sun", Start: "02:00", End: "03:00", Zone: "Europe/Berlin"}
	for _, c := range []struct {
		window     Window
		now, opens string
	}{
		{Window{}, "03-02 23:59", ""},
		{Window{Days: "mon,tue"}, "03-03 23:59", ""},
		{Window{Days: "mon,tue"}, "03-04 00:00", "03-09 00:00"},
		{overMidnight, "03-06 01:00", "03-06 22:00"}, // A Friday morning belongs to Thursday's night.
		{overMidnight, "03-06 22:00", ""},
		{overMidnight, "03-07 01:59", ""},
		{overMidnight, "03-07 02:00", "03-13 22:00"},
		{overMidnight, "03-07 22:30", "03-13 22:00"},
		{berlin, "03-28 00:59", "03-28 01:00"},
		{berlin, "03-29 00:59", "03-29 01:00"},
		{berlin, "03-29 02:59", ""},
		{berlin, "03-29 03:00", "03-30 00:00"},
		{berlin, "10-25 03:59", ""},
		{berlin, "10-25 04:00", "10-26 01:00"},
		{skippedHour, "03-28 12:00", "04-05 00:00"},
		{skippedHour, "10-25 00:30", ""},
		{skippedHour, "10-25 01:30", ""},
		{Window{Start: "02:00:30", End: "02:00:40"}, "03-02 02:00", "03-02 02:00"},
	} {
		now, err := time.Parse("2006-01-02 15:04", "2026-"+c.now)
		got := ""
		if opens := c.window.Opens(now); !opens.IsZero() {
			got = opens.UTC().Format("01-02 15:04")
		}
		if got != c.opens || err != nil {
			t.Errorf("%s, at %s UTC: it opens at %q, want %q (%v)", c.window, c.now, got, c.opens, err)
		}
	}
}

func TestOnlyANodeThatHasWaitedLongBacksOff(t *testing.T) {
	var p Polling
	began := time.Now()
	for _, c := range []struct {
		after   time.Duration
		err     error
		backOff bool
	}{
		{0, nil, false}, {9 * time.Minute, nil, false}, {10 * time.Minute, nil, true}, {11 * time.Minute, errors.New("the policy is not valid"), false},
	} {
		now := began.Add(c.after)
		p = p.After(State{Policy: DefaultPolicy(), Err: c.err}, now)
		if p.BackingOff(now.Add(29*time.Second)) != c.backOff || p.BackingOff(now.Add(90*time.Second)) || p.BackingOff(now.Add(-time.Hour)) {
			t.Errorf("after %s: got %+v", c.after, p)
		}
	}
}
