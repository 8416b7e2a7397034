package rules

// Placement is where a pod can run. Pods of one template share its lists, so none is changed in place.
type Placement struct {
	// Feasible are the nodes that pass the scheduler's filters, by name.
	Feasible []string `json:"feasible"`
	// Named words Feasible, with pools for many nodes. It is empty for a pod that has a node.
	Named string `json:"-"`
	// Untried says that something other than the nodes is at fault, such as a missing claim.
	Untried bool `json:"-"`
	// Nodes is the number of nodes in view.
	Nodes int `json:"nodes"`
	// Funnel has a step for each constraint that rules out a node which the steps before it have left.
	Funnel []FunnelStep `json:"funnel,omitempty"`
	// Rejected are the other nodes, grouped by what they fail. First come those that the pod selects, the nearest miss first.
	Rejected []RejectedNodes `json:"rejected,omitempty"`
	// Like names the alike pod of the same workload that has the funnel and the rejected nodes of this one.
	Like string `json:"like,omitempty"`
	// Preemption is set if the pod, or the first of its copies that lacks a node, would evict others.
	Preemption *Preemption `json:"preemption,omitempty"`
	// UpperBound gives the reasons, as clauses, for which fewer nodes than Feasible may fit.
	UpperBound []string `json:"upperBound,omitempty"`
	// Overruled says that another scheduler decides by more than the filters, so the text does not say that the pod fits.
	Overruled bool `json:"-"`
	// AsWritten is the number of nodes that fit the pod before the modelled systems changed it, if they did.
	AsWritten *int `json:"asWritten,omitempty"`
	// SinceWritten compares with that pod, and SinceStored with the pods of the stored version
	// of an update. Each is nil if the same nodes fit.
	SinceWritten *NodeChange `json:"sinceWritten,omitempty"`
	SinceStored  *NodeChange `json:"sinceStored,omitempty"`
}

// FunnelStep is one constraint, and what it leaves.
type FunnelStep struct {
	// Constraint says what a node that passes has: "8 free GPUs".
	Constraint string `json:"constraint"`
	SetBy      string `json:"setBy"`
	// Left is the number of nodes that pass this step and all before it.
	Left int `json:"left"`
}

// RejectedNodes are nodes that fail for the same reasons.
type RejectedNodes struct {
	Nodes []string `json:"nodes"`
	// Named words them, with pools for many nodes.
	Named string `json:"-"`
	// Reasons each follow the name of one node: "is cordoned".
	Reasons []string `json:"reasons"`
}

// NodeChange is how the feasible nodes differ from those of another version of the pod.
type NodeChange struct {
	Gained []string `json:"gained,omitempty"`
	Lost   []string `json:"lost,omitempty"`
}

// Preemption is the node that a pod gets by evicting others.
type Preemption struct {
	Node string `json:"node"`
	// Victims are pods, as namespace/name.
	Victims []string `json:"victims"`
}

// Capacity is how many of a workload's pods get a node.
type Capacity struct {
	// Wanted is the number of pods that it has at once.
	Wanted int64 `json:"wanted"`
	// Fit is how many of them are created and get a node without preemption. It is nil if that was not checked.
	Fit *int64 `json:"fit,omitempty"`
	// FitAtMost is set where the count depends on the scheduler's choice. Fit is then the least.
	FitAtMost *int64 `json:"fitAtMost,omitempty"`
	// Holding words the GPUs that a stored workload's pods hold while others lack a node: "16 GPUs".
	Holding string `json:"-"`
	// StoppedBy says what holds up the next pod, as a clause: "no node has 8 free GPUs".
	StoppedBy string `json:"stoppedBy,omitempty"`
}

// ScaleUp is what an autoscaler does for the pods that lack a node.
type ScaleUp struct {
	State Growth `json:"state"`
	// Groups are those that can take the pods, before the autoscaler picks one.
	Groups []string `json:"groups,omitempty"`
	// Nodes is how many nodes the group adds for all the pods, if there is one group and that is known.
	Nodes int64 `json:"nodes,omitempty"`
}

// Growth is whether an autoscaler raises the size of a group. Pods that fit a node on its way give NoGrowth.
type Growth string

// The states.
const (
	Grows    Growth = "grows"
	NoGrowth Growth = "none"
	MayGrow  Growth = "unknown"
)
