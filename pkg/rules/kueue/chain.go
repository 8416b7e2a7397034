package kueue

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/suggest"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// queue is a ClusterQueue with all that it refers to.
type queue struct {
	*clusterQueue
	// flavors has an empty one for each that is missing.
	flavors map[string]*flavorObject
	// siblings are the flavors of a flavor's resource group, and levels those of its topology.
	siblings, levels map[string][]string
	// whole says that its flavors, topologies and cohorts are all there, so that a job can be judged behind its other faults.
	whole bool
}

// follow goes from a LocalQueue of the subject's namespace to its ClusterQueue, and says which links fail.
// It returns the queue as well wherever that can be reached.
func follow(pass *rules.Pass, name string) (*queue, *answer) {
	ref := pass.Ref(localQueueKind, name)
	local, presence := cluster.GetAs[localQueue](pass.Cluster, ref)
	switch presence {
	case cluster.Absent:
		return nil, missingLocalQueue(pass, ref)
	case cluster.Unknown:
		return nil, unseen(pass, ref)
	}
	return followLocal(pass, ref, local)
}

func followLocal(pass *rules.Pass, ref cluster.Ref, local *localQueue) (*queue, *answer) {
	halted := isStopped(ref, local.Spec.StopPolicy)
	target := cluster.Ref{Kind: clusterQueueKind, Name: local.Spec.ClusterQueue}
	found, presence := cluster.GetAs[clusterQueue](pass.Cluster, target)
	switch presence {
	case cluster.Absent:
		return nil, foremost(halted, never(rules.MissingObject, fmt.Sprintf("%s points to %s, which %s", ref, target, pass.Cluster.Missing(target)),
			"An administrator has to create that ClusterQueue, or a LocalQueue for one that exists."))
	case cluster.Unknown:
		return nil, foremost(halted, unseen(pass, target))
	}
	resolved, fault := resolve(pass, found)
	return resolved, foremost(halted, fault, checkNamespace(pass, found))
}

func isStopped(ref cluster.Ref, policy string) *answer {
	if !stopped(policy) {
		return nil
	}
	return paused(fmt.Sprintf("%s is stopped (stopPolicy: %s)", ref, policy), "An administrator has to set its stopPolicy to None.")
}

func missingLocalQueue(pass *rules.Pass, ref cluster.Ref) *answer {
	queues := pass.Cluster.All(cluster.Query{Kind: localQueueKind, Namespace: ref.Namespace})
	var names []string
	for _, other := range queues {
		names = append(names, other.GetName())
	}
	clause := fmt.Sprintf("%s %s", ref, pass.Cluster.Missing(ref))
	if ref.Name == "" {
		clause = "it names no queue, and Kueue is configured to hold such jobs too"
	} else if len(names) > 0 {
		clause = fmt.Sprintf("namespace %s has no LocalQueue %s; it has %s", ref.Namespace, ref.Name, phrase.Few(names))
	}
	if len(names) == 0 {
		return never(rules.MissingObject, clause, "Ask an administrator for a LocalQueue in this namespace, and name it in the label "+queueLabel+".")
	}
	nearest, _ := suggest.Nearest(ref.Name, names)
	missing := never(rules.MissingObject, clause, fmt.Sprintf("Set the label %s to a queue that exists, such as %s.", queueLabel, nearest))
	missing.Edits = []rules.Edit{{Field: queueFieldOf(pass.Kind), Value: nearest}}
	return missing
}

func noSelector(q *clusterQueue) *answer {
	if q.Spec.NamespaceSelector != nil {
		return nil
	}
	return never(rules.Queued, q.ref().String()+" has no namespaceSelector, and so admits from no namespace", "An administrator has to add one; namespaceSelector: {} selects all.")
}

func checkNamespace(pass *rules.Pass, q *clusterQueue) *answer {
	if q.Spec.NamespaceSelector == nil {
		return noSelector(q)
	}
	namespace := pass.Object.GetNamespace()
	switch matches, known := selects(pass, q.Spec.NamespaceSelector, namespace); {
	case !known:
		return unseen(pass, cluster.Ref{Kind: kinds.Namespace, Name: namespace})
	case !matches:
		return never(rules.Queued, fmt.Sprintf("%s admits only from namespaces with %s, and %s is not one", q.ref(), metav1.FormatLabelSelector(q.Spec.NamespaceSelector), namespace),
			"Use another queue, or ask an administrator to label the namespace.")
	}
	return nil
}

