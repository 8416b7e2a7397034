package placement

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/scheduler"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// mostTrials bounds the search for a fix, of which each step evaluates the object anew.
const mostTrials = 6

// stepCost is what each further action adds to the cost of a proposal.
const stepCost = 3

// proposal is a set of edits that should free one group of nodes.
type proposal struct {
	actions []string
	// edits have paths in the object in git.
	edits  []rules.Edit
	object *unstructured.Unstructured
	// templates is the number of pod templates that the edits are in.
	templates int
	// cost is how much of what the author asked for is given up.
	cost int
	// corrects says that it mends a name, which leaves nothing to an administrator.
	corrects bool
	nodes    []*scheduler.Node

	// The rest is known once it has been tried. The changed object may have to wait for quota, or for other pods to end.
	freed         []string
	queued, waits bool
	// doubted says that something about the changed object is unknown.
	doubted bool
	// partly says that some of its pods get a node only by preemption or a scale-up.
	partly bool
	// obstacle is what still holds up some of the workload, and behind the worst such that nothing has named yet.
	obstacle, behind *rules.Decision
}

type proposalKey struct{ template, cause string }

// fix offers the smallest change to the object in git that frees a node, or else what an administrator can do.
func (s *subject) fix(at *impasse, decision *rules.Decision) {
	if s.Trial {
		decision.Fix = "Change its constraints."
		return
	}
	if fault := at.Unusable(); fault != nil {
		decision.Fix = s.faultFix(fault)
	}
	if decision.Fix != "" {
		return
	}
	chosen := rules.Once(s.Root(), proposalKey{s.source().template, at.cause}, func() *proposal {
		chosen := s.search(at, false)
		if chosen == nil && len(at.busy) == 0 {
			// On a full cluster no change frees a node at once, but a wrong constraint is still worth mending.
			chosen = s.search(at, true)
		}
		return chosen
	})
	change := ""
	if chosen != nil {
		change = s.wordProposal(chosen)
		decision.Edits, decision.Target, decision.Tried = chosen.edits, rules.SubjectOf(s.source().object), true
	}
	decision.Fix = s.wordFix(at, decision, change, chosen != nil && chosen.corrects)
}

func (s *subject) wordFix(at *impasse, decision *rules.Decision, change string, corrects bool) string {
	admin, devices, orChange := s.adminFix(at), s.deviceFix(at), ""
	if change != "" {
		orChange = " Or " + change
	}
	switch {
	case decision.WaitingHelps && change != "":
		return "Wait for those pods to finish." + orChange
	case decision.WaitingHelps:
		return "Wait for those pods to finish, or ask their owners to stop them. More nodes take an administrator."
	case s.otherRevision(at) != "":
		return "Its room is held by the revision " + s.otherRevision(at) + ", which Knative keeps while it has the traffic. " +
			"Delete that revision, which interrupts the service, or have an administrator add nodes." + orChange
	case len(at.lasting) > 0:
		return s.moveFix(at) + orChange
	case len(at.busy) > 0 && isFilled(at.busy[0]):
		return "The pods in its way are its siblings, so waiting does not help. Run fewer pods of " + s.source().name + ", or have an administrator add nodes." + orChange
	case devices != "":
		return devices + orChange
	case change != "" && admin != "" && !corrects:
		return phrase.Capital(change) + " Or an administrator can " + admin + "."
	case change != "":
		return phrase.Capital(change)
	}
	return "No change to " + s.source().name + " was found that frees a node. An administrator can " + cmp.Or(admin, "add a node that meets these constraints") + "."
}

// asIfVacant leaves out of each rejection what other pods cause.
func asIfVacant(all []*scheduler.Rejection) (lasting []*scheduler.Rejection) {
	for _, rejection := range all {
		failures := slices.DeleteFunc(slices.Clone(rejection.Failures), func(f scheduler.Failure) bool { return f.Busy })
		if len(failures) < len(rejection.Failures) {
			lasting = append(lasting, &scheduler.Rejection{Failures: failures, Nodes: rejection.Nodes})
		}
	}
	return lasting
}

// search with mayWait also takes a proposal whose nodes other pods fill today.
func (s *subject) search(at *impasse, mayWait bool) *proposal {
	rejections := at.Rejected
	if mayWait {
		rejections = asIfVacant(rejections)
	}
	all := s.proposals(at.Evaluation, rejections)
	for _, each := range all[:min(len(all), mostTrials)] {
		if s.try(each, mayWait) {
			return each
		}
	}
	return nil
}

