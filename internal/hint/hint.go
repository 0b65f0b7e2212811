// Package hint attaches a hint to an error. The error says what went wrong, and
// the hint says what to do about it.
package hint

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

type hinted struct {
	error
	hint string
}

func (h hinted) Unwrap() error { return h.error }

// With returns err with a hint attached. The error's own text is unchanged,
// and a nil error stays nil.
func With(err error, format string, args ...any) error {
	if err == nil {
		return nil
	}
	return hinted{err, fmt.Sprintf(format, args...)}
}

// Of returns the innermost hint in err's chain, which is the most specific
// one, or "" if there is none.
func Of(err error) string {
	h, ok := errors.AsType[hinted](err)
	if !ok {
		return ""
	}
	return cmp.Or(Of(h.error), h.hint)
}

// marked is an error that keeps its own, more exact message, and also matches a sentinel.
type marked struct {
	error
	sentinel error
}

func (m marked) Unwrap() []error { return []error{m.error, m.sentinel} }

// Mark returns err such that errors.Is also finds sentinel in it. A nil error stays nil.
func Mark(sentinel, err error) error {
	if err == nil {
		return nil
	}
	return marked{err, sentinel}
}

// Nearest returns up to n of the known words, the most like word first.
func Nearest(word string, known []string, n int) []string {
	const longest = 256 // The comparison takes quadratic time.
	word = word[:min(len(word), longest)]
	distance := make(map[string]int, len(known))
	for _, k := range known {
		distance[k] = levenshtein.ComputeDistance(word, k)
	}
	sorted := slices.Clone(known)
	slices.SortStableFunc(sorted, func(a, b string) int { return distance[a] - distance[b] })
	return sorted[:min(n, len(sorted))]
}

// Similar returns the known word that word is most likely a slip for, or "" if
// none is close. Of two that are equally close, it takes the earlier.
func Similar(word string, known []string) string {
	for _, k := range Nearest(word, known, len(known)) {
		if strings.HasPrefix(k, word) || len(word) <= 2*len(k) && levenshtein.ComputeDistance(word, k) <= max(2, len(k)/3) {
			return k
		}
	}
	return ""
}
