package hooks

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
)

// Sum is the SHA-256 checksum of a hook's content. Its text form is hex.
type Sum [sha256.Size]byte

func (s Sum) String() string { return hex.EncodeToString(s[:]) }

// MarshalText returns the sum in hex.
func (s Sum) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, s[:]), nil }

// UnmarshalText accepts 64 hex digits.
func (s *Sum) UnmarshalText(text []byte) error {
	if len(text) == hex.EncodedLen(len(s)) {
		if _, err := hex.Decode(s[:], text); err == nil {
			return nil
		}
	}
	return fmt.Errorf("%.80q is not a SHA-256 checksum of 64 hex digits", text)
}

// sortedSet returns sums in order, each once.
func sortedSet(sums []Sum) []Sum {
	slices.SortFunc(sums, func(a, b Sum) int { return bytes.Compare(a[:], b[:]) })
	return slices.Compact(sums)
}
