package placement

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/terms"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/scheduler"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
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

func ownRemedies(draft *source, found *evaluation, failure scheduler.Failure, group *scheduler.Group) []rules.Remedy {
	one := func(action string, edits ...rules.Edit) []rules.Remedy {
		return []rules.Remedy{{Action: action, Edits: edits}}
	}
	switch failure.Kind {
	case scheduler.Selector:
		return one("remove the nodeSelector "+failure.Text+" from", rules.Edit{Field: failure.Field})
	case scheduler.NodeName:
		return one("remove nodeName from", rules.Edit{Field: failure.Field})
	case scheduler.Affinity:
		if failure.Alternatives == nil {
			return one("remove the required affinity "+terms.Describe(failure.Requirement)+" from", withoutExpression(draft, failure.Requirement))
		}
		return one("remove the required node affinity from", rules.Edit{Field: failure.Field})
	case scheduler.Taint:
		// The taints that Kubernetes and the autoscaler set mark a node that is unwell or leaving.
		if key := failure.Taint.Key; strings.Contains(key, "kubernetes.io/") || strings.HasSuffix(key, "ClusterAutoscaler") {
			return nil
		}
		written, _ := draft.get(failure.Field).([]any)
		toleration := map[string]any{"key": failure.Taint.Key, "operator": "Exists", "effect": string(failure.Taint.Effect)}
		return one("add a toleration of "+failure.Taint.Key+":"+string(failure.Taint.Effect)+" to", rules.Edit{Field: failure.Field, Value: append(slices.Clip(written), toleration)})
	case scheduler.Resource:
		return smallerRequest(draft, found, failure, group)
	case scheduler.Spread:
		return one("set whenUnsatisfiable: ScheduleAnyway on the spread constraint of", rules.Edit{Field: failure.Field + ".whenUnsatisfiable", Value: string(corev1.ScheduleAnyway)})
	case scheduler.PodAffinity, scheduler.AntiAffinity:
		list := failure.Field[:strings.LastIndex(failure.Field, "[")]
		return one("remove the required "+fieldpath.Split(list)[2]+" from", rules.Edit{Field: list})
	}
	return nil
}

// smallerRequest lowers the largest container's request to what the group's emptiest node has left.
func smallerRequest(draft *source, found *evaluation, failure scheduler.Failure, group *scheduler.Group) []rules.Remedy {
	name := failure.Need.Resource
	_, most := freeOn(found, group.Nodes, name)
	largest, asked := -1, int64(0)
	for i := range found.Pod.Spec.Containers {
		if amount := scheduler.AmountsOf(found.Pod.Spec.Containers[i].Resources.Requests).Of(name); amount > asked {
			largest, asked = i, amount
		}
	}
	lowered := scheduler.Amount{Resource: name, Value: asked - (failure.Need.Value - most)}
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
func (s *subject) adminFix(found *evaluation, conflict []*scheduler.Constraint) string {
	for _, c := range conflict {
		if addition := s.originOf(c).addition; addition != nil && addition.AdminFix != "" {
			return addition.AdminFix
		}
	}
	nearest := found.rejected[0]
	nodes := phrase.Few(names(nearest.Nodes))
	var steps []string
	for _, failure := range nearest.Failures {
		switch from := s.originOf(failure.Constraint); {
		case failure.Kind == scheduler.Spread && failure.Busy:
			return "add a node for it in another " + failure.TopologyKey
		case failure.Fault != "" || failure.Busy:
			return ""
		case failure.Kind == scheduler.Cordon:
			steps = append(steps, "uncordon "+nodes)
		case failure.Kind == scheduler.Taint:
			steps = append(steps, "clear the taint "+failure.Taint.Key+" on "+nodes)
		case failure.Kind == scheduler.Resource && scheduler.IsExtended(failure.Need.Resource) && nearest.Nodes[0].Allocatable.Of(failure.Need.Resource) == 0:
			return "add a node with " + failure.Need.String() + ", or check the device plugin on those that should have them"
		case failure.Kind == scheduler.Resource:
			return "add a node with " + failure.Need.String()
		case failure.Kind == scheduler.Volume:
			steps = append(steps, "provide a volume that "+nodes+" can reach")
		case failure.Kind <= scheduler.Affinity && !from.own:
			steps = append(steps, "change what "+strings.TrimPrefix(from.by, "probably ")+" adds, which frees "+nodes)
		default:
			return ""
		}
	}
	return phrase.And(steps)
}
