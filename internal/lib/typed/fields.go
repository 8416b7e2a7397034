// Package typed decodes objects into their Go types, in a fraction of the time that Kubernetes' own decoders take.
// It handles what is well-formed, and leaves the last word on anything else to those.
package typed

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/runtime"
)

// FromFields is runtime.DefaultUnstructuredConverter.FromUnstructured, for a pointer to a zero value.
// That visits every field of a type, and this only those that are set.
func FromFields(fields map[string]any, into any) error {
	target := reflect.ValueOf(into).Elem()
	if fillerOf(target.Type())()(fields, target) {
		return nil
	}
	target.SetZero()
	return runtime.DefaultUnstructuredConverter.FromUnstructured(fields, into)
}

// filler sets a zero value, and reports whether it could.
type filler func(value any, target reflect.Value) bool

// lazyFiller is made on first use. Types can contain themselves, and most are never met.
type lazyFiller func() filler

var fillers sync.Map

func fillerOf(t reflect.Type) lazyFiller {
	known, found := fillers.Load(t)
	if !found {
		known, _ = fillers.LoadOrStore(t, lazyFiller(sync.OnceValue(func() filler { return newFiller(t) })))
	}
	return known.(lazyFiller)
}

func newFiller(t reflect.Type) filler {
	switch kind := t.Kind(); {
	case kind == reflect.String:
		return scalar(reflect.Value.SetString)
	case kind == reflect.Bool:
		return scalar(reflect.Value.SetBool)
	case kind == reflect.Int32 || kind == reflect.Int64:
		return scalar(reflect.Value.SetInt)
	case kind == reflect.Struct && reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]()):
		return fillUnmarshaler
	case reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]()):
	case kind == reflect.Pointer:
		return pointerFiller(t)
	case kind == reflect.Slice:
		return sliceFiller(t)
	case kind == reflect.Map && t.Key().Kind() == reflect.String:
		return mapFiller(t)
	case kind == reflect.Struct:
		return structFiller(t)
	}
	return giveUp
}

func giveUp(any, reflect.Value) bool { return false }

func scalar[T any](set func(reflect.Value, T)) filler {
	return func(value any, target reflect.Value) bool {
		plain, ok := value.(T)
		set(target, plain)
		return ok
	}
}

func fillUnmarshaler(value any, target reflect.Value) bool {
	text, err := json.Marshal(value)
	return err == nil && target.Addr().Interface().(json.Unmarshaler).UnmarshalJSON(text) == nil
}

func pointerFiller(t reflect.Type) filler {
	element := fillerOf(t.Elem())
	return func(value any, target reflect.Value) bool {
		target.Set(reflect.New(t.Elem()))
		return element()(value, target.Elem())
	}
}

func sliceFiller(t reflect.Type) filler {
	element := fillerOf(t.Elem())
	return func(value any, target reflect.Value) bool {
		items, ok := value.([]any)
		if items != nil {
			target.Set(reflect.MakeSlice(t, len(items), len(items)))
		}
		for i, item := range items {
			if item != nil && !element()(item, target.Index(i)) {
				return false
			}
		}
		return ok
	}
}

func mapFiller(t reflect.Type) filler {
	element := fillerOf(t.Elem())
	return func(value any, target reflect.Value) bool {
		entries, ok := value.(map[string]any)
		if entries == nil {
			return ok
		}
		target.Set(reflect.MakeMapWithSize(t, len(entries)))
		key, made := reflect.New(t.Key()).Elem(), reflect.New(t.Elem()).Elem()
		for name, entry := range entries {
			made.SetZero()
			if entry != nil && !element()(entry, made) {
				return false
			}
			key.SetString(name)
			target.SetMapIndex(key, made)
		}
		return true
	}
}

type member struct {
	index []int
	fill  lazyFiller
}

func structFiller(t reflect.Type) filler {
	members := map[string]member{}
	if !addMembers(members, t, nil) {
		return giveUp
	}
	return func(value any, target reflect.Value) bool {
		entries, ok := value.(map[string]any)
		for name, entry := range entries {
			field, known := members[name]
			if known && entry != nil && !field.fill()(entry, target.FieldByIndex(field.index)) {
				return false
			}
		}
		return ok
	}
}

// addMembers reports whether each field has a name of its own in JSON, or is an embedded struct of such fields.
func addMembers(members map[string]member, t reflect.Type, above []int) bool {
	for field := range t.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		index := slices.Concat(above, field.Index)
		_, taken := members[name]
		switch {
		case taken || !field.IsExported():
			return false
		case name != "":
			members[name] = member{index, fillerOf(field.Type)}
		case !field.Anonymous || field.Type.Kind() != reflect.Struct || !addMembers(members, field.Type, index):
			return false
		}
	}
	return true
}
