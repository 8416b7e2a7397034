package source

import (
	_ "embed"
	"encoding/json"
	"slices"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
)

// Kept says which fields a snapshot holds of the objects that a query selects.
type Kept struct {
	cluster.Query
	// Paths are spelled as in a rule's reads. Below Templates and PodSpecs, the paths of Pods are kept too.
	Paths, Templates, PodSpecs []string
}

// keptRecord is Kept as it is stored. Its keys are part of the snapshot format.
type keptRecord struct {
	readRecord
	Paths     []string `json:"paths,omitempty"`
	Templates []string `json:"templates,omitempty"`
	PodSpecs  []string `json:"podSpecs,omitempty"`
}

func (r keptRecord) kept() Kept {
	return Kept{Query: r.query(), Paths: r.Paths, Templates: r.Templates, PodSpecs: r.PodSpecs}
}

// unstatedTable lists the fields of a snapshot that does not state its own. It never changes.
//
//go:embed unstated.json
var unstatedTable []byte

// ownNamespace stands in that table for the namespace that the snapshot was taken of.
const ownNamespace = "."

// UnstatedFields returns what a snapshot of one namespace, or with "" of all, holds if it does not say.
func UnstatedFields(namespace string) (all []Kept) {
	var records []keptRecord
	if err := json.Unmarshal(unstatedTable, &records); err != nil {
		panic(err)
	}
	for _, record := range records {
		if record.Namespace == ownNamespace {
			record.Namespace = namespace
		}
		all = append(all, record.kept())
	}
	return all
}

func (c *Coverage) keeps(kept Kept, path string) bool {
	if slices.ContainsFunc(kept.Paths, func(pattern string) bool { return fieldpath.Covers(pattern, path) }) {
		return true
	}
	for _, template := range kept.Templates {
		if inPod, within := fieldpath.Below(template, path); within && c.keepsOfPods(inPod) {
			return true
		}
	}
	for _, spec := range kept.PodSpecs {
		if inSpec, within := fieldpath.Below(spec, path); within && c.keepsOfPods(fieldpath.Child("spec", inSpec)) {
			return true
		}
	}
	return false
}

func (c *Coverage) keepsOfPods(path string) bool {
	return slices.ContainsFunc(c.Kept, func(kept Kept) bool { return kept.Kind == kinds.Pod && c.keeps(kept, path) })
}

// HoldsAll is Source.Holds for all the objects that a query selects.
func HoldsAll(from cluster.Source, query cluster.Query, path string) bool {
	snapshot, ok := from.(*Snapshot)
	if !ok || snapshot.coverage == nil {
		return from.Holds(cluster.Ref{Kind: query.Kind, Namespace: query.Namespace}, path)
	}
	return slices.ContainsFunc(snapshot.coverage.Kept, func(kept Kept) bool { return kept.Includes(query) && snapshot.coverage.keeps(kept, path) })
}
