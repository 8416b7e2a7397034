package conformance

import (
	"bytes"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/json"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/cli/snapshot"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/source"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/explain"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// releasedReads are the reads of a release whose snapshots do not state their fields. Its table cannot
// list what functions found and picked, so those of today stand in, but for the ones that declare their paths.
func releasedReads() (reads []rules.Read) {
	table := source.UnstatedFields("")
	for _, kept := range table {
		name, _ := strings.CutPrefix(kept.Fields, "metadata.name=")
		reads = append(reads, rules.Read{Kind: kept.Kind, Name: name, Labels: kept.Labels, Fields: kept.Paths, Templates: kept.Templates, PodSpecs: kept.PodSpecs})
	}
	for _, read := range explain.Reads() {
		listed := slices.ContainsFunc(table, func(kept source.Kept) bool { return kept.Kind == read.Kind })
		switch {
		case read.Extracted != nil:
		case read.Follow != nil:
			reads = append(reads, read)
		case read.Extract != nil && listed:
			reads = append(reads, rules.Read{Kind: read.Kind, Name: read.Name, Labels: read.Labels, Extract: read.Extract})
		}
	}
	return reads
}

func releasedSnapshot(t *testing.T, c recordedCase, reads []rules.Read) *source.Snapshot {
	t.Helper()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	list, err := snapshot.Take(c.snapshot(t), reads, "", time.Time{})
	must(err)
	const coverageField = "annotations[gpupolicy/coverage]"
	var coverage map[string]any
	must(json.Unmarshal([]byte(fieldpath.String(list.Metadata, coverageField)), &coverage))
	encoded, err := json.Marshal(map[string]any{"complete": coverage["complete"], "unread": coverage["unread"], "groups": coverage["groups"]})
	must(err)
	list.Metadata = fieldpath.With(list.Metadata, coverageField, string(encoded))
	encoded, err = json.Marshal(list)
	must(err)
	replay, err := source.ReadSnapshot("released.json", bytes.NewReader(encoded))
	must(err)
	return replay
}

// TestAReleasedSnapshotGivesTheSameAnswerOrUnknown fails for a rule that takes a field which such a snapshot lacks for unset.
func TestAReleasedSnapshotGivesTheSameAnswerOrUnknown(t *testing.T) {
	reads := releasedReads()
	eachCase(t, func(t *testing.T, c recordedCase) {
		result := c.evaluate(t, c.Object, releasedSnapshot(t, c, reads))
		switch {
		case strings.HasPrefix(c.Name, "policy/") && c.Old != nil && result.Operation != rules.Update:
			// No snapshot holds the kind, and the report says that the input is judged as a create.
		case result.Verdict == rules.Denied && c.Expect.Verdict != rules.Denied:
			t.Errorf("a confident wrong answer: %s", result.Summary)
		case result.Has(rules.Unknown):
		default:
			c.Expect.check(t, result)
		}
	})
}
