package rules

import "slices"

// Placement is where a pod can run. Pods of one template share its lists, so none is changed in place.
type Placement struct {
	// Feasible are the nodes that pass the scheduler's filters, by name.
	Feasible []string `json:"feasible"`
	// Nodes is the number of nodes in view.
	Nodes int `json:"nodes"`
	// Funnel has a step for each constraint that rules a node out.
	Funnel []FunnelStep `json:"funnel,omitempty"`
	// Rejected are the other nodes, grouped by what they fail. The nearest miss is first.
	Rejected []RejectedNodes `json:"rejected,omitempty"`
	// UpperBound gives the reasons, as clauses, for which fewer nodes than Feasible may fit.
	UpperBound []string `json:"upperBound,omitempty"`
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
	// Reasons each follow the name of one node: "is cordoned".
	Reasons []string `json:"reasons"`
}

// NodeChange is how the feasible nodes differ from those of another version of the pod.
type NodeChange struct {
	Gained []string `json:"gained,omitempty"`
	Lost   []string `json:"lost,omitempty"`
}

// Narrow adds a constraint that only another system knows, such as "a free NVLink channel".
func (p *Placement) Narrow(constraint, setBy string, passes func(node string) bool) {
	failing := slices.DeleteFunc(slices.Clone(p.Feasible), passes)
	if len(failing) == 0 {
		return
	}
	p.Feasible = slices.DeleteFunc(slices.Clone(p.Feasible), func(node string) bool { return !passes(node) })
	p.Funnel = append(slices.Clip(p.Funnel), FunnelStep{Constraint: constraint, SetBy: setBy, Left: len(p.Feasible)})
	p.Rejected = append([]RejectedNodes{{Nodes: failing, Reasons: []string{"lacks " + constraint}}}, p.Rejected...)
}
