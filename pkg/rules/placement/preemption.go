package placement

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	scheduling "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/utils/ptr"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/demand"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/scheduler"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/internal/events"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/internal/words"
)

var preemptionRule = rules.Rule{
	ID: "placement/preempts", Stage: rules.Place, Run: checkPreemption,
	Reads: []rules.Read{
		{Kind: kinds.Pod, Everywhere: true, Fields: []string{"status.startTime"}},
		{Kind: kinds.DisruptionBudget, Everywhere: true, Fields: []string{"spec.selector", "status.disruptionsAllowed"}},
		{Kind: kinds.ReplicaSet, Everywhere: true}, {Kind: kinds.Job, Everywhere: true}, {Kind: kinds.StatefulSet, Everywhere: true},
	},
	Doc: "The pods get their nodes by evicting pods of lower priority. The rule names the victims by workload, and the GPUs that they hold.\n\n" +
		"It follows the scheduler's choice of node and of victims, PodDisruptionBudgets included. " +
		"Where nodes or pods tie, or over 100 nodes could serve, which pods go is unknown.",
}

func checkPreemption(root *rules.Pass) []rules.Decision {
	schedule := root.Schedule
	if root.Parent != nil || root.Operation == rules.Stored || schedule.Plan == nil || schedule.Plan.Eviction == nil || !root.Scheduler().AllNodes {
		return nil
	}
	eviction := schedule.Plan.Eviction
	first := schedule.Pods[eviction.Steps[0].Group]
	if need := demand.Of(first); need.Idle || need.Later {
		return nil
	}
	for _, step := range slices.Backward(eviction.Steps) {
		schedule.Pods[step.Group].Result.Placement.Preemption = &rules.Preemption{Node: step.Node.Name, Victims: podNames(step.Victims)}
	}
	field, _ := first.RootField("spec.priorityClassName")
	decision := wordEviction(root, eviction)
	decision.Field = field
	waiting := int64(0)
	for _, each := range schedule.Plan.Waiting {
		waiting += each.Count
	}
	if eviction.Placed >= waiting {
		decision.Cause = rules.Preempts
	} else {
		decision.Summary += fmt.Sprintf(" Even then %s no node.", phrase.Count(waiting-eviction.Placed, "pod")+phrase.Plural(waiting-eviction.Placed, " has", " have"))
	}
	doubt := rules.Decision{Outcome: rules.Unknown, Field: field, Fix: "Expect any pods of that priority on the nodes that could take it to be evicted."}
	switch other := otherScheduler(first.Candidate().Pod); {
	case other != "":
		doubt.Summary = "Which pods are evicted, if any, is for its scheduler " + other + " to decide. These are the default scheduler's victims."
	case eviction.Open:
		doubt.Summary = "Which pods are evicted is not certain: other nodes or pods tie with these, and the scheduler may take any of them."
	default:
		return []rules.Decision{decision}
	}
	return []rules.Decision{decision, doubt}
}

func podNames(residents []*scheduler.Resident) (names []string) {
	for _, resident := range residents {
		names = append(names, resident.Namespace+"/"+resident.Name)
	}
	slices.Sort(names)
	return names
}

func wordEviction(root *rules.Pass, eviction *scheduler.Eviction) rules.Decision {
	victims := eviction.Victims()
	var order []cluster.Ref
	byWorkload := map[cluster.Ref][]*scheduler.Resident{}
	for _, victim := range victims {
		workload := demand.WorkloadOf(root.Cluster, victim)
		if byWorkload[workload] == nil {
			order = append(order, workload)
		}
		byWorkload[workload] = append(byWorkload[workload], victim)
	}
	decision := rules.Decision{Outcome: rules.Warn, Fix: "If that is not meant, give " + root.Author() + " a lower priority class, or one with preemptionPolicy: Never."}
	var names []string
	for _, workload := range order {
		names = append(names, workload.String())
		if len(decision.Because) < mostVictimsShown {
			decision.Because = append(decision.Because, rules.Fact(workload, wordLoss(root, workload, byWorkload[workload])))
		}
	}
	what := phrase.Count(len(victims), "pod")
	if gpus := heldBy(root, victims); gpus != "" {
		what += " with " + gpus
	}
	decision.Headline = fmt.Sprintf("preempts %s to start: %s", what, phrase.Few(names))
	decision.Summary = fmt.Sprintf("It gets its room by preemption, which evicts %s. Their owners lose the work that is not saved.", what)
	if slices.ContainsFunc(eviction.Steps, func(step *scheduler.Preemption) bool { return step.Broken > 0 }) {
		decision.Summary += " That breaks a PodDisruptionBudget, which does not stop the scheduler."
	}
	return decision
}

