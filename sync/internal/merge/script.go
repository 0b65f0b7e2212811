package merge

import (
	"bytes"
	"fmt"
	"path"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// CheckScript returns an error if content is a shell script that does not
// parse. It runs nothing.
func CheckScript(name string, content []byte) error {
	language, isShell := shellOf(name, content)
	if !isShell {
		return nil
	}
	if _, err := syntax.NewParser(syntax.Variant(language)).Parse(bytes.NewReader(content), ""); err != nil {
		return fmt.Errorf("the script would not parse: line %w", err)
	}
	return nil
}

func shellOf(name string, content []byte) (syntax.LangVariant, bool) {
	line, _, _ := bytes.Cut(content, []byte("\n"))
	command, ok := bytes.CutPrefix(line, []byte("#!"))
	if !ok {
		return syntax.LangBash, path.Ext(name) == ".sh"
	}
	// Any word may be the shell: "/usr/bin/env -S bash -e", "/bin/busybox sh".
	for word := range strings.FieldsSeq(string(command)) {
		switch path.Base(word) {
		case "sh", "dash", "ash":
			return syntax.LangPOSIX, true
		case "bash":
			return syntax.LangBash, true
		case "ksh", "mksh":
			return syntax.LangMirBSDKorn, true
		}
	}
	return syntax.LangBash, false
}
