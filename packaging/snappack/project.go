package main

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"

	"gopkg.in/yaml.v3"
)

// project is the part of snapcraft's format that we honour. Any other key is
// refused, so that the two ways to pack cannot drift apart unnoticed.
type project struct {
	Metadata  metadata             `yaml:",inline"`
	AdoptInfo string               `yaml:"adopt-info"`
	Platforms map[string]*struct{} `yaml:"platforms"`
	Parts     map[string]part      `yaml:"parts"`
}

// metadata is what snapcraft.yaml and snap.yaml spell alike.
type metadata struct {
	Name        string         `yaml:"name"`
	Title       string         `yaml:"title"`
	Summary     string         `yaml:"summary"`
	Description string         `yaml:"description"`
	Base        string         `yaml:"base"`
	Grade       string         `yaml:"grade"`
	Confinement string         `yaml:"confinement"`
	Apps        map[string]app `yaml:"apps"`
}

type app struct {
	Command          string `yaml:"command"`
	Completer        string `yaml:"completer,omitempty"`
	Daemon           string `yaml:"daemon,omitempty"`
	RestartCondition string `yaml:"restart-condition,omitempty"`
	RestartDelay     string `yaml:"restart-delay,omitempty"`
}

type part struct {
	Plugin        string `yaml:"plugin"`
	Source        string `yaml:"source"`
	OverrideBuild string `yaml:"override-build"`
	// Without snapcraft, the build's tools are the host's.
	BuildSnaps    []string `yaml:"build-snaps"`
	BuildPackages []string `yaml:"build-packages"`
}

func parseProject(data []byte) (project, error) {
	var p project
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	decoder.KnownFields(true)
	if err := decoder.Decode(&p); err != nil {
		return p, err
	}
	if only := p.Parts[p.AdoptInfo]; len(p.Parts) != 1 || only.Plugin != "nil" || only.Source != "." {
		return p, errors.New(`it must have one part, named by adopt-info, with "plugin: nil" and "source: ."`)
	}
	return p, nil
}

func (p project) snapYAML(version, arch string) ([]byte, error) {
	if _, listed := p.Platforms[arch]; !listed {
		return nil, fmt.Errorf("%q is not among the platforms", arch)
	}
	if valid, _ := regexp.MatchString(`^[a-zA-Z0-9]([a-zA-Z0-9:.+~-]{0,30}[a-zA-Z0-9+~])?$`, version); !valid {
		return nil, fmt.Errorf("snapd would refuse the version %q: it takes up to 32 letters, digits and \":.+~-\"", version)
	}
	return yaml.Marshal(struct {
		Metadata      metadata `yaml:",inline"`
		Version       string   `yaml:"version"`
		Architectures []string `yaml:"architectures"`
	}{p.Metadata, version, []string{arch}})
}
