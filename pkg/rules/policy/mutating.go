package policy

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/plugin/cel"
	"k8s.io/apiserver/pkg/admission/plugin/policy/mutating/patch"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"k8s.io/client-go/applyconfigurations"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/kube-openapi/pkg/validation/spec"
	"sigs.k8s.io/structured-merge-diff/v6/typed"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/apiserver"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

var mutatingPolicies = rules.Rule{
	ID:    "policy/mutating-admission-policy",
	Stage: rules.Mutate,
	Reads: mutatingFamily.reads(),
	Doc: "MutatingAdmissionPolicies are applied with their bindings and parameters, to derived pods too, and diff shows what each changes. " +
		"They run by name, after the built-in plugins and before any webhook. One that asks to be reinvoked runs again after the others.\n\n" +
		"What needs the authorizer or the requesting user is unknown.",
	Run: applyMutations,
}

func applyMutations(pass *rules.Pass) (decisions []rules.Decision) {
	var again []evaluation
	for _, pair := range mutatingFamily.inForce(pass) {
		e, matches := pair.on(pass)
		// An older snapshot holds only what a policy matches.
		if !matches || !pass.Cluster.Holds(cluster.Ref{Kind: pair.policyKind, Name: pair.policy.Name}, "spec.mutations") {
			continue
		}
		before := pass.Object
		decisions = append(decisions, e.mutate()...)
		if e.compiled().reinvoked && (pass.Object != before || e.applies()) {
			again = append(again, e)
		}
	}
	for _, e := range again {
		for _, decision := range e.mutate() {
			if !slices.ContainsFunc(decisions, func(earlier rules.Decision) bool { return earlier.Summary == decision.Summary }) {
				decisions = append(decisions, decision)
			}
		}
	}
	return decisions
}

// applies reports whether the policy's conditions hold for some parameter.
func (e evaluation) applies() bool {
	given, _ := e.inputs()
	return slices.ContainsFunc(given.parameters, func(parameter *unstructured.Unstructured) bool {
		holds, _ := e.conditionsHold(parameter)
		return holds
	})
}

func (e evaluation) conditionsHold(parameter *unstructured.Unstructured) (bool, error) {
	c := e.compiled()
	if c.conditions == nil {
		return true, nil
	}
	attributes := e.attributes(withDefaults(e.pass, e.pass.Object), withDefaults(e.pass, e.pass.Old))
	result := c.conditions.Match(c.newContext(context.Background()), attributes, withDefaults(e.pass, parameter), nil)
	return result.Matches, result.Error
}

func (e evaluation) mutate() []rules.Decision {
	given, decisions := e.inputs()
	before := e.pass.Object
	for _, parameter := range given.parameters {
		decisions = append(decisions, e.mutateWith(parameter, given.namespace)...)
	}
	changed := apiserver.Differences(before.Object, e.pass.Object.Object, "")
	if len(changed) == 0 {
		return decisions
	}
	doubt := e.doubt()
	inList := func(path string) bool {
		return strings.Contains(path, "[0]") || fieldpath.List(before.Object, path) != nil
	}
	if e.lacksSchema() && slices.ContainsFunc(changed, inList) {
		doubt = absentSchema
	}
	if doubt != "" {
		e.pass.Object = before
		return []rules.Decision{e.undecided(doubt, askTheServer)}
	}
	e.pass.Result.Additions = append(slices.Clip(e.pass.Result.Additions), additions(e.pass, before, e.name())...)
	return append(decisions, rules.Decision{
		Outcome: rules.Changed, By: e.name(), Field: changed[0],
		Summary: fmt.Sprintf("%s changes %s.", e.name(), phrase.Few(changed)),
		Because: []rules.Evidence{rules.Fact(cluster.Ref{Kind: e.bindingKind, Name: e.binding.Name}, "applies the policy here")},
	})
}

const absentSchema = "the schema of its CRD, which is not in view"

// lacksSchema reports whether it is not known how the policy's changes merge with the object's lists.
func (e evaluation) lacksSchema() bool {
	return e.compiled().merges && !isBuiltIn(e.pass.Kind) && definitionOf(e.pass) == nil
}