// resolver reads what a ClusterQueue refers to.
type resolver struct {
	pass *rules.Pass
	*queue
	faults []*answer
	// missing are named together, since each has the same fix.
	missing []cluster.Ref
}

// resolve also returns why the queue admits nothing. A certain fault wins over something that could not be read.
func resolve(pass *rules.Pass, q *clusterQueue) (*queue, *answer) {
	r := &resolver{pass: pass, queue: &queue{
		clusterQueue: q, flavors: map[string]*flavorObject{}, siblings: map[string][]string{}, levels: map[string][]string{},
	}}
	for _, group := range policyOf(q).Groups {
		for _, name := range group.Flavors {
			r.siblings[name] = group.Flavors
			r.readFlavor(name)
		}
	}
	r.faults = append(r.faults, inCycle(pass, q))
	r.whole = len(r.missing) == 0 && foremost(r.faults...) == nil
	for _, listed := range q.checks() {
		ref := cluster.Ref{Kind: checkKind, Name: listed.Name}
		check, presence := cluster.GetAs[admissionCheck](pass.Cluster, ref)
		if r.require(ref, presence) {
			r.faults = append(r.faults, inactiveCheck(pass, ref, check))
		}
	}
	fault := foremost(isStopped(q.ref(), q.Spec.StopPolicy), r.lacks(), foremost(r.faults...))
	// The stored status speaks for the stored objects, not for what the inputs make of them.
	if !fault.blocks() && !pass.Cluster.HasInputsOf(group) {
		fault = foremost(inactive(q.ref(), q.Status.Conditions), fault)
	}
	return r.queue, fault
}

func (r *resolver) require(ref cluster.Ref, presence cluster.Presence) bool {
	switch {
	case presence == cluster.Absent && !slices.Contains(r.missing, ref):
		r.missing = append(r.missing, ref)
	case presence == cluster.Unknown:
		r.faults = append(r.faults, unseen(r.pass, ref))
	}
	return presence == cluster.Found
}

func (r *resolver) readFlavor(name string) {
	ref := cluster.Ref{Kind: flavorKind, Name: name}
	flavor, presence := cluster.GetAs[flavorObject](r.pass.Cluster, ref)
	r.flavors[name] = cmp.Or(flavor, &flavorObject{})
	if !r.require(ref, presence) || flavor.Spec.TopologyName == "" || !topologyFeature.on(r.pass) {
		return
	}
	ref = cluster.Ref{Kind: topologyKind, Name: flavor.Spec.TopologyName}
	found, presence := cluster.GetAs[topologyObject](r.pass.Cluster, ref)
	switch {
	case !r.require(ref, presence):
	case len(found.Spec.Levels) == 0:
		r.faults = append(r.faults, undecided(ref.String()+" has no levels", "Give it at least one in spec.levels."))
	default:
		r.levels[name] = found.levels()
	}
}

func (r *resolver) lacks() *answer {
	if len(r.missing) == 0 {
		return nil
	}
	var names []string
	for _, ref := range r.missing {
		names = append(names, ref.String())
	}
	clause := fmt.Sprintf("%s admits nothing, because its %s %s", r.ref(), names[0], r.pass.Cluster.Missing(r.missing[0]))
	if len(names) > 1 {
		clause += ", and it lacks " + phrase.Few(names[1:]) + " too"
	}
	return never(rules.MissingObject, clause, fmt.Sprintf("An administrator has to create %s, or take %s out of the queue.", phrase.Few(names), phrase.Plural(len(names), "it", "them")))
}

func inCycle(pass *rules.Pass, q *clusterQueue) *answer {
	if q.cohort() == "" {
		return nil
	}
	_, cycle := forestOf(pass.Cluster).rootOf(q.cohort())
	if cycle == nil {
		return nil
	}
	return cycleOf(q.ref().String()+" admits nothing, because the Cohorts above it", cycle)
}

func cycleOf(subject string, cycle []string) *answer {
	return never(rules.Queued, subject+" form a cycle: "+strings.Join(cycle, " → "),
		"An administrator has to remove the parentName of the Cohort that is meant to be the root.")
}

func inactive(ref cluster.Ref, status conditions) *answer {
	if !status.fails("Active") {
		return nil
	}
	active := status.get("Active")
	return paused(fmt.Sprintf("%s is not active (%s), so the queue admits nothing", ref, active.Reason),
		"An administrator has to mend what its condition Active names.", said(ref, active.Message)...)
}
