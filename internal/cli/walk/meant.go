package walk

import (
	"bytes"
	"encoding/json"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

var (
	yamlKey = regexp.MustCompile(`^["']?(\w+)["']?\s*:`)
	flowKey = regexp.MustCompile(`(\w+)["']?\s*:`)
	// The kinds of Kubernetes start with a capital.
	otherKind = regexp.MustCompile(`(?m)(^|^\s*\{|^\s{1,4}")"?kind"?\s*:\s*["']?[a-z]`)
	separator = regexp.MustCompile(`(?m)^---`)
)

// meantAsObject reports whether a file that gave no object has a document whose top level looks like one.
// A values file may have a kind, and a Chart.yaml an apiVersion, but neither has a second such key, and both parse.
func meantAsObject(text []byte) bool {
	for _, document := range separator.Split(string(text), -1) {
		keys := topKeys([]byte(document))
		typed := keys["apiversion"] || (keys["kind"] && !otherKind.MatchString(document))
		if (keys["apiversion"] && keys["kind"]) || (typed && (keys["metadata"] || keys["spec"] || isBroken(document))) {
			return true
		}
	}
	return false
}

// isBroken reports whether a document that is no template fails to parse.
func isBroken(document string) bool {
	return !strings.Contains(document, "{{") && yaml.Unmarshal([]byte(document), new(yaml.Node)) != nil
}

// topKeys works from the text, since the document may not parse. The keys are in lower case.
func topKeys(document []byte) map[string]bool {
	keys := map[string]bool{}
	margin := -1
	for line := range bytes.Lines(document) {
		written := bytes.TrimLeft(line, " \t")
		indentation := len(line) - len(written)
		switch {
		case len(bytes.TrimSpace(written)) == 0, written[0] == '#', bytes.HasPrefix(written, []byte("{{")), bytes.HasPrefix(written, []byte("{%")):
			continue
		case margin < 0 && written[0] == '{':
			return flowKeys(document)
		case margin < 0:
			margin = indentation
		}
		if key := yamlKey.FindSubmatch(written); key != nil && indentation <= margin {
			keys[strings.ToLower(string(key[1]))] = true
		}
	}
	return keys
}

// flowKeys takes the keys of every level if the document is not valid JSON.
func flowKeys(document []byte) map[string]bool {
	keys := map[string]bool{}
	var top map[string]json.RawMessage
	if json.Unmarshal(document, &top) == nil {
		for key := range top {
			keys[strings.ToLower(key)] = true
		}
		return keys
	}
	for _, key := range flowKey.FindAllSubmatch(document, -1) {
		keys[strings.ToLower(string(key[1]))] = true
	}
	return keys
}
