package conformance

import (
	"bytes"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/json"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/cli/snapshot"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/source"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/explain"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

func trimmed(t *testing.T, c recordedCase) *snapshot.List {
	t.Helper()
	list, err := snapshot.Take(c.snapshot(t), explain.Reads(), "", time.Time{})
	if err != nil {
		t.Fatal(err)
	}
	return list
}

func trimmedItems(t *testing.T, c recordedCase) []map[string]any {
	t.Helper()
	var items []map[string]any
	for _, encoded := range trimmed(t, c).Items {
		var item map[string]any
		if err := json.Unmarshal(encoded, &item); err != nil {
			t.Fatal(err)
		}
		items = append(items, item)
	}
	return items
}

// TestDeclaredReadsAreEnough replays each case from a snapshot that holds only what the rules declare.
func TestDeclaredReadsAreEnough(t *testing.T) {
	eachCase(t, func(t *testing.T, c recordedCase) {
		encoded, err := json.Marshal(trimmed(t, c))
		if err != nil {
			t.Fatal(err)
		}
		replay, err := source.ReadSnapshot("snapshot.json", bytes.NewReader(encoded))
		if err != nil {
			t.Fatal(err)
		}
		result := c.evaluate(t, c.Object, replay)
		// A policy can read any field of the old object, and a snapshot does not hold that whole.
		if strings.HasPrefix(c.Name, "policy/") && c.Old != nil {
			if result.Operation == rules.Update && result.Verdict != rules.Undecided && result.Verdict != c.Expect.Verdict {
				t.Errorf("a confident wrong answer: %s", result.Summary)
			}
			return
		}
		c.Expect.check(t, result)
	})
}
