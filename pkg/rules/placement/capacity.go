package placement

import (
	"fmt"
	"maps"
	"slices"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/demand"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/apiserver"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/scheduler"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/workloads"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/internal/words"
)

var capacityRule = rules.Rule{
	ID: partialRule, Stage: rules.Place, Run: checkCapacity,
	Doc: "Only some of a workload's pods get a node. They are placed one by one, each holding its resources, ports, volumes and devices against the next.\n\n" +
		"Where the count depends on the scheduler's choice of nodes, the answer is a range. Its lower end is the worst of several helpful and " +
		"harmful choices, and its upper end a bound that no choice can pass. If the range reaches all the pods, the outcome is unknown.",
	Also: []rules.Topic{{
		ID: gangRule,
		Doc: "Pods that work only together cannot all get a node, so those that do hold their GPUs idle. " +
			"Such pods are a Grove gang, a LeaderWorkerSet's group, a PyTorchJob, an MPIJob and a Volcano Job. If whole gangs fit and the others get no node at all, that is only a warning.",
	}},
}

// whole is a subject that makes pods, with how they meet the scheduler.
type whole struct {
	*rules.Pass
	*rules.Schedule
	capacity *rules.Capacity
}

func checkCapacity(root *rules.Pass) []rules.Decision {
	schedule := root.Schedule
	if root.Parent != nil || root.Kind == kinds.Pod || len(root.Result.Derived) == 0 || schedule.Wanted == workloads.UnknownCount || demand.Ending(root) != nil {
		return nil
	}
	w := &whole{Pass: root, Schedule: schedule, capacity: &rules.Capacity{Wanted: schedule.Wanted}}
	// One pod of each template says nothing of how many there are.
	guessed := root.KindOf(root.Object).Unmodelled && (root.Operation != rules.Stored || demand.OwnPods(root).Bound() > schedule.Wanted)
	if !guessed && (len(root.PodSets) > 0 || schedule.Wanted > 0) {
		root.Result.Capacity = w.capacity
	}
	if schedule.Plan != nil {
		w.count()
	}
	switch {
	case root.Operation == rules.Stored || !slices.ContainsFunc(schedule.Pods, func(pod *rules.Pass) bool { return !demand.Of(pod).Idle }):
		return nil
	case schedule.Plan == nil || !root.Scheduler().AllNodes || schedule.Groups[0].EveryNode || w.startsLater():
		return nil
	}
	return w.shortfall()
}

func (w *whole) startsLater() bool {
	return slices.ContainsFunc(w.Pods, func(pod *rules.Pass) bool { return demand.Of(pod).Later })
}

// count fills in the report.
func (w *whole) count() {
	bound := int64(0)
	if w.Operation == rules.Stored {
		bound = demand.OwnPods(w.Pass).Bound()
	}
	least, most := min(w.Plan.Least+bound, w.Wanted), min(w.Plan.Most+bound+w.Unlike, w.Wanted)
	w.capacity.Fit = &least
	if w.Operation == rules.Stored && least < w.Wanted {
		w.capacity.Holding = words.GPUs(w.held())
	}
	if most > least {
		w.capacity.FitAtMost = &most
	}
	denied := slices.IndexFunc(w.Pods, func(pod *rules.Pass) bool { return pod.Result.Verdict == rules.Denied })
	switch stop := w.Plan.Stop; {
	case least == w.Wanted:
	case stop != nil && stop.Conflict == nil:
		w.capacity.StoppedBy = "some of the nodes that it selects have no room"
	case stop != nil:
		w.capacity.StoppedBy = w.wordStop(stop)
	case w.Quota != nil:
		w.capacity.StoppedBy = fmt.Sprintf("%s has no more %s", w.Quota.Quota, w.Quota.Entry)
	case w.Unlike > 0:
		w.capacity.StoppedBy = "its queue decides where and when the other pods run"
	case denied >= 0:
		w.capacity.StoppedBy = "its pods are denied"
	}
}

// held returns what a stored workload's pods hold on their nodes.
func (w *whole) held() scheduler.Amounts {
	var residents []*scheduler.Resident
	pods := demand.OwnPods(w.Pass).Pods
	for _, name := range slices.Sorted(maps.Keys(pods)) {
		resident := w.Scheduler().Resident(fieldpath.String(pods[name].Object, "spec.nodeName"), w.Object.GetNamespace(), name)
		if resident != nil {
			residents = append(residents, resident)
		}
	}
	return scheduler.Sum(residents)
}

// wordStop speaks of the nodes as they are once the other pods are on them.
func (w *whole) wordStop(stop *scheduler.Stop) string {
	s := newSubject(w.Pods[stop.Group])
	if len(stop.Conflict) == 1 {
		switch c := stop.Conflict[0].(type) {
		case *scheduler.SoleUser:
			return "claim " + c.Claim.Name + " is ReadWriteOncePod"
		case *scheduler.Devices:
			return "no node has " + words.Wants(c)
		}
	}
	return s.wordConflict(stop.Conflict)
}

