package snapshot_test

import (
	"bytes"
	"strings"
	"testing"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/source"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/explain"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

func TestASnapshotKnowsWhichFieldsItHolds(t *testing.T) {
	const (
		settings = `{apiVersion: v1, kind: ConfigMap, metadata: {name: webhook-plugins, namespace: ops}}`
		// No rule reads these two fields, so the reads below stand for those of a later release.
		later, laterOfPods = "spec.minReadySeconds", "spec.hostname"
	)
	released := func(namespace string) string {
		return `{apiVersion: v1, kind: List, metadata: {annotations: {gpupolicy/snapshot-format: "1",
			gpupolicy/coverage: '{"namespace": "` + namespace + `", "complete": [{"kind": "ConfigMap"}], "unread": []}'}}, items: [` + settings + `]}`
	}
	reads := append(explain.Reads(), rules.Read{Kind: kinds.Deployment, Fields: []string{later}}, rules.Read{Kind: kinds.Pod, Fields: []string{laterOfPods}})
	taken := func(from, namespace string) string {
		_, encoded := take(t, from, reads, namespace)
		return string(encoded)
	}
	questions := []struct {
		ref  cluster.Ref
		path string
	}{
		{cluster.Ref{Kind: kinds.Deployment, Namespace: "ml", Name: "a"}, "spec.template.spec.tolerations[0].key"},
		{cluster.Ref{Kind: kinds.ConfigMap, Namespace: "ops", Name: "webhook-plugins"}, "data.pluginsProfile"},
		{cluster.Ref{Kind: kinds.Deployment, Namespace: "ops", Name: "a"}, "spec.strategy"},
		{cluster.Ref{Kind: kinds.Deployment, Namespace: "ml"}, later},
		{cluster.Ref{Kind: kinds.Deployment, Namespace: "ml", Name: "a"}, "spec.template." + laterOfPods},
		{cluster.Ref{Kind: kinds.Deployment, Namespace: "ml", Name: "a"}, cluster.AppliedField},
		{cluster.Ref{Kind: kinds.Deployment}, later},
		{cluster.Ref{Kind: kinds.Deployment, Namespace: "ml", Name: "a"}, "spec.template.spec.containers[0].command"},
	}
	for name, tc := range map[string]struct{ file, held string }{
		"a dump":                       {settings, "yyyyyyyy"},
		"new":                          {taken(settings, ""), "yyyyyyy-"},
		"new, of one namespace":        {taken(settings, "ml"), "yy-yyy--"},
		"released":                     {released(""), "yyy-----"},
		"released, of one namespace":   {released("ml"), "yy------"},
		"released and trimmed again":   {taken(released(""), ""), "yyy-----"},
		"new and trimmed to namespace": {taken(taken(settings, ""), "ml"), "yy-yyy--"},
	} {
		t.Run(name, func(t *testing.T) {
			replay, err := source.ReadSnapshot("snapshot", strings.NewReader(tc.file))
			if err != nil {
				t.Fatal(err)
			}
			view := cluster.NewView(replay, nil, false)
			for i, question := range questions {
				var held bool
				misses := view.Watch(func() { held = view.Holds(question.ref, question.path) })
				if want := tc.held[i] == 'y'; held != want || want != (len(misses) == 0) {
					t.Errorf("%s of %s: held %t with %d misses, want %t", question.path, question.ref, held, len(misses), want)
				}
			}
		})
	}
}

func TestWhatWasAppliedIsKeptWithoutValues(t *testing.T) {
	const applied = `{"spec":{"replicas":7,"template":{"spec":{"nodeSelector":{"pool":"LEAK"},"containers":[{"name":"c","image":"LEAK","env":[{"name":"LEAK","value":"LEAK"}]}]}}}}`
	_, first := take(t, `{apiVersion: apps/v1, kind: Deployment, metadata: {name: a, namespace: ml, annotations: {kubectl.kubernetes.io/last-applied-configuration: '`+applied+`'}},
		spec: {replicas: 2, template: {spec: {nodeSelector: {pool: a}, containers: [{name: c, image: i, env: [{name: LEAK, value: LEAK}]}]}}}}`, explain.Reads(), "ml")
	_, second := take(t, string(first), explain.Reads(), "ml")
	for _, encoded := range [][]byte{first, second} {
		if bytes.Contains(encoded, []byte("LEAK")) || !bytes.Contains(encoded, []byte(`\"nodeSelector\":{\"pool\":true}`)) {
			t.Errorf("want the names of the applied fields, and no value:\n%s", encoded)
		}
	}
}
