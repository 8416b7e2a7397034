package clusterapi

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/clusterapi/internal/nodegroup"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/internal/decode"
)

// The fields that rules read, in the shapes of both API versions.
type (
	withSpec[Spec any] struct {
		Spec Spec `json:"spec"`
	}
	metadataShape struct {
		Labels      map[string]string `json:"labels"`
		Annotations map[string]string `json:"annotations"`
	}
	workersShape[Item any] struct {
		Deployments []Item `json:"machineDeployments"`
		Pools       []Item `json:"machinePools"`
	}
	referenceShape struct {
		APIVersion string `json:"apiVersion"`
		APIGroup   string `json:"apiGroup"`
		Kind       string `json:"kind"`
		Name       string `json:"name"`
		Namespace  string `json:"namespace"`
	}
	clusterSpec struct {
		Topology struct {
			Class          string         `json:"class"`
			ClassNamespace string         `json:"classNamespace"`
			ClassRef       referenceShape `json:"classRef"`
			Workers        workersShape[struct {
				Name     string        `json:"name"`
				Class    string        `json:"class"`
				Replicas int32         `json:"replicas"`
				Metadata metadataShape `json:"metadata"`
			}] `json:"workers"`
		} `json:"topology"`
	}
	classSpec struct {
		Workers workersShape[struct {
			Class          string        `json:"class"`
			Metadata       metadataShape `json:"metadata"`
			Infrastructure struct {
				Template referenceShape `json:"templateRef"`
			} `json:"infrastructure"`
			Template struct {
				Metadata       metadataShape `json:"metadata"`
				Infrastructure struct {
					Template referenceShape `json:"ref"`
				} `json:"infrastructure"`
			} `json:"template"`
		}] `json:"workers"`
	}
	groupSpec struct {
		ClusterName string   `json:"clusterName"`
		Replicas    int32    `json:"replicas"`
		ProviderIDs []string `json:"providerIDList"`
		Template    struct {
			Metadata metadataShape `json:"metadata"`
			Spec     struct {
				Infrastructure referenceShape `json:"infrastructureRef"`
				Taints         []corev1.Taint `json:"taints"`
			} `json:"spec"`
		} `json:"template"`
	}
)

var fieldTypes = rules.Rule{
	ID: "cluster-api/field-type", Stage: rules.Decode, Kinds: allKinds, Run: checkTypes,
	Reads: slices.Concat(nodegroup.Reads(), topologyReads()),
	Doc:   "The API server refuses a field of the wrong type, such as a size annotation without quotes. The versions v1beta1 and v1beta2 are modelled.",
}

func checkTypes(pass *rules.Pass) []rules.Decision {
	switch unmodelled := decode.Version(pass, "v1beta1", "v1beta2"); {
	case unmodelled != nil:
		return unmodelled
	case pass.Kind == clusterKind:
		return decode.Types[withSpec[clusterSpec]](pass)
	case pass.Kind == classKind:
		return decode.Types[withSpec[classSpec]](pass)
	}
	return decode.Types[withSpec[groupSpec]](pass)
}

var notInRelease = rules.Rule{
	ID: "cluster-api/not-in-release", Stage: rules.Validate, Kinds: allKinds, ModelsCRD: true, Run: checkRelease,
	Doc: "The object uses an API version or a field that its release lacks. A topology has machinePools from v1.6.0 and classNamespace " +
		"from v1.9.5, and v1beta2 is served from v1.11.0. A Cluster names its class in class under v1beta1, and in classRef under v1beta2.",
}

func checkRelease(pass *rules.Pass) (decisions []rules.Decision) {
	if pass.Operation == rules.Stored {
		return nil
	}
	if isV1beta2(pass.Object) && !pass.Has(servesV1beta2) {
		decisions = append(decisions, decide(rules.Deny, "apiVersion", "Write the object as v1beta1, or upgrade Cluster API.", "This release does not serve v1beta2, which begins with v1.11.0."))
	}
	for _, later := range []struct {
		field string
		trait *rules.Trait
	}{
		{topologyField + ".classNamespace", foreignClasses}, {topologyField + ".workers." + pools.field, topologyPools}, {"spec.workers." + pools.field, topologyPools},
	} {
		if pass.Get(later.field) != nil && !pass.Has(later.trait) {
			decisions = append(decisions, decide(rules.Deny, later.field, "Remove it, or upgrade Cluster API.", "The field %s begins with %s.", later.field, later.trait.From))
		}
	}
	if field := classNameField(pass.Object); pass.Kind == clusterKind && pass.Get(topologyField) != nil && classOf(pass, pass.Object).Name == "" {
		decisions = append(decisions, decide(rules.Deny, field, "Set "+field+".", "The topology names no ClusterClass where %s expects it.", pass.Object.GetAPIVersion()))
	}
	return decisions
}
