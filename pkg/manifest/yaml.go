package manifest

import (
	"bytes"
	"errors"
	"io"

	yamlv2 "go.yaml.in/yaml/v2"
	"go.yaml.in/yaml/v3"
)

// parsed is a document as its parser gives it.
type parsed struct {
	value    any
	suspect  bool // It may have duplicate keys or tags, which only its tree shows.
	trailing bool // More follows, which kubectl does not read.
	torn     bool // It failed for want of an anchor or of a closing quote or bracket.
}

// parseYAML takes values from yaml/v2, as kubectl does. yaml/v3 types scalars
// differently, and serves only for positions.
func (d *document) parseYAML() (parsed, *Error) {
	if hasIndicator(d.text, '&') && hasIndicator(d.text, '*') {
		if err := d.checkAliases(); err != nil {
			return parsed{}, err
		}
	}
	result, err := unmarshalYAML(d.text, true)
	if _, repeatsKey := errors.AsType[*yamlv2.TypeError](err); repeatsKey {
		result, err = unmarshalYAML(d.text, false)
		result.suspect = true
	}
	if err != nil {
		return parsed{torn: tornProblem.MatchString(err.Error())}, d.yamlError(err)
	}
	result.suspect = result.suspect || hasIndicator(d.text, '!')
	return result, nil
}

func unmarshalYAML(text []byte, strict bool) (result parsed, err error) {
	decoder := yamlv2.NewDecoder(terminated(text))
	decoder.SetStrict(strict)
	if err := decoder.Decode(&result.value); errors.Is(err, io.EOF) {
		return result, nil
	} else if err != nil {
		return result, err
	}
	for err == nil {
		err = decoder.Decode(&unread{})
	}
	result.trailing = !errors.Is(err, io.EOF)
	return result, nil
}

// unread fails on any document but an empty one, without expanding it.
type unread struct{}

func (*unread) UnmarshalYAML(func(any) error) error { return errors.ErrUnsupported }

// terminated ends the last line, as kubectl does: a block scalar keeps that newline.
func terminated(text []byte) io.Reader {
	if bytes.HasSuffix(text, []byte("\n")) {
		return bytes.NewReader(text)
	}
	return io.MultiReader(bytes.NewReader(text), bytes.NewReader([]byte("\n")))
}

// hasIndicator reports whether mark stands where it could start an anchor, an alias or a tag.
func hasIndicator(text []byte, mark byte) bool {
	for from := 0; ; from++ {
		i := bytes.IndexByte(text[from:], mark)
		if i < 0 {
			return false
		}
		from += i
		if from == 0 || text[from-1] >= 0x80 || bytes.IndexByte([]byte(" \t\r\n[{,:?"), text[from-1]) >= 0 {
			return true
		}
	}
}

func isYAML(text []byte) bool {
	return len(text) <= maxYAMLText && !hasTooManyMarks(text) && yaml.Unmarshal(text, new(yaml.Node)) == nil
}

// yamlTree returns the root of the first document with lines as in the file, or nil.
func (d *document) yamlTree() *yaml.Node {
	var top yaml.Node
	if yaml.NewDecoder(terminated(d.text)).Decode(&top) != nil {
		return nil
	}
	fileLine := d.fileLines()
	find(&top, func(node *yaml.Node) bool {
		node.Line = fileLine(node.Line)
		return false
	})
	return child(&top, 0)
}

// fileLines maps the parser's lines to the file's. The parser also ends a line at NEL, LS and PS.
func (d *document) fileLines() func(int) int {
	lines := []int{d.line}
	if bytes.Contains(d.text, []byte("\u0085")) || bytes.Contains(d.text, []byte("\u2028")) || bytes.Contains(d.text, []byte("\u2029")) {
		for rest, number := d.text, d.line; len(rest) > 0; number++ {
			var line []byte
			line, rest = cutLine(rest)
			for _, r := range string(line) {
				if r == '\u0085' || r == '\u2028' || r == '\u2029' {
					lines = append(lines, number)
				}
			}
			lines = append(lines, number+1)
		}
	}
	return func(line int) int {
		known := min(max(line, 1), len(lines))
		return lines[known-1] + max(line-known, 0)
	}
}

// typed returns the value that kubectl gives an unquoted scalar.
func typed(scalar *yaml.Node) any {
	const longestWord = len("off") // yaml/v3 takes y, n, yes, no, on and off for strings.
	var value any
	if scalar.Kind != yaml.ScalarNode || scalar.Style != 0 || (scalar.Tag == "!!str" && len(scalar.Value) > longestWord) ||
		yamlv2.Unmarshal([]byte(scalar.Value), &value) != nil {
		return scalar.Value
	}
	switch value.(type) {
	case bool, int, int64, uint64, float64:
		return value
	}
	return scalar.Value
}
