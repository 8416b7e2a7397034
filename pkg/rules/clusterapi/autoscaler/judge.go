package autoscaler

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/scheduler"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/clusterapi/internal/nodegroup"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/internal/words"
)

// cacheLabels start the labels that Fluid puts on a node once a cache worker runs there.
const cacheLabels = "fluid.io/"

// rank orders the answers of groups, the nearest to a new node first.
type rank int

const (
	grows rank = iota
	unsure
	// closed: its node fits, but the group may not grow.
	closed
	// misdescribed: the autoscaler has a wrong picture of its nodes, or none.
	misdescribed
	unfit
	unmanaged
)

type answer struct {
	group *group
	rank  rank
	// reason follows the group's name.
	reason, fix string
	failures    int
}

type group struct {
	nodegroup.Group
	bounds nodegroup.Bounds

	// template and residents are filled in when they are first needed.
	template  *nodegroup.Template
	residents []*scheduler.Pod
}

func (g *group) answer(rank rank, fix, format string, args ...any) answer {
	return answer{group: g, rank: rank, reason: fmt.Sprintf(format, args...), fix: fix}
}

// imagine finds the group's template node, and the pods that start on every such node.
func (g *group) imagine(pass *rules.Pass) *nodegroup.Template {
	if g.template != nil {
		return g.template
	}
	if g.template = new(g.Template(pass)); g.template.Node == nil {
		return g.template
	}
	node := g.template.Node
	maps.DeleteFunc(node.Labels, func(key, _ string) bool { return strings.HasPrefix(key, cacheLabels) })
	if g.template.CopyOf == "" {
		proxy := corev1.Container{Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("100m")}}}
		g.residents = append(g.residents, &scheduler.Pod{Pod: &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{proxy}}}})
	}
	daemonSets, complete := pass.Cluster.List(cluster.Query{Kind: kinds.DaemonSet})
	if !complete {
		pass.Assume("Not all DaemonSets are in view, so a new node may have less room than it seems.")
	}
	for _, daemonSet := range daemonSets {
		pod, _ := cluster.As[corev1.Pod](&unstructured.Unstructured{Object: fieldpath.Map(daemonSet.Object, "spec.template")})
		pod.Namespace, pod.Name = daemonSet.GetNamespace(), daemonSet.GetName()
		candidate := &scheduler.Pod{Pod: pass.Finish(pod).Pod}
		if failures, _ := g.hold(pass, candidate); len(failures) == 0 {
			g.residents = append(g.residents, candidate)
		}
	}
	return g.template
}

// hold holds a pod against a new node of the group. It also returns what was not in view.
func (g *group) hold(pass *rules.Pass, pod *scheduler.Pod) ([]scheduler.Failure, []cluster.Ref) {
	state := pass.Scheduler()
	defer state.Mark()()
	node := *g.template.Node
	node.Name = "new node of " + g.GetName()
	added := state.AddNode(&node)
	for _, resident := range g.residents {
		state.Add(resident, added)
	}
	check := state.Check(pod)
	failures := slices.DeleteFunc(check.On(added), func(f scheduler.Failure) bool { return scheduler.Is[*scheduler.Devices](f.Constraint) })
	return failures, check.Unknown
}

// keyOf returns the node label that a failure is about, or "".
func keyOf(failure scheduler.Failure) string {
	if label, ok := failure.Constraint.(*scheduler.Label); ok {
		return label.Key
	}
	return ""
}

// resourceOf returns the resource that a failure is about, or "".
func resourceOf(failure scheduler.Failure) corev1.ResourceName {
	if need, ok := failure.Constraint.(*scheduler.Resource); ok {
		return need.Need.Resource
	}
	return ""
}

// judge returns an answer for each group, the best first, or none if no node could help the pod.
func (a *autoscaler) judge(pass *rules.Pass) (answers []answer) {
	query := pass.Candidate()
	if pass.Scheduler().Evaluate(query).Unusable() != nil {
		return nil
	}
	for _, g := range a.groups {
		answers = append(answers, a.judgeGroup(pass, g, query))
	}
	sortAnswers(answers)
	return answers
}

