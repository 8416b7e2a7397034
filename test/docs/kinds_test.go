package docs

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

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
	return fmt.Sprintf("| %s | `%s` | %s | %s | %s |\n", kind.Kind, kind.Group, cmp.Or(phrase.Or(children), "pods"), strings.Join(slices.Compact(sources), ", "), evidence)
}
