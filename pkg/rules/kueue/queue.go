package kueue

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

var queueRule = rules.Rule{
	ID: "kueue/queue", Stage: rules.Queue, Kinds: append(slices.Clone(heldKinds), workloadKind), Reads: queueReads,
	Doc: "Says whether a queued job starts, and on which flavors; or why it waits, and whether waiting helps. " +
		"It follows the LocalQueue to its ClusterQueue, and tries the flavors in order by topology, taints, labels and quota, with borrowing in a cohort. " +
		"The chosen flavors' labels and tolerations are added to the job's pods.\n\n" +
		"Where a stored Workload has Kueue's own answer, that wins. " +
		"Where preemption, a topology, an admission check or the order of a StrictFIFO queue decides, the state is unknown. " +
		"Each input is judged alone: inputs do not take quota from each other.",
	Run: runQueue,
}

func runQueue(pass *rules.Pass) []rules.Decision {
	field := queueField
	if pass.Kind == workloadKind {
		field = "spec.queueName"
	} else if queuedByPod(pass.Kind) || !isHeld(pass) {
		return nil
	}
	name, _ := pass.Get(field).(string)
	demands := demandsOf(pass, setsOf(pass, pass.Object))
	result, stored := decide(pass, name, demands)
	if result == nil {
		return nil
	}
	result.Field = field
	if result.state == "" {
		return []rules.Decision{result.Decision}
	}
	state := &rules.QueueState{State: result.state, MultiKueue: dispatches(pass, name)}
	if stored != nil && stored.Status.ClusterName != "" {
		state.MultiKueue = cluster.Found
	}
	if pass.Result.Queue = state; result.state == rules.Starts {
		state.Flavors = map[string]map[string]string{}
		for i, assigned := range result.assigned {
			state.Flavors[demands[i].name] = map[string]string{}
			for resource, flavor := range assigned {
				state.Flavors[demands[i].name][resource] = flavor
			}
		}
	}
	if pass.Kind == workloadKind || state.Elsewhere() {
		return []rules.Decision{result.Decision}
	}
	return append([]rules.Decision{result.Decision}, releaseAll(pass, name, demands, result.assigned, stored)...)
}

func storedObject(pass *rules.Pass) *unstructured.Unstructured {
	if pass.Operation == rules.Stored {
		return pass.Object
	}
	return pass.Old
}

// decide gives no answer for an object that is past its queue and has no Workload.
func decide(pass *rules.Pass, name string, demands []demand) (*answer, *workload) {
	old := storedObject(pass)
	if old == nil {
		return cmp.Or(incompleteGroup(pass), forecast(pass, name, demands)), nil
	}
	w, presence := workloadOf(pass, old)
	if w == nil {
		switch released := !isSuspended(old); {
		case hasEnded(old), released && presence == cluster.Absent:
			return nil, nil
		case released:
			return noted(rules.QueueUnknown, "", "It is not held back now. "+unseen(pass, cluster.Ref{Kind: workloadKind, Namespace: old.GetNamespace()}).Summary), nil
		}
		return cmp.Or(incompleteGroup(pass), forecast(pass, name, demands)), nil
	}
	changed := pass.Old != nil && (name != w.Spec.QueueName || !slices.EqualFunc(demands, demandsOf(pass, setsOf(pass, old)), demand.sameAs))
	if own := w.settled(demands); own != nil {
		if pass.Kind == kinds.Pod && own.state == rules.Starts && w.Status.ClusterName == "" && !isSuspended(old) {
			// Of a released pod, the news is where it runs.
			own.Headline = ""
		}
		if changed && own.state == rules.Starts {
			own.Summary += " That is for the stored pods; if this update changes their number or requests, Kueue may queue the job again."
		}
		return own, w
	}
	if changed || pass.Cluster.HasInputsOf(group) && pass.Kind != workloadKind {
		return forecast(pass, name, demands), nil
	}
	return w.overrule(forecast(pass, name, demands)), nil
}

func forecast(pass *rules.Pass, name string, demands []demand) *answer {
	if selectsCluster(pass) {
		return never("Kueue suspends a RayJob that has only a clusterSelector, but makes no Workload for it (as of v0.19.2)",
			"Submit it outside any queue, and queue the RayCluster instead; or give it a rayClusterSpec.")
	}
	q, fault := follow(pass, name)
	switch {
	case fault != nil:
		return fault
	case len(demands) == 0:
		return undecided("the pods of this "+pass.Kind.Kind+" are not known", askKueue)
	}
	return predict(pass, q, demands)
}

// incompleteGroup holds back a stored pod whose group has too few pods for a Workload.
func incompleteGroup(pass *rules.Pass) *answer {
	name, _ := pass.Label(podGroupLabel)
	if pass.Kind != kinds.Pod || name == "" {
		return nil
	}
	pass.Assume("All pods of a Kueue pod group are taken to be submitted, and to be like the one that is explained.")
	if pass.Operation != rules.Stored {
		return nil
	}
	pods, complete := pass.Cluster.List(cluster.Query{Kind: kinds.Pod, Namespace: pass.Object.GetNamespace()})
	members := 0
	for _, pod := range pods {
		if pod.GetLabels()[podGroupLabel] == name {
			members++
		}
	}
	if size := setsOf(pass, pass.Object)[0].Count; complete && int64(members) < size {
		return waiting(fmt.Sprintf("its group %s has %d of %s, and is queued only when it is whole", name, members, phrase.Count(size, "pod")),
			"Create the other pods, or correct the annotation "+groupSizeAnnotation+".")
	}
	return nil
}
