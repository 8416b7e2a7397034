package nvlink

import (
	"fmt"
	"slices"
	"strings"

	resourcev1 "k8s.io/api/resource/v1"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/scheduler"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/internal/words"
)

var domainTemplate = rules.Rule{
	ID: "nvlink/claim-template", Stage: rules.Derive, Kinds: onPods, Run: onPod(presumeTemplates),
	Doc: "NVIDIA's DRA driver makes a claim template for each ComputeDomain, which asks for one NVLink channel. " +
		"A domain that is applied, or made, together with a pod is presumed to get its template.",
}

func presumeTemplates(s *subject) []rules.Decision {
	channel := resourcev1.DeviceRequest{Name: "channel", Exactly: &resourcev1.ExactDeviceRequest{DeviceClassName: channelClass}}
	if s.NewTemplates == nil {
		s.NewTemplates = map[string]*resourcev1.ResourceClaimSpec{}
	}
	for _, each := range s.all {
		if s.presumed(each) {
			s.NewTemplates[each.template] = &resourcev1.ResourceClaimSpec{Devices: resourcev1.DeviceClaim{Requests: []resourcev1.DeviceRequest{channel}}}
		}
	}
	return nil
}

func (s *subject) presumed(r request) bool {
	madeByGrove := s.Operation != rules.Stored && r.name == groveClaim && injected(s.Result.Additions)
	return r.template != "" && (madeByGrove || (r.domain != nil && s.Cluster.IsInput(cluster.RefOf(r.domain))))
}

// homeless returns the evaluation of a pod that looks for a node and fits none, or else nil.
func (s *subject) homeless() *scheduler.Evaluation {
	if s.placed() || s.Result.Placement == nil || len(s.feasible()) > 0 {
		return nil
	}
	return s.Scheduler().Evaluate(s.Candidate())
}

// onlyChannel returns the nodes that fit but for the channel, and their shortages.
func onlyChannel(found *scheduler.Evaluation, busy bool) (nodes []*scheduler.Node, shortages []scheduler.Shortage) {
	wanted := scheduler.First[*scheduler.Devices](found.Constraints)
	otherwise := found.Where(func(r *scheduler.Rejection) bool {
		return len(r.Failures) == 1 && r.Fails(wanted) && r.OnlyBusy() == busy
	})
	for _, node := range scheduler.NodesOf(otherwise) {
		shortage := wanted.Shortage(node)
		if shortage.Together || shortage.Request.Choices[0].Class != channelClass {
			return nil, nil
		}
		nodes, shortages = append(nodes, node), append(shortages, shortage)
	}
	return nodes, shortages
}

var noDriver = rules.Rule{
	ID: "nvlink/no-driver", Stage: rules.Place, Kinds: onPods, Run: inCluster(checkDriver),
	Doc: "A pod claims an NVLink channel, but the DeviceClass " + channelClass + " is missing, or no node that fits the pod " +
		"lists a channel in a ResourceSlice. Both come from NVIDIA's DRA driver.",
}

func checkDriver(s *subject) []rules.Decision {
	found := s.homeless()
	if found == nil {
		return nil
	}
	fault := found.Unusable()
	nodes, _ := onlyChannel(found, false)
	reason, cause := "", rules.NoNode
	switch {
	case fault != nil && fault.Related.Name == channelClass:
		reason, cause = words.Missing(fault.Related, s.Cluster), rules.MissingObject
	case len(nodes) > 0 && !slices.ContainsFunc(found.Rejected, (*scheduler.Rejection).OnlyBusy):
		reason = fmt.Sprintf("%s, where it fits, %s none in a ResourceSlice", phrase.Few(scheduler.Names(nodes)), phrase.Plural(len(nodes), "lists", "list"))
	default:
		return nil
	}
	return s.refined(cause, fmt.Sprintf("%s: it claims an NVLink channel, but %s", words.Pending(s.Pass), reason), "The pod claims an NVLink channel, but "+reason+".",
		"Have an administrator install NVIDIA's DRA driver with compute domains, and check that its kubelet plugin runs on the GPU nodes.")
}

