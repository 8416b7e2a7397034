package placement

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/scheduler"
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
	group         *scheduler.Group
}

// fix returns the smallest change to the object in git that frees a node, or else what an administrator can do.
func (s *subject) fix(found *evaluation, conflict []*scheduler.Constraint, busy []*scheduler.Group) (string, []rules.Edit) {
	if s.Trial {
		return "Change its constraints.", nil
	}
	var change string
	var edits []rules.Edit
	chosen, freed := s.search(found, false)
	if chosen == nil && len(busy) == 0 {
		// On a full cluster no change frees a node at once, but a wrong constraint is still worth mending.
		chosen, freed = s.search(found, true)
	}
	if chosen != nil {
		change = s.wordPlan(chosen, freed)
		if s.Parent == nil && !s.stored {
			edits = chosen.edits
		}
	}
	admin := s.adminFix(found, conflict)
	waitingHelps := len(busy) > 0 && busy[0].Failures[0].Kind != scheduler.Spread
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
	case conflict[0].Kind == scheduler.Volume && conflict[0].Fault != "":
		return fmt.Sprintf("Create or mend claim %s, or name another in %s. Once it exists, kubectl describe pvc says why it does not bind.", conflict[0].Object.Name, s.source().name), nil
	}
	return "No change to " + s.source().name + " was found that frees a node. An administrator can " + cmp.Or(admin, "add a node that meets these constraints") + ".", nil
}

// asIfVacant leaves out of each group what other pods cause.
func asIfVacant(groups []*scheduler.Group) (lasting []*scheduler.Group) {
	for _, group := range groups {
		if failures := slices.DeleteFunc(slices.Clone(group.Failures), func(f scheduler.Failure) bool { return f.Busy }); len(failures) < len(group.Failures) {
			lasting = append(lasting, &scheduler.Group{Failures: failures, Nodes: group.Nodes})
		}
	}
	return lasting
}

// search with mayWait also takes a plan whose nodes other pods fill today.
func (s *subject) search(found *evaluation, mayWait bool) (*plan, []string) {
	groups := found.rejected
	if mayWait {
		groups = asIfVacant(groups)
	}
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
		case mayWait && slices.ContainsFunc(pod.Decisions, func(d rules.Decision) bool { return d.Rule == busyRule }):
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

func (s *subject) planFor(found *evaluation, group *scheduler.Group, choice int) *plan {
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
		if from.own || failure.Kind == scheduler.Taint || failure.Kind == scheduler.Resource {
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
