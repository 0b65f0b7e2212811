// Package merge combines two edits of a text, and errs towards a conflict.
//
// Where lines repeat, two diff programs can place the same edit differently,
// and then one merges what the other refuses. So edits count as apart only if
// an anchor lies between them: a line that stands exactly once in all three
// texts, and that every shortest diff leaves in place.
package merge

import (
	"bytes"
	"errors"
	"slices"
	"strings"
)

// The reasons for which a merge is refused, besides a script that does not parse.
var (
	ErrTouching = errors.New("both changes affect the same lines")
	ErrBinary   = errors.New("it is not text")
	ErrMarkers  = errors.New("it still has conflict markers")
)

// chunk is the text between two anchors, or an anchor, in the three copies.
type chunk struct{ recorded, installed, shipped string }

func (c chunk) merged() (text string, ok bool) {
	switch {
	case c.installed == c.recorded:
		return c.shipped, true
	case c.shipped == c.recorded, c.shipped == c.installed, c.containsShippedChange():
		return c.installed, true
	}
	return "", false
}

// Binary reports whether content is no text.
func Binary(content []byte) bool { return bytes.IndexByte(content, 0) >= 0 }

// Clean applies both the operator's and the package's changes to recorded. A
// change that both have made is applied once.
func Clean(recorded, installed, shipped []byte) ([]byte, error) {
	if Binary(recorded) || Binary(installed) || Binary(shipped) {
		return nil, ErrBinary
	}
	var out bytes.Buffer
	for _, c := range split(recorded, installed, shipped, anchors) {
		text, ok := c.merged()
		if !ok {
			return nil, ErrTouching
		}
		out.WriteString(text)
	}
	return out.Bytes(), nil
}

// containsShippedChange reports whether the operator has made the package's
// change by hand, and their other edits are apart from it. A line that repeats
// in the file, such as an empty one, is enough to set them apart. That is safe
// here, because the result is a text that the operator wrote.
func (c chunk) containsShippedChange() bool {
	return !slices.ContainsFunc(split([]byte(c.recorded), []byte(c.installed), []byte(c.shipped), unchanged), func(part chunk) bool {
		return part.shipped != part.recorded && part.shipped != part.installed
	})
}

// Marked is Clean for a person to finish: it puts conflict markers around the
// edits that touch. With a nil recorded, every difference gets them.
func Marked(recorded, installed, shipped []byte) []byte {
	known := recorded != nil
	if !known {
		recorded = installed
	}
	var out bytes.Buffer
	section := func(marker, text string) {
		out.WriteString(marker + "\n" + text)
		if text != "" && !strings.HasSuffix(text, "\n") {
			out.WriteByte('\n')
		}
	}
	for _, c := range split(recorded, installed, shipped, anchors) {
		switch text, ok := c.merged(); {
		case ok && (known || c.installed == c.shipped):
			out.WriteString(text)
		default:
			section("<<<<<<< installed", c.installed)
			if known {
				section("||||||| recorded", c.recorded)
			}
			section("=======", c.shipped)
			section(">>>>>>> shipped", "")
		}
	}
	return out.Bytes()
}

// CheckMarkers returns ErrMarkers if content has a conflict marker. A line of
// equals signs passes if one of the originals has it too, as in a heading.
func CheckMarkers(content []byte, originals ...[]byte) error {
	has := func(text []byte, markers ...string) bool {
		return slices.ContainsFunc(lines(text), func(line string) bool {
			word, _, _ := strings.Cut(strings.TrimRight(line, "\r\n"), " ")
			return slices.Contains(markers, word)
		})
	}
	const divider = "======="
	inherited := slices.ContainsFunc(originals, func(text []byte) bool { return has(text, divider) })
	if has(content, "<<<<<<<", "|||||||", ">>>>>>>") || !inherited && has(content, divider) {
		return ErrMarkers
	}
	return nil
}

func lines(text []byte) []string { return slices.Collect(strings.Lines(string(text))) }

// split cuts the texts at the lines that match finds in all three.
func split(recorded, installed, shipped []byte, match func(a, b []string) map[int]int) []chunk {
	r, i, s := lines(recorded), lines(installed), lines(shipped)
	inInstalled, inShipped := match(r, i), match(r, s)
	var chunks []chunk
	var fromR, fromI, fromS int
	cut := func(toR, toI, toS int) {
		chunks = append(chunks, chunk{strings.Join(r[fromR:toR], ""), strings.Join(i[fromI:toI], ""), strings.Join(s[fromS:toS], "")})
		fromR, fromI, fromS = toR, toI, toS
	}
	for atR := range r {
		atI, okI := inInstalled[atR]
		atS, okS := inShipped[atR]
		if okI && okS {
			cut(atR, atI, atS)
			cut(atR+1, atI+1, atS+1)
		}
	}
	cut(len(r), len(i), len(s))
	return chunks
}
