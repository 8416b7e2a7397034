package kueue

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

var queueRule = rules.Rule{
	ID: "kueue/queue", Stage: rules.Queue, Kinds: append(slices.Clone(heldKinds), workloadKind), Reads: queueReads,
	Doc: "Says whether a queued job starts, on which flavors and hosts, and whom it evicts; or why it waits, and whether waiting helps. " +
		"It follows the LocalQueue to its ClusterQueue, and tries the flavors in order by topology, taints, labels and quota, with borrowing in a tree of cohorts, " +
		"preemption, fair sharing and partial admission. The chosen flavors' labels and tolerations are added to the job's pods.\n\n" +
		"A job that waits gets its place in the queue, the head that blocks it, or the Workloads that hold its quota. " +
		"If a second cause stands behind the first, both are named. A job that evicts others, or starts with fewer pods, is a warning.\n\n" +
		"Where a stored Workload has Kueue's own answer, that wins. The state is unknown in a race with another Workload, " +
		"under a feature gate that is not modelled, or when the answer turns on objects that are out of view. " +
		"Each input is judged alone: inputs do not take quota from each other.",
	Run: runQueue, Also: []rules.Topic{togetherTopic}, Together: checkTogether,
}

func queueFieldOf(kind schema.GroupKind) string {
	if kind == workloadKind {
		return "spec.queueName"
	}
	return queueField
}

// hasWorkload reports whether a Workload speaks for the subject itself, and not only for its owner or its pods.
func hasWorkload(pass *rules.Pass) bool {
	return pass.Kind == workloadKind || (pass.Kind != kinds.Deployment && isHeld(pass)) || inOwnersGroup(pass)
}

// inOwnersGroup reports whether the subject is a stored pod of a StatefulSet or the like, which names its Workload.
func inOwnersGroup(pass *rules.Pass) bool {
	if pass.Kind != kinds.Pod || pass.Operation != rules.Stored || groupOf(pass, pass.Object) == "" {
		return false
	}
	owner := heldOwner(pass)
	return owner != nil && integrationOf(kindOf(owner)).byPods
}

func runQueue(pass *rules.Pass) []rules.Decision {
	if !hasWorkload(pass) {
		return nil
	}
	s := newSubject(pass)
	result := s.decide()
	if result == nil {
		return nil
	}
	if parent := pass.Parent; parent != nil && parent.Result.Queue != nil && result.blocks() {
		// The owner has the finding.
		result.Outcome, result.Leads, result.Fix, result.Because, result.behind = rules.Note, false, "", nil, nil
	}
	decisions := result.decisions(queueFieldOf(pass.Kind))
	if result.State == "" {
		return decisions
	}
	if result.asker != nil && pass.Root().Operation == rules.Create {
		pass.Share(result.asker)
	}
	state := s.report(result)
	pass.Result.Queue = state
	if pass.Kind == workloadKind || state.Elsewhere() {
		return decisions
	}
	return append(decisions, releaseAll(pass, s.queueName, s.demands, result, s.stored)...)
}

// subject is an object that Kueue queues.
type subject struct {
	pass *rules.Pass
	request
	queueName string
	// stored is the Workload that speaks for it, if it has one.
	stored *workload
}

func newSubject(pass *rules.Pass) *subject {
	s := &subject{pass: pass, request: request{demands: demandsOf(pass, pass.Object), replicas: 1}}
	s.queueName, _ = pass.Get(queueFieldOf(pass.Kind)).(string)
	switch count := pass.Result.Count; {
	case pass.KindOf(pass.Object).QueuedByReplica && len(pass.PodSets) > 0:
		s.replicas = pass.PodSets[0].Replicas
	case pass.Kind == kinds.Pod && count != nil && s.demands[0].count == 1 && pass.Root().Operation == rules.Create:
		s.replicas = *count
	}
	return s
}

func (s *subject) report(result *answer) *rules.QueueState {
	state := result.QueueState
	state.MultiKueue = dispatches(s.pass, s.queueName)
	if s.stored != nil && s.stored.Status.ClusterName != "" {
		state.MultiKueue = cluster.Found
	}
	if state.State != rules.Starts {
		state.Counts, state.Domains = nil, nil
		return &state
	}
	state.Flavors = map[string]map[string]string{}
	for i, assigned := range result.assigned {
		state.Flavors[s.demands[i].name] = map[string]string{}
		maps.Copy(state.Flavors[s.demands[i].name], assigned)
	}
	return &state
}

func storedObject(pass *rules.Pass) *unstructured.Unstructured {
	if pass.Operation == rules.Stored {
		return pass.Object
	}
	return pass.Old
}

