package files

import "testing"

func TestSyncfsOnlyWhereItIsSafeAndQuick(t *testing.T) {
	const (
		idle = "MemTotal: 1 kB\nDirty:   120 kB\nWriteback:   0 kB\n"
		busy = "MemTotal: 1 kB\nDirty:   120 kB\nWriteback:   900000 kB\n"
	)
	for _, row := range []struct {
		names            int
		release, meminfo string
		want             bool
	}{
		{10, "6.8.0-45-generic", idle, true},
		{10, "5.8.0", busy, false},
		{10, "5.15.0", "", false},
		{1000, "5.15.0", busy, true},
		{1000, "5.4.0-200-generic", idle, false},
		{1000, "4.18.0", idle, false},
		{1000, "", idle, false},
	} {
		if got := prefersSyncfs(row.names, row.release, row.meminfo); got != row.want {
			t.Errorf("%+v: %v", row, got)
		}
	}
}
