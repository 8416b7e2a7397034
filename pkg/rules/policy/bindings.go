package policy

import (
	"cmp"
	"fmt"
	"sync"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

var (
	policyKind  = schema.GroupKind{Group: admissionv1.GroupName, Kind: "ValidatingAdmissionPolicy"}
	bindingKind = schema.GroupKind{Group: admissionv1.GroupName, Kind: "ValidatingAdmissionPolicyBinding"}
)

var policyReads = []rules.Read{
	{Kind: policyKind, Fields: []string{"spec"}},
	{Kind: bindingKind, Fields: []string{"spec"}},
	{Kind: kinds.Namespace},
	{Follow: parameterQueries, Extract: func(parameter map[string]any) map[string]any {
		content := map[string]any{}
		for key, value := range parameter {
			if key != "metadata" && key != "binaryData" {
				content["["+key+"]"] = value
			}
		}
		return content
	}},
}

// bound is a policy with one of its bindings.
type bound struct {
	policy   *admissionv1.ValidatingAdmissionPolicy
	binding  *admissionv1.ValidatingAdmissionPolicyBinding
	compiled func() *compiled
}

// boundPolicies also names the policies and bindings that are malformed.
func boundPolicies(view *cluster.View) (all []bound, malformed []string) {
	bindings := view.All(cluster.Query{Kind: bindingKind})
	if len(bindings) == 0 {
		return nil, nil
	}
	policies := view.All(cluster.Query{Kind: policyKind})
	byName := map[string]bound{}
	for _, object := range policies {
		if policy, ok := cluster.As[admissionv1.ValidatingAdmissionPolicy](object); ok && policy.Spec.MatchConstraints != nil {
			byName[policy.Name] = bound{policy: policy, compiled: sync.OnceValue(func() *compiled { return compile(&policy.Spec) })}
		} else {
			malformed = append(malformed, cluster.RefOf(object).String())
		}
	}
	for _, object := range bindings {
		binding, ok := cluster.As[admissionv1.ValidatingAdmissionPolicyBinding](object)
		if pair, exists := byName[binding.Spec.PolicyName]; !ok {
			malformed = append(malformed, cluster.RefOf(object).String())
		} else if exists {
			pair.binding = binding
			all = append(all, pair)
		}
	}
	return all, malformed
}

// parameterQuery selects the binding's parameters for a request in a namespace, or with "" in any.
func (b bound) parameterQuery(view *cluster.View, namespace string) (query cluster.Query, needed bool) {
	kind, ref := b.policy.Spec.ParamKind, b.binding.Spec.ParamRef
	if kind == nil || ref == nil {
		return query, false
	}
	query.Kind = schema.FromAPIVersionAndKind(kind.APIVersion, kind.Kind).GroupKind()
	if !view.ClusterScoped(query.Kind) {
		query.Namespace = cmp.Or(ref.Namespace, namespace)
	}
	if ref.Name != "" {
		query.Fields = cluster.ByName(ref.Name)
	} else if selector, err := metav1.LabelSelectorAsSelector(ref.Selector); err == nil {
		query.Labels = selector.String()
	}
	return query, true
}

// misconfigured says why the server cannot look for the parameters of a request in a namespace, if it cannot.
func (b bound) misconfigured(view *cluster.View, namespace string) string {
	written, ref := b.policy.Spec.ParamKind, b.binding.Spec.ParamRef
	if written == nil {
		return ""
	}
	kind := schema.FromAPIVersionAndKind(written.APIVersion, written.Kind)
	described := cluster.Found
	if !isBuiltIn(kind.GroupKind()) {
		if described = view.Served(kind); !view.Live() {
			_, described = view.Definition(kind.GroupKind())
		}
	}
	switch {
	case described == cluster.Absent:
		// A hand-made snapshot may hold parameters without their CRD.
		if some := view.All(cluster.Query{Kind: kind.GroupKind()}); len(some) == 0 || view.Live() {
			return "the kind of its parameters, " + kind.Kind + ", is not installed"
		}
	case ref == nil || described == cluster.Unknown:
	case view.ClusterScoped(kind.GroupKind()) && ref.Namespace != "":
		return "binding " + b.binding.Name + " names a namespace for parameters that have none"
	case !view.ClusterScoped(kind.GroupKind()) && ref.Namespace == "" && namespace == "":
		return "binding " + b.binding.Name + " seeks its parameters in the object's namespace, and the object has none"
	}
	return ""
}

func parameterQueries(view *cluster.View) (queries []cluster.Query) {
	all, _ := boundPolicies(view)
	for _, pair := range all {
		if query, needed := pair.parameterQuery(view, ""); needed {
			queries = append(queries, query)
		}
	}
	return queries
}

// parameters returns the objects to evaluate the policy with, which is one nil if it takes none.
// A missing fact comes back as a phrase.
func (b bound) parameters(pass *rules.Pass) (found []*unstructured.Unstructured, unknown string) {
	query, needed := b.parameterQuery(pass.Cluster, requestNamespace(pass))
	if !needed {
		return []*unstructured.Unstructured{nil}, ""
	}
	ref := cluster.Ref{Kind: query.Kind, Namespace: query.Namespace, Name: b.binding.Spec.ParamRef.Name}
	if ref.Name != "" {
		switch object, presence := pass.Cluster.Get(ref); presence {
		case cluster.Found:
			return []*unstructured.Unstructured{object}, ""
		case cluster.Absent:
			return nil, ""
		default:
			return nil, fmt.Sprintf("its parameter %s, which %s", ref, pass.Cluster.Missing(ref))
		}
	}
	found, complete := pass.Cluster.List(query)
	if !complete && (len(found) == 0 || !pass.Cluster.Local()) {
		return nil, fmt.Sprintf("its parameters of kind %s, whose list %s", ref.Kind.Kind, pass.Cluster.Missing(ref))
	}
	return found, ""
}
