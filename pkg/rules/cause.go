package rules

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
	// NoQuota: a quota has no room for it.
	NoQuota
	// Queued: a queue holds it, for another reason than quota.
	Queued
	// NotStarted: it has a node, but its containers do not run.
	NotStarted

	// The rest say what becomes of pods that lack a node.

	// Preempts: they get one by evicting other pods.
	Preempts
	// NodeComes: an autoscaler adds the nodes that they need.
	NodeComes
	// NodeMayCome: an autoscaler may add them, and whether it does is not known.
	NodeMayCome
	// NoNodeComes: there is an autoscaler, and it will not add them.
	NoNodeComes
)

// LacksNode reports whether more nodes can end the cause.
func (c Cause) LacksNode() bool { return c == Shortfall || c == Busy || c == NoNode }
