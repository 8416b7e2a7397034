package kueue

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/shape"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/internal/decode"
)

const flavorCRD = "resourceflavors." + group

var component = &rules.Component{
	Name: "kueue", Title: "Kueue",
	Releases: []string{"v0.3.0", "v0.6.3", "v0.9.5", "v0.14.8", "v0.16.9", "v0.19.2"},
	Detect:   detect,
	Groups:   []string{group},
	Webhooks: []string{"resourceflavor.kb.io", "clusterqueue.kb.io", "workload.kb.io"},
	Reads:    []rules.Read{{Kind: kinds.CRD, Name: flavorCRD, Fields: []string{"spec.group", "spec.names", "spec.scope", "spec.versions"}}},
}

func trait(from, until, about string) *rules.Trait {
	return &rules.Trait{Component: component, From: from, Until: until, About: about}
}

var (
	servesBeta2       = trait("v0.15.0", "", "v1beta2 is served")
	deprecatesBeta1   = trait("v0.15.1", "", "v1beta1 is deprecated")
	hasTolerations    = trait("v0.5.0", "", "a flavor has tolerations")
	hasCRDRules       = trait("v0.7.0", "", "the CRD checks a flavor's effects and tolerations")
	hasTopologyName   = trait("v0.9.0", "", "a flavor has topologyName")
	freezesName       = trait("v0.10.0", "", "a flavor's topologyName is frozen")
	freezesPlacement  = trait("v0.10.0", rules.Main, "a flavor with topologyName has frozen nodeLabels and tolerations")
	freezesTaints     = trait("v0.10.0", "v0.17.0", "a flavor with topologyName has frozen nodeTaints")
	dropsEmpty        = trait("", "v0.12.0", "a new flavor loses its empty strings")
	setsManagedBy     = trait("v0.11.0", "", "a MultiKueue queue sets managedBy on Ray objects")
	hasDefaultQueue   = trait("v0.12.0", "", "a LocalQueue named default catches unlabelled jobs")
	topologyByDefault = trait("v0.14.0", "", "topology-aware scheduling is on by default")
	holdsPods         = trait("v0.16.0", "", "Pods, Deployments and StatefulSets are handled by default")
	holdsRayServices  = trait("v0.17.0", "", "RayServices are handled")
	labelsQueues      = trait("v0.17.0", "", "released pods are labelled with their queues")
	respectsSelector  = trait("v0.15.0", "", "a job with a queue label is left alone outside the managed namespaces")
	annotatesGroups   = trait("v0.18.0", "", "an annotation can name a pod's group")
	countsDevices     = trait("v0.18.0", "", "device claims need quota")
	holdsTrainingJobs = trait("", "v0.19.0", "PyTorchJobs and their like are handled by default")
	nullsStartParams  = trait("v0.19.2", rules.Main, "a queued Ray group without rayStartParams is refused")
	matchesOwnKeys    = &rules.Trait{Component: component, About: "a flavor is matched on its own label keys only", Holds: func(at []int) bool {
		return slices.Compare(at, []int{0, 18, 2}) >= 0 || (slices.Compare(at, []int{0, 17, 6}) >= 0 && slices.Compare(at, []int{0, 18}) < 0)
	}}
)

// detect falls back on the flavors' CRD, whose versions and fields rule the later releases out.
func detect(view *cluster.View) (release string, found bool, note string) {
	if controller := controllerOf(view); controller != nil {
		return releaseOf(controller), true, ""
	}
	if view.Serves(group) == cluster.Absent {
		return "", false, ""
	}
	definition, presence := view.Get(cluster.Ref{Kind: kinds.CRD, Name: flavorCRD})
	if presence != cluster.Found {
		return "", false, ""
	}
	beta2 := fieldpath.Map(definition.Object, "spec.versions[v1beta2]")
	fields := fieldpath.Map(definition.Object, "spec.versions[v1beta1].schema.openAPIV3Schema.properties.spec.properties")
	switch {
	case fields == nil || beta2["storage"] == true:
		return "", false, ""
	case beta2 != nil:
		release = "v0.15"
	case fields["topologyName"] != nil:
		release = "v0.14"
	case fieldpath.Get(fields, "tolerations.x-kubernetes-validations") != nil:
		release = "v0.8"
	case fields["tolerations"] != nil:
		release = "v0.6"
	default:
		release = "v0.4"
	}
	return release, true, fmt.Sprintf("Kueue's controller is not in view, and its CRD is that of %s at the latest. Name the release with --assume kueue=RELEASE.", release)
}

type flavorObject struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Metadata   any    `json:"metadata"`
	Spec       struct {
		NodeLabels   map[string]string   `json:"nodeLabels"`
		NodeTaints   []corev1.Taint      `json:"nodeTaints"`
		Tolerations  []corev1.Toleration `json:"tolerations"`
		TopologyName string              `json:"topologyName"`
	} `json:"spec"`
}

var fieldTypes = rules.Rule{
	ID: "kueue/field-type", Stage: rules.Decode, Kinds: ownKinds,
	Doc: "The fields of a ResourceFlavor, and those of a queue or Workload that decide admission, must be of the right type.",
	Run: func(pass *rules.Pass) (decisions []rules.Decision) {
		switch pass.Kind {
		case localQueueKind:
			return decode.Types[localQueue](pass)
		case clusterQueueKind:
			return decode.Types[clusterQueue](pass)
		case workloadKind:
			return decode.Types[workload](pass)
		}
		for _, fault := range shape.Check[flavorObject](pass.Object.Object, "") {
			if fault.Problem != shape.UnknownField {
				decisions = append(decisions, decode.Decide(pass, fault))
			}
		}
		return decisions
	},
}

var apiVersion = rules.Rule{
	ID: "kueue/api-version", Stage: rules.Validate, Kinds: ownKinds, ModelsCRD: true,
	Doc: "An object in an API version that the release does not serve is refused. v1beta1 is always served, and v1beta2 from v0.15.",
	Run: checkVersion,
}

func checkVersion(pass *rules.Pass) []rules.Decision {
	version, served := pass.Object.GroupVersionKind().Version, metav1.GroupVersion{Group: group, Version: "v1beta1"}
	switch {
	case pass.Operation == rules.Stored, version == "v1beta2" && pass.Has(servesBeta2):
		return nil
	case version == "v1beta1" && pass.Has(deprecatesBeta1):
		return []rules.Decision{{Outcome: rules.Note, Field: "apiVersion", Summary: "v1beta1 is deprecated in favour of v1beta2, and the server warns of that."}}
	case version == "v1beta1":
		return nil
	case pass.Has(servesBeta2):
		served.Version = "v1beta2"
	}
	return []rules.Decision{{
		Outcome: rules.Deny, Field: "apiVersion",
		Summary: fmt.Sprintf("%s does not serve %s.", pass.Named(component), pass.Object.GetAPIVersion()),
		Fix:     fmt.Sprintf("Write apiVersion: %s.", served), Edits: []rules.Edit{{Field: "apiVersion", Value: served.String()}},
	}}
}
