package manifest

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	mask        = "***"
	lastApplied = "kubectl.kubernetes.io/last-applied-configuration"
)

// Masked returns a Secret with "***" for the values of data, stringData and the
// last-applied annotation. Any other object is returned as it is, not copied.
func Masked(object map[string]any) map[string]any {
	if !isSecret(object) {
		return object
	}
	masked := maps.Clone(object)
	for key, value := range object {
		if value != nil && (strings.EqualFold(key, "data") || strings.EqualFold(key, "stringData")) {
			masked[key] = maskValues(value)
		}
	}
	if metadata, _ := object["metadata"].(map[string]any); metadata["annotations"] != nil {
		metadata = maps.Clone(metadata)
		metadata["annotations"], masked["metadata"] = maskLastApplied(metadata["annotations"]), metadata
	}
	return masked
}

// maskLeftovers hides what a Secret leaves in the object that follows it with no ---.
// That object has another kind, so Masked would let the values through.
func (o *Object) maskLeftovers(joint int) {
	if isSecret(o.Object) || !o.isSensitive() {
		return
	}
	for _, key := range []string{"data", "stringData"} {
		if value := o.Object[key]; value != nil && o.Line(key) <= joint {
			o.Object[key] = maskValues(value)
		}
	}
}

func maskValues(value any) any {
	values, ok := value.(map[string]any)
	if !ok {
		return mask
	}
	masked := make(map[string]any, len(values))
	for key := range values {
		masked[key] = mask
	}
	return masked
}

func maskLastApplied(value any) any {
	annotations, ok := value.(map[string]any)
	if !ok {
		return mask
	}
	if _, ok := annotations[lastApplied]; ok {
		annotations = maps.Clone(annotations)
		annotations[lastApplied] = mask
	}
	return annotations
}

// isSecretKind also takes a miscased kind: the server refuses it, but its values are as secret.
func isSecretKind(kind string) bool {
	return strings.EqualFold(kind, "Secret") || strings.EqualFold(kind, "SecretList")
}

func isSecret(object map[string]any) bool {
	kind, _ := object["kind"].(string)
	return isSecretKind(kind)
}

// isPublic reports whether a field of a Secret may be shown.
func isPublic(path []string) bool {
	if path[0] == "metadata" {
		return len(path) == 2 && slices.Contains([]string{"name", "generateName", "namespace"}, path[1]) ||
			len(path) == 3 && (path[1] == "labels" || path[1] == "annotations") && path[2] != lastApplied
	}
	return len(path) == 1 && slices.Contains([]string{"apiVersion", "kind", "type", "immutable"}, path[0])
}

var (
	secretMention = regexp.MustCompile(`(?i)kind\W*(&\S+\s+|!\S*\s+)*\W*secret(list)?\b|stringdata`)
	// A kind at the start of a line or after a bracket or comma, and spelled out.
	plainKind = regexp.MustCompile(`(?m)(^|[{,]\s*)[ \t-]*["']?kind["']?\s*:\s*["']?[A-Z]\w*["']?\s*($|[,}#])`)
	dataKey   = regexp.MustCompile(`(?i)\bdata["']?\s*:|last-applied-configuration`)
)

// mayHoldSecret judges by the text alone, for a document that did not parse. It errs towards yes.
func (d *document) mayHoldSecret() bool {
	const tooLongToSearch = 1 << 20
	if d.secret || d.list != nil && isSecretKind(d.list.itemKind) || len(d.text) > tooLongToSearch || secretMention.Match(d.text) {
		return true
	}
	hasData := dataKey.Match(d.text)
	return hasData && d.nearSecret || (hasData || d.nearSecret) && !plainKind.Match(d.text)
}

// isSensitive reports whether the object is a Secret, was joined with one, or might be one.
func (o *Object) isSensitive() bool {
	if o.Unstructured == nil || isSecret(o.Object) {
		return true
	}
	node := resolved(o.writtenNode())
	if o.GetKind() == "" || node == nil || node.Kind != yaml.MappingNode {
		return o.document.mayHoldSecret()
	}
	return writtenAsSecret(node)
}

func writtenAsSecret(node *yaml.Node) bool {
	for key, value := range effectiveEntries(node) {
		if name := resolved(key).Value; name == "stringData" || strings.EqualFold(name, "kind") && isSecretKind(resolved(value).Value) {
			return true
		}
	}
	return false
}

// sharesWithSecret reports whether a line of a List may show a value of a Secret among
// its items: the line is the Secret's too, or the Secret takes values from elsewhere.
func (d *document) sharesWithSecret(line int) bool {
	root := d.tree()
	for key, items := range effectiveEntries(root) {
		if items = resolved(items); key.Value != "items" {
			continue
		}
		for i, item := range items.Content {
			if _, kind := lookup(resolved(item), "kind"); kind != nil && !writtenAsSecret(resolved(item)) || kind == nil && !d.secret && !d.nearSecret {
				continue
			}
			next := child(items, i+1)
			ended := next != nil && (line > next.Line || line == next.Line && items.Style&yaml.FlowStyle == 0)
			if line >= item.Line && !ended || find(item, func(n *yaml.Node) bool { return n.Kind == yaml.AliasNode }) != nil {
				return true
			}
		}
	}
	return false
}
