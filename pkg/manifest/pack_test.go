package manifest

import (
	"reflect"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

func TestPackingKeepsEveryValue(t *testing.T) {
	fields := map[string]any{
		"alike": []any{nil, false, true, int64(0), 0.0, "", []any{}, map[string]any{}, int64(-1), -1.5, "1", int64(1), []any{[]any{}}},
		"":      map[string]any{"a": nil, "": map[string]any{"metadata": "\x00"}},
		"large": strings.Repeat("x", 100_000),
	}
	got := pack(&Object{Unstructured: &unstructured.Unstructured{Object: fields}}).unpack()
	if diff := cmp.Diff(fields, got.Object); diff != "" {
		t.Errorf("fields (-packed +unpacked):\n%s", diff)
	}
}

func TestObjectsShareNothingThatIsChanged(t *testing.T) {
	const pod = "{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{name: main, image: '${IMAGE}'}]}}"
	objects, faults := Read("pods.yaml", strings.NewReader(pod+"\n---\n"+pod))
	if len(faults) > 0 {
		t.Fatal(faults[0])
	}
	before := objects[1].DeepCopy()
	objects[0].SetNamespace("ml")
	objects[0].FillIn(Found{})
	if len(objects[0].Found.Placeholders) != 1 || !reflect.DeepEqual(before, objects[1].Unstructured) {
		t.Errorf("the first has the placeholders %v, and the second has become %v", objects[0].Found.Placeholders, objects[1].Object)
	}
}
