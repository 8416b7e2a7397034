package kueue

import (
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// answer is what a queue does with a workload, and the decision that says so.
type answer struct {
	state string
	rules.Decision
	// cause is the reason as a clause, for an answer other than a start.
	cause string
	// assigned are the flavors of each pod set, as far as they are certain.
	assigned []assignment
}

func sentence(clause string) string { return phrase.Capital(clause) + "." }

func blocked(state, cause, fix string, because ...rules.Evidence) *answer {
	return &answer{state: rules.Waits, cause: cause, Decision: rules.Decision{
		Outcome: rules.Block, Leads: true, Headline: state + ": " + cause, Summary: sentence(cause), Fix: fix, Because: because,
	}}
}

// never is the answer when waiting does not help.
func never(cause, fix string, because ...rules.Evidence) *answer {
	return blocked("will never start", cause, fix, because...)
}

func waiting(cause, fix string, because ...rules.Evidence) *answer {
	return blocked("is waiting", cause, fix, because...)
}

const askKueue = "Once it is submitted, explain it by name: its Workload then has Kueue's own answer."

func undecided(cause, fix string) *answer {
	return &answer{state: rules.QueueUnknown, cause: cause, Decision: rules.Decision{
		Outcome: rules.Unknown, Headline: "is queued, and whether it starts is unknown: " + cause, Summary: sentence(cause), Fix: fix,
	}}
}

// unseen is the answer when an object could not be read. Plain files are not expected to hold the queues, so there it is a note.
func unseen(pass *rules.Pass, ref cluster.Ref) *answer {
	if _, presence := pass.Cluster.Get(ref); presence == cluster.Found {
		return undecided(ref.String()+" has a field of the wrong type", "Explain that object to see which, and correct it.")
	}
	name := ref.String()
	if ref.Name == "" {
		name = "the list of " + ref.Kind.Kind + "s"
	}
	unknown := undecided(name+" "+pass.Cluster.Missing(ref), pass.NotInView("", "", ref).Fix)
	if pass.Cluster.Local() && !pass.Cluster.Ambiguous(ref) {
		unknown.Outcome = rules.Note
	}
	return unknown
}

func noted(state, headline, summary string) *answer {
	return &answer{state: state, Decision: rules.Decision{Outcome: rules.Note, Headline: headline, Summary: summary}}
}
