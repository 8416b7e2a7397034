package explain

import (
	"cmp"
	"slices"
	"strings"

	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

const (
	// deepestChain is the most objects that are explained one behind the other.
	deepestChain = 4
	// mostCandidates is the most objects that are explained for one decision.
	mostCandidates = 8
)

// follow explains the objects that a pass's findings wait for. The deepest cause gives the first line and the fix.
func (r *run) follow(pass *rules.Pass) {
	for i := range pass.Result.Decisions {
		decision := &pass.Result.Decisions[i]
		if decision.Waits == nil || (!decision.Outcome.IsFinding() && !decision.Waits.Adopts) || pass.Trial {
			continue
		}
		var first *obstacle
		for _, ref := range decision.Waits.For[:min(len(decision.Waits.For), mostCandidates)] {
			found := r.obstacleOf(ref, cluster.RefOf(pass.Object))
			switch {
			case found == nil, decision.Waits.Adopts && tells(pass.Result, found):
			case first == nil:
				first = found
				found.leadInto(decision)
			case found.link().Fact == first.link().Fact && found.holder.Subject.Kind == first.holder.Subject.Kind:
				decision.Chain[0].Alike = append(decision.Chain[0].Alike, found.holder.Subject.Name)
			}
		}
	}
}

// tells reports whether a result has an obstacle already: that of a stored pod which it lists, or of a pod that is yet to be made.
func tells(result *rules.Result, found *obstacle) bool {
	for each := range result.All() {
		if each.Subject == found.holder.Subject && each.Operation == rules.Stored {
			return true
		}
	}
	return found.holder.Operation != rules.Stored && result.Obstacle() != nil
}

// obstacle is what holds up an object that another waits for. Its holder may be one of that object's pods.
type obstacle struct {
	holder *rules.Result
	*rules.Decision
}

func (o *obstacle) link() rules.Link {
	fact := cmp.Or(o.Gist, ownHeadline(o.holder, o.Decision))
	return rules.Link{Subject: o.holder.Subject, Rule: o.Rule, Fact: fact, Summary: o.Summary, Because: o.Because}
}

func (o *obstacle) leadInto(waiting *rules.Decision) {
	waiting.Chain = append([]rules.Link{o.link()}, o.Chain...)
	waiting.Fix = strings.TrimSpace(o.Fix + " " + waiting.Waits.Besides)
	waiting.WaitingHelps = o.WaitingHelps
	if waiting.Waits.Adopts {
		waiting.Outcome, waiting.Cause, waiting.Leads = o.Outcome, o.Cause, o.Leads
		if o.Outcome == rules.Deny {
			waiting.Outcome = rules.Block
		}
	}
}

// obstacleKey has the depth, since a chain is cut shorter when it starts deeper.
type obstacleKey struct {
	ref   cluster.Ref
	depth int
}

// obstacleOf returns nil if nothing holds the object up, or if it is waiting further up the chain already.
func (r *run) obstacleOf(ref, waiter cluster.Ref) *obstacle {
	trail := append(slices.Clip(r.trail), waiter)
	if len(trail) > deepestChain || slices.Contains(trail, ref) {
		return nil
	}
	view := r.engine.view
	found := cluster.Optional(view, func() *obstacle {
		return cluster.Memo(view, obstacleKey{ref, len(trail)}, func() *obstacle { return r.engine.explainBehind(ref, trail) })
	})
	// What was remembered for another waiter may lead back to this one.
	leadsBack := func(link rules.Link) bool {
		return slices.ContainsFunc(trail, func(ref cluster.Ref) bool { return rules.SubjectAt(ref).String() == link.Subject.String() })
	}
	if found == nil || leadsBack(found.link()) || slices.ContainsFunc(found.Chain, leadsBack) {
		return nil
	}
	return found
}

func (e *Engine) explainBehind(ref cluster.Ref, trail []cluster.Ref) *obstacle {
	object, presence := e.view.Get(ref)
	if presence != cluster.Found {
		return nil
	}
	behind := e.newRun(nil)
	behind.trail = trail
	var result *rules.Result
	// What that object's answer takes for granted is no note for this one.
	e.holdAssumptions(func() { result = behind.evaluate(behind.newPass(rules.Stored, object)) })
	if result.Lead == nil || !result.Lead.HoldsUp() || result.Lead.Outcome == rules.Unknown {
		return nil
	}
	for holder := range result.All() {
		for i := range holder.Decisions {
			if &holder.Decisions[i] == result.Lead {
				return &obstacle{holder, result.Lead}
			}
		}
	}
	return nil
}
