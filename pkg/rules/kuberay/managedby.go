package kuberay

import (
	"fmt"
	"strings"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/shape"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

const topField = "spec.managedBy"

var dropNull = rules.Rule{
	ID: "kuberay/managed-by-null", Stage: rules.Mutate, Kinds: allKinds,
	Doc: "The API server drops managedBy: null, which then counts as absent.",
	Run: func(pass *rules.Pass) []rules.Decision {
		for _, field := range layouts[pass.Kind].managedByFields() {
			spec := fieldpath.Map(pass.Object.Object, strings.TrimSuffix(field, ".managedBy"))
			if value, present := spec["managedBy"]; present && value == nil {
				pass.SetDefault(field, nil)
			}
		}
		return nil
	},
}

var managedByUnknown = rules.Rule{
	ID: "kuberay/managed-by-unknown", Stage: rules.Validate, Kinds: allKinds, ModelsCRD: true,
	Doc: "managedBy is refused as an unknown field where the release or API version lacks it. " +
		"It exists from v1.3, on a RayService's own spec from v1.6, and never in ray.io/v1alpha1 or on a RayCronJob's own spec.\n\n" +
		"A client that does not ask for strict validation gets a warning instead. The field is then dropped, and the operator runs the object.",
	Run: checkUnknown,
}

func checkUnknown(pass *rules.Pass) (decisions []rules.Decision) {
	if pass.Operation == rules.Stored {
		return nil
	}
	fields := layouts[pass.Kind].managedByFields()
	if pass.Kind == rayCronJob {
		fields = append(fields, topField)
	}
	for _, field := range fields {
		if !pass.Cluster.Sends(pass.Submitted, field) {
			decisions = append(decisions, dropAdded(pass, field)...)
			continue
		}
		if lacks, remedy := whoLacks(pass, field); lacks != "" {
			decisions = append(decisions, rules.Decision{
				Outcome: rules.Deny, Field: field,
				Summary: fmt.Sprintf("%s has no field %s, and kubectl asks for strict validation.", lacks, field),
				Fix:     "Remove the field, or " + remedy + ".", Edits: []rules.Edit{{Field: field}},
			})
		}
	}
	return decisions
}

// dropAdded prunes the field where a webhook has set it, which strict validation does not see.
func dropAdded(pass *rules.Pass, field string) []rules.Decision {
	if pass.Operation != rules.Create || pass.Get(field) == nil {
		return nil
	}
	lacks, remedy := whoLacks(pass, field)
	if lacks == "" {
		return nil
	}
	pass.Set(field, nil)
	return []rules.Decision{{
		Outcome: rules.Warn, Field: field, Fix: "Use a queue without MultiKueue, or " + remedy + ".",
		Summary: fmt.Sprintf("%s has no field %s, so the API server drops the value that Kueue sets.", lacks, field),
	}}
}

var managedByValue = rules.Rule{
	ID: "kuberay/managed-by-value", Stage: rules.Validate, Kinds: allKinds, ModelsCRD: true,
	Doc: "managedBy is exactly " + byOperator + " or " + byMultiKueue + ". Case and spaces count, and the empty string is refused.",
	Run: eachManagedBy(checkValue),
}

var managedByImmutable = rules.Rule{
	ID: "kuberay/managed-by-immutable", Stage: rules.Validate, Kinds: allKinds, ModelsCRD: true,
	Doc: "An update cannot change managedBy from one value to another. It can add or remove the field.",
	Run: eachManagedBy(func(pass *rules.Pass, field string, value any) *rules.Decision {
		stored := storedValue(pass, field)
		if lacks, _ := whoLacks(pass, field); stored == "" || value == stored || lacks != "" {
			return nil
		}
		decision := &rules.Decision{
			Outcome: rules.Deny,
			Summary: fmt.Sprintf("%s is stored as %s and cannot be changed.", field, stored),
			Fix:     fmt.Sprintf("Write %s, or delete the %s and create it again.", stored, pass.Kind.Kind),
			Edits:   []rules.Edit{{Field: field, Value: stored}},
		}
		if stored == byMultiKueue {
			decision.Summary += " In a MultiKueue queue, Kueue sets that value on create, whatever the file says."
		}
		return decision
	}),
}

var managedByHandover = rules.Rule{
	ID: "kuberay/managed-by-handover", Stage: rules.Validate, Kinds: allKinds,
	Doc: "Adding or removing managedBy: " + byMultiKueue + " gets past its immutability, and changes who runs an object that may be running.",
	Run: checkHandover,
}

// eachManagedBy runs a check on each managedBy that the object has.
func eachManagedBy(check func(pass *rules.Pass, field string, value any) *rules.Decision) func(*rules.Pass) []rules.Decision {
	return func(pass *rules.Pass) (decisions []rules.Decision) {
		for _, field := range layouts[pass.Kind].managedByFields() {
			if value := pass.Get(field); value != nil {
				if decision := check(pass, field, value); decision != nil {
					decision.Field = field
					decisions = append(decisions, *decision)
				}
			}
		}
		return decisions
	}
}

// whoLacks names the API version or release that does not have the field, and the way to get it.
func whoLacks(pass *rules.Pass, field string) (who, remedy string) {
	needs := hasManagedBy
	if pass.Kind == rayService && field == topField {
		needs = serviceHasManagedBy
	}
	switch {
	case pass.Kind == rayCronJob && field == topField:
		return "A RayCronJob", "move it into spec.jobTemplate"
	case isAlpha(pass):
		return "A " + pass.Kind.Kind + " in ray.io/v1alpha1", "use ray.io/v1"
	case !pass.Has(needs):
		return "A " + pass.Kind.Kind + " of " + pass.Named(component), "upgrade KubeRay to " + needs.From + " or later, with its CRDs, which helm upgrade leaves as they are"
	}
	return "", ""
}

func storedValue(pass *rules.Pass, field string) string {
	if pass.Old == nil {
		return ""
	}
	return fieldpath.String(pass.Old.Object, field)
}

func checkValue(pass *rules.Pass, field string, value any) *rules.Decision {
	if lacks, _ := whoLacks(pass, field); lacks != "" || value == byOperator || value == byMultiKueue {
		return nil
	}
	text, isText := value.(string)
	found := shape.Describe(value)
	if isText {
		found = fmt.Sprintf("%.80q", text)
	}
	decision := &rules.Decision{
		Outcome: rules.Deny,
		Summary: fmt.Sprintf("%s is %s, but it must be exactly %s or %s.", field, found, byOperator, byMultiKueue),
		Fix:     "Leave the key out, and this cluster's operator runs the object.", Edits: []rules.Edit{{Field: field}},
	}
	meant := storedValue(pass, field)
	for _, allowed := range []string{byOperator, byMultiKueue} {
		if short := strings.ToLower(strings.TrimSpace(text)); meant == "" && short != "" && strings.Contains(allowed, short) {
			meant = allowed
		}
	}
	if meant != "" {
		decision.Fix, decision.Edits[0].Value = "Write "+meant+".", meant
	}
	return decision
}

func checkHandover(pass *rules.Pass) []rules.Decision {
	if pass.Old == nil || pass.Kind == rayCronJob {
		return nil
	}
	const field = topField
	decision := rules.Decision{Outcome: rules.Warn, Field: field}
	switch stored, value := storedValue(pass, field), pass.Get(field); {
	case stored == "" && value == byMultiKueue:
		decision.Summary = "Adding spec.managedBy makes the operator abandon this " + pass.Kind.Kind + ", and any pods that it has keep running."
		decision.Fix = "Leave the field out, or delete the object and create it again with the field."
		decision.Edits = []rules.Edit{{Field: field}}
	case stored == byMultiKueue && value == nil:
		decision.Summary = "This update removes spec.managedBy, so the operator here starts the " + pass.Kind.Kind + ", even if a worker cluster already runs it."
		decision.Fix = "If it is in a MultiKueue queue, keep managedBy: " + byMultiKueue + ". If nobody runs it, go ahead."
		decision.Edits = []rules.Edit{{Field: field, Value: byMultiKueue}}
	default:
		return nil
	}
	return []rules.Decision{decision}
}
