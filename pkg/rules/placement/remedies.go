package placement

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/terms"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/fleet"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/scheduler"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/internal/words"
)

func withoutExpression(draft *source, unwanted corev1.NodeSelectorRequirement) rules.Edit {
	all := terms.Read(draft.get(rules.RequiredTermsField))
	for i := range all {
		before := len(all[i].MatchExpressions)
		all[i].MatchExpressions = slices.DeleteFunc(all[i].MatchExpressions, func(e corev1.NodeSelectorRequirement) bool { return terms.Equal(e, unwanted) })
		if before > 0 && terms.Empty(all[i]) {
			all = nil
			break
		}
	}
	if len(all) == 0 {
		return rules.Edit{Field: strings.TrimSuffix(rules.RequiredTermsField, ".nodeSelectorTerms")}
	}
	return rules.Edit{Field: rules.RequiredTermsField, Value: terms.Write(all)}
}

func ownRemedies(draft *source, found *scheduler.Evaluation, failure scheduler.Failure, nodes []*scheduler.Node) []rules.Remedy {
	one := func(action string, edits ...rules.Edit) []rules.Remedy {
		return []rules.Remedy{{Action: action, Edits: edits}}
	}
	field := failure.Field()
	switch c := failure.Constraint.(type) {
	case *scheduler.NodeName:
		return one("remove nodeName from", rules.Edit{Field: field})
	case *scheduler.Label:
		if c.InAffinity {
			return one("remove the required affinity "+terms.Describe(c.NodeSelectorRequirement)+" from", withoutExpression(draft, c.NodeSelectorRequirement))
		}
		return one("remove the nodeSelector "+words.Wants(c)+" from", rules.Edit{Field: field})
	case *scheduler.Terms, *scheduler.Unusable:
		return one("remove the required node affinity from", rules.Edit{Field: field})
	case *scheduler.Taint:
		// The taints that Kubernetes and the autoscaler set mark a node that is unwell or leaving.
		if _, troubled := fleet.TroubleOf(c.Key); troubled || strings.Contains(c.Key, "kubernetes.io/") || strings.HasSuffix(c.Key, "ClusterAutoscaler") {
			return nil
		}
		written, _ := draft.get(field).([]any)
		toleration := map[string]any{"key": c.Key, "operator": "Exists", "effect": string(c.Effect)}
		return one("add a toleration of "+c.Key+":"+string(c.Effect)+" to", rules.Edit{Field: field, Value: append(slices.Clip(written), toleration)})
	case *scheduler.Resource:
		return smallerRequest(draft, found.Pod, c.Need, nodes)
	case *scheduler.Spread:
		return one("set whenUnsatisfiable: ScheduleAnyway on the spread constraint of", rules.Edit{Field: field + ".whenUnsatisfiable", Value: string(corev1.ScheduleAnyway)})
	case *scheduler.Affinity, *scheduler.AntiAffinity:
		list := field[:strings.LastIndex(field, "[")]
		return one("remove the required "+fieldpath.Split(list)[2]+" from", rules.Edit{Field: list})
	}
	return nil
}

// smallerRequest lowers the largest container's request to what the emptiest of some nodes has left.
func smallerRequest(draft *source, pod *scheduler.Pod, need scheduler.Amount, nodes []*scheduler.Node) []rules.Remedy {
	name := need.Resource
	_, most := freeOn(nodes, name)
	largest, asked := -1, int64(0)
	for i := range pod.Spec.Containers {
		if amount := scheduler.AmountsOf(pod.Spec.Containers[i].Resources.Requests).Of(name); amount > asked {
			largest, asked = i, amount
		}
	}
	lowered := scheduler.Amount{Resource: name, Value: asked - (need.Value - most)}
	if largest < 0 || lowered.Value <= 0 {
		return nil
	}
	remedy := rules.Remedy{Action: fmt.Sprintf("ask for %s instead of %s in", lowered, scheduler.Amount{Resource: name, Value: asked}.Quantity())}
	resources := fieldpath.Index("spec.containers", largest) + ".resources"
	request, limit := fieldpath.Key(resources+".requests", string(name)), fieldpath.Key(resources+".limits", string(name))
	if draft.get(request) != nil || draft.get(limit) == nil {
		remedy.Edits = append(remedy.Edits, rules.Edit{Field: request, Value: lowered.Quantity()})
	}
	if scheduler.IsExtended(name) || len(remedy.Edits) == 0 {
		remedy.Edits = append(remedy.Edits, rules.Edit{Field: limit, Value: lowered.Quantity()})
	}
	return []rules.Remedy{remedy}
}

// adminFix is a clause, or empty if nothing particular comes to mind.
func (s *subject) adminFix(at *impasse) string {
	for _, c := range at.conflict {
		if addition := s.originOf(c).addition; addition != nil && addition.AdminFix != "" {
			return addition.AdminFix
		}
	}
	nearest := at.Rejected[0]
	nodes := words.Nodes(nearest.Nodes)
	var steps []string
	for _, failure := range nearest.Failures {
		if spread, ok := failure.Constraint.(*scheduler.Spread); ok && failure.Busy {
			return "add a node for it in another " + spread.TopologyKey
		} else if failure.Busy {
			return ""
		}
		switch c := failure.Constraint.(type) {
		case *scheduler.Taint:
			// Kubernetes puts the taint of a node's condition back at once.
			switch _, follows := fleet.TroubleOf(c.Key); {
			case c.IsCordon():
				steps = append(steps, "uncordon "+nodes)
			case follows:
				steps = append(steps, "mend what gives "+nodes+" the taint "+c.Key)
			default:
				steps = append(steps, "clear the taint "+c.Key+" on "+nodes)
			}
		case *scheduler.Resource:
			if scheduler.IsExtended(c.Need.Resource) && nearest.Nodes[0].Allocatable.Of(c.Need.Resource) == 0 {
				return "add a node with " + c.Need.String() + ", or check the device plugin on those that should have them"
			}
			return "add a node with " + c.Need.String()
		case *scheduler.Reach, *scheduler.NewVolumes:
			steps = append(steps, "provide a volume that "+nodes+" can reach")
		default:
			from := s.originOf(c)
			if !scheduler.Steers(c) || from.own {
				return ""
			}
			steps = append(steps, "change what "+from.by+" adds, which frees "+nodes)
		}
	}
	return phrase.And(steps)
}
