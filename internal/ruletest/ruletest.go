// Package ruletest runs the engine on YAML for the tests of rules.
package ruletest

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/source"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/explain"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/manifest"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// EmptyCluster is a snapshot in which nothing exists.
const EmptyCluster = "{apiVersion: v1, kind: List, items: []}"

// Case is what a user would pass on the command line.
type Case struct {
	// Input holds the files. The result is that of the first object.
	Input string
	// Cluster is a snapshot, as YAML documents. If it is empty, the run is --local.
	Cluster string
	// Assume is as on the command line: "fluid=v1.0.8 kueue=none".
	Assume  string
	Replace bool
	Deny    []string
	// Verbatim leaves Input and Cluster as they are. Otherwise they get the boilerplate that the API server demands, such as images.
	Verbatim bool
}

// Join makes one stream of YAML documents.
func Join(documents ...string) string { return strings.Join(documents, "\n---\n") }

// Objects reads YAML that has to be well-formed.
func Objects(t testing.TB, text string) []*manifest.Object {
	t.Helper()
	objects, faults := manifest.Read("input.yaml", strings.NewReader(text))
	if len(faults) > 0 {
		t.Fatal(faults[0])
	}
	return objects
}

func (c Case) inputs(t testing.TB) []*manifest.Object {
	t.Helper()
	objects := Objects(t, c.Input)
	for _, object := range objects {
		if !c.Verbatim {
			addBoilerplate(object.Unstructured)
		}
	}
	return objects
}

func (c Case) cluster(t testing.TB) string {
	t.Helper()
	objects, faults := manifest.Read("cluster.yaml", strings.NewReader(c.Cluster))
	// A List's own metadata, and a fault that the test is about, would be lost.
	if c.Verbatim || len(faults) > 0 || len(objects) == 0 || strings.Contains(c.Cluster, "gpupolicy/snapshot-format") {
		return c.Cluster
	}
	var documents []string
	for _, object := range objects {
		addBoilerplate(object.Unstructured)
		encoded, err := object.MarshalJSON()
		if err != nil {
			t.Fatal(err)
		}
		documents = append(documents, string(encoded))
	}
	return Join(documents...)
}

func (c Case) options(t testing.TB) explain.Options {
	t.Helper()
	options := explain.Options{Assume: map[string]string{}, Replace: c.Replace, Deny: c.Deny}
	for assumption := range strings.FieldsSeq(c.Assume) {
		component, release, _ := strings.Cut(assumption, "=")
		options.Assume[component] = release
	}
	if c.Cluster != "" {
		snapshot, err := source.ReadSnapshot("cluster.yaml", strings.NewReader(c.cluster(t)))
		if err != nil {
			t.Fatal(err)
		}
		options.Source = snapshot
	}
	return options
}

func newEngine(t testing.TB, options explain.Options, inputs []*manifest.Object) *explain.Engine {
	t.Helper()
	engine, err := explain.New(options, inputs...)
	if err != nil {
		t.Fatal(err)
	}
	return engine
}

// Engine returns the engine for the case.
func (c Case) Engine(t testing.TB) *explain.Engine {
	t.Helper()
	return newEngine(t, c.options(t), c.inputs(t))
}

// Run returns the result of the first input.
func (c Case) Run(t testing.TB) *rules.Result {
	t.Helper()
	return c.first(t, c.Engine(t))
}

// Fixed returns the result of the first input once the edits of its decisions are made.
func (c Case) Fixed(t testing.TB) *rules.Result {
	t.Helper()
	inputs := c.inputs(t)
	fixed := rules.Apply(inputs[0].Unstructured, c.Run(t).Edits(rules.Note)...)
	inputs[0] = &manifest.Object{Unstructured: fixed}
	return c.first(t, newEngine(t, c.options(t), inputs))
}

// Stored explains the first object of Cluster.
func (c Case) Stored(t testing.TB) *rules.Result {
	t.Helper()
	return c.checked(t, c.Engine(t).Explain(Objects(t, c.cluster(t))[0].Unstructured))
}

func (c Case) first(t testing.TB, engine *explain.Engine) *rules.Result {
	t.Helper()
	for result := range engine.Results() {
		return c.checked(t, result)
	}
	t.Fatal("the case has no input")
	return nil
}

func (c Case) checked(t testing.TB, result *rules.Result) *rules.Result {
	t.Helper()
	for _, fault := range Faults(result, c.Deny...) {
		t.Error(fault)
	}
	return result
}

// Faults takes the rules of --deny, and returns what must hold of no result: a rule that panicked, a finding without a fix, a mild rule that denies or blocks.
func Faults(result *rules.Result, denied ...string) (faults []string) {
	for each := range result.All() {
		for _, decision := range each.Decisions {
			if decision.Summary == "" || strings.HasPrefix(decision.Summary, "Internal error") || strings.Contains(decision.Summary, "%!") {
				faults = append(faults, decision.Rule+": bad summary: "+decision.Summary)
			}
			if decision.Outcome.Severity() >= rules.Block.Severity() && IsMild(decision.Rule) && !slices.Contains(denied, decision.Rule) {
				faults = append(faults, decision.Rule+": listed as mild: "+decision.Summary)
			}
			if decision.Outcome.IsFinding() && decision.Fix == "" {
				faults = append(faults, decision.Rule+": no fix: "+decision.Summary)
			}
		}
	}
	return faults
}

// Expect compares all findings, on derived objects too, with lines of the form "outcome rule field".
// Mutations and notes are not findings.
func Expect(t testing.TB, result *rules.Result, want ...string) {
	t.Helper()
	var got, summaries []string
	for each := range result.All() {
		for _, d := range each.Decisions {
			if d.Outcome.IsFinding() {
				got = append(got, strings.TrimSpace(string(d.Outcome)+" "+d.Rule+" "+d.Field))
				summaries = append(summaries, d.Summary)
			}
		}
	}
	if diff := cmp.Diff(want, got); diff != "" && len(want)+len(got) > 0 {
		t.Errorf("findings (-want +got):\n%s%s", diff, strings.Join(summaries, "\n"))
	}
}

// Decision returns the first decision of a rule, on a derived object too, and fails if there is none.
func Decision(t testing.TB, result *rules.Result, rule string) rules.Decision {
	t.Helper()
	for each := range result.All() {
		for _, decision := range each.Decisions {
			if decision.Rule == rule {
				return decision
			}
		}
	}
	t.Fatalf("no decision of %s in: %s", rule, result.Summary)
	return rules.Decision{}
}
