package policy

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	structuralschema "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel/model"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/listtype"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/objectmeta"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"k8s.io/apiserver/pkg/cel/common"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/shape"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/suggest"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/internal/decode"
)

var crdDefaults = rules.Rule{
	ID:    "policy/crd-version",
	Stage: rules.Decode,
	Reads: definitionReads,
	Doc:   "A custom resource whose CRD is in view must be in a version that the CRD serves. It then gets that version's defaults, which a diff leaves out.",
	Run:   applyDefaults,
}

var crdSchema = rules.Rule{
	ID:    "policy/crd",
	Stage: rules.Validate,
	Doc: "A custom resource whose CRD is in view is held to its schema and its CEL rules, transition rules included. " +
		"On update, a fault in a value that does not change is forgiven.\n\n" +
		"A fault that a built-in rule also finds is reported once, in that rule's words. Where the CRD describes a field, it overrules the built-in model of that CRD.",
	Run: validateResource,
}

// usableDefinition passes over derived objects, of which only the parts that rules need are modelled.
func usableDefinition(pass *rules.Pass) *definition {
	if pass.Parent != nil || !judgeable(pass) {
		return nil
	}
	return definitionOf(pass)
}

func applyDefaults(pass *rules.Pass) []rules.Decision {
	switch d := usableDefinition(pass); {
	case d == nil:
	case d.structural != nil:
		pass.SetDefault("", d.defaulted(pass.Object.Object))
		// Only the status subresource writes a status.
		if d.hasStatus && pass.Old == nil {
			pass.SetDefault("status", nil)
		} else if d.hasStatus {
			pass.SetDefault("status", pass.Old.Object["status"])
		}
		pass.Result.Checked = append(slices.Clip(pass.Result.Checked), "its CRD")
	case d.fault == nil:
		decision := rules.Decision{
			Outcome: rules.Deny, Field: "apiVersion", Fix: "Ask an administrator to serve a version of it.",
			Summary: fmt.Sprintf("%s does not serve version %s.", d.ref, pass.Object.GroupVersionKind().Version),
		}
		if len(d.served) > 0 {
			decision.Fix = fmt.Sprintf("Use %s.", phrase.Or(d.served))
		}
		return []rules.Decision{decision}
	}
	return nil
}

func (d *definition) defaulted(object map[string]any) map[string]any {
	object = runtime.DeepCopyJSON(object)
	defaulting.PruneNonNullableNullsWithoutDefaults(object, d.structural)
	defaulting.Default(object, d.structural)
	return object
}

// asStored returns what the server validates, and the unknown fields that it drops first.
func (d *definition) asStored(object map[string]any) (kept map[string]any, unknown []string) {
	kept = d.defaulted(object)
	unknown = pruning.PruneWithOptions(kept, d.structural, true, structuralschema.UnknownFieldPathOptions{TrackUnknownFieldPaths: true})
	return kept, unknown
}

func validateResource(pass *rules.Pass) (decisions []rules.Decision) {
	d := usableDefinition(pass)
	if d == nil {
		return nil
	}
	if d.fault != nil {
		return []rules.Decision{{
			Outcome: rules.Unknown, Summary: fmt.Sprintf("The schema of %s cannot be applied: %v.", d.ref, d.fault), Fix: "Mend the CRD, or leave it out.",
		}}
	}
	// An ignored status is still decoded strictly.
	object, unknown := d.asStored(fieldpath.With(pass.Object.Object, "status", d.sentStatus(pass)))
	for _, path := range unknown {
		if pass.Cluster.Sends(pass.Submitted, path) || pass.Cluster.Sends(pass.Object, path) {
			decisions = append(decisions, d.unknownField(pass, path))
		}
	}
	var old map[string]any
	if pass.Old != nil {
		old, _ = d.asStored(pass.Old.Object)
		old["apiVersion"] = object["apiVersion"]
	}
	if d.hasStatus {
		object = fieldpath.With(object, "status", old["status"])
	}
	faults, whole := d.validate(object, old)
	var alone field.ErrorList
	if old != nil && pass.Cluster.Trimmed() {
		alone, _ = d.validate(object, nil)
	}
	for _, fault := range faults {
		decision := d.decide(fault)
		if old != nil && pass.Cluster.Trimmed() && !slices.ContainsFunc(alone, func(other *field.Error) bool { return other.Error() == fault.Error() }) {
			decision.Outcome, decision.Fix = rules.Unknown, "Run against the cluster."
			decision.Summary += " That compares with the stored object, of which the snapshot holds only a part."
		}
		decisions = append(decisions, decision)
	}
	pass.CRDDecides = func(field string) bool { return whole && d.describes(field) }
	return decisions
}

