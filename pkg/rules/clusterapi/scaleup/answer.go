package scaleup

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/autoscaler"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/clusterapi/internal/nodegroup"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/internal/events"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/internal/scaling"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/internal/words"
)

const mostGroupsShown = 6

func (q *question) answer() *scaling.Answer {
	if program := q.scaler.program; program != nil && program.Stopped {
		return &scaling.Answer{
			Prospect: scaling.Refused, Cause: "the autoscaler, " + program.Ref.String() + ", is scaled to 0",
			Fix: "Have an administrator start it again.", ScaleUp: rules.ScaleUp{State: rules.NoGrowth},
		}
	}
	var all []standing
	for _, option := range q.forecast.Options {
		all = append(all, q.standingOf(option))
	}
	slices.SortStableFunc(all, func(a, b standing) int {
		return cmp.Or(cmp.Compare(a.rank, b.rank), cmp.Compare(len(a.Failures), len(b.Failures)))
	})
	answer := q.prospect(all)
	answer.ScaleUp = q.report(all)
	q.doubtPromise(answer)
	answer.Because = append(answer.Because, evidence(all)...)
	return answer
}

// evidence has a line for each group, where the answer names only one of several.
func evidence(all []standing) (because []rules.Evidence) {
	all = slices.DeleteFunc(slices.Clone(all), func(each standing) bool { return each.rank == unmanaged })
	for _, each := range all[:min(len(all), mostGroupsShown)] {
		if len(all) > 1 {
			because = append(because, rules.Fact(each.Ref(), each.clause))
		}
	}
	return because
}

func (q *question) report(all []standing) rules.ScaleUp {
	report := rules.ScaleUp{State: rules.NoGrowth}
	if q.scaler.unread != nil {
		report.State = rules.MayGrow
	}
	var weighed []string
	for _, each := range all {
		doubted := each.doubted || (each.Grows() && each.rank == failing)
		switch {
		case each.Grows() && !doubted:
			report.State, report.Nodes = rules.Grows, each.Nodes
		case doubted && report.State != rules.Grows:
			report.State = rules.MayGrow
		}
		if each.Weighed() {
			weighed = append(weighed, each.GetNamespace()+"/"+each.GetName())
		}
	}
	if report.State != rules.NoGrowth {
		report.Groups = slices.Sorted(slices.Values(weighed))
	}
	if len(weighed) > 1 {
		report.Nodes = 0
	}
	return report
}

func (q *question) prospect(all []standing) *scaling.Answer {
	best, served := all[0], int64(0)
	for _, pods := range q.forecast.Served {
		served += pods
	}
	answer := &scaling.Answer{Prospect: scaling.Refused, Cause: best.GetName() + " " + best.clause, More: best.more, Fix: best.fix}
	open := slices.IndexFunc(all, func(each standing) bool { return each.rank == unsure })
	switch {
	case best.rank == grows && served >= q.Count():
		return &scaling.Answer{Prospect: scaling.Comes, Cause: q.promise(all)}
	case q.forecast.Overlooked > 0 && best.rank != grows:
		answer.Cause = fmt.Sprintf("the autoscaler takes pods below priority %d as gone, and %s would fit in their place", q.scaler.Cutoff(), q.Them())
		answer.More, answer.Fix = "", "Give "+q.Author()+" a priority class that may preempt them, or have their owners stop them."
	case open >= 0 && best.rank != failing:
		answer.Prospect, answer.Cause, answer.Fix = scaling.MayCome, all[open].GetName()+" "+all[open].clause, all[open].fix
	case q.scaler.unread != nil:
		answer.Prospect, answer.Fix = scaling.MayCome, q.HowToSupply()
		answer.Cause = "the groups in view do not add enough, but " + words.Missing(*q.scaler.unread, q.Management)
	case best.rank == grows:
		answer.Prospect, answer.Served = scaling.FallsShort, q.forecast.Served
		answer.Cause, answer.Fix = q.shortfall(best)
	case best.rank == unmanaged:
		answer.Cause, answer.Unsuited = "none of the Cluster API groups in view is autoscaled", true
		answer.Fix = "Have an administrator add a node, or give a group the annotations " + autoscaler.MinKey + " and " + autoscaler.MaxKey + "."
	default:
		answer.Unsuited, answer.WaitingHelps = best.rank == unfit, best.Obstacle == autoscaler.BackingOff
	}
	return answer
}

// promise follows "until".
func (q *question) promise(all []standing) string {
	var growing, awaited []string
	for _, each := range all {
		if each.rank == grows && each.Grows() {
			growing = append(growing, each.GetName())
		} else if each.rank == grows {
			awaited = append(awaited, each.GetName())
		}
	}
	first := all[slices.IndexFunc(all, func(each standing) bool { return each.Grows() || len(growing) == 0 })]
	switch {
	case len(growing) == 0:
		return "a node of " + phrase.Few(awaited) + " joins, which the autoscaler has asked for"
	case len(growing) > 1:
		return "the autoscaler adds " + phrase.Plural(q.forecast.Added, "a node", "nodes") + ": its expander picks among " + phrase.Few(growing)
	case q.Stored() && q.Kind == kinds.Pod:
		// Its siblings may call for more.
		return fmt.Sprintf("the autoscaler adds a node: %s can grow from %d to at most %d", first.GetName(), first.Replicas, first.Bounds.Max)
	}
	added := q.forecast.Added
	return fmt.Sprintf("the autoscaler adds %s: %s grows from %d to %d", phrase.Plural(added, "a node", phrase.Count(added, "node")), first.GetName(), first.Replicas, first.Replicas+added)
}

// shortfall says what stops the best group before all pods have a node.
func (q *question) shortfall(best standing) (cause, fix string) {
	fewer := ", or run fewer pods."
	switch {
	case best.Cut == autoscaler.AtMax || best.Obstacle == autoscaler.AtMax:
		return fmt.Sprintf("%s stops at its maximum of %d", best.GetName(), best.Bounds.Max), "Raise the annotation " + autoscaler.MaxKey + " on " + nodegroup.Home(best.Group) + fewer
	case best.Cut == autoscaler.TooMany:
		return fmt.Sprintf("more would pass the %d nodes that Kubernetes supports", autoscaler.MostNodes), "Run fewer pods."
	case best.Cut == autoscaler.OverLimit:
		return fmt.Sprintf("%s stops at the autoscaler's %s of %.0f", best.GetName(), best.Limit.Flag, best.Limit.Most), "Have an administrator raise that flag" + fewer
	}
	return "no group adds a node for the others", "Change what the other pods of " + q.Author() + " ask for, or add a group whose nodes fit them."
}

// doubtPromise lets the autoscaler's own traces overrule a forecast that nodes come.
func (q *question) doubtPromise(answer *scaling.Answer) {
	status := q.scaler.Status
	refused := q.event.Reason == events.NotScaledUp || q.event.Reason == events.FailedScaleUp
	switch {
	case answer.Prospect != scaling.Comes:
		return
	case status != nil && status.Stale:
		answer.Cause, answer.Fix = scaling.Stale(status)
	case refused:
		answer.More = scaling.Quote("The autoscaler", q.event) + " That may be older than a change to the groups."
		answer.Cause = "a group seems to fit, but the autoscaler's last event on the pod says no"
		answer.Fix = "Run this again in a minute. If the event stays, go by it."
	default:
		return
	}
	answer.Prospect, answer.ScaleUp.State, answer.ScaleUp.Nodes = scaling.MayCome, rules.MayGrow, 0
}