// proposals returns the changes that could open the nodes of some rejections, cheapest first.
func (s *subject) proposals(found *scheduler.Evaluation, rejections []*scheduler.Rejection) (all []*proposal) {
	for _, rejection := range rejections {
		// The second round takes the other remedy of a constraint that has two.
		for choice := range 2 {
			made := s.propose(found, rejection, choice)
			if made != nil && !slices.ContainsFunc(all, func(other *proposal) bool { return slices.Equal(made.actions, other.actions) }) {
				all = append(all, made)
			}
		}
	}
	slices.SortStableFunc(all, func(a, b *proposal) int { return a.cost + stepCost*len(a.actions) - b.cost - stepCost*len(b.actions) })
	return all
}

// try judges the whole object with a proposal's edits, and reports whether that frees a node for this pod.
func (s *subject) try(p *proposal, mayWait bool) bool {
	from := s.source()
	old := from.old
	if !s.KindOf(from.object).RollsOut {
		old = nil
	}
	s.extendToSiblings(p)
	tried := s.Try(p.object, old)
	p.queued, p.obstacle, p.behind = queueHolds(tried), tried.Obstacle(), tried.Behind(s.Root().Result)
	p.doubted = tried.Has(rules.Unknown)
	p.partly = tried.Capacity != nil && tried.Capacity.Fit != nil && *tried.Capacity.Fit < tried.Capacity.Wanted
	// What holds the object back already is no fault of the change.
	if p.queued && !queueHolds(s.Root().Result) && p.obstacle != nil && !p.obstacle.WaitingHelps {
		return false
	}
	pod := placedAt(tried, from.template)
	switch {
	case pod == nil:
		return false
	case len(pod.Placement.Feasible) > 0:
		p.freed = pod.Placement.Feasible
		return true
	}
	p.freed = scheduler.Names(p.nodes)
	p.waits = mayWait && slices.ContainsFunc(pod.Decisions, func(d rules.Decision) bool { return d.Cause == rules.Busy })
	return p.waits
}

func queueHolds(result *rules.Result) bool {
	for each := range result.All() {
		if each.Queue != nil && each.Queue.State == rules.Waits {
			return true
		}
	}
	return false
}

func (s *subject) propose(found *scheduler.Evaluation, rejection *scheduler.Rejection, choice int) *proposal {
	draft := *s.source()
	draft.object = s.asInGit()
	made := &proposal{cost: choice, templates: 1, nodes: rejection.Nodes}
	for _, failure := range rejection.Failures {
		from := s.originOf(failure.Constraint)
		var remedies []rules.Remedy
		if from.addition != nil {
			remedies = slices.Clone(from.addition.Remedies)
		}
		var corrections []rules.Remedy
		if from.own {
			corrections = s.corrections(&draft, failure.Constraint, rejection.Nodes)
		}
		remedies = append(remedies, corrections...)
		made.corrects = made.corrects || (len(corrections) > 0 && choice == 0)
		made.cost += costOf(from, failure.Constraint, len(corrections) > choice)
		if from.own || scheduler.Is[*scheduler.Taint](failure.Constraint) || scheduler.Is[*scheduler.Resource](failure.Constraint) {
			remedies = append(remedies, ownRemedies(&draft, found, failure, rejection.Nodes)...)
		}
		if len(remedies) == 0 {
			remedies = s.otherCut(&draft, failure.Constraint, rejection.Nodes[0])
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
			edit.Field = field
			draft.object, made.edits = rules.Apply(draft.object, edit), append(made.edits, edit)
		}
		made.actions = append(made.actions, remedy.Action)
	}
	made.object = draft.object
	return made
}

// costOf puts a corrected name first, then undoing what others added, and the removal of the author's selector last.
func costOf(from origin, constraint scheduler.Constraint, corrected bool) int {
	switch {
	case corrected:
		return -2
	case from.addition != nil:
		return 0
	case scheduler.Steers(constraint):
		return 4
	}
	return 2
}

// asInGit takes out of a stored Pod or job what the cluster has put into it.
func (s *subject) asInGit() *unstructured.Unstructured {
	draft := *s.source()
	if s.Root().Operation != rules.Stored || s.KindOf(draft.object).RollsOut {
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
