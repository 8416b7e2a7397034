package manifest

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func addSeeds(f *testing.F) {
	for _, remarks := range []map[string]remark{refusals, surprises} {
		for _, seed := range remarks {
			if len(seed.text) < 1000 {
				f.Add(seed.text)
			}
		}
	}
	for _, seeds := range []map[string]string{spellings(), secrets} {
		for _, seed := range seeds {
			f.Add(seed)
		}
	}
}

func checkError(t *testing.T, err *Error, text string) {
	if err.Source.Line < 1 || err.Source.Line > lineBound(text) || err.Message == "" || strings.ContainsAny(err.Error()+err.Quote, "\r\n") {
		t.Errorf("malformed error %#v", err)
	}
}

func lineBound(text string) int { return strings.Count(text, "\n") + strings.Count(text, "\r") + 2 }

func FuzzRead(f *testing.F) {
	addSeeds(f)
	f.Fuzz(func(t *testing.T, text string) {
		objects, errs := Read("f", strings.NewReader(text))
		clean := len(errs) == 0
		for _, err := range errs {
			checkError(t, err, text)
		}
		for _, o := range objects {
			clean = clean && len(o.Warnings) == 0 && len(o.GetAnnotations()) == 0
			for _, field := range []string{"", "metadata.labels.a.b", "spec.containers[main].image", "data[0]"} {
				if line := o.Line(field); line < 1 || line > lineBound(text) || strings.ContainsAny(o.Quote(line), "\r\n") {
					t.Errorf("%s is at line %d: %q", field, line, o.Quote(line))
				}
			}
		}
		if !clean {
			return
		}
		if want, err := asKubectl(text); err == nil {
			if diff := cmp.Diff(want, contents(objects)); diff != "" {
				t.Errorf("objects (-kubectl +got):\n%s", diff)
			}
		}
	})
}

func FuzzScan(f *testing.F) {
	addSeeds(f)
	f.Fuzz(func(t *testing.T, text string) {
		var got, want []string
		_, err := Scan("f", strings.NewReader(text), func(item Item) {
			if got = append(got, item.APIVersion, item.Kind); !json.Valid(item.JSON) {
				t.Errorf("invalid JSON %q", item.JSON)
			}
		})
		if fault, ok := errors.AsType[*Error](err); ok {
			checkError(t, fault, text)
			return
		}
		objects, errs := Read("f", strings.NewReader(text))
		for _, o := range objects {
			want = append(want, o.GetAPIVersion(), o.GetKind())
		}
		if len(errs) == 0 && !cmp.Equal(want, got) {
			t.Errorf("Scan found %q, and Read %q", got, want)
		}
	})
}

func BenchmarkRead(b *testing.B) {
	text := strings.Repeat(spellings()["clean"]+"---\n", 300)
	b.SetBytes(int64(len(text)))
	b.ReportAllocs()
	for b.Loop() {
		readAllOf(b, text)
	}
}

func BenchmarkScan(b *testing.B) {
	items := strings.Repeat(strings.ReplaceAll(spellings()["JSON stream"], "\n", ",")+",", 3000)
	text := `{"apiVersion": "v1", "items": [` + items + podJSON + `], "kind": "List"}`
	b.SetBytes(int64(len(text)))
	b.ReportAllocs()
	for b.Loop() {
		if _, err := Scan("f", strings.NewReader(text), func(Item) {}); err != nil {
			b.Fatal(err)
		}
	}
}
