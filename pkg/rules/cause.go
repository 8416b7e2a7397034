package rules

import "github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"

// Cause is the sort of thing that keeps an object from running. Rules and the engine go by it,
// and never by another rule's id or words.
type Cause int

// The causes.
const (
	NoCause Cause = iota
	// Reported: the cluster's own message is all there is to go by.
	Reported
	// Gated: a scheduling gate keeps the pod from the scheduler.
	Gated
	// Shortfall: some of a workload's pods get a node, and others do not.
	Shortfall
	// Busy: nodes would fit, but other pods hold what the pod needs.
	Busy
	// NoNode: no node fits, whoever leaves.
	NoNode
	// MissingObject: something that the object names does not exist or does not work, which no new node mends.
	MissingObject
	// Outdated: it was made from what its author has mended since.
	Outdated
	// NoQuota: a quota has no room for it.
	NoQuota
	// Queued: a queue holds it, for another reason than quota.
	Queued
	// Withheld: a scheduler of gangs leaves it out, for its queue or its group.
	Withheld
	// NotStarted: it has a node, but its containers do not run.
	NotStarted

	// OutOfService: a node, or some of its GPUs, cannot be used.
	OutOfService

	// The rest say what becomes of pods that lack a node.

	// Preempts: they get one by evicting other pods.
	Preempts
	// SharesDevice: their scheduler counts parts of GPUs in its own way, and may give them one.
	SharesDevice
	// NodeComes: an autoscaler adds the nodes that they need.
	NodeComes
	// NodeMayCome: an autoscaler may add them, and whether it does is not known.
	NodeMayCome
	// NoNodeComes: there is an autoscaler, and it will not add them.
	NoNodeComes
)

// LacksNode reports whether more nodes can end the cause.
func (c Cause) LacksNode() bool { return c == Shortfall || c == Busy || c == NoNode }

// Admitter is a part of the API server that can refuse a pod.
type Admitter int

// The admitters.
const (
	UnknownAdmitter Admitter = iota
	ByValidation
	ByLimitRange
	ByQuota
	ByServiceAccount
	ByPodSecurity
	ByClass
	ByPolicy
)

// Wait says that a cause lasts as long as something is wrong with another object. The engine explains
// that object in turn. If nothing holds it up, the decision stays as it is.
type Wait struct {
	// For are the candidates, best first.
	For []cluster.Ref
	// Opening takes the place of the Headline, and the root cause follows it: "is Pending: it would fit, but".
	Opening string
	// Besides follows the root cause's fix. It is whole sentences, or empty.
	Besides string
	// Adopts is for a note that only suspects the candidates. It takes the outcome of what holds one up.
	Adopts bool
}

// Link is one object in a chain of causes.
type Link struct {
	Subject Subject `json:"subject"`
	Rule    string  `json:"rule"`
	// Fact follows the subject's name: "is cordoned".
	Fact string `json:"fact"`
	// Summary and Because are those of the object's own decision.
	Summary string     `json:"summary"`
	Because []Evidence `json:"because,omitempty"`
	// Alike names further objects of the same kind that are waited for, and have the same fault.
	Alike []string `json:"alike,omitempty"`
}

// Root returns the last link of the chain, or nil if there is none.
func (d *Decision) Root() *Link {
	if len(d.Chain) == 0 {
		return nil
	}
	return &d.Chain[len(d.Chain)-1]
}
