// Package fieldpath addresses a value inside a decoded object by the path that
// Kubernetes prints in its errors, such as spec.containers[0].name or
// metadata.labels[example.com/team].
package fieldpath

import (
	"maps"
	"slices"
	"strconv"
	"strings"
)

// Split returns the steps of a path. What stands in brackets is one step, dots and all.
func Split(path string) []string {
	steps := make([]string, 0, 8)
	for path != "" {
		var step string
		step, path = cut(path)
		steps = append(steps, step)
	}
	return steps
}

// cut takes the first step off a path that is not empty.
func cut(path string) (step, rest string) {
	if path[0] == '[' {
		step, rest, _ = strings.Cut(path[1:], "]")
	} else {
		end := 0
		for end < len(path) && path[end] != '.' && path[end] != '[' {
			end++
		}
		step, rest = path[:end], path[end:]
	}
	return step, strings.TrimPrefix(rest, ".")
}

// Child returns the path of a field below path. Either may be empty.
func Child(path, field string) string {
	if path == "" || field == "" || field[0] == '[' {
		return path + field
	}
	return path + "." + field
}

// Key returns the path of a map entry.
func Key(path, key string) string { return path + "[" + key + "]" }

// Step returns the path of a field or a map entry, in brackets only if the key needs them.
func Step(path, key string) string {
	if key == "" || strings.ContainsAny(key, "./[") {
		return Key(path, key)
	}
	return Child(path, key)
}

// Index returns the path of a list item.
func Index(path string, i int) string { return Key(path, strconv.Itoa(i)) }

// Within reports whether path is parent or lies below it, and returns the rest.
func Within(path, parent string) (rest string, ok bool) {
	rest, ok = strings.CutPrefix(path, parent)
	if !ok || (parent != "" && rest != "" && rest[0] != '.' && rest[0] != '[') {
		return "", false
	}
	return strings.TrimPrefix(rest, "."), true
}

// Get returns the value at path, or nil. A list step is an index or the name of an item.
func Get(value any, path string) any {
	for path != "" {
		var step string
		step, path = cut(path)
		switch container := value.(type) {
		case map[string]any:
			value = container[step]
		case []any:
			i := position(container, step)
			if i < 0 {
				return nil
			}
			value = container[i]
		default:
			return nil
		}
	}
	return value
}

// String returns the string at path, or "".
func String(value any, path string) string { return typed[string](value, path) }

// Bool reports whether the value at path is true.
func Bool(value any, path string) bool { return typed[bool](value, path) }

// Map returns the map at path, or nil.
func Map(value any, path string) map[string]any { return typed[map[string]any](value, path) }

// List returns the list at path, or nil.
func List(value any, path string) []any { return typed[[]any](value, path) }

// Int returns the integer at path, and whether there is one.
func Int(value any, path string) (int64, bool) {
	n, ok := Get(value, path).(int64)
	return n, ok
}

// IntOr returns the integer at path, or fallback.
func IntOr(value any, path string, fallback int64) int64 {
	if n, ok := Int(value, path); ok {
		return n
	}
	return fallback
}

// Strings returns the string entries of the map at path, such as labels.
func Strings(value any, path string) map[string]string {
	entries := Map(value, path)
	if len(entries) == 0 {
		return nil
	}
	texts := make(map[string]string, len(entries))
	for key, entry := range entries {
		if text, ok := entry.(string); ok {
			texts[key] = text
		}
	}
	return texts
}

func typed[T any](value any, path string) T {
	found, _ := Get(value, path).(T)
	return found
}

// With returns object with value at path; a nil value removes the field or list item.
// Only the maps and lists along the path are copied, and object stays as it is.
// An index one past the end of a list appends.
func With(object map[string]any, path string, value any) map[string]any {
	changed, _ := with(object, path, value).(map[string]any)
	return changed
}

func with(container any, path string, value any) any {
	if path == "" {
		return value
	}
	step, rest := cut(path)
	removes := value == nil && rest == ""
	if list, ok := container.([]any); ok {
		i := position(list, step)
		switch {
		case i < 0 && value != nil && step == strconv.Itoa(len(list)):
			return append(slices.Clip(list), with(nil, rest, value))
		case i < 0:
			return list
		case removes:
			return slices.Delete(slices.Clone(list), i, i+1)
		}
		list = slices.Clone(list)
		list[i] = with(list[i], rest, value)
		return list
	}
	fields, _ := container.(map[string]any)
	if _, present := fields[step]; value == nil && !present {
		return container
	}
	copied := make(map[string]any, len(fields)+1)
	maps.Copy(copied, fields)
	if removes {
		delete(copied, step)
	} else {
		copied[step] = with(fields[step], rest, value)
	}
	return copied
}

func position(list []any, step string) int {
	if i, err := strconv.Atoi(step); err == nil && i >= 0 && i < len(list) {
		return i
	}
	return slices.IndexFunc(list, func(item any) bool {
		fields, _ := item.(map[string]any)
		name, named := fields["name"].(string)
		return named && name == step
	})
}

// Below reports whether path is at or below what pattern selects, and returns the rest of it.
// In a pattern, * is every item or entry, and prefix* every key with that prefix.
func Below(pattern, path string) (rest string, ok bool) {
	for pattern != "" {
		if path == "" {
			return "", false
		}
		var wanted, step string
		wanted, pattern = cut(pattern)
		step, path = cut(path)
		prefix, wildcard := strings.CutSuffix(wanted, "*")
		if step != wanted && (!wildcard || !strings.HasPrefix(step, prefix)) {
			return "", false
		}
	}
	return path, true
}

// Covers reports whether what pattern selects includes all of path.
func Covers(pattern, path string) bool {
	_, below := Below(pattern, path)
	return below
}
