package clusterapi

import (
	"fmt"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/autoscaler"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/clusterapi/internal/nodegroup"
)

const replicasField = "spec.replicas"

// defaulted is the size that a group without replicas gets.
type defaulted struct {
	size int64
	why  string
	// bounded says that the size annotations decide, and unparsed which of them are no 32-bit integer.
	bounded  bool
	unparsed []string
}

func defaultSize(pass *rules.Pass, w *worker, stored *int64) defaulted {
	keys := autoscaler.SizeKeys(w.annotations)
	if len(keys) < 2 {
		return defaulted{size: 1, why: "the default without both size annotations"}
	}
	if trait := defaultsFromBounds[w.kind]; !pass.Has(trait) {
		return defaulted{size: 1, why: fmt.Sprintf("the default of a %s before %s, whatever its annotations", w.kind.Kind, trait.From)}
	}
	result, sizes := defaulted{bounded: true}, map[string]int64{}
	for _, key := range keys {
		var err error
		if sizes[key], err = strconv.ParseInt(w.annotations[key], 10, 32); err != nil {
			result.unparsed = append(result.unparsed, key)
		}
	}
	switch {
	case stored == nil || *stored < sizes[autoscaler.MinKey]:
		result.size, result.why = sizes[autoscaler.MinKey], "the autoscaler's min-size"
	case *stored > sizes[autoscaler.MaxKey]:
		result.size, result.why = sizes[autoscaler.MaxKey], "the autoscaler's max-size"
	default:
		result.size, result.why = *stored, "the stored size, which is within the autoscaler's bounds"
	}
	return result
}

func storedReplicas(pass *rules.Pass) *int64 {
	if pass.Old == nil {
		return nil
	}
	return replicasAt(pass.Old.Object, replicasField)
}

var defaultReplicas = rules.Rule{
	ID: "cluster-api/default-replicas", Stage: rules.Mutate, Kinds: autoscaler.Kinds, Run: fillReplicas,
	Doc: "A MachineDeployment, MachineSet or MachinePool without replicas gets a number. With both size annotations it is min-size on create, " +
		"and on update the stored size, moved into the bounds. Otherwise it is 1. A bound that is no 32-bit integer is refused.\n\n" +
		"The annotations count from v1.4.0 for a MachineDeployment, v1.7.0 for a MachineSet and v1.8.0 for a MachinePool.",
}

func fillReplicas(pass *rules.Pass) (decisions []rules.Decision) {
	if pass.Operation == rules.Stored || pass.Get(replicasField) != nil {
		return nil
	}
	w := &worker{kind: pass.Kind, annotations: autoscaler.GroupOf(pass.Object).Annotations}
	result := defaultSize(pass, w, storedReplicas(pass))
	for _, key := range result.unparsed {
		example := map[string]string{autoscaler.MinKey: "1", autoscaler.MaxKey: "4"}[key]
		decision := decide(rules.Deny, rules.AnnotationField(key), fmt.Sprintf("Write decimal digits alone, such as %q.", example),
			"The %s annotation is %.40q, which is no 32-bit integer, and replicas would default from it.", nodegroup.Short(key), w.annotations[key])
		decision.Edits = []rules.Edit{{Field: decision.Field, Value: example}}
		decisions = append(decisions, decision)
	}
	if decisions != nil {
		return decisions
	}
	pass.Set(replicasField, result.size)
	return []rules.Decision{decide(rules.Changed, replicasField, "", "The unset replicas become %d, %s.", result.size, result.why)}
}

var negativeReplicas = rules.Rule{
	ID: "cluster-api/negative-replicas", Stage: rules.Validate, Kinds: autoscaler.Kinds,
	Doc: "The API server refuses a negative number of replicas, also one that defaults from a negative size annotation.",
	Run: func(pass *rules.Pass) []rules.Decision {
		replicas := fieldpath.IntOr(pass.Object.Object, replicasField, 0)
		if replicas >= 0 {
			return nil
		}
		decision := decide(rules.Deny, replicasField, "Use 0 or more, in replicas and in the size annotations.", "The group would have %d replicas.", replicas)
		decision.Edits = []rules.Edit{{Field: replicasField, Value: int64(0)}}
		return []rules.Decision{decision}
	},
}

