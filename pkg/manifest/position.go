package manifest

import (
	"iter"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"weak"

	"go.yaml.in/yaml/v3"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
)

// Line returns the line of a field such as spec.containers[0].image, or of the deepest
// part of its path that the file has, or else Source.Line. A list step is an index or
// the name of an item. A key with dots may be written in brackets or as it is.
func (o *Object) Line(field string) int {
	if o.base != nil && !reflect.DeepEqual(fieldpath.Get(o.base, field), fieldpath.Get(o.Object, field)) {
		return o.Source.Line
	}
	line, _ := o.locate(field)
	return line
}

// locate returns the line for a field, and its value if the file has the whole path.
func (o *Object) locate(field string) (line int, value *yaml.Node) {
	line, steps := o.Source.Line, fieldpath.Split(field)
	if len(steps) == 0 {
		return line, nil
	}
	for value = resolved(o.writtenNode()); value != nil && len(steps) > 0; value = resolved(value) {
		var start *yaml.Node
		if start, value, steps = descend(value, steps); start != nil {
			line = start.Line
		}
	}
	return line, value
}

// descend takes one step, or several if they spell a key with dots. start is the key or the item.
func descend(node *yaml.Node, steps []string) (start, value *yaml.Node, rest []string) {
	if node.Kind == yaml.SequenceNode {
		item := listItem(node, steps[0])
		return item, item, steps[1:]
	}
	if key, value := lookup(node, steps[0]); key != nil && (len(steps) == 1 || resolved(value).Kind != yaml.ScalarNode) {
		return key, value, steps[1:]
	}
	for n := len(steps); n > 0; n-- {
		if key, value := lookup(node, strings.Join(steps[:n], ".")); key != nil {
			return key, value, steps[n:]
		}
	}
	return nil, nil, nil
}

func listItem(list *yaml.Node, step string) *yaml.Node {
	if i, err := strconv.Atoi(step); err == nil && child(list, i) != nil {
		return child(list, i)
	}
	return child(list, slices.IndexFunc(list.Content, func(item *yaml.Node) bool {
		_, name := lookup(resolved(item), "name")
		return name != nil && resolved(name).Value == step
	}))
}

// writtenNode returns the object's part of the tree, which may be an alias, or nil.
func (o *Object) writtenNode() *yaml.Node {
	if o.document == nil {
		return nil
	}
	root := o.document.tree()
	switch {
	case o.item > 0:
		_, items := lookup(root, "items")
		return child(resolved(items), o.item-1)
	case o.document.list != nil && o.document.outline == nil:
		return child(root, 0)
	}
	return root
}

// tree parses the document for its positions. The trees of a whole repository would take
// many times the memory of its objects, so only those that are slow to parse again are held.
func (d *document) tree() *yaml.Node {
	const slowToParse = 32 << 10
	d.mutex.Lock()
	defer d.mutex.Unlock()
	root := d.parsed.Value()
	if root != nil {
		return root
	}
	if d.outline != nil {
		root = jsonTree(d.text, d.line)
	} else {
		root = d.yamlTree()
	}
	if root == nil {
		root = &yaml.Node{Line: d.firstLine()}
	}
	if d.parsed = weak.Make(root); len(d.text) > slowToParse {
		d.pinned = root
	}
	return root
}

// lineOf returns the line of the first node that matches, or else the document's first line.
func (d *document) lineOf(matches func(*yaml.Node) bool) int {
	if node := find(d.tree(), matches); node != nil {
		return node.Line
	}
	return d.firstLine()
}

// find searches the nodes as they are written, without following aliases.
func find(node *yaml.Node, matches func(*yaml.Node) bool) *yaml.Node {
	if matches(node) {
		return node
	}
	for _, below := range node.Content {
		if found := find(below, matches); found != nil {
			return found
		}
	}
	return nil
}

func child(node *yaml.Node, i int) *yaml.Node {
	if node == nil || i < 0 || i >= len(node.Content) {
		return nil
	}
	return node.Content[i]
}

func resolved(node *yaml.Node) *yaml.Node {
	if node != nil && node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

// entries yields the keys and values of a mapping as they are written.
func entries(node *yaml.Node) iter.Seq2[*yaml.Node, *yaml.Node] {
	return func(yield func(key, value *yaml.Node) bool) {
		if node == nil || node.Kind != yaml.MappingNode {
			return
		}
		for i := 0; i+1 < len(node.Content) && yield(node.Content[i], node.Content[i+1]); i += 2 {
		}
	}
}

// effectiveEntries also yields merged entries. Of two with the same key, kubectl keeps the one yielded first.
func effectiveEntries(node *yaml.Node) iter.Seq2[*yaml.Node, *yaml.Node] {
	return func(yield func(key, value *yaml.Node) bool) { yieldEffective(node, nil, yield) }
}

func yieldEffective(node *yaml.Node, merged map[*yaml.Node]bool, yield func(key, value *yaml.Node) bool) bool {
	if node == nil || node.Kind != yaml.MappingNode {
		return true
	}
	for i := len(node.Content) - 2; i >= 0; i -= 2 {
		key, value := node.Content[i], node.Content[i+1]
		if !isMerge(key) {
			if !yield(key, value) {
				return false
			}
			continue
		}
		if merged == nil {
			merged = map[*yaml.Node]bool{}
		}
		for _, source := range mergeSources(value) {
			if source = resolved(source); !merged[source] {
				merged[source] = true
				if !yieldEffective(source, merged, yield) {
					return false
				}
			}
		}
	}
	return true
}

func lookup(mapping *yaml.Node, name string) (key, value *yaml.Node) {
	for key, value := range effectiveEntries(mapping) {
		if keyName(key) == name {
			return key, value
		}
	}
	return nil, nil
}

// keyName returns a key as kubectl submits it.
func keyName(key *yaml.Node) string {
	value := typed(resolved(key))
	if text, ok := value.(string); ok {
		return text
	}
	text, _ := keyText(value)
	return text
}

func isMerge(key *yaml.Node) bool { return key.Tag == "!!merge" && key.Value == "<<" }

func mergeSources(value *yaml.Node) []*yaml.Node {
	if value.Kind == yaml.SequenceNode {
		return value.Content
	}
	return []*yaml.Node{value}
}

func mergesNoMap(node *yaml.Node) bool {
	for key, value := range entries(node) {
		if isMerge(key) && slices.ContainsFunc(mergeSources(value), func(n *yaml.Node) bool { return resolved(n).Kind != yaml.MappingNode }) {
			return true
		}
	}
	return false
}
