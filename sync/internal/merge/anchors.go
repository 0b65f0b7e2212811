package merge

// mostCells bounds the table of common lines. Edits that span more, about
// 2,800 lines, get no anchor between them.
const mostCells = 8 << 20

// anchors maps the lines of a to those of b that stand once in each, and are
// part of every longest common subsequence.
func anchors(a, b []string) map[int]int {
	inA, inB := count(a), count(b)
	found := map[int]int{}
	add := func(i, j int) {
		if inA[a[i]] == 1 && inB[a[i]] == 1 {
			found[i] = j
		}
	}
	// A common start or end is in some longest subsequence, and its lines that
	// stand once are in all of them.
	start, endA, endB := 0, len(a), len(b)
	for start < endA && start < endB && a[start] == b[start] {
		add(start, start)
		start++
	}
	for start < endA && start < endB && a[endA-1] == b[endB-1] {
		endA, endB = endA-1, endB-1
		add(endA, endB)
	}
	if (endA-start+1)*(endB-start+1) <= mostCells {
		for _, m := range forced(a[start:endA], b[start:endB]) {
			add(start+m.a, start+m.b)
		}
	}
	return found
}

// unchanged is anchors for lines that may repeat.
func unchanged(a, b []string) map[int]int {
	found := map[int]int{}
	if (len(a)+1)*(len(b)+1) <= mostCells {
		for _, m := range forced(a, b) {
			found[m.a] = m.b
		}
	}
	return found
}

func count(lines []string) map[string]int {
	n := make(map[string]int, len(lines))
	for _, line := range lines {
		n[line]++
	}
	return n
}

type match struct{ a, b int }

// forced returns the matches that every longest common subsequence has: those
// with no rival for their rank in one.
func forced(a, b []string) []match {
	width := len(b) + 1
	rest := make([]uint16, (len(a)+1)*width) // the length for a[i:] and b[j:]
	for i := len(a) - 1; i >= 0; i-- {
		for j := len(b) - 1; j >= 0; j-- {
			if at := i*width + j; a[i] == b[j] {
				rest[at] = rest[at+width+1] + 1
			} else {
				rest[at] = max(rest[at+width], rest[at+1])
			}
		}
	}
	longest := rest[0]
	last, rivals := make([]match, longest), make([]int, longest)
	above, row := make([]uint16, width), make([]uint16, width) // for a[:i] and b[:j]
	for i := range a {
		for j := range b {
			if a[i] != b[j] {
				row[j+1] = max(row[j], above[j+1])
				continue
			}
			rank := above[j]
			row[j+1] = rank + 1
			if rank+1+rest[(i+1)*width+j+1] == longest {
				last[rank] = match{i, j}
				rivals[rank]++
			}
		}
		above, row = row, above
	}
	var matches []match
	for rank, m := range last {
		if rivals[rank] == 1 {
			matches = append(matches, m)
		}
	}
	return matches
}
