package kueue

import (
	"fmt"
	"maps"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/shape"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/internal/decode"
)

const (
	labelsField      = "spec.nodeLabels"
	taintsField      = "spec.nodeTaints"
	tolerationsField = "spec.tolerations"
	topologyField    = "spec.topologyName"
	inUseFinalizer   = prefix + "resource-in-use"
)

var onFlavors = []schema.GroupKind{flavorKind}

func deny(field, summary, fix string, edits ...rules.Edit) rules.Decision {
	return rules.Decision{Outcome: rules.Deny, Field: field, Summary: summary, Fix: fix, Edits: edits}
}

var flavorDefaults = rules.Rule{
	ID: "kueue/flavor-defaults", Stage: rules.Mutate, Kinds: onFlavors,
	Doc: "A new ResourceFlavor gets the finalizer " + inUseFinalizer + ". Up to v0.11 it also loses its empty strings and lists, which an update keeps.",
	Run: defaultFlavor,
}

func defaultFlavor(pass *rules.Pass) (decisions []rules.Decision) {
	if spec, present := pass.Object.Object["spec"]; present {
		pass.SetDefault("spec", pruned(spec, func(_ string, value any) bool { return value == nil }))
	}
	if pass.Operation != rules.Create {
		return nil
	}
	if addFinalizer(pass, inUseFinalizer) {
		decisions = append(decisions, rules.Decision{
			Outcome: rules.Changed, Field: "metadata.finalizers",
			Summary: "The finalizer " + inUseFinalizer + " is added, so the flavor cannot be deleted while a ClusterQueue lists it.",
		})
	}
	if spec := pass.Get("spec"); !reflect.DeepEqual(spec, withoutEmpty(spec)) && pass.Has(dropsEmpty) {
		before := len(tolerationFaults(pass, true))
		pass.Set("spec", withoutEmpty(spec))
		decisions = append(decisions, rules.Decision{Outcome: rules.Changed, Field: "spec", Summary: "Empty strings and lists are removed, on create only."})
		if len(tolerationFaults(pass, true)) < before && pass.Has(hasCRDRules) {
			decisions = append(decisions, rules.Decision{
				Outcome: rules.Warn, Field: tolerationsField,
				Summary: "The create passes only because its empty strings are removed. Applying this file a second time is refused.",
				Fix:     "Leave the empty fields of the tolerations out.", Edits: []rules.Edit{{Field: tolerationsField, Value: pass.Get(tolerationsField)}},
			})
		}
	}
	return decisions
}

func addFinalizer(pass *rules.Pass, name string) bool {
	finalizers := fieldpath.List(pass.Object.Object, "metadata.finalizers")
	if slices.Contains(finalizers, any(name)) {
		return false
	}
	pass.Set("metadata.finalizers", append(slices.Clone(finalizers), name))
	return true
}

// pruned copies a value without the map entries that drop picks.
func pruned(value any, drop func(key string, value any) bool) any {
	switch value := value.(type) {
	case []any:
		items := make([]any, len(value))
		for i, item := range value {
			items[i] = pruned(item, drop)
		}
		return items
	case map[string]any:
		entries := map[string]any{}
		for key, entry := range value {
			if !drop(key, entry) {
				entries[key] = pruned(entry, drop)
			}
		}
		return entries
	}
	return value
}

func withoutEmpty(value any) any {
	spec, isMap := value.(map[string]any)
	if !isMap {
		return value
	}
	spec = maps.Clone(spec)
	if taints := spec["nodeTaints"]; taints != nil {
		spec["nodeTaints"] = pruned(taints, func(key string, value any) bool { return key == "value" && value == "" })
	}
	if tolerations := spec["tolerations"]; tolerations != nil {
		spec["tolerations"] = pruned(tolerations, func(_ string, value any) bool { return value == "" })
	}
	for _, field := range []string{"nodeLabels", "nodeTaints", "tolerations"} {
		if entries(spec[field]) == 0 {
			delete(spec, field)
		}
	}
	return spec
}

// entries is the length of a list or map.
func entries(value any) int { return len(fieldpath.List(value, "")) + len(fieldpath.Map(value, "")) }

var flavorFields = rules.Rule{
	ID: "kueue/flavor-unknown-field", Stage: rules.Validate, Kinds: onFlavors, ModelsCRD: true,
	Doc: "A field that a ResourceFlavor does not have is refused. tolerations exists from v0.5, and topologyName from v0.9.",
	Run: checkFlavorFields,
}

func checkFlavorFields(pass *rules.Pass) (decisions []rules.Decision) {
	if pass.Operation == rules.Stored {
		return nil
	}
	for _, fault := range shape.Check[flavorObject](pass.Submitted.Object, "") {
		if fault.Problem != shape.UnknownField || !pass.Cluster.Sends(pass.Submitted, fault.Field) {
			continue
		}
		if meant := map[string]string{"spec.nodeSelector": "nodeLabels", "spec.labels": "nodeLabels", "spec.taints": "nodeTaints"}[fault.Field]; meant != "" {
			fault.Want = meant
		}
		decisions = append(decisions, decode.Decide(pass, fault))
	}
	tooNew := func(field string, needs *rules.Trait) {
		if pass.Cluster.Sends(pass.Submitted, field) && !pass.Has(needs) {
			decisions = append(decisions, deny(field,
				fmt.Sprintf("A flavor of %s has no field %s, and kubectl asks for strict validation.", pass.Named(component), field),
				"Remove it, or upgrade Kueue to "+needs.From+" or later.", rules.Edit{Field: field}))
		}
	}
	tooNew(tolerationsField, hasTolerations)
	tooNew(topologyField, hasTopologyName)
	return decisions
}

