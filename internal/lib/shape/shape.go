// Package shape compares a decoded value with a Go type and names each field that does not fit.
// The converters of apimachinery stop at the first such field and do not say which it is.
package shape

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/suggest"
)

// Problem is the way in which a field does not fit.
type Problem int

// The problems. The API server drops a Null, so that is no error in itself.
const (
	WrongType Problem = iota
	UnknownField
	Null
)

// Fault is one field that does not fit.
type Fault struct {
	Problem Problem
	Field   string
	Value   any
	// Want is the type that belongs there, as in "a string", or the known field that was probably meant.
	Want string
}

// Check returns the faults of value, which stands at path, against T, by field.
// A field of type any takes every value.
func Check[T any](value any, path string) []Fault {
	return CheckType(value, path, reflect.TypeFor[T]())
}

// CheckType is Check for a type that is known only at run time.
func CheckType(value any, path string, t reflect.Type) []Fault {
	faults := check(value, describeType(t))
	for i := range faults {
		faults[i].Field = fieldpath.Child(path, faults[i].Field)
	}
	slices.SortFunc(faults, func(a, b Fault) int { return strings.Compare(a.Field, b.Field) })
	return faults
}

// Describe names a value's type as a user would.
func Describe(value any) string {
	switch value.(type) {
	case nil:
		return "null"
	case bool:
		return "a boolean"
	case string:
		return "a string"
	case []any:
		return "a list"
	case map[string]any:
		return "a map"
	}
	return "a number"
}

// check builds paths on the way back up, so that a clean object costs no allocation.
func check(value any, info *typeInfo) []Fault {
	if value == nil {
		if info.container {
			return []Fault{{Problem: Null, Want: info.want}}
		}
		return nil
	}
	if !info.accepts(value) {
		return []Fault{{Problem: WrongType, Value: value, Want: info.want}}
	}
	switch {
	case !info.container:
		return nil
	case info.fields != nil:
		return checkFields(value.(map[string]any), info.fields)
	case is[[]any](value):
		return checkItems(value.([]any), info.element())
	}
	return checkEntries(value.(map[string]any), info.element())
}

func checkItems(items []any, info *typeInfo) (faults []Fault) {
	for i, item := range items {
		found := check(item, info)
		if item == nil && len(found) > 0 {
			found[0].Problem = WrongType
		}
		if len(found) > 0 {
			faults = append(faults, below(fieldpath.Index("", i), found)...)
		}
	}
	return faults
}

func checkEntries(entries map[string]any, info *typeInfo) (faults []Fault) {
	for key, entry := range entries {
		if found := check(entry, info); len(found) > 0 {
			faults = append(faults, below(fieldpath.Key("", key), found)...)
		}
	}
	return faults
}

func checkFields(values map[string]any, fields map[string]lazyInfo) (faults []Fault) {
	for name, value := range values {
		if info, known := fields[name]; known {
			faults = append(faults, below(name, check(value, info()))...)
			continue
		}
		fault := Fault{Problem: UnknownField, Field: name, Value: value}
		if strings.ContainsAny(name, ".[") {
			fault.Field = fieldpath.Key("", name)
		}
		if meant, near := suggest.Close(name, slices.Sorted(maps.Keys(fields))); near {
			fault.Want = meant
		}
		faults = append(faults, fault)
	}
	return faults
}

func below(step string, faults []Fault) []Fault {
	for i := range faults {
		faults[i].Field = fieldpath.Child(step, faults[i].Field)
	}
	return faults
}

type typeInfo struct {
	want      string
	accepts   func(any) bool
	container bool
	// A struct has fields, and a list or map an element.
	fields  map[string]lazyInfo
	element lazyInfo
}

// lazyInfo describes a type when it is first met. Types can contain themselves, and most are never met.
type lazyInfo func() *typeInfo

func lazily(t reflect.Type) lazyInfo {
	return sync.OnceValue(func() *typeInfo { return describeType(t) })
}

var typeInfos sync.Map

func describeType(t reflect.Type) *typeInfo {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if known, ok := typeInfos.Load(t); ok {
		return known.(*typeInfo)
	}
	info := newTypeInfo(t)
	typeInfos.Store(t, info)
	return info
}

func is[T any](value any) bool {
	_, ok := value.(T)
	return ok
}

func newTypeInfo(t reflect.Type) *typeInfo {
	switch kind := t.Kind(); {
	case t == reflect.TypeFor[resource.Quantity]():
		return &typeInfo{want: "a quantity such as 4, 500m or 16Gi", accepts: isQuantity}
	case reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]()), kind == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		return &typeInfo{want: selfDecodingName(t), accepts: func(value any) bool {
			encoded, err := json.Marshal(value)
			return err == nil && json.Unmarshal(encoded, reflect.New(t).Interface()) == nil
		}}
	case kind == reflect.String:
		return &typeInfo{want: "a string", accepts: is[string]}
	case kind == reflect.Bool:
		return &typeInfo{want: "a boolean", accepts: is[bool]}
	case kind == reflect.Int32:
		return &typeInfo{want: "a 32-bit integer", accepts: func(value any) bool {
			n, ok := value.(int64)
			return ok && n >= math.MinInt32 && n <= math.MaxInt32
		}}
	case kind == reflect.Int || kind == reflect.Int64:
		return &typeInfo{want: "an integer", accepts: is[int64]}
	case kind == reflect.Slice:
		return &typeInfo{want: "a list", accepts: is[[]any], container: true, element: lazily(t.Elem())}
	case kind == reflect.Map:
		return &typeInfo{want: "a map", accepts: is[map[string]any], container: true, element: lazily(t.Elem())}
	case kind == reflect.Struct:
		return &typeInfo{want: "a map", accepts: is[map[string]any], container: true, fields: jsonFields(t)}
	}
	return &typeInfo{accepts: func(any) bool { return true }}
}

// Quantity reads an amount that no rule has checked, and reports whether it is one.
func Quantity(value any) (resource.Quantity, bool) {
	if Check[resource.Quantity](value, "") != nil {
		return resource.Quantity{}, false
	}
	quantity, err := resource.ParseQuantity(fmt.Sprint(value))
	return quantity, err == nil
}

func isQuantity(value any) bool {
	text, isText := value.(string)
	if !isText {
		return is[int64](value) || is[float64](value)
	}
	// Parsing takes time in proportion to the exponent's value.
	if _, exponent, found := strings.Cut(strings.ToLower(text), "e"); found && len(exponent) > len("-999") {
		return false
	}
	_, err := resource.ParseQuantity(strings.TrimSpace(text))
	return err == nil
}

func selfDecodingName(t reflect.Type) string {
	switch t.Name() {
	case "Time", "MicroTime":
		return "an RFC 3339 time"
	case "IntOrString":
		return "an integer or a string"
	case "":
		return "base64 text"
	}
	return fmt.Sprintf("a valid %s", t.Name())
}

func jsonFields(t reflect.Type) map[string]lazyInfo {
	fields := map[string]lazyInfo{}
	for field := range t.Fields() {
		switch name, _, _ := strings.Cut(field.Tag.Get("json"), ","); {
		case name == "" && field.Anonymous:
			maps.Copy(fields, jsonFields(field.Type))
		case name != "" && name != "-":
			fields[name] = lazily(field.Type)
		}
	}
	return fields
}
