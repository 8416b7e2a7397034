package rules

import "github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"

// QueueState is what Kueue will do with an object that it holds.
type QueueState struct {
	// State is Starts, Waits or QueueUnknown.
	State string `json:"state"`
	// Flavors are by pod set and resource.
	Flavors map[string]map[string]string `json:"flavors,omitempty"`
	// MultiKueue tells whether the queue has the admission check that sends its jobs to other clusters.
	MultiKueue cluster.Presence `json:"-"`
}

// Elsewhere reports whether the object's pods run on another cluster. The state may be nil.
func (q *QueueState) Elsewhere() bool { return q != nil && q.MultiKueue == cluster.Found }

// The states of an object in a queue.
const (
	Starts       = "starts"
	Waits        = "waits"
	QueueUnknown = "unknown"
)
