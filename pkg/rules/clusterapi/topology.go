package clusterapi

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/semver"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/suggest"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/autoscaler"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/clusterapi/internal/nodegroup"
)

func reconciled(pass *rules.Pass, class *unstructured.Unstructured) bool {
	if pass.Management.IsInput(cluster.RefOf(class)) {
		return true
	}
	holds := func(conditions, wanted string) bool {
		return slices.ContainsFunc(fieldpath.List(class.Object, conditions), func(condition any) bool {
			return fieldpath.String(condition, "type") == wanted && fieldpath.String(condition, "status") != "False"
		})
	}
	switch {
	case max(class.GetGeneration(), 1) != fieldpath.IntOr(class.Object, "status.observedGeneration", 0):
		return false
	case isV1beta2(class):
		return holds("status.conditions", "VariablesReady")
	case pass.Has(servesV1beta2) && (fieldpath.Get(class.Object, "status.v1beta2.conditions") != nil || !mayRunOlder(pass)):
		return holds("status.v1beta2.conditions", "VariablesReady")
	}
	return holds("status.conditions", "VariablesReconciled")
}

// mayRunOlder reports whether a status may come from a manager before v1.11.0, as in the preview of an upgrade.
// The newer manager would add its own condition at once.
func mayRunOlder(pass *rules.Pass) bool {
	running, _, _ := detect(pass.Management)
	if _, versioned := semver.Position(running); versioned {
		return !servesV1beta2.In(running)
	}
	// With no manager to go by, the doubt is granted only where the verdict does not depend on it.
	return pass.Has(usesUnreconciled)
}

// usableClass returns the class that admission checks a Cluster against, or nil.
func usableClass(pass *rules.Pass) *unstructured.Unstructured {
	class, presence := pass.Management.Get(classOf(pass, pass.Object))
	if presence == cluster.Found && (pass.Has(usesUnreconciled) || reconciled(pass, class)) {
		return class
	}
	return nil
}

var classLookup = rules.Rule{
	ID: "cluster-api/cluster-class", Stage: rules.Validate, Kinds: onClusters, Run: checkClass,
	Doc: "A Cluster's ClusterClass is missing or not reconciled. A create is then admitted with a warning, and an update is refused if the class is missing. " +
		"Before v1.12.0 an unreconciled class takes no part in the checks, so a conflict with it can be stored.",
}

func checkClass(pass *rules.Pass) []rules.Decision {
	if !hasTopology(pass) {
		return nil
	}
	ref, field := classOf(pass, pass.Object), classNameField(pass.Object)
	fix := "Create that ClusterClass, or name one that exists."
	switch class, presence := pass.Management.Get(ref); {
	case presence == cluster.Unknown:
		return classNotInView(pass, ref)
	case presence == cluster.Absent && pass.Operation == rules.Create:
		return []rules.Decision{decide(rules.Warn, field, fix, "%s %s. The Cluster is admitted unchecked, and gets no machines until the class is there.", ref, pass.Management.Missing(ref))}
	case presence == cluster.Absent:
		// Upstream reports this path for both API versions.
		return []rules.Decision{decide(rules.Deny, topologyField+".class", fix, "%s %s, and an update needs it.", ref, pass.Management.Missing(ref))}
	case !reconciled(pass, class):
		decision := decide(rules.Warn, field, "Wait for it, or look at its status.conditions.", "%s is not reconciled, so the topology waits for it.", ref)
		if !pass.Has(usesUnreconciled) {
			decision.Summary += " This release does not check the Cluster against such a class."
		}
		return []rules.Decision{decision}
	}
	return nil
}

func classNotInView(pass *rules.Pass, ref cluster.Ref) []rules.Decision {
	for _, w := range entries(pass.Object, nil) {
		if w.excluded(pass) && len(autoscaler.SizeKeys(w.own)) == 0 {
			decision := pass.NotInView(w.replicasField, "Whether worker group "+w.name+" may set replicas", ref)
			decision.Summary += " It may not if its worker class has a size annotation."
			return []rules.Decision{decision}
		}
	}
	pass.Assume(fmt.Sprintf("%s is not in view, so it is taken to exist and to have the worker classes that are named.", ref))
	return nil
}

