package workload

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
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

func checkTypes(pass *rules.Pass) (decisions []rules.Decision) {
	if checkedWithParent(pass) {
		return nil
	}
	described := pass.KindOf(pass.Object)
	versions := described.Versions
	if pass.Kind == kinds.Pod {
		versions = []string{"v1"}
	}
	if versions != nil {
		if unmodelled := decode.Version(pass, versions...); unmodelled != nil {
			return unmodelled
		}
	}
	if described.Shape != nil {
		return decode.TypesOf(pass, described.Shape)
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
