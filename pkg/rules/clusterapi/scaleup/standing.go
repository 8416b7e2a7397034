package scaleup

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	scheduling "k8s.io/component-helpers/scheduling/corev1"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/redact"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/autoscaler"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/scheduler"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/clusterapi/internal/nodegroup"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/internal/events"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/internal/scaling"
)

// rank orders the groups, the nearest to a new node first.
type rank int

const (
	grows rank = iota
	// failing: its node fits, but its Machines do not come up.
	failing
	unsure
	// closed: its node fits, but the group does not grow, or grows in vain.
	closed
	// misdescribed: the autoscaler has a wrong picture of its nodes, or none.
	misdescribed
	ignored
	unfit
	unmanaged
)

// standing is one group's part in the answer.
type standing struct {
	*autoscaler.Option
	rank rank
	// clause follows the group's name. More and fix are sentences.
	clause, more, fix string
	// doubted says that it is not known whether the autoscaler grows it.
	doubted bool
}

func stands(option *autoscaler.Option, rank rank, fix, format string, args ...any) standing {
	return standing{Option: option, rank: rank, clause: fmt.Sprintf(format, args...), fix: fix}
}

func doubted(option *autoscaler.Option, fix, format string, args ...any) standing {
	made := stands(option, unsure, fix, format, args...)
	made.doubted = true
	return made
}

func (q *question) standingOf(o *autoscaler.Option) standing {
	home := nodegroup.Home(o.Group)
	switch {
	case o.Foreign && o.Grows():
		return stands(o, closed, "Have an administrator give the autoscaler a "+autoscaler.DiscoveryFlag+" flag with this cluster's clusterName.",
			"grows in vain: its nodes join Cluster %s/%s", o.GetNamespace(), o.ClusterName())
	case o.Hidden == autoscaler.BadBounds:
		return stands(o, misdescribed, nodegroup.BoundsFix(o.Group), "has bad bounds: %s", nodegroup.BoundsFault(o.Bounds))
	case o.Foreign || o.Hidden == autoscaler.Unsized:
		return stands(o, unmanaged, "", "is not autoscaled for this cluster")
	case o.Hidden == autoscaler.Undiscovered:
		return q.undiscovered(o)
	case o.Hidden == autoscaler.Fixed:
		return stands(o, unfit, "Raise "+autoscaler.MaxKey+" on "+home+".", "has a max-size of %d, so it is not autoscaled", o.Bounds.Max)
	}
	if unseen, found := q.unseen(o); found {
		return unseen
	}
	// A node that is built from annotations may lack what the group's real nodes will have.
	mayFit := o.Fits || o.Node == nil || (o.CopyOf == nil && !slices.ContainsFunc(o.Failures, holdsForRealNodes(o.Node)))
	switch takes := o.Grows() || o.Awaited > 0; {
	case o.InVain:
		return q.inVain(o)
	case mayFit && len(o.Members.Failed) > 0:
		return failedMachine(o)
	case takes:
		return q.growing(o)
	case mayFit && o.Members.Booting > o.Upcoming:
		return stands(o, unsure, "Wait for that. If it takes long, look at the Machines of "+o.GetName()+".",
			"has %s on the way, which other pods may take first", phrase.Count(o.Members.Booting, "machine"))
	case o.Hidden == autoscaler.StuckAtZero || (o.Node == nil && o.Replicas == 0):
		return stands(o, misdescribed, nodegroup.StuckFix(o.Capacity)+" on "+home+".", "is at zero and cannot scale from there: %s", nodegroup.Stuck(o.Capacity))
	case o.Node == nil || (mayFit && o.Obstacle == autoscaler.Unbuilt):
		return stands(o, unsure, q.HowToSupply()+" If it has none, check Cluster API's controller.", "has %s, but none of their nodes is in view", phrase.Count(o.Replicas, "machine"))
	case !o.Fits:
		return q.misfit(o)
	}
	why, fix := q.whyClosed(o)
	return stands(o, closed, fix, "would fit %s but %s", q.Them(), why)
}

func (q *question) undiscovered(o *autoscaler.Option) standing {
	if watched := q.scaler.WatchedNamespace(); watched != "" && watched != o.GetNamespace() {
		return stands(o, ignored, "Move the group to namespace "+watched+", or have an administrator take the namespaces out of the autoscaler's "+autoscaler.DiscoveryFlag+" flags.",
			"is outside namespace %s, the only one that the autoscaler watches", watched)
	}
	return stands(o, ignored, "Give "+nodegroup.Home(o.Group)+" the labels that the flag asks for, or have an administrator add a flag for it.",
		"matches no %s flag of the autoscaler", autoscaler.DiscoveryFlag)
}

