// Package faults runs small inputs that once got a wrong answer through the command line.
//
// A file in testdata has a script, and then the files that it reads, each after a line "-- NAME --".
//
//	run: ARGS          runs the plugin without a kubeconfig; the lines after it check this run
//	exit: 0 1          the exit code is one of these
//	has: RE            standard output and error together match, in any letter case
//	lacks: RE          they do not match
//	first: RE          the first line of standard output matches
//	first-lacks: RE    it does not match
package faults

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/cli"
)

func TestFaults(t *testing.T) {
	files, err := filepath.Glob("testdata/*/*.txt")
	if err != nil || len(files) == 0 {
		t.Fatalf("no inputs: %v", err)
	}
	t.Setenv("KUBECONFIG", os.DevNull)
	t.Setenv("COLUMNS", "")
	for _, file := range files {
		name := strings.TrimSuffix(strings.TrimPrefix(filepath.ToSlash(file), "testdata/"), ".txt")
		t.Run(name, func(t *testing.T) { runScript(t, file) })
	}
}

func runScript(t *testing.T, file string) {
	archive, err := txtar.ParseFile(file)
	if err != nil {
		t.Fatal(err)
	}
	folder := t.TempDir()
	if err := txtar.Write(archive, folder); err != nil {
		t.Fatal(err)
	}
	t.Chdir(folder)
	var last *answer
	checks := 0
	for line := range strings.SplitSeq(string(archive.Comment), "\n") {
		verb, value, _ := strings.Cut(line, ": ")
		switch {
		case strings.TrimSpace(line) == "" || strings.HasPrefix(line, "#"):
		case verb == "run":
			last = run(t, value)
		case last == nil:
			t.Fatalf("%q stands before any run", line)
		default:
			checks++
			if !last.holds(t, verb, value) {
				t.Errorf("%s\nfails after: %s\nexit code %d\n%s%s", line, last.args, last.code, last.stdout, last.stderr)
			}
		}
	}
	if checks == 0 {
		t.Error("the script checks nothing")
	}
}

type answer struct {
	args, stdout, stderr string
	code                 int
}

func run(t *testing.T, args string) *answer {
	streams, _, stdout, stderr := genericiooptions.NewTestIOStreams()
	code := cli.Main(t.Context(), "", strings.Fields(args), streams)
	return &answer{args: args, stdout: stdout.String(), stderr: stderr.String(), code: code}
}

func (a *answer) holds(t *testing.T, verb, value string) bool {
	text := a.stdout + a.stderr
	switch verb {
	case "exit":
		return slices.Contains(strings.Fields(value), strconv.Itoa(a.code))
	case "first", "first-lacks":
		text, _, _ = strings.Cut(a.stdout, "\n")
	case "has", "lacks":
	default:
		t.Fatalf("there is no check %q", verb)
	}
	pattern, err := regexp.Compile("(?im)" + value)
	if err != nil {
		t.Fatal(err)
	}
	return pattern.MatchString(text) != strings.HasSuffix(verb, "lacks")
}
