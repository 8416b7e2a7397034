package manifest

import (
	"encoding/json"
	"io"
	"slices"
	"strings"
	"unicode/utf8"
)

// Item is an object that Scan found, not yet decoded.
type Item struct {
	// APIVersion and Kind are the List's if the item has none; JSON may lack them then.
	APIVersion, Kind, Namespace, Name string
	// JSON stays valid after the visit. It may share memory with other items, so do not change it.
	JSON []byte
}

// Scan visits the objects of a file in order: a List, or a stream of objects and Lists, in
// JSON or YAML. It returns the fields of the first List other than items, or nil if there is
// no List. A fault, or a part of the file that would be dropped, fails the whole scan with
// an *Error before anything is visited.
func Scan(name string, r io.Reader, visit func(Item)) (header map[string]any, err error) {
	text, failure := readText(name, r)
	if failure != nil {
		return nil, failure
	}
	all := decodeAll(split(name, text), scanDocument)
	switch {
	case len(all.errors) > 0:
		return nil, all.errors[0]
	case all.loss != nil:
		return nil, all.loss
	case len(all.objects) == 0 && all.header == nil:
		return nil, &Error{Source: Source{name, 1}, Message: "the file has no object and no List", Fix: "check that the command which wrote it succeeded"}
	}
	for _, item := range all.objects {
		visit(item)
	}
	return all.header, nil
}

// scanDocument takes well-formed JSON from its outline alone. All else is decoded, which also explains faults.
func scanDocument(d *document) batch[Item] {
	d.recogniseLargeJSON()
	switch {
	case d.outline == nil:
	case d.outline.items == nil:
		if item, ok := d.outlinedItem(d.outline, &listType{}); ok {
			return batch[Item]{objects: []Item{item}}
		}
	default:
		if all, ok := d.outlinedList(); ok {
			return all
		}
	}
	return decode(d, func(o *Object) Item {
		encoded, _ := json.Marshal(o.Object) // Conversion has left only what JSON can hold.
		return Item{o.GetAPIVersion(), o.GetKind(), o.GetNamespace(), o.GetName(), encoded}
	})
}

func (d *document) outlinedList() (batch[Item], bool) {
	r := reading[Item]{document: d.jsonHeader()}
	list := r.readHeader()
	if list == nil {
		return r.batch, false
	}
	r.objects = slices.Grow(r.objects, len(d.outline.items.each))
	for _, found := range d.outline.items.each {
		item, ok := d.outlinedItem(found, list)
		if !ok {
			return r.batch, false
		}
		r.objects = append(r.objects, item)
	}
	return r.batch, true
}

func (d *document) outlinedItem(found *outline, list *listType) (Item, bool) {
	item := Item{found.apiVersion, found.kind, found.namespace, found.name, d.text[found.start:found.end:found.end]}
	if item.APIVersion == "" && item.Kind == "" {
		item.APIVersion, item.Kind = list.apiVersion, list.itemKind
	}
	plain := !found.irregular && item.APIVersion != "" && strings.Count(item.APIVersion, "/") < 2 && item.Kind != "" &&
		(item.Name != "" || !isListKind(item.Kind)) && len(item.JSON) <= maxJSONText && utf8.Valid(item.JSON)
	return item, plain
}
