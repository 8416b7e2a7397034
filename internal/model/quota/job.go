package quota

import "time"

// Policy is how a queue chooses flavors and victims. Its zero value is Kueue's default.
type Policy struct {
	Groups []Group
	// NextWhenBorrowing goes on from a flavor that must be borrowed, and StopWhenPreempting stops at one that has victims.
	NextWhenBorrowing, StopWhenPreempting bool
	// LevelFirst would rather preempt than borrow.
	LevelFirst bool
	// Within is whom it preempts among its own workloads, and Reclaim among those of other queues.
	Within, Reclaim Reach
	// PreemptsToBorrow lets a job that borrows preempt other borrowers of lower priority, up to Threshold if that is set.
	PreemptsToBorrow bool
	Threshold        *int64
}

// Group is resources that a pod set gets from one flavor, and the flavors in their order.
type Group struct{ Resources, Flavors []string }

// Reach is which workloads a policy lets a job preempt.
type Reach int

// The reaches.
const (
	Never Reach = iota
	LowerPriority
	LowerOrNewer
	Any
)

// Pods is the resource of which every pod takes one, if its queue covers it.
const Pods = "pods"

// PodSet is a number of alike pods.
type PodSet struct {
	Count int64
	// Minimum, if above zero, is the fewest pods with which it may start.
	Minimum int64
	// Each is what one pod requests. An amount of zero still names its resource.
	Each map[string]int64
	// Group, if set, joins it with the other pod sets of that group, which all get the same flavors.
	Group string
}

// Job is what asks a queue for quota.
type Job struct {
	Queue    *Node
	Priority int64
	// Created is zero for a job that is newer than all.
	Created time.Time
	Sets    []PodSet
	// Suits tells whether a pod set can use a flavor whatever its quota. If nil, each can use all.
	Suits func(set int, flavor string) bool
	// Room is nil if no flavor has a topology.
	Room Room
	// Heads are the stuck heads of the tree's other queues.
	Heads []*Head
}

// Room is the nodes behind the flavors that have a topology.
type Room interface {
	// Places reports whether a pod set must be placed before it starts.
	Places(Grant) bool
	// Fits reports whether all such pod sets can be placed once some workloads are gone.
	Fits(grants []Grant, gone []*Workload) bool
	// FitsAlone is Fits with all workloads gone.
	FitsAlone(grants []Grant) bool
}

// Grant is what one pod set gets.
type Grant struct {
	Count int64
	// Flavors are by resource.
	Flavors map[string]string
}

// Mode is how a job can have what it asks for, from worst to best.
type Mode int

// The modes.
const (
	// No: it cannot, and may not preempt for it.
	No Mode = iota
	// Stuck: it may preempt for it, but finds no victims.
	Stuck
	// Preempt has victims in the job's own queue, and Reclaim only in others.
	Preempt
	Reclaim
	Fit
)

// State is what becomes of a job.
type State int

// The states.
const (
	Waits State = iota
	Starts
	Preempts
)

// Outcome is the answer to a job. For one that waits, it is the first attempt, which saw every flavor.
type Outcome struct {
	State State
	Mode  Mode
	// Level is the height of the highest node that the job borrows from.
	Level int
	// Grants are by pod set. Those from a pod set that found no flavor on have none.
	Grants []Grant
	Usage  Amounts

	Victims []Victim
	// SoughtVictims says that the outcome turns on which workloads hold the quota, and not only on how much they do.
	SoughtVictims bool
	// Tied says that others may be evicted instead, by an order that is not known.
	Tied bool

	// Shortage is the first pod set that does not fit the quota, if any.
	Shortage *Shortage
	// NoRoom says that its pods cannot be placed on the topology of its flavors.
	NoRoom bool
	// HeldBy are the heads of other queues that kept it from its first choice.
	HeldBy []*Head
	// HadChoice says that more than one flavor suits some pod set.
	HadChoice bool

	short []Slot
	next  cursors
}

// Shortage has one refusal for each flavor that a pod set was tried on.
type Shortage struct {
	Set      int
	Refusals []Refusal
}

// Refusal is why a flavor does not fit. One without a resource does not suit the pod set.
type Refusal struct {
	Slot
	// Needs includes what earlier pod sets took, which is Earlier.
	Needs, Earlier int64
}

// Ground is what allows an eviction.
type Ground int

// The grounds.
const (
	// InQueue: the victim is in the job's own queue.
	InQueue Ground = iota
	// Reclaimed: the victim's queue borrows what is owed to the job's.
	Reclaimed
	// WhileBorrowing: both borrow, and the victim has the lower priority.
	WhileBorrowing
	// FairShare: the victim's side of the tree has the larger share.
	FairShare
)

// Victim is a workload that a job evicts.
type Victim struct {
	*Workload
	Ground Ground
}

// Admit applies an outcome: its victims go, and the job holds its quota.
func (t *Tree) Admit(job *Job, outcome *Outcome) {
	for _, victim := range outcome.Victims {
		t.Remove(victim.Workload)
	}
	for slot, amount := range outcome.Usage {
		t.Charge(job.Queue, slot, amount)
	}
}

func (j *Job) isBefore(created time.Time) bool {
	return !j.Created.IsZero() && j.Created.Before(created)
}

func (n *Node) preempts() bool {
	return n.Policy.Within != Never || (n.Policy.Reclaim != Never && n.Parent != nil)
}

func (r Reach) covers(job *Job, w *Workload) bool {
	switch r {
	case LowerPriority:
		return w.Priority < job.Priority
	case LowerOrNewer:
		return w.Priority < job.Priority || (w.Priority == job.Priority && job.isBefore(w.Created))
	}
	return r == Any
}
