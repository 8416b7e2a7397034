package render

import (
	"regexp"
	"strings"

	"github.com/gpupolicy/kubectl-gpupolicy/pkg/manifest"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// likeness is a finding without the name of the object that it is about.
type likeness struct {
	rule, summary string
	outcome       rules.Outcome
}

var word = regexp.MustCompile(`[\w-]+(\.[\w-]+)*`)

func (f finding) likeness() likeness {
	summary := word.ReplaceAllStringFunc(f.Summary, func(text string) string {
		if text == f.subject.Name || text == f.subject.Namespace || strings.HasPrefix(text, f.subject.Name+"-") {
			return "*"
		}
		return text
	})
	return likeness{f.Rule, summary, f.Outcome}
}

// shared remembers the findings of builds, so that one in a base is not repeated for each overlay.
type shared map[sharedKey]string

type sharedKey struct {
	likeness
	source manifest.Source
	field  string
}

// fresh returns the findings of an input that no other build has had.
func (s *shared) fresh(root *rules.Result) (found []finding) {
	if root.Kustomization == "" {
		return findingsOf(root)
	}
	if *s == nil {
		*s = shared{}
	}
	for _, f := range findingsOf(root) {
		key := sharedKey{f.likeness(), f.source, f.Field}
		if first, seen := (*s)[key]; !seen || first == root.Kustomization {
			(*s)[key], found = root.Kustomization, append(found, f)
		}
	}
	return found
}

// fold groups alike findings, in the order of each group's first.
func fold(found []finding) (groups [][]finding) {
	index := map[likeness]int{}
	for _, f := range found {
		like := f.likeness()
		i, seen := index[like]
		if !seen {
			i, index[like], groups = len(groups), len(groups), append(groups, nil)
		}
		groups[i] = append(groups[i], f)
	}
	return groups
}