func (a *autoscaler) judgeGroup(pass *rules.Pass, g *group, query *scheduler.Pod) answer {
	switch {
	case !a.Discovers(g.Group):
		return g.answer(unmanaged, "", "matches no %s flag of the autoscaler", nodegroup.DiscoveryFlag)
	case g.bounds.Fault != "":
		return g.answer(misdescribed, g.BoundsFix(), "has bad bounds: %s", g.bounds.Fault)
	case len(nodegroup.SizeKeys(g.Annotations)) == 0:
		return g.answer(unmanaged, "", "has no size annotations, so it is not autoscaled")
	case g.bounds.Max == 0:
		return g.answer(unfit, "Raise "+nodegroup.MaxKey+" on "+g.Home()+".", "has a max-size of 0, so it is not autoscaled")
	}
	tried := g.try(pass, query)
	if tried.rank > unsure {
		return tried
	}
	ready := max(fieldpath.IntOr(g.Object, "status.readyReplicas", g.Replicas), int64(len(g.template.Members)))
	if tried.rank == grows && ready < g.Replicas {
		return g.answer(unsure, "Wait for it. If it takes long, look at the Machines of "+g.GetName()+".",
			"fits the pod, and has %s on the way that other pods may take first", phrase.Count(g.Replicas-ready, "machine"))
	}
	if why, fix := a.whyClosed(pass, g, query.Pod); why != "" {
		if tried.rank == grows {
			why = "would fit the pod but " + why
		}
		return g.answer(closed, fix, "%s", why)
	}
	return tried
}

func (a *autoscaler) whyClosed(pass *rules.Pass, g *group, pod *corev1.Pod) (why, fix string) {
	_, paused := g.Annotations[nodegroup.PausedKey]
	cutoff, most := a.Number(nodegroup.CutoffFlag, defaultCutoff), a.Number(nodegroup.MaxNodesFlag, 0)
	switch {
	case pod.Spec.Priority != nil && int64(*pod.Spec.Priority) < cutoff:
		return fmt.Sprintf("does not grow for a priority of %d, which is below the autoscaler's cutoff of %d", *pod.Spec.Priority, cutoff),
			"Give the pods of " + pass.Author() + " a higher priority class."
	case a.Spoiler != nil:
		return "cannot grow while " + a.Spoiled(), a.Spoiler.BoundsFix()
	case paused:
		return "is paused", "Remove the annotation " + nodegroup.PausedKey + " from " + g.Home() + "."
	case g.Replicas >= g.bounds.Max:
		return fmt.Sprintf("is at its maximum, %d of %d", g.Replicas, g.bounds.Max), "Raise the annotation " + nodegroup.MaxKey + " on " + g.Home() + "."
	case most > 0 && int64(len(pass.Scheduler().Nodes)) >= most:
		return fmt.Sprintf("cannot grow past the autoscaler's %s of %d", nodegroup.MaxNodesFlag, most), "Have an administrator raise that flag."
	}
	return "", ""
}

// try holds the pod against the group's template node.
func (g *group) try(pass *rules.Pass, query *scheduler.Pod) answer {
	template := g.imagine(pass)
	capacity, supply := template.Capacity, pass.HowToSupply()
	unseen := g.answer(unsure, supply, "has a capacity that depends on %s, which is not in view", g.Infrastructure())
	switch {
	case template.Node == nil && g.Replicas > 0:
		return g.answer(unsure, supply, "has %s, but none of their nodes is in view", phrase.Count(g.Replicas, "machine"))
	case template.Node == nil && capacity.Unseen && capacity.Unparsed == "":
		return unseen
	case g.Replicas == 0 && capacity.Stuck() != "" && !capacity.Unseen, template.Node == nil:
		return g.answer(misdescribed, capacity.StuckFix()+" on "+g.Home()+".", "is at zero and cannot scale from there: %s", capacity.Stuck())
	}
	failures, unknown := g.hold(pass, query)
	built := template.CopyOf == ""
	switch {
	case len(failures) > 0 && built && capacity.Unseen && !slices.ContainsFunc(failures, func(f scheduler.Failure) bool { return resourceOf(f) == "" }):
		return unseen
	case len(failures) > 0 && built && g.Replicas > 0 && len(template.Members) == 0 && g.Replicas < g.bounds.Max && !slices.ContainsFunc(failures, holdsForRealNodes(template.Node)):
		return g.answer(unsure, supply, "does not fit by its annotations, but the autoscaler goes by its nodes, which are not in view")
	case len(failures) > 0:
		return g.misfit(pass, failures)
	case len(unknown) > 0:
		return g.answer(unsure, supply, "would fit the pod as far as was checked, but %s is not in view", unknown[0])
	case len(query.Pod.Spec.ResourceClaims) > 0:
		return g.withClaims()
	}
	return g.answer(grows, "", "fits the pod and can grow from %d to at most %d", g.Replicas, g.bounds.Max)
}

// holdsForRealNodes picks the failures that follow from what the annotations say, not from what they leave out.
func holdsForRealNodes(node *corev1.Node) func(scheduler.Failure) bool {
	return func(f scheduler.Failure) bool {
		_, stated := node.Labels[keyOf(f)]
		_, offered := node.Status.Allocatable[resourceOf(f)]
		return stated || offered || scheduler.Is[*scheduler.Taint](f.Constraint) || strings.HasPrefix(keyOf(f), cacheLabels)
	}
}

