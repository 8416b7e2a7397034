package kueue

import (
	"cmp"
	"slices"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// answer is what a queue does with a workload, and the decision that says so.
type answer struct {
	rules.QueueState
	rules.Decision
	// clause is the reason, for an answer other than a start.
	clause string
	// assigned are the flavors of each pod set, as far as they are certain.
	assigned []assignment
	// asker is set for a job that is predicted to get its quota.
	asker *asker
	// behind are the causes that remain once this one is mended.
	behind []*answer
}

func sentence(clause string) string { return phrase.Capital(clause) + "." }

func blocked(cause rules.Cause, state, clause, fix string, because ...rules.Evidence) *answer {
	return &answer{QueueState: rules.QueueState{State: rules.Waits}, clause: clause, Decision: rules.Decision{
		Outcome: rules.Block, Leads: true, Cause: cause, Headline: state + ": " + clause, Summary: sentence(clause), Fix: fix, Because: because,
	}}
}

// never is the answer when waiting does not help.
func never(cause rules.Cause, clause, fix string, because ...rules.Evidence) *answer {
	return blocked(cause, "will never start", clause, fix, because...)
}

// paused is the answer when someone holds the job on purpose, and has to let it go.
func paused(clause, fix string, because ...rules.Evidence) *answer {
	return blocked(rules.Queued, "is waiting", clause, fix, because...)
}

// waiting is the answer when the cause can end by itself.
func waiting(cause rules.Cause, clause, fix string, because ...rules.Evidence) *answer {
	result := blocked(cause, "is waiting", clause, fix, because...)
	result.WaitingHelps = true
	return result
}

const askKueue = "Kueue's own answer is in the status of the job's Workload: explain the job by name when Kueue has tried it."

func undecided(clause, fix string) *answer {
	return &answer{QueueState: rules.QueueState{State: rules.QueueUnknown}, clause: clause, Decision: rules.Decision{
		Outcome: rules.Unknown, Headline: "is queued, and whether it starts is unknown: " + clause, Summary: sentence(clause), Fix: fix,
	}}
}

// unseen is the answer when an object could not be read. Plain files are not expected to hold the queues, so there it is a note.
func unseen(pass *rules.Pass, ref cluster.Ref) *answer {
	if _, presence := pass.Cluster.Get(ref); presence == cluster.Found {
		return undecided(ref.String()+" has a field of the wrong type", "Explain that object to see which, and correct it.")
	}
	name := ref.String()
	if ref.Name == "" {
		name = "the list of " + phrase.Plurals(ref.Kind.Kind)
	}
	unknown := undecided(name+" "+pass.Cluster.Missing(ref), pass.NotInView("", "", ref).Fix)
	if pass.Cluster.Local() && !pass.Cluster.Ambiguous(ref) {
		unknown.Outcome = rules.Note
	}
	return unknown
}

// notKept is the answer when a snapshot is too old to hold a field.
func notKept(what string) *answer {
	return undecided("this snapshot does not hold "+what, "Take a new snapshot.")
}

// given puts before an unknown what it decides: "it may preempt, but the list of Workloads could not be read".
func (a *answer) given(clause string) *answer {
	result := undecided(clause+", but "+a.clause, a.Fix)
	result.Outcome = a.Outcome
	return result
}

func noted(state, headline, summary string) *answer {
	return &answer{QueueState: rules.QueueState{State: state}, Decision: rules.Decision{Outcome: rules.Note, Headline: headline, Summary: summary}}
}

func (a *answer) blocks() bool { return a != nil && a.Outcome == rules.Block }

// foremost makes one answer of several, of which any may be nil. What blocks for certain comes first,
// and has the other blocks behind it.
func foremost(answers ...*answer) *answer {
	var lasting, passing []*answer
	for _, each := range answers {
		if !each.blocks() {
			continue
		}
		for _, block := range append([]*answer{each}, each.behind...) {
			if block.WaitingHelps {
				passing = append(passing, block)
			} else {
				lasting = append(lasting, block)
			}
		}
	}
	blocks := slices.Concat(lasting, passing)
	if len(blocks) == 0 {
		return cmp.Or(answers...)
	}
	first := *blocks[0]
	first.behind = blocks[1:]
	return &first
}

// decisions returns the answer's own decision, and one for each cause behind it.
func (a *answer) decisions(field string) []rules.Decision {
	a.Field = field
	all := []rules.Decision{a.Decision}
	for _, next := range a.behind {
		decision := next.Decision
		decision.Field, decision.Leads, decision.Summary = field, false, "Behind that stands another cause: "+next.clause+"."
		all = append(all, decision)
	}
	return all
}

func said(ref cluster.Ref, message string) []rules.Evidence {
	if message == "" {
		return nil
	}
	return []rules.Evidence{rules.Fact(ref, "says: "+message)}
}

// holds asks whether a snapshot has some fields, for a caller that words their lack itself.
func holds(view *cluster.View, ref cluster.Ref, paths ...string) bool {
	return cluster.Optional(view, func() bool { return view.Holds(ref, paths...) })
}