// countField points at the template whose pods are left over.
func (w *whole) countField(group int) string {
	field, _ := w.Pods[group].RootField("spec")
	return field
}

// shortfall words the pods that are created and get no node, unless their own findings say it all.
func (w *whole) shortfall() []rules.Decision {
	plan, gangs := w.Plan, w.Plan.Gangs
	if plan.Stop == nil {
		return nil
	}
	stuck := gangs.Impossible && (gangs.Whole == 0 || gangs.Stranded > 0)
	explained := func(waiting scheduler.Waiting) bool { return w.Pods[waiting.Group].Result.Obstacle() != nil }
	if plan.Waiting != nil && !slices.ContainsFunc(plan.Waiting, func(each scheduler.Waiting) bool { return !explained(each) }) && (!stuck || gangs.Stranded == 0) {
		return nil
	}
	created := plan.Wanted
	for _, group := range w.Groups {
		created -= group.Barred
	}
	count := fmt.Sprintf("only %d of %d pods", plan.Least, w.Wanted)
	if plan.Most > plan.Least {
		count = fmt.Sprintf("%d to %d of %d pods", plan.Least, plan.Most, w.Wanted)
	}
	next := "for the next, " + w.capacity.StoppedBy
	lack := "gets nodes for " + count + ": " + next
	decision := rules.Decision{
		Outcome: rules.Warn, Cause: rules.Shortfall, Field: w.countField(plan.Stop.Group), Headline: lack,
		Summary: "It " + lack + ". The rest stay Pending until other pods finish or nodes are added.",
		Fix:     fmt.Sprintf("Lower the number of pods of %s to %d, or ask for less in each.", w.Author(), plan.Least),
	}
	switch {
	case plan.Most >= created:
		decision.Outcome, decision.Headline = rules.Unknown, "gets nodes for "+count+", depending on the scheduler's choice"
		decision.Summary = "It " + lack + ". That depends on the nodes that the scheduler chooses first."
		decision.Fix = fmt.Sprintf("Steer the pods of %s with a nodeSelector to nodes where all of them have room.", w.Author())
	case stuck:
		decision.Rule, decision.Outcome, decision.Headline = gangRule, rules.Block, "cannot start, since it "+lack
		decision.Summary = "It " + lack + ". " + w.wordIdle()
		decision.Fix = fmt.Sprintf("Give %s fewer or smaller pods, or have an administrator add nodes.", w.Author())
		if w.byDefaultScheduler() {
			decision.Fix += " A queue would hold all of them until there is room."
		}
		w.doubtToleration(&decision)
	}
	decision.Summary += w.whyNoPreemption()
	if decision.Outcome == rules.Unknown || w.Trial {
		return []rules.Decision{decision}
	}
	decision.Waits = w.waitForNodes(count, created, decision.Fix)
	if decision.Waits == nil {
		w.openMoreNodes(&decision)
	}
	return []rules.Decision{decision}
}

func (w *whole) byDefaultScheduler() bool {
	return otherScheduler(w.Groups[w.Plan.Stop.Group].Pod.Pod) == ""
}

func (w *whole) wordIdle() string {
	gangs := w.Plan.Gangs
	text := "Its pods work only together"
	if gangs.Total > 1 {
		text = fmt.Sprintf("Its pods work only in whole groups, and %d of the %d groups %s whole", gangs.Whole, gangs.Total, phrase.Plural(gangs.Whole, "is", "are"))
	}
	// A scheduler of gangs places none of them.
	idle := words.GPUs(gangs.Idle)
	if idle == "" || !w.byDefaultScheduler() {
		return text + "."
	}
	return fmt.Sprintf("%s, so %s would hold %s idle.", text, phrase.Count(gangs.Stranded, "placed pod"), idle)
}

// doubtToleration makes a block an unknown if all pods fit once the API server adds the toleration that it may add.
func (w *whole) doubtToleration(decision *rules.Decision) {
	groups := slices.Clone(w.Groups)
	var doubted *apiserver.Finished
	for i, pod := range w.Pods {
		if pod.Decoded && len(pod.Finished().MaybeTolerated) > 0 {
			groups[i].Pod, doubted = tolerant(pod), pod.Finished()
		}
	}
	if doubted == nil {
		return
	}
	w.AsPlanned(w.Scheduler(), func() {
		if !w.Scheduler().Schedule(groups).Gangs.Impossible {
			decision.Outcome, decision.Fix = rules.Unknown, rules.SettleToleration
			decision.Summary += " " + mayBeTolerated(doubted)
		}
	})
}
