package cluster

import (
	"errors"
	"fmt"
	"reflect"
	"slices"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/jsonmergepatch"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
)

const managedFields = "metadata.managedFields"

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
	merged, err := v.merge(written, old)
	if err != nil {
		return request, fmt.Errorf("merging with the stored object: %w", err)
	}
	request.Object = &unstructured.Unstructured{Object: merged}
	return request, nil
}

// IfAllApplied returns the object of a request as it would be if an earlier apply had set all that the
// stored one has. It is nil unless that differs, and the source is a snapshot too old to say what was applied.
func (v *View) IfAllApplied(written *unstructured.Unstructured, request Request) *unstructured.Unstructured {
	if request.Stored != Found || v.replace || !v.Trimmed() || v.source.Holds(RefOf(written), AppliedField) {
		return nil
	}
	old := request.Old.Object
	applied := map[string]any{"metadata": map[string]any{"labels": fieldpath.Get(old, "metadata.labels")}}
	if !slices.Contains(filledByServer, RefOf(written).Kind) {
		applied["spec"] = old["spec"]
	}
	merged, err := threeWayMerge(outline(applied, old, patchMeta(written.GroupVersionKind())), written, old)
	if err != nil || reflect.DeepEqual(merged, request.Object.Object) {
		return nil
	}
	return &unstructured.Unstructured{Object: merged}
}

// filledByServer are the kinds to whose spec the cluster adds what no update may take away.
var filledByServer = []schema.GroupKind{kinds.Pod, kinds.Job, kinds.VolumeClaim, kinds.Volume, kinds.Node}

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

// merge applies a file in the way in which the stored object was applied.
func (v *View) merge(written, old *unstructured.Unstructured) (map[string]any, error) {
	earlier, err := recordOf(old.Object)
	if err != nil {
		return nil, fmt.Errorf("its record of the last apply is damaged: %w", err)
	}
	current := old.Object
	for _, field := range []string{lastApplied, AppliedField, managedFields} {
		current = fieldpath.With(current, field, nil)
	}
	if len(fieldpath.Map(current, "metadata.annotations")) == 0 {
		current = fieldpath.With(current, "metadata.annotations", nil)
	}
	if applier, found := earlier.applier(written.Object); found {
		return v.applyOnServer(written, current, earlier.Managers, applier)
	}
	return threeWayMerge(earlier.Client, written, current)
}

func threeWayMerge(applied map[string]any, written *unstructured.Unstructured, old map[string]any) (map[string]any, error) {
	original, originalErr := json.Marshal(applied)
	modified, modifiedErr := json.Marshal(written.Object)
	current, currentErr := json.Marshal(old)
	err := errors.Join(originalErr, modifiedErr, currentErr)
	if err != nil {
		return nil, err
	}
	if applied == nil {
		original = nil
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
