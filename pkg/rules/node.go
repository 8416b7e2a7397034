package rules

// NodeReport is the stock of a stored node.
type NodeReport struct {
	// Pool is empty if nothing names one.
	Pool string     `json:"pool,omitempty"`
	GPUs []GPUStock `json:"gpus"`
	// FreeCPU and FreeMemory are quantities, as in a manifest.
	FreeCPU    string `json:"freeCPU"`
	FreeMemory string `json:"freeMemory"`
	// Partial says that not all pods or devices are in view, so that less may be free.
	Partial bool `json:"partial,omitempty"`
}

// GPUSort is one kind of accelerator.
type GPUSort struct {
	// Resource is the extended resource, or the DRA driver.
	Resource string `json:"resource"`
	Product  string `json:"product,omitempty"`
	// Unit is what is counted: "GPU", "MIG", "share", "DRA device", or the resource. Only numbers of one unit can be added.
	Unit string `json:"unit"`
}

// GPUStock is a node's accelerators of one sort. The four states add up to Total.
type GPUStock struct {
	GPUSort
	Total int64 `json:"total"`
	Used  int64 `json:"used"`
	Free  int64 `json:"free"`
	// Stranded are held by nobody, but the node lacks the CPU or memory to use them.
	Stranded     int64       `json:"stranded"`
	OutOfService int64       `json:"outOfService"`
	Holders      []GPUHolder `json:"holders,omitempty"`
}

// GPUHolder is a workload, and what it holds of one stock.
type GPUHolder struct {
	Workload Subject  `json:"workload"`
	Count    int64    `json:"count"`
	Pods     []string `json:"pods,omitempty"`
}

// Stake is what hangs on a stored pod that does not run well.
type Stake struct {
	// Workload is its topmost owner, or the pod itself.
	Workload Subject
	// GPUs are those that it waits for or holds, and GangGPUs those that the other pods of its gang hold idle meanwhile.
	GPUs, GangGPUs int64
}
