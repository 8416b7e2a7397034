// Package grove models how Grove admits a PodCliqueSet, and which of its pods
// it enrols in multi-node NVLink (MNNVL).
package grove

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

const (
	apiGroup    = "grove.io"
	autoKey     = "grove.io/auto-mnnvl"
	groupKey    = "grove.io/mnnvl-group"
	cliqueLabel = "grove.io/podclique"

	enabled  = "enabled"
	disabled = "disabled"
	noGroup  = "none"

	claimName   = "mnnvl-claim"
	gpuResource = "nvidia.com/gpu"

	recreate = "delete the set and create it again, which is an outage"
)

var (
	setKind          = schema.GroupKind{Group: apiGroup, Kind: "PodCliqueSet"}
	cliqueKind       = schema.GroupKind{Group: apiGroup, Kind: "PodClique"}
	scalingGroupKind = schema.GroupKind{Group: apiGroup, Kind: "PodCliqueScalingGroup"}

	onSets = []schema.GroupKind{setKind}
)

// System returns the rules.
func System() rules.System {
	return rules.System{
		Component: component,
		Keys:      []string{autoKey, groupKey},
		PodSets:   table,
		Rules: []rules.Rule{
			fieldTypes, autoEnrol, channelClaim,
			structure, scalingGroupAnnotations, invalidAnnotation, mnnvlSwitch, immutable,
			ignoredAnnotation, withoutGPU, overriddenRequest, failedOptOut, misplacedKey,
			suffixClique, ownClaim, smallPods, noReplicas, domainCRD,
			domainName, claimWithoutDomain, enrolment, deriveObjects,
		},
	}
}

// onSet gives a rule the set as the release at hand reads it.
func onSet(check func(*rules.Pass, *set) []rules.Decision) func(*rules.Pass) []rules.Decision {
	type lastSet struct {
		object *unstructured.Unstructured
		set    *set
	}
	return func(pass *rules.Pass) []rules.Decision {
		last := rules.Memo(pass, lastSet{}, func() *lastSet { return &lastSet{} })
		if last.object != pass.Object {
			last.object, last.set = pass.Object, readSet(pass.Object, pass.DerivedName(), generationOf(pass))
		}
		return check(pass, last.set)
	}
}
