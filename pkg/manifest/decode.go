package manifest

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// A reading takes one document from text to objects.
type reading[T any] struct {
	*document
	batch[T]
	keep    func(*Object) T
	suspect bool
	pending []Warning // About the document, in want of an object to carry them.
}

// decode returns what keep makes of each object in a document.
func decode[T any](d *document, keep func(*Object) T) batch[T] {
	if d.refusal != nil {
		return batch[T]{errors: []*Error{d.refusal}}
	}
	if header, items := d.cutItems(); header != nil {
		if all, ok := decodeItems(header, items, keep); ok {
			return all
		}
	}
	r := reading[T]{document: d, keep: keep}
	if value := r.parse(); value != nil || d.list != nil && len(r.errors) == 0 {
		r.read(value)
	}
	return r.finish()
}

// finish turns the warnings that found no object into errors.
func (r *reading[T]) finish() batch[T] {
	for _, warning := range r.pending {
		r.fail(r.errorAt(warning.Line, warning.Message, warning.Fix))
	}
	if r.remnant {
		r.errors = nil
	}
	return r.batch
}

func (r *reading[T]) fail(err *Error) { r.errors = append(r.errors, err) }

// lose records that a warning is about whole objects, which a snapshot cannot do without.
func (r *reading[T]) lose(warning Warning) {
	if r.loss == nil {
		r.loss = r.errorAt(warning.Line, warning.Message, warning.Fix)
	}
}

// parse returns the document's value as the parser gives it, or nil.
func (r *reading[T]) parse() any {
	if err := r.sizeFault(); err != nil && !r.mayBeList() {
		r.fail(err)
		return nil
	}
	pending := r.repairEncoding()
	parse := r.parseYAML
	if r.outline != nil {
		parse = r.parseJSON
	}
	result, err := parse()
	if err != nil {
		r.torn = result.torn
		r.fail(err)
		return nil
	}
	if result.value != nil {
		r.pending = pending
	}
	if result.trailing {
		warning := r.trailingWarning()
		r.pending, r.unreadFrom = append(r.pending, warning), warning.Line
		r.lose(warning)
	}
	r.suspect = result.suspect
	if r.list != nil && r.outline == nil {
		return r.onlyItem(result.value)
	}
	return result.value
}

// onlyItem unwraps an item that was cut out of a YAML List with its dash.
func (r *reading[T]) onlyItem(value any) any {
	if items, _ := value.([]any); len(items) == 1 {
		return items[0]
	}
	r.torn = true
	return nil
}

// repairEncoding replaces invalid bytes as kubectl does, and warns of the first outside a comment.
func (d *document) repairEncoding() (warnings []Warning) {
	if utf8.Valid(d.text) {
		return nil
	}
	for rest, number := d.text, d.line; len(rest) > 0 && warnings == nil; number++ {
		var line []byte
		line, rest = cutLine(rest)
		if content, _, _ := bytes.Cut(line, []byte(" # ")); !utf8.Valid(content) && !isBlankOrComment(line) {
			warnings = []Warning{{Line: number, Message: "the line has bytes that are not UTF-8, and kubectl replaces each with U+FFFD", Fix: "save the file as UTF-8"}}
		}
	}
	d.text, _ = unicode.UTF8.NewDecoder().Bytes(d.text) // It replaces, and so never fails.
	return warnings
}

func (r *reading[T]) read(value any) {
	items, isList := takeItems(value)
	o := r.object(value, 0, r.list)
	switch {
	case o == nil:
	case !isList:
		r.emit(o)
	case r.list != nil:
		r.fail(o.nestedList())
	default:
		r.readItems(items, r.openList(o))
	}
}

func (r *reading[T]) readItems(items []any, list *listType) {
	for i, item := range items {
		if len(r.errors) >= maxItemErrors {
			r.fail(r.errorAt(r.firstLine(), fmt.Sprintf("the List has too many errors, so its last %d items were not read", len(items)-i), "correct the errors above"))
			return
		}
		if o := r.object(item, i+1, list); o != nil {
			r.emit(o)
		}
	}
}

// object converts and checks one object, List header or item. It returns nil after a fault.
func (r *reading[T]) object(value any, item int, list *listType) *Object {
	o := &Object{Source: Source{r.file, r.firstLine()}, document: r.document, item: item}
	if item > 0 {
		if node := o.writtenNode(); node != nil {
			o.Source.Line = node.Line
		}
	}
	value, retypedKey, err := r.convert(value, o.Source.Line)
	fields, isMap := value.(map[string]any)
	if err == nil && !isMap {
		err = o.notAnObject(value, list != nil)
	}
	if err != nil {
		r.fail(err)
		return nil
	}
	o.Unstructured = &unstructured.Unstructured{Object: fields}
	list.lendType(fields)
	r.secret = r.secret || isSecret(fields)
	if faults := o.faults(); len(faults) > 0 {
		r.errors = append(r.errors, faults...)
		return nil
	}
	if r.suspect || retypedKey {
		if joined := o.audit(); joined != nil {
			r.lose(*joined)
			o.maskLeftovers(joined.Line)
		}
	}
	return o
}

func (r *reading[T]) emit(o *Object) {
	if err := o.listFault(); err != nil {
		r.fail(err)
		return
	}
	o.settleNulls()
	o.warnOfPlaceholders()
	o.Warnings, r.pending = append(o.Warnings, r.pending...), nil
	if r.list != nil {
		o.Warnings = append(o.Warnings, r.list.warnings...)
	}
	slices.SortStableFunc(o.Warnings, func(a, b Warning) int { return cmp.Compare(a.Line, b.Line) })
	r.objects = append(r.objects, r.keep(o))
}