// decide gives no answer for an object that is past its queue and has no Workload.
func (s *subject) decide() *answer {
	pass, old := s.pass, storedObject(s.pass)
	if old == nil {
		s.own = replacedBy(pass)
		return s.forecast()
	}
	var presence cluster.Presence
	s.own, presence = workloadsOfObject(pass, old)
	if len(s.own) > 0 {
		return s.decideStored(old)
	}
	switch released := !isSuspended(pass, old); {
	case hasEnded(pass, old), released && presence == cluster.Absent:
		return nil
	case released:
		return noted(rules.QueueUnknown, "", "It is not held back now. "+unseen(pass, cluster.Ref{Kind: workloadKind, Namespace: old.GetNamespace()}).Summary)
	}
	return s.forecast()
}

// replacedBy returns the Workloads of a stored object with the name of a new one, which can be created only once that is gone.
func replacedBy(pass *rules.Pass) []*workload {
	if pass.Parent != nil {
		return nil
	}
	return cluster.Optional(pass.Cluster, func() (own []*workload) {
		if stored, presence := pass.Cluster.Stored(cluster.RefOf(pass.Object)); presence == cluster.Found {
			own, _ = workloadsOfObject(pass, stored)
		}
		return own
	})
}

// forecast names every cause that it finds, so that mending the first brings no surprise.
func (s *subject) forecast() *answer {
	pass := s.pass
	if selectsCluster(pass) {
		return never(rules.Queued, "Kueue suspends a RayJob that has only a clusterSelector, but makes no Workload for it (as of v0.19.2)",
			"Submit it outside any queue, and queue the RayCluster instead; or give it a rayClusterSpec.")
	}
	var faults []*answer
	if s.stored == nil {
		faults = append(faults, s.incompleteGroup(), s.rank(pass))
	}
	q, fault := follow(pass, s.queueName)
	faults = append(faults, s.gated(), fault)
	if q != nil && q.whole {
		faults = append(faults, s.before(q))
	}
	return foremost(faults...)
}

// before judges the request on the quota of a queue.
func (s *subject) before(q *queue) *answer {
	if len(s.demands) == 0 {
		return undecided("the pods of this "+s.pass.Kind.Kind+" are not known", askKueue)
	}
	if unreadable := configOf(s.pass).unreadable(); unreadable != nil {
		return unreadable
	}
	var devices *answer
	for _, d := range s.demands {
		devices = cmp.Or(devices, d.fault)
	}
	return foremost(devices, uncovered(s.pass, q, s.demands), newAsker(s.pass, q, s.request).predict())
}

func (s *subject) gated() *answer {
	by, _ := s.pass.Annotation(gatedByAnnotation)
	if s.pass.Operation == rules.Stored && s.stored != nil {
		by = cmp.Or(by, s.stored.Metadata.Annotations[gatedByAnnotation])
	}
	if by == "" {
		return nil
	}
	result := waiting(rules.Queued, "its annotation "+gatedByAnnotation+" keeps it out of the queue until "+by+" removes that",
		"Ask the controller that the annotation names what it waits for.")
	result.Edits = []rules.Edit{{Field: rules.AnnotationField(gatedByAnnotation)}}
	return result
}

// incompleteGroup holds back a stored pod whose group has too few pods for a Workload.
func (s *subject) incompleteGroup() *answer {
	pass := s.pass
	if pass.Kind != kinds.Pod || groupOf(pass, pass.Object) == "" {
		return nil
	}
	pass.Assume("All pods of a Kueue pod group are taken to be submitted, and to be like the one that is explained.")
	if pass.Operation != rules.Stored {
		return nil
	}
	name, size := groupOf(pass, pass.Object), groupSize(pass.Object)
	members := groupSizes(pass)
	if members != nil && members[name] < size {
		return paused(fmt.Sprintf("its group %s has %d of %s, and is queued only when it is whole", name, members[name], phrase.Count(size, "pod")),
			"Create the other pods, or correct the annotation "+groupSizeAnnotation+".")
	}
	return nil
}

type groupsIn string

// groupSizes counts the pods of each group in the subject's namespace. It is nil unless all pods are in view.
func groupSizes(pass *rules.Pass) map[string]int64 {
	namespace := pass.Object.GetNamespace()
	return rules.Memo(pass, groupsIn(namespace), func() map[string]int64 {
		pods, complete := pass.Cluster.List(cluster.Query{Kind: kinds.Pod, Namespace: namespace})
		if !complete {
			return nil
		}
		sizes := map[string]int64{}
		for _, pod := range pods {
			sizes[groupOf(pass, pod)]++
		}
		return sizes
	})
}
