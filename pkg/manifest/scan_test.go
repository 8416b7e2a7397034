package manifest

import (
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
)

// scanned returns the objects that Scan finds, having held each item's name to its JSON.
func scanned(t testing.TB, text string) (objects []fields) {
	t.Helper()
	_, err := Scan("f", strings.NewReader(text), func(item Item) {
		var object fields
		if err := kjson.Unmarshal(item.JSON, &object); err != nil {
			t.Fatal(err)
		}
		if item.Name != fieldpath.String(object, "metadata.name") || item.Namespace != fieldpath.String(object, "metadata.namespace") {
			t.Errorf("%s/%s is not the name in %s", item.Namespace, item.Name, item.JSON)
		}
		object["apiVersion"], object["kind"] = item.APIVersion, item.Kind
		objects = append(objects, object)
	})
	if err != nil {
		t.Fatal(err)
	}
	return objects
}

func TestScanHeader(t *testing.T) {
	want := fields{"apiVersion": "v1", "kind": "List", "size": int64(1)}
	for text, want := range map[string]fields{
		`{"apiVersion": "v1", "items": [` + podJSON + `], "kind": "List", "size": 1}`: want,
		`{"apiVersion": "v1", "items": [], "kind": "List", "size": 1}`:                want,
		pod + "---\n" + listHead + "  []\nsize: 1\n---\n" + listHead + "  []\n":       want,
		podJSON: nil,
	} {
		if got, err := Scan("f", strings.NewReader(text), func(Item) {}); err != nil || !cmp.Equal(want, got) {
			t.Errorf("%s: header %v and error %v, want %v", text, got, err, want)
		}
	}
}

func TestScanFailsAsAWhole(t *testing.T) {
	const head = `{"apiVersion": "v1", "kind": "List", "items": [` + podJSON
	for name, want := range map[string]remark{
		"no document":    {"# nothing\n", 1, "no object"},
		"cut short":      {head + ",\n" + podJSON, 2, "ends before"},
		"item, no kind":  {head + ",\n{}]}", 2, "no kind"},
		"number as name": {head + ",\n" + strings.Replace(podJSON, `"a"`, "1", 1) + "]}", 2, "metadata.name"},
		"items twice":    {head + "],\n\"items\": []}", 2, "duplicate"},
		"later YAML":     {pod + "---\na: [\n", 6, "YAML"},
		"joined files":   surprises["joined files"],
		"after dots":     surprises["after dots"],
	} {
		t.Run(name, func(t *testing.T) {
			_, err := Scan("f", strings.NewReader(want.text), func(Item) { t.Error("visited an item") })
			fault, ok := errors.AsType[*Error](err)
			if !ok {
				t.Fatalf("got %v, want an *Error", err)
			}
			want.check(t, fault.Source.Line, fault.Message, fault.Fix)
		})
	}
}

func TestScanReplacesBytesThatAreNotUTF8(t *testing.T) {
	var got Item
	if _, err := Scan("f", strings.NewReader(strings.Replace(podJSON, `"a"`, "\"a\xff\"", 1)), func(item Item) { got = item }); err != nil {
		t.Fatal(err)
	}
	if want := "a\ufffd"; got.Name != want || !strings.Contains(string(got.JSON), want) {
		t.Errorf("name %q in %q, want %q", got.Name, got.JSON, want)
	}
}
