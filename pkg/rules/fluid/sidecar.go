package fluid

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

var sidecarReads = []rules.Read{{Kind: kinds.DaemonSet}, {Kind: kinds.Volume, Fields: []string{"spec.nodeAffinity"}}}

func (c *call) fuseDaemonSet(m *mount) cluster.Ref {
	if m.engine.name == jindo {
		return c.pass.Ref(kinds.DaemonSet, m.ref.Name+"-jindofs-fuse")
	}
	return c.pass.Ref(kinds.DaemonSet, m.ref.Name+"-fuse")
}

func (c *call) addSidecar() next {
	mounts := slices.SortedFunc(slices.Values(c.mounts), func(a, b *mount) int { return strings.Compare(a.claim, b.claim) })
	var evidence []rules.Evidence
	for i, m := range mounts {
		for _, ref := range []cluster.Ref{c.fuseDaemonSet(m), volumeRef(m)} {
			switch _, presence := c.pass.Cluster.Get(ref); {
			case m.presumed:
			case presence == cluster.Absent:
				return c.pluginError("", fmt.Sprintf("The sidecar of dataset %s is made from %s, which %s", m.ref.Name, ref, c.pass.Cluster.Missing(ref)),
					fmt.Sprintf("Wait until %s is ready, then create the pod again.", m.runtimeRef()))
			case presence == cluster.Unknown:
				c.pass.Assume(fmt.Sprintf("%s, from which Fluid makes a sidecar, is taken to exist: it %s.", ref, c.pass.Cluster.Missing(ref)))
			}
		}
		evidence = append(evidence, rules.Fact(c.fuseDaemonSet(m), fmt.Sprintf("gives its first container, usually privileged, as fluid-fuse-%d", i)))
	}
	for _, m := range mounts {
		c.checkMappingLabel(m)
	}
	c.set(rules.LabelField(doneLabel), "true")
	c.set(rules.LabelField(managedByLabel), "fluid")
	form := "in front of its containers"
	if c.installation.env(sidecarModeVariable) == "native-sidecar" && c.pass.Has(hasNativeSidecar) {
		form = "as a restartable init container"
	}
	c.decide(ruleSidecar, rules.Decision{
		Outcome: rules.Changed, Field: rules.LabelField(serverlessLabel), Because: evidence,
		Summary: fmt.Sprintf("The pod gets %s %s, and each dataset's volume becomes a hostPath. The sidecar, its volumes and its labels are not in the diff.",
			phrase.Count(len(mounts), "FUSE sidecar"), form),
	})
	return goOn
}

func (c *call) checkMappingLabel(m *mount) {
	value := m.ref.Namespace + "_" + m.ref.Name
	if len(value) > validation.LabelValueMaxLength && c.pass.Has(joinsMappingLabel) {
		c.decide(ruleSidecar, rules.Decision{
			Outcome: rules.Deny, Field: "metadata.labels",
			Summary: fmt.Sprintf("The API server refuses the pod, because Fluid labels it with %s, which is longer than 63 characters.", value),
			Fix:     "Give the Dataset a shorter name, or use the label " + serverfulLabel + " in place of the serverless one.",
		})
	}
}
