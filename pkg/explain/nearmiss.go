package explain

import (
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/suggest"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

type (
	knownKeys    struct{}
	nearMissKey  string
	nearMissKind schema.GroupKind
)

func nearMisses(pass *rules.Pass) (decisions []rules.Decision) {
	metadata, _ := pass.Object.Object["metadata"].(map[string]any)
	for _, field := range []string{"labels", "annotations"} {
		entries, _ := metadata[field].(map[string]any)
		if len(entries) == 0 {
			continue
		}
		for _, key := range slices.Sorted(maps.Keys(entries)) {
			if meant := meantKey(pass, key); meant != "" && entries[meant] == nil {
				path := fieldpath.Key("metadata."+field, key)
				decisions = append(decisions, rules.Decision{
					Outcome: rules.Warn, Field: path,
					Summary: fmt.Sprintf("Nothing reads the key %s. Did you mean %s?", key, meant),
					Fix:     fmt.Sprintf("Rename it to %s.", meant),
					Edits:   []rules.Edit{{Field: path}, {Field: fieldpath.Key("metadata."+field, meant), Value: entries[key]}},
				})
			}
		}
	}
	return slices.Concat(decisions, nearKind(pass), unknownIgnores(pass))
}

func meantKey(pass *rules.Pass, key string) string {
	return rules.Memo(pass, nearMissKey(key), func() string {
		known := rules.Memo(pass, knownKeys{}, func() map[string]bool { return keysOf(pass.Systems()) })
		if meant, near := suggest.Close(key, slices.Sorted(maps.Keys(known))); near && !known[key] {
			return meant
		}
		return ""
	})
}

// nearKind catches a slip that would take a custom object past all of its rules. Only a cluster can say that there is no such kind.
func nearKind(pass *rules.Pass) []rules.Decision {
	written := pass.Object.GroupVersionKind()
	if len(pass.Result.Checked) > 0 || pass.Operation == rules.Stored || pass.Cluster.Served(written) != cluster.Unknown {
		return nil
	}
	meant := rules.Memo(pass, nearMissKind(pass.Kind), func() schema.GroupKind { return meantKind(pass.Systems(), pass.Kind) })
	if meant.Empty() {
		return nil
	}
	edit := rules.Edit{Field: "kind", Value: meant.Kind}
	if meant.Group != written.Group {
		edit = rules.Edit{Field: "apiVersion", Value: meant.Group + "/" + written.Version}
	}
	return []rules.Decision{{
		Outcome: rules.Warn, Field: edit.Field, Edits: []rules.Edit{edit},
		Headline: fmt.Sprintf("is not checked: it is probably meant to be %s", edit.Value),
		Summary:  fmt.Sprintf("No modelled system has the kind %s in %s. Did you mean %s?", written.Kind, written.Group, edit.Value),
		Fix:      fmt.Sprintf("Write %s: %s.", edit.Field, edit.Value),
	}}
}

func meantKind(systems []rules.System, written schema.GroupKind) schema.GroupKind {
	var sameGroup, sameKind []string
	for _, system := range systems {
		for _, rule := range system.Rules {
			for _, kind := range rule.Kinds {
				if kind.Group == written.Group {
					sameGroup = append(sameGroup, kind.Kind)
				}
				if kind.Kind == written.Kind {
					sameKind = append(sameKind, kind.Group)
				}
			}
		}
	}
	if kind, near := suggest.Close(written.Kind, sameGroup); near {
		return schema.GroupKind{Group: written.Group, Kind: kind}
	}
	if group, near := suggest.Close(written.Group, sameKind); near {
		return schema.GroupKind{Group: group, Kind: written.Kind}
	}
	return schema.GroupKind{}
}

func unknownIgnores(pass *rules.Pass) (decisions []rules.Decision) {
	for _, id := range ignoredBy(pass) {
		if ids := ruleIDs(pass.Systems()); !slices.Contains(ids, id) {
			nearest, _ := suggest.Nearest(id, ids)
			decisions = append(decisions, rules.Decision{
				Outcome: rules.Warn, Field: rules.AnnotationField(ignoreAnnotation),
				Summary: fmt.Sprintf("The annotation %s names %s, which is no rule. Did you mean %s?", ignoreAnnotation, id, nearest),
				Fix:     "Correct the id; kubectl gpupolicy rules lists them.",
			})
		}
	}
	return decisions
}

func keysOf(systems []rules.System) map[string]bool {
	keys := map[string]bool{}
	for _, system := range systems {
		for _, key := range system.Keys {
			keys[key] = true
		}
	}
	return keys
}
