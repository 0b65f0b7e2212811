package strictyaml

import (
	"bytes"
	"fmt"

	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/internal/hint"
)

// MaxEntries is the limit on the keys and list items of one file. A parser
// needs some hundred bytes of memory for each, however short it is in the text.
const MaxEntries = 1_000_000

// checksumDigits is the length of a SHA-256 checksum in hex.
const checksumDigits = 64

// CheckSize refuses YAML or JSON with too many entries, without parsing it. It
// counts the characters that can begin an entry, wherever they stand. Checksums
// do not count: they are so long that the limit on a file's size bounds them.
func CheckSize(data []byte) error {
	if len(data) <= MaxEntries {
		return nil
	}
	entries := 0
	for i := range data {
		if beginsEntry(data[i:]) && !beginsChecksum(data[i+1:]) {
			entries++
		}
	}
	if entries > MaxEntries {
		return hint.Mark(files.ErrLimit, fmt.Errorf("it has more keys and list items than the limit of %d", MaxEntries))
	}
	return nil
}

func beginsEntry(text []byte) bool {
	switch text[0] {
	case ':', ',', '?', '[', '{':
		return true
	case '-': // In front of a visible ASCII character, a dash is part of a word.
		return len(text) == 1 || text[1] <= ' ' || text[1] > '~'
	}
	return false
}

func beginsChecksum(text []byte) bool {
	text = bytes.TrimLeft(text, " \t\r\n\"'")
	return len(text) >= checksumDigits && len(bytes.TrimLeft(text[:checksumDigits], "0123456789abcdefABCDEF")) == 0
}
