package autoscaler

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/fit"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/clusterapi/internal/nodegroup"
)

const (
	discoveryFlag = "--node-group-auto-discovery"
	cutoffFlag    = "--expendable-pods-priority-cutoff"
	maxNodesFlag  = "--max-nodes-total"
	providerFlag  = "--cloud-provider"

	defaultCutoff = -10
)

// autoscaler is the one that serves the cluster in view.
type autoscaler struct {
	// flags are those that are modelled, as name=value.
	flags []string
	// groups make nodes for this cluster. Unread is a kind of which there may be more.
	groups []*group
	unread *cluster.Ref
	// spoiler is a discovered group with bad bounds, which empties the autoscaler's list.
	spoiler *group
}

// modelledFlags returns nothing for a container that is no autoscaler of Cluster API.
func modelledFlags(container any) (flags []string) {
	words := slices.Concat(fieldpath.List(container, "command"), fieldpath.List(container, "args"))
	for i, word := range words {
		text, _ := word.(string)
		name, value, joined := strings.Cut(text, "=")
		if !joined && i+1 < len(words) {
			value, _ = words[i+1].(string)
		}
		if slices.Contains([]string{discoveryFlag, cutoffFlag, maxNodesFlag, providerFlag}, name) {
			flags = append(flags, name+"="+value)
		}
	}
	if !slices.Contains(flags, providerFlag+"=clusterapi") {
		return nil
	}
	return flags
}

// flagsAlone keeps the modelled flags, and no other argument, in a snapshot.
func flagsAlone(deployment map[string]any) map[string]any {
	const containers = "spec.template.spec.containers"
	kept := map[string]any{}
	for i, container := range fieldpath.List(deployment, containers) {
		var arguments []any
		for _, flag := range modelledFlags(container) {
			arguments = append(arguments, flag)
		}
		if arguments != nil {
			kept[fieldpath.Index(containers, i)+".args"] = arguments
		}
	}
	return kept
}

func (a *autoscaler) values(name string) (values []string) {
	for _, flag := range a.flags {
		if value, named := strings.CutPrefix(flag, name+"="); named {
			values = append(values, value)
		}
	}
	return values
}

func (a *autoscaler) number(name string, fallback int64) int64 {
	for _, value := range slices.Backward(a.values(name)) {
		if n, err := strconv.ParseInt(value, 10, 64); err == nil {
			return n
		}
	}
	return fallback
}

func (a *autoscaler) discovers(g nodegroup.Group) bool {
	specs := a.values(discoveryFlag)
	return len(specs) == 0 || slices.ContainsFunc(specs, func(spec string) bool {
		facts := map[string]string{}
		maps.Copy(facts, g.GetLabels())
		facts["namespace"], facts["clusterName"] = g.GetNamespace(), g.ClusterName()
		for pair := range strings.SplitSeq(strings.TrimPrefix(spec, "clusterapi:"), ",") {
			if key, value, _ := strings.Cut(pair, "="); facts[key] != value {
				return false
			}
		}
		return true
	})
}

func findAutoscaler(pass *rules.Pass) *autoscaler {
	all, unread := nodegroup.List(pass.Management)
	a := &autoscaler{unread: unread}
	served := servedGroups(pass, all)
	if len(served) == 0 {
		return a
	}
	// A management cluster can hold one autoscaler for each of its clusters.
	for _, view := range []*cluster.View{pass.Cluster, pass.Management} {
		operator, presence := rules.FindOperator(view, func(o rules.Operator) bool {
			candidate := &autoscaler{flags: modelledFlags(o.Container)}
			return candidate.flags != nil && slices.ContainsFunc(served, candidate.discovers)
		})
		if presence == cluster.Found && a.flags == nil {
			a.flags = modelledFlags(operator.Container)
		}
	}
	watched := all
	if a.flags == nil {
		pass.Assume("No cluster autoscaler for these node groups is in view, so one is taken to run with its default flags.")
		watched = served
	}
	for _, g := range served {
		a.groups = append(a.groups, &group{Group: g, bounds: nodegroup.BoundsOf(g.Annotations)})
	}
	for _, g := range watched {
		if bounds := nodegroup.BoundsOf(g.Annotations); bounds.Fault != "" && a.spoiler == nil && a.discovers(g) {
			a.spoiler = &group{Group: g, bounds: bounds}
		}
	}
	return a
}

// servedGroups keeps the groups of the cluster that the nodes in view say they belong to.
func servedGroups(pass *rules.Pass, all []nodegroup.Group) []nodegroup.Group {
	nodes := nodegroup.Fleet(pass).Nodes
	if i := slices.IndexFunc(nodes, func(node *fit.Node) bool { return node.Annotations[nodegroup.ClusterNameKey] != "" }); i >= 0 {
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
