package manifest

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
)

// stringMaps are the maps in metadata whose values kubectl's client wants as strings.
var stringMaps = []struct{ key, entry string }{{"labels", "label"}, {"annotations", "annotation"}}

func isBlank(value any) bool { return value == nil || value == "" }

func describe(value any) string {
	switch value.(type) {
	case nil:
		return "empty"
	case bool:
		return "a boolean"
	case string:
		return "text"
	case []any:
		return "a list"
	case map[string]any:
		return "a map"
	}
	return "a number"
}

func (o *Object) errorAt(field, message, fix string) *Error {
	line := o.Line(field)
	return &Error{Source: Source{o.Source.File, line}, Message: message, Fix: fix, Quote: o.Quote(line)}
}

func (o *Object) warn(field, message, fix string) {
	o.Warnings = append(o.Warnings, Warning{Field: field, Line: o.Line(field), Message: message, Fix: fix})
}

func (o *Object) notAnObject(value any, isItem bool) *Error {
	what, fix := "the document is ", "start it with apiVersion and kind, or remove it"
	if isItem {
		what = "an item of the List is "
	} else if _, isArray := value.([]any); isArray {
		fix = "put --- between the objects, or make them the items of a v1 List"
	}
	return o.foreign(what+describe(value)+", not a Kubernetes object", fix)
}

// foreign is an error about a document that is no object. It has no quote: such a file often starts with a credential.
func (o *Object) foreign(message, fix string) *Error {
	return &Error{Source: o.Source, Message: message, Fix: fix}
}

// faults returns the reasons for which kubectl's client refuses the object.
func (o *Object) faults() []*Error {
	if err := o.typeFault(); err != nil {
		return []*Error{err}
	}
	metadata, ok := o.Object["metadata"].(map[string]any)
	if !ok && o.Object["metadata"] != nil {
		return []*Error{o.notAMap("metadata", o.Object["metadata"])}
	}
	var faults []*Error
	for _, key := range []string{"name", "generateName", "namespace"} {
		if value := metadata[key]; !isText(value) {
			faults = append(faults, o.notAString("metadata."+key, value, "metadata."+key, "it must be a string"))
		}
	}
	for _, m := range stringMaps {
		values, ok := metadata[m.key].(map[string]any)
		if !ok && metadata[m.key] != nil {
			faults = append(faults, o.notAMap("metadata."+m.key, metadata[m.key]))
		}
		for _, key := range keysWhere(values, func(value any) bool { return !isText(value) }) {
			faults = append(faults, o.notAString(fieldpath.Key("metadata."+m.key, key), values[key],
				m.entry+" "+printable(key), m.entry+" values must be strings"))
		}
	}
	slices.SortStableFunc(faults, func(a, b *Error) int { return cmp.Compare(a.Source.Line, b.Source.Line) })
	return faults
}

func isText(value any) bool {
	_, ok := value.(string)
	return ok || value == nil
}

