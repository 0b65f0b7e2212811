package stored

import (
	"strconv"
	"strings"
	"unicode/utf8"
)

// Text is a string that survives JSON even if it is not UTF-8, as a file's name
// need not be. Such a string is stored in Go's quoted form.
type Text string

// MarshalText quotes the string if it has to.
func (t Text) MarshalText() ([]byte, error) {
	if !utf8.ValidString(string(t)) || strings.HasPrefix(string(t), `"`) {
		return strconv.AppendQuote(nil, string(t)), nil
	}
	return []byte(t), nil
}

// UnmarshalText reverses MarshalText.
func (t *Text) UnmarshalText(data []byte) (err error) {
	s := string(data)
	if strings.HasPrefix(s, `"`) {
		s, err = strconv.Unquote(s)
	}
	*t = Text(s)
	return err
}