// resize is what an update does to the size of a running group.
type resize struct {
	from, to int64
	// unset says that the update has no replicas.
	unset bool
	// reset says why, if the new size is a default that ignores the old one.
	reset string
	// scaler is who set the size last through the scale subresource, if anyone did.
	scaler string
	group  cluster.Ref
}

// scaleManager finds the manager that owns replicas through the scale subresource.
func scaleManager(object map[string]any) string {
	for _, entry := range fieldpath.List(object, "metadata.managedFields") {
		if fieldpath.String(entry, "subresource") == "scale" {
			return fieldpath.String(entry, "manager")
		}
	}
	return ""
}

func scaleManagerAlone(object map[string]any) map[string]any {
	if manager := scaleManager(object); manager != "" {
		return map[string]any{"metadata.managedFields": []any{map[string]any{"manager": manager, "operation": "Update", "subresource": "scale"}}}
	}
	return nil
}

// madeFrom returns the stored group of a topology's entry, or nil.
func madeFrom(pass *rules.Pass, w *worker) *unstructured.Unstructured {
	groups := pass.Management.All(cluster.Query{Kind: w.kind, Namespace: pass.Object.GetNamespace()})
	for _, group := range groups {
		if labels := group.GetLabels(); labels[autoscaler.ClusterNameKey] == pass.Object.GetName() && labels[w.list.label] == w.name {
			return group
		}
	}
	return nil
}

func (w *worker) sameAs(other *worker) bool { return w.list == other.list && w.name == other.name }

func resizeOf(pass *rules.Pass, w *worker) (r resize, known bool) {
	if pass.Old == nil {
		return r, false
	}
	running, from, unset := pass.Old, storedReplicas(pass), fieldpath.Get(pass.Result.Before, replicasField) == nil
	if w.isEntry() {
		before := entries(pass.Old, nil)
		i := slices.IndexFunc(before, w.sameAs)
		// The topology controller writes nothing for an entry that had no replicas and has none.
		if unset = w.replicas == nil; i < 0 || (unset && (before[i].replicas == nil || w.classUnseen())) {
			return r, false
		}
		if running, from = madeFrom(pass, w), before[i].replicas; running != nil {
			from = new(autoscaler.GroupOf(running).Replicas)
		}
	}
	if from == nil {
		return r, false
	}
	if r.from = *from; running != nil {
		r.scaler, r.group = scaleManager(running.Object), cluster.RefOf(running)
	}
	if r.unset = unset; !unset {
		r.to = *w.replicas
		return r, true
	}
	result := defaultSize(pass, w, from)
	if r.to, r.scaler = result.size, ""; !result.bounded {
		r.reset = result.why
	}
	return r, result.unparsed == nil
}

// undoes reports whether the write takes back a move of the autoscaler.
func (r resize) undoes(w *worker) bool {
	return r.scaler != "" && r.scaler != "kubectl" && r.from != r.to && autoscaler.BoundsOf(w.annotations).Autoscaled()
}

