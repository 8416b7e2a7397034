package policy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// family is a kind of policy and the kind of its bindings.
type family struct{ policyKind, bindingKind schema.GroupKind }

func familyOf(kind string) family {
	return family{schema.GroupKind{Group: admissionv1.GroupName, Kind: kind}, schema.GroupKind{Group: admissionv1.GroupName, Kind: kind + "Binding"}}
}

var (
	validatingFamily = familyOf("ValidatingAdmissionPolicy")
	mutatingFamily   = familyOf("MutatingAdmissionPolicy")
)

func (f family) reads() []rules.Read {
	return []rules.Read{
		{Kind: f.policyKind, Fields: []string{"spec"}},
		{Kind: f.bindingKind, Fields: []string{"spec"}},
		{Kind: kinds.Namespace},
		{Follow: f.parameterQueries, Extract: parameterContent},
	}
}

func parameterContent(parameter map[string]any) map[string]any {
	content := map[string]any{}
	for key, value := range parameter {
		if key != "metadata" && key != "binaryData" {
			content["["+key+"]"] = value
		}
	}
	return content
}

// bound is a policy with one of its bindings. A mutating one is read as a validating one too,
// since the two say alike what they match and which parameters they take.
type bound struct {
	family
	policy   *admissionv1.ValidatingAdmissionPolicy
	binding  *admissionv1.ValidatingAdmissionPolicyBinding
	compiled func() *compiled
}

// bound returns the pairs by the policy's name, and also names the policies and bindings that are malformed.
func (f family) bound(view *cluster.View) (all []bound, malformed []string) {
	bindings := view.All(cluster.Query{Kind: f.bindingKind})
	if len(bindings) == 0 {
		return nil, nil
	}
	byName := map[string]bound{}
	for _, object := range view.All(cluster.Query{Kind: f.policyKind}) {
		policy, ok := cluster.As[admissionv1.ValidatingAdmissionPolicy](object)
		mutating, alsoOK := cluster.As[admissionv1.MutatingAdmissionPolicy](object)
		if !ok || !alsoOK || policy.Spec.MatchConstraints == nil {
			malformed = append(malformed, cluster.RefOf(object).String())
			continue
		}
		byName[policy.Name] = bound{family: f, policy: policy, compiled: sync.OnceValue(func() *compiled { return compile(&policy.Spec, &mutating.Spec) })}
	}
	for _, object := range bindings {
		binding, ok := cluster.As[admissionv1.ValidatingAdmissionPolicyBinding](object)
		pair, exists := byName[binding.Spec.PolicyName]
		if !ok {
			malformed = append(malformed, cluster.RefOf(object).String())
		} else if exists {
			pair.binding = binding
			all = append(all, pair)
		}
	}
	slices.SortStableFunc(all, func(a, b bound) int { return cmp.Compare(a.policy.Name, b.policy.Name) })
	return all, malformed
}

// inForce returns the family's bound policies, unless the object is one that no policy sees.
func (f family) inForce(pass *rules.Pass) []bound {
	if !judgeable(pass) || (pass.Kind.Group == admissionv1.GroupName && strings.Contains(pass.Kind.Kind, "AdmissionPolicy")) {
		return nil
	}
	return rules.Memo(pass, f, func() []bound {
		all, malformed := f.bound(pass.Cluster)
		if len(malformed) > 0 {
			pass.Assume(fmt.Sprintf("Malformed, and so not evaluated: %s.", phrase.And(malformed)))
		}
		return all
	})
}

// on returns the evaluation of the policy on the object of a pass, if it matches.
func (b bound) on(pass *rules.Pass) (e evaluation, matches bool) {
	const checker = "the cluster's policies"
	r := newRequest(pass, pass.Object)
	matched := min(r.matches(b.policy.Spec.MatchConstraints), r.matches(b.binding.Spec.MatchResources))
	if matched != no && !slices.Contains(pass.Result.Checked, checker) {
		pass.Result.Checked = append(slices.Clip(pass.Result.Checked), checker)
	}
	return evaluation{b, pass, matched}, matched != no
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

func (f family) parameterQueries(view *cluster.View) (queries []cluster.Query) {
	all, _ := f.bound(view)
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
