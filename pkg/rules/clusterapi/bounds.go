package clusterapi

import (
	"fmt"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/autoscaler"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/clusterapi/internal/nodegroup"
)

const boundsFix = "Set both size annotations to integers, with 0 <= min-size <= max-size."

var badBounds = rules.Rule{
	ID: "cluster-api/bad-bounds", Stage: rules.Validate, Kinds: allKinds,
	Doc: "Admission lets through size annotations that the autoscaler rejects: no integer, a negative one, min-size above max-size, " +
		"or a positive min-size alone. While one group has such bounds, that autoscaler scales up no group at all.",
	Run: func(pass *rules.Pass) []rules.Decision {
		if pass.Kind == classKind {
			return checkClassBounds(pass)
		}
		return eachWorker(checkBounds)(pass)
	},
}

func checkBounds(pass *rules.Pass, w *worker) []rules.Decision {
	bounds := autoscaler.BoundsOf(w.annotations)
	// Without replicas, a group of its own has been refused already.
	if !bounds.Bad() || (!w.isEntry() && w.replicas == nil && pass.Operation != rules.Stored) || (w.classUnseen() && maxMayFollow(w.annotations)) {
		return nil
	}
	effect := "That stops the autoscaler from scaling up any group."
	if first := defaultSize(pass, w, nil); w.isEntry() && w.replicas == nil && (first.unparsed != nil || first.size < 0) {
		effect = "The " + w.kind.Kind + " that is made from it will be refused."
	}
	return []rules.Decision{decide(rules.Warn, w.field(bounds.Key), boundsFix, "Worker group %s has bad bounds: %s. %s", w.name, nodegroup.BoundsFault(bounds), effect)}
}

// maxMayFollow reports whether all that is wrong is a missing max-size, which another level can supply.
func maxMayFollow(annotations map[string]string) bool {
	_, hasMax := annotations[autoscaler.MaxKey]
	return !hasMax && autoscaler.BoundsOf(annotations).Min > 0
}

func checkClassBounds(pass *rules.Pass) (decisions []rules.Decision) {
	for _, class := range workerClasses(pass.Object) {
		if bounds := autoscaler.BoundsOf(class.annotations); bounds.Bad() && !maxMayFollow(class.annotations) {
			decisions = append(decisions, decide(rules.Warn, fieldpath.Key(class.metadata+".annotations", bounds.Key), boundsFix,
				"Worker class %s has bad bounds: %s. A group that inherits them is refused, or stops the autoscaler from scaling up any group.", class.name, nodegroup.BoundsFault(bounds)))
		}
	}
	return decisions
}

var outsideBounds = rules.Rule{
	ID: "cluster-api/outside-bounds", Stage: rules.Validate, Kinds: withWorkers, Run: eachWorker(checkWithinBounds),
	Doc: "A group's size is outside its size annotations. Changing a bound resizes nothing: the autoscaler does not cut a group to max-size, " +
		"and raises one to min-size only with --enforce-node-group-min-size.",
}

func checkWithinBounds(pass *rules.Pass, w *worker) []rules.Decision {
	bounds, size := autoscaler.BoundsOf(w.annotations), w.replicas
	if !bounds.Autoscaled() || (w.isEntry() && size != nil) {
		return nil
	}
	if _, resized := resizeOf(pass, w); w.isEntry() && !resized {
		if group := madeFrom(pass, w); group != nil {
			size = new(autoscaler.GroupOf(group).Replicas)
		}
	}
	if size == nil || *size < 0 || (*size >= bounds.Min && *size <= bounds.Max) {
		return nil
	}
	return []rules.Decision{decide(rules.Warn, w.replicasField, fmt.Sprintf("Scale the %s to %d once, or change the bounds.", w.kind.Kind, min(max(*size, bounds.Min), bounds.Max)),
		"Worker group %s has %s, outside its bounds of %d to %d, and the bounds alone do not resize it.", w.name, phrase.Count(*size, "machine"), bounds.Min, bounds.Max)}
}

