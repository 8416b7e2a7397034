package admission

import (
	"fmt"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/apiserver"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

var toleration = rules.Rule{
	ID:    "admission/extended-resource-toleration",
	Stage: rules.Validate,
	Kinds: pods,
	Reads: []rules.Read{
		{Kind: kinds.Node, Fields: []string{"spec.taints"}},
		{Kind: kinds.Pod, Everywhere: true, Fields: []string{"spec.tolerations", "spec.containers[*].resources", "spec.initContainers[*].resources"}},
	},
	Doc: "The admission plugin ExtendedResourceToleration lets a pod that asks for nvidia.com/gpu tolerate the taint of that name. " +
		"Managed clusters often run it.\n\n" +
		"A stored GPU pod without exactly that toleration shows that the plugin is off. Failing that, one that has it though its template does not shows that it is on. " +
		"Without evidence it counts as off, and a block that only this taint causes is unknown. " + rules.TolerationFlag + "=on or off settles it.",
	Run: noteToleration,
}

func noteToleration(pass *rules.Pass) []rules.Decision {
	stated := apiserver.Of(pass.Cluster).ExtendedResourceToleration != nil
	// Plain files hold no stored pod that could show the plugin.
	if pass.Operation != rules.Create || (pass.Cluster.Local() && !stated) {
		return nil
	}
	var keys []string
	for _, added := range pass.Finished().Tolerated {
		keys = append(keys, added.Key)
	}
	if keys == nil {
		return nil
	}
	decision := rules.Decision{
		Outcome: rules.Note, Field: "spec.tolerations",
		Summary: fmt.Sprintf("The admission plugin ExtendedResourceToleration gives the pod a toleration of %s.", phrase.And(keys)),
	}
	if !stated {
		decision.Because = []rules.Evidence{rules.Fact(apiserver.TolerationPlugin(pass.Cluster).Witness, "has such a toleration, and its template does not")}
	}
	return []rules.Decision{decision}
}
