package source

import (
	"encoding/json"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
)

const (
	doesNotExist = "does not exist"

	snapshotFormat     = "1"
	formatAnnotation   = "gpupolicy/snapshot-format"
	coverageAnnotation = "gpupolicy/coverage"
)

func unreadable(gap cluster.Gap) string { return "could not be read (" + gap.Reason + ")" }

// gapFor prefers the gap of the object's own namespace to one across the cluster.
func gapFor(gaps []cluster.Gap, ref cluster.Ref) (cluster.Gap, bool) {
	for _, namespace := range []string{ref.Namespace, ""} {
		if i := slices.IndexFunc(gaps, func(gap cluster.Gap) bool { return gap.Kind == ref.Kind && gap.Namespace == namespace }); i >= 0 {
			return gaps[i], true
		}
	}
	return cluster.Gap{}, false
}

// Coverage is what a snapshot can speak for. All else stays unknown on replay.
type Coverage struct {
	// Namespace is the scope: one namespace, or empty for all.
	Namespace string
	// Complete are the queries whose whole answer is in the snapshot.
	Complete []cluster.Query
	// Unread are the reads that failed.
	Unread []cluster.Gap
	// Kept are the fields that it holds, besides those of an object's identity.
	Kept []Kept
	// Groups are the installed API groups, or nil if discovery failed.
	Groups []string
	// Version is the API server's release, or "".
	Version string
	// Names are the objects of which nothing but the name is kept, by kind.
	Names map[string]cluster.Names
}

// coverageRecord is Coverage as it is stored. Its keys are part of the snapshot format.
type coverageRecord struct {
	Namespace string                   `json:"namespace,omitempty"`
	Complete  []readRecord             `json:"complete"`
	Unread    []readRecord             `json:"unread"`
	Groups    []string                 `json:"groups"`
	Kept      []keptRecord             `json:"kept,omitempty"`
	Version   string                   `json:"version,omitempty"`
	Names     map[string]cluster.Names `json:"names,omitempty"`
}

type readRecord struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Labels    string `json:"labels,omitempty"`
	Fields    string `json:"fields,omitempty"`
	Reason    string `json:"reason,omitempty"`
}

func recordOf(query cluster.Query) readRecord {
	return readRecord{Kind: query.Kind.String(), Namespace: query.Namespace, Labels: query.Labels, Fields: query.Fields}
}

func (r readRecord) query() cluster.Query {
	return cluster.Query{Kind: schema.ParseGroupKind(r.Kind), Namespace: r.Namespace, Labels: r.Labels, Fields: r.Fields}
}

// Annotations returns the format version and the coverage, for the metadata of a snapshot's List.
func (c Coverage) Annotations() (map[string]any, error) {
	record := coverageRecord{Namespace: c.Namespace, Complete: []readRecord{}, Unread: []readRecord{}, Groups: c.Groups, Version: c.Version, Names: c.Names}
	for _, q := range c.Complete {
		record.Complete = append(record.Complete, recordOf(q))
	}
	for _, kept := range c.Kept {
		record.Kept = append(record.Kept, keptRecord{recordOf(kept.Query), kept.Paths, kept.Templates, kept.PodSpecs})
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
	coverage := &Coverage{Namespace: record.Namespace, Groups: record.Groups, Version: record.Version, Names: record.Names}
	for _, r := range record.Complete {
		coverage.Complete = append(coverage.Complete, r.query())
	}
	for _, r := range record.Kept {
		coverage.Kept = append(coverage.Kept, r.kept())
	}
	if record.Kept == nil {
		coverage.Kept = UnstatedFields(record.Namespace)
	}
	for _, r := range record.Unread {
		coverage.Unread = append(coverage.Unread, cluster.Gap{Kind: schema.ParseGroupKind(r.Kind), Namespace: r.Namespace, Reason: r.Reason})
	}
	return coverage, nil
}

func (c *Coverage) covers(query cluster.Query) bool {
	return c == nil || c.serves(query.Kind.Group) == cluster.Absent || slices.ContainsFunc(c.Complete, func(q cluster.Query) bool { return q.Includes(query) })
}

func (c *Coverage) serves(group string) cluster.Presence {
	switch {
	case c.Groups == nil:
		return cluster.Unknown
	case slices.Contains(c.Groups, group):
		return cluster.Found
	}
	return cluster.Absent
}
