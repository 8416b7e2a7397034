package policy

import (
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// A webhook's clientConfig is not kept: its URL can hold a token.
var webhookFields = []string{
	"webhooks[*].name", "webhooks[*].rules", "webhooks[*].namespaceSelector", "webhooks[*].objectSelector",
	"webhooks[*].matchPolicy", "webhooks[*].matchConditions[*].name",
}

func unmodelled(components []*rules.Component) rules.Rule {
	return rules.Rule{
		ID:    "policy/unmodelled-webhook",
		Stage: rules.Validate,
		Reads: []rules.Read{
			{Kind: kinds.MutatingWebhooks, Fields: webhookFields},
			{Kind: kinds.ValidatingWebhooks, Fields: webhookFields},
		},
		Doc: "Webhooks that match the object, and that no rule models, may change or refuse it too. diff --dry-run=server shows what they do.",
		Run: func(pass *rules.Pass) []rules.Decision { return listUnmodelled(pass, components) },
	}
}

// interceptor is a webhook.
type interceptor struct {
	name        string
	ref         cluster.Ref
	does        string
	criteria    *admissionv1.MatchResources
	conditional bool
}

type interceptorsKey struct{}

func listUnmodelled(pass *rules.Pass, components []*rules.Component) []rules.Decision {
	if pass.Operation == rules.Stored || pass.Kind.Group == admissionv1.GroupName {
		return nil
	}
	all := rules.Memo(pass, interceptorsKey{}, func() []interceptor {
		// They only get a note, so no answer depends on the lists.
		return cluster.Optional(pass.Cluster, func() []interceptor { return webhooks(pass.Cluster) })
	})
	if len(all) == 0 {
		return nil
	}
	r := newRequest(pass, pass.Object)
	var names []string
	var evidence []rules.Evidence
	for _, candidate := range all {
		matched := r.matches(candidate.criteria)
		if matched == no || slices.ContainsFunc(components, func(component *rules.Component) bool {
			return component.OwnsWebhook(candidate.ref.Name, candidate.name) && slices.Contains(pass.Result.Checked, pass.Named(component))
		}) {
			continue
		}
		fact := candidate.does
		if matched == perhaps || candidate.conditional {
			fact += ", if its conditions hold"
		}
		names, evidence = append(names, candidate.name), append(evidence, rules.Fact(candidate.ref, fact))
	}
	if len(names) == 0 {
		return nil
	}
	return []rules.Decision{{
		Outcome: rules.Note, Because: evidence, Fix: askTheServer,
		Summary: fmt.Sprintf("Not modelled, but also called for this %s: %s.", pass.Kind.Kind, phrase.Few(names)),
	}}
}

func webhooks(view *cluster.View) (all []interceptor) {
	for kind, verb := range map[schema.GroupKind]string{kinds.MutatingWebhooks: "change or refuse", kinds.ValidatingWebhooks: "refuse"} {
		configurations := view.All(cluster.Query{Kind: kind})
		for _, object := range configurations {
			// The fields that say what is matched are the same in both kinds.
			configuration, _ := cluster.As[admissionv1.ValidatingWebhookConfiguration](object)
			for _, webhook := range configuration.Webhooks {
				criteria := &admissionv1.MatchResources{NamespaceSelector: webhook.NamespaceSelector, ObjectSelector: webhook.ObjectSelector, MatchPolicy: webhook.MatchPolicy}
				for _, rule := range webhook.Rules {
					criteria.ResourceRules = append(criteria.ResourceRules, admissionv1.NamedRuleWithOperations{RuleWithOperations: rule})
				}
				if len(webhook.Rules) > 0 {
					all = append(all, interceptor{
						name: webhook.Name, ref: cluster.RefOf(object), does: fmt.Sprintf("calls %s, which may %s it", webhook.Name, verb),
						criteria: criteria, conditional: len(webhook.MatchConditions) > 0,
					})
				}
			}
		}
	}
	slices.SortStableFunc(all, func(a, b interceptor) int { return strings.Compare(a.ref.String(), b.ref.String()) })
	return all
}