const mostVictimsShown = 8

// heldBy gives the GPUs and claimed devices of some pods, or "".
func heldBy(pass *rules.Pass, pods []*scheduler.Resident) string {
	claimed := int64(0)
	for _, pod := range pods {
		claimed += cluster.Optional(pass.Cluster, func() int64 { return pass.Scheduler().Claimed(pod) })
	}
	gpus := words.GPUs(scheduler.Sum(pods))
	switch {
	case claimed == 0:
		return gpus
	case gpus == "":
		return phrase.Count(claimed, "claimed device")
	}
	return gpus + " and " + phrase.Count(claimed, "claimed device")
}

func wordLoss(pass *rules.Pass, workload cluster.Ref, victims []*scheduler.Resident) string {
	nodes := sets.New[string]()
	for _, victim := range victims {
		nodes.Insert(victim.Node.Name)
	}
	loss := "loses " + phrase.Few(podNames(victims))
	if workload.Kind == kinds.Pod {
		loss = "is evicted"
	}
	loss += " on " + phrase.Few(sets.List(nodes))
	if gpus := heldBy(pass, victims); gpus != "" {
		loss += ", with " + gpus
	}
	return loss
}

// whyNoPreemption is a sentence for a pod with a priority above the usual that evicts nobody, and else empty.
func (s *subject) whyNoPreemption(at *impasse) string {
	priority, plan := scheduling.PodPriority(s.pod), s.Schedule.Plan
	evicts := plan != nil && plan.Eviction != nil
	if evicts && s.stored && s.Parent == nil && otherScheduler(s.pod) == "" {
		return fmt.Sprintf("Its priority of %d lets it preempt %s, which the scheduler has not done yet.", priority, phrase.Few(podNames(plan.Eviction.Victims())))
	}
	if priority <= 0 || at.Unusable() != nil || evicts {
		return ""
	}
	lower := func(node *scheduler.Node) bool {
		return slices.ContainsFunc(node.Residents, func(r *scheduler.Resident) bool { return r.Priority < priority })
	}
	devices := scheduler.First[*scheduler.Devices](at.Constraints)
	why := "evicting the pods of lower priority from one node would not make room"
	switch {
	case len(at.busy) == 0:
		why = "no eviction mends this"
	case ptr.Deref(s.pod.Spec.PreemptionPolicy, "") == corev1.PreemptNever:
		why = "its class has preemptionPolicy: Never"
	case devices != nil && !slices.ContainsFunc(at.busy, func(r *scheduler.Rejection) bool { return !r.Fails(devices) }):
		why = "the scheduler evicts nobody for devices that claims hold"
	case !slices.ContainsFunc(scheduler.NodesOf(at.busy), lower):
		why = "no pod in its way has a lower one"
	}
	return fmt.Sprintf("Its priority of %d does not help: %s.", priority, why)
}

// whyNoPreemption is for the pods of a workload that are left once its others have their nodes. It starts with a space, or is empty.
func (w *whole) whyNoPreemption() string {
	pod := w.Groups[w.Plan.Stop.Group].Pod
	priority := scheduling.PodPriority(pod.Pod)
	why := "evicting the pods of lower priority from one node would not make room"
	switch {
	case priority <= 0 || w.Plan.Eviction != nil || w.Plan.Waiting == nil:
		return ""
	case ptr.Deref(pod.Spec.PreemptionPolicy, "") == corev1.PreemptNever:
		why = "its class has preemptionPolicy: Never"
	case scheduler.First[*scheduler.Devices](w.Plan.Stop.Conflict) != nil:
		why = "the scheduler evicts nobody for devices that claims hold"
	case !w.Scheduler().MayPreempt(pod):
		why = "no pod has a lower one"
	}
	return fmt.Sprintf(" Its priority of %d does not help: %s.", priority, why)
}

