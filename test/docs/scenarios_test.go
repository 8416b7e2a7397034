package docs

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/charmbracelet/x/ansi"
	"github.com/google/go-cmp/cmp"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/cli/render"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/scenario"
)

func scenarios(t *testing.T) []scenario.Scenario {
	t.Helper()
	all, err := scenario.All(".")
	if err != nil {
		t.Fatal(err)
	}
	return all
}

func asking(s scenario.Scenario, snapshot string) []string {
	return slices.Concat(s.Args, []string{"--snapshot", snapshot})
}

// answerOf returns the first line, and the fixes that follow it.
func answerOf(out string) (firstLine string, fixes []string) {
	firstLine, _, _ = strings.Cut(out, "\n")
	for _, match := range regexp.MustCompile(`(?m)^ +Fix: (.*)$`).FindAllStringSubmatch(out, -1) {
		fixes = append(fixes, match[1])
	}
	return firstLine, fixes
}

func hasAll(text string, parts []string) bool {
	return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(text, part) })
}

func fixOf(s scenario.Scenario, fixes []string) (string, bool) {
	i := slices.IndexFunc(fixes, func(fix string) bool { return hasAll(fix, s.Fix) })
	if i < 0 {
		return "", s.Fix[0] == ""
	}
	return fixes[i], true
}

const (
	screenLines = 40
	// longestFirstLine leaves room for long names beyond the 120 characters that a first line aims at.
	longestFirstLine = 160
)

func saidTwice(out string) string {
	for _, sentence := range regexp.MustCompile(`[A-Z](?:[^.\n]|\.\S){30,}\.`).FindAllString(out, -1) {
		if strings.Count(strings.ToLower(out), strings.ToLower(sentence)) > 1 {
			return sentence
		}
	}
	return ""
}

func TestGoldenText(t *testing.T) {
	for name, command := range map[string]string{
		"nodes":    "explain nodes --snapshot examples/fleet.yaml",
		"nodes-by": "explain nodes --by nvidia.com/gpu.product --snapshot examples/fleet.yaml",
		"node":     "explain node l4-2 --snapshot examples/fleet.yaml",
		"triage":   "explain pods -A --snapshot examples/fleet.yaml",
		"chain":    "explain pod train -n ml --snapshot examples/scenarios/19-mount-waits-for-fuse-pod.yaml",
		"workload": "explain leaderworkerset/vllm -n ml --snapshot examples/scenarios/28-groups-without-room.yaml",
		"grouped":  "explain pods -A --snapshot examples/scenarios/19-mount-waits-for-fuse-pod.yaml",
	} {
		t.Run(name, func(t *testing.T) {
			keepCurrent(t, "test/docs/testdata/"+name+".golden", runOn(t, render.Terminal{Width: 80}, strings.Fields(command)...))
		})
	}
}

func TestScenarios(t *testing.T) {
	for _, s := range scenarios(t) {
		t.Run(filepath.Base(s.File), func(t *testing.T) {
			out := run(t, asking(s, s.File)...)
			firstLine, fixes := answerOf(out)
			if _, fixed := fixOf(s, fixes); !fixed || !hasAll(firstLine, s.FirstLine) {
				t.Errorf("want a first line with %q and a fix with %q:\n%s", s.FirstLine, s.Fix, out)
			}

			narrow := runOn(t, render.Terminal{Width: 80}, asking(s, s.File)...)
			for _, line := range strings.Split(narrow, "\n")[1:] {
				if ansi.StringWidth(line) > 80 {
					t.Errorf("too wide for 80 columns: %s", line)
				}
			}
			if strings.Count(narrow, "\n") > screenLines {
				t.Errorf("more than one screen:\n%s", narrow)
			}
			if ansi.StringWidth(firstLine) > longestFirstLine {
				t.Errorf("the first line is too long: %s", firstLine)
			}
			if twice := saidTwice(out); twice != "" {
				t.Errorf("%q is said twice:\n%s", twice, out)
			}

			trimmed := filepath.Join(t.TempDir(), "snapshot.json")
			if err := os.WriteFile(trimmed, []byte(run(t, "snapshot", "-A", "--snapshot", s.File)), 0o600); err != nil {
				t.Fatal(err)
			}
			// Only a snapshot that the command wrote can vouch for an absence.
			if diff := cmp.Diff(strings.ReplaceAll(out, "is not in this snapshot", "does not exist"), run(t, asking(s, trimmed)...)); diff != "" {
				t.Errorf("the declared reads are not enough (-whole +trimmed):\n%s", diff)
			}
		})
	}
}

func TestTheTroubleshootingPageIsCurrent(t *testing.T) {
	const file, marker = "docs/troubleshooting.md", "<!-- make docs writes the rest from examples/scenarios. -->\n"
	page, _, found := strings.Cut(read(t, file), marker)
	if !found {
		t.Fatalf("%s lacks the line %s", file, marker)
	}
	page += marker
	for _, s := range scenarios(t) {
		firstLine, fixes := answerOf(run(t, asking(s, s.File)...))
		page += fmt.Sprintf("\n### %s\n\n`%s` on [%s](../%s)\n\n> %s\n", s.Title, strings.Join(s.Args, " "), filepath.Base(s.File), s.File, firstLine)
		if fix, _ := fixOf(s, fixes); fix != "" {
			page += ">\n> **Fix:** " + fix + "\n"
		}
	}
	keepCurrent(t, file, page)
}
