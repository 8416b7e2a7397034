package kustomize

import (
	"bytes"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	yaml "go.yaml.in/yaml/v2"
	"sigs.k8s.io/kustomize/api/konfig"
)

// IsNamed reports whether a file has one of the names that kustomize looks for.
func IsNamed(path string) bool {
	return slices.Contains(konfig.RecognizedKustomizationFileNames(), filepath.Base(path))
}

// referringKeys are those under which a kustomization or a built-in plugin's settings name
// a path, or hold inline what a file could. kustomize matches keys in any letter case.
var referringKeys = []string{
	"resources", "bases", "components", "crds", "configurations", "generators", "transformers", "validators",
	"patches", "patchesstrategicmerge", "patch", "jsonop", "path", "paths", "targetfilepath", "files", "envs", "env", "valuesfile", "additionalvaluesfiles",
}

// reference is a path, a URL or inline YAML.
type reference struct{ key, text string }

// references returns nothing for what does not parse, on which kustomize then fails too.
func references(text []byte) (all []reference) {
	var collect func(key string, value any)
	collect = func(key string, value any) {
		switch value := value.(type) {
		case string:
			if slices.Contains(referringKeys, key) {
				all = append(all, reference{key, value})
			}
		case []any:
			for _, item := range value {
				collect(key, item)
			}
		case map[any]any:
			for name, entry := range value {
				below, _ := name.(string)
				collect(strings.ToLower(below), entry)
			}
		}
	}
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	for {
		var document any
		if decoder.Decode(&document) != nil {
			break
		}
		collect("", document)
	}
	slices.SortFunc(all, func(a, b reference) int { return strings.Compare(a.text, b.text) })
	return all
}

func (r reference) isInline() bool {
	return r.key == "patch" || r.key == "jsonop" || strings.ContainsAny(strings.TrimSpace(r.text), "\n{")
}

func (r reference) isGeneratorInput() bool {
	return r.key == "files" || r.key == "envs" || r.key == "env"
}

// path drops the key that a generator may give to a file.
func (r reference) path() string {
	_, path, keyed := strings.Cut(r.text, "=")
	if keyed && r.key == "files" {
		return path
	}
	return r.text
}

// remote matches all that kustomize would download or clone.
var remote = regexp.MustCompile(`(?i)^(git::|https?:|[a-z]+://|[a-z][a-z0-9-]*@|github\.com[/:])`)

// Uses returns the local files and directories that a kustomization's file names.
func Uses(file string, text []byte) (paths []string) {
	if aliasFault(file, text) != nil {
		return nil
	}
	for _, r := range references(text) {
		if !r.isInline() && !remote.MatchString(r.path()) {
			paths = append(paths, filepath.Join(filepath.Dir(file), r.path()))
		}
	}
	return paths
}
