package manifest

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// A converter gives a parsed value the types that kubectl's detour through JSON would,
// and measures it on the way.
type converter struct {
	fromYAML bool
	size     int // A lower bound on the bytes of compact JSON.

	tooDeep, notFinite, badKey, retypedKey bool
}

// convert returns the value of one object, and whether a key in it was not a string.
func (d *document) convert(value any, line int) (converted any, retypedKey bool, err *Error) {
	c := converter{fromYAML: d.outline == nil}
	converted = c.value(value, 0)
	switch {
	case c.tooDeep:
		err = d.tooDeep(line)
	case c.size > maxObject:
		err = d.tooLarge(line, maxObject)
	case c.notFinite:
		err = d.errorAt(d.lineOf(func(node *yaml.Node) bool {
			number, _ := typed(node).(float64)
			return !isFinite(number)
		}), "infinity and not-a-number cannot be sent to a cluster", "quote the value, if it is meant as text")
	case c.badKey:
		err = d.errorAt(d.lineOf(func(node *yaml.Node) bool {
			_, huge := typed(node).(uint64)
			return huge || (node.Tag == "!!null" && node.Value != "")
		}), "a key is null or a huge number, but keys must be strings", "put the key in quotes")
	}
	return converted, c.retypedKey, err
}

func (c *converter) value(value any, depth int) any {
	c.size++
	if c.tooDeep = c.tooDeep || depth > maxDepth; c.tooDeep || c.size > maxObject {
		return nil
	}
	switch v := value.(type) {
	case string:
		return c.text(v, value)
	case map[any]any:
		return c.fields(v, depth)
	case map[string]any:
		fields := make(map[string]any, len(v))
		for key, field := range v {
			fields[c.key(key, key)] = c.value(field, depth+1)
		}
		return fields
	case []any:
		c.size += len(v)
		for i, item := range v {
			v[i] = c.value(item, depth+1)
		}
	case int:
		return int64(v)
	case uint64:
		return float64(v)
	case float64:
		c.notFinite = c.notFinite || !isFinite(v)
		if whole, err := strconv.ParseInt(strconv.FormatFloat(v, 'f', -1, 64), 10, 64); err == nil && c.fromYAML {
			return whole
		}
	}
	return value
}

func (c *converter) fields(parsed map[any]any, depth int) map[string]any {
	type entry struct{ key, value any }
	var retyped []entry
	fields := make(map[string]any, len(parsed))
	for key, value := range parsed {
		if text, ok := key.(string); ok {
			fields[c.key(text, key)] = c.value(value, depth+1)
		} else {
			retyped = append(retyped, entry{key, value})
		}
	}
	// 1, 1.0 and "1" are one key in JSON. kubectl keeps any of them; the order here is fixed.
	slices.SortFunc(retyped, func(a, b entry) int {
		return cmp.Compare(fmt.Sprintf("%T %[1]v", a.key), fmt.Sprintf("%T %[1]v", b.key))
	})
	for _, e := range retyped {
		text, ok := keyText(e.key)
		c.retypedKey, c.badKey = true, c.badKey || !ok
		if _, taken := fields[text]; !taken {
			fields[text] = c.value(e.value, depth+1)
		}
	}
	return fields
}

func (c *converter) key(text string, boxed any) string {
	key, _ := c.text(text, boxed).(string)
	return key
}

// text takes the string in both forms, so as not to allocate an interface for it again.
func (c *converter) text(text string, boxed any) any {
	c.size += len(text) + len(`""`)
	if !utf8.ValidString(text) { // From !!binary.
		return string([]rune(text))
	}
	return boxed
}

func isFinite(number float64) bool { return !math.IsInf(number, 0) && !math.IsNaN(number) }

var floatKeySpelling = strings.NewReplacer("+Inf", ".inf", "-Inf", "-.inf", "NaN", ".nan")

// keyText returns the JSON key that kubectl makes of a YAML key, if it makes one.
func keyText(key any) (string, bool) {
	switch key := key.(type) {
	case string, bool, int, int64:
		return fmt.Sprint(key), true
	case float64:
		return floatKeySpelling.Replace(strconv.FormatFloat(key, 'g', -1, 32)), true
	}
	return "", false
}
