package apiserver

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
)

func contentOf(object runtime.Object) map[string]any {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	// Every built-in type converts.
	utilruntime.Must(err)
	return content
}

// Differences returns the deepest paths below path at which two values differ. Lists of different length differ whole.
func Differences(before, after any, path string) (paths []string) {
	if reflect.DeepEqual(before, after) {
		return nil
	}
	oldEntries, wasMap := before.(map[string]any)
	entries, isMap := after.(map[string]any)
	if wasMap && isMap {
		keys := slices.AppendSeq(slices.Collect(maps.Keys(oldEntries)), maps.Keys(entries))
		slices.Sort(keys)
		for _, key := range slices.Compact(keys) {
			paths = append(paths, Differences(oldEntries[key], entries[key], below(path, key))...)
		}
		return paths
	}
	oldItems, wasList := before.([]any)
	items, isList := after.([]any)
	if wasList && isList && len(oldItems) == len(items) {
		for i := range items {
			paths = append(paths, Differences(oldItems[i], items[i], fieldpath.Index(path, i))...)
		}
		return paths
	}
	return []string{path}
}

func below(path, key string) string {
	if strings.ContainsAny(key, "./") {
		return fieldpath.Key(path, key)
	}
	return fieldpath.Child(path, key)
}

// dropped returns the fields of a spec that are gone once the server has prepared the object for storage.
func dropped(written, stored runtime.Object) []string {
	after := contentOf(stored)
	changed := Differences(contentOf(written)["spec"], after["spec"], "spec")
	return slices.DeleteFunc(changed, func(path string) bool { return fieldpath.Get(after, path) != nil })
}

// Completed returns a trimmed stored object with the rest of its fields taken from its update,
// so that a comparison of the two sees only the fields that are held.
func Completed(trimmed, update map[string]any, holds func(path string) bool) map[string]any {
	completed, _ := complete(trimmed, update, "", holds).(map[string]any)
	return completed
}

func complete(trimmed, update any, path string, holds func(string) bool) any {
	// Every snapshot holds all labels.
	if strings.HasSuffix(path, "metadata.labels") || (path != "" && holds(path)) {
		return trimmed
	}
	switch update := update.(type) {
	case map[string]any:
		entries := map[string]any{}
		maps.Copy(entries, fieldpath.Map(trimmed, ""))
		for key, value := range update {
			completed := complete(entries[key], value, below(path, key), holds)
			if completed != nil {
				entries[key] = completed
			}
		}
		return entries
	case []any:
		items := slices.Clone(fieldpath.List(trimmed, ""))
		for i, item := range update {
			at := fieldpath.Index(path, i)
			switch pair := pairOf(item, i, items); {
			case pair >= 0:
				items[pair] = complete(items[pair], item, at, holds)
			case !holds(at + ".name"):
				items = append(items, item)
			}
		}
		return items
	}
	if trimmed != nil {
		return trimmed
	}
	return update
}

// pairOf finds an item in another list by its name, or without one by its position.
func pairOf(item any, position int, list []any) int {
	name := fieldpath.String(item, "name")
	if position < len(list) && fieldpath.String(list[position], "name") == name {
		return position
	}
	return slices.IndexFunc(list, func(other any) bool { return name != "" && fieldpath.String(other, "name") == name })
}
