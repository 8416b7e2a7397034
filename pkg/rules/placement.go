package rules

// Placement is where a pod can run.
type Placement struct {
	// Feasible are the nodes that pass the scheduler's filters, by name.
	Feasible []string `json:"feasible"`
}
