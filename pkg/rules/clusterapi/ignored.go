package clusterapi

import (
	"fmt"
	"slices"

	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/clusterapi/internal/nodegroup"
)

var ignoredGroup = rules.Rule{
	ID: "cluster-api/ignored-group", Stage: rules.Scale, Kinds: nodegroup.Kinds, Run: checkIgnored,
	Reads: []rules.Read{nodegroup.ScalerRead()},
	Doc: "A group has good bounds, but its cluster's autoscaler does not grow it: the group matches no " + nodegroup.DiscoveryFlag + " flag, " +
		"or another group has bad bounds, which stops that autoscaler for all.",
}

func checkIgnored(pass *rules.Pass) []rules.Decision {
	own := nodegroup.Of(pass.Object)
	if own.InDeployment() || !nodegroup.BoundsOf(own.Annotations).Autoscaled() {
		return nil
	}
	type key struct{ namespace, cluster string }
	scaler := rules.Memo(pass, key{own.GetNamespace(), own.ClusterName()}, func() nodegroup.Scaler {
		all, _ := nodegroup.List(pass.Management)
		return nodegroup.ScalerOf(pass, slices.DeleteFunc(slices.Clone(all), func(g nodegroup.Group) bool {
			return g.GetNamespace() != own.GetNamespace() || g.ClusterName() != own.ClusterName()
		}), all)
	})
	var cause, fix string
	switch {
	case !scaler.Discovers(own):
		cause = "it matches no " + nodegroup.DiscoveryFlag + " flag of its cluster's autoscaler"
		fix = "Give it the labels that the flag asks for, or have an administrator add a flag for it."
	case scaler.Spoiler != nil && !pass.Management.IsInput(cluster.RefOf(scaler.Spoiler.Unstructured)):
		// A spoiler among the inputs has a finding of its own.
		cause = scaler.Spoiled()
		fix = scaler.Spoiler.BoundsFix()
	default:
		return nil
	}
	return []rules.Decision{{
		Outcome: rules.Warn, Field: rules.AnnotationField(nodegroup.MaxKey), Fix: fix,
		Headline: "does not grow: " + cause, Summary: fmt.Sprintf("Worker group %s does not grow: %s.", own.GetName(), cause),
	}}
}