// unseen covers the groups of which the autoscaler may know more than is in view.
func (q *question) unseen(o *autoscaler.Option) (standing, bool) {
	supply, built := q.HowToSupply(), o.CopyOf == nil
	mayGrow := slices.Contains([]autoscaler.Obstacle{autoscaler.Open, autoscaler.Misfit, autoscaler.NoTemplate, autoscaler.StuckAtZero}, o.Obstacle)
	onlySize := !slices.ContainsFunc(o.Failures, func(f scheduler.Failure) bool { return resourceOf(f) == "" })
	hiddenNodes := o.Replicas > 0 && !o.Members.Complete && len(o.Members.Nodes) == 0
	switch {
	case !mayGrow:
	case o.Node == nil && hiddenNodes:
		return doubted(o, supply, "has %s, but none of their nodes is in view", phrase.Count(o.Replicas, "machine")), true
	case !o.Fits && built && o.Capacity.Unseen && o.Capacity.Unparsed == "" && onlySize:
		return doubted(o, supply, "has a capacity that depends on %s, which is not in view", o.Infrastructure()), true
	case !o.Fits && hiddenNodes && !slices.ContainsFunc(o.Failures, holdsForRealNodes(o.Node)):
		return doubted(o, supply, "does not fit by its annotations, but the autoscaler goes by its nodes, which are not in view"), true
	case o.UnsureOfDevices:
		return doubted(o, "Look at the pod's TriggeredScaleUp and NotTriggerScaleUp events.", "fits but for device claims, which this release of the autoscaler treats in its own way"), true
	case o.Fits && len(o.Unknown) > 0:
		return doubted(o, supply, "would fit %s as far as was checked, but %s is not in view", q.Them(), o.Unknown[0]), true
	}
	return standing{}, false
}

func (q *question) growing(o *autoscaler.Option) standing {
	if !o.Grows() {
		return stands(o, grows, "", "has %s on the way, with room for %s", phrase.Count(o.Upcoming, "node"), phrase.Count(o.Awaited, "pod"))
	}
	return stands(o, grows, "", "can add %s for %s, and has %d of at most %d", phrase.Count(o.Nodes, "node"), phrase.Count(o.Pods, "pod"), o.Replicas, o.Bounds.Max)
}

func failedMachine(o *autoscaler.Option) standing {
	first := o.Members.Failed[0]
	fix := "Have an administrator mend what the Machine reports. If the provider has no capacity, give " + nodegroup.Home(o.Group) + " another instance type or zone, or use another group."
	said := events.Excerpt(redact.Passwords(cmp.Or(first.Message, first.Reason)))
	if said == "" {
		return stands(o, failing, "Have an administrator look at "+first.Ref.String()+" and its provider's machine.",
			"has Machine %s without a node after %d minutes", first.Ref.Name, first.Age/time.Minute)
	}
	made := stands(o, failing, fix, "cannot start Machine %s: %s", first.Ref.Name, events.Brief(said))
	if first.Condition != "" {
		made.more = fmt.Sprintf("Its condition %s is False, with the reason %s.", first.Condition, events.Excerpt(cmp.Or(first.Reason, "unset")))
	}
	if events.Brief(said) != said {
		made.more += " The whole message is: " + said + "."
	}
	if others := len(o.Members.Failed) - 1; others > 0 {
		made.more += fmt.Sprintf(" %d more of its Machines %s too.", others, phrase.Plural(others, "fails", "fail"))
	}
	return made
}

// whyClosed follows "would fit the pod but".
func (q *question) whyClosed(o *autoscaler.Option) (why, fix string) {
	home, machines := nodegroup.Home(o.Group), "Have an administrator look at the Machines of "+o.GetName()
	switch o.Obstacle {
	case autoscaler.Paused:
		return "is paused", "Remove the annotation " + autoscaler.PausedKey + " from " + home + "."
	case autoscaler.Expendable:
		return fmt.Sprintf("does not grow for a priority of %d, which is below the autoscaler's cutoff of %d", scheduling.PodPriority(q.Waiting[0].Pod.Pod), q.scaler.Cutoff()),
			"Give the pods of " + q.Author() + " a higher priority class."
	case autoscaler.Spoiled:
		return "cannot grow while " + nodegroup.Spoiled(*q.scaler.Spoiler), nodegroup.BoundsFix(*q.scaler.Spoiler)
	case autoscaler.ClusterUnhealthy:
		return "the autoscaler has stopped, since too many nodes are unready", scaling.UnreadyFix
	case autoscaler.AtMax:
		return fmt.Sprintf("is at its maximum, %d of %d", o.Replicas, o.Bounds.Max), "Raise the annotation " + autoscaler.MaxKey + " on " + home + "."
	case autoscaler.Unhealthy:
		return fmt.Sprintf("is unhealthy, with %s for %s", phrase.Count(o.Members.Ready, "ready node"), phrase.Count(o.Replicas, "machine")), machines + "."
	case autoscaler.BackingOff:
		return scaling.Backoff(o.Reported), "The autoscaler tries again within 30 minutes. " + machines + ", if that fails too."
	case autoscaler.OverLimit:
		return fmt.Sprintf("would pass the autoscaler's %s of %.0f: the cluster has %.0f, and a node adds %.0f", o.Limit.Flag, o.Limit.Most, o.Limit.Used, o.Limit.Each),
			"Have an administrator raise that flag."
	case autoscaler.BelowMin:
		return fmt.Sprintf("a size of %d is refused, being below its minimum of %d", o.Replicas+o.Nodes, o.Bounds.Min),
			fmt.Sprintf("Scale %s to %d once, or lower the annotation %s.", o.Ref(), o.Bounds.Min, autoscaler.MinKey)
	}
	return "adds no node beside those that are there or on their way", "Look at the pod's NotTriggerScaleUp event."
}
