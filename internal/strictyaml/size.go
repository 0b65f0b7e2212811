package strictyaml

import (
	"fmt"

	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/internal/hint"
)

// MaxEntries is the limit on the keys and list items of one file. A parser
// needs some hundred bytes of memory for each, however short it is in the text.
const MaxEntries = 1_000_000

// CheckSize refuses YAML or JSON with too many entries, without parsing it. It
// counts the characters that can begin an entry, wherever they stand, so it
// never counts too few.
func CheckSize(data []byte) error {
	entries := 0
	for i, c := range data {
		switch c {
		case ':', ',', '?', '[', '{':
			entries++
		case '-':
			// In front of a visible ASCII character, a dash is part of a word.
			if i+1 == len(data) || data[i+1] <= ' ' || data[i+1] > '~' {
				entries++
			}
		}
	}
	if entries > MaxEntries {
		return hint.Mark(files.ErrLimit, fmt.Errorf("it has more keys and list items than the limit of %d", MaxEntries))
	}
	return nil
}