// blankLabel picks the failures on the labels that a machine template without nodeInfo leaves empty.
func blankLabel(node *corev1.Node) func(scheduler.Failure) bool {
	return func(f scheduler.Failure) bool {
		key := keyOf(f)
		return (key == corev1.LabelOSStable || key == corev1.LabelArchStable) && node.Labels[key] == ""
	}
}

func (g *group) withClaims() answer {
	const fix = "Look at the pod's TriggeredScaleUp and NotTriggerScaleUp events."
	switch {
	case g.template.CopyOf != "":
		return g.answer(unsure, fix, "fits the pod, unless its device claims fail on a new node, which is not modelled")
	case g.Annotations[nodegroup.DriverKey] != "":
		return g.answer(unsure, fix, "is imagined with bare GPU devices, which match no selector on product or memory, and which autoscalers from 1.35 are reported to ignore")
	case g.Replicas > 0:
		return g.answer(unsure, fix, "has nodes that are not in view, whose devices decide about the pod's claims")
	}
	return g.answer(misdescribed, "Keep one machine in "+g.Home()+", so that the autoscaler sees its devices.", "is at zero, and the autoscaler imagines its nodes without devices for the pod's claims")
}

func (g *group) misfit(pass *rules.Pass, failures []scheduler.Failure) answer {
	var reasons []string
	for _, failure := range failures {
		reasons = append(reasons, reason(failure, pass.Cluster))
	}
	result := g.answer(unfit, "Change what "+pass.Author()+" asks for, or add a group whose nodes fit it.", "would add a node that %s", phrase.And(reasons))
	built := g.template.CopyOf == "" && g.Replicas == 0
	fault, key, value := g.template.Capacity.GPUFault()
	lacksGPUs := slices.ContainsFunc(failures, func(f scheduler.Failure) bool {
		return scheduler.IsExtended(resourceOf(f)) && g.template.Node.Status.Allocatable.Name(resourceOf(f), "").IsZero()
	})
	switch first := failures[0]; {
	case slices.ContainsFunc(failures, func(f scheduler.Failure) bool { return strings.HasPrefix(keyOf(f), cacheLabels) }):
		result.fix = "Do not require the cache in " + pass.Author() + ", or run cache workers on nodes that fit the pod."
		if g.misledByCopy(failures) {
			result.fix += " Until then the autoscaler may start machines in vain: it goes by node " + g.template.CopyOf + ", which has that label."
		}
	case built && slices.ContainsFunc(failures, blankLabel(g.template.Node)):
		result = g.answer(misdescribed, fmt.Sprintf("Add %s=linux and %s=ARCH to the annotation %s on %s.", corev1.LabelOSStable, corev1.LabelArchStable, nodegroup.LabelsKey, g.Home()),
			"is at zero, and as its machine template has no status.nodeInfo, the node that the autoscaler imagines for it %s", phrase.And(reasons))
	case built && lacksGPUs && fault != "":
		result = g.answer(misdescribed, fmt.Sprintf("Add the annotation %s: %s to %s.", key, value, g.Home()), "is at zero, and %s", fault)
	case built && lacksGPUs:
		result.reason = "is at zero with no GPU capacity known, so it " + result.reason
		result.fix = fmt.Sprintf("If its machines have GPUs, add the annotations %s and %s to %s.", nodegroup.GPUCountKey, nodegroup.GPUTypeKey, g.Home())
	case built && keyOf(first) != "" && !slices.ContainsFunc(failures, holdsForRealNodes(g.template.Node)):
		result = g.answer(misdescribed, fmt.Sprintf("If its nodes get that label, repeat it in the annotation %s on %s.", nodegroup.LabelsKey, g.Home()),
			"is at zero, and the node that the autoscaler imagines for it %s", phrase.And(reasons))
	}
	result.failures = len(failures)
	return result
}

// misledByCopy reports whether all that a new node lacks are labels of the real node that the autoscaler copies.
func (g *group) misledByCopy(failures []scheduler.Failure) bool {
	i := slices.IndexFunc(g.template.Members, func(node *corev1.Node) bool { return node.Name == g.template.CopyOf })
	return i >= 0 && g.Replicas < g.bounds.Max && !slices.ContainsFunc(failures, func(f scheduler.Failure) bool {
		return !strings.HasPrefix(keyOf(f), cacheLabels) || g.template.Members[i].Labels[keyOf(f)] == ""
	})
}

func reason(failure scheduler.Failure, view *cluster.View) string {
	switch {
	case strings.HasPrefix(keyOf(failure), cacheLabels):
		return words.Reason(failure, view) + ", a cache label that a new node never has"
	case resourceOf(failure) != "" && failure.Busy:
		return "has less than " + failure.Constraint.(*scheduler.Resource).Need.String() + " beside its system pods"
	}
	return words.Reason(failure, view)
}
