package explain

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

const limitRule = "input/limit"

// inputSystem holds the rules about the input itself.
func inputSystem() rules.System {
	return rules.System{Keys: []string{ignoreAnnotation}, Rules: []rules.Rule{{
		ID: "input/lossy-file", Stage: rules.Decode, Run: onInput(lossyFile),
		Doc: "kubectl would silently drop or override part of the file. Examples are a duplicate key, and two files joined without ---.",
	}, {
		ID: "input/duplicate", Stage: rules.Decode, Run: onInput(duplicate),
		Doc: "The inputs define one object twice, differently. Both are sent and the later one wins, so what depends on the object is unknown.",
	}, {
		ID: "input/not-installed", Stage: rules.Decode, Run: onInput(notInstalled),
		Doc: "The API server refuses a kind or version that it does not serve.",
	}, {
		ID: "input/apply", Stage: rules.Validate, Run: onInput(applied),
		Doc:  "An input is merged with its stored object as kubectl apply does it, or as server-side apply does if that is how the object was applied. A field that was removed from the file goes, and one that a controller set stays. This rule speaks when that merge cannot be reproduced, or the answer turns on a field of which an older snapshot does not say whether it was applied.",
		Also: []rules.Topic{{ID: unreadRule, Doc: "An answer depends on a read that was forbidden, or on something that the snapshot does not hold. The rules went on without it, so what they did not find may still be there."}},
	}, {
		ID: "input/unread-label", Stage: rules.Validate, Run: unreadLabels,
		Doc: "A label is meant for a system that is not installed, so it has no effect.",
	}, {
		ID: "input/near-miss", Stage: rules.Validate, Run: nearMisses,
		Doc: "A label or annotation key, a kind or an API group is a slip of the hand away from one that a modelled system reads. They match exactly, so it has no effect.",
	}, {
		ID: limitRule, Stage: rules.Decode, Kinds: []schema.GroupKind{kinds.Pod}, Run: tooManyTerms,
		Doc: fmt.Sprintf("An input is past a limit of this plugin, and is not checked. At most %d objects derive from one input, and a pod has at most %d required node affinity terms.", rules.MaxDerived, rules.MaxTerms),
	}}}
}

func onInput(check func(*rules.Pass) []rules.Decision) func(*rules.Pass) []rules.Decision {
	return func(pass *rules.Pass) []rules.Decision {
		if file, _ := pass.Input(); file == nil || pass.Parent != nil {
			return nil
		}
		return check(pass)
	}
}

func sentence(text string) string {
	if text == "" || strings.HasSuffix(text, ".") || strings.HasSuffix(text, "?") {
		return text
	}
	return text + "."
}

func lossyFile(pass *rules.Pass) (decisions []rules.Decision) {
	file, _ := pass.Input()
	for _, warning := range file.Warnings {
		decisions = append(decisions, rules.Decision{
			Outcome: rules.Warn, Field: warning.Field, Line: warning.Line, Summary: sentence(warning.Message), Fix: sentence(phrase.Capital(warning.Fix)),
		})
	}
	return decisions
}

func duplicate(pass *rules.Pass) []rules.Decision {
	if !pass.Cluster.Ambiguous(cluster.RefOf(pass.Written)) {
		return nil
	}
	return []rules.Decision{{
		Outcome: rules.Warn, Field: "metadata.name",
		Summary: fmt.Sprintf("%s is defined more than once in the input, differently, and the last to be applied wins.", pass.Result.Subject),
		Fix:     "Keep one definition, or give the others names of their own.",
	}}
}

func notInstalled(pass *rules.Pass) []rules.Decision {
	for _, system := range pass.Systems() {
		component := system.Component
		if component == nil || !slices.Contains(component.Groups, pass.Kind.Group) {
			continue
		}
		if release := pass.Release(component); release.Name == rules.None {
			return []rules.Decision{{
				Outcome: rules.Deny, Field: "kind",
				Summary: fmt.Sprintf("%s is not installed, so the API server does not know the kind %s.", component.Title, pass.Kind.Kind),
				Fix:     fmt.Sprintf("Install %s.", component.Title),
			}}
		} else if release.Origin != rules.Default {
			return nil
		}
	}
	if pass.Cluster.Served(pass.Object.GroupVersionKind()) != cluster.Absent {
		return nil
	}
	if definition, presence := pass.Cluster.Definition(pass.Kind); presence == cluster.Found && pass.Cluster.IsInput(cluster.RefOf(definition)) {
		return nil
	}
	return []rules.Decision{{
		Outcome: rules.Deny, Field: "apiVersion",
		Summary: fmt.Sprintf("The cluster serves no kind %s in %s.", pass.Object.GetKind(), pass.Object.GetAPIVersion()),
		Fix:     "Install its CustomResourceDefinition, or use a kind and version that kubectl api-resources lists.",
	}}
}

func unreadLabels(pass *rules.Pass) (decisions []rules.Decision) {
	for _, system := range pass.Systems() {
		if system.Component == nil || pass.Release(system.Component).Name != rules.None {
			continue
		}
		for _, key := range system.Keys {
			if _, labelled := pass.Label(key); labelled {
				decisions = append(decisions, rules.Decision{
					Outcome: rules.Note, Field: rules.LabelField(key),
					Summary: fmt.Sprintf("The label %s has no effect: nothing in view shows that %s is installed.", key, system.Component.Title),
				})
			}
		}
	}
	return decisions
}

func applied(pass *rules.Pass) []rules.Decision {
	_, mergeError := pass.Input()
	if doubt, ok := errors.AsType[*unrecordedApply](mergeError); ok {
		return []rules.Decision{doubt.decision()}
	}
	if mergeError != nil {
		return []rules.Decision{{
			Outcome: rules.Unknown,
			Summary: fmt.Sprintf("What kubectl apply would send is not known, because of a fault in %v.", mergeError),
			Fix:     "Mend the list that the message names, or pass --replace to judge the file as it stands.",
		}}
	}
	if pass.Old == nil && !pass.Cluster.Local() && pass.Kind != kinds.Secret && len(pass.Result.Checked) > 0 && !storedVersionKnown(pass) {
		pass.Assume(fmt.Sprintf("Stored objects of kind %s are not in view, so such inputs are judged as creates.", pass.Kind.Kind))
	}
	return nil
}

// storedVersionKnown counts a failed read as a miss, but not a kind that no snapshot holds.
func storedVersionKnown(pass *rules.Pass) bool {
	known := func() bool {
		_, presence := pass.Cluster.Stored(cluster.RefOf(pass.Written))
		return presence != cluster.Unknown
	}
	if slices.ContainsFunc(pass.Cluster.Gaps(), func(gap cluster.Gap) bool { return gap.Kind == pass.Kind }) {
		return known()
	}
	return cluster.Optional(pass.Cluster, known)
}

func tooManyTerms(pass *rules.Pass) []rules.Decision {
	terms, _ := pass.Get(rules.RequiredTermsField).([]any)
	if len(terms) <= rules.MaxTerms {
		return nil
	}
	return []rules.Decision{{
		Outcome: rules.Unknown, Field: rules.RequiredTermsField,
		Summary: fmt.Sprintf("The pod has %d required node affinity terms, and the limit is %d, so it was not checked.", len(terms), rules.MaxTerms),
		Fix:     "Merge terms that differ in one value into one term with several values.",
	}}
}

func ruleIDs(systems []rules.System) (ids []string) {
	for _, system := range systems {
		for _, rule := range system.Rules {
			for _, listed := range rule.Listed() {
				ids = append(ids, listed.ID)
			}
		}
	}
	return ids
}