var misplacedBounds = rules.Rule{
	ID: "cluster-api/misplaced-bounds", Stage: rules.Validate, Kinds: allKinds, Run: checkPlaces,
	Doc: "A size annotation stands where nothing reads it: among labels, on a group's machine template, or on a Cluster or ClusterClass itself.",
}

func checkPlaces(pass *rules.Pass) (decisions []rules.Decision) {
	misplaced := func(path, home string) {
		if keys := autoscaler.SizeKeys(fieldpath.Strings(pass.Object.Object, path)); len(keys) > 0 {
			decisions = append(decisions, decide(rules.Warn, fieldpath.Key(path, keys[0]), "Move the size keys to "+home+".", "The autoscaler does not read its size keys in %s.", path))
		}
	}
	if pass.Kind == clusterKind || pass.Kind == classKind {
		misplaced("metadata.annotations", "the annotations of a worker entry or a worker class")
	}
	if pass.Kind == classKind {
		return decisions
	}
	for _, w := range workers(pass) {
		if len(autoscaler.SizeKeys(w.annotations)) == 0 {
			misplaced(w.metadata+".labels", w.metadata+".annotations")
			misplaced("spec.template.metadata.annotations", "metadata.annotations")
		}
	}
	return decisions
}

var sizeOwner = rules.Rule{
	ID: "cluster-api/size-owner", Stage: rules.Scale, Kinds: withWorkers, Run: eachWorker(explainOwner),
	Doc: "Says for each worker group who owns its size, and between which bounds: the autoscaler, a Cluster's topology, or whoever writes replicas.",
}

func explainOwner(pass *rules.Pass, w *worker) []rules.Decision {
	decision := rules.Decision{Outcome: rules.Note, Field: w.replicasField}
	bounds := autoscaler.BoundsOf(w.annotations)
	_, paused := w.annotations[autoscaler.PausedKey]
	var state, more string
	switch {
	case w.isEntry() && w.replicas != nil:
		state = fmt.Sprintf("is held at %s by the topology", phrase.Count(*w.replicas, "machine"))
	case w.classUnseen() && len(autoscaler.SizeKeys(w.own)) < 2:
		state = "has no replicas, so its size depends on the annotations of worker class " + w.className + ", which is not in view"
	case bounds.Autoscaled() && paused:
		state = "is paused, so the autoscaler leaves it alone"
	case bounds.Autoscaled():
		state = fmt.Sprintf("is sized by the autoscaler, between %d and %d machines", bounds.Min, bounds.Max)
		if w.isEntry() && len(autoscaler.SizeKeys(w.own)) < len(autoscaler.SizeKeys(w.annotations)) {
			more = " It inherits bounds from worker class " + w.className + "."
		} else if written := replicasAt(pass.Written.Object, replicasField); written != nil && pass.Written != pass.Old && pass.Operation != rules.Stored {
			more = fmt.Sprintf(" Each apply of this file sets it back to %d.", *written)
		}
	case w.isEntry():
		state = "has neither replicas nor usable bounds, so it starts with 1 machine and is scaled by hand"
	default:
		state = "is not autoscaled, and stays at " + phrase.Count(autoscaler.GroupOf(pass.Object).Replicas, "machine")
	}
	if !w.isEntry() && pass.Operation == rules.Stored {
		group := autoscaler.GroupOf(pass.Object)
		if decision.Headline = state; bounds.Autoscaled() && !paused {
			decision.Headline += fmt.Sprintf(", and has %d", group.Replicas)
		}
		if labels := group.GetLabels(); labels[deployments.label]+labels[pools.label] != "" {
			more += " Its annotations, and any fixed size, come from " + nodegroup.Home(group) + "."
		}
	}
	decision.Summary = fmt.Sprintf("Worker group %s %s.%s", w.name, state, more)
	return []rules.Decision{decision}
}