func (r resize) decision(w *worker, verb string) rules.Decision {
	change := fmt.Sprintf("%s %s from %d to %s", verb, w.name, r.from, phrase.Count(r.to, "machine"))
	decision := rules.Decision{Outcome: rules.Warn, Field: w.replicasField, Fix: fmt.Sprintf("If that is not meant, set replicas to %d.", r.from)}
	switch {
	case r.unset && r.reset == "":
		decision.Fix = fmt.Sprintf("If that is not meant, keep max-size at %d or more.", r.from)
	case r.reset != "":
		change += ", because unset replicas become 1, " + r.reset
		decision.Fix = fmt.Sprintf("Keep replicas: %d.", r.from)
		if len(autoscaler.SizeKeys(w.annotations)) < 2 {
			decision.Fix = fmt.Sprintf("Keep replicas: %d, or set both size annotations.", r.from)
		}
	case r.undoes(w):
		change += " and undoes the autoscaler, which set the size last"
		decision.Because = []rules.Evidence{rules.Fact(r.group, fmt.Sprintf("was scaled to %d by %s, through the scale subresource", r.from, r.scaler))}
		fallthrough
	case autoscaler.BoundsOf(w.annotations).Autoscaled():
		decision.Fix = handOver
	}
	decision.Summary, decision.Headline = "Applying this "+change+".", "is resized: applying this "+change
	return decision
}

const handOver = "Remove replicas from the file and keep both size annotations; with only one, an unset size becomes 1."

var shrink = rules.Rule{
	ID: "cluster-api/shrink", Stage: rules.Validate, Kinds: withWorkers, Run: checkShrink,
	Reads: []rules.Read{
		{Kind: autoscaler.Deployment, Extract: scaleManagerAlone}, {Kind: autoscaler.Set, Extract: scaleManagerAlone}, {Kind: autoscaler.Pool, Extract: scaleManagerAlone},
	},
	Doc: "An update makes a running worker group smaller, so its nodes are drained. Often nobody means it: the file has a number from before " +
		"the autoscaler grew the group, or replicas is dropped without both size annotations, which makes it 1.",
}

func checkShrink(pass *rules.Pass) (decisions []rules.Decision) {
	all := workers(pass)
	for _, w := range all {
		if r, known := resizeOf(pass, w); known && r.to < r.from && r.to >= 0 {
			decisions = append(decisions, r.decision(w, "shrinks"))
		}
	}
	if pass.Kind != clusterKind || pass.Old == nil || !hasTopology(pass) {
		return decisions
	}
	for _, before := range entries(pass.Old, nil) {
		if !slices.ContainsFunc(all, before.sameAs) {
			decisions = append(decisions, decide(rules.Warn, topologyField+".workers", "If that is not meant, keep the entry under its name.",
				"Applying this deletes worker group %s with all its machines.", before.name))
		}
	}
	return decisions
}

var undoesAutoscaler = rules.Rule{
	ID: "cluster-api/overrides-autoscaler", Stage: rules.Validate, Kinds: withWorkers, Run: eachWorker(checkOverride),
	Doc: "Something other than the autoscaler sets the size of a group. A topology's replicas beside size annotations are admitted on a machine pool, " +
		"before v1.8.0, or while the class is not usable; the topology controller then undoes every move of the autoscaler. " +
		"An apply can also grow a group that the autoscaler has shrunk, or start a machine in a group at 0 by dropping replicas.",
}

func checkOverride(pass *rules.Pass, w *worker) []rules.Decision {
	if r, known := resizeOf(pass, w); known && r.to > r.from && (r.reset != "" || r.undoes(w)) {
		return []rules.Decision{r.decision(w, "grows")}
	}
	keys := autoscaler.SizeKeys(w.annotations)
	if !w.isEntry() || w.replicas == nil || len(keys) == 0 {
		return nil
	}
	decision := decide(rules.Warn, w.replicasField, handOver,
		"Worker group %s has both replicas and %s, so the topology controller sets it back to %d after every move of the autoscaler.", w.name, describeKeys(keys), *w.replicas)
	switch {
	case w.excluded(pass) && (len(autoscaler.SizeKeys(w.own)) > 0 || usableClass(pass) != nil):
		return nil
	case w.excluded(pass):
		decision.Summary += " Once the class is reconciled, updates of the Cluster and of the class are refused."
	case w.list == deployments:
		decision.Summary += " From v1.8.0, updates of the Cluster and of its class are refused."
	}
	return []rules.Decision{decision}
}
