package autoscaler

import (
	"slices"
	"time"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/scheduler"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
)

// The first minor release with each trait.
const (
	takesEqualBounds    = 30
	readsNodeInfo       = 35
	allocatesDevices    = 35
	readsTemplateTaints = 36
	heedsPause          = 36
	awaitsOwnNodesOnly  = 36
)

// Cluster is a workload cluster as one autoscaler sees it.
type Cluster struct {
	Settings
	state            *scheduler.State
	view, management *cluster.View
	now              time.Time
}

// NewCluster takes the workload cluster's nodes and objects, and the view in which its groups are.
func NewCluster(settings Settings, state *scheduler.State, view, management *cluster.View) *Cluster {
	return &Cluster{Settings: settings, state: state, view: view, management: management, now: Now(state.Nodes)}
}

// Scaler is an autoscaler with its groups.
type Scaler struct {
	*Cluster
	Groups []*NodeGroup
	// Spoiler is a group whose bad bounds stop all others, and Status the autoscaler's own. Each may be nil.
	Spoiler *Group
	Status  *Status
	// Unready counts the nodes against the cluster's health.
	Unready int64
}

// NodeGroup is a group with what the autoscaler makes of it.
type NodeGroup struct {
	Group
	Template
	// Hidden is why the autoscaler does not take it for a node group. The rest is then empty, unless that is Paused or StuckAtZero.
	Hidden Obstacle
	// Foreign says that its nodes join another cluster.
	Foreign bool
	// Reported is nil if the autoscaler's status does not list it.
	Reported *GroupStatus

	// daemons are the pods that the autoscaler imagines on each new node, besides those that it copies.
	daemons []*scheduler.Pod
}

// Obstacle is why a group does not grow.
type Obstacle int

// The obstacles. Those up to StuckAtZero keep an object off the list of groups.
const (
	Open Obstacle = iota
	Undiscovered
	Unsized
	BadBounds
	// Fixed: its bounds leave it no room to move.
	Fixed
	Paused
	StuckAtZero

	// NoTemplate: it has neither a node to copy nor the capacity to build one.
	NoTemplate
	// Misfit: the pods fail a filter on its template node.
	Misfit
	// Expendable: the pods' priority is below the cutoff.
	Expendable
	// Spoiled: another group has bad bounds.
	Spoiled
	ClusterUnhealthy
	AtMax
	// Unhealthy: it lacks too many ready nodes. Unbuilt: it has replicas, and no Machine at all.
	Unhealthy
	Unbuilt
	BackingOff
	OverLimit
	// BelowMin: the size that the pods call for is refused.
	BelowMin
	// TooMany: the pods call for more than MostNodes.
	TooMany
)

// NewScaler looks at the groups that are in an autoscaler's reach.
func NewScaler(c *Cluster, groups []Group) *Scaler {
	s := &Scaler{Cluster: c, Spoiler: c.Spoiler(groups), Status: ReadStatus(c.view, c.Settings, c.now)}
	served := Served(groups, c.state.Nodes)
	for _, g := range groups {
		each := &NodeGroup{Group: g, Hidden: c.hides(g), Reported: s.Status.Of(g.ID())}
		each.Foreign = !slices.ContainsFunc(served, func(other Group) bool { return other.Unstructured == g.Unstructured })
		if each.Hidden == Open || each.Hidden == Paused {
			each.Template = c.Template(g)
		}
		if each.Hidden == Open && g.Replicas == 0 && each.Built == nil {
			each.Hidden = StuckAtZero
		}
		s.Groups = append(s.Groups, each)
	}
	for _, node := range c.state.Nodes {
		if !c.ready(node) && !c.young(node) {
			s.Unready++
		}
	}
	return s
}

// ClusterOf returns a node that says which Cluster it belongs to, or nil.
func ClusterOf(nodes []*scheduler.Node) *scheduler.Node {
	i := slices.IndexFunc(nodes, func(node *scheduler.Node) bool { return node.Annotations[ClusterNameKey] != "" })
	if i < 0 {
		return nil
	}
	return nodes[i]
}

// Served keeps the groups whose nodes join the cluster of some nodes. If those do not say which that is, it keeps all.
func Served(groups []Group, nodes []*scheduler.Node) []Group {
	witness := ClusterOf(nodes)
	return slices.DeleteFunc(slices.Clone(groups), func(g Group) bool { return witness != nil && !g.Serves(witness.Node) })
}

func (s Settings) hides(g Group) Obstacle {
	switch {
	case len(SizeKeys(g.Annotations)) == 0:
		return Unsized
	case !s.Discovers(g):
		return Undiscovered
	case g.Bounds.Bad():
		return BadBounds
	case g.Bounds.Max == 0, g.Bounds.Min == g.Bounds.Max && !s.since(takesEqualBounds):
		return Fixed
	case g.Paused() && s.since(heedsPause):
		return Paused
	}
	return Open
}

// unhealthy goes by the autoscaler's own word where there is one, since it knows how old each node is.
func (s *Scaler) unhealthy() bool {
	if s.Status != nil && s.Status.ClusterWide.Health.Status != "" {
		return s.Status.Unhealthy()
	}
	return s.state.AllNodes && s.tooManyUnready(s.Unready, int64(len(s.state.Nodes)))
}

// upcoming is the number of a group's nodes that the autoscaler counts on. Asked says that it has told a pod so.
func (s *Scaler) upcoming(g *NodeGroup, asked bool) int64 {
	awaits := g.Reported.Growing() || (g.Reported == nil && asked) || !s.since(awaitsOwnNodesOnly)
	switch {
	case !awaits || g.Hidden != Open || g.Node == nil || s.Spoiler != nil:
		return 0
	case !g.Members.Complete:
		return min(g.Members.Booting, MostNodes)
	}
	return min(max(g.Replicas-int64(len(g.Members.Nodes)), 0)+g.Members.Starting, MostNodes)
}

// closes returns what keeps a group from growing for any pod, but for the cluster's limits.
func (s *Scaler) closes(g *NodeGroup, upcoming int64) Obstacle {
	switch said := g.Reported.Obstacle(); {
	case g.Hidden != Open:
		return g.Hidden
	case s.Spoiler != nil:
		return Spoiled
	case g.Replicas >= g.Bounds.Max:
		return AtMax
	case said == BackingOff || said == Unhealthy:
		return said
	case g.Reported != nil || !g.Members.Complete || s.management.IsInput(g.Ref()):
		return Open
	case g.Replicas > 0 && g.Members.none && upcoming == 0:
		return Unbuilt
	case s.tooManyUnready(g.Replicas-g.Members.Ready-max(upcoming, g.Members.Starting), int64(len(g.Members.Nodes))):
		return Unhealthy
	}
	return Open
}
