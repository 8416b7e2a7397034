package explain

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/manifest"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

const placeholderRule = "input/placeholder"

// unrenderedSystem holds the rules about files that a tool has yet to fill in, or has filled in with nothing.
func unrenderedSystem() rules.System {
	return rules.System{Rules: []rules.Rule{{
		ID: "input/not-checked", Stage: rules.Decode, Run: onInput(notChecked),
		Doc: "A walk of a directory found something that may be right, but that it cannot read as it is. Examples are an overlay with a remote base, and a template with conditions.",
	}, {
		ID: placeholderRule, Stage: rules.Validate, Run: onInput(unfilled),
		Doc: "A walk of a directory found a placeholder such as ${GPUS} where a number or a name belongs. What depends on it is not known, and the rest of the object is judged.",
	}, {
		ID: "input/empty-limit", Stage: rules.Decode, Run: onInput(emptyLimits),
		Doc: "The limit of a GPU or another device has no value, as after a variable that was not set. The pod gets none, and may run on a node without any.",
	}}}
}

// notChecked is the first rule to see an input, so it also names the subject as its file does.
func notChecked(pass *rules.Pass) []rules.Decision {
	file, _ := pass.Input()
	found := file.Found
	if found == nil {
		return nil
	}
	pass.Result.Kustomization, pass.Result.Subject.Name = found.Kustomization, found.Name
	if found.Namespace != "" && pass.Result.Subject.Namespace != "" {
		pass.Result.Subject.Namespace = found.Namespace
	}
	if found.Unread == "" {
		return nil
	}
	pass.Result.Subject = rules.Subject{Kind: pass.Kind.Kind}
	return []rules.Decision{{Outcome: rules.Unknown, Summary: found.Unread, Fix: found.Fix}}
}

func placeholdersOf(file *manifest.Object) []manifest.Placeholder {
	if file.Found == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(file.Found.Placeholders), func(p manifest.Placeholder) bool { return p.Literal })
}

func unfilled(pass *rules.Pass) []rules.Decision {
	file, _ := pass.Input()
	if placeholders := placeholdersOf(file); len(placeholders) > 0 {
		return []rules.Decision{notFilledIn(placeholders...)}
	}
	return nil
}

func notFilledIn(placeholders ...manifest.Placeholder) rules.Decision {
	var texts []string
	for _, p := range placeholders {
		texts = appendNew(texts, p.Text)
	}
	return rules.Decision{
		Rule: placeholderRule, Outcome: rules.Unknown, Field: placeholders[0].Field, Line: placeholders[0].Line, Fix: manifest.RenderFirst,
		Summary: fmt.Sprintf("%s %s not filled in, so only the rest of the object was checked.", phrase.Few(texts), phrase.Plural(len(texts), "is", "are")),
	}
}

// allowingForPlaceholders returns the systems with rules that blame no author for a placeholder or its stand-in.
func allowingForPlaceholders(systems []rules.System) []rules.System {
	for i := range systems {
		systems[i].Rules = slices.Clone(systems[i].Rules)
		for j, rule := range systems[i].Rules {
			systems[i].Rules[j].Run = func(pass *rules.Pass) []rules.Decision {
				decisions := rule.Run(pass)
				if file, _ := pass.Input(); file != nil && len(decisions) > 0 && rule.ID != placeholderRule {
					return allowFor(file, pass, decisions)
				}
				return decisions
			}
		}
	}
	return systems
}

func allowFor(file *manifest.Object, pass *rules.Pass, decisions []rules.Decision) (allowed []rules.Decision) {
	if !slices.ContainsFunc(decisions, func(d rules.Decision) bool { return d.Outcome.IsFinding() }) {
		return decisions
	}
	for _, decision := range decisions {
		if file.Found == nil || len(file.Found.Placeholders) == 0 || !decision.Outcome.IsFinding() {
			if decision.Outcome == rules.Deny && manifest.IsPlaceholder(pass.Get(decision.Field)) {
				decision.Fix, decision.Edits = manifest.RenderFirst, nil
			}
			allowed = append(allowed, decision)
			continue
		}
		field, _ := pass.RootField(decision.Field)
		i := slices.IndexFunc(file.Found.Placeholders, func(p manifest.Placeholder) bool { return mayCause(p, field, decision, pass) })
		reported := len(placeholdersOf(file)) > 0
		switch {
		case i >= 0 && !reported && !hasPlaceholderFinding(pass.Result.Decisions, allowed):
			unknown := notFilledIn(file.Found.Placeholders[i])
			unknown.Field = decision.Field
			allowed = append(allowed, unknown)
		case i >= 0, reported && decision.Outcome == rules.Unknown:
		default:
			allowed = append(allowed, decision)
		}
	}
	return allowed
}

