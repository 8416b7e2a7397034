package policy

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/plugin/policy/validating"
	celconfig "k8s.io/apiserver/pkg/apis/cel"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

var admissionPolicies = rules.Rule{
	ID:    "policy/validating-admission-policy",
	Stage: rules.Validate,
	Reads: validatingFamily.reads(),
	Doc: "ValidatingAdmissionPolicies are evaluated with their bindings and parameters, on derived pods too. " +
		"A binding that only warns gives a warning, and one that only audits a note.\n\n" +
		"A policy sees an object with all the API server's defaults, and a pod after the built-in admission plugins. What needs the authorizer or the requesting user is unknown.",
	Run: applyPolicies,
}

type defaultedKey struct{}

func applyPolicies(pass *rules.Pass) (decisions []rules.Decision) {
	for _, pair := range validatingFamily.inForce(pass) {
		e, matches := pair.on(pass)
		if matches {
			decisions = append(decisions, e.validate()...)
		}
	}
	return decisions
}

// evaluation is one bound policy on one object.
type evaluation struct {
	bound
	pass    *rules.Pass
	matched match
}

// inputs are what a policy's expressions see beside the object.
type inputs struct {
	parameters []*unstructured.Unstructured
	namespace  *corev1.Namespace
}

// inputs has no parameters if the policy cannot be evaluated, and the decisions then say what follows.
func (e evaluation) inputs() (inputs, []rules.Decision) {
	why := e.misconfigured(e.pass.Cluster, requestNamespace(e.pass))
	if why != "" {
		return inputs{}, e.cannotRun(why, "Ask an administrator to mend the policy's paramKind, or its binding's paramRef.")
	}
	parameters, unknown := e.parameters(e.pass)
	namespace, namespaceKnown := e.namespace()
	switch {
	case unknown != "":
		return inputs{}, []rules.Decision{e.undecided(unknown, e.pass.HowToSupply())}
	case !namespaceKnown:
		return inputs{}, []rules.Decision{e.undecided("Namespace "+namespace.Name+", which is not wholly in view", e.pass.HowToSupply())}
	case len(parameters) == 0:
		return inputs{}, e.withoutParameter()
	}
	return inputs{parameters, namespace}, nil
}

func (e evaluation) attributes(object, old runtime.Object) *admission.VersionedAttributes {
	r := newRequest(e.pass, object)
	return &admission.VersionedAttributes{
		Attributes: r.Attributes, VersionedKind: r.GetKind(),
		VersionedObject: admission.NewLazyObject(object), VersionedOldObject: admission.NewLazyObject(old),
	}
}

func (e evaluation) validate() []rules.Decision {
	given, decisions := e.inputs()
	if len(given.parameters) == 0 {
		return decisions
	}
	both := rules.Once(e.pass, defaultedKey{}, func() [2]runtime.Object {
		return [2]runtime.Object{asValidated(e.pass), withDefaults(e.pass, e.pass.Old)}
	})
	for _, parameter := range given.parameters {
		attributes := e.attributes(both[0], both[1])
		params := withDefaults(e.pass, parameter)
		result := e.compiled().Validate(context.Background(), attributes.GetResource(), attributes, params, given.namespace, celconfig.RuntimeCELCostBudget, nil)
		for i, answer := range result.Decisions {
			if answer.Action == validating.ActionDeny {
				decisions = append(decisions, e.failure(i, answer, parameter))
			}
		}
		decisions = append(decisions, e.auditErrors(result.AuditAnnotations)...)
	}
	return decisions
}

// namespace returns the request's Namespace, and whether all that the policy reads of it is known.
func (e evaluation) namespace() (*corev1.Namespace, bool) {
	name := e.pass.Object.GetNamespace()
	if name == "" || !strings.Contains(e.compiled().text, "namespaceObject") {
		return nil, true
	}
	namespace := &corev1.Namespace{}
	ref := cluster.Ref{Kind: kinds.Namespace, Name: name}
	if object, presence := e.pass.Cluster.Get(ref); presence == cluster.Found {
		namespace, _ = cluster.As[corev1.Namespace](object)
	}
	var known bool
	namespace.Name, namespace.Status.Phase = name, cmp.Or(namespace.Status.Phase, corev1.NamespaceActive)
	namespace.Labels, known = e.pass.Cluster.NamespaceLabels(name)
	partial := e.pass.Cluster.Trimmed() && !e.pass.Cluster.IsInput(ref) && strings.Contains(e.compiled().text, "namespaceObject.metadata.annotations")
	return namespace, known && !partial
}

func (e evaluation) acts(action admissionv1.ValidationAction) bool {
	return slices.Contains(e.binding.Spec.ValidationActions, action)
}

