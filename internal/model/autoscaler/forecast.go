package autoscaler

import (
	"slices"

	scheduling "k8s.io/component-helpers/scheduling/corev1"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/scheduler"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
)

// Need is the pods of one workload that lack a node.
type Need struct {
	Waiting []scheduler.Waiting
	// Ahead returns other pending pods, which are first to the nodes on their way. It may be nil.
	Ahead func() []scheduler.Waiting
	// Asked reports whether the autoscaler has told the pods that it grows a group. It may be nil.
	Asked func(Group) bool
}

// Forecast is what the autoscaler does for a Need.
type Forecast struct {
	// Options has one entry for each group.
	Options []*Option
	// Overlooked is the number of pods that would fit in the place of pods below the cutoff, and so start no node.
	Overlooked int64
	// Served is, for each entry of Waiting, how many of its pods get a node that works. Added is how many nodes that takes.
	Served []int64
	Added  int64
}

// Option is what one group does for the pods.
type Option struct {
	*NodeGroup
	Obstacle Obstacle
	// Fits says that its template node takes one of the pods. Otherwise Failures are why it does not take the first.
	Fits     bool
	Failures []scheduler.Failure
	// InVain says that the node fits only by the label of a cache, which the copy has and a real new node lacks.
	InVain bool
	// Unknown is what the filters depend on and is not in view. UnsureOfDevices says that they ask what is not modelled.
	Unknown         []cluster.Ref
	UnsureOfDevices bool
	// Upcoming is the number of its nodes on their way, and Awaited that of the pods which get one of those.
	Upcoming, Awaited int64
	// Nodes is how many nodes it adds if the expander picks it, and Pods how many pods they take.
	Nodes, Pods int64
	// Cut is AtMax, OverLimit or TooMany if that keeps it from adding more. Limit is the tightest of the cluster.
	Cut   Obstacle
	Limit Limit

	// chosen is what it adds beside the other groups.
	chosen packing
}

// Weighed reports whether the expander has the group to choose from.
func (o *Option) Weighed() bool { return o.Nodes > 0 }

// Grows reports whether the group's size is raised if the expander picks it.
func (o *Option) Grows() bool { return o.Weighed() && o.Obstacle == Open }

// Works reports whether the group's new nodes would come up, join this cluster and take the pods.
func (o *Option) Works() bool { return !o.Foreign && !o.InVain && len(o.Members.Failed) == 0 }

// round is a forecast in the making.
type round struct {
	*Scaler
	*Forecast
	need Need
	// left is, for each entry of Waiting, how many pods the autoscaler still sees without a node.
	left []int64
}

// Forecast follows the autoscaler's steps, and leaves the state as it was. The workload's other pods must be on their nodes.
func (s *Scaler) Forecast(need Need) *Forecast {
	defer s.state.Mark()()
	r := &round{Scaler: s, Forecast: &Forecast{Served: make([]int64, len(need.Waiting))}, need: need}
	halt := Expendable
	for _, each := range need.Waiting {
		count := int64(0)
		if scheduling.PodPriority(each.Pod.Pod) >= s.Cutoff() {
			count, halt = each.Count, Open
		}
		r.left = append(r.left, count)
	}
	if halt == Open && s.unhealthy() {
		halt = ClusterUnhealthy
	}
	for _, g := range s.Groups {
		r.Options = append(r.Options, r.try(g))
	}
	r.overlook()
	r.await()
	for _, option := range r.Options {
		r.weigh(option, halt)
	}
	r.grow()
	return r.Forecast
}

// try holds the pods against a group's template node.
func (r *round) try(g *NodeGroup) *Option {
	option := &Option{NodeGroup: g, Upcoming: r.upcoming(g, r.need.Asked != nil && r.need.Asked(g.Group))}
	if g.Node == nil {
		return option
	}
	defer r.state.Mark()()
	node := r.addNode(g)
	for i, each := range r.need.Waiting[:min(len(r.need.Waiting), mostTried)] {
		check := r.state.Check(each.Pod)
		failures := check.On(node)
		if i > 0 && len(failures) > 0 {
			continue
		}
		option.Fits, option.Failures, option.Unknown = len(failures) == 0, failures, check.Unknown
		option.InVain = option.Fits && slices.ContainsFunc(check.Constraints, NeedsCache)
		option.UnsureOfDevices = r.unsureOfDevices(g, check, failures)
		if option.Fits {
			break
		}
	}
	return option
}

