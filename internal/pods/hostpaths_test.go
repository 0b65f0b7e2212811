package pods

import (
	"testing"
)

func TestHostPathsMatchByWholeComponents(t *testing.T) {
	root := t.TempDir()
	for _, c := range []struct {
		watched []string
		mount   string
		want    bool
	}{
		{[]string{root + "/agent"}, "/agent", true},
		{[]string{root + "/agent/"}, "/agent/bin", true},
		{[]string{"/"}, "/agent", true},
		{[]string{root + "/agent"}, "/agent-2", false},
		{[]string{root + "/agent/bin"}, "/agent", false},
		{nil, "/agent", false},
	} {
		if got := newPathMatcher(Node{HostPaths: c.watched}).match(root + c.mount); got.isWatched() != c.want {
			t.Errorf("watching %q, a mount of %q matched %+v", c.watched, c.mount, got)
		}
	}
}
