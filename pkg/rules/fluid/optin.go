package fluid

import (
	"fmt"
	"slices"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// explainNoCall speaks only for a pod that looks as if it were meant for Fluid.
func (c *call) explainNoCall() {
	if c.optedIn() {
		c.leftAlone("the selectors of the installed configuration "+webhookConfiguration+" exclude it or its namespace", "")
		return
	}
	var signs []string
	mounts := c.visibleDatasets()
	for _, m := range mounts {
		signs = append(signs, "mounts dataset "+m.ref.Name)
	}
	for _, label := range c.schedLabels() {
		signs = append(signs, "has the label "+label)
	}
	label, miss, field := c.missedOptIn()
	if len(signs) == 0 && miss == "" {
		return
	}
	if why, field := c.switchedOff(); why != "" {
		c.leftAlone(why, field)
		return
	}
	if c.labels[serverfulLabel] == "false" || c.labels[serverlessLabel] == "false" {
		c.leftAlone(`its opt-in label is "false"`, "metadata.labels")
		return
	}
	decision := rules.Decision{Outcome: rules.Warn, Field: field, Summary: "Fluid leaves the pod alone, because it lacks the label " + label + "=true."}
	if miss == "" && len(mounts) > 0 && !slices.ContainsFunc(mounts, c.lacksOwnCacheTerm) {
		decision.Outcome = rules.Note
		decision.Summary += " The pod has its own cache affinity."
		c.decide(ruleOptIn, decision)
		return
	}
	if lost := "no cache affinity and no mount propagation"; len(signs) > 0 {
		if label == serverlessLabel {
			lost = "no FUSE sidecar"
		}
		decision.Summary += " It " + phrase.And(signs) + ", but gets " + lost + "."
	}
	decision.Summary += miss
	c.decide(ruleOptIn, c.adviseOptIn(decision, label))
}

// adviseOptIn proposes the label, unless the webhook would damage the pod.
func (c *call) adviseOptIn(decision rules.Decision, label string) rules.Decision {
	harmed := c.unknownFields()
	if len(fieldpath.List(c.pod, resourceClaimsField)) > 0 {
		harmed = []string{resourceClaimsField}
	}
	if len(harmed) == 0 {
		decision.Fix = fmt.Sprintf(`Add the label %s: "true" to %s.`, label, c.podInGit())
		decision.Edits = []rules.Edit{{Field: rules.LabelField(label), Value: "true"}}
		if c.pass.Operation != rules.Create {
			decision.Fix += " Only a new pod is changed, so this one has to be replaced."
		}
		return decision
	}
	decision.Summary += " Do not opt in: the webhook would break " + phrase.Few(harmed) + "."
	decision.Fix = "Write the cache affinity yourself in " + c.podInGit()
	if labels := c.schedLabels(); len(labels) > 0 {
		decision.Fix += ", and remove " + phrase.And(labels)
	} else {
		decision.Outcome = rules.Note
	}
	decision.Fix += "."
	return decision
}

// missedOptIn finds an attempt to opt in that does not work, and the label that was meant.
func (c *call) missedOptIn() (label, sentence, field string) {
	for _, label := range []string{serverfulLabel, serverlessLabel} {
		if value, present := c.labels[label]; present && value != "false" {
			return label, fmt.Sprintf(` The value must be exactly "true", not %q.`, value), rules.LabelField(label)
		}
		if fieldpath.Map(c.pod, "metadata.annotations")[label] != nil {
			return label, " An annotation does not opt in.", rules.AnnotationField(label)
		}
		if parent := c.pass.Parent; parent != nil && parent.Kind != kinds.Pod {
			if value, _ := parent.Label(label); value == "true" && c.labels[label] == "" {
				return label, fmt.Sprintf(" The label on the %s itself does not reach its pods.", parent.Kind.Kind), "metadata.labels"
			}
		}
	}
	if c.labels[oldServerlessLabel] == "true" {
		return serverlessLabel, " The older label " + oldServerlessLabel + " does not reach the webhook by itself.", rules.LabelField(oldServerlessLabel)
	}
	return serverfulLabel, "", "metadata.labels"
}