// unsureOfDevices is for the releases that were not recorded: earlier ones may ignore claims, and later ones may give a built node its devices.
func (r *round) unsureOfDevices(g *NodeGroup, check *scheduler.Check, failures []scheduler.Failure) bool {
	failsMore := slices.ContainsFunc(failures, func(f scheduler.Failure) bool { return !scheduler.Is[*scheduler.Devices](f.Constraint) })
	if failsMore || len(check.Pod.Spec.ResourceClaims) == 0 {
		return false
	}
	return !r.since(allocatesDevices) || (r.Minor > ModelledRelease && g.CopyOf == nil && g.Annotations[DriverKey] != "")
}

// fill puts the pods that are left on some nodes, and returns how many. They are served if those nodes work.
func (r *round) fill(nodes []*scheduler.Node, works bool) (placed int64) {
	for i, each := range r.need.Waiting {
		count := r.state.Fill(each.Pod, nodes, r.left[i])
		r.credit(i, count, works)
		placed += count
	}
	return placed
}

func (r *round) credit(waiting int, pods int64, works bool) {
	r.left[waiting] -= pods
	if works {
		r.Served[waiting] += pods
	}
}

// overlook takes the running pods below the cutoff as gone.
func (r *round) overlook() {
	var freed []*scheduler.Node
	for _, node := range r.state.Nodes {
		before := len(node.Residents)
		for _, resident := range slices.Backward(node.Residents) {
			if resident.Priority < r.Cutoff() && !resident.New && !staysWithNode(resident) {
				r.state.Retire(resident)
			}
		}
		if len(node.Residents) < before {
			freed = append(freed, node)
		}
	}
	r.Overlooked = r.fill(freed, false)
}

// await gives the nodes on their way to the pods that were there before, and what is left of them to these.
func (r *round) await() {
	coming := map[*Option][]*scheduler.Node{}
	var all []*scheduler.Node
	for _, option := range r.Options {
		for range option.Upcoming {
			coming[option] = append(coming[option], r.addNode(option.NodeGroup))
		}
		all = append(all, coming[option]...)
	}
	if len(all) == 0 {
		return
	}
	if r.need.Ahead != nil {
		for _, each := range r.need.Ahead() {
			if scheduling.PodPriority(each.Pod.Pod) >= r.Cutoff() {
				r.state.Fill(each.Pod, all, each.Count)
			}
		}
	}
	for _, option := range r.Options {
		option.Awaited = r.fill(coming[option], option.Works())
	}
}

// weigh finds what closes a group, or else what it would add by itself.
func (r *round) weigh(option *Option, halt Obstacle) {
	option.Obstacle = r.closes(option.NodeGroup, option.Upcoming)
	switch {
	case option.Hidden != Open:
	case halt != Open:
		option.Obstacle = halt
	case option.Obstacle != Open:
	case option.Node == nil:
		option.Obstacle = NoTemplate
	case !option.Fits:
		option.Obstacle = Misfit
	default:
		defer r.state.Mark()()
		left := slices.Clone(r.left)
		packed := r.pack(option, false)
		r.left = left
		option.Nodes, option.Pods, option.Cut, option.Limit = packed.nodes, packed.pods, packed.cut, packed.limit
		if packed.nodes == 0 {
			option.Obstacle = packed.cut
		} else if option.Replicas+packed.nodes < option.Bounds.Min {
			option.Obstacle = BelowMin
		}
	}
}

// grow lets the groups take turns, as the autoscaler's rounds do, until none adds a node. The one that takes the most pods is first.
func (r *round) grow() {
	open := slices.DeleteFunc(slices.Clone(r.Options), func(o *Option) bool { return !o.Grows() || !o.Works() })
	slices.SortStableFunc(open, func(a, b *Option) int { return int(b.Pods - a.Pods) })
	for before := int64(-1); r.Added > before; {
		before = r.Added
		for _, option := range open {
			packed, chosen := r.pack(option, true), &option.chosen
			chosen.nodes, chosen.pods = chosen.nodes+packed.nodes, chosen.pods+packed.pods
			option.Nodes, option.Pods = max(option.Nodes, chosen.nodes), max(option.Pods, chosen.pods)
			r.Added += packed.nodes
			if packed.cut != Open {
				option.Cut, option.Limit = packed.cut, packed.limit
			}
		}
	}
}
