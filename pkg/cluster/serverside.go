package cluster

import (
	"bytes"
	"maps"
	"strconv"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/client-go/applyconfigurations"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/kube-openapi/pkg/validation/spec"
	ownership "sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/merge"
	"sigs.k8s.io/structured-merge-diff/v6/typed"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
)

// applier returns the manager that will send the file, if it applies on the server.
// That is the one that owns most of the file's fields, and not a controller that applies a few of its own.
func (r record) applier(written map[string]any) (index int, found bool) {
	most := -1
	for i, m := range r.Managers {
		_, count := ownedIn(m.Fields, written)
		if count > most || (count == most && m.Applies) {
			index, found, most = i, m.Applies, count
		}
	}
	return index, found
}

// applyOnServer merges as the API server does when conflicts are forced, as by Flux.
func (v *View) applyOnServer(written *unstructured.Unstructured, current map[string]any, managers []manager, applier int) (map[string]any, error) {
	types, described := v.typesOf(written.GroupVersionKind())
	version := ownership.APIVersion(written.GetAPIVersion())
	owners := ownership.ManagedFields{}
	for i, m := range managers {
		if !described {
			m.Fields = withWholeLists(m.Fields)
		}
		encoded, err := json.Marshal(m.Fields)
		if err != nil {
			return nil, err
		}
		owned := &ownership.Set{}
		if err := owned.FromJSON(bytes.NewReader(encoded)); err != nil {
			return nil, err
		}
		owners[strconv.Itoa(i)] = ownership.NewVersionedSet(owned, version, m.Applies)
	}
	live, err := types.ObjectToTyped(&unstructured.Unstructured{Object: fieldpath.With(current, "apiVersion", string(version))}, typed.AllowDuplicates)
	if err != nil {
		return nil, err
	}
	sent, err := types.ObjectToTyped(&unstructured.Unstructured{Object: fieldpath.With(written.Object, managedFields, nil)})
	if err != nil {
		return nil, err
	}
	updater := (&merge.UpdaterBuilder{Converter: oneVersion{}, ReturnInputOnNoop: true}).BuildUpdater()
	merged, _, err := updater.Apply(live, sent, version, owners, strconv.Itoa(applier), true)
	if err != nil {
		return nil, err
	}
	object := runtime.DeepCopyJSON(fieldpath.Map(merged.AsValue().Unstructured(), ""))
	dropNulls(object)
	return object, nil
}

type oneVersion struct{}

func (oneVersion) Convert(object *typed.TypedValue, _ ownership.APIVersion) (*typed.TypedValue, error) {
	return object, nil
}

func (oneVersion) IsMissingVersionError(error) bool { return false }

// builtInTypes take a tenth of a second to load.
var builtInTypes = sync.OnceValue(func() managedfields.TypeConverter { return applyconfigurations.NewTypeConverter(scheme.Scheme) })

type typesKey schema.GroupVersionKind

// typesOf returns how a kind's lists and maps merge, and whether a schema says so. Without one, a list is replaced whole.
func (v *View) typesOf(kind schema.GroupVersionKind) (types managedfields.TypeConverter, described bool) {
	if scheme.Scheme.Recognizes(kind) {
		return builtInTypes(), true
	}
	types = Optional(v, func() managedfields.TypeConverter {
		return Memo(v, typesKey(kind), func() managedfields.TypeConverter { return v.definedTypes(kind) })
	})
	if types == nil {
		return managedfields.NewDeducedTypeConverter(), false
	}
	return types, true
}

func (v *View) definedTypes(kind schema.GroupVersionKind) managedfields.TypeConverter {
	definition, presence := v.Definition(kind.GroupKind())
	// A snapshot holds at most parts of a schema.
	if presence != Found || (v.Trimmed() && !v.IsInput(RefOf(definition))) {
		return nil
	}
	root := fieldpath.Map(definition.Object, fieldpath.Key("spec.versions", kind.Version)+".schema.openAPIV3Schema")
	if root == nil {
		return nil
	}
	encoded, err := json.Marshal(fieldpath.With(root, "properties.metadata", nil))
	described := &spec.Schema{}
	if err != nil || described.UnmarshalJSON(encoded) != nil {
		return nil
	}
	described.AddExtension("x-kubernetes-group-version-kind", []any{map[string]any{"group": kind.Group, "version": kind.Version, "kind": kind.Kind}})
	types, err := managedfields.NewTypeConverter(map[string]*spec.Schema{kind.Kind: described}, true)
	if err != nil {
		return nil
	}
	return types
}

// withWholeLists makes the owner of some of a list's items the owner of the list.
func withWholeLists(fields map[string]any) map[string]any {
	whole := map[string]any{}
	for step, below := range fields {
		if step != "." && !strings.HasPrefix(step, "f:") {
			return map[string]any{}
		}
		whole[step] = withWholeLists(fieldpath.Map(below, ""))
	}
	return whole
}

// dropNulls does what the server's decoding does to the remains of a removed field.
func dropNulls(value any) {
	switch value := value.(type) {
	case map[string]any:
		maps.DeleteFunc(value, func(_ string, entry any) bool { return entry == nil })
		for _, entry := range value {
			dropNulls(entry)
		}
	case []any:
		for _, item := range value {
			dropNulls(item)
		}
	}
}
