package placement

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/fit"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/terms"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// mostTrials bounds the search for a fix, of which each step evaluates the object anew.
const mostTrials = 6

// plan is a change that should free one group of nodes.
type plan struct {
	actions []string
	// edits have paths in the pod.
	edits  []rules.Edit
	object *unstructured.Unstructured
	// cost prefers undoing what others added to giving up what the author asked for.
	cost int
	// The changed object may have to wait for quota first, or for other pods to end.
	queued, waits bool
	group         *fit.Group
}

// fix returns the smallest change to the object in git that frees a node, or else what an administrator can do.
func (s *subject) fix(found *evaluation, conflict []*fit.Constraint, busy []*fit.Group) (string, []rules.Edit) {
	if s.Trial {
		return "Change its constraints.", nil
	}
	var change string
	var edits []rules.Edit
	chosen, freed := s.search(found, found.rejected)
	if chosen == nil && len(busy) == 0 {
		// On a full cluster no change frees a node at once, but a wrong constraint is still worth mending.
		chosen, freed = s.search(found, asIfVacant(found.rejected))
	}
	if chosen != nil {
		change = s.wordPlan(chosen, freed)
		if s.Parent == nil && !s.stored {
			edits = chosen.edits
		}
	}
	admin := s.adminFix(found, conflict)
	waitingHelps := len(busy) > 0 && busy[0].Failures[0].Kind != fit.Spread
	switch {
	case waitingHelps && s.inItsOwnWay(busy):
		own := "The pods in its way are its siblings, so waiting does not help. Run fewer pods of " + s.source().name + ", or have an administrator add nodes."
		if change != "" {
			own += " Or " + change
		}
		return own, edits
	case waitingHelps && change != "":
		return "Wait for those pods to finish. Or " + change, edits
	case waitingHelps:
		return "Wait for those pods to finish, or ask their owners to stop them. More nodes take an administrator.", nil
	case change != "" && admin != "":
		return phrase.Capital(change) + " Or an administrator can " + admin + ".", edits
	case change != "":
		return phrase.Capital(change), edits
	case conflict[0].Kind == fit.Volume && conflict[0].Fault != "":
		return fmt.Sprintf("Create or mend claim %s, or name another in %s. Once it exists, kubectl describe pvc says why it does not bind.", conflict[0].Object.Name, s.source().name), nil
	}
	return "No change to " + s.source().name + " was found that frees a node. An administrator can " + cmp.Or(admin, "add a node that meets these constraints") + ".", nil
}

// asIfVacant leaves out of each group what other pods cause.
func asIfVacant(groups []*fit.Group) (lasting []*fit.Group) {
	for _, group := range groups {
		if failures := slices.DeleteFunc(slices.Clone(group.Failures), func(f fit.Failure) bool { return f.Busy }); len(failures) < len(group.Failures) {
			lasting = append(lasting, &fit.Group{Failures: failures, Nodes: group.Nodes})
		}
	}
	return lasting
}

func (s *subject) search(found *evaluation, groups []*fit.Group) (*plan, []string) {
	var plans []*plan
	for _, group := range groups {
		// The second round takes the other remedy of a constraint that has two.
		for choice := range 2 {
			if made := s.planFor(found, group, choice); made != nil && (choice == 0 || len(plans) == 0 || !slices.Equal(made.actions, plans[len(plans)-1].actions)) {
				plans = append(plans, made)
			}
		}
	}
	slices.SortStableFunc(plans, func(a, b *plan) int { return cmp.Or(len(a.actions)-len(b.actions), a.cost-b.cost) })
	from := s.source()
	old := from.old
	if !rollsOut(from.object) {
		old = nil
	}
	// What holds the object back already is no fault of a plan.
	heldBack := queueHolds(s.Root().Result) || queueHolds(s.Result)
	for _, each := range plans[:min(len(plans), mostTrials)] {
		tried := s.Try(each.object, old)
		each.queued = queueHolds(tried)
		if each.queued && !heldBack && neverStarts(tried) {
			continue
		}
		switch pod := placedAt(tried, from.template); {
		case pod == nil:
		case len(pod.Placement.Feasible) > 0:
			return each, pod.Placement.Feasible
		case !slices.Contains(found.rejected, each.group) && slices.ContainsFunc(pod.Decisions, func(d rules.Decision) bool { return d.Rule == busyRule }):
			each.waits = true
			return each, names(each.group.Nodes)
		}
	}
	return nil, nil
}

