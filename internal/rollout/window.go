package rollout

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"
	_ "time/tzdata" // A node may have no time zone files.
)

// Window is the time of the week in which nodes may take a slot, as the operator
// wrote it. The zero value is always open.
type Window struct {
	// Days are those on which the window opens, with commas between them. Empty means all.
	Days string `json:"days,omitempty"`
	// Start and End are times of day, and empty for midnight. An End that comes
	// before the Start is on the next day.
	Start string `json:"startTime,omitempty"`
	End   string `json:"endTime,omitempty"`
	// Zone is empty for UTC.
	Zone string `json:"timeZone,omitempty"`
}

func (w Window) String() string {
	return fmt.Sprintf("%s, from %s to %s, %s time", cmp.Or(w.Days, "every day"), cmp.Or(w.Start, "00:00"), cmp.Or(w.End, "24:00"), cmp.Or(w.Zone, "UTC"))
}

// weekly is a Window that has been parsed. Its times are as a clock on the wall shows them.
type weekly struct {
	days       [7]bool
	start, end time.Duration
	zone       *time.Location
}

func (w Window) parse() (parsed weekly, err error) {
	// "Local" would be another zone on each node.
	if parsed.zone, err = time.LoadLocation(w.Zone); err != nil || w.Zone == "Local" {
		return weekly{}, fmt.Errorf("the time zone %.40q is unknown; use a name such as Europe/Berlin or UTC", w.Zone)
	}
	for name := range strings.SplitSeq(cmp.Or(w.Days, "su,mo,tu,we,th,fr,sa"), ",") {
		day, err := parseDay(strings.TrimSpace(name))
		if err != nil {
			return weekly{}, err
		}
		parsed.days[day] = true
	}
	if parsed.start, err = parseTimeOfDay("start", cmp.Or(w.Start, "00:00")); err != nil {
		return weekly{}, err
	}
	if parsed.end, err = parseTimeOfDay("end", cmp.Or(w.End, "24:00")); err != nil {
		return weekly{}, err
	}
	if parsed.start == parsed.end {
		return weekly{}, errors.New("the window's start time and end time are the same, so it would never open")
	}
	return parsed, nil
}

func parseDay(name string) (time.Weekday, error) {
	for day := range time.Weekday(7) {
		if len(name) >= 2 && strings.HasPrefix(strings.ToLower(day.String()), strings.ToLower(name)) {
			return day, nil
		}
	}
	return 0, fmt.Errorf("the day %.40q is unknown; list days such as mon,tue", name)
}

func parseTimeOfDay(which, text string) (time.Duration, error) {
	if which == "end" && text == "24:00" {
		return 24 * time.Hour, nil
	}
	for _, layout := range []string{"15:04", "15:04:05", "3:04pm", "3pm"} {
		if t, err := time.Parse(layout, strings.ToLower(text)); err == nil {
			return timeOfDay(t), nil
		}
	}
	return 0, fmt.Errorf("the %s time %.40q is no time of day; write it as 02:00", which, text)
}

func timeOfDay(t time.Time) time.Duration {
	hour, minute, second := t.Clock()
	return time.Duration(hour*3600+minute*60+second) * time.Second
}

func (w weekly) isOpen(at time.Time) bool {
	at = at.In(w.zone)
	today, yesterday, clock := w.days[at.Weekday()], w.days[(at.Weekday()+6)%7], timeOfDay(at)
	if w.start < w.end {
		return today && w.start <= clock && clock < w.end
	}
	return today && w.start <= clock || yesterday && clock < w.end
}

// Opens returns the zero time if a valid window is open now, and otherwise when it opens.
func (w Window) Opens(now time.Time) time.Time {
	parsed, err := w.parse()
	if err != nil || parsed.isOpen(now) {
		return time.Time{}
	}
	// Trying each minute needs no reasoning about the hour that daylight saving time
	// skips or repeats. A window that falls into the skipped hour opens a week later.
	at := now.Truncate(time.Minute).Add(parsed.start % time.Minute)
	for !at.After(now) || !parsed.isOpen(at) {
		at = at.Add(time.Minute)
	}
	return at.In(parsed.zone)
}
