package cluster

import (
	"encoding/json"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/fieldpath"
)

const (
	doesNotExist = "does not exist"

	snapshotFormat     = "1"
	formatAnnotation   = "gpupolicy/snapshot-format"
	coverageAnnotation = "gpupolicy/coverage"
)

// ByName returns the field selector for objects of one name.
func ByName(name string) string { return fields.OneTermEqualSelector("metadata.name", name).String() }

// Gap is a read that failed, which leaves the facts behind it unknown.
type Gap struct {
	Kind schema.GroupKind
	// Namespace is empty for a read across the cluster.
	Namespace string
	// Reason is a few words, such as "forbidden".
	Reason string
}

func (g Gap) phrase() string { return "could not be read (" + g.Reason + ")" }

// gapFor prefers the gap of the object's own namespace to one across the cluster.
func gapFor(gaps []Gap, ref Ref) (Gap, bool) {
	for _, namespace := range []string{ref.Namespace, ""} {
		if i := slices.IndexFunc(gaps, func(gap Gap) bool { return gap.Kind == ref.Kind && gap.Namespace == namespace }); i >= 0 {
			return gaps[i], true
		}
	}
	return Gap{}, false
}

// Coverage is what a snapshot can speak for. All else stays unknown on replay.
type Coverage struct {
	// Namespace is the scope: one namespace, or empty for all.
	Namespace string
	// Complete are the queries whose whole answer is in the snapshot.
	Complete []Query
	// Unread are the reads that failed.
	Unread []Gap
	// Groups are the installed API groups, or nil if discovery failed.
	Groups []string
}

// coverageRecord is Coverage as it is stored. Its keys are part of the snapshot format.
type coverageRecord struct {
	Namespace string       `json:"namespace,omitempty"`
	Complete  []readRecord `json:"complete"`
	Unread    []readRecord `json:"unread"`
	Groups    []string     `json:"groups"`
}

type readRecord struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Labels    string `json:"labels,omitempty"`
	Fields    string `json:"fields,omitempty"`
	Reason    string `json:"reason,omitempty"`
}

// Annotations returns the format version and the coverage, for the metadata of a snapshot's List.
func (c Coverage) Annotations() (map[string]any, error) {
	record := coverageRecord{Namespace: c.Namespace, Complete: []readRecord{}, Unread: []readRecord{}, Groups: c.Groups}
	for _, q := range c.Complete {
		record.Complete = append(record.Complete, readRecord{Kind: q.Kind.String(), Namespace: q.Namespace, Labels: q.Labels, Fields: q.Fields})
	}
	for _, gap := range c.Unread {
		record.Unread = append(record.Unread, readRecord{Kind: gap.Kind.String(), Namespace: gap.Namespace, Reason: gap.Reason})
	}
	encoded, err := json.Marshal(record)
	return map[string]any{formatAnnotation: snapshotFormat, coverageAnnotation: string(encoded)}, err
}

func readCoverage(header map[string]any) (*Coverage, error) {
	annotations := fieldpath.Map(header, "metadata.annotations")
	format, ours := annotations[formatAnnotation]
	if !ours {
		return nil, nil
	}
	if fmt.Sprint(format) != snapshotFormat {
		return nil, fmt.Errorf("the snapshot has format %v, and this release reads format %s: upgrade the plugin", format, snapshotFormat)
	}
	var record coverageRecord
	encoded, _ := annotations[coverageAnnotation].(string)
	if err := json.Unmarshal([]byte(encoded), &record); err != nil {
		return nil, fmt.Errorf("the snapshot's annotation %s is damaged: %w", coverageAnnotation, err)
	}
	coverage := &Coverage{Namespace: record.Namespace, Groups: record.Groups}
	for _, r := range record.Complete {
		coverage.Complete = append(coverage.Complete, Query{Kind: schema.ParseGroupKind(r.Kind), Namespace: r.Namespace, Labels: r.Labels, Fields: r.Fields})
	}
	for _, r := range record.Unread {
		coverage.Unread = append(coverage.Unread, Gap{Kind: schema.ParseGroupKind(r.Kind), Namespace: r.Namespace, Reason: r.Reason})
	}
	return coverage, nil
}

func (c *Coverage) covers(query Query) bool {
	return c == nil || c.serves(query.Kind.Group) == Absent || slices.ContainsFunc(c.Complete, func(q Query) bool { return q.includes(query) })
}

func (c *Coverage) serves(group string) Presence {
	switch {
	case c.Groups == nil:
		return Unknown
	case slices.Contains(c.Groups, group):
		return Found
	}
	return Absent
}

// includes reports whether the answer to q holds all of the answer to other.
func (q Query) includes(other Query) bool {
	return q.Kind == other.Kind && (q.Namespace == "" || q.Namespace == other.Namespace) &&
		(q.Labels == "" || q.Labels == other.Labels) && (q.Fields == "" || q.Fields == other.Fields)
}
