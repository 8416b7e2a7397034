package kuberay

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/internal/decode"
)

// The fields that rules read. managedBy takes any type here, so that its faults are reported with the others.
type (
	object[Spec any] struct {
		Spec Spec `json:"spec"`
	}
	headSpec struct {
		RayStartParams map[string]string      `json:"rayStartParams"`
		Template       corev1.PodTemplateSpec `json:"template"`
		Labels         map[string]string      `json:"labels"`
	}
	workerSpec struct {
		headSpec
		GroupName   string `json:"groupName"`
		Replicas    int32  `json:"replicas"`
		MinReplicas int32  `json:"minReplicas"`
		MaxReplicas int32  `json:"maxReplicas"`
		NumOfHosts  int32  `json:"numOfHosts"`
		Suspend     bool   `json:"suspend"`
	}
	clusterSpec struct {
		ManagedBy   any          `json:"managedBy"`
		Suspend     bool         `json:"suspend"`
		Autoscaling bool         `json:"enableInTreeAutoscaling"`
		Head        headSpec     `json:"headGroupSpec"`
		Workers     []workerSpec `json:"workerGroupSpecs"`
		Autoscaler  struct {
			Resources corev1.ResourceRequirements `json:"resources"`
		} `json:"autoscalerOptions"`
	}
	jobSpec struct {
		ManagedBy       any                    `json:"managedBy"`
		Suspend         bool                   `json:"suspend"`
		Shutdown        bool                   `json:"shutdownAfterJobFinishes"`
		SubmissionMode  string                 `json:"submissionMode"`
		ClusterSelector map[string]string      `json:"clusterSelector"`
		Cluster         clusterSpec            `json:"rayClusterSpec"`
		Submitter       corev1.PodTemplateSpec `json:"submitterPodTemplate"`
	}
	serviceSpec struct {
		ManagedBy any         `json:"managedBy"`
		Cluster   clusterSpec `json:"rayClusterConfig"`
	}
	cronSpec struct {
		Job jobSpec `json:"jobTemplate"`
	}
)

var fieldTypes = rules.Rule{
	ID: "kuberay/field-type", Stage: rules.Decode, Kinds: allKinds,
	Doc: "The fields of a Ray object that say who runs it and which pods it has must be of the right type. " +
		"Other fields are checked only where the CRD is in view.",
	Run: func(pass *rules.Pass) []rules.Decision {
		if unmodelled := decode.Version(pass, "v1", "v1alpha1"); unmodelled != nil {
			return unmodelled
		}
		switch pass.Kind {
		case rayCluster:
			return decode.Types[object[clusterSpec]](pass)
		case rayJob:
			return decode.Types[object[jobSpec]](pass)
		case rayService:
			return decode.Types[object[serviceSpec]](pass)
		}
		return decode.Types[object[cronSpec]](pass)
	},
}

func isAlpha(pass *rules.Pass) bool { return pass.Object.GroupVersionKind().Version == "v1alpha1" }

var apiVersion = rules.Rule{
	ID: "kuberay/api-version", Stage: rules.Validate, Kinds: allKinds, ModelsCRD: true,
	Doc: "RayCronJob exists from v1.6, in ray.io/v1 only. For the other kinds ray.io/v1alpha1 is served too, and deprecated from v1.7.",
	Run: checkVersion,
}

func checkVersion(pass *rules.Pass) []rules.Decision {
	decision := rules.Decision{Field: "apiVersion", Fix: "Write apiVersion: ray.io/v1.", Edits: []rules.Edit{{Field: "apiVersion", Value: "ray.io/v1"}}}
	switch {
	case pass.Operation == rules.Stored:
		return nil
	case pass.Kind == rayCronJob && !pass.Has(hasCronJobs):
		decision = rules.Decision{
			Outcome: rules.Deny, Field: "kind", Summary: pass.Named(component) + " has no kind RayCronJob.",
			Fix: "Upgrade KubeRay and its CRDs to v1.6 or later, or submit a RayJob.",
		}
	case pass.Kind == rayCronJob && isAlpha(pass):
		decision.Outcome, decision.Summary = rules.Deny, "RayCronJob is not served in ray.io/v1alpha1."
	case isAlpha(pass) && pass.Has(alphaDeprecated):
		decision.Outcome, decision.Summary = rules.Warn, "ray.io/v1alpha1 is deprecated."
	default:
		return nil
	}
	return []rules.Decision{decision}
}