func (e evaluation) name() string { return e.policyKind.Kind + " " + e.policy.Name }

const askTheServer = "Ask the server with diff --dry-run=server."

// undecided leaves the verdict open only if the binding can deny or change the object.
func (e evaluation) undecided(dependsOn, fix string) rules.Decision {
	decision := rules.Decision{Outcome: rules.Unknown, Fix: fix, Summary: fmt.Sprintf("Whether %s passes it depends on %s.", e.name(), dependsOn)}
	if e.family == mutatingFamily {
		decision.Summary = fmt.Sprintf("What %s does to it depends on %s.", e.name(), dependsOn)
	} else if !e.acts(admissionv1.Deny) {
		decision.Outcome = rules.Note
	}
	return decision
}

func (e evaluation) withoutParameter() []rules.Decision {
	if action := e.binding.Spec.ParamRef.ParameterNotFoundAction; action != nil && *action == admissionv1.AllowAction {
		return nil
	}
	return e.cannotRun(fmt.Sprintf("binding %s finds no parameter of kind %s", e.binding.Name, e.policy.Spec.ParamKind.Kind),
		"Create the parameter that the binding names, or ask an administrator to set its parameterNotFoundAction to Allow.")
}

// cannotRun denies whatever the binding's actions, unless the policy ignores failures.
func (e evaluation) cannotRun(why, fix string) []rules.Decision {
	if failure := e.policy.Spec.FailurePolicy; failure != nil && *failure == admissionv1.Ignore {
		return nil
	}
	if e.matched == perhaps {
		return []rules.Decision{e.undecided(uncertainMatch, askTheServer)}
	}
	return []rules.Decision{{Outcome: rules.Deny, Summary: fmt.Sprintf("%s refuses it, because %s.", e.name(), why), Fix: fix}}
}

func (e evaluation) auditErrors(annotations []validating.PolicyAuditAnnotation) (decisions []rules.Decision) {
	for _, annotation := range annotations {
		if annotation.Action == validating.AuditAnnotationActionError {
			decisions = append(decisions, e.cannotRun("the expression of its audit annotation "+annotation.Key+" fails",
				"Set what the expression reads, or ask the policy's owner to guard it with has().")...)
		}
	}
	return decisions
}

const uncertainMatch = "labels of its Namespace that are not in view, or on a conversion to another API version"

func (e evaluation) failure(i int, answer validating.PolicyDecision, parameter *unstructured.Unstructured) rules.Decision {
	c := e.compiled()
	switch {
	case c.conditionNeedsUser || (answer.Evaluation == validating.EvalDeny && c.validationNeedsUser[i]):
		return e.undecided("who submits it", askTheServer)
	case e.matched == perhaps:
		return e.undecided(uncertainMatch, askTheServer)
	case e.pass.Old != nil && e.pass.Cluster.Trimmed() && strings.Contains(c.text, "oldObject"):
		return e.undecided("the stored object, of which the snapshot holds only a part", askTheServer)
	}
	message := strings.TrimSuffix(strings.Join(strings.Fields(answer.Message), " "), ".")
	if e.pass.Kind == kinds.Secret {
		message = "its message is withheld, since it may quote the Secret"
	}
	decision := rules.Decision{Outcome: rules.Note, Fix: "Change the object so that the expression holds, or ask the policy's owner for an exception."}
	verb := "audits"
	if e.acts(admissionv1.Deny) {
		decision.Outcome, decision.RefusedBy, verb = rules.Deny, rules.ByPolicy, "refuses"
	} else if e.acts(admissionv1.Warn) {
		decision.Outcome, verb = rules.Warn, "warns of"
	}
	decision.Summary = fmt.Sprintf("%s %s it: %s.", e.name(), verb, message)
	decision.Because = []rules.Evidence{rules.Fact(cluster.Ref{Kind: e.bindingKind, Name: e.binding.Name}, "applies the policy here")}
	if answer.Evaluation == validating.EvalError {
		decision.Summary += " An expression that reads an absent field or label is an error, and an error counts as a failure."
		decision.Fix = "Set what the expression reads, or ask the policy's owner to guard it with has()."
	} else {
		expression := strings.Join(strings.Fields(e.policy.Spec.Validations[i].Expression), " ")
		decision.Because = append(decision.Because, rules.Fact(cluster.Ref{Kind: e.policyKind, Name: e.policy.Name}, "requires "+expression))
	}
	if parameter != nil {
		decision.Because = append(decision.Because, rules.Fact(cluster.RefOf(parameter), "is its parameter"))
	}
	if parent := e.pass.Parent; parent != nil && decision.Outcome == rules.Deny {
		decision.Summary += fmt.Sprintf(" The %s itself is admitted, and only an event tells of this.", parent.Kind.Kind)
	}
	return decision
}
