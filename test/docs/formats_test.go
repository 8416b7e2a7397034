package docs

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/cli/render"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

func parse(t *testing.T, text string) any {
	t.Helper()
	value, err := jsonschema.UnmarshalJSON(strings.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	return value
}

// strictSchema closes the published schema, which allows later keys, so that a key without a description fails.
func strictSchema(t *testing.T, file string) *jsonschema.Schema {
	t.Helper()
	var closeObjects func(any)
	closeObjects = func(value any) {
		fields, _ := value.(map[string]any)
		if fields["type"] == "object" && fields["properties"] != nil && fields["additionalProperties"] == nil {
			fields["additionalProperties"] = false
		}
		for _, child := range fields {
			closeObjects(child)
		}
	}
	published, compiler := parse(t, read(t, file)), jsonschema.NewCompiler()
	closeObjects(published)
	if err := compiler.AddResource(file, published); err != nil {
		t.Fatal(err)
	}
	schema, err := compiler.Compile(file)
	if err != nil {
		t.Fatal(err)
	}
	return schema
}

func TestOutputMeetsItsSchema(t *testing.T) {
	report, snapshot := strictSchema(t, "docs/report.schema.json"), strictSchema(t, "docs/snapshot.schema.json")
	commands := map[*jsonschema.Schema][][]string{report: {
		{"diff", "--local", "-f", "examples/fluid/train.yaml", "--assume", "fluid=v1.0.8", "--upgrade", "fluid=main"},
		{"diff", "--local", "-f", "examples/grove/upgrade.yaml", "--assume", "grove=v0.1.0-alpha.8", "--upgrade", "grove=main"},
		{"diff", "-f", "examples/fluid/train.yaml", "--snapshot", scenarios(t)[0].File},
		{"explain", "pod", "train-6d5f7-x2k4p", "--snapshot", "test/docs/testdata/snapshot-1-limited.json"},
		{"explain", "nodes", "--snapshot", "examples/fleet.yaml"},
		{"explain", "pods", "-A", "--snapshot", "examples/fleet.yaml"},
	}}
	for _, s := range scenarios(t) {
		commands[report] = append(commands[report], asking(s, s.File))
		commands[snapshot] = append(commands[snapshot], []string{"snapshot", "-n", "ml", "--snapshot", s.File})
	}
	for _, file := range glob(t, "examples/*/*.yaml") {
		commands[report] = append(commands[report], []string{"check", "--local", "-f", file})
	}
	for schema, all := range commands {
		for _, args := range all {
			if err := schema.Validate(parse(t, run(t, append(args, "-o", "json")...))); err != nil {
				t.Errorf("%v: %v", args, err)
			}
		}
	}
}

// The samples in testdata are what a release wrote. They are never regenerated.

func TestStoredSnapshotsStillOpen(t *testing.T) {
	for file, want := range map[string][]string{
		"snapshot-1.json":         {"no node has both 4 free GPUs and a cache of dataset imagenet", "Fluid v1.0.8", "a100-1 and h100-1"},
		"snapshot-1-limited.json": {"is Pending", "fluid.io/s-ml-imagenet", "forbidden"},
	} {
		if out := run(t, "explain", "pod", "train-6d5f7-x2k4p", "--snapshot", "test/docs/testdata/"+file); !hasAll(out, want) {
			t.Errorf("%s: want %q in:\n%s", file, want, out)
		}
	}
}

func TestStoredReportsStillOpen(t *testing.T) {
	stored := read(t, "test/docs/testdata/report-v1.json")
	if err := strictSchema(t, "docs/report.schema.json").Validate(parse(t, stored)); err != nil {
		t.Error(err)
	}
	var report struct {
		APIVersion string          `json:"apiVersion"`
		Kind       string          `json:"kind"`
		Results    []*rules.Result `json:"results"`
		render.Ending
	}
	if err := json.Unmarshal([]byte(stored), &report); err != nil {
		t.Fatal(err)
	}
	again, err := json.Marshal(report)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(parse(t, stored), parse(t, string(again))); diff != "" {
		t.Errorf("the Go types do not hold the stored report whole:\n%s", diff)
	}
}

func TestReleasedRuleIDsRemain(t *testing.T) {
	entries := ruleEntries(t)
	for id := range strings.FieldsSeq(read(t, "test/docs/testdata/released-rules.txt")) {
		if !slices.ContainsFunc(entries, func(entry render.RuleEntry) bool { return entry.ID == id }) {
			t.Errorf("rule %s was released, and is gone", id)
		}
	}
}
