package hooks

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"
	"time"

	"github.com/hook-sync/hook-sync/internal/hint"
	"github.com/hook-sync/hook-sync/internal/hookfile"
	"github.com/hook-sync/hook-sync/internal/program"
)

// The limits for one call of git.
const (
	gitTimeout = 5 * time.Minute
	maxGitLog  = 256 << 20
)

// blob is a copy of a hook in a repository.
type blob struct{ name, id string }

// addGit adds every committed copy of the hooks in dir, and the renames that
// git sees.
func (h history) addGit(ctx context.Context, dir string) error {
	shallow, err := git(dir, "rev-parse", "--is-shallow-repository").Output(ctx, maxGitLog)
	if err != nil {
		return hint.With(err, "--git needs git and a clone; without them, name older trees with --previous")
	}
	if bytes.HasPrefix(shallow, []byte("true")) {
		return hint.With(errors.New("the clone is shallow, so earlier copies would be missed"), `run "git fetch --unshallow"`)
	}
	// Every option that a user's git config could change is spelled out.
	log, err := git(dir, "-c", "log.diffMerges=separate", "log", "--format=", "--raw", "-z", "--no-abbrev", "--no-show-signature",
		"--no-follow", "--no-color", "--root", "--relative", "--reverse", "--topo-order", "--full-history", "-m", "-M50%", "-l0", "--", ".").Output(ctx, maxGitLog)
	if err != nil {
		return err
	}
	blobs := h.readLog(string(log))
	var ids strings.Builder
	for _, b := range blobs {
		ids.WriteString(b.id + "\n")
	}
	catFile := git(dir, "cat-file", "--batch")
	catFile.In = strings.NewReader(ids.String())
	// The blobs are hashed as they come, so their size does not matter.
	reader, writer := io.Pipe()
	defer reader.Close()
	go func() { writer.CloseWithError(catFile.Run(ctx, writer)) }()
	return h.hashBlobs(blobs, bufio.NewReader(reader))
}

// readLog takes the renames from "git log --raw -z", and returns the blobs.
func (h history) readLog(log string) []blob {
	var blobs []blob
	fields := strings.Split(log, "\x00")
	for i := 0; i+1 < len(fields); i++ {
		// :oldMode newMode oldID newID status, then one path, or two for a rename.
		change := strings.Fields(fields[i])
		if len(change) != 5 || change[0][0] != ':' {
			continue
		}
		i++
		former, name := fields[i], fields[i]
		if change[4][0] == 'R' && i+1 < len(fields) {
			i++
			name = fields[i]
		}
		if !strings.HasPrefix(change[1], "100") || hookfile.CheckPath(name) != nil {
			continue
		}
		blobs = append(blobs, blob{name, change[3]})
		delete(h.renamedTo, name)
		// Git takes short scripts with the same licence header for a rename. So a
		// hook that changed its event, its name and its content counts as a new one.
		related := change[4] == "R100" || path.Dir(former) == path.Dir(name) || path.Base(former) == path.Base(name)
		if former != name && related && hookfile.CheckPath(former) == nil {
			h.renamedTo[former] = name
		}
	}
	return blobs
}

func (h history) hashBlobs(blobs []blob, batch *bufio.Reader) error {
	for _, b := range blobs {
		var id string
		var size int64
		if _, err := fmt.Fscanf(batch, "%s blob %d\n", &id, &size); err != nil {
			return fmt.Errorf("git has no object %s for %q: %w", b.id, b.name, err)
		}
		hash := sha256.New()
		if _, err := io.CopyN(hash, batch, size); err != nil {
			return err
		}
		if _, err := batch.Discard(1); err != nil {
			return err
		}
		h.sums[b.name] = append(h.sums[b.name], Sum(hash.Sum(nil)))
	}
	return nil
}

func git(dir string, args ...string) program.Program {
	return program.Program{Name: "git", Args: args, Dir: dir, Timeout: gitTimeout}
}
