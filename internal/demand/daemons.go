package demand

import (
	"cmp"
	"slices"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/fleet"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/scheduler"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// daemons are the DaemonSets that bring GPUs to nodes.
type daemons struct {
	plugins    []fleet.Plugin
	groundwork []*appsv1.DaemonSet
	validators []*appsv1.DaemonSet
	complete   bool
}

// gpuDaemons is optional: no answer hangs on it.
func gpuDaemons(pass *rules.Pass) daemons {
	return cluster.Optional(pass.Cluster, func() daemons {
		return rules.Memo(pass, (*daemons)(nil), func() daemons {
			all, complete := cluster.ListAs[appsv1.DaemonSet](pass.Cluster, cluster.Query{Kind: kinds.DaemonSet})
			return daemons{fleet.Plugins(all), fleet.Groundwork(all), fleet.Validators(all), complete}
		})
	})
}

// DevicePlugins returns the cluster's device plugins for GPUs, and whether there can be no others.
func DevicePlugins(pass *rules.Pass) (plugins []fleet.Plugin, complete bool) {
	known := gpuDaemons(pass)
	return known.plugins, known.complete
}

// GPUDaemonPods names the pods that bring a node's GPUs up, each before those that wait for it: the driver's first, then the device plugin's.
// The validator's is last, since it also fails for a plugin that does.
func GPUDaemonPods(pass *rules.Pass, node *scheduler.Node) []cluster.Ref {
	known := gpuDaemons(pass)
	sets := slices.Clone(known.groundwork)
	for _, plugin := range known.plugins {
		if plugin.Selects(node.Node) {
			sets = append(sets, plugin.DaemonSet)
		}
	}
	return podsOn(pass, node.Name, append(sets, known.validators...))
}

// GroundworkPods names the pods of the driver and the container toolkit on a node.
func GroundworkPods(pass *rules.Pass, node string) []cluster.Ref {
	return podsOn(pass, node, gpuDaemons(pass).groundwork)
}

func podsOn(pass *rules.Pass, node string, sets []*appsv1.DaemonSet) (pods []cluster.Ref) {
	for _, set := range sets {
		pods = append(pods, DaemonPods(pass, cluster.Ref{Kind: kinds.DaemonSet, Namespace: set.Namespace, Name: set.Name}, node)...)
	}
	return pods
}

// LacksItsGPUs reports whether a node seems to have GPUs, and offers none. With thorough, a device plugin that singles it out is a sign too.
func LacksItsGPUs(pass *rules.Pass, node *scheduler.Node, thorough bool) bool {
	seems := fleet.SeemsToHaveGPUs(node.Node)
	if !seems && thorough {
		plugins, _ := DevicePlugins(pass)
		seems = slices.ContainsFunc(plugins, func(plugin fleet.Plugin) bool { return plugin.SinglesOut(node.Node) })
	}
	return seems && !cluster.Optional(pass.Cluster, func() bool { return fleet.OffersGPUs(pass.Scheduler(), node) })
}

// DaemonPods names the pods of a DaemonSet that are on a node, or are meant for it.
func DaemonPods(pass *rules.Pass, daemonSet cluster.Ref, node string) []cluster.Ref {
	type key struct{ namespace string }
	type seat struct {
		daemonSet cluster.Ref
		node      string
	}
	index := func() map[seat][]cluster.Ref {
		pods := map[seat][]cluster.Ref{}
		for _, object := range pass.Cluster.All(cluster.Query{Kind: kinds.Pod, Namespace: daemonSet.Namespace}) {
			owner, _ := cluster.OwnerOf(object)
			if owner.Kind == kinds.DaemonSet {
				at := seat{owner, nodeOfDaemon(object.Object)}
				pods[at] = append(pods[at], cluster.RefOf(object))
			}
		}
		return pods
	}
	return cluster.Optional(pass.Cluster, func() []cluster.Ref { return rules.Memo(pass, key{daemonSet.Namespace}, index)[seat{daemonSet, node}] })
}

// nodeOfDaemon reads the affinity by which the controller aims a pod at its node.
func nodeOfDaemon(pod map[string]any) string {
	return cmp.Or(fieldpath.String(pod, "spec.nodeName"), fieldpath.String(pod, rules.RequiredTermsField+"[0].matchFields[0].values[0]"))
}
