package merge

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func text(words string) []byte { return []byte(strings.ReplaceAll(words, " ", "\n")) }

func TestClean(t *testing.T) {
	for name, row := range map[string]struct {
		recorded, installed, shipped, want string
		err                                error
	}{
		"apart":                       {"a b c ", "A b c ", "a b C ", "A b C ", nil},
		"no final newline":            {"a b c", "A b c", "a b c d", "A b c d", nil},
		"add and delete":              {"a b c d ", "new a b c d ", "a b d ", "new a b d ", nil},
		"around an edit":              {"a b c d e ", "A b c d E ", "a b C d e ", "A b C d E ", nil},
		"the fix by hand":             {"a b c d ", "A b c D ", "a b c D ", "A b c D ", nil},
		"part of the fix by hand":     {"a b c d e ", "A b C d e ", "a b C d E ", "A b C d E ", nil},
		"the fix and the next line":   {"a b c ", "A B c ", "A b c ", "", ErrTouching},
		"the fix, past an empty line": {"a  b  c ", "A  B  c ", "A  b  c ", "A  B  c ", nil},
		"same line":                   {"a b ", "A b ", "Z b ", "", ErrTouching},
		"next line":                   {"a b ", "A b ", "a B ", "", ErrTouching},
		"both append":                 {"a ", "a b ", "a c ", "", ErrTouching},
		// Either block can be seen as the one that moved.
		"in one swapped block":   {"a b c d ", "c d a b ", "a new b c d ", "", ErrTouching},
		"in other swapped block": {"a b c d ", "c d a b ", "a b c new d ", "", ErrTouching},
		"line ends":              {"a b c ", "a\r b\r c\r ", "a b C ", "", ErrTouching},
		"binary":                 {"a b c\x00", "A b c\x00", "a b C\x00", "", ErrBinary},
	} {
		got, err := Clean(text(row.recorded), text(row.installed), text(row.shipped))
		if !errors.Is(err, row.err) || string(got) != string(text(row.want)) {
			t.Errorf("%s: %q, %v", name, got, err)
		}
	}
}

func TestMarked(t *testing.T) {
	got := Marked(text("a b c"), text("A b mine"), text("a b theirs"))
	if want := "A\nb\n<<<<<<< installed\nmine\n||||||| recorded\nc\n=======\ntheirs\n>>>>>>> shipped\n"; string(got) != want {
		t.Errorf("%q", got)
	}
	if CheckMarkers(got) == nil || CheckMarkers(text("Heading ======= "), text("Heading ======= ")) != nil {
		t.Error("markers are misjudged")
	}
	// With no base, neither side may win unasked.
	got = Marked(nil, text("a mine "), text("a theirs "))
	if want := "a\n<<<<<<< installed\nmine\n=======\ntheirs\n>>>>>>> shipped\n"; string(got) != want {
		t.Errorf("%q", got)
	}
}

func TestCheckScript(t *testing.T) {
	for script, parses := range map[string]bool{
		"#!/bin/sh\nif a; then b; fi\n":     true,
		"#!/bin/sh\nif a; then b\n":         false,
		"#!/bin/sh\na=(1 2)\n":              false,
		"#!/usr/bin/env bash\na=(1 2)\n":    true,
		"#!/usr/bin/env -S bash -e\n\"\n":   false,
		"#!/usr/bin/python3\nif a: b(1)\n":  true,
		"no shebang, and a quote: ' here\n": true,
	} {
		if err := CheckScript("hook", []byte(script)); (err == nil) != parses {
			t.Errorf("%q: %v", script, err)
		}
	}
}

// The texts repeat lines as scripts do, since that is where diffs disagree.
func TestNeverMergesOtherwiseThanGit(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	serial := 0
	line := func(repeats float64) string {
		if serial++; random.Float64() < repeats {
			return []string{"\n", "fi\n", "}\n", "done\n"}[random.IntN(4)]
		}
		return fmt.Sprintf("line %d\n", serial)
	}
	edit := func(lines []string, repeats float64) []string {
		lines = slices.Clone(lines)
		for range 1 + random.IntN(2) {
			from := random.IntN(len(lines) + 1)
			cut := slices.Clone(lines[from:min(len(lines), from+random.IntN(3))])
			lines = slices.Delete(lines, from, from+len(cut))
			if random.IntN(4) == 0 {
				lines = slices.Insert(lines, random.IntN(len(lines)+1), cut...)
			}
			for range random.IntN(3) * random.IntN(4) {
				lines = slices.Insert(lines, from, line(repeats))
			}
		}
		return lines
	}
	dir := t.TempDir()
	const cases = 3000
	merged := 0
	for range cases {
		repeats := random.Float64()
		var recorded []string
		for range 3 + random.IntN(25) {
			recorded = append(recorded, line(repeats))
		}
		texts := map[string][]byte{}
		// In every third case both sides start with the same change.
		both := recorded
		if random.IntN(3) == 0 {
			both = edit(recorded, repeats)
		}
		shipped := both
		if slices.Equal(both, recorded) || random.IntN(2) == 0 {
			shipped = edit(both, repeats)
		}
		for i, lines := range [][]string{recorded, edit(both, repeats), shipped} {
			all := strings.Join(lines, "")
			if random.IntN(20) == 0 {
				all = strings.TrimSuffix(all, "\n")
			}
			texts[[]string{"recorded", "installed", "shipped"}[i]] = []byte(all)
		}
		ours, err := Clean(texts["recorded"], texts["installed"], texts["shipped"])
		if err != nil {
			continue
		}
		merged++
		for name, content := range texts {
			if err := os.WriteFile(filepath.Join(dir, name), content, 0o644); err != nil {
				t.Fatal(err)
			}
		}
		git := exec.Command("git", "merge-file", "-p", "installed", "recorded", "shipped")
		git.Dir, git.Env = dir, []string{"GIT_CONFIG_NOSYSTEM=1"}
		if theirs, err := git.Output(); err != nil || string(theirs) != string(ours) {
			t.Fatalf("%q\nwe made %q\ngit made %q (%v)", texts, ours, theirs, err)
		}
	}
	if t.Logf("merged %d of %d", merged, cases); merged < cases/5 {
		t.Errorf("too few merges to prove anything")
	}
}
