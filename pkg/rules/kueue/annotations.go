package kueue

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/topology"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/workloads"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

var (
	topologyModes       = []string{requiredTopology, preferredTopology, unconstrainedTopology}
	topologyAnnotations = append(slices.Clone(topologyModes), sliceTopology, sliceLayers)
	placedFields        = annotationFields(topologyAnnotations...)
)

func annotationFields(keys ...string) (fields []string) {
	for _, key := range keys {
		fields = append(fields, rules.AnnotationField(key))
	}
	return fields
}

func among(annotations map[string]string, keys []string) []string {
	return slices.DeleteFunc(slices.Clone(keys), func(key string) bool {
		_, set := annotations[key]
		return !set
	})
}

func asksForTopology(annotations map[string]string) bool {
	return len(annotations) > 0 && len(among(annotations, topologyAnnotations)) > 0
}

func topologyRequest(d demand, count int64) topology.Request {
	annotations := d.pod.Annotations
	request := topology.Request{
		Count: count, Each: d.onNode(),
		Level: cmp.Or(annotations[requiredTopology], annotations[preferredTopology]), Required: annotations[requiredTopology] != "",
	}
	request.Layers, _ = layersOf(annotations)
	return request
}

// layersOf reports false for a list of constraints that does not parse.
func layersOf(annotations map[string]string) (layers []topology.Layer, ok bool) {
	if level := annotations[sliceTopology]; level != "" {
		size, _ := strconv.ParseInt(annotations[sliceSize], 10, 32)
		return []topology.Layer{{Level: level, Size: size}}, true
	}
	text, set := annotations[sliceLayers]
	if !set {
		return nil, true
	}
	var listed []struct {
		Topology string `json:"topology"`
		Size     int32  `json:"size"`
	}
	ok = json.Unmarshal([]byte(text), &listed) == nil && len(listed) > 0
	for _, layer := range listed {
		ok = ok && layer.Size > 0
		layers = append(layers, topology.Layer{Level: layer.Topology, Size: int64(layer.Size)})
	}
	return layers, ok
}

var topologySyntax = rules.Rule{
	ID: "kueue/topology-annotation", Stage: rules.Validate, Kinds: heldKinds,
	Doc: "A pod template has at most one of the annotations for a required, a preferred and an unconstrained topology. " +
		"A slice has both a level and a size, from 1 to the number of pods. On the job itself, the annotations do nothing.",
	Reads: jobAnnotationReads(),
	Run:   checkTopologySyntax,
}

// jobAnnotationReads keep what Kueue reads, or is meant to read, on a job itself.
func jobAnnotationReads() (reads []rules.Read) {
	for _, kind := range workloads.KindsOf(workloads.Table) {
		if slices.Contains(heldKinds, kind) {
			reads = append(reads, rules.Read{Kind: kind, Fields: append(annotationFields(gatedByAnnotation), placedFields...)})
		}
	}
	return reads
}

func checkTopologySyntax(pass *rules.Pass) (decisions []rules.Decision) {
	if pass.Parent != nil {
		return nil
	}
	if pass.Kind == kinds.Pod {
		decisions = topologyFaultsOf(pass.Object.Object, "", groupSize(pass.Object))
	} else {
		decisions = misplacedTopology(pass)
	}
	for _, set := range pass.PodSetsOf(pass.Object) {
		decisions = append(decisions, topologyFaultsOf(set.Template, set.Path, set.Count)...)
	}
	if len(decisions) == 0 || !inReach(pass, pass.Object) || heldOwner(pass) != nil || !topologyFeature.on(pass) {
		return nil
	}
	return decisions
}

func misplacedTopology(pass *rules.Pass) []rules.Decision {
	misplaced := among(pass.Object.GetAnnotations(), topologyAnnotations)
	if len(misplaced) == 0 {
		return nil
	}
	for _, set := range pass.PodSetsOf(pass.Object) {
		if asksForTopology(fieldpath.Strings(set.Template, "metadata.annotations")) {
			return nil
		}
	}
	return []rules.Decision{{
		Outcome: rules.Warn, Field: rules.AnnotationField(misplaced[0]),
		Summary: fmt.Sprintf("The annotation %s is on the %s and not on its pod template, so it does nothing.", misplaced[0], pass.Kind.Kind),
		Fix:     "Move it to the metadata.annotations of the pod template.",
	}}
}

func topologyFaultsOf(template map[string]any, path string, pods int64) (decisions []rules.Decision) {
	annotations, field := fieldpath.Strings(template, "metadata.annotations"), fieldpath.Child(path, "metadata.annotations")
	if modes := among(annotations, topologyModes); len(modes) > 1 {
		decisions = append(decisions, deny(field, "The pods have the annotations "+phrase.And(modes)+", but may have only one of them.",
			"Remove "+phrase.And(modes[1:])+".", removals(field, modes[1:]...)...))
	}
	if _, ok := layersOf(annotations); !ok {
		decisions = append(decisions, deny(fieldpath.Key(field, sliceLayers), "The annotation "+sliceLayers+" is not a JSON list of levels and sizes above 0.",
			`Write it like [{"topology": "example.com/rack", "size": 4}].`, removals(field, sliceLayers)...))
	}
	given, sizeField := among(annotations, []string{sliceTopology, sliceSize}), fieldpath.Key(field, sliceSize)
	size, _ := strconv.ParseInt(annotations[sliceSize], 10, 32)
	switch {
	case len(given) == 1:
		decisions = append(decisions, deny(sizeField, fmt.Sprintf("A slice needs both %s and %s, and the pods have only one.", sliceTopology, sliceSize),
			"Add the other annotation, or remove "+given[0]+".", removals(field, given...)...))
	case len(given) == 2 && (size < 1 || size > pods):
		decisions = append(decisions, deny(sizeField, fmt.Sprintf("The slice size is %.40q, but it must be from 1 to the number of pods, %d.", annotations[sliceSize], pods),
			"Give the number of pods that must share one domain.", rules.Edit{Field: sizeField, Value: strconv.FormatInt(max(pods, 1), 10)}))
	}
	return decisions
}

func removals(field string, keys ...string) (edits []rules.Edit) {
	for _, key := range keys {
		edits = append(edits, rules.Edit{Field: fieldpath.Key(field, key)})
	}
	return edits
}

var minParallelism = rules.Rule{
	ID: "kueue/min-parallelism", Stage: rules.Validate, Kinds: []schema.GroupKind{kinds.Job},
	Doc: "A Job's annotation " + minParallelismAnnotation + " is an integer above 0, and below the number of its pods.",
	Run: func(pass *rules.Pass) []rules.Decision {
		value, set := pass.Annotation(minParallelismAnnotation)
		// Kueue itself lowers the parallelism of a stored Job, as far as to the minimum.
		if old := storedObject(pass); !set || (old != nil && old.GetAnnotations()[minParallelismAnnotation] == value) {
			return nil
		}
		sets := pass.PodSetsOf(pass.Object)
		minimum, err := strconv.ParseInt(value, 10, 32)
		if len(sets) == 0 || (err == nil && minimum > 0 && minimum < sets[0].Count) || !inReach(pass, pass.Object) {
			return nil
		}
		field := rules.AnnotationField(minParallelismAnnotation)
		return []rules.Decision{deny(field, fmt.Sprintf("The annotation %s is %.40q, but it must be above 0 and below the Job's %s.", minParallelismAnnotation, value, phrase.Count(sets[0].Count, "pod")),
			"Give the fewest pods with which the Job may start, or remove the annotation.", rules.Edit{Field: field})}
	},
}
