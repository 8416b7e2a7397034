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
			if wide := runOn(t, render.Terminal{Width: pageWidth}, asking(s, s.File)...); strings.Count(wide, "\n") > 39 {
				t.Errorf("more than one screen:\n%s", wide)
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
