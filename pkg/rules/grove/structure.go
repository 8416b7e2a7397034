package grove

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/internal/decode"
)

// longestNames is the room that a pod's name leaves for the names of set, scaling group and clique.
const longestNames = 45

type (
	cliqueSpec struct {
		RoleName     string         `json:"roleName"`
		Replicas     int32          `json:"replicas"`
		MinAvailable int32          `json:"minAvailable"`
		PodSpec      corev1.PodSpec `json:"podSpec"`
	}
	cliqueShape struct {
		Spec cliqueSpec `json:"spec"`
	}
	setShape struct {
		Spec struct {
			Replicas int32 `json:"replicas"`
			Template struct {
				Cliques []struct {
					Name        string            `json:"name"`
					Labels      map[string]string `json:"labels"`
					Annotations map[string]string `json:"annotations"`
					Spec        cliqueSpec        `json:"spec"`
				} `json:"cliques"`
				ScalingGroups []struct {
					Name         string            `json:"name"`
					CliqueNames  []string          `json:"cliqueNames"`
					Annotations  map[string]string `json:"annotations"`
					Replicas     int32             `json:"replicas"`
					MinAvailable int32             `json:"minAvailable"`
				} `json:"podCliqueScalingGroups"`
			} `json:"template"`
		} `json:"spec"`
	}
)

var fieldTypes = rules.Rule{
	ID: "grove/field-type", Stage: rules.Decode, Kinds: []schema.GroupKind{setKind, cliqueKind}, Run: checkTypes,
	Reads: []rules.Read{
		{Kind: setKind, PodSpecs: []string{cliquesField + "[*].spec.podSpec"}, Fields: slices.Concat(
			[]string{"spec.replicas", rules.AnnotationField(autoKey), rules.AnnotationField(groupKey)},
			fieldsOfEach(cliquesField, "labels", "spec.roleName", "spec.replicas"),
			fieldsOfEach(scalingGroupsField, "cliqueNames", "replicas"))},
		{Kind: cliqueKind, PodSpecs: []string{"spec.podSpec"}, Fields: []string{"spec.replicas"}},
		{Kind: scalingGroupKind},
	},
	Doc: "The API server refuses a PodCliqueSet or PodClique with a field of the wrong type. Only grove.io/v1alpha1 is modelled.",
}

func fieldsOfEach(list string, fields ...string) (paths []string) {
	for _, field := range append(fields, "name", fieldpath.Key("annotations", autoKey), fieldpath.Key("annotations", groupKey)) {
		paths = append(paths, list+"[*]."+field)
	}
	return paths
}

func checkTypes(pass *rules.Pass) []rules.Decision {
	switch unmodelled := decode.Version(pass, "v1alpha1"); {
	case unmodelled != nil:
		return unmodelled
	case pass.Kind == setKind:
		return decode.Types[setShape](pass)
	case pass.Parent == nil:
		return decode.Types[cliqueShape](pass)
	}
	return nil
}

var structure = rules.Rule{
	ID: "grove/structure", Stage: rules.Validate, Kinds: onSets, Run: onSet(checkStructure),
	Doc: "Grove refuses a set whose cliques and scaling groups do not fit together. Names and roles are required and unique, " +
		"a clique is in at most one scaling group, and the names of set, scaling group and clique have at most 45 characters together. " +
		"An update cannot add, remove or rename cliques or scaling groups.\n\nThis is a part of Grove's validation, not all of it.",
}

func refusal(field, fix, format string, args ...any) rules.Decision {
	return rules.Decision{Outcome: rules.Deny, Field: field, Summary: fmt.Sprintf(format, args...), Fix: fix}
}

func checkStructure(pass *rules.Pass, s *set) []rules.Decision {
	switch {
	case pass.Operation == rules.Stored:
		return nil
	case len(s.cliques) == 0:
		return []rules.Decision{refusal(cliquesField, "Add one, or check the indentation of cliques.", "The set has no clique.")}
	}
	decisions := slices.Concat(checkNames(s), checkCliques(s), checkMembers(s))
	if pass.Old != nil {
		decisions = append(decisions, checkSameParts(s, readSet(pass.Old, s.setName, s.generation))...)
	}
	return decisions
}