func queueHolds(result *rules.Result) bool {
	for each := range result.All() {
		if each.Queue != nil && each.Queue.State == rules.Waits {
			return true
		}
	}
	return false
}

// neverStarts goes by the words with which every system says that waiting does not help.
func neverStarts(result *rules.Result) bool {
	return result.Lead != nil && strings.HasPrefix(result.Lead.Headline, "will never start")
}

// rollsOut reports whether an object takes a new template in place.
func rollsOut(object *unstructured.Unstructured) bool {
	kind := object.GroupVersionKind().GroupKind()
	return kind.Group == kinds.Deployment.Group || kind == kinds.CronJob || kind == kinds.LeaderWorkerSet
}

func (s *subject) planFor(found *evaluation, group *fit.Group, choice int) *plan {
	draft := *s.source()
	draft.object = s.asInGit()
	made := &plan{cost: choice, group: group}
	for _, failure := range group.Failures {
		from := s.originOf(failure.Constraint)
		var remedies []rules.Remedy
		if from.addition != nil {
			remedies = slices.Clone(from.addition.Remedies)
		} else {
			made.cost += 2
		}
		if from.own || failure.Kind == fit.Taint || failure.Kind == fit.Resource {
			remedies = append(remedies, ownRemedies(&draft, found, failure, group)...)
		}
		if len(remedies) == 0 {
			return nil
		}
		remedy := remedies[min(choice, len(remedies)-1)]
		if slices.Contains(made.actions, remedy.Action) {
			continue
		}
		for _, edit := range remedy.Edits {
			field, exact := draft.field(edit.Field)
			if !exact {
				return nil
			}
			draft.object = rules.Apply(draft.object, rules.Edit{Field: field, Value: edit.Value})
		}
		made.actions, made.edits = append(made.actions, remedy.Action), append(made.edits, remedy.Edits...)
	}
	made.object = draft.object
	return made
}

// asInGit takes out of a stored Pod or job what the cluster has put into it.
func (s *subject) asInGit() *unstructured.Unstructured {
	draft := *s.source()
	if s.Root().Operation != rules.Stored || rollsOut(draft.object) {
		return draft.object
	}
	draft.object = rules.Apply(draft.object, rules.Edit{Field: "status"}, rules.Edit{Field: "metadata.uid"})
	for _, addition := range s.Result.Additions {
		var edit rules.Edit
		switch addition.Part {
		case rules.NodeSelector:
			edit = rules.Edit{Field: fieldpath.Key("spec.nodeSelector", addition.Requirement.Key)}
		case rules.RequiredAffinity:
			edit = withoutExpression(&draft, addition.Requirement)
		default:
			continue
		}
		if field, exact := draft.field(edit.Field); exact {
			draft.object = rules.Apply(draft.object, rules.Edit{Field: field, Value: edit.Value})
		}
	}
	return draft.object
}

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

func ownRemedies(draft *source, found *evaluation, failure fit.Failure, group *fit.Group) []rules.Remedy {
	one := func(action string, edits ...rules.Edit) []rules.Remedy {
		return []rules.Remedy{{Action: action, Edits: edits}}
	}
	switch failure.Kind {
	case fit.Selector:
		return one("remove the nodeSelector "+failure.Text+" from", rules.Edit{Field: failure.Field})
	case fit.NodeName:
		return one("remove nodeName from", rules.Edit{Field: failure.Field})
	case fit.Affinity:
		if failure.Alternatives == nil {
			return one("remove the required affinity "+terms.Describe(failure.Requirement)+" from", withoutExpression(draft, failure.Requirement))
		}
		return one("remove the required node affinity from", rules.Edit{Field: failure.Field})
	case fit.Taint:
		// The taints that Kubernetes and the autoscaler set mark a node that is unwell or leaving.
		if key := failure.Taint.Key; strings.Contains(key, "kubernetes.io/") || strings.HasSuffix(key, "ClusterAutoscaler") {
			return nil
		}
		written, _ := draft.get(failure.Field).([]any)
		toleration := map[string]any{"key": failure.Taint.Key, "operator": "Exists", "effect": string(failure.Taint.Effect)}
		return one("add a toleration of "+failure.Taint.Key+":"+string(failure.Taint.Effect)+" to", rules.Edit{Field: failure.Field, Value: append(slices.Clip(written), toleration)})
	case fit.Resource:
		return smallerRequest(draft, found, failure, group)
	case fit.Spread:
		return one("set whenUnsatisfiable: ScheduleAnyway on the spread constraint of", rules.Edit{Field: failure.Field + ".whenUnsatisfiable", Value: string(corev1.ScheduleAnyway)})
	case fit.PodAffinity, fit.AntiAffinity:
		list := failure.Field[:strings.LastIndex(failure.Field, "[")]
		return one("remove the required "+fieldpath.Split(list)[2]+" from", rules.Edit{Field: list})
	}
	return nil
}

