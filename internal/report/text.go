package report

import (
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"mvdan.cc/sh/v3/syntax"
)

// Safe returns s on one line, with control characters, direction marks and
// invalid UTF-8 spelled out as Go escapes.
func Safe(s string) string {
	var b strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		if unicode.IsGraphic(r) && (r != utf8.RuneError || size > 1) {
			b.WriteString(s[:size])
		} else {
			b.WriteString(strings.Trim(strconv.Quote(s[:size]), `"`))
		}
		s = s[size:]
	}
	return b.String()
}

// ShellWord quotes s so that a suggested command can be pasted into a shell.
func ShellWord(s string) string {
	word, err := syntax.Quote(s, syntax.LangBash)
	if err != nil { // s holds a zero byte, which no argument can.
		return strconv.Quote(s)
	}
	return word
}

// Count returns "1 hook" or "2 hooks".
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}

// Date formats a time for a message. It is not relative, so that the message
// stays the same from one minute to the next.
func Date(t time.Time) string { return t.UTC().Format(time.RFC3339) }

// Duration formats a duration as people write it: "30m" and not "30m0s".
func Duration(d time.Duration) string {
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(d.String())
}

// Some lists the first few of total names, and counts the rest.
func Some(names []string, few, total int) string {
	names = names[:min(len(names), few)]
	if rest := total - len(names); rest > 0 {
		return fmt.Sprintf("%s and %d more", strings.Join(names, ", "), rest)
	}
	return strings.Join(names, ", ")
}

// Clip returns valid UTF-8 of at most limit bytes, which is 3 or more. The
// result shares no memory with a longer text.
func Clip(text string, limit int) string {
	if text = strings.ToValidUTF8(text, "\ufffd"); len(text) <= limit {
		return text
	}
	end := limit - len("...")
	for !utf8.RuneStart(text[end]) {
		end--
	}
	return text[:end] + "..."
}
