// Package docs keeps the manual true: it runs what the pages quote, and regenerates what is made from the rules.
package docs

import (
	"bytes"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/cli"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/cli/render"
)

var update = flag.Bool("update", false, "rewrite the generated files")

const pageWidth = 100

func TestMain(m *testing.M) {
	for _, err := range []error{os.Chdir("../.."), os.Setenv("KUBECONFIG", os.DevNull), os.Unsetenv("KUBECTL_EXTERNAL_DIFF")} {
		if err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
	}
	os.Exit(m.Run())
}

type screen struct {
	bytes.Buffer
	terminal render.Terminal
}

func (s *screen) Terminal() render.Terminal { return s.terminal }

// runOn returns what a command line writes to standard output.
func runOn(t *testing.T, terminal render.Terminal, args ...string) string {
	t.Helper()
	out, errOut := &screen{terminal: terminal}, &screen{}
	cli.Main(t.Context(), "test", args, genericiooptions.IOStreams{In: &bytes.Buffer{}, Out: out, ErrOut: errOut})
	if strings.Contains(errOut.String(), "error: ") {
		t.Errorf("%v: %s", args, errOut)
	}
	return out.String()
}

func run(t *testing.T, args ...string) string {
	t.Helper()
	return runOn(t, render.Terminal{}, args...)
}

func read(t *testing.T, file string) string {
	t.Helper()
	content, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func glob(t *testing.T, pattern string) []string {
	t.Helper()
	files, err := filepath.Glob(pattern)
	if err != nil || len(files) == 0 {
		t.Fatalf("nothing matches %s", pattern)
	}
	return files
}

func keepCurrent(t *testing.T, file, want string) {
	t.Helper()
	if *update {
		if err := os.WriteFile(file, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if diff := cmp.Diff(read(t, file), want); diff != "" {
		t.Errorf("%s is stale; run make docs (-file +current):\n%s", file, diff)
	}
}

func pages(t *testing.T) []string { return append(glob(t, "docs/*.md"), "README.md") }

var quotedCommand = regexp.MustCompile("(?s)```console\n\\$ kubectl gpupolicy ([^\n]*)\n.*?```")

func TestQuotedOutputIsTrue(t *testing.T) {
	quotes := 0
	for _, page := range pages(t) {
		keepCurrent(t, page, quotedCommand.ReplaceAllStringFunc(read(t, page), func(block string) string {
			quotes++
			line := quotedCommand.FindStringSubmatch(block)[1]
			out := runOn(t, render.Terminal{Width: pageWidth}, strings.Fields(line)...)
			if strings.HasSuffix(block, "\n…\n```") {
				out = affinityPart(t, out)
			}
			return "```console\n$ kubectl gpupolicy " + line + "\n" + out + "```"
		}))
	}
	if quotes == 0 {
		t.Error("no page quotes any output")
	}
}

// affinityPart cuts a diff down to its first line, the hunk of the affinity, and the formulas.
func affinityPart(t *testing.T, out string) string {
	t.Helper()
	parts := regexp.MustCompile(`(?s)^([^\n]*\n).*?\n@@[^\n]*\n( +operator: In\n.*?\n\+[^\n]*"true"\n).*?\n\n(  Before.*?\n)\n`).FindStringSubmatch(out)
	if parts == nil {
		t.Fatalf("no affinity in:\n%s", out)
	}
	return strings.Join(parts[1:], "…\n") + "…\n"
}

func TestLinksLeadSomewhere(t *testing.T) {
	link := regexp.MustCompile(`\]\(([^):#]+)(#[^)]*)?\)`)
	for _, page := range pages(t) {
		for _, match := range link.FindAllStringSubmatch(read(t, page), -1) {
			if _, err := os.Stat(filepath.Join(filepath.Dir(page), match[1])); err != nil {
				t.Errorf("%s links to %s, which does not exist", page, match[1])
			}
		}
	}
	for _, page := range glob(t, "docs/*.md") {
		if !strings.Contains(read(t, "README.md"), "("+page+")") {
			t.Errorf("the README does not list %s", page)
		}
	}
}

func TestTheCommandsInExamplesRun(t *testing.T) {
	command := regexp.MustCompile(`(?m)^#.*kubectl gpupolicy (.*)$`)
	for _, file := range glob(t, "examples/*/*.yaml") {
		commands := command.FindAllStringSubmatch(read(t, file), -1)
		if len(commands) == 0 && !strings.Contains(file, "scenarios") {
			t.Errorf("%s does not say what to run", file)
		}
		for _, match := range commands {
			if out := run(t, strings.Fields(match[1])...); out == "" {
				t.Errorf("%s: %s prints nothing", file, match[1])
			}
		}
	}
}
