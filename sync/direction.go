package sync

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/go-version"
)

// direction orders two versions only where dpkg, rpm and semantic versioning
// agree. They disagree about most suffixes: 1.0-1 comes after 1.0 for dpkg, and
// before it as a semantic version.
func direction(from, to string) Direction {
	older, newer := parseVersion(from), parseVersion(to)
	if older == nil || newer == nil {
		return ""
	}
	switch cmp.Or(slices.Compare(numbers(older), numbers(newer)), compareSuffixes(older, newer)) {
	case -1:
		return Upgrade
	case 1:
		return Downgrade
	}
	return ""
}

// parseVersion returns nil for what is no version. go-version would take the
// commit 1234abc or the date 31-12-2025 for a number with a suffix.
func parseVersion(text string) *version.Version {
	text = strings.TrimSpace(text)
	if looksRight, _ := regexp.MatchString(`^v?\d+($|\.\d)`, text); !looksRight {
		return nil
	}
	v, _ := version.NewVersion(text)
	return v
}

// numbers returns the dotted numbers, without the zeros at their end.
func numbers(v *version.Version) []int64 {
	all := v.Segments64()
	for len(all) > 0 && all[len(all)-1] == 0 {
		all = all[:len(all)-1]
	}
	return all
}

// compareSuffixes orders two versions that differ only in the last number of
// their suffix, such as 1.0-1ubuntu9 and 1.0-1ubuntu10.
// For any others it returns 0.
func compareSuffixes(older, newer *version.Version) int {
	if older.Metadata() != "" { // It may be a commit's ID, which has no order.
		return 0
	}
	const digits = "0123456789"
	a, b := older.Original(), newer.Original()
	stem := strings.TrimRight(a, digits)
	if stem != strings.TrimRight(b, digits) || a == stem || b == stem {
		return 0
	}
	a, b = strings.TrimLeft(a[len(stem):], "0"), strings.TrimLeft(b[len(stem):], "0")
	return cmp.Or(cmp.Compare(len(a), len(b)), strings.Compare(a, b))
}
