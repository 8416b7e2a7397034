package autoscaler

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/scheduler"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/clusterapi/internal/nodegroup"
)

const defaultCutoff = -10

// autoscaler is the one that serves the cluster in view.
type autoscaler struct {
	nodegroup.Scaler
	// groups make nodes for this cluster. Unread is a kind of which there may be more.
	groups []*group
	unread *cluster.Ref
}

func findAutoscaler(pass *rules.Pass) *autoscaler {
	all, unread := nodegroup.List(pass.Management)
	a := &autoscaler{unread: unread}
	served := servedGroups(pass, all)
	if len(served) == 0 {
		return a
	}
	if a.Scaler = nodegroup.ScalerOf(pass, served, all); !a.InView() {
		pass.Assume("No cluster autoscaler for these node groups is in view, so one is taken to run with its default flags.")
	}
	for _, g := range served {
		a.groups = append(a.groups, &group{Group: g, bounds: nodegroup.BoundsOf(g.Annotations)})
	}
	return a
}

// servedGroups keeps the groups of the cluster that the nodes in view say they belong to.
func servedGroups(pass *rules.Pass, all []nodegroup.Group) []nodegroup.Group {
	nodes := pass.Scheduler().Nodes
	if i := slices.IndexFunc(nodes, func(node *scheduler.Node) bool { return node.Annotations[nodegroup.ClusterNameKey] != "" }); i >= 0 {
		return slices.DeleteFunc(slices.Clone(all), func(g nodegroup.Group) bool { return !g.Serves(nodes[i].Node) })
	}
	clusters := sets.New[string]()
	for _, g := range all {
		clusters.Insert(g.GetNamespace() + "/" + g.ClusterName())
	}
	if len(clusters) > 1 {
		pass.Assume("The nodes do not say which Cluster they belong to, so the node groups of every Cluster are taken to serve this one.")
	}
	return all
}
