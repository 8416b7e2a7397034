package conformance

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/ruletest"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

func TestRecordedAnswers(t *testing.T) {
	eachCase(t, func(t *testing.T, c recordedCase) {
		submitted := runtime.DeepCopyJSON(c.Object)
		c.Expect.check(t, c.evaluate(t, submitted, c.snapshot(t)))
		if diff := cmp.Diff(c.Object, submitted); diff != "" {
			t.Errorf("a rule changed its input in place:\n%s", diff)
		}
	})
}

// TestEditsMendDenials holds each fix that is a change to the object to its word.
func TestEditsMendDenials(t *testing.T) {
	eachCase(t, func(t *testing.T, c recordedCase) {
		object := &unstructured.Unstructured{Object: c.Object}
		// A fault can hide those of a later step.
		for range 3 {
			result := c.evaluate(t, object.Object, c.snapshot(t))
			for _, decision := range slices.Backward(result.Decisions) {
				if decision.Outcome == rules.Deny {
					if decision.Edits == nil {
						return
					}
					object = rules.Apply(object, decision.Edits...)
				}
			}
		}
		if result := c.evaluate(t, object.Object, c.snapshot(t)); result.Verdict == rules.Denied {
			t.Errorf("after its fixes: %s", result.Summary)
		}
	})
}

func (e expectation) check(t *testing.T, result *rules.Result) {
	t.Helper()
	for _, fault := range ruletest.Faults(result) {
		t.Error(fault)
	}
	if result.Verdict != e.Verdict {
		t.Fatalf("verdict %s, want %s: %s", result.Verdict, e.Verdict, result.Summary)
	}
	for _, field := range e.Fields {
		if !slices.ContainsFunc(result.Decisions, func(d rules.Decision) bool {
			return d.Outcome == rules.Deny && strings.HasPrefix(dotted(d.Field), dotted(field))
		}) {
			t.Errorf("no denial at %s: %+v", field, result.Decisions)
		}
	}
	checkValues(t, result.Object, e.Mutated)
	e.checkDerived(t, result)
	if e.Feasible != nil && (result.Placement == nil || !slices.Equal(*e.Feasible, result.Placement.Feasible)) {
		t.Errorf("placement %+v, want %v", result.Placement, *e.Feasible)
	}
	e.checkReport(t, result)
}

// checkReport compares through JSON, since the keys of the report are what is promised.
func (e expectation) checkReport(t *testing.T, result *rules.Result) {
	t.Helper()
	if len(e.Queue)+len(e.Report) == 0 {
		return
	}
	encoded, err := json.Marshal(result)
	if err != nil {
		t.Fatal(err)
	}
	var report map[string]any
	if err := json.Unmarshal(encoded, &report); err != nil {
		t.Fatal(err)
	}
	checkValues(t, report, e.Report)
	for key, want := range e.Queue {
		checkValues(t, report, map[string]any{"/queue/" + key: want})
	}
	if t.Failed() {
		t.Log(result.Summary)
	}
}

func (e expectation) checkDerived(t *testing.T, result *rules.Result) {
	t.Helper()
	compared, want := slices.Clone(e.None), map[string]map[string]any{}
	for _, derived := range e.Derived {
		compared, want[derived.Kind+"/"+derived.Name] = append(compared, derived.Kind), derived.Values
	}
	got := map[string]map[string]any{}
	for derived := range result.All() {
		if derived != result && slices.Contains(compared, derived.Subject.Kind) {
			got[derived.Subject.Kind+"/"+derived.Subject.Name] = derived.Object
		}
	}
	if diff := cmp.Diff(slices.Sorted(maps.Keys(want)), slices.Sorted(maps.Keys(got))); diff != "" {
		t.Fatalf("derived objects (-want +got):\n%s", diff)
	}
	for name, values := range want {
		checkValues(t, got[name], values)
	}
}

func dotted(path string) string { return strings.Join(fieldpath.Split(path), ".") + "." }

func checkValues(t *testing.T, object, byPointer map[string]any) {
	t.Helper()
	for pointer, want := range byPointer {
		path := ""
		for _, step := range strings.Split(pointer, "/")[1:] {
			path = fieldpath.Key(path, strings.NewReplacer("~1", "/", "~0", "~").Replace(step))
		}
		if diff := cmp.Diff(want, fieldpath.Get(object, path)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", pointer, diff)
		}
	}
}