func hasPlaceholderFinding(lists ...[]rules.Decision) bool {
	return slices.ContainsFunc(slices.Concat(lists...), func(d rules.Decision) bool { return d.Rule == placeholderRule })
}

// steering are the keys below which a name decides where, or whether, a pod can run.
var steering = []string{
	"nodeSelector", "nodeName", "affinity", "tolerations", "topologySpreadConstraints", "claimName", "resourceClaims",
	"runtimeClassName", "storageClassName", "priorityClassName", "schedulerName",
}

// mayCause reports whether a finding at a field of the input may be due to a placeholder.
func mayCause(p manifest.Placeholder, field string, decision rules.Decision, pass *rules.Pass) bool {
	at, of := fieldpath.Split(p.Field), fieldpath.Split(field)
	within := func(inner, outer []string) bool {
		return strings.HasPrefix(strings.Join(inner, ".")+".", strings.Join(outer, ".")+".")
	}
	parent := at[:len(at)-1]
	switch {
	case within(of, at):
		return true
	case p.Literal:
		return false
	case decision.Outcome == rules.Block:
		return slices.ContainsFunc(at, func(step string) bool { return slices.Contains(steering, step) }) ||
			(p.Field == "metadata.namespace" && !pass.Cluster.Local())
	case slices.Contains(at, "resources"):
		// A request is held against its limit, and either may be named.
		resources := at[:slices.Index(at, "resources")+1]
		return within(of, resources) && (len(of) <= len(parent) || of[len(of)-1] == at[len(at)-1])
	case slices.Contains(at, "labels") || slices.Contains(at, "matchLabels"):
		return slices.Equal(of, parent)
	case p.Untyped && len(of) == len(at) && within(of, parent):
		// A number is held against its neighbours, as a minimum is against the replicas.
		number, isNumber := pass.Get(decision.Field).(int64)
		return isNumber && number >= 0
	}
	return p.Untyped && len(parent) > 1 && slices.Equal(of, parent)
}

func emptyLimits(pass *rules.Pass) (decisions []rules.Decision) {
	if !hasNull(pass.Written.Object["spec"]) {
		return nil
	}
	for _, field := range emptyDeviceLimits(pass.Written.Object["spec"], "spec") {
		steps := fieldpath.Split(field)
		decisions = append(decisions, rules.Decision{
			Outcome: rules.Warn, Field: field,
			Summary: fmt.Sprintf("The limit of %s has no value, so the container gets none and can land on a node without any.", steps[len(steps)-1]),
			Fix:     "Write the number. If a variable stood there, set it before you render the file.",
		})
	}
	return decisions
}

// hasNull spares most objects the search that spells out each path.
func hasNull(value any) bool {
	switch value := value.(type) {
	case map[string]any:
		for _, entry := range value {
			if entry == nil || hasNull(entry) {
				return true
			}
		}
	case []any:
		return slices.ContainsFunc(value, hasNull)
	}
	return false
}

func emptyDeviceLimits(value any, path string) (fields []string) {
	for i, item := range fieldpath.List(value, "") {
		fields = append(fields, emptyDeviceLimits(item, fieldpath.Index(path, i))...)
	}
	entries := fieldpath.Map(value, "")
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		if entries[key] == nil && strings.Contains(key, "/") && strings.HasSuffix(path, ".limits") {
			fields = append(fields, fieldpath.Key(path, key))
		}
		fields = append(fields, emptyDeviceLimits(entries[key], fieldpath.Step(path, key))...)
	}
	return fields
}
