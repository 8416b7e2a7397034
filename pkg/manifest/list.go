package manifest

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// A YAML List of this size is parsed an item at a time: a parser's tree is many times its text.
const largeList = 256 << 10

// A listType is what a List hands down to its items.
type listType struct {
	apiVersion, itemKind string
	warnings             []Warning // The List's own, for its first item to carry.
}

func isListKind(kind string) bool { return strings.HasSuffix(kind, "List") }

// lendType gives an item that has neither apiVersion nor kind those of its List.
func (l *listType) lendType(item map[string]any) {
	if l != nil && l.itemKind != "" && isBlank(item["apiVersion"]) && isBlank(item["kind"]) {
		item["apiVersion"], item["kind"] = l.apiVersion, l.itemKind
	}
}

// takeItems removes the items array from a parsed object. To kubectl, whatever has one is a List.
func takeItems(value any) (items []any, ok bool) {
	switch fields := value.(type) {
	case map[any]any:
		if items, ok = fields["items"].([]any); ok {
			fields["items"] = []any{}
		}
	case map[string]any:
		if items, ok = fields["items"].([]any); ok {
			fields["items"] = []any{}
		}
	}
	return items, ok
}

func (r *reading[T]) openList(list *Object) *listType {
	r.pending = append(r.pending, list.Warnings...)
	if kind := list.GetKind(); !isListKind(kind) {
		warning := Warning{
			Line:    list.Line("items"),
			Message: fmt.Sprintf("this %s has a top-level items array, so kubectl submits its items and not the object", shorten([]byte(kind))),
			Fix:     "move items under spec, or make the kind List",
		}
		r.pending = append(r.pending, warning)
		r.lose(warning)
	}
	delete(list.Object, "items")
	r.header = list.Object
	return &listType{apiVersion: list.GetAPIVersion(), itemKind: strings.TrimSuffix(list.GetKind(), "List")}
}

// readHeader reads a List whose items were cut out. It returns no type for any other document.
func (r *reading[T]) readHeader() *listType {
	value := r.parse()
	if items, isList := takeItems(value); len(r.errors) == 0 && (!isList || len(items) > 0) {
		return nil
	}
	if len(r.errors) == 0 {
		if o := r.object(value, 0, nil); o != nil {
			return r.openList(o)
		}
	}
	return nil
}

// decodeItems decodes a List that was cut up. It reports false if the List has to be read whole.
func decodeItems[T any](header *document, items []*document, keep func(*Object) T) (batch[T], bool) {
	r := reading[T]{document: header, keep: keep}
	list := r.readHeader()
	if list == nil {
		return r.finish(), header.outline != nil // In YAML the cut may be what broke the header.
	}
	for _, item := range items {
		item.list = list
	}
	items[0].list, r.pending = &listType{list.apiVersion, list.itemKind, r.pending}, nil
	r.add(decodeAll(items, func(item *document) batch[T] { return decode(item, keep) }))
	return r.finish(), !r.torn
}

// cutItems returns a List as a header with no items, and a document for each item; or nothing.
func (d *document) cutItems() (header *document, items []*document) {
	if d.list != nil {
		return nil, nil
	}
	d.recogniseLargeJSON()
	switch {
	case d.outline != nil && d.outline.items != nil && len(d.outline.items.each) > 0:
		return d.cutJSONItems()
	case d.outline == nil && len(d.text) > largeList && d.mayBeList():
		return d.cutYAMLItems()
	}
	return nil, nil
}

// recogniseLargeJSON spares the YAML parser a large JSON List that follows a comment or a ---.
func (d *document) recogniseLargeJSON() {
	if d.outline != nil || len(d.text) <= maxYAMLText {
		return
	}
	text, line := d.content()
	if text = bytes.TrimSpace(text); startsLikeJSON.Match(text) {
		if found, err := outlineJSON(text); err == nil && found.end == len(text) {
			d.text, d.line, d.outline = text, line, found
		}
	}
}

// without returns d with an empty array for the text from start to end, and the other lines in place.
func (d *document) without(start, end int) *document {
	header := d.part(0, 0, d.line)
	header.text = slices.Concat(d.text[:start], []byte(" []"), bytes.Repeat([]byte("\n"), countLines(d.text[start:end])), d.text[end:])
	return header
}

func (d *document) jsonHeader() *document {
	header := d.without(d.outline.items.start, d.outline.items.end)
	header.outline = &outline{}
	return header
}

func (d *document) cutJSONItems() (header *document, items []*document) {
	line, counted := d.line, 0
	for _, found := range d.outline.items.each {
		line, counted = line+countLines(d.text[counted:found.start]), found.start
		item := d.part(found.start, found.end, line)
		item.outline = found
		items = append(items, item)
	}
	return d.jsonHeader(), items
}

var itemsKey = regexp.MustCompile(`^(?:items|"items"|'items'):(\s+#.*|\s*)$`)

// cutYAMLItems cuts a block sequence at its dashes. Where a dash turns out to be
// inside quotes, or items share an anchor, the parts do not parse and are called torn.
func (d *document) cutYAMLItems() (header *document, items []*document) {
	content, _ := d.content()
	margin, dashes := indentation(content), -1
	start, end := -1, len(d.text)
	var offsets, lines []int
	for rest, number := d.text, d.line; len(rest) > 0 && end == len(d.text); number++ {
		offset := len(d.text) - len(rest)
		var line []byte
		line, rest = cutLine(rest)
		switch depth := indentation(line); {
		case isBlankOrComment(line):
		case start < 0:
			if depth == margin && itemsKey.Match(line[depth:]) {
				start = offset + bytes.IndexByte(line, ':') + 1
			}
		case (dashes < 0 || depth == dashes) && depth >= margin && startsItem(line[depth:]):
			dashes, offsets, lines = depth, append(offsets, offset), append(lines, number)
		case dashes < 0 || depth <= dashes:
			end = offset
		}
	}
	if len(offsets) == 0 || len(offsets) > len(d.text)/smallestItem {
		return nil, nil
	}
	offsets = append(offsets, end)
	for i, line := range lines {
		items = append(items, d.part(offsets[i], offsets[i+1], line))
	}
	return d.without(start, end), items
}

func indentation(line []byte) int { return len(line) - len(bytes.TrimLeft(line, " ")) }

func startsItem(text []byte) bool { return string(text) == "-" || bytes.HasPrefix(text, []byte("- ")) }

var listKind = regexp.MustCompile(`kind["']?\s*:\s*["']?\w*List\b`)

// mayBeList reports whether a large text could be many objects. A List
// names its kind before or after its items, and each item has metadata.
func (d *document) mayBeList() bool {
	const margin = 64 << 10
	if d.list != nil || !listKind.Match(d.text[:margin]) && !listKind.Match(d.text[len(d.text)-margin:]) {
		return false
	}
	for stretch := range bytes.SplitSeq(d.text, []byte("metadata")) {
		if len(stretch)-bytes.Count(stretch, []byte("\n")) > d.maxText() || hasTooManyMarks(stretch) {
			return false
		}
	}
	return true
}