// keysWhere returns, in order, the first keys whose values match.
func keysWhere(values map[string]any, matches func(any) bool) (keys []string) {
	for key, value := range values {
		if matches(value) {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys[:min(len(keys), maxRemarks)]
}

func (o *Object) notAMap(field string, value any) *Error {
	return o.errorAt(field, fmt.Sprintf("%s is %s, but it must be a map", field, describe(value)),
		`write each entry as "key: value" on an indented line, with a space after the colon and no dash`)
}

func (o *Object) notAString(field string, value any, subject, rule string) *Error {
	fix := "put the value in quotes"
	if _, node := o.locate(field); node != nil && node.Value != "" && !o.isSensitive() {
		fix = fmt.Sprintf("quote it: %q", shorten([]byte(node.Value)))
	}
	return o.errorAt(field, fmt.Sprintf("%s is %s, but %s", subject, describe(value), rule), fix)
}

func (o *Object) typeFault() *Error {
	var missing []string
	for _, key := range []string{"apiVersion", "kind"} {
		if value := o.Object[key]; !isText(value) {
			return o.errorAt(key, fmt.Sprintf("%s is %s, but it must be a string", key, describe(value)), "write it as in apiVersion: v1 and kind: Pod")
		} else if isBlank(value) {
			missing = append(missing, key)
		}
	}
	if len(missing) > 0 {
		return o.missingType(missing)
	}
	if _, err := schema.ParseGroupVersion(o.GetAPIVersion()); err != nil {
		return o.errorAt("apiVersion", "apiVersion has more than one slash", "write it as GROUP/VERSION, as in apps/v1")
	}
	return nil
}

func (o *Object) missingType(missing []string) *Error {
	for _, key := range slices.Sorted(maps.Keys(o.Object)) {
		for _, want := range missing {
			if key != want && strings.EqualFold(strings.Trim(key, byteOrderMark+"\u00a0\u200b "), want) {
				return o.errorAt(fieldpath.Key("", key), fmt.Sprintf("the object has no %s: %+q is a different key", want, key), "spell it "+want)
			}
		}
	}
	_, hasMetadata := o.Object["metadata"]
	switch {
	case o.Object["Pulled"] != nil:
		return o.errorAt("Pulled", "this is a progress message from Helm, not a Kubernetes object", "remove the Pulled: and Digest: lines, or run helm pull first and render the local chart")
	case len(missing) == 2 && !hasMetadata && o.item == 0 && o.document.list == nil:
		return o.foreign("the document has no apiVersion and no kind, so it is not a Kubernetes object",
			"if it is a values or configuration file, leave it out; otherwise add apiVersion and kind, or remove a stray --- above it")
	}
	message, fix := "the object has no "+strings.Join(missing, " and no "), "add "+strings.Join(missing, " and ")+" beside metadata"
	if !hasMetadata {
		return o.foreign(message, fix)
	}
	return o.errorAt(missing[0], message, fix)
}

func (o *Object) nestedList() *Error {
	return o.errorAt("items", "a List cannot be an item of another List", "move its items into the outer List")
}

// listFault refuses what is neither a proper List nor a single object.
func (o *Object) listFault() *Error {
	items, hasItems := o.Object["items"]
	kind := o.GetKind()
	if _, isArray := items.([]any); isArray {
		return o.nestedList()
	}
	switch {
	case hasItems && !isListKind(kind):
		return o.errorAt("items", "kubectl takes an object with a top-level items key for a List, but items is "+describe(items), "remove items, or move it under spec")
	case hasItems:
		return o.errorAt("items", "items is "+describe(items)+", but it must be a list", "list the objects under items, or write items: []")
	case kind == "List" || isListKind(kind) && o.Object["spec"] == nil && o.GetName() == "" && o.GetGenerateName() == "":
		return o.errorAt("kind", "the List has no items", "list the objects under items, or write items: []")
	}
	return nil
}

// settleNulls treats labels and annotations without a value as kubectl apply does.
func (o *Object) settleNulls() {
	metadata, _ := o.Object["metadata"].(map[string]any)
	labels, _ := metadata["labels"].(map[string]any)
	for _, key := range keysWhere(labels, func(value any) bool { return value == nil }) {
		o.warn(fieldpath.Key("metadata.labels", key),
			fmt.Sprintf("label %s has no value: kubectl apply drops it, and kubectl create makes it empty", printable(key)), `give it a value, or write ""`)
	}
	maps.DeleteFunc(labels, func(_ string, value any) bool { return value == nil })
	annotations, _ := metadata["annotations"].(map[string]any)
	for key, value := range annotations {
		if value == nil {
			annotations[key] = ""
		}
	}
}

var placeholder = regexp.MustCompile(`\{\{.*\}\}|\$\{.+\}`)

func hasPlaceholder(value any) bool {
	text, _ := value.(string)
	return strings.Contains(text, "{") && placeholder.MatchString(text)
}

// warnOfPlaceholders looks only at fields in which {{ }} and ${ } cannot be meant literally.
func (o *Object) warnOfPlaceholders() {
	metadata, _ := o.Object["metadata"].(map[string]any)
	var fields []string
	for _, key := range []string{"name", "generateName", "namespace"} {
		if hasPlaceholder(metadata[key]) {
			fields = append(fields, "metadata."+key)
		}
	}
	labels, _ := metadata["labels"].(map[string]any)
	for _, key := range keysWhere(labels, hasPlaceholder) {
		fields = append(fields, fieldpath.Key("metadata.labels", key))
	}
	if text := o.document.text; o.item > 0 || bytes.Contains(text, []byte("{{")) || bytes.Contains(text, []byte("${")) {
		fields = append(fields, unrenderedImages(o.Object["spec"], []string{"spec"})...)
	}
	slices.Sort(fields)
	for _, field := range fields[:min(len(fields), maxRemarks)] {
		o.warn(field, printable(field)+" has a placeholder that was not filled in, and is submitted as it stands",
			"render the file first, with helm template or envsubst")
		o.Warnings[len(o.Warnings)-1].ofPlaceholder = true
	}
}

func unrenderedImages(value any, steps []string) (fields []string) {
	switch value := value.(type) {
	case map[string]any:
		if n := len(steps); n > 2 && (steps[n-2] == "containers" || steps[n-2] == "initContainers") && hasPlaceholder(value["image"]) {
			return []string{pathOf(steps) + ".image"}
		}
		for key, field := range value {
			fields = append(fields, unrenderedImages(field, append(steps, keyStep(steps, key)))...)
		}
	case []any:
		for i, item := range value {
			fields = append(fields, unrenderedImages(item, append(steps, fieldpath.Index("", i)))...)
		}
	}
	return fields
}
