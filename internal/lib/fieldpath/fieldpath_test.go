package fieldpath

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

func sample() map[string]any {
	return map[string]any{
		"labels": map[string]any{"a.b/c": "x"},
		"items":  []any{map[string]any{"name": "first", "size": int64(1)}, map[string]any{"name": "a.b"}},
	}
}

func TestGet(t *testing.T) {
	for path, want := range map[string]any{
		"labels[a.b/c]": "x", "items[0].size": int64(1), "items[first].size": int64(1), "items[a.b].name": "a.b",
		"items[2]": nil, "labels[a.b/c].deeper": nil, "absent.too": nil,
	} {
		if got := Get(sample(), path); got != want {
			t.Errorf("Get(%s) = %v, want %v", path, got, want)
		}
	}
}

func TestWithLeavesTheOriginalAlone(t *testing.T) {
	for _, tc := range []struct {
		path  string
		value any
		at    string
		want  any
	}{
		{"new.deep", "v", "new", map[string]any{"deep": "v"}},
		{"items[2]", "v", "items[2]", "v"},
		{"items[0].size", nil, "items[0]", map[string]any{"name": "first"}},
		{"items[0]", nil, "items", []any{map[string]any{"name": "a.b"}}},
		{"absent.deep", nil, "", sample()},
	} {
		original := sample()
		if diff := cmp.Diff(tc.want, Get(With(original, tc.path, tc.value), tc.at)); diff != "" {
			t.Errorf("With(%s) (-want +got):\n%s", tc.path, diff)
		}
		if diff := cmp.Diff(sample(), original); diff != "" {
			t.Errorf("With(%s) changed its input:\n%s", tc.path, diff)
		}
	}
}

func TestWithin(t *testing.T) {
	if rest, ok := Within("spec.containers[0]", "spec"); !ok || rest != "containers[0]" {
		t.Errorf("got %q, %v", rest, ok)
	}
	if _, ok := Within("specs.x", "spec"); ok {
		t.Error("specs is not below spec")
	}
}
