package manifest

import (
	"bytes"
	"errors"
	"io"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v3"
	kjson "k8s.io/apimachinery/pkg/util/json"
)

// An outline is what one pass over a JSON value finds without building it.
type outline struct {
	start, end                        int
	apiVersion, kind, namespace, name string
	irregular                         bool // Not an object, or a field above is not a string, or items is amiss.
	items                             *itemsOutline
}

// An itemsOutline is the items array of a List, brackets included.
type itemsOutline struct {
	start, end int
	each       []*outline
}

// newJSONDecoder is as lenient as kubectl. It reads text in place.
func newJSONDecoder(text []byte) *jsontext.Decoder {
	return jsontext.NewDecoder(bytes.NewBuffer(text), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
}

// An outliner keeps its first error, after which it reads nothing.
type outliner struct {
	decoder *jsontext.Decoder
	err     error
}

// outlineJSON outlines the value that text starts with.
func outlineJSON(text []byte) (*outline, error) {
	o := outliner{decoder: newJSONDecoder(text)}
	found := o.object(true)
	return &found, o.err
}

func (o *outliner) offset() int { return int(o.decoder.InputOffset()) }

func (o *outliner) value() (value jsontext.Value) {
	if o.err == nil {
		value, o.err = o.decoder.ReadValue()
	}
	return value
}

// enter reads the opening bracket if the next value has it.
func (o *outliner) enter(bracket jsontext.Kind) bool {
	if o.err != nil || o.decoder.PeekKind() != bracket {
		return false
	}
	_, o.err = o.decoder.ReadToken()
	return true
}

// until reports whether a member comes before the closing bracket, and reads the bracket if not.
func (o *outliner) until(bracket jsontext.Kind) bool {
	return !o.enter(bracket) && o.err == nil
}

// text reads a string or null, and marks the outline of any other value.
func (o *outliner) text(of *outline) []byte {
	value := o.value()
	switch {
	case value.Kind() != '"':
		of.irregular = of.irregular || value.Kind() != 'n'
		return nil
	case bytes.IndexByte(value, '\\') < 0:
		return value[1 : len(value)-1]
	}
	text, _ := jsontext.AppendUnquote(nil, value) // Only invalid UTF-8 is left to fail, and it is replaced.
	return text
}

func (o *outliner) object(top bool) (found outline) {
	if !o.enter('{') {
		size := len(o.value())
		return outline{start: o.offset() - size, end: o.offset(), irregular: true}
	}
	found.start = o.offset() - 1
	for o.until('}') {
		switch string(o.text(&found)) {
		case "apiVersion":
			found.apiVersion = string(o.text(&found))
		case "kind":
			found.kind = string(o.text(&found))
		case "metadata":
			o.metadata(&found)
		case "items":
			o.items(&found, top)
		default:
			o.value()
		}
	}
	found.end = o.offset()
	return found
}

func (o *outliner) metadata(of *outline) {
	of.name, of.namespace = "", ""
	if !o.enter('{') {
		of.irregular = o.value().Kind() != 'n' || of.irregular
		return
	}
	for o.until('}') {
		switch string(o.text(of)) {
		case "name":
			of.name = string(o.text(of))
		case "namespace":
			of.namespace = string(o.text(of))
		default:
			o.value()
		}
	}
}

func (o *outliner) items(of *outline, top bool) {
	if !top || !o.enter('[') {
		of.irregular, of.items = true, nil
		o.value()
		return
	}
	of.items = &itemsOutline{start: o.offset() - 1}
	scraps := 0
	for o.until(']') {
		item := o.object(false)
		if item.end-item.start < smallestItem {
			scraps++
		}
		if scraps <= maxItemErrors {
			of.items.each = append(of.items.each, &item)
		}
	}
	of.items.end = o.offset()
	if scraps > maxItemErrors { // An array of something else, which the limits on one object apply to.
		of.irregular, of.items = true, nil
	}
}

func (d *document) parseJSON() (parsed, *Error) {
	var result parsed
	if err := kjson.Unmarshal(d.text, &result.value); err != nil {
		// The syntax is known to be good, and the library's message would quote the value.
		return result, d.errorAt(d.line, "a number in this object is too large", "quote it, if it is meant as text")
	}
	result.suspect = !jsontext.Value(d.text).IsValid()
	return result, nil
}

func jsonErrorOffset(err error, text []byte) int {
	end := len(bytes.TrimRight(text, " \t\r\n"))
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok && !errors.Is(err, io.ErrUnexpectedEOF) {
		return min(int(syntax.ByteOffset), end)
	}
	return end
}

func (d *document) jsonError(err error, offset int) *Error {
	line := d.lineAt(offset)
	syntax, ok := errors.AsType[*jsontext.SyntacticError](err)
	switch {
	case !ok || errors.Is(err, io.ErrUnexpectedEOF):
		return d.errorAt(line, "the JSON ends before its brackets and quotes are closed", "check whether the file was cut short")
	case strings.Contains(syntax.Err.Error(), "max depth"):
		return d.tooDeep(line)
	case isTemplate(d.sourceLine(line)):
		return d.templateError(line)
	}
	message := "invalid JSON"
	if !d.mayHoldSecret() {
		message += ": " + syntax.Err.Error()
	}
	return d.errorAt(line, message, "check the commas, quotes and brackets here and on the line before")
}

// jsonTree gives JSON the form of parsed YAML, so that one walk finds lines in both.
func jsonTree(text []byte, line int) *yaml.Node {
	decoder, counted := newJSONDecoder(text), 0
	open := []*yaml.Node{{}}
	for {
		token, err := decoder.ReadToken()
		if err != nil {
			return child(open[0], 0)
		}
		line += countLines(text[counted:decoder.InputOffset()])
		counted = int(decoder.InputOffset())
		node, parent := &yaml.Node{Kind: yaml.ScalarNode, Line: line}, open[len(open)-1]
		switch token.Kind() {
		case '}', ']':
			open = open[:len(open)-1]
			continue
		case '{':
			node.Kind, open = yaml.MappingNode, append(open, node)
		case '[':
			node.Kind, open = yaml.SequenceNode, append(open, node)
		case '"':
			node.Value, node.Style = token.String(), yaml.DoubleQuotedStyle
		default:
			node.Value = token.String()
		}
		parent.Content = append(parent.Content, node)
	}
}
