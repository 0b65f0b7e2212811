// Package docs_test checks the manual: its links, the commands that it shows,
// and their output. "make docs" writes today's output into the pages.
package docs_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/hook-sync/hook-sync/internal/config"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// pages returns the text of each page, by its path from this folder.
func pages(t *testing.T) map[string]string {
	texts := map[string]string{}
	for _, pattern := range []string{"*.md", "*/*.md", "../*.md", "../examples/*/*.md"} {
		names, err := filepath.Glob(pattern)
		check(t, err)
		for _, name := range names {
			data, err := os.ReadFile(name)
			check(t, err)
			texts[name] = string(data)
		}
	}
	return texts
}

// block is a fenced block of a page.
type block struct {
	language, text string
	// start and end are the position of text in the page.
	start, end int
	// transcript is set if the page asks for the block's output to be compared.
	transcript bool
}

func blocks(page string) (all []block) {
	fenced := regexp.MustCompile("(?ms)^(<!-- transcript -->\n)? *```(\\w*)\n(.*?)^ *```")
	for _, m := range fenced.FindAllStringSubmatchIndex(page, -1) {
		all = append(all, block{language: page[m[4]:m[5]], text: page[m[6]:m[7]], start: m[6], end: m[7], transcript: m[2] >= 0})
	}
	return all
}

func TestMakeTargetsExist(t *testing.T) {
	out, err := exec.Command("make", "-C", "..", "help").Output()
	check(t, err)
	for page, text := range pages(t) {
		for _, m := range regexp.MustCompile("(?m)(?:^|`)make ([a-z][a-z0-9.-]*)").FindAllStringSubmatch(text, -1) {
			if !strings.Contains(string(out), "\n"+m[1]+" ") {
				t.Errorf("%s: there is no target %q", page, m[1])
			}
		}
	}
}

func TestConfigExamplesParse(t *testing.T) {
	found := 0
	for name, page := range pages(t) {
		for _, b := range blocks(page) {
			if b.language != "yaml" || name == "reference/formats.md" || name == "how-to/keep-edits-in-git.md" { // Those show other files.
				continue
			}
			found++
			if _, err := config.ParseConfig([]byte(b.text)); err != nil {
				t.Errorf("%s: %v", name, err)
			}
		}
	}
	if found == 0 {
		t.Error("no example was found")
	}
}

func TestLinksLeadSomewhere(t *testing.T) {
	for page, text := range pages(t) {
		for _, m := range regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`).FindAllStringSubmatch(text, -1) {
			file := page
			if m[1] != "" {
				file = filepath.Join(filepath.Dir(page), m[1])
			}
			if _, err := os.Stat(file); err != nil || m[2] != "" && !hasHeading(file, m[2]) {
				t.Errorf("%s: %s leads nowhere", page, m[0])
			}
		}
	}
}

func hasHeading(file, anchor string) bool {
	data, _ := os.ReadFile(file)
	for _, m := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(string(data), -1) {
		words := regexp.MustCompile(`[^\w -]`).ReplaceAllString(strings.ToLower(m[1]), "")
		if strings.ReplaceAll(words, " ", "-") == anchor {
			return true
		}
	}
	return false
}

func TestReadmeListsEveryPage(t *testing.T) {
	all := pages(t)
	for name := range all {
		if !strings.HasPrefix(name, "../") && !strings.Contains(all["../README.md"], "(docs/"+name+")") {
			t.Errorf("the README has no link to %s", name)
		}
	}
}

func TestArchitectureMatchesTheTree(t *testing.T) {
	page := pages(t)["architecture.md"]
	for _, m := range regexp.MustCompile("`((?:cmd|internal|sync|test)/[^`]+)`").FindAllStringSubmatch(page, -1) {
		if _, err := os.Stat(filepath.Join("..", m[1])); err != nil {
			t.Errorf("the page names %s, which does not exist", m[1])
		}
	}
	packages, err := filepath.Glob("../internal/*")
	check(t, err)
	for _, dir := range packages {
		if !strings.Contains(page, "`internal/"+filepath.Base(dir)+"`") {
			t.Errorf("the page does not name %s", dir)
		}
	}
}
