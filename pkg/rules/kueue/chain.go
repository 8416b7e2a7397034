package kueue

import (
	"cmp"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/suggest"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// queue is a ClusterQueue with all that it refers to.
type queue struct {
	*clusterQueue
	flavors    map[string]*flavorObject
	topologies map[string]*topology
}

// follow goes from a LocalQueue of the subject's namespace to its ClusterQueue, or says which link fails.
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
	if stopped(local.Spec.StopPolicy) {
		return nil, isStopped(ref, local.Spec.StopPolicy)
	}
	target := cluster.Ref{Kind: clusterQueueKind, Name: local.Spec.ClusterQueue}
	found, presence := cluster.GetAs[clusterQueue](pass.Cluster, target)
	switch presence {
	case cluster.Absent:
		return nil, never(fmt.Sprintf("%s points to %s, which %s", ref, target, pass.Cluster.Missing(target)), "An administrator has to create that ClusterQueue, or a LocalQueue for one that exists.")
	case cluster.Unknown:
		return nil, unseen(pass, target)
	}
	resolved, fault := resolve(pass, found)
	if fault == nil || fault.state != rules.Waits {
		fault = cmp.Or(checkNamespace(pass, found), fault)
	}
	return resolved, fault
}

func isStopped(ref cluster.Ref, policy string) *answer {
	return waiting(fmt.Sprintf("%s is stopped (stopPolicy: %s)", ref, policy), "An administrator has to set its stopPolicy to None.")
}

func missingLocalQueue(pass *rules.Pass, ref cluster.Ref) *answer {
	queues := pass.Cluster.All(cluster.Query{Kind: localQueueKind, Namespace: ref.Namespace})
	var names []string
	for _, other := range queues {
		names = append(names, other.GetName())
	}
	cause := fmt.Sprintf("%s %s", ref, pass.Cluster.Missing(ref))
	if ref.Name == "" {
		cause = "it names no queue, and Kueue is configured to hold such jobs too"
	} else if len(names) > 0 {
		cause = fmt.Sprintf("namespace %s has no LocalQueue %s; it has %s", ref.Namespace, ref.Name, phrase.Few(names))
	}
	if len(names) == 0 {
		return never(cause, "Ask an administrator for a LocalQueue in this namespace, and name it in the label "+queueLabel+".")
	}
	nearest, _ := suggest.Nearest(ref.Name, names)
	missing := never(cause, fmt.Sprintf("Set the label %s to a queue that exists, such as %s.", queueLabel, nearest))
	if pass.Kind == workloadKind {
		missing.Edits = []rules.Edit{{Field: "spec.queueName", Value: nearest}}
	} else {
		missing.Edits = []rules.Edit{{Field: queueField, Value: nearest}}
	}
	return missing
}

func noSelector(q *clusterQueue) *answer {
	return never(q.ref().String()+" has no namespaceSelector, and so admits from no namespace", "An administrator has to add one; namespaceSelector: {} selects all.")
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
		return never(fmt.Sprintf("%s admits only from namespaces with %s, and %s is not one", q.ref(), metav1.FormatLabelSelector(q.Spec.NamespaceSelector), namespace),
			"Use another queue, or ask an administrator to label the namespace.")
	}
	return nil
}

// resolve reads what a ClusterQueue refers to. A certain fault wins over something that could not be read.
func resolve(pass *rules.Pass, q *clusterQueue) (*queue, *answer) {
	if stopped(q.Spec.StopPolicy) {
		return nil, isStopped(q.ref(), q.Spec.StopPolicy)
	}
	resolved := &queue{clusterQueue: q, flavors: map[string]*flavorObject{}, topologies: map[string]*topology{}}
	var missing, unknown *answer
	require := func(ref cluster.Ref, presence cluster.Presence) bool {
		if presence == cluster.Absent && missing == nil {
			missing = never(fmt.Sprintf("%s admits nothing, because its %s %s", q.ref(), ref, pass.Cluster.Missing(ref)),
				fmt.Sprintf("An administrator has to create %s, or take it out of the queue.", ref))
		} else if presence == cluster.Unknown && unknown == nil {
			unknown = unseen(pass, ref)
		}
		return presence == cluster.Found
	}
	for _, group := range q.Spec.ResourceGroups {
		for _, listed := range group.Flavors {
			ref := cluster.Ref{Kind: flavorKind, Name: listed.Name}
			flavor, presence := cluster.GetAs[flavorObject](pass.Cluster, ref)
			if resolved.flavors[listed.Name] = flavor; require(ref, presence) && flavor.Spec.TopologyName != "" && topologyOn(pass) {
				ref = cluster.Ref{Kind: topologyKind, Name: flavor.Spec.TopologyName}
				resolved.topologies[listed.Name], presence = cluster.GetAs[topology](pass.Cluster, ref)
				require(ref, presence)
			}
		}
	}
	for _, listed := range q.checks() {
		ref := cluster.Ref{Kind: checkKind, Name: listed.Name}
		if check, presence := cluster.GetAs[admissionCheck](pass.Cluster, ref); require(ref, presence) && missing == nil {
			missing = inactive(ref, check.Status.Conditions)
		}
	}
	// The stored status speaks for the stored objects, not for what the inputs make of them.
	if missing == nil && !pass.Cluster.HasInputsOf(group) {
		missing = inactive(q.ref(), q.Status.Conditions)
	}
	return resolved, cmp.Or(missing, unknown)
}