func checkNames(s *set) (decisions []rules.Decision) {
	parts := s.levels()[1:]
	for i, at := range parts {
		if at.name == "" || slices.ContainsFunc(parts[:i], at.sameAs) {
			decisions = append(decisions, refusal(at.path+".name", "Give it a name of its own.", "A %s has no name, or that of an earlier one.", at.noun))
		}
	}
	return decisions
}

func checkCliques(s *set) (decisions []rules.Decision) {
	roles := map[string]bool{}
	for _, c := range s.cliques {
		role := fieldpath.String(c.content, "spec.roleName")
		if role == "" || roles[role] {
			decisions = append(decisions, refusal(c.path+".spec.roleName", "Give it a roleName of its own.", "Clique %s has no roleName, or that of an earlier clique.", c.name))
		}
		roles[role] = true
		if _, counted := fieldpath.Int(c.content, "spec.replicas"); !counted {
			decisions = append(decisions, refusal(c.path+".spec.replicas", "Set spec.replicas to its number of pods.", "Clique %s has no replicas, which is required.", c.name))
		}
		length := len(s.setName) + len(c.name)
		if c.scalingGroup != nil {
			length += len(c.scalingGroup.name)
		}
		if length > longestNames {
			decisions = append(decisions, refusal(c.path+".name", fmt.Sprintf("Shorten them by %d.", length-longestNames),
				"The names of the set, clique %s and its scaling group, if any, have %d characters together, and Grove allows %d.", c.name, length, longestNames))
		}
	}
	return decisions
}

func checkMembers(s *set) (decisions []rules.Decision) {
	for _, group := range s.scalingGroups {
		for i, member := range members(group) {
			field := fieldpath.Index(group.path+".cliqueNames", i)
			if j := slices.IndexFunc(s.cliques, func(c *clique) bool { return c.name == member }); j < 0 {
				decisions = append(decisions, refusal(field, "Name one of the set's cliques.", "The set has no clique %q, which %s names.", member, group))
			} else if first := s.cliques[j].scalingGroup; first != group {
				decisions = append(decisions, refusal(field, "Keep it in one of them.", "Clique %s is in both %s and %s.", member, first, group))
			}
		}
	}
	return decisions
}

func checkSameParts(s, stored *set) (decisions []rules.Decision) {
	const fix = "Keep the stored cliques and scaling groups, or " + recreate + "."
	now, before := s.levels(), stored.levels()
	for _, at := range now {
		if !slices.ContainsFunc(before, at.sameAs) {
			decisions = append(decisions, refusal(at.path, fix, "An update cannot add %s.", at))
		}
	}
	for _, at := range before {
		if !slices.ContainsFunc(now, at.sameAs) {
			decisions = append(decisions, refusal("spec.template", fix, "An update cannot remove %s.", at))
		}
	}
	return decisions
}

var scalingGroupAnnotations = rules.Rule{
	ID: "grove/scaling-group-annotations", Stage: rules.Validate, Kinds: onSets, ModelsCRD: true, Run: onSet(checkScalingGroupAnnotations),
	Doc: "Up to v0.1.0-alpha.8 a scaling group has no annotations. kubectl's strict validation refuses the set, and a lenient client has them dropped.",
}

func checkScalingGroupAnnotations(pass *rules.Pass, s *set) (decisions []rules.Decision) {
	if s.generation > automatic || pass.Operation == rules.Stored {
		return nil
	}
	for _, group := range s.scalingGroups {
		field := group.path + ".annotations"
		if len(group.annotations) > 0 && (pass.Old == nil || fieldpath.Get(pass.Old.Object, field) == nil) {
			decision := refusal(field, "Remove them: in this release only the set's annotations count.",
				"This release has no annotations on %s, and kubectl asks for strict validation.", group)
			decision.Edits = []rules.Edit{{Field: field}}
			decisions = append(decisions, decision)
		}
	}
	return decisions
}
