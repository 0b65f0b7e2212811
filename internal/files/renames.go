package files

// MatchRenames maps old names to new ones, wherever exactly one hook left and exactly
// one arrived with the same checksum.
func MatchRenames[Sum comparable](left, arrived map[string]Sum) map[string]string {
	renamedTo := map[string]string{}
	if len(left) == 0 {
		return renamedTo
	}
	group := func(sums map[string]Sum) map[Sum][]string {
		names := map[Sum][]string{}
		for name, sum := range sums {
			names[sum] = append(names[sum], name)
		}
		return names
	}
	targets := group(arrived)
	for sum, sources := range group(left) {
		if len(sources) == 1 && len(targets[sum]) == 1 {
			renamedTo[sources[0]] = targets[sum][0]
		}
	}
	return renamedTo
}