// nominated says for which pods a pod waits that has preempted them. It is nil if another pod has taken the room.
func (s *subject) nominated() []rules.Decision {
	name := s.Pod().Status.NominatedNodeName
	headline := "is Pending: it is nominated for " + name
	node, known := s.state.Node(name), s.state.AllPods()
	unnamed := nomination(headline + ", and waits for the pods that it preempts to end")
	if node == nil || !known {
		return unnamed
	}
	lower := slices.DeleteFunc(slices.Clone(node.Residents), func(r *scheduler.Resident) bool { return r.Priority >= scheduling.PodPriority(s.pod) })
	leaving := slices.DeleteFunc(slices.Clone(lower), func(r *scheduler.Resident) bool { return !r.Terminating })
	switch {
	case len(leaving) > 0:
		return nomination(headline + ", and waits for " + phrase.Few(podNames(leaving)) + " to end")
	case s.state.Check(s.Candidate()).Passes(node):
		return nomination(headline + ", which now has room for it")
	case len(lower) > 0:
		return unnamed
	}
	return nil
}

func nomination(headline string) []rules.Decision {
	decisions := state(headline)
	decisions[0].Summary += " That is no promise: a pod of higher priority can still take the room."
	return decisions
}

// preempted explains a pod that the scheduler has evicted.
func (s *subject) preempted() []rules.Decision {
	evicted := slices.ContainsFunc(s.pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.DisruptionTarget && c.Status == corev1.ConditionTrue && c.Reason == corev1.PodReasonPreemptionByScheduler
	})
	if !evicted {
		return nil
	}
	headline := fmt.Sprintf("was preempted by %s on %s", s.preemptor(), s.pod.Spec.NodeName)
	return []rules.Decision{{
		Rule: preemptedRule, Outcome: rules.Warn, Headline: headline,
		Summary: fmt.Sprintf("It %s. Its own priority is %d.", headline, scheduling.PodPriority(s.pod)),
		Fix:     "To keep it running, give " + s.source().name + " a priority class that is at least as high.",
	}}
}

// preemptor finds the pod whose UID the scheduler's event has, or else the only one that can have done it.
func (s *subject) preemptor() string {
	const unnamed = "a pod of higher priority"
	node := s.state.Node(s.pod.Spec.NodeName)
	if node == nil {
		return unnamed
	}
	s.state.AllPods()
	priorities, own := map[cluster.Ref]int32{}, scheduling.PodPriority(s.pod)
	var nominees []cluster.Ref
	for _, nominee := range node.Nominees {
		ref := cluster.Ref{Kind: kinds.Pod, Namespace: nominee.Namespace, Name: nominee.Name}
		if scheduling.PodPriority(nominee.Pod) > own {
			priorities[ref], nominees = scheduling.PodPriority(nominee.Pod), append(nominees, ref)
		}
	}
	for _, resident := range node.Residents {
		if resident.Priority > own {
			priorities[resident.Ref()] = resident.Priority
		}
	}
	named := func(ref cluster.Ref) string {
		return fmt.Sprintf("pod %s/%s, of priority %d,", ref.Namespace, ref.Name, priorities[ref])
	}
	mentioned := strings.Fields(events.Latest(s.Cluster, s.Object, events.Preempted).Message)
	for ref := range priorities {
		pod, presence := s.Cluster.Stored(ref)
		if presence == cluster.Found && slices.Contains(mentioned, string(pod.GetUID())) {
			return named(ref)
		}
	}
	if len(nominees) == 1 && len(mentioned) == 0 {
		return named(nominees[0])
	}
	return unnamed
}
