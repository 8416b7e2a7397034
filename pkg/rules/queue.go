package rules

import "github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"

// QueueState is what Kueue will do with an object that it holds.
type QueueState struct {
	// State is Starts, QueuePreempts, Waits or QueueUnknown.
	State string `json:"state"`
	// Flavors are by pod set and resource.
	Flavors map[string]map[string]string `json:"flavors,omitempty"`
	// Counts are the admitted pods by pod set, for a job that may start with fewer.
	Counts map[string]int64 `json:"counts,omitempty"`
	// Domains are the pods by pod set and value of a topology's lowest level.
	Domains map[string]map[string]int64 `json:"domains,omitempty"`
	// Checks are the admission checks that it waits for, with its quota reserved.
	Checks []string `json:"checks,omitempty"`
	// Preempts names the Workloads that it evicts, and Victims describes them.
	Preempts []string         `json:"preempts,omitempty"`
	Victims  []QueuedWorkload `json:"victims,omitempty"`
	// Position is its place among the Workloads that wait in its ClusterQueue, from 1.
	Position int `json:"position,omitempty"`
	// Ahead are the first few before it, and Holders the first few that hold what it lacks.
	Ahead   []QueuedWorkload `json:"ahead,omitempty"`
	Holders []QueuedWorkload `json:"holders,omitempty"`
	// BlockedBy is the Workload that keeps it waiting although it fits, such as the head of a StrictFIFO queue.
	BlockedBy *QueuedWorkload `json:"blockedBy,omitempty"`
	// MultiKueue tells whether the queue has the admission check that sends its jobs to other clusters.
	MultiKueue cluster.Presence `json:"-"`
}

// Elsewhere reports whether the object's pods run on another cluster. The state may be nil.
func (q *QueueState) Elsewhere() bool { return q != nil && q.MultiKueue == cluster.Found }

// The states of an object in a queue.
const (
	Starts        = "starts"
	QueuePreempts = "preempts"
	Waits         = "waits"
	QueueUnknown  = "unknown"
)

// QueuedWorkload is a Workload that holds quota, or waits for some.
type QueuedWorkload struct {
	// Workload is "namespace/name".
	Workload     string   `json:"workload"`
	Owner        *Subject `json:"owner,omitempty"`
	ClusterQueue string   `json:"clusterQueue"`
	Priority     *int64   `json:"priority,omitempty"`
	GPUs         int64    `json:"gpus"`
	// Activity is set for a holder of which it is known.
	Activity Activity `json:"activity,omitempty"`
	// Ref is the Workload, and OwnerRef its job. The latter has no name if there is none.
	Ref      cluster.Ref `json:"-"`
	OwnerRef cluster.Ref `json:"-"`
}

// Activity is what a Workload does with the quota that it holds.
type Activity string

// The activities.
const (
	Running      Activity = "running"
	NotRunning   Activity = "not running"
	Checking     Activity = "waiting for a check"
	BeingEvicted Activity = "being evicted"
)

// QuotaReport is the state of a ClusterQueue.
type QuotaReport struct {
	Quotas []Quota `json:"quotas"`
	// Cohorts are those above it, from the root down.
	Cohorts []CohortReport `json:"cohorts,omitempty"`
	// Pending is the number of Workloads that wait.
	Pending int64 `json:"pending"`
	// Holders are by the GPUs that they hold, and Next in the order of the queue.
	Holders []QueuedWorkload `json:"holders,omitempty"`
	Next    []QueuedWorkload `json:"next,omitempty"`
	// Partial says that not all of its Workloads are in view.
	Partial bool `json:"partial,omitempty"`
}

// CohortReport has the quota of a cohort with all that its members lend, and what they draw on that.
type CohortReport struct {
	Name   string  `json:"name"`
	Quotas []Quota `json:"quotas"`
}

// Quota is one resource of one flavor. The amounts are quantities, as in a manifest.
type Quota struct {
	Flavor   string `json:"flavor"`
	Resource string `json:"resource"`
	Quota    string `json:"quota"`
	Used     string `json:"used"`
	Borrowed string `json:"borrowed"`
	// Free includes what can be borrowed. It is empty if some of the cohort is not in view.
	Free string `json:"free,omitempty"`
	// Waiting is what the waiting Workloads ask for, each on the flavor that it would get first. It is empty if that is not known.
	Waiting string `json:"waiting,omitempty"`
}
