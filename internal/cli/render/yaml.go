package render

import (
	"strings"

	"go.yaml.in/yaml/v3"
)

// inertYAML rewrites a document so that no terminal or workflow runner acts on it. Its values stay the same.
func inertYAML(text string) (string, error) {
	if !mayAct(text) {
		return text, nil
	}
	var root yaml.Node
	if err := yaml.Unmarshal([]byte(text), &root); err != nil {
		return "", err
	}
	quoteWhatActs(&root)
	var quoted strings.Builder
	encoder := yaml.NewEncoder(&quoted)
	encoder.SetIndent(2)
	encoder.CompactSeqIndent()
	err := encoder.Encode(&root)
	return escapeInQuotes(quoted.String()), err
}

func mayAct(text string) bool {
	for line := range strings.SplitSeq(text, "\n") {
		if disarm(Clean(line)) != line {
			return true
		}
	}
	return false
}

func quoteWhatActs(node *yaml.Node) {
	if node.Kind == yaml.ScalarNode && mayAct(node.Value) {
		node.Style = yaml.DoubleQuotedStyle
	}
	for _, below := range node.Content {
		quoteWhatActs(below)
	}
}
