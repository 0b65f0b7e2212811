package files

import "testing"

func TestSyncfsIsUsedOnlyWhereItReportsErrors(t *testing.T) {
	for release, want := range map[string]bool{
		"6.8.0-45-generic": true, "5.15.0": true, "5.8.0": true,
		"5.4.0-200-generic": false, "4.18.0": false, "": false,
	} {
		if got := syncfsReportsErrors(release); got != want {
			t.Errorf("%q: got %v", release, got)
		}
	}
}
