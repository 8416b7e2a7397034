package grove

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

var autoEnrol = rules.Rule{
	ID: "grove/auto-enrol", Stage: rules.Mutate, Kinds: onSets, Run: onSet(enrol),
	Doc: "From v0.1.0-alpha.6 to alpha.8, Grove enrols each new GPU set in multi-node NVLink. " +
		"It sets " + autoKey + " to enabled if the switch is on and the set lacks that annotation.\n\n" +
		"alpha.6 also does so on update and then refuses its own change, so a GPU set that is older than the switch cannot be changed.",
}

func enrol(pass *rules.Pass, s *set) []rules.Decision {
	if s.generation != automatic || s.has(autoKey) || !s.hasGPUs() || (pass.Operation != rules.Create && !pass.Has(enrolsOnUpdate)) {
		return nil
	}
	field, found := s.field(autoKey), switchOf(pass)
	switch {
	case found.state == switchOff:
		return nil
	case found.state == switchUnclear:
		return []rules.Decision{found.unclear(field, "Whether Grove enrols the set in multi-node NVLink")}
	case pass.Operation == rules.Stored || (pass.Old != nil && pass.Old.GetAnnotations()[autoKey] == ""):
		return []rules.Decision{{
			Outcome: rules.Deny, Field: field, Because: found.because,
			Summary: "This release adds " + autoKey + " to a GPU set on update, and then refuses that addition.",
			Fix:     "Have an administrator upgrade Grove, or turn " + switchField + " off for the time of the change.",
		}}
	}
	pass.Set(field, enabled)
	return []rules.Decision{{
		Outcome: rules.Changed, Field: field, Because: found.because,
		Summary: "Grove adds " + autoKey + ": enabled, because a clique asks for GPUs. The value disabled opts a new set out.",
	}}
}

func validatedLevels(pass *rules.Pass, s *set) []*level {
	switch {
	case s.generation == beforeMNNVL:
		return nil
	case !pass.Has(knowsGroup):
		return []*level{&s.level}
	case s.generation == automatic:
		return slices.DeleteFunc(s.levels(), func(at *level) bool { return slices.Contains(s.scalingGroups, at) })
	}
	return s.levels()
}

func validatedKeys(pass *rules.Pass, s *set) []string {
	switch {
	case s.generation == grouped:
		return []string{groupKey}
	case !pass.Has(knowsGroup):
		return []string{autoKey}
	}
	return []string{autoKey, groupKey}
}

var invalidAnnotation = rules.Rule{
	ID: "grove/invalid-annotation", Stage: rules.Validate, Kinds: onSets, Run: onSet(checkValues),
	Doc: "Grove refuses a new set whose NVLink annotations are malformed, on any level. " + groupKey + " must be a DNS label. " +
		"Before v0.1.0-alpha.9, " + autoKey + " must be enabled or disabled, and disabled cannot stand beside a group.",
}

func checkValues(pass *rules.Pass, s *set) (decisions []rules.Decision) {
	if pass.Operation != rules.Create {
		return nil
	}
	keys := validatedKeys(pass, s)
	for _, at := range validatedLevels(pass, s) {
		hasAuto, hasGroup := at.has(autoKey) && slices.Contains(keys, autoKey), at.has(groupKey) && slices.Contains(keys, groupKey)
		auto := at.annotations[autoKey]
		if hasAuto && auto != enabled && auto != disabled {
			decisions = append(decisions, invalidAuto(at))
		}
		if hasGroup && len(validation.IsDNS1123Label(at.annotations[groupKey])) > 0 {
			decisions = append(decisions, invalidGroup(at))
		}
		if hasAuto && hasGroup && strings.EqualFold(auto, disabled) {
			decisions = append(decisions, rules.Decision{
				Outcome: rules.Deny, Field: at.path + ".annotations",
				Summary: fmt.Sprintf("The annotations of %s contradict each other: %s is %s, and %s asks for NVLink.", at, autoKey, auto, groupKey),
				Fix:     "Remove " + groupKey + " to opt out, or " + autoKey + " to opt in.",
				Edits:   []rules.Edit{{Field: at.field(groupKey)}},
			})
		}
	}
	return decisions
}

