package explain_test

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/ruletest"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/explain"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// relay is a rule by which a ConfigMap waits for the one that it names as next. One without data is healthy.
var relay = rules.Rule{ID: "test/relay", Stage: rules.Place, Kinds: []schema.GroupKind{kinds.ConfigMap}, Run: func(pass *rules.Pass) []rules.Decision {
	next, broken := pass.Get("data.next").(string)
	if !broken {
		return nil
	}
	name := pass.Object.GetName()
	return []rules.Decision{{
		Outcome: rules.Block, Headline: "is stuck at " + name, Summary: "Stuck.", Fix: "Mend " + name + ".",
		Waits: &rules.Wait{For: []cluster.Ref{pass.Ref(kinds.ConfigMap, next)}, Opening: "waits, since"},
	}}
}}

func TestChains(t *testing.T) {
	for name, tc := range map[string]struct{ links, root, fix string }{
		"the deepest cause leads":    {"a>b b>c c>", "c", "Mend c."},
		"a healthy object is no end": {"a>b b>c c", "b", "Mend b."},
		"a missing one neither":      {"a>b", "", "Mend a."},
		"itself":                     {"a>a", "", "Mend a."},
		"a cycle":                    {"a>b b>c c>a", "c", "Mend c."},
		"a long chain is cut":        {"a>b b>c c>d d>e e>f f>g g>", "e", "Mend e."},
	} {
		t.Run(name, func(t *testing.T) {
			var documents []string
			for link := range strings.FieldsSeq(tc.links) {
				from, to, broken := strings.Cut(link, ">")
				data := map[bool]string{true: fmt.Sprintf("next: %q", to)}[broken]
				documents = append(documents, fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: %s, namespace: ml}, data: {%s}}", from, data))
			}
			objects := ruletest.Objects(t, ruletest.Join(documents...))
			engine, err := explain.New(explain.Options{Rules: []rules.Rule{relay}}, objects...)
			if err != nil {
				t.Fatal(err)
			}
			result := engine.Explain(objects[0].Unstructured)
			want := "ConfigMap ml/a is stuck at a."
			if tc.root != "" {
				want = fmt.Sprintf("ConfigMap ml/a waits, since ConfigMap ml/%s is stuck at %[1]s.", tc.root)
			}
			if result.Summary != want || result.Lead.Fix != tc.fix {
				t.Errorf("%s Fix: %s\nwant %s Fix: %s", result.Summary, result.Lead.Fix, want, tc.fix)
			}
		})
	}
}