var flavorDuplicateTaint = rules.Rule{
	ID: "kueue/flavor-duplicate-taint", Stage: rules.Validate, Kinds: onFlavors,
	Doc: "Kueue's webhook refuses a taint with the key and effect of an earlier one, whatever its value.",
	Run: func(pass *rules.Pass) (decisions []rules.Decision) {
		seen := map[[2]string]bool{}
		for i, taint := range fieldpath.List(pass.Object.Object, taintsField) {
			id, field := [2]string{fieldpath.String(taint, "key"), fieldpath.String(taint, "effect")}, fieldpath.Index(taintsField, i)
			if seen[id] {
				decisions = append(decisions, deny(field, fmt.Sprintf("Taint %d repeats the key %q with the effect %q.", i+1, id[0], id[1]),
					"Remove it, or give it another key or effect.", rules.Edit{Field: field}))
			}
			seen[id] = true
		}
		return decisions
	},
}

var flavorSyntax = rules.Rule{
	ID: "kueue/flavor-syntax", Stage: rules.Validate, Kinds: onFlavors,
	Doc: "The keys and values of a flavor's labels and taints, and the keys of its tolerations, have Kubernetes' label syntax. " +
		"The webhook checks the whole object on every update, changed or not. Up to v0.6 it also checks effects and tolerations.",
	Run: checkFlavorSyntax,
}

const (
	keySyntax   = `an optional lower-case DNS prefix and "/", then 1 to 63 letters, digits, "-", "_" or ".", with a letter or digit at each end`
	valueSyntax = `at most 63 letters, digits, "-", "_" or ".", with a letter or digit at each end`
)

func isLabelValue(text string) bool { return len(validation.IsValidLabelValue(text)) == 0 }

func checkFlavorSyntax(pass *rules.Pass) (decisions []rules.Decision) {
	checkKey := func(field, key string) {
		if len(validation.IsQualifiedName(key)) > 0 {
			decisions = append(decisions, deny(field, fmt.Sprintf("The key %.80q is not a label key.", key), "Use "+keySyntax+"."))
		}
	}
	checkValue := func(field, value string) {
		if !isLabelValue(value) {
			decisions = append(decisions, deny(field, fmt.Sprintf("The value %.80q is not a label value.", value), "Use "+valueSyntax+"."))
		}
	}
	labels := fieldpath.Strings(pass.Object.Object, labelsField)
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		checkKey(fieldpath.Key(labelsField, key), key)
		checkValue(fieldpath.Key(labelsField, key), labels[key])
	}
	for i, taint := range fieldpath.List(pass.Object.Object, taintsField) {
		checkKey(fieldpath.Index(taintsField, i)+".key", fieldpath.String(taint, "key"))
		checkValue(fieldpath.Index(taintsField, i)+".value", fieldpath.String(taint, "value"))
	}
	early := !pass.Has(hasCRDRules)
	for i, toleration := range fieldpath.List(pass.Object.Object, tolerationsField) {
		if key := fieldpath.String(toleration, "key"); key != "" {
			checkKey(fieldpath.Index(tolerationsField, i)+".key", key)
		}
		if operator := fieldpath.String(toleration, "operator"); early && (operator == "" || operator == "Equal") {
			checkValue(fieldpath.Index(tolerationsField, i)+".value", fieldpath.String(toleration, "value"))
		}
	}
	if early {
		for _, fault := range slices.Concat(effectFaults(pass), tolerationFaults(pass, false)) {
			decisions = append(decisions, fault.Decision)
		}
	}
	return decisions
}

var flavorFrozen = rules.Rule{
	ID: "kueue/flavor-frozen", Stage: rules.Validate, Kinds: onFlavors, ModelsCRD: true,
	Doc: "Once a flavor is stored with topologyName, part of its spec cannot change. " +
		"From v0.10 to v0.16 that is all of it; from v0.17 to v0.19 topologyName, nodeLabels and tolerations; on main topologyName.\n\n" +
		"The order of a list counts, and an empty list differs from none.",
	Run: checkFrozen,
}

func checkFrozen(pass *rules.Pass) (decisions []rules.Decision) {
	if pass.Old == nil || fieldpath.Get(pass.Old.Object, topologyField) == nil || pass.Get("spec") == nil {
		return nil
	}
	frozen := map[string]*rules.Trait{labelsField: freezesPlacement, taintsField: freezesTaints, tolerationsField: freezesPlacement, topologyField: freezesName}
	for _, field := range slices.Sorted(maps.Keys(frozen)) {
		if stored := fieldpath.Get(pass.Old.Object, field); !reflect.DeepEqual(stored, pass.Get(field)) && pass.Has(frozen[field]) {
			decisions = append(decisions, deny(field,
				fmt.Sprintf("%s cannot change in %s, because the stored flavor has a topologyName.", field, pass.Named(component)),
				"Restore the stored value exactly, order included, or create a flavor under a new name and list that in the ClusterQueues.",
				rules.Edit{Field: field, Value: stored}))
		}
	}
	return decisions
}
