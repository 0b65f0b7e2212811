package sync

import (
	"os/exec"
	"testing"
)

func TestDirectionIsCertainOrAbsent(t *testing.T) {
	for _, c := range []struct {
		from, to string
		want     Direction
	}{
		{"1.0-9", "1.0-10", Upgrade}, {"1.0-1ubuntu9", "1.0-1ubuntu10", Upgrade}, {"1.0-rc9", "1.0-rc10", Upgrade},
		{"1.2.3.10", "1.2.3.9", Downgrade}, {"1.31.2-eks-7f9249a", "1.32.0-eks-0a1b2c3", Upgrade}, {"1.9-5.el9", "1.10-1.el9", Upgrade},
		{"1.0", "1.0-1", ""}, {"1.0", "1.0a", ""}, {"1.0-1", "1.0-1ubuntu1", ""}, {"1.0-9.el9", "1.0-10.el8", ""}, {"1.2.3", "1.2.3.0", ""},
		{"1.31.2-eks-7f9249a", "1.31.2-eks-0a1b2c3", ""}, {"1234abc", "987def0", ""}, {"31-12-2025", "01-01-2026", ""}, {"2.0", "1:1.0", ""},
	} {
		if got := direction(c.from, c.to); got != c.want {
			t.Errorf("%s to %s: got %q, want %q", c.from, c.to, got, c.want)
		}
	}
}

func TestDirectionNeverContradictsDpkg(t *testing.T) {
	var versions []string
	for _, core := range []string{"1.9", "1.9.0", "1.10"} {
		for _, suffix := range []string{"", "-1", "-10", "-9ubuntu2", "-9ubuntu10", "~rc1", "~rc2", "-rc1", "+dfsg-2", "a"} {
			versions = append(versions, core+suffix)
		}
	}
	for _, from := range versions {
		for _, to := range versions {
			if direction(from, to) != Upgrade {
				continue
			}
			if err := exec.Command("dpkg", "--compare-versions", from, "lt", to).Run(); err != nil || direction(to, from) != Downgrade {
				t.Errorf("%s to %s is called an upgrade; dpkg: %v", from, to, err)
			}
		}
	}
}