// smallerRequest lowers the largest container's request to what the group's emptiest node has left.
func smallerRequest(draft *source, found *evaluation, failure fit.Failure, group *fit.Group) []rules.Remedy {
	name := failure.Need.Resource
	_, most := freeOn(found, group.Nodes, name)
	largest, asked := -1, int64(0)
	for i := range found.Pod.Spec.Containers {
		if amount := fit.AmountsOf(found.Pod.Spec.Containers[i].Resources.Requests).Of(name); amount > asked {
			largest, asked = i, amount
		}
	}
	lowered := fit.Amount{Resource: name, Value: asked - (failure.Need.Value - most)}
	if largest < 0 || lowered.Value <= 0 {
		return nil
	}
	remedy := rules.Remedy{Action: fmt.Sprintf("ask for %s instead of %s in", lowered, fit.Amount{Resource: name, Value: asked}.Quantity())}
	resources := fieldpath.Index("spec.containers", largest) + ".resources"
	request, limit := fieldpath.Key(resources+".requests", string(name)), fieldpath.Key(resources+".limits", string(name))
	if draft.get(request) != nil || draft.get(limit) == nil {
		remedy.Edits = append(remedy.Edits, rules.Edit{Field: request, Value: lowered.Quantity()})
	}
	if fit.IsExtended(name) || len(remedy.Edits) == 0 {
		remedy.Edits = append(remedy.Edits, rules.Edit{Field: limit, Value: lowered.Quantity()})
	}
	return []rules.Remedy{remedy}
}

func (s *subject) wordPlan(chosen *plan, freed []string) string {
	from := s.source()
	steps := []string{chosen.actions[0] + " " + from.name}
	for _, action := range chosen.actions[1:] {
		steps = append(steps, action+" it")
	}
	fits, isPod := "its pods then fit", cluster.RefOf(from.object).Kind == kinds.Pod
	if isPod {
		fits = "it then fits"
	}
	if len(s.Result.Placement.UpperBound) > 0 {
		fits += ", as far as was checked,"
	}
	where := phrase.Few(freed)
	if chosen.waits {
		where += ", once the pods there have made room"
	} else if chosen.queued {
		where += ", once its queue admits it"
	}
	text := fmt.Sprintf("%s; %s on %s.", phrase.And(steps), fits, where)
	switch {
	case !from.exists:
	case isPod:
		text += " Make the change in its manifest, then delete the pod and create it again."
	case !rollsOut(from.object):
		text += " Its pods do not follow a change: delete it and create it again, which stops those that run."
	case cluster.RefOf(from.object).Kind == kinds.StatefulSet && s.stored:
		text += " Then delete the Pending pod, which a StatefulSet does not replace by itself."
	}
	return text
}

// adminFix is a clause, or empty if nothing particular comes to mind.
func (s *subject) adminFix(found *evaluation, conflict []*fit.Constraint) string {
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
		case failure.Kind == fit.Spread && failure.Busy:
			return "add a node for it in another " + failure.TopologyKey
		case failure.Fault != "" || failure.Busy:
			return ""
		case failure.Kind == fit.Cordon:
			steps = append(steps, "uncordon "+nodes)
		case failure.Kind == fit.Taint:
			steps = append(steps, "clear the taint "+failure.Taint.Key+" on "+nodes)
		case failure.Kind == fit.Resource && fit.IsExtended(failure.Need.Resource) && nearest.Nodes[0].Allocatable.Of(failure.Need.Resource) == 0:
			return "add a node with " + failure.Need.String() + ", or check the device plugin on those that should have them"
		case failure.Kind == fit.Resource:
			return "add a node with " + failure.Need.String()
		case failure.Kind == fit.Volume:
			steps = append(steps, "provide a volume that "+nodes+" can reach")
		case failure.Kind <= fit.Affinity && !from.own:
			steps = append(steps, "change what "+strings.TrimPrefix(from.by, "probably ")+" adds, which frees "+nodes)
		default:
			return ""
		}
	}
	return phrase.And(steps)
}