// doubt says what is not known and could make the policy act otherwise, or is "".
func (e evaluation) doubt() string {
	switch c := e.compiled(); {
	case c.conditionNeedsUser || c.patchNeedsUser:
		return "who submits it"
	case e.matched == perhaps:
		return uncertainMatch
	case e.pass.Old != nil && e.pass.Cluster.Trimmed() && strings.Contains(c.text, "oldObject"):
		return "the stored object, of which the snapshot holds only a part"
	}
	return ""
}

func (e evaluation) mutateWith(parameter *unstructured.Unstructured, namespace *corev1.Namespace) (decisions []rules.Decision) {
	c := e.compiled()
	holds, err := e.conditionsHold(parameter)
	switch {
	case err != nil:
		return e.failed("a match condition", err)
	case !holds:
		return nil
	case c.patchNeedsUser:
		return []rules.Decision{e.undecided(e.doubt(), askTheServer)}
	}
	variables := c.newContext(context.Background())
	for i, patcher := range c.patchers {
		seen := withDefaults(e.pass, e.pass.Object)
		attributes := e.attributes(seen, withDefaults(e.pass, e.pass.Old))
		patched, err := patcher.Patch(variables, patch.Request{
			MatchedResource: attributes.GetResource(), VersionedAttributes: attributes, Namespace: namespace,
			ObjectInterfaces:  admission.NewObjectInterfacesFromScheme(scheme.Scheme),
			OptionalVariables: cel.OptionalVariableBindings{VersionedParams: withDefaults(e.pass, parameter)},
			TypeConverter:     lazyConverter{func() managedfields.TypeConverter { return typeConverter(e.pass) }},
		}, celconfig.RuntimeCELCostBudget)
		if err == nil {
			err = carryOver(e.pass, seen, patched)
		}
		if err != nil {
			decisions = append(decisions, e.failed(fmt.Sprintf("its mutation %d", i+1), err)...)
		}
	}
	return decisions
}

func (e evaluation) failed(what string, err error) []rules.Decision {
	doubt := e.doubt()
	if e.lacksSchema() {
		doubt = absentSchema
	}
	if doubt != "" {
		return []rules.Decision{e.undecided(doubt, askTheServer)}
	}
	why := what + " fails"
	// The error may quote the object.
	if e.pass.Kind != kinds.Secret {
		why += ": " + strings.TrimSuffix(strings.Join(strings.Fields(err.Error()), " "), ".")
	}
	return e.cannotRun(why, "Set what the expression reads, or ask the policy's owner to guard it with has().")
}

// builtInConverter takes a tenth of a second to make.
var builtInConverter = sync.OnceValue(func() managedfields.TypeConverter { return applyconfigurations.NewTypeConverter(scheme.Scheme) })

type converterKey struct{ *definition }

// typeConverter tells an apply configuration how the object's lists merge.
func typeConverter(pass *rules.Pass) managedfields.TypeConverter {
	kind := pass.Object.GroupVersionKind()
	if scheme.Scheme.Recognizes(kind) {
		return builtInConverter()
	}
	d := definitionOf(pass)
	if d == nil || d.structural == nil {
		return managedfields.NewDeducedTypeConverter()
	}
	return rules.Memo(pass, converterKey{d}, func() managedfields.TypeConverter {
		model := d.structural.ToKubeOpenAPI()
		open := spec.Schema{}
		open.AddExtension("x-kubernetes-preserve-unknown-fields", true)
		model.SetProperty("metadata", open).SetProperty("apiVersion", *spec.StringProperty()).SetProperty("kind", *spec.StringProperty())
		model.AddExtension("x-kubernetes-group-version-kind", []any{map[string]any{"group": kind.Group, "version": kind.Version, "kind": kind.Kind}})
		converter, err := managedfields.NewTypeConverter(map[string]*spec.Schema{kind.Kind: model}, true)
		if err != nil {
			return managedfields.NewDeducedTypeConverter()
		}
		return converter
	})
}

// lazyConverter spares a JSON patch the cost of a converter, which it never uses.
type lazyConverter struct {
	get func() managedfields.TypeConverter
}

func (l lazyConverter) ObjectToTyped(object runtime.Object, options ...typed.ValidationOptions) (*typed.TypedValue, error) {
	return l.get().ObjectToTyped(object, options...)
}

func (l lazyConverter) TypedToObject(value *typed.TypedValue) (runtime.Object, error) {
	return l.get().TypedToObject(value)
}
