package snapshot

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/redact"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// identity is kept of every object.
var identity = []string{
	"apiVersion", "kind", "metadata.name", "metadata.generateName", "metadata.namespace", "metadata.uid", "metadata.labels",
	"metadata.ownerReferences", "metadata.generation", "metadata.creationTimestamp", "metadata.deletionTimestamp",
	"metadata.annotations[gpupolicy/ignore]",
}

// keeper copies the declared fields of an object.
type keeper struct {
	selects  func(*unstructured.Unstructured) bool
	paths    map[string][]string
	extracts []func(map[string]any) map[string]any
}

func newKeeper(query cluster.Query) *keeper {
	k := &keeper{selects: query.Matcher(), paths: map[string][]string{}}
	k.keep(identity...)
	return k
}

func (k *keeper) keep(paths ...string) {
	for _, path := range paths {
		k.paths[path] = fieldpath.Split(path)
	}
}

func (k *keeper) add(read rules.Read, podReads []rules.Read) {
	k.keep(read.Fields...)
	if read.Extract != nil {
		k.extracts = append(k.extracts, read.Extract)
	}
	for _, template := range read.Templates {
		k.keep(template+".metadata.labels", template+".metadata.annotations[gpupolicy/ignore]")
	}
	for _, podRead := range podReads {
		for _, field := range podRead.Fields {
			for _, template := range read.Templates {
				k.keep(fieldpath.Child(template, field))
			}
			if inSpec, ok := fieldpath.Within(field, "spec"); ok {
				for _, spec := range read.PodSpecs {
					k.keep(fieldpath.Child(spec, inSpec))
				}
			}
		}
	}
}

// copy adds the declared fields of object to what is kept of it so far.
func (k *keeper) copy(kept any, object map[string]any) any {
	for _, steps := range k.paths {
		kept = graft(kept, object, steps, nil)
	}
	for _, extract := range k.extracts {
		extracted := extract(object)
		for _, path := range slices.Sorted(maps.Keys(extracted)) {
			if extracted[path] != nil {
				kept = graft(kept, object, fieldpath.Split(path), extracted[path])
			}
		}
	}
	return kept
}

// trim returns the fields of an object that the first keeper declares, and any other that selects it.
func trim(object *unstructured.Unstructured, keepers []*keeper) json.RawMessage {
	var partial any
	for i, k := range keepers {
		if i == 0 || k.selects(object) {
			partial = k.copy(partial, object.Object)
		}
	}
	kept := redact.Messages(finish(partial).(map[string]any))
	if applied := cluster.AppliedRecord(object, kept); applied != "" {
		kept = fieldpath.With(kept, cluster.AppliedField, applied)
	}
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	// What was decoded from JSON always encodes.
	_ = encoder.Encode(kept)
	return bytes.Clone(encoded.Bytes())
}

// The containers of a copy in the making. Their types tell them from values that are kept whole, which are shared.
type (
	partialMap  map[string]any
	partialList []any
)

// graft copies what steps select from source into kept. An override takes the place of the selected value.
func graft(kept, source any, steps []string, override any) any {
	if len(steps) == 0 {
		if override == nil {
			return source
		}
		if kept == nil {
			return override
		}
		return kept
	}
	switch source := source.(type) {
	case map[string]any:
		if partial, ok := kept.(partialMap); ok || kept == nil {
			return graftEntries(partial, source, steps, override)
		}
	case []any:
		if partial, ok := kept.(partialList); ok || kept == nil {
			return graftItems(partial, source, steps, override)
		}
	}
	return kept
}

func graftEntries(kept partialMap, source map[string]any, steps []string, override any) partialMap {
	if kept == nil {
		kept = partialMap{}
	}
	take := func(key string) {
		if value := graft(kept[key], source[key], steps[1:], override); value != nil {
			kept[key] = value
		}
	}
	prefix, wildcard := strings.CutSuffix(steps[0], "*")
	if !wildcard {
		take(steps[0])
		return kept
	}
	for key := range source {
		if strings.HasPrefix(key, prefix) {
			take(key)
		}
	}
	return kept
}

func graftItems(kept partialList, source []any, steps []string, override any) partialList {
	if kept == nil {
		kept = make(partialList, len(source))
	}
	key, value, filtered := strings.Cut(steps[0], "=")
	for i, item := range source {
		if steps[0] == "*" || steps[0] == strconv.Itoa(i) || (filtered && fieldpath.String(item, key) == value) {
			kept[i] = graft(kept[i], item, steps[1:], override)
		}
	}
	return kept
}

// finish turns a copy into plain maps and lists, without the items that were not selected.
func finish(kept any) any {
	switch kept := kept.(type) {
	case partialMap:
		for key, value := range kept {
			kept[key] = finish(value)
			if entries, ok := kept[key].(map[string]any); ok && key == "annotations" && len(entries) == 0 {
				delete(kept, key)
			}
		}
		return map[string]any(kept)
	case partialList:
		items := []any{}
		for _, item := range kept {
			if item != nil {
				items = append(items, finish(item))
			}
		}
		return items
	}
	return kept
}
