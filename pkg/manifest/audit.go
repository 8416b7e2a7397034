package manifest

import (
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
)

// maxRemarks bounds the errors or warnings of one sort on one object.
const maxRemarks = 20

var standardTags = []string{"!!str", "!!int", "!!float", "!!bool", "!!null", "!!map", "!!seq", "!!binary", "!!timestamp", "!!merge"}

// An auditor finds what is written in an object but not in its value.
type auditor struct {
	*Object
	sensitive bool
	joined    *Warning
}

// audit adds the warnings that only the tree shows. It returns the one about joined files, if any.
func (o *Object) audit() *Warning {
	a := auditor{Object: o, sensitive: o.isSensitive()}
	if node := o.writtenNode(); node != nil {
		a.walk(node, nil)
	}
	return a.joined
}

func (a *auditor) report(steps []string, line int, message, fix string) {
	if len(a.Warnings) < maxRemarks {
		a.Warnings = append(a.Warnings, Warning{Field: pathOf(steps), Line: line, Message: message, Fix: fix})
	}
}

// walk does not follow aliases: what they stand for is reported where it is written.
func (a *auditor) walk(node *yaml.Node, steps []string) {
	if node.Style&yaml.TaggedStyle != 0 && !slices.Contains(standardTags, node.Tag) {
		tag := "a tag"
		if !a.sensitive {
			tag = "the tag " + printable(node.Tag)
		}
		a.report(steps, node.Line, "kubectl drops "+tag+" here and submits only what follows it", "remove the tag, or quote a value that starts with !")
	}
	switch {
	case len(steps) > maxDepth, a.sensitive && len(steps) >= 2 && steps[0] != "metadata": // Keys from here down are part of a value.
	case a.sensitive && len(steps) >= 3:
	case node.Kind == yaml.MappingNode:
		a.mapping(node, steps)
	case node.Kind == yaml.SequenceNode:
		for i, item := range node.Content {
			a.walk(item, append(steps, fieldpath.Index("", i)))
		}
	}
}

func (a *auditor) mapping(node *yaml.Node, steps []string) {
	joined := len(steps) == 0 && a.checkJoined(node)
	written := map[string]int{}
	for key, value := range entries(node) {
		if isMerge(key) {
			a.merge(key, value, steps, written)
			continue
		}
		name := keyName(key)
		below := append(slices.Clip(steps), keyStep(steps, name))
		if spelled := resolved(key).Value; name != spelled {
			a.report(below, key.Line, fmt.Sprintf("the unquoted key %s is submitted as %q", spelled, name), fmt.Sprintf("quote it: %q", spelled))
		}
		if first, repeated := written[name]; repeated && !joined {
			a.report(below, key.Line, fmt.Sprintf("duplicate key %s: this value replaces the whole of the one on line %d", printable(name), first),
				"keep one of the two, and move into it what you need of the other")
		}
		written[name] = key.Line
		if len(steps) > 0 || name != "items" { // Items are audited as objects of their own.
			a.walk(value, below)
		}
	}
}

func (a *auditor) merge(key, value *yaml.Node, steps []string, written map[string]int) {
	for _, source := range mergeSources(value) {
		if source.Kind == yaml.MappingNode {
			a.walk(source, steps)
		}
	}
	var overridden []string
	for merged := range effectiveEntries(&yaml.Node{Kind: yaml.MappingNode, Content: []*yaml.Node{key, value}}) {
		if name := keyName(merged); written[name] > 0 && !slices.Contains(overridden, name) && len(overridden) < maxRemarks {
			overridden = append(overridden, name)
			a.report(append(slices.Clip(steps), keyStep(steps, name)), key.Line,
				fmt.Sprintf("<< comes after the key %s on line %d, so kubectl takes the merged value and drops that one", printable(name), written[name]),
				"move << above the keys that override it")
		}
	}
}

// checkJoined gives one warning, in place of one for each key, where a second object starts without ---.
func (a *auditor) checkJoined(root *yaml.Node) bool {
	seen, line := map[string]int{}, 0
	for key := range entries(root) {
		if seen[key.Value]++; seen[key.Value] == 2 && line == 0 {
			line = key.Line
		}
	}
	if seen["items"] < 2 && (seen["kind"] < 2 || seen["metadata"] < 2) {
		return false
	}
	a.joined = &Warning{
		Line:    line,
		Message: "a second object starts here with no --- before it, so its duplicate keys replace those of the first and only one object is submitted",
		Fix:     "put a --- line between the two objects",
	}
	a.Warnings = append(a.Warnings, *a.joined)
	return true
}

// keyStep returns a key as it is written in a field path below steps.
func keyStep(steps []string, key string) string {
	inStringMap := len(steps) > 0 && slices.Contains([]string{"labels", "annotations", "matchLabels", "nodeSelector"}, steps[len(steps)-1])
	if inStringMap || key == "" || strings.ContainsAny(key, "./[") {
		return fieldpath.Key("", key)
	}
	return key
}

func pathOf(steps []string) (path string) {
	for _, step := range steps {
		path = fieldpath.Child(path, step)
	}
	return path
}
