package ruletest

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/cli/snapshot"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/explain"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// Trimmed returns the case with its cluster as the snapshot command would write it.
func (c Case) Trimmed(t testing.TB) Case {
	t.Helper()
	list, err := snapshot.Take(c.options(t).Source, explain.Reads(), "", time.Time{})
	if err != nil {
		t.Fatal(err)
	}
	encoded, err := json.Marshal(list)
	if err != nil {
		t.Fatal(err)
	}
	c.Cluster = string(encoded)
	return c
}

// Named explains the object of Cluster that has a kind and a name.
func (c Case) Named(t testing.TB, kind, name string) *rules.Result {
	t.Helper()
	for _, object := range Objects(t, c.cluster(t)) {
		if object.GetKind() == kind && object.GetName() == name {
			return c.checked(t, c.Engine(t).Explain(object.Unstructured))
		}
	}
	t.Fatalf("the cluster has no %s %s", kind, name)
	return nil
}