func (d *definition) sentStatus(pass *rules.Pass) any {
	if d.hasStatus && pass.Written != pass.Old {
		return pass.Written.Object["status"]
	}
	return pass.Object.Object["status"]
}

// metadataFaults covers what no schema describes: the labels and embedded resources.
func (d *definition) metadataFaults(object map[string]any) field.ErrorList {
	faults := metavalidation.ValidateLabels(fieldpath.Strings(object, "metadata.labels"), field.NewPath("metadata", "labels"))
	return append(faults, objectmeta.Validate(context.Background(), nil, object, d.structural, false)...)
}

// validate reports whether it got as far as the CEL rules.
func (d *definition) validate(object, old map[string]any) (faults field.ErrorList, whole bool) {
	var celOptions []cel.Option
	var oldValue any
	if old == nil {
		faults = validation.ValidateCustomResource(nil, object, d.schema)
	} else {
		pair := common.NewCorrelatedObject(object, old, &model.Structural{Structural: d.structural})
		faults = validation.ValidateCustomResourceUpdate(nil, object, old, d.schema, validation.WithRatcheting(pair))
		celOptions, oldValue = append(celOptions, cel.WithRatcheting(pair)), old
	}
	faults = append(faults, d.metadataFaults(object)...)
	if old == nil || len(listtype.ValidateListSetsAndMaps(nil, d.structural, old)) == 0 {
		faults = append(faults, listtype.ValidateListSetsAndMaps(nil, d.structural, object)...)
	}
	blocking := []field.ErrorType{field.ErrorTypeNotSupported, field.ErrorTypeRequired, field.ErrorTypeTooLong, field.ErrorTypeTooMany, field.ErrorTypeTypeInvalid}
	whole = !slices.ContainsFunc(faults, func(fault *field.Error) bool { return slices.Contains(blocking, fault.Type) })
	if whole && d.rules() != nil {
		broken, _ := d.rules().Validate(context.Background(), nil, d.structural, object, oldValue, celconfig.RuntimeCELCostBudget, celOptions...)
		faults = append(faults, broken...)
	}
	slices.SortStableFunc(faults, func(a, b *field.Error) int { return strings.Compare(a.Error(), b.Error()) })
	return faults, whole
}

func (d *definition) unknownField(pass *rules.Pass, path string) rules.Decision {
	fault := shape.Fault{Problem: shape.UnknownField, Field: path, Value: pass.Get(path)}
	steps := fieldpath.Split(path)
	name := steps[len(steps)-1]
	if parent := d.at(strings.TrimSuffix(strings.TrimSuffix(path, name), ".")); parent != nil {
		if meant, near := suggest.Close(name, slices.Sorted(maps.Keys(parent.Properties))); near {
			fault.Want = meant
		}
	}
	return decode.Decide(pass, fault)
}

func (d *definition) decide(fault *field.Error) rules.Decision {
	path := strings.TrimPrefix(fault.Field, "<nil>")
	what, detail := path, strings.TrimSuffix(strings.TrimPrefix(fault.Detail, path+" in body "), ".")
	if path == "" {
		what = "the object"
	}
	decision := rules.Decision{Outcome: rules.Deny, Field: path, Fix: fmt.Sprintf("Change %s so that it meets this rule of %s.", what, d.ref)}
	switch fault.Type {
	case field.ErrorTypeRequired:
		decision.Summary, decision.Fix = fmt.Sprintf("The CRD requires %s.", what), "Set it."
		if detail != "" {
			decision.Summary = fmt.Sprintf("The CRD requires %s: %s.", what, detail)
		}
	case field.ErrorTypeDuplicate:
		decision.Summary, decision.Fix = fmt.Sprintf("The CRD refuses %s, which repeats an earlier entry.", what), "Remove one of the two, or give it another key."
	case field.ErrorTypeNotSupported:
		decision.Summary = fmt.Sprintf("The CRD does not allow the value %.60q at %s.", fmt.Sprint(fault.BadValue), what)
		decision.Fix = "Use one of the " + detail + "."
	default:
		decision.Summary = fmt.Sprintf("The CRD refuses %s: %s.", what, detail)
	}
	return decision
}
