package docs

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/cli/render"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/workloads"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/explain"
)

func TestTheTableOfKindsIsCurrent(t *testing.T) {
	const file, opening, closing = "docs/kinds.md", "<!-- make docs writes this table from the code. -->\n", "\n## "
	before, rest, found := strings.Cut(read(t, file), opening)
	_, after, ends := strings.Cut(rest, closing)
	if !found || !ends {
		t.Fatalf("%s lacks the line %sor a heading after it", file, opening)
	}
	table := "\n| kind | API group | makes | also reads | held to |\n|---|---|---|---|---|\n"
	for _, kind := range explain.Workloads() {
		table += rowOf(kind)
	}
	keepCurrent(t, file, before+opening+table+closing+after)
}

func rowOf(kind workloads.Kind) string {
	var children, sources []string
	for _, child := range kind.Children {
		children = append(children, child.Kind)
	}
	for _, source := range kind.Sources {
		sources = append(sources, strings.TrimSpace(source.Kind.Kind+" "+source.Name))
	}
	evidence := "a reading of upstream"
	if kind.Recorded {
		evidence = "recorded answers"
	}
	return fmt.Sprintf("| %s | `%s` | %s | %s | %s |\n", kind.Kind, cmp.Or(kind.Group, "core"), cmp.Or(phrase.Or(children), "pods"), strings.Join(slices.Compact(sources), ", "), evidence)
}

func TestALeaderWorkerSetWithTwoCausesFitsAScreen(t *testing.T) {
	const template = `{spec: {containers: [{name: main, image: i, resources: {limits: {nvidia.com/gpu: %d}}}]}}`
	file := filepath.Join(t.TempDir(), "set.yaml")
	set := fmt.Sprintf("{apiVersion: leaderworkerset.x-k8s.io/v1, kind: LeaderWorkerSet, metadata: {name: big, namespace: ml}, "+
		"spec: {replicas: 2, leaderWorkerTemplate: {size: 3, leaderTemplate: "+template+", workerTemplate: "+template+"}}}", 16, 8)
	if err := os.WriteFile(file, []byte(set), 0o600); err != nil {
		t.Fatal(err)
	}
	out := runOn(t, render.Terminal{Width: 80}, "explain", "-f", file, "--snapshot", "examples/fleet.yaml")
	out = strings.ReplaceAll(out, file, "set.yaml")
	if !hasAll(out, []string{"placement/no-node", "placement/busy"}) || strings.Count(out, "\n") > screenLines || saidTwice(out) != "" {
		t.Errorf("want both causes, once each, on one screen:\n%s", out)
	}
}
