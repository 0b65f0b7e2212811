package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// contestant is one tool's way to do a piece of work.
type contestant struct {
	name string
	// command prepares the i-th turn, which is not timed, and returns what is.
	command func(i int) []string
	// verify, if set, checks that the i-th turn did the work.
	verify func(i int)
	// beside, if set, loads the machine just before each turn.
	beside func()
}

// figures are means, but for the memory, which has a turn of its own.
type figures struct {
	wall, cpu time.Duration
	mib       float64
}

func (f figures) times(o figures) float64 { return float64(f.wall) / float64(o.wall) }

func (b *bench) command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(b.ctx, args[0], args[1:]...)
	cmd.Dir = b.dir
	cmd.Env = []string{"PATH=" + os.Getenv("PATH") + ":/usr/sbin:/sbin", "HOME=" + b.dir}
	return cmd
}

func (b *bench) run(args ...string) (wall, cpu time.Duration) {
	log := must(os.Create(filepath.Join(b.dir, "log")))
	defer log.Close()
	cmd := b.command(args...)
	cmd.Stderr = log
	start := time.Now()
	if err := cmd.Run(); err != nil {
		check(fmt.Errorf("%.200s: %w\n%s", strings.Join(args, " "), err, must(os.ReadFile(log.Name()))))
	}
	return time.Since(start), cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
}

// race gives the contestants their turns by rotation, so that whatever else the
// machine does falls on all alike. The first warm turns are not counted.
func (b *bench) race(work string, warm, turns int, contestants ...contestant) []figures {
	walls, cpus := make([][]time.Duration, len(contestants)), make([][]time.Duration, len(contestants))
	results := make([]figures, len(contestants))
	for i := range warm + turns + 1 {
		for j := range contestants {
			j = (j + i) % len(contestants)
			args := contestants[j].command(i)
			syscall.Sync() // so that no one pays for another's writes
			if contestants[j].beside != nil {
				contestants[j].beside()
			}
			if i == warm+turns {
				results[j].mib = b.peak(args)
			} else if wall, cpu := b.run(args...); i >= warm {
				walls[j], cpus[j] = append(walls[j], wall), append(cpus[j], cpu)
			}
			if verify := contestants[j].verify; verify != nil {
				verify(i)
			}
		}
	}
	var rows []string
	for j, c := range contestants {
		r := &results[j]
		r.wall, r.cpu = mean(walls[j]), mean(cpus[j])
		rows = append(rows, fmt.Sprintf("  %s\t%.1f ms\t%.1f ms\t%.1f MiB\t%.2f", c.name, r.wall.Seconds()*1e3, r.cpu.Seconds()*1e3, r.mib, r.times(results[0])))
	}
	table(work+"\ttime\tCPU\tmemory\tratio", rows)
	return results
}

// mean counts the one turn in ten that prunes the history, as a median would not.
func mean(all []time.Duration) (sum time.Duration) {
	for _, d := range all {
		sum += d
	}
	return sum / time.Duration(len(all))
}

// peak goes by way of time(1), since Linux counts a parent's peak as its child's.
func (b *bench) peak(args []string) float64 {
	file := filepath.Join(b.dir, "peak")
	b.run(append([]string{"time", "--format", "%M", "--output", file}, args...)...)
	return must(strconv.ParseFloat(strings.TrimSpace(string(must(os.ReadFile(file)))), 64)) / 1024
}

// effects counts a command's system calls that change a file, and those that
// open a socket. An open that may create counts only if the file is new.
func (b *bench) effects(args ...string) (writes, sockets int) {
	file, before := filepath.Join(b.dir, "trace"), map[string]bool{}
	check(filepath.WalkDir(b.dir, func(name string, _ os.DirEntry, err error) error {
		before[name] = true
		return err
	}))
	b.run(append([]string{"strace", "--follow-forks", "--output", file, "--trace", "%file,%network,%desc,sync"}, args...)...)
	changes := regexp.MustCompile(`^\d+ +(mkdir|rename|unlink|rmdir|link|symlink|f?chmod|[fl]?chown|utime|f?truncate|f?(data)?sync|[fl]?setxattr)|open.*(O_WRONLY|O_RDWR|O_TRUNC)`)
	creates := regexp.MustCompile(`"([^"]*)", [A-Z_|]*O_CREAT`)
	for line := range strings.Lines(string(must(os.ReadFile(file)))) {
		if created := creates.FindStringSubmatch(line); changes.MatchString(line) || created != nil && !before[created[1]] {
			writes++
		} else if strings.Contains(line, " socket(") {
			sockets++
		}
	}
	return writes, sockets
}