// meansOff reports whether a value was probably written to turn NVLink off.
func meansOff(value string) bool {
	return slices.Contains([]string{disabled, "disable", "false", "off", "no", noGroup}, strings.ToLower(strings.TrimSpace(value)))
}

func invalidAuto(at *level) rules.Decision {
	meant := enabled
	if meansOff(at.annotations[autoKey]) {
		meant = disabled
	}
	return rules.Decision{
		Outcome: rules.Deny, Field: at.field(autoKey),
		Summary: fmt.Sprintf("The annotation %s on %s is %.70q, but it must be exactly enabled or disabled.", autoKey, at, at.annotations[autoKey]),
		Fix:     "Write " + meant + ".",
		Edits:   []rules.Edit{{Field: at.field(autoKey), Value: meant}},
	}
}

var notInLabel = regexp.MustCompile(`[^a-z0-9]+`)

func invalidGroup(at *level) rules.Decision {
	meant := strings.Trim(notInLabel.ReplaceAllString(strings.ToLower(at.annotations[groupKey]), "-"), "-")
	if len(validation.IsDNS1123Label(meant)) > 0 {
		meant = "default"
	}
	return rules.Decision{
		Outcome: rules.Deny, Field: at.field(groupKey),
		Summary: fmt.Sprintf("The group %.70q on %s is no DNS label. It needs 1 to 63 characters from a-z, 0-9 and -, with no - at either end.", at.annotations[groupKey], at),
		Fix:     "Write a name such as " + meant + ".",
		Edits:   []rules.Edit{{Field: at.field(groupKey), Value: meant}},
	}
}

var immutable = rules.Rule{
	ID: "grove/immutable-annotation", Stage: rules.Validate, Kinds: onSets, Run: onSet(checkUnchanged),
	Doc: "An update cannot add, change or remove " + groupKey + " on any level. Before v0.1.0-alpha.9 the same holds for " + autoKey +
		", even where Grove added it. To change the choice, delete the set and create it again.",
}

func checkUnchanged(pass *rules.Pass, s *set) (decisions []rules.Decision) {
	if pass.Operation != rules.Update {
		return nil
	}
	stored := readSet(pass.Old, s.setName, s.generation).levels()
	for _, at := range validatedLevels(pass, s) {
		i := slices.IndexFunc(stored, at.sameAs)
		for _, key := range validatedKeys(pass, s) {
			if i >= 0 && (at.has(key) != stored[i].has(key) || at.annotations[key] != stored[i].annotations[key]) {
				decisions = append(decisions, changedAnnotation(at, stored[i], key))
			}
		}
	}
	return decisions
}

func (l *level) sameAs(other *level) bool { return l.noun == other.noun && l.name == other.name }

func changedAnnotation(at, stored *level, key string) rules.Decision {
	was, is := stored.annotations[key], at.annotations[key]
	decision := rules.Decision{
		Outcome: rules.Deny, Field: at.field(key),
		Summary: fmt.Sprintf("An update cannot change %s on %s from %q to %q.", key, at, was, is),
		Fix:     fmt.Sprintf("Keep %s: %s. For another choice, %s.", key, was, recreate),
		Edits:   []rules.Edit{{Field: at.field(key), Value: was}},
	}
	switch {
	case !stored.has(key):
		decision.Summary = fmt.Sprintf("An update cannot add %s to %s.", key, at)
		decision.Fix, decision.Edits[0].Value = "Leave it out, or "+recreate+".", nil
	case !at.has(key):
		decision.Summary = fmt.Sprintf("An update cannot remove %s: %s from %s.", key, was, at)
		if key == autoKey && was == enabled && at.name == "" {
			decision.Summary += " Grove may have added it itself; kubectl apply keeps such an annotation, and a replace drops it."
		}
	}
	return decision
}
