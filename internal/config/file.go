package config

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/hook-sync/hook-sync/internal/files"
	"github.com/hook-sync/hook-sync/internal/hint"
	"github.com/hook-sync/hook-sync/internal/strictyaml"
)

const maxConfigSize = 1 << 20

// Config is the config file, with defaults for the keys that it leaves out.
type Config struct {
	Schema      int     `yaml:"schema"`
	Kubeconfig  string  `yaml:"kubeconfig"`
	Node        string  `yaml:"node"`
	MetricsFile string  `yaml:"metricsFile"`
	Sync        Sync    `yaml:"sync"`
	Restart     Restart `yaml:"restart"`
	Publish     Publish `yaml:"publish"`
}

// Sync holds the settings of the file sync.
type Sync struct {
	Merge bool `yaml:"merge"`
	// RestoreEdits is nil unless it is set. See Settings.RestoresEdits.
	RestoreEdits *bool `yaml:"restoreEdits"`
}

// Restart holds the settings of the pod restart.
type Restart struct {
	Enabled     bool          `yaml:"enabled"`
	HostPaths   []string      `yaml:"hostPaths"`
	Stale       bool          `yaml:"stale"`
	Cordon      bool          `yaml:"cordon"`
	Concurrency int           `yaml:"concurrency"`
	Timeout     time.Duration `yaml:"timeout"`
}

// Publish holds the settings of the report on the Node.
type Publish struct {
	Enabled bool `yaml:"enabled"`
}

// DefaultConfig returns what an empty config file means.
func DefaultConfig() Config {
	return Config{
		Schema:  1,
		Restart: Restart{Enabled: true, Concurrency: 16, Timeout: 90 * time.Second},
		Publish: Publish{Enabled: true},
	}
}

// ParseConfig decodes and checks a config file's content.
func ParseConfig(data []byte) (Config, error) {
	config := DefaultConfig()
	if err := strictyaml.Decode(data, &config); err != nil {
		return Config{}, err
	}
	return config, config.check()
}

func (c Config) check() error {
	switch {
	case c.Schema != 1:
		return fmt.Errorf("it has schema %d; this release knows 1", c.Schema)
	case c.Restart.Concurrency < 1:
		return fmt.Errorf("restart.concurrency must be 1 or more, not %d", c.Restart.Concurrency)
	case c.Restart.Timeout <= 0:
		return fmt.Errorf("restart.timeout must be more than 0, not %s", c.Restart.Timeout)
	}
	return checkHostPaths("restart.hostPaths", c.Restart.HostPaths)
}

func checkHostPaths(source string, paths []string) error {
	for _, p := range paths {
		if !filepath.IsAbs(p) {
			return fmt.Errorf("%s takes absolute paths, not %q", source, p)
		}
	}
	return nil
}

// readConfig reads the file. Only a file that was asked for has to exist.
func readConfig(file string, required bool) (Config, error) {
	data, err := files.ReadPath(file, maxConfigSize)
	if errors.Is(err, fs.ErrNotExist) && !required || file == os.DevNull {
		return DefaultConfig(), nil
	}
	var config Config
	if err == nil {
		config, err = ParseConfig(data)
	}
	if err != nil {
		return Config{}, hint.With(fmt.Errorf("cannot use config %q: %w", file, files.Cause(err)),
			"fix the file, or name another with --config")
	}
	// A relative path in the file must not depend on who runs us, and where.
	for _, p := range []*string{&config.Kubeconfig, &config.MetricsFile} {
		if *p != "" && !filepath.IsAbs(*p) {
			*p = filepath.Join(filepath.Dir(file), *p)
		}
	}
	return config, nil
}