func inactive(ref cluster.Ref, status conditions) *answer {
	active := status.get("Active")
	if active.Status != "False" {
		return nil
	}
	return waiting(fmt.Sprintf("%s is not active (%s), so the queue admits nothing", ref, active.Reason),
		"An administrator has to mend what its condition Active names.", said(ref, active.Message)...)
}

func said(ref cluster.Ref, message string) []rules.Evidence {
	if message == "" {
		return nil
	}
	return []rules.Evidence{rules.Fact(ref, "says: "+message)}
}

// dispatches tells whether a LocalQueue leads to a MultiKueue admission check.
func dispatches(pass *rules.Pass, name string) cluster.Presence {
	local, presence := cluster.GetAs[localQueue](pass.Cluster, pass.Ref(localQueueKind, name))
	if presence != cluster.Found {
		return presence
	}
	q, presence := cluster.GetAs[clusterQueue](pass.Cluster, cluster.Ref{Kind: clusterQueueKind, Name: local.Spec.ClusterQueue})
	if presence != cluster.Found {
		return presence
	}
	result := cluster.Absent
	for _, listed := range q.checks() {
		switch check, presence := cluster.GetAs[admissionCheck](pass.Cluster, cluster.Ref{Kind: checkKind, Name: listed.Name}); {
		case presence == cluster.Unknown:
			result = cluster.Unknown
		case presence == cluster.Found && check.Spec.ControllerName == multiKueue:
			return cluster.Found
		}
	}
	return result
}

var queueHealth = rules.Rule{
	ID: "kueue/queue-health", Stage: rules.Queue, Kinds: []schema.GroupKind{localQueueKind, clusterQueueKind},
	Doc: "Says whether a LocalQueue or ClusterQueue admits anything, and how much of its quota is in use. " +
		"A ClusterQueue admits nothing without a namespaceSelector, while it is stopped, or while any one of its flavors, topologies or admission checks is missing.",
	Run: checkQueueHealth,
}

func checkQueueHealth(pass *rules.Pass) []rules.Decision {
	var resolved *queue
	var fault *answer
	if pass.Kind == localQueueKind {
		local, _ := cluster.As[localQueue](pass.Object)
		resolved, fault = followLocal(pass, cluster.RefOf(pass.Object), local)
	} else {
		own, _ := cluster.As[clusterQueue](pass.Object)
		if resolved, fault = resolve(pass, own); own.Spec.NamespaceSelector == nil {
			fault = noSelector(own)
		}
	}
	if fault != nil {
		fault.Field, fault.Headline = "spec", ""
		if fault.state == rules.Waits {
			fault.Headline = "takes no work: " + fault.cause
		}
		// Whoever writes a stopPolicy means it.
		if policy, _ := pass.Get("spec.stopPolicy").(string); stopped(policy) && pass.Operation != rules.Stored && fault.Outcome == rules.Block {
			fault.Outcome = rules.Note
		}
		return []rules.Decision{fault.Decision}
	}
	decision := rules.Decision{Outcome: rules.Note, Summary: resolved.ref().String() + " has all that it refers to."}
	if used := describeUse(withStoredUse(pass, resolved.clusterQueue)); len(used) > 0 {
		decision.Summary += " In use: " + phrase.And(used) + "."
	}
	if pass.Operation == rules.Stored {
		decision.Headline = "is active, with " + phrase.Count(resolved.Status.PendingWorkloads, "Workload") + " waiting in " + resolved.ref().String()
	}
	return []rules.Decision{decision}
}

func describeUse(q *clusterQueue) (parts []string) {
	for _, group := range q.Spec.ResourceGroups {
		for _, flavor := range group.Flavors {
			for _, quota := range flavor.Resources {
				at := slot{flavor.Name, quota.Name}
				parts = append(parts, fmt.Sprintf("%s of %s of flavor %s", number(at.resource, q.used(at)), amountOf(at.resource, units(at.resource, quota.NominalQuota)), at.flavor))
			}
		}
	}
	return parts
}
