// Command snappack lays out a snap from snap/snapcraft.yaml, without snapcraft.
// It runs the part's override-build script in the current folder, writes
// meta/snap.yaml and copies the hooks. mksquashfs makes a snap of the result.
//
//	snappack ARCH DIR
package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

func main() {
	if len(os.Args) != 3 {
		fmt.Fprintln(os.Stderr, "usage: snappack ARCH DIR")
		os.Exit(2)
	}
	if err := layOut(os.Args[1], os.Args[2]); err != nil {
		fmt.Fprintln(os.Stderr, "snappack:", err)
		os.Exit(2)
	}
}

func layOut(arch, dir string) error {
	data, err := os.ReadFile("snap/snapcraft.yaml")
	if err != nil {
		return err
	}
	p, err := parseProject(data)
	if err != nil {
		return fmt.Errorf("cannot pack snap/snapcraft.yaml: %w", err)
	}
	if dir, err = filepath.Abs(dir); err != nil {
		return err
	}
	if err := os.CopyFS(filepath.Join(dir, "meta/hooks"), os.DirFS("snap/hooks")); err != nil {
		return err
	}
	version, err := build(p.Parts[p.AdoptInfo].OverrideBuild, dir)
	if err != nil {
		return fmt.Errorf("cannot build part %q: %w", p.AdoptInfo, err)
	}
	meta, err := p.snapYAML(version, arch)
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, "meta/snap.yaml"), meta, 0o644)
}

// craftctl stands in for snapcraft's command. It prints the version, while
// everything else that the script prints goes to stderr.
const craftctl = `exec 3>&1 >&2
craftctl() {
	[[ $# == 2 && $1 == set && $2 == version=* ]] || { echo "cannot do: craftctl $*"; return 2; }
	printf %s "${2#version=}" >&3
}
`

// build runs a part's script, and returns the version that it set.
func build(script, dir string) (string, error) {
	cmd := exec.Command("bash", "-euo", "pipefail", "-c", craftctl+script)
	cmd.Env = append(os.Environ(), "CRAFT_PART_INSTALL="+dir)
	cmd.Stderr = os.Stderr
	version, err := cmd.Output()
	return string(version), err
}
