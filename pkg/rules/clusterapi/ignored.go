package clusterapi

import (
	"fmt"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/autoscaler"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/clusterapi/internal/nodegroup"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/internal/scaling"
)

var ignoredGroup = rules.Rule{
	ID: "cluster-api/ignored-group", Stage: rules.Scale, Kinds: autoscaler.Kinds, Run: checkIgnored,
	Reads: []rules.Read{scaling.ProgramRead},
	Doc: "A group has good bounds, but its cluster's autoscaler does not grow it: the group matches no " + autoscaler.DiscoveryFlag + " flag, " +
		"or another group has bad bounds, which stops that autoscaler for all.",
}

func checkIgnored(pass *rules.Pass) []rules.Decision {
	own := autoscaler.GroupOf(pass.Object)
	if own.InDeployment() || !own.Bounds.Autoscaled() {
		return nil
	}
	settings, watched := nodegroup.Watched(pass, own)
	spoiler := settings.Spoiler(watched)
	var cause, fix string
	switch {
	case !settings.Discovers(own):
		cause = "it matches no " + autoscaler.DiscoveryFlag + " flag of its cluster's autoscaler"
		fix = "Give it the labels that the flag asks for, or have an administrator add a flag for it."
	case spoiler != nil && !pass.Management.IsInput(spoiler.Ref()):
		// A spoiler among the inputs has a finding of its own.
		cause = nodegroup.Spoiled(*spoiler)
		fix = nodegroup.BoundsFix(*spoiler)
	default:
		return nil
	}
	return []rules.Decision{{
		Outcome: rules.Warn, Field: rules.AnnotationField(autoscaler.MaxKey), Fix: fix,
		Headline: "does not grow: " + cause, Summary: fmt.Sprintf("Worker group %s does not grow: %s.", own.GetName(), cause),
	}}
}
