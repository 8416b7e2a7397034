package workload

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/shape"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/suggest"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/internal/decode"
)

var fieldTypes = rules.Rule{
	ID:    "workload/field-type",
	Stage: rules.Decode,
	Doc: "The API server refuses a field of the wrong type, such as an unquoted true as a label value. " +
		"Built-in kinds are checked whole; of other kinds, the metadata and the fields that rules read.",
	Run: checkTypes,
}

var unknownFields = rules.Rule{
	ID:    "workload/unknown-field",
	Stage: rules.Validate,
	Doc: "kubectl asks for strict validation, so a field that a built-in kind does not have is refused. " +
		"The fields are those of Kubernetes 1.37; an older cluster knows fewer.",
	Run: checkFieldNames,
}

// The parts of custom kinds that pods are derived from.
type (
	custom[Spec any] struct {
		Metadata metav1.ObjectMeta `json:"metadata"`
		Spec     Spec              `json:"spec"`
	}
	jobSetSpec struct {
		Suspend        bool `json:"suspend"`
		ReplicatedJobs []struct {
			Name     string                  `json:"name"`
			Replicas int32                   `json:"replicas"`
			Template batchv1.JobTemplateSpec `json:"template"`
		} `json:"replicatedJobs"`
	}
	leaderWorkerSpec struct {
		Replicas  int32 `json:"replicas"`
		Templates struct {
			Size   int32                  `json:"size"`
			Leader corev1.PodTemplateSpec `json:"leaderTemplate"`
			Worker corev1.PodTemplateSpec `json:"workerTemplate"`
		} `json:"leaderWorkerTemplate"`
	}
	roleSpecs map[string]struct {
		Replicas int32                  `json:"replicas"`
		Template corev1.PodTemplateSpec `json:"template"`
	}
	kubeflowSpec struct {
		PyTorch roleSpecs `json:"pytorchReplicaSpecs"`
		MPI     roleSpecs `json:"mpiReplicaSpecs"`
	}
)

// modelledVersions keeps an API version whose shape differs from being read as the one that we know.
var modelledVersions = map[schema.GroupKind][]string{
	kinds.Pod: {"v1"}, kinds.Deployment: {"v1"}, kinds.ReplicaSet: {"v1"}, kinds.StatefulSet: {"v1"}, kinds.DaemonSet: {"v1"},
	kinds.Job: {"v1"}, kinds.CronJob: {"v1"}, kinds.JobSet: {"v1alpha2"}, kinds.LeaderWorkerSet: {"v1"},
	kinds.PyTorchJob: {"v1"}, kinds.MPIJob: {"v1", "v2beta1"},
}

func checkTypes(pass *rules.Pass) (decisions []rules.Decision) {
	if checkedWithParent(pass) {
		return nil
	}
	if versions := modelledVersions[pass.Kind]; versions != nil {
		if unmodelled := decode.Version(pass, versions...); unmodelled != nil {
			return unmodelled
		}
	}
	switch pass.Kind {
	case kinds.JobSet:
		return decode.Types[custom[jobSetSpec]](pass)
	case kinds.LeaderWorkerSet:
		return decode.Types[custom[leaderWorkerSpec]](pass)
	case kinds.PyTorchJob, kinds.MPIJob:
		return decode.Types[custom[kubeflowSpec]](pass)
	}
	if misspelt := misspeltKind(pass); misspelt != nil {
		return misspelt
	}
	for _, fault := range faults(pass) {
		// A null in a template is noted on the workload, and a stored one is the server's own.
		if fault.Problem == shape.WrongType || (fault.Problem == shape.Null && pass.Parent == nil && pass.Operation != rules.Stored) {
			decisions = append(decisions, decode.Decide(pass, fault))
		}
	}
	return decisions
}

// checkedWithParent is true of a pod that derives from a built-in workload, whose check took in the template.
func checkedWithParent(pass *rules.Pass) bool {
	return pass.Parent != nil && pass.Kind == kinds.Pod && pass.Operation != rules.Stored && builtInType(pass.Parent) != nil
}

func builtInType(pass *rules.Pass) reflect.Type {
	return scheme.Scheme.AllKnownTypes()[pass.Object.GroupVersionKind()]
}

// faultsKey names the object, since a mutation between the stages makes another.
type faultsKey struct{ object *unstructured.Unstructured }

func faults(pass *rules.Pass) []shape.Fault {
	return rules.Once(pass, faultsKey{pass.Object}, func() []shape.Fault {
		if t := builtInType(pass); t != nil {
			return shape.CheckType(pass.Object.Object, "", t)
		}
		return shape.Check[metav1.ObjectMeta](pass.Get("metadata"), "metadata")
	})
}

func misspeltKind(pass *rules.Pass) []rules.Decision {
	version := pass.Object.GroupVersionKind().GroupVersion()
	if builtInType(pass) != nil || (!scheme.Scheme.IsVersionRegistered(version) && isKindName(pass.Kind.Kind)) {
		return nil
	}
	decision := rules.Decision{
		Outcome: rules.Deny, Field: "kind",
		Summary: fmt.Sprintf("There is no kind %s in %s.", pass.Kind.Kind, version),
		Fix:     "Use a kind and version that kubectl api-resources lists.",
	}
	if meant, near := suggest.Close(pass.Kind.Kind, slices.Sorted(maps.Keys(scheme.Scheme.KnownTypes(version)))); near {
		decision.Summary += fmt.Sprintf(" Did you mean %s?", meant)
		decision.Fix = fmt.Sprintf("Write kind: %s.", meant)
		decision.Edits = []rules.Edit{{Field: "kind", Value: meant}}
	} else if isKindName(pass.Kind.Kind) && version.Group != "" && version.Group != kinds.Deployment.Group && version.Group != kinds.Job.Group {
		// Other groups still gain kinds.
		decision.Outcome = rules.Unknown
		decision.Summary = fmt.Sprintf("Kubernetes 1.37 has no kind %s in %s.", pass.Kind.Kind, version)
	}
	return []rules.Decision{decision}
}

// isKindName holds of every kind that a CustomResourceDefinition can add.
func isKindName(kind string) bool { return len(validation.IsDNS1035Label(strings.ToLower(kind))) == 0 }

func checkFieldNames(pass *rules.Pass) (decisions []rules.Decision) {
	if pass.Operation == rules.Stored || (pass.Parent != nil && pass.Kind != kinds.Pod) || checkedWithParent(pass) {
		return nil
	}
	for _, fault := range faults(pass) {
		if fault.Problem != shape.UnknownField || strings.HasPrefix(fault.Field, "status") || storedAlready(pass, fault) {
			continue
		}
		decisions = append(decisions, decode.Decide(pass, fault))
	}
	return decisions
}

// storedAlready excuses a field that the server has accepted, since it is newer than our types.
func storedAlready(pass *rules.Pass, fault shape.Fault) bool {
	root := pass.Root()
	if root.Operation == rules.Stored {
		return true
	}
	field, _ := pass.RootField(fault.Field)
	return root.Old != nil && fieldpath.Get(root.Old.Object, field) != nil
}
