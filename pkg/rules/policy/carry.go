package policy

import (
	"errors"
	"maps"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/terms"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// carryOver makes in the object of a pass the change that a patch made to its defaulted form, so that the defaults stay out of a diff.
func carryOver(pass *rules.Pass, seen, patched runtime.Object) error {
	before, beforeErr := runtime.DefaultUnstructuredConverter.ToUnstructured(seen)
	after, afterErr := runtime.DefaultUnstructuredConverter.ToUnstructured(patched)
	if beforeErr != nil || afterErr != nil || reflect.DeepEqual(before, after) {
		return errors.Join(beforeErr, afterErr)
	}
	pass.Set("", carry(pass.Object.Object, before, after))
	// The server has worked the priority out by now, and holds it against a class that a policy names.
	const class, priority = "spec.priorityClassName", "spec.priority"
	if pass.Kind == kinds.Pod && fieldpath.Get(before, class) != fieldpath.Get(after, class) {
		pass.Set(priority, fieldpath.Get(after, priority))
	}
	return nil
}

// carry returns written with the change from before to after. before is written with its defaults.
func carry(written, before, after any) any {
	if reflect.DeepEqual(before, after) {
		return written
	}
	oldEntries, wasMap := before.(map[string]any)
	entries, isMap := after.(map[string]any)
	if wasMap && isMap {
		carried := map[string]any{}
		maps.Copy(carried, fieldpath.Map(written, ""))
		for key := range oldEntries {
			if entries[key] == nil {
				delete(carried, key)
			}
		}
		for key, value := range entries {
			if value != nil && !reflect.DeepEqual(oldEntries[key], value) {
				carried[key] = carry(carried[key], oldEntries[key], value)
			}
		}
		return carried
	}
	oldItems, wasList := before.([]any)
	items, isList := after.([]any)
	if wasList && isList {
		return carryItems(fieldpath.List(written, ""), oldItems, items)
	}
	return after
}

// carryItems relies on the server's adding items only at the end of a list.
func carryItems(written, before, after []any) []any {
	carried, unpaired := []any{}, slices.Clone(before)
	for _, item := range after {
		name := fieldpath.String(item, "name")
		i := slices.IndexFunc(unpaired, func(old any) bool { return reflect.DeepEqual(old, item) })
		unchanged := i >= 0
		if !unchanged {
			i = slices.IndexFunc(unpaired, func(old any) bool { return name != "" && fieldpath.String(old, "name") == name })
		}
		switch {
		case i >= 0 && i < len(written):
			carried = append(carried, carry(written[i], before[i], item))
		case !unchanged:
			carried = append(carried, item)
		}
		if i >= 0 {
			unpaired[i] = nil
		}
	}
	return carried
}

// additions returns what steers the object's pods now and did not before, so that a pod that fits nowhere can name the policy.
func additions(pass *rules.Pass, before *unstructured.Unstructured, by string) (added []rules.Addition) {
	own := steering(pass, before, by)
	for _, addition := range steering(pass, pass.Object, by) {
		same := func(other rules.Addition) bool {
			return other.Part == addition.Part && terms.Equal(other.Requirement, addition.Requirement)
		}
		if !slices.ContainsFunc(own, same) && !slices.ContainsFunc(added, same) {
			added = append(added, addition)
		}
	}
	return added
}

func steering(pass *rules.Pass, object *unstructured.Unstructured, by string) (all []rules.Addition) {
	var templates []map[string]any
	if pass.Kind == kinds.Pod {
		templates = append(templates, object.Object)
	}
	for _, set := range pass.PodSetsOf(object) {
		templates = append(templates, set.Template)
	}
	add := func(part rules.PodPart, requirement corev1.NodeSelectorRequirement) {
		all = append(all, rules.Addition{Part: part, Requirement: requirement, By: by, AdminFix: "change " + by})
	}
	for _, template := range templates {
		selector := fieldpath.Strings(template, "spec.nodeSelector")
		for _, key := range slices.Sorted(maps.Keys(selector)) {
			add(rules.NodeSelector, terms.In(key, selector[key]))
		}
		for _, term := range terms.Read(fieldpath.Get(template, rules.RequiredTermsField)) {
			for _, expression := range term.MatchExpressions {
				add(rules.RequiredAffinity, expression)
			}
		}
		for _, toleration := range fieldpath.List(template, "spec.tolerations") {
			add(rules.Toleration, corev1.NodeSelectorRequirement{Key: fieldpath.String(toleration, "key")})
		}
	}
	return all
}
