package cluster

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
)

// AppliedField is the annotation in which a snapshot records which of an object's fields were applied.
const AppliedField = "metadata.annotations[gpupolicy/applied]"

// record is what an object remembers of earlier applies. Its keys are part of the snapshot format.
type record struct {
	// Client has the fields of the last client-side apply.
	Client map[string]any `json:"client,omitempty"`
	// Managers are set only if one of them applies on the server.
	Managers []manager `json:"managers,omitempty"`
}

// manager is an entry of managedFields.
type manager struct {
	Applies bool           `json:"applies,omitempty"`
	Fields  map[string]any `json:"fields"`
}

func recordOf(object map[string]any) (r record, err error) {
	if recorded := fieldpath.String(object, AppliedField); recorded != "" {
		err = json.Unmarshal([]byte(recorded), &r)
		return r, err
	}
	if applied := fieldpath.String(object, lastApplied); applied != "" {
		err = json.Unmarshal([]byte(applied), &r.Client)
	}
	for _, entry := range fieldpath.List(object, "metadata.managedFields") {
		if fieldpath.String(entry, "subresource") != "status" {
			applies := fieldpath.String(entry, "operation") == string(metav1.ManagedFieldsOperationApply) && fieldpath.String(entry, "subresource") == ""
			r.Managers = append(r.Managers, manager{Applies: applies, Fields: fieldpath.Map(entry, "fieldsV1")})
		}
	}
	if !slices.ContainsFunc(r.Managers, func(m manager) bool { return m.Applies }) {
		r.Managers = nil
	}
	return r, err
}

// AppliedRecord returns the value of AppliedField for what a snapshot keeps of an object, or "" if
// nothing was applied. It names only kept fields, and of values only those that identify an item of a list.
func AppliedRecord(object *unstructured.Unstructured, kept map[string]any) string {
	// kubectl cannot apply over a damaged record either, so the rest of it is all that there is to keep.
	whole, _ := recordOf(object.Object)
	var trimmed record
	if whole.Client != nil {
		trimmed.Client = outline(whole.Client, kept, patchMeta(object.GroupVersionKind()))
	}
	for _, m := range whole.Managers {
		if fields, count := ownedIn(m.Fields, kept); count > 0 {
			trimmed.Managers = append(trimmed.Managers, manager{Applies: m.Applies, Fields: fields})
		}
	}
	if trimmed.Client == nil && trimmed.Managers == nil {
		return ""
	}
	// What was decoded from JSON always encodes.
	encoded, _ := json.Marshal(trimmed)
	return string(encoded)
}

// patchMeta tells by which keys the lists of a built-in kind merge. It is nil for any other kind.
func patchMeta(kind schema.GroupVersionKind) strategicpatch.LookupPatchMeta {
	builtIn, err := scheme.Scheme.New(kind)
	if err != nil {
		return nil
	}
	meta, err := strategicpatch.NewPatchMetaFromStruct(builtIn)
	if err != nil {
		return nil
	}
	return meta
}

// outline returns the applied fields that kept has too, with true for each value.
// A three-way merge asks the last-applied configuration for no more.
func outline(applied, kept map[string]any, meta strategicpatch.LookupPatchMeta) map[string]any {
	fields := map[string]any{}
	for key, value := range applied {
		if kept[key] == nil {
			continue
		}
		fields[key] = true
		switch value := value.(type) {
		case map[string]any:
			var below strategicpatch.LookupPatchMeta
			if meta != nil {
				below, _, _ = meta.LookupPatchMetadataForStruct(key)
			}
			fields[key] = outline(value, fieldpath.Map(kept[key], ""), below)
		case []any:
			if meta == nil {
				continue
			}
			below, list, err := meta.LookupPatchMetadataForSlice(key)
			if err == nil && list.GetPatchMergeKey() != "" {
				fields[key] = outlineItems(value, fieldpath.List(kept[key], ""), list.GetPatchMergeKey(), below)
			}
		}
	}
	return fields
}

func outlineItems(applied, kept []any, mergeKey string, meta strategicpatch.LookupPatchMeta) []any {
	items := []any{}
	for _, item := range applied {
		identity := fieldpath.Get(item, mergeKey)
		i := slices.IndexFunc(kept, func(other any) bool { return sameScalar(identity, fieldpath.Get(other, mergeKey)) })
		if i >= 0 {
			fields := outline(fieldpath.Map(item, ""), fieldpath.Map(kept[i], ""), meta)
			fields[mergeKey] = identity
			items = append(items, fields)
		}
	}
	return items
}

func sameScalar(a, b any) bool {
	switch a.(type) {
	case string, int64, float64, bool:
		return a == b
	}
	return false
}

// ownedIn returns the part of a manager's fields, in the form of fieldsV1, that a value has, and its size.
func ownedIn(fields map[string]any, value any) (owned map[string]any, count int) {
	owned = map[string]any{}
	for step, below := range fields {
		if step == "." {
			owned[step] = below
			continue
		}
		part := follow(value, step)
		if part == nil {
			continue
		}
		children := fieldpath.Map(below, "")
		within, size := ownedIn(children, part)
		// Left empty, a step that only leads to other fields would claim the whole of its value.
		if len(within) > 0 || len(children) == 0 {
			owned[step] = within
			count += size + 1
		}
	}
	return owned, count
}

// follow takes one step of fieldsV1: f: and a field's name, k: and an item's keys, or v: and an item.
func follow(value any, step string) any {
	sort, spelled, _ := strings.Cut(step, ":")
	if sort == "f" {
		return fieldpath.Map(value, "")[spelled]
	}
	var wanted any
	if json.Unmarshal([]byte(spelled), &wanted) != nil {
		return nil
	}
	for _, item := range fieldpath.List(value, "") {
		if (sort == "v" && sameScalar(wanted, item)) || (sort == "k" && hasKeys(fieldpath.Map(item, ""), fieldpath.Map(wanted, ""))) {
			return item
		}
	}
	return nil
}

// hasKeys lets an item lack some of the keys, since one such as a port's protocol has a default.
func hasKeys(item, keys map[string]any) (matches bool) {
	for key, value := range keys {
		if item[key] == nil {
			continue
		}
		if !sameScalar(value, item[key]) {
			return false
		}
		matches = true
	}
	return matches
}