var channelTaken = rules.Rule{
	ID: "nvlink/channel-taken", Stage: rules.Place, Kinds: onPods, Run: inCluster(checkFree),
	Doc: "A node has one NVLink channel, and a channel serves one claim. So a node holds at most one enrolled pod, " +
		"of any domain, however many GPUs are free. This rule names the pods that hold the channels.",
}

func checkFree(s *subject) []rules.Decision {
	found := s.homeless()
	if found == nil {
		return nil
	}
	nodes, shortages := onlyChannel(found, true)
	if len(nodes) == 0 {
		return nil
	}
	const shown = 4
	var holders []string
	var because []rules.Evidence
	for i, shortage := range shortages {
		holding := shortage.Holdings[0]
		name := "claim " + holding.Claim.Namespace + "/" + holding.Claim.Name
		if holding.Pod.Name != "" {
			name = "pod " + strings.TrimPrefix(holding.Pod.Namespace+"/"+holding.Pod.Name, s.Object.GetNamespace()+"/")
		}
		holders = append(holders, name)
		if i < shown {
			because = append(because, rules.Fact(holding.Claim, "has the channel of "+nodes[i].Name))
		}
	}
	cause := fmt.Sprintf("the only NVLink channel on %s%s is held by %s", phrase.Plural(len(nodes), "", "each of "), phrase.Few(scheduler.Names(nodes)), phrase.Few(holders))
	decisions := s.refined(rules.Busy, words.Pending(s.Pass)+": "+cause, phrase.Capital(cause)+". The pod fits otherwise.",
		"Wait for that to end, and plan for one such pod on each node: use fewer, larger pods. Pods on one node can instead share one ResourceClaim.")
	decisions[0].Because, decisions[0].WaitingHelps = because, true
	return decisions
}

var tooFewNodes = rules.Rule{
	ID: "nvlink/too-few-nodes", Stage: rules.Place, Run: checkEnoughNodes,
	Doc: "A workload has more pods that claim an NVLink channel than there are nodes with a free one. Each such pod needs a node of its own.",
}

func checkEnoughNodes(root *rules.Pass) []rules.Decision {
	general := shortfallOf(root)
	if general == nil {
		return nil
	}
	wanted := scheduler.First[*scheduler.Devices](root.Schedule.Plan.Stop.Conflict)
	if wanted == nil || len(wanted.Requests) > 1 || wanted.Requests[0].Choices[0].Class != channelClass || len(root.Schedule.Plan.Stop.Conflict) > 1 {
		return nil
	}
	plan := root.Schedule.Plan
	cause := fmt.Sprintf("each pod needs a node's only NVLink channel, and %d of its %d pods %s one", plan.Most, plan.Wanted, phrase.Plural(plan.Most, "gets", "get"))
	return refinedShortfall(root, general, cause, fmt.Sprintf("Use fewer pods in %s, with more GPUs each, or add nodes that run NVIDIA's DRA driver.", root.Author()))
}

// shortfallOf returns the finding that some of a workload's pods are sure to get no node, or nil.
func shortfallOf(root *rules.Pass) *rules.Decision {
	i := slices.IndexFunc(root.Result.Decisions, func(d rules.Decision) bool { return d.Cause == rules.Shortfall && d.Outcome != rules.Unknown })
	if i < 0 {
		return nil
	}
	return &root.Result.Decisions[i]
}

func refinedShortfall(root *rules.Pass, general *rules.Decision, cause, fix string) []rules.Decision {
	decision := rules.Decision{
		Outcome: general.Outcome, Cause: rules.Shortfall, Refines: true, Field: general.Field, Fix: fix,
		Headline: "cannot start all its pods: " + cause, Summary: "Not all pods can start: " + cause + ".",
	}
	if idle := words.GPUs(root.Schedule.Plan.Gangs.Idle); idle != "" {
		decision.Summary += " Those that are placed would hold " + idle + " idle."
	}
	return []rules.Decision{decision}
}
