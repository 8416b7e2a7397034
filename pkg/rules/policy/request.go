package policy

import (
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/admission"
	resourcerules "k8s.io/apiserver/pkg/admission/plugin/webhook/predicates/rules"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// match says whether a request meets a policy's or a webhook's criteria.
type match int

const (
	no match = iota
	// perhaps is for criteria that need a Namespace that is not in view, or a conversion to another version.
	perhaps
	yes
)

// request is an object as admission sees it.
type request struct {
	admission.Attributes
	pass *rules.Pass
}

func newRequest(pass *rules.Pass, object runtime.Object) request {
	kind := pass.Object.GroupVersionKind()
	resource, _ := meta.UnsafeGuessKindToResource(kind)
	if d := definitionOf(pass); d != nil && d.plural != "" {
		resource.Resource = d.plural
	}
	var old runtime.Object
	operation, options := admission.Create, runtime.Object(&metav1.CreateOptions{})
	if pass.Old != nil {
		old, operation, options = pass.Old, admission.Update, &metav1.UpdateOptions{}
	}
	return request{pass: pass, Attributes: admission.NewAttributesRecord(
		object, old, kind, requestNamespace(pass), pass.Object.GetName(), resource, "", operation, options, false, &user.DefaultInfo{})}
}

func requestNamespace(pass *rules.Pass) string {
	if pass.Kind == kinds.Namespace {
		return pass.Object.GetName()
	}
	return pass.Object.GetNamespace()
}

func (r request) matches(criteria *admissionv1.MatchResources) match {
	if criteria == nil {
		return yes
	}
	byRule := yes
	if len(criteria.ResourceRules) > 0 {
		byRule = r.matchesRules(criteria.ResourceRules, criteria.MatchPolicy)
	}
	selectsOld := r.pass.Old != nil && selects(criteria.ObjectSelector, r.pass.Old.GetLabels())
	if byRule == no || r.matchesRules(criteria.ExcludeResourceRules, criteria.MatchPolicy) != no ||
		(!selectsOld && !selects(criteria.ObjectSelector, r.pass.Object.GetLabels())) {
		return no
	}
	return min(byRule, r.matchesNamespace(criteria.NamespaceSelector))
}

func (r request) matchesRules(all []admissionv1.NamedRuleWithOperations, policy *admissionv1.MatchPolicyType) match {
	best := no
	for _, rule := range all {
		if len(rule.ResourceNames) > 0 && !slices.Contains(rule.ResourceNames, r.GetName()) {
			continue
		}
		matcher := resourcerules.Matcher{Rule: rule.RuleWithOperations, Attr: r.Attributes}
		if matcher.Matches() {
			return yes
		}
		d := definitionOf(r.pass)
		if d == nil || (policy != nil && *policy == admissionv1.Exact) || !slices.ContainsFunc(rule.APIVersions, func(v string) bool { return slices.Contains(d.served, v) }) {
			continue
		}
		if matcher.Rule.APIVersions = []string{"*"}; matcher.Matches() {
			best = perhaps
		}
	}
	return best
}

func (r request) matchesNamespace(selector *metav1.LabelSelector) match {
	if selector == nil || len(selector.MatchLabels)+len(selector.MatchExpressions) == 0 || r.GetNamespace() == "" {
		return yes
	}
	own, known := r.pass.Cluster.NamespaceLabels(r.GetNamespace())
	switch {
	case !known && !onlyByName(selector):
		return perhaps
	case selects(selector, own):
		return yes
	}
	return no
}

// onlyByName reports whether a selector needs no more than the label that every namespace has.
func onlyByName(selector *metav1.LabelSelector) bool {
	const name = "kubernetes.io/metadata.name"
	for key := range selector.MatchLabels {
		if key != name {
			return false
		}
	}
	return !slices.ContainsFunc(selector.MatchExpressions, func(e metav1.LabelSelectorRequirement) bool { return e.Key != name })
}

func selects(selector *metav1.LabelSelector, own map[string]string) bool {
	if selector == nil {
		return true
	}
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	return err == nil && parsed.Matches(labels.Set(own))
}
