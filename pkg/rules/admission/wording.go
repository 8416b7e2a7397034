package admission

import (
	"cmp"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/suggest"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/apiserver"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// fault is one of the server's errors, with the object that it is about.
type fault struct {
	apiserver.Fault
	pass *rules.Pass
}

// word puts a fault into plain words: its own if it is a common slip, and else those of its type.
func word(pass *rules.Pass, found apiserver.Fault) (decisions []rules.Decision) {
	f := fault{found, pass}
	switch {
	case f.OnUpdate:
		return []rules.Decision{f.immutable()}
	case isResources(f.Field):
		decisions = f.resources()
	default:
		decisions = f.slip()
	}
	if decisions == nil {
		decisions = []rules.Decision{f.general()}
	}
	for i := range decisions {
		decision := &decisions[i]
		decision.Rule, decision.Outcome, decision.Field = cmp.Or(decision.Rule, f.rule()), rules.Deny, cmp.Or(decision.Field, f.Field)
		decision.RefusedBy = rules.ByValidation
	}
	return decisions
}

func (f fault) rule() string {
	switch {
	case f.Field == nameField:
		return nameRule
	case isResources(f.Field):
		return invalidResourcesRule
	case f.pass.Kind == kinds.Pod || strings.Contains(f.Field, "template.spec"):
		return invalidPodRule
	}
	return invalidRule
}

// outline leaves out a path's indexes and keys: "spec.containers[].image".
func outline(path string) string {
	var bare strings.Builder
	for path != "" {
		before, after, indexed := strings.Cut(path, "[")
		bare.WriteString(before)
		if indexed {
			bare.WriteString("[]")
		}
		_, path, _ = strings.Cut(after, "]")
	}
	return bare.String()
}

// parent is the path of what holds the field.
func (f fault) parent() string { return f.Field[:max(strings.LastIndex(f.Field, "."), 0)] }

// item is the path of the innermost list item around the field.
func (f fault) item() string { return f.Field[:strings.LastIndex(f.Field, "]")+1] }

// podSpec is the path of the pod spec around the field.
func (f fault) podSpec() string {
	const inTemplate = "template.spec"
	at := strings.LastIndex(f.Field, inTemplate)
	if at < 0 {
		return "spec"
	}
	return f.Field[:at+len(inTemplate)]
}

// containerField is the path of the container around the field, or "".
func (f fault) containerField() string {
	before, after, found := strings.Cut(f.Field, "ontainers[")
	if !found {
		return ""
	}
	index, _, _ := strings.Cut(after, "]")
	return before + "ontainers[" + index + "]"
}

// container names the container around the field, to start a sentence.
func (f fault) container() string {
	name := f.text(f.containerField() + ".name")
	if name == "" {
		return "A container"
	}
	return "Container " + name
}

func (f fault) text(path string) string { return fieldpath.String(f.pass.Object.Object, path) }

// names returns the names of a list's items.
func (f fault) names(path string) (names []string) {
	for _, item := range fieldpath.List(f.pass.Object.Object, path) {
		names = append(names, fieldpath.String(item, "name"))
	}
	return names
}

// shortField is the field as seen from its pod spec or container, where the line says the rest.
func (f fault) shortField() string {
	container := f.containerField()
	if container != "" && container != f.Field {
		return strings.TrimPrefix(f.Field, container+".") + " of " + strings.ToLower(f.container()[:1]) + f.container()[1:]
	}
	return strings.TrimPrefix(f.Field, f.podSpec()+".")
}

// detail is the server's remark without its examples and regular expressions.
func (f fault) detail() string {
	detail, _, _ := strings.Cut(f.Detail, " (e.g. ")
	detail, _, _ = strings.Cut(detail, " (regex used ")
	return strings.TrimSuffix(strings.ReplaceAll(detail, "`", ""), ".")
}

// general quotes a value only from a fixed set, since another may be a credential.
func (f fault) general() rules.Decision {
	what := f.shortField()
	remark := ""
	if f.detail() != "" {
		remark = ": " + f.detail()
	}
	switch f.Type {
	case field.ErrorTypeRequired:
		return rules.Decision{Summary: fmt.Sprintf("The field %s is required%s.", what, remark), Fix: "Set it, or check its indentation."}
	case field.ErrorTypeForbidden:
		return rules.Decision{Summary: fmt.Sprintf("The field %s is not allowed here%s.", what, remark), Fix: "Remove it, or change what rules it out."}
	case field.ErrorTypeDuplicate:
		return rules.Decision{Summary: fmt.Sprintf("The field %s repeats an earlier entry.", what), Fix: "Remove one of the two, or make them differ."}
	case field.ErrorTypeNotFound:
		return rules.Decision{Summary: fmt.Sprintf("The field %s names something that the pod does not have%s.", what, remark), Fix: "Correct the name, or add what it names."}
	case field.ErrorTypeNotSupported:
		return f.unsupported()
	}
	return rules.Decision{Summary: fmt.Sprintf("The field %s is not valid%s.", what, remark), Fix: "Change its value to meet that."}
}

func (f fault) unsupported() rules.Decision {
	// For a strategy, the server names the whole and means its type.
	if f.text(f.Field+".type") != "" {
		f.Field += ".type"
		f.Value = f.text(f.Field)
	}
	var allowed []string
	for i, part := range strings.Split(f.Detail, `"`) {
		if i%2 == 1 && part != "" {
			allowed = append(allowed, part)
		}
	}
	decision := rules.Decision{
		Field:   f.Field,
		Summary: fmt.Sprintf("The field %s cannot be %.60q.", f.shortField(), f.Value),
		Fix:     fmt.Sprintf("Use %s.", cmp.Or(phrase.Or(allowed), "another value")),
	}
	meant, near := suggest.Close(f.Value, allowed)
	if near {
		decision.Fix, decision.Edits = fmt.Sprintf("Write %s.", meant), []rules.Edit{{Field: f.Field, Value: meant}}
	}
	return decision
}

func (f fault) immutable() rules.Decision {
	kind := f.pass.Kind.Kind
	decision := rules.Decision{
		Rule: immutableRule, Outcome: rules.Deny, Field: f.Field,
		Summary: fmt.Sprintf("The stored %s cannot be updated so: %s %s.", kind, f.Field, f.detail()),
		Fix:     fmt.Sprintf("Delete the %s and create it again, give the new one another name, or undo the change.", kind),
	}
	if len(f.Changed) > 0 {
		decision.Field = f.Changed[0]
		decision.Summary = fmt.Sprintf("The %s exists already, and its %s cannot change.", kind, phrase.Few(f.Changed))
	}
	if f.pass.Kind == kinds.StatefulSet {
		decision.Fix = "Delete the StatefulSet with --cascade=orphan, which keeps its pods, and create it again. Or undo the change."
	}
	return decision
}
