package scheduler

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	scheduling "k8s.io/component-helpers/scheduling/corev1"

	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
)

// Pod is a finished or stored pod that looks for a node.
type Pod struct {
	*corev1.Pod
	// Stored says that the pod exists, and with it the claims of its ephemeral volumes.
	Stored bool
	// NewClaims are the volume claims that its controller makes if they do not exist, by the name of the volume.
	// Each copy of the pod gets its own, unless SharedClaims is set.
	NewClaims    map[string]*corev1.PersistentVolumeClaim
	SharedClaims bool
	// Daemon says that each copy gets a node affinity for one node.
	Daemon bool
	// NewTemplates are the device claim templates that a controller makes before the pod, by name.
	NewTemplates map[string]*resourcev1.ResourceClaimSpec

	// anonymous says that it stands for pods with different labels, so that no other pod's term selects it.
	anonymous bool
	// resident is its record while copies of it are on nodes.
	resident *Resident
}

// as returns a variant of the pod.
func (p *Pod) as(variant *corev1.Pod) *Pod {
	made := *p
	made.Pod, made.resident = variant, nil
	return &made
}

// Standing is how a node stands to a constraint.
type Standing byte

// Busy is a failure that ends when other pods go.
const (
	Passes Standing = iota
	Busy
	Fails
)

func holds(ok bool) Standing {
	if ok {
		return Passes
	}
	return Fails
}

func vacant(ok bool) Standing {
	if ok {
		return Passes
	}
	return Busy
}

// Constraint is one thing that a pod asks of a node. Each filter has types of its own.
type Constraint interface {
	// Field is where the pod asks for it.
	Field() string
	test(*Node) Standing
}

// at gives a constraint its field.
type at string

// Field implements Constraint.
func (a at) Field() string { return string(a) }

// Blockers returns the pods that make a node Busy, for a constraint that can name them.
func Blockers(constraint Constraint, node *Node) []*Resident {
	if blocked, ok := constraint.(interface{ blockers(*Node) []*Resident }); ok {
		return blocked.blockers(node)
	}
	return nil
}

// Check is a pod's constraints, ready to be held against nodes.
type Check struct {
	Pod         *Pod
	Constraints []Constraint
	// Unknown is what a constraint depends on and is not in view, so that a node may fail although
	// it passes here. A Ref without a name is a list.
	Unknown []cluster.Ref

	state     *State
	followers []follower
	following bool
	// binds is set if the first copy's node decides where a claim that all copies share is bound.
	binds bool
}

// The kubelet, which alone checks a pod that names its node, has only the first filters.
var (
	kubeletFilters   = []func(*Check){filterLabels, filterTaints, filterResources, filterPorts}
	schedulerFilters = slices.Concat(kubeletFilters, []func(*Check){filterVolumes, filterSpread, filterAffinity, filterAntiAffinity, filterDevices})
)

// Check names the constraints of a pod. They hold for the state as it is, and for later ones after Follow.
func (s *State) Check(pod *Pod) *Check {
	s.AllPods()
	c, filters := &Check{Pod: pod, state: s}, schedulerFilters
	if pod.Spec.NodeName != "" {
		filters = kubeletFilters
	}
	for _, filter := range filters {
		filter(c)
	}
	return c
}

func (c *Check) add(constraint Constraint) { c.Constraints = append(c.Constraints, constraint) }

func (c *Check) notInView(ref cluster.Ref) {
	if !slices.Contains(c.Unknown, ref) {
		c.Unknown = append(c.Unknown, ref)
	}
}

// Follow keeps the constraints in step with the pods that come and go, until the innermost Mark is reverted.
func (c *Check) Follow() {
	if c.following {
		return
	}
	c.following = true
	c.state.onRevert(func() { c.following = false })
	for _, follower := range c.followers {
		push(c.state, &c.state.followers, follower)
	}
}

// Passes reports whether a node meets every constraint.
func (c *Check) Passes(node *Node) bool {
	if len(node.Nominees) > 0 {
		return len(c.On(node)) == 0
	}
	for _, constraint := range c.Constraints {
		if constraint.test(node) != Passes {
			return false
		}
	}
	return true
}

// Failure is a constraint that a node does not pass.
type Failure struct {
	Constraint
	Busy bool
}

// On returns all the constraints that a node fails.
func (c *Check) On(node *Node) (failures []Failure) {
	for i, standing := range c.standings(node, nil) {
		if Standing(standing) != Passes {
			failures = append(failures, Failure{c.Constraints[i], Standing(standing) == Busy})
		}
	}
	return failures
}

// standings appends one for each constraint. A node has to pass both with and without its nominees.
func (c *Check) standings(node *Node, into []byte) []byte {
	for _, constraint := range c.Constraints {
		into = append(into, byte(constraint.test(node)))
	}
	nominees := c.Rivals(node)
	if len(nominees) == 0 {
		return into
	}
	defer c.state.Mark()()
	c.Follow()
	for _, nominee := range nominees {
		c.state.Add(nominee, node)
	}
	for i, constraint := range c.Constraints {
		into[i] = max(into[i], byte(constraint.test(node)))
	}
	return into
}

// Rivals returns the nominees of a node to which the pod has to yield.
func (c *Check) Rivals(node *Node) (rivals []*Pod) {
	for _, nominee := range node.Nominees {
		itself := nominee.Name == c.Pod.Name && nominee.Namespace == c.Pod.Namespace
		if !itself && scheduling.PodPriority(nominee.Pod) >= scheduling.PodPriority(c.Pod.Pod) {
			rivals = append(rivals, nominee)
		}
	}
	return rivals
}

// Place puts a copy of the pod on a node that passes, with the volumes and devices that it takes there.
func (c *Check) Place(node *Node) *Resident {
	for _, constraint := range c.Constraints {
		if taker, ok := constraint.(interface{ take(*Node) }); ok {
			taker.take(node)
		}
	}
	return c.state.Add(c.Pod, node)
}

// Problem is why no node can take a pod, whatever it is like.
type Problem int

// The problems. Each is about an Unusable's Object, and some about its Related one too.
const (
	// Missing: the object does not exist.
	Missing Problem = iota
	// EmptyTerms: the required node affinity has only empty terms.
	EmptyTerms
	Lost
	Deleting
	// RelatedMissing: the volume, StorageClass or DeviceClass that a claim names does not exist.
	RelatedMissing
	NotBoundYet
	NotBound
	// BadSelector: a device selector does not compile.
	BadSelector
	// AllocationError: the search for devices fails on a node, which stops the pod on all.
	AllocationError
	// IncompletePool: all devices are asked for, and a pool in reach lacks a slice.
	IncompletePool
	// InvalidPool: a pool lists one device twice.
	InvalidPool
)

// Unusable is a constraint that no node passes.
type Unusable struct {
	at
	Problem         Problem
	Object, Related cluster.Ref
	// Request is the device request, and Message what the library says, where there are such.
	Request, Message string
}

func (*Unusable) test(*Node) Standing { return Fails }

// Unusable returns the first constraint that no node can pass, or nil.
func (c *Check) Unusable() *Unusable { return First[*Unusable](c.Constraints) }

// First returns the first constraint of a type, or nil.
func First[T Constraint](constraints []Constraint) (found T) {
	for _, constraint := range constraints {
		if typed, ok := constraint.(T); ok {
			return typed
		}
	}
	return found
}

// Is reports whether a constraint is of a type.
func Is[T Constraint](constraint Constraint) bool {
	_, ok := constraint.(T)
	return ok
}