var workerClassExists = rules.Rule{
	ID: "cluster-api/worker-class", Stage: rules.Validate, Kinds: onClusters, Run: checkWorkerClasses,
	Doc: "Each entry of a topology must name a worker class from the same list of its ClusterClass: machineDeployments or machinePools.",
}

func checkWorkerClasses(pass *rules.Pass) (decisions []rules.Decision) {
	if !hasTopology(pass) || usableClass(pass) == nil {
		return nil
	}
	class := usableClass(pass)
	for _, w := range entries(pass.Object, class) {
		if w.class != nil {
			continue
		}
		var known []string
		for _, candidate := range workerClasses(class) {
			if candidate.list == w.list {
				known = append(known, candidate.name)
			}
		}
		decision := decide(rules.Deny, w.path+".class", "Add that worker class to the ClusterClass.",
			"Worker group %s names the class %q, which is not among the %s of %s.", w.name, w.className, w.list.field, cluster.RefOf(class))
		if nearest, _ := suggest.Nearest(w.className, known); nearest != "" {
			decision.Fix = "Use " + phrase.Or(known) + ", or add that worker class to the ClusterClass."
			decision.Edits = []rules.Edit{{Field: decision.Field, Value: nearest}}
		}
		decisions = append(decisions, decision)
	}
	return decisions
}

// excluded reports whether admission forbids size annotations for the entry.
func (w *worker) excluded(pass *rules.Pass) bool {
	return w.list == deployments && w.replicas != nil && pass.Has(excludesReplicas)
}

// conflicts tells where an entry that may have no size annotations has some.
func (w *worker) conflicts(pass *rules.Pass) (own, inherited []string) {
	if !w.excluded(pass) {
		return nil, nil
	}
	if w.class != nil {
		inherited = autoscaler.SizeKeys(w.class.annotations)
	}
	return autoscaler.SizeKeys(w.own), inherited
}

func describeKeys(keys []string) string {
	if len(keys) == 1 {
		return "the autoscaler's " + nodegroup.Short(keys[0]) + " annotation"
	}
	return "the autoscaler's min-size and max-size annotations"
}

// toAutoscaler is the fix that hands an entry's size over. With one annotation, that size would become 1.
func toAutoscaler(w *worker) string {
	for _, key := range []string{autoscaler.MinKey, autoscaler.MaxKey} {
		if _, present := w.annotations[key]; !present {
			return "Remove replicas and add the " + nodegroup.Short(key) + " annotation, so that the autoscaler sizes the group; with only one, an unset size becomes 1."
		}
	}
	return "Remove replicas and keep both annotations, so that the autoscaler sizes the group."
}

var exclusion = rules.Rule{
	ID: "cluster-api/replicas-and-autoscaler", Stage: rules.Validate, Kinds: onClusters, Run: checkExclusion,
	Doc: "From v1.8.0, an entry of a topology's machineDeployments cannot have both replicas and one of the autoscaler's size annotations. " +
		"They count on the entry and on its worker class, whatever their value. Zero replicas count too.",
}

func checkExclusion(pass *rules.Pass) (decisions []rules.Decision) {
	if !hasTopology(pass) {
		return nil
	}
	for _, w := range entries(pass.Object, usableClass(pass)) {
		own, inherited := w.conflicts(pass)
		denial := rules.Decision{Outcome: rules.Deny, Field: w.namedReplicasField(), Edits: []rules.Edit{{Field: w.replicasField}}}
		if len(own) > 0 {
			denial.Summary = fmt.Sprintf("Worker group %s has both replicas and %s.", w.name, describeKeys(own))
			denial.Fix = toAutoscaler(w) + " For a fixed size, remove the annotations."
			decisions = append(decisions, denial)
		}
		if len(inherited) > 0 {
			denial.Summary = fmt.Sprintf("Worker group %s has replicas, and its worker class %s has %s.", w.name, w.className, describeKeys(inherited))
			denial.Fix = toAutoscaler(w) + " For a fixed size, use another worker class or edit this one."
			denial.Because = []rules.Evidence{rules.Fact(classOf(pass, pass.Object), "has them at "+w.class.metadata+".annotations")}
			decisions = append(decisions, denial)
		}
	}
	return decisions
}

