package cluster

import (
	"fmt"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/jsonmergepatch"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
)

var lastApplied = fieldpath.Key("metadata.annotations", corev1.LastAppliedConfigAnnotation)

// Request is what reaches admission when an object is applied.
type Request struct {
	Object *unstructured.Unstructured
	// Old is the stored object, if Stored is Found.
	Old    *unstructured.Unstructured
	Stored Presence
}

// Submit returns the request for an object as written. If it cannot be merged with
// the stored object, the error says why and the request holds it unmerged.
func (v *View) Submit(written *unstructured.Unstructured) (Request, error) {
	old, presence := v.stored(RefOf(written), written.GroupVersionKind().Version)
	request := Request{Object: written, Old: old, Stored: presence}
	if presence != Found || v.replace {
		return request, nil
	}
	merged, err := threeWayMerge(written, old)
	if err != nil {
		return request, fmt.Errorf("merging with the stored object: %w", err)
	}
	request.Object = &unstructured.Unstructured{Object: merged}
	return request, nil
}

// Sends reports whether the server sees a field of a request. A null counts as an unknown field
// like any other value, but kubectl apply, unlike create and replace, leaves it out.
func (v *View) Sends(request *unstructured.Unstructured, field string) bool {
	if set := fieldpath.Get(request.Object, field) != nil; set || !v.replace {
		return set
	}
	steps := fieldpath.Split(field)
	var parent any = request.Object
	for _, step := range steps[:len(steps)-1] {
		parent = fieldpath.Get(parent, fieldpath.Key("", step))
	}
	_, present := fieldpath.Map(parent, "")[steps[len(steps)-1]]
	return present
}

// applied returns an input as others will find it. No write changes its status or identity.
func (v *View) applied(entry *input) *unstructured.Unstructured {
	if entry.applied != nil {
		return entry.applied
	}
	// A failed merge is reported on the input's own result.
	request, _ := v.Submit(entry.written)
	entry.applied = request.Object
	if request.Stored == Found {
		object := request.Object.Object
		for _, kept := range []string{"status", "metadata.uid", "metadata.generation"} {
			object = fieldpath.With(object, kept, fieldpath.Get(request.Old.Object, kept))
		}
		entry.applied = &unstructured.Unstructured{Object: object}
	}
	return entry.applied
}

func threeWayMerge(written, old *unstructured.Unstructured) (map[string]any, error) {
	original := []byte(fieldpath.String(old.Object, lastApplied))
	modified, err := json.Marshal(written.Object)
	if err != nil {
		return nil, err
	}
	current, err := json.Marshal(fieldpath.With(fieldpath.With(old.Object, lastApplied, nil), "metadata.managedFields", nil))
	if err != nil {
		return nil, err
	}
	var patched []byte
	if builtIn, unregistered := scheme.Scheme.New(written.GroupVersionKind()); unregistered == nil {
		patched, err = mergeByKeys(original, modified, current, builtIn)
	} else {
		patched, err = mergeWholeLists(original, modified, current)
	}
	if err != nil {
		return nil, err
	}
	var merged map[string]any
	return merged, json.Unmarshal(patched, &merged)
}

func mergeByKeys(original, modified, current []byte, builtIn any) (patched []byte, err error) {
	// The library panics on a list or map where a merge key belongs.
	defer func() {
		if fault := recover(); fault != nil {
			err = fmt.Errorf("a list item has a key of the wrong type: %v", fault)
		}
	}()
	keys, err := strategicpatch.NewPatchMetaFromStruct(builtIn)
	if err != nil {
		return nil, err
	}
	patch, err := strategicpatch.CreateThreeWayMergePatch(original, modified, current, keys, true)
	if err != nil {
		return nil, err
	}
	return strategicpatch.StrategicMergePatchUsingLookupPatchMeta(current, patch, keys)
}

func mergeWholeLists(original, modified, current []byte) ([]byte, error) {
	patch, err := jsonmergepatch.CreateThreeWayJSONMergePatch(original, modified, current)
	if err != nil {
		return nil, err
	}
	return jsonpatch.MergePatch(current, patch)
}
