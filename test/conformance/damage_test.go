package conformance

import (
	"bytes"
	"hash/fnv"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/ruletest"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/explain"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/manifest"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// place is one value in an object, with the means to overwrite it.
type place struct {
	field string
	value any
	set   func(any)
}

func places(value any, path string) (all []place) {
	add := func(field string, child any, set func(any)) {
		all = append(append(all, place{field, child, set}), places(child, field)...)
	}
	switch container := value.(type) {
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(container)) {
			add(path+"."+key, container[key], func(v any) { container[key] = v })
		}
	case []any:
		for i := range container {
			add(strings.NewReplacer("[", ".", "]", "").Replace(fieldpath.Index(path, i)), container[i], func(v any) { container[i] = v })
		}
	}
	return all
}

// damage overwrites one value under spec with one of another type. A scalar always becomes a list or a map.
func damage(random *rand.Rand, object map[string]any) (damaged map[string]any, field string) {
	damaged = runtime.DeepCopyJSON(object)
	all := places(damaged["spec"], "spec")
	if len(all) == 0 {
		return damaged, ""
	}
	target := all[random.IntN(len(all))]
	wrong := []any{[]any{"x"}, map[string]any{"x": "x"}}
	switch target.value.(type) {
	case map[string]any:
		wrong = []any{nil, "x", int64(7), []any{"x"}}
	case []any:
		wrong = []any{nil, true, map[string]any{"x": "x"}}
	}
	target.set(wrong[random.IntN(len(wrong))])
	return damaged, target.field
}

func seeded(name string) *rand.Rand {
	hash := fnv.New64()
	_, _ = hash.Write([]byte(name))
	return rand.New(rand.NewPCG(hash.Sum64(), 3))
}

// TestDamageIsNamed takes a field to matter if the kind is built in, or if some rule declares that it reads the field.
func TestDamageIsNamed(t *testing.T) {
	named := 0
	eachCase(t, func(t *testing.T, c recordedCase) {
		random, snapshot := seeded(c.Name), c.snapshot(t)
		for range 4 {
			damaged, field := damage(random, c.Object)
			result := c.evaluate(t, damaged, snapshot)
			for _, fault := range ruletest.Faults(result) {
				t.Errorf("%s damaged: %s", field, fault)
			}
			if names(result, field) {
				named++
			} else if field != "" && c.Expect.Verdict == rules.Admitted && matters(t, c.Object, field) {
				t.Errorf("the damage to %s passes in silence: %s", field, result.Summary)
			}
		}
	})
	if named < 1000 {
		t.Errorf("only %d damaged fields were named", named)
	}
}

func names(root *rules.Result, field string) bool {
	for result := range root.All() {
		for _, decision := range result.Decisions {
			reported := dotted(decision.Field)
			if decision.Field != "" && (strings.HasPrefix(field+".", reported) || strings.HasPrefix(reported, field+".") || strings.HasSuffix(field+".", strings.TrimPrefix(reported, "spec"))) {
				return true
			}
		}
	}
	return false
}

func matters(t *testing.T, object map[string]any, field string) bool {
	if !strings.Contains(fieldpath.String(object, "apiVersion"), ".") {
		return true
	}
	for _, kept := range trimmedItems(t, recordedCase{Context: []map[string]any{object}}) {
		if slices.ContainsFunc(places(kept["spec"], "spec"), func(p place) bool { return p.field == field }) {
			return true
		}
	}
	return false
}

func TestAnUnmodelledVersionIsNamed(t *testing.T) {
	eachCase(t, func(t *testing.T, c recordedCase) {
		group, _, grouped := strings.Cut(fieldpath.String(c.Object, "apiVersion"), "/")
		version := map[bool]string{true: group + "/v99", false: "v99"}[grouped]
		if result := c.evaluate(t, fieldpath.With(c.Object, "apiVersion", version), c.snapshot(t)); result.Verdict == rules.Admitted ||
			(c.Expect.Verdict == rules.Admitted && !names(result, "apiVersion")) {
			t.Errorf("%s passes: %s", version, result.Summary)
		}
	})
}

func TestDamagedSurroundingsBreakNoRule(t *testing.T) {
	eachCase(t, func(t *testing.T, c recordedCase) {
		random := seeded(c.Name)
		for i := range c.Context {
			c.Context[i], _ = damage(random, c.Context[i])
		}
		if c.Old != nil {
			c.Old, _ = damage(random, c.Old)
		}
		for _, fault := range ruletest.Faults(c.evaluate(t, c.Object, c.snapshot(t))) {
			t.Error(fault)
		}
	})
}

// FuzzEngine reads any text as the inputs, and explains each of them as an input and as a stored object.
func FuzzEngine(f *testing.F) {
	for i, c := range recordedCases(f) {
		if i%20 != 0 {
			continue
		}
		seed, err := json.Marshal(map[string]any{"apiVersion": "v1", "kind": "List", "items": append(c.Context, c.Object)})
		if err != nil {
			f.Fatal(err)
		}
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		inputs, _ := manifest.Read("fuzz.json", bytes.NewReader(text))
		engine, err := explain.New(explain.Options{}, inputs...)
		if err != nil {
			t.Fatal(err)
		}
		results := slices.Collect(engine.Results())
		for _, input := range inputs {
			results = append(results, engine.Explain(input.Unstructured))
		}
		for _, result := range results {
			for _, fault := range ruletest.Faults(result) {
				t.Error(fault)
			}
		}
	})
}