var classUpdate = rules.Rule{
	ID: "cluster-api/class-breaks-cluster", Stage: rules.Validate, Kinds: []schema.GroupKind{classKind}, Run: checkClassUsers,
	Doc: "From v1.8.0, an update of a ClusterClass is refused while a Cluster that uses it would have both replicas and a size annotation. " +
		"It does not matter what the update changes, nor whether the annotation is the class's or the Cluster's own.\n\n" +
		"A create is not checked, and gets a warning if a Cluster that waits for the class has such a conflict.",
}

func checkClassUsers(pass *rules.Pass) (decisions []rules.Decision) {
	if gateOff(pass, topologyGate) != nil || !pass.Has(excludesReplicas) {
		return nil
	}
	if pass.Management.Local() {
		if slices.ContainsFunc(workerClasses(pass.Object), func(c *workerClass) bool { return c.list == deployments && len(autoscaler.SizeKeys(c.annotations)) > 0 }) {
			pass.Assume("Stored Clusters were not checked: one that sets replicas on a worker class with size annotations blocks an update of its ClusterClass.")
		}
		return nil
	}
	query := cluster.Query{Kind: clusterKind}
	if !pass.Has(foreignClasses) {
		query.Namespace = pass.Object.GetNamespace()
	}
	users, complete := pass.Management.List(query)
	for _, user := range users {
		stored, presence := pass.Management.Stored(cluster.RefOf(user))
		if presence != cluster.Found {
			continue
		}
		broken := brokenEntries(pass, user)
		if len(broken) == 0 && pass.Operation == rules.Update && len(brokenEntries(pass, stored)) > 0 {
			broken = append(broken, decide(rules.Warn, "spec.workers", fmt.Sprintf("Apply %s before this class. If it hands a size over, give its entry both size annotations.", cluster.RefOf(user)),
				"The update passes only once %s is applied: as it is stored, that Cluster would have both replicas and a size annotation.", cluster.RefOf(user)))
		}
		decisions = append(decisions, broken...)
	}
	if !complete && pass.Operation == rules.Update {
		decisions = append(decisions, decide(rules.Unknown, "spec.workers", pass.HowToSupply(),
			"Whether the update conflicts with a Cluster depends on the list of Clusters, which %s.", pass.Management.Missing(cluster.Ref{Kind: clusterKind})))
	}
	return decisions
}

func brokenEntries(pass *rules.Pass, user *unstructured.Unstructured) (decisions []rules.Decision) {
	if classOf(pass, user) != cluster.RefOf(pass.Object) {
		return nil
	}
	ref := cluster.RefOf(user)
	for _, w := range entries(user, pass.Object) {
		own, inherited := w.conflicts(pass)
		fix := fmt.Sprintf("First remove replicas from worker group %s of %s", w.name, ref)
		if len(own) > 0 {
			decisions = append(decisions, decide(rules.Deny, w.namedReplicasField(), fix+", or its size annotations.",
				"%s has both replicas and %s on worker group %s, which blocks every update of its class.", ref, describeKeys(own), w.name))
		}
		if len(inherited) > 0 {
			denial := decide(rules.Deny, w.namedReplicasField(), fmt.Sprintf("%s, or keep the size annotations off worker class %s.", fix, w.className),
				"%s sets replicas on worker group %s, and its worker class %s has %s.", ref, w.name, w.className, describeKeys(inherited))
			for _, key := range inherited {
				denial.Edits = append(denial.Edits, rules.Edit{Field: fieldpath.Key(w.class.metadata+".annotations", key)})
			}
			decisions = append(decisions, denial)
		}
	}
	for i := range decisions {
		if pass.Operation == rules.Create {
			decisions[i].Outcome = rules.Warn
			decisions[i].Summary += " A create is not checked, but later updates of both are refused."
		}
	}
	return decisions
}
