//go:build unix

package main

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"
)

// command is a run of a program, with the right answer.
type command struct {
	args []string
	exit int
	// lines says how many lines of the output match each regular expression.
	lines map[string]int
}

// usage is what a command takes: the median times and the highest peak of its runs.
type usage struct {
	cpu, wall   time.Duration
	peakMiB     int64
	outputBytes int64
}

// compare runs the commands in turns, so that a busy spell of the machine hits them alike.
func (b *bench) compare(runs int, commands ...command) ([]usage, error) {
	cpu, wall := make([][]time.Duration, len(commands)), make([][]time.Duration, len(commands))
	all := make([]usage, len(commands))
	for range runs {
		for i, c := range commands {
			used, err := b.run(c)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", strings.Join(c.args, " "), err)
			}
			cpu[i], wall[i] = append(cpu[i], used.cpu), append(wall[i], used.wall)
			all[i] = usage{median(cpu[i]), median(wall[i]), max(all[i].peakMiB, used.peakMiB), used.outputBytes}
		}
	}
	return all, nil
}

func median(times []time.Duration) time.Duration {
	sorted := slices.Sorted(slices.Values(times))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// run sends the output to a file. Linux counts this program's own peak towards a child's, so it must stay small.
func (b *bench) run(c command) (usage, error) {
	out, err := os.Create(filepath.Join(b.dir, "output"))
	if err != nil {
		return usage{}, err
	}
	defer func() { _ = out.Close() }()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(b.ctx, c.args[0], c.args[1:]...)
	cmd.Stdout, cmd.Stderr, cmd.Env = out, &stderr, []string{"HOME=" + b.dir, "KUBECONFIG=" + b.kubeconfig()}
	started := time.Now()
	if err := cmd.Run(); err != nil && !errors.As(err, new(*exec.ExitError)) {
		return usage{}, err
	}
	state := cmd.ProcessState
	used := usage{cpu: state.UserTime() + state.SystemTime(), wall: time.Since(started), peakMiB: peakMiB(state)}
	if state.ExitCode() != c.exit {
		return used, fmt.Errorf("%s, want exit status %d\n%s", state, c.exit, &stderr)
	}
	if used.outputBytes, err = out.Seek(0, io.SeekEnd); err != nil {
		return used, err
	}
	return used, checkLines(out.Name(), c.lines)
}

func peakMiB(state *os.ProcessState) int64 {
	peak := int64(state.SysUsage().(*syscall.Rusage).Maxrss) //nolint:unconvert // It has 32 bits on some systems.
	if runtime.GOOS == "darwin" {
		return peak >> 20
	}
	return peak >> 10
}

func checkLines(path string, want map[string]int) error {
	for pattern, count := range want {
		if got, err := countLines(path, regexp.MustCompile(pattern)); err != nil {
			return err
		} else if got != count {
			return fmt.Errorf("wrong answer: %d lines match %q, want %d", got, pattern, count)
		}
	}
	return nil
}

func countLines(path string, pattern *regexp.Regexp) (count int, err error) {
	file, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	defer func() { _ = file.Close() }()
	lines := bufio.NewScanner(file)
	for lines.Scan() {
		if pattern.Match(lines.Bytes()) {
			count++
		}
	}
	return count, lines.Err()
}
