package cli_test

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/cli"
)

const program = "kubectl-gpupolicy"

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){program: func() {
		streams := genericiooptions.IOStreams{In: os.Stdin, Out: os.Stdout, ErrOut: os.Stderr}
		os.Exit(cli.Main(context.Background(), os.Getenv("STAMPED_VERSION"), os.Args[1:], streams))
	}})
}

// TestScripts runs one user story for each file in testdata. A script starts with no
// kubeconfig, and with the repository's examples in its working directory.
func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			env.Setenv("HOME", env.WorkDir)
			return os.CopyFS(filepath.Join(env.WorkDir, "examples"), os.DirFS("../../examples"))
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits":    positive(exits),
			"decode":   positive(decode),
			"inert":    positive(inert),
			"hides":    positive(hides),
			"cpquoted": positive(copyToQuotedName),
			"examples": positive(runExamples),
		},
	})
}

func positive(command func(*testscript.TestScript, []string)) func(*testscript.TestScript, bool, []string) {
	return func(ts *testscript.TestScript, negated bool, args []string) {
		if negated {
			ts.Fatalf("this command cannot be negated")
		}
		command(ts, args)
	}
}

func run(ts *testscript.TestScript, args []string) int {
	err := ts.Exec(program, args...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return exit.ExitCode()
	}
	ts.Check(err)
	return 0
}

// exits CODE ARG... runs the plugin, and wants exactly that exit code and no stack trace.
func exits(ts *testscript.TestScript, args []string) {
	if code := strconv.Itoa(run(ts, args[1:])); code != args[0] {
		ts.Fatalf("exit code %s, want %s", code, args[0])
	}
	hides(ts, []string{"goroutine "})
}

// hides TEXT... wants none of the texts in either stream.
func hides(ts *testscript.TestScript, texts []string) {
	for _, text := range texts {
		if strings.Contains(ts.ReadFile("stdout")+ts.ReadFile("stderr"), text) {
			ts.Fatalf("the output shows %q", text)
		}
	}
}

var acting = regexp.MustCompile(`(?m)[\x00-\x09\x0b-\x1f\x7f-\x{9f}\x{202e}\x{2028}]|##\[|^\s*::`)

// inert [STREAM...] wants nothing in the streams, both by default, that a terminal or a workflow runner acts on.
func inert(ts *testscript.TestScript, streams []string) {
	if len(streams) == 0 {
		streams = []string{"stdout", "stderr"}
	}
	for _, stream := range streams {
		if found := acting.FindString(ts.ReadFile(stream)); found != "" {
			ts.Fatalf("%s holds %q", stream, found)
		}
	}
}

// cpquoted FILE NAME copies a file to a name that is written as a Go string.
func copyToQuotedName(ts *testscript.TestScript, args []string) {
	name, err := strconv.Unquote(args[1])
	ts.Check(err)
	ts.Check(os.WriteFile(ts.MkAbs(name), []byte(ts.ReadFile(args[0])), 0o600))
}

var (
	listedCommand = regexp.MustCompile(`(?m)^  ([a-z]+)   `)
	example       = regexp.MustCompile(`(?m)^  (?:source <\()?kubectl gpupolicy ([^|)\n]*)`)
)

// examples runs every example in the help of every command, but those that take a snapshot of a live cluster.
func runExamples(ts *testscript.TestScript, _ []string) {
	exits(ts, []string{"0", "--help"})
	commands := listedCommand.FindAllStringSubmatch(ts.ReadFile("stdout"), -1)
	if len(commands) == 0 {
		ts.Fatalf("the help lists no command")
	}
	for _, command := range commands {
		exits(ts, []string{"0", command[1], "--help"})
		hides(ts, []string{program})
		_, section, _ := strings.Cut(ts.ReadFile("stdout"), "\nExamples:\n")
		section, _, _ = strings.Cut(section, "\nUsage:\n")
		ran := 0
		for _, line := range example.FindAllStringSubmatch(section, -1) {
			if command[1] == "snapshot" && !strings.Contains(line[1], "--snapshot") {
				continue
			}
			code := run(ts, strings.Fields(line[1]))
			if ran++; code > 1 || ts.ReadFile("stdout") == "" {
				ts.Fatalf("%s: exit code %d, or no output", line[0], code)
			}
		}
		if ran == 0 {
			ts.Fatalf("%s has no example that runs without a cluster", command[1])
		}
	}
}
