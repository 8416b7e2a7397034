package manifest

import (
	"bytes"
	"fmt"

	"go.yaml.in/yaml/v3"
)

const (
	maxObject    = 3 << 20 // As compact JSON: the most that the API server takes.
	maxYAMLText  = 4 << 20 // Of one object, checked before it is parsed.
	maxJSONText  = 8 << 20
	maxExpansion = 16 << 20 // What aliases add to one document.
	maxDepth     = 1000
	maxMarks     = 600_000 // Of one object: a parser needs some hundred bytes for each value, however short.

	maxItemErrors = 100 // After these, the rest of a List is not read.
	smallestItem  = len(`{"metadata":{}}`)

	fixAliases = "use fewer aliases, or aliases of smaller values"
)

func (d *document) maxText() int {
	if d.outline != nil {
		return maxJSONText
	}
	return maxYAMLText
}

// sizeFault judges by its text whether one object is too large to be worth parsing.
func (d *document) sizeFault() *Error {
	switch {
	case len(d.text) > d.maxText():
		return d.tooLarge(d.firstLine(), d.maxText())
	case hasTooManyMarks(d.text):
		err := d.tooLarge(d.firstLine(), 0)
		err.Message = fmt.Sprintf("the object has more than the size limit of %d commas, colons, dashes and opening brackets", maxMarks)
		return err
	}
	return nil
}

// hasTooManyMarks counts the punctuation that can bring a value with it.
func hasTooManyMarks(text []byte) bool {
	if len(text) <= maxMarks {
		return false
	}
	count := 0
	for _, mark := range []string{",", ":", "[", "{", "?", "- ", "-\n", "-\r"} {
		count += bytes.Count(text, []byte(mark))
	}
	return count > maxMarks
}

func (d *document) tooLarge(line, limit int) *Error {
	return &Error{
		Source:  Source{d.file, line},
		Message: fmt.Sprintf("the object is larger than the size limit of %d MiB", limit>>20),
		Fix:     "keep large data in a volume or an image; if these are many objects, put --- between them",
	}
}

func (d *document) tooDeep(line int) *Error {
	return d.errorAt(line, fmt.Sprintf("the object is nested deeper than the limit of %d levels", maxDepth), "check for brackets that are never closed")
}

// checkAliases adds up what aliases would expand to, without expanding them.
// The parser's own guard counts nodes, so it lets many copies of a long string through.
func (d *document) checkAliases() *Error {
	sizes, expansion := map[*yaml.Node]int{}, 0
	var culprit *yaml.Node
	var measure func(*yaml.Node) int
	measure = func(node *yaml.Node) int {
		if culprit != nil {
			return 0
		}
		if node.Kind == yaml.AliasNode {
			if expansion += sizes[node.Alias]; expansion > maxExpansion {
				culprit = node
			}
			return sizes[node.Alias]
		}
		size := len(node.Value) + len(`"",`)
		for _, below := range node.Content {
			size += measure(below)
		}
		if node.Anchor != "" {
			sizes[node] = size
		}
		return size
	}
	if root := d.tree(); root != nil {
		measure(root)
	}
	if culprit == nil {
		return nil
	}
	return d.errorAt(culprit.Line, fmt.Sprintf("aliases add more than the alias expansion limit of %d MiB", maxExpansion>>20), fixAliases)
}
