package manifest

import (
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

const maxQuote = 200

// Quote returns a line of the object's document, or "" for any other line. A very long
// line is cut, and the values of a Secret are masked. Control characters are left in.
func (o *Object) Quote(line int) string {
	if o.document == nil {
		return ""
	}
	text := o.document.sourceLine(line)
	if unread := o.document.unreadFrom; unread > 0 && line >= unread && o.document.mayHoldSecret() {
		return ""
	}
	if len(text) == 0 || !o.isSensitive() && !o.document.sharesWithSecret(line) {
		return shorten(text)
	}
	margin := string(text[:min(indentation(text), maxQuote)])
	if entry := maskedEntry(o.writtenNode(), nil, line); entry != "" {
		if startsItem(text[len(margin):]) {
			margin += "- "
		}
		return shorten([]byte(margin + entry))
	}
	return margin + mask
}

func (d *document) sourceLine(number int) (line []byte) {
	for rest, n := d.text, d.line; n <= number; n++ {
		if len(rest) == 0 {
			return nil
		}
		line, rest = cutLine(rest)
	}
	if d.shielded {
		return []byte(unshield(string(line)))
	}
	return line
}

// maskedEntry writes out the first entry that starts on a line. It works from the tree and
// not from the text, so no comment and no part of a neighbouring value comes with it.
func maskedEntry(node *yaml.Node, path []string, line int) string {
	for key, value := range entries(node) {
		below := slices.Concat(path, []string{key.Value})
		switch {
		case key.Line != line:
			if value.Anchor == "" && (len(path) == 0 || len(path) == 1 && path[0] == "metadata") {
				if entry := maskedEntry(value, below, line); entry != "" {
					return entry
				}
			}
		case key.Kind != yaml.ScalarNode || key.Anchor != "" || value.Tag == "!!null" && !isPublic(below):
			return mask // With no value, the key may be a value that lacks its key.
		case value.Kind != yaml.ScalarNode && value.Line > line:
			return spelled(key) + ":"
		case value.Kind == yaml.ScalarNode && value.Anchor == "" && isPublic(below):
			return strings.TrimSpace(spelled(key) + ": " + spelled(value))
		default:
			return spelled(key) + ": " + mask
		}
	}
	return ""
}

func spelled(scalar *yaml.Node) string {
	if scalar.Style != 0 || strings.Contains(scalar.Value, "\n") {
		return strconv.Quote(scalar.Value)
	}
	return scalar.Value
}

func shorten(text []byte) string {
	if len(text) <= maxQuote {
		return string(text)
	}
	end := maxQuote
	for end > 0 && !utf8.RuneStart(text[end]) {
		end--
	}
	return string(text[:end]) + "…"
}

// printable keeps a name from the file short and on one line.
func printable(name string) string {
	if name = shorten([]byte(name)); name == "" || strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return strconv.Quote(name)
	}
	return name
}
