// Package conformance holds the engine to answers that were recorded from the real systems.
package conformance

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/source"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/explain"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/manifest"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

type recordedCase struct {
	Name    string           `json:"name"`
	Flags   []string         `json:"flags"`
	Context []map[string]any `json:"context"`
	Old     map[string]any   `json:"old"`
	Object  map[string]any   `json:"object"`
	Expect  expectation      `json:"expect"`
}

type expectation struct {
	Verdict rules.Verdict  `json:"verdict"`
	Fields  []string       `json:"fields"`
	Mutated map[string]any `json:"mutated"`
	Derived []struct {
		Kind   string         `json:"kind"`
		Name   string         `json:"name"`
		Values map[string]any `json:"values"`
	} `json:"derived"`
	None     []string       `json:"none"`
	Feasible *[]string      `json:"feasible"`
	Queue    map[string]any `json:"queue"`
	Report   map[string]any `json:"report"`
}

func recordedCases(t testing.TB) (cases []recordedCase) {
	t.Helper()
	files, err := filepath.Glob("testdata/*.jsonl")
	if err != nil || len(files) == 0 {
		t.Fatalf("no cases: %v", err)
	}
	for _, file := range files {
		content, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		for line := range bytes.Lines(content) {
			var recorded recordedCase
			if err := json.Unmarshal(line, &recorded); err != nil {
				t.Fatalf("%s: %v", file, err)
			}
			cases = append(cases, recorded)
		}
	}
	return cases
}

// eachCase runs a subtest for each case, named system/release/what-it-shows.
func eachCase(t *testing.T, check func(*testing.T, recordedCase)) {
	t.Helper()
	for _, recorded := range recordedCases(t) {
		t.Run(recorded.Name, func(t *testing.T) { check(t, recorded) })
	}
}

func (c recordedCase) snapshot(t testing.TB) *source.Snapshot {
	t.Helper()
	items := append([]map[string]any{}, c.Context...)
	if c.Old != nil {
		items = append(items, c.Old)
	}
	list, err := json.Marshal(map[string]any{"apiVersion": "v1", "kind": "List", "items": items})
	if err != nil {
		t.Fatal(err)
	}
	snapshot, err := source.ReadSnapshot("cluster.json", bytes.NewReader(list))
	if err != nil {
		t.Fatal(err)
	}
	return snapshot
}

func (c recordedCase) evaluate(t testing.TB, object map[string]any, source cluster.Source) *rules.Result {
	t.Helper()
	options := explain.Options{Source: source, Replace: true, Assume: map[string]string{}}
	for _, flag := range c.Flags {
		if component, release, ok := strings.Cut(flag, "="); ok {
			options.Assume[component] = release
		}
	}
	engine, err := explain.New(options, &manifest.Object{Unstructured: &unstructured.Unstructured{Object: object}})
	if err != nil {
		t.Fatal(err)
	}
	for result := range engine.Results() {
		return result
	}
	t.Fatal("no result")
	return nil
}
