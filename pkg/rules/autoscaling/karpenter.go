package autoscaling

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/terms"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/karpenter"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/scheduler"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/workloads"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/internal/events"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/internal/scaling"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/internal/words"
)

var karpenterRule = rules.Rule{
	ID: "autoscaler/karpenter", Stage: rules.Scale,
	Run: onLackingPods(func(pass *rules.Pass) bool { return fleetOf(pass).atWork }, askKarpenter),
	Reads: []rules.Read{
		{Kind: karpenter.PoolKind, Fields: slices.Concat(workloads.ConditionFields, []string{
			"spec.replicas", "spec.limits", "spec.template.metadata.labels", "spec.template.spec.requirements", "spec.template.spec.taints", "status.resources",
		})},
		{Kind: karpenter.ClaimKind, Fields: slices.Concat(workloads.ConditionFields, []string{"status.nodeName"})},
		events.Read, claimEventsRead(),
	},
	Doc: "Says whether Karpenter starts a node for pods that lack one. For a Pending pod it passes on Karpenter's event, and how far the NodeClaim has come.\n\n" +
		"Otherwise it holds the pod against each NodePool's requirements, taints, readiness and limits. Instance types are not known, " +
		"so a pool that allows the pod makes the answer unknown. If all pools refuse it, that is a block.",
}

// fleet is Karpenter's objects.
type fleet struct {
	pools  []*karpenter.Pool
	claims []karpenter.Claim
	// atWork says that there is a sign of Karpenter, and complete that it has no other pools.
	atWork, complete bool
}

func fleetOf(pass *rules.Pass) *fleet {
	type key struct{}
	return rules.Memo(pass, key{}, func() *fleet {
		pools, complete := pass.Cluster.List(cluster.Query{Kind: karpenter.PoolKind})
		f := &fleet{complete: complete}
		for _, pool := range pools {
			f.pools = append(f.pools, karpenter.PoolOf(pool))
		}
		labelled := len(pass.Scheduler().LabelValues(karpenter.PoolLabel)) > 0
		// A dump that has Karpenter's nodes and no pool has left those out.
		f.complete = complete && (len(pools) > 0 || pass.Cluster.Live() || pass.Cluster.Serves(karpenter.APIGroup) == cluster.Found)
		f.atWork = len(pools) > 0 || (!f.complete && (labelled || pass.Cluster.Serves(karpenter.APIGroup) == cluster.Found))
		if f.atWork {
			for _, claim := range pass.Cluster.All(cluster.Query{Kind: karpenter.ClaimKind}) {
				f.claims = append(f.claims, karpenter.ClaimOf(claim))
			}
		}
		return f
	})
}

func askKarpenter(pods *scaling.Pods) *scaling.Answer {
	f, event := fleetOf(pods.Pass), pods.Event(events.Karpenter, events.Nominated, events.FailedScheduling)
	switch {
	case event.Reason == events.Nominated:
		return nominated(pods, event)
	case event.Reason == events.FailedScheduling:
		return f.declined(pods, event)
	case !f.atWork || (pods.NoNodes && len(f.pools) == 0) || hopeless(pods):
		return nil
	}
	answer := f.hold(pods)
	if answer != nil {
		answer.Certain = pods.Cluster.Live() || pods.Cluster.Trimmed()
	}
	return answer
}

// declined passes on Karpenter's no. Where the pools show why, that is the shorter answer.
func (f *fleet) declined(pods *scaling.Pods, event events.Event) *scaling.Answer {
	answer := f.hold(pods)
	if answer == nil || answer.Prospect != scaling.Refused {
		answer = refused("Karpenter declines", "Change what "+pods.Author()+" asks for, or have an administrator widen a NodePool's requirements or limits.")
	}
	answer.More = scaling.Quote("Karpenter", event)
	return answer
}

// verdicts holds one pod against every pool, the nearest to a node first.
func (f *fleet) verdicts(pods *scaling.Pods, pod *scheduler.Pod) (all []karpenter.Verdict) {
	check := pods.Scheduler().Check(pod)
	for _, pool := range f.pools {
		all = append(all, pool.Hold(check))
	}
	slices.SortStableFunc(all, func(a, b karpenter.Verdict) int { return cmp.Compare(a.Refusal, b.Refusal) })
	return all
}

// hold returns nil where the pods' own finding has the answer: a slip of a name.
func (f *fleet) hold(pods *scaling.Pods) *scaling.Answer {
	var allowing []string
	var tight *karpenter.Verdict
	served := make([]int64, len(pods.Waiting))
	for i, each := range pods.Waiting {
		verdicts := f.verdicts(pods, each.Pod)
		allowed := slices.DeleteFunc(slices.Clone(verdicts), func(v karpenter.Verdict) bool { return v.Refusal != karpenter.Allows })
		if name := misspelt(pods); name != "" && !slices.ContainsFunc(allowed, func(v karpenter.Verdict) bool { return v.Names(name) }) {
			return nil
		}
		if len(allowed) == 0 {
			return f.refusal(pods, verdicts)
		}
		for _, verdict := range allowed {
			allowing = append(allowing, verdict.Name)
			served[i] = min(served[i]+verdict.Room, each.Count)
		}
		if served[i] < each.Count {
			tight = &allowed[0]
		}
	}
	slices.Sort(allowing)
	allowing = slices.Compact(allowing)
	answer := mayCome(fmt.Sprintf("Karpenter's %s %s %s, but instance types are not known", poolNames(allowing), phrase.Plural(len(allowing), "allows", "allow"), pods.Them()),
		"Check that the requirements of "+poolNames(allowing)+" leave an instance type that is large enough. Once the pod exists, explain passes on Karpenter's own answer.")
	if pods.Stored() {
		answer.Fix = "Run this again in a minute. If Karpenter still has left no event, have an administrator check that it runs."
	}
	if tight != nil && f.complete && !f.awaits(allowing...) {
		answer.Prospect, answer.Served = scaling.FallsShort, served
		answer.Cause, answer.Fix = "NodePool "+tight.Name+" "+wordLimit(*tight), "Have an administrator raise spec.limits of NodePool "+tight.Name+", or run fewer pods."
	}
	answer.ScaleUp.Groups, answer.Because = allowing, f.failures(allowing)
	return answer
}

func poolNames(names []string) string {
	return phrase.Plural(len(names), "NodePool ", "NodePools ") + phrase.Few(names)
}

// awaits reports whether some pools have a node on its way, which counts against their limits and may take the pods.
func (f *fleet) awaits(pools ...string) bool {
	return slices.ContainsFunc(f.claims, func(c karpenter.Claim) bool { return c.Coming() && slices.Contains(pools, c.Pool) })
}

func (f *fleet) failures(pools []string) (because []rules.Evidence) {
	for _, claim := range f.claims {
		if claim.Fails() && slices.Contains(pools, claim.Pool) && len(because) < mostShown {
			because = append(because, rules.Fact(cluster.Ref{Kind: karpenter.ClaimKind, Name: claim.Name}, "does not launch: "+wordCondition(claim.Next)))
		}
	}
	return because
}

func (f *fleet) refusal(pods *scaling.Pods, verdicts []karpenter.Verdict) *scaling.Answer {
	if !f.complete {
		unseen := words.Missing(cluster.Ref{Kind: karpenter.PoolKind}, pods.Cluster)
		return mayCome("Karpenter is at work, and "+unseen, pods.HowToSupply())
	}
	if len(verdicts) == 0 {
		return refused("Karpenter has no NodePool", "Have an administrator create one.")
	}
	nearest := verdicts[0]
	why, fix := wordRefusal(pods, nearest)
	answer := refused("NodePool "+nearest.Name+" "+why, fix)
	answer.Unsuited = nearest.Refusal >= karpenter.Static
	if nearest.Refusal == karpenter.Full && f.awaits(nearest.Name) {
		answer = mayCome(answer.Cause+", with a node on the way that other pods may take", "Wait for that node. "+fix)
	}
	for _, other := range verdicts[1:min(len(verdicts), mostShown)] {
		why, _ := wordRefusal(pods, other)
		answer.Because = append(answer.Because, rules.Fact(cluster.Ref{Kind: karpenter.PoolKind, Name: other.Name}, why))
	}
	return answer
}

// wordRefusal gives a clause that follows the pool's name, and the fix.
func wordRefusal(pods *scaling.Pods, v karpenter.Verdict) (why, fix string) {
	pool, author := "NodePool "+v.Name, pods.Author()
	switch v.Refusal {
	case karpenter.Full:
		return wordLimit(v), "Have an administrator raise spec.limits of " + pool + ", or wait until its nodes are free."
	case karpenter.Unready:
		if v.Unready == nil {
			return "is being deleted", "Have an administrator create it again."
		}
		return "is not ready: " + wordCondition(*v.Unready), "Have an administrator mend what its condition " + v.Unready.Type + " names."
	case karpenter.Static:
		return "has fixed replicas, so it does not grow for pods", "Have an administrator raise spec.replicas of " + pool + "."
	case karpenter.Tainted:
		return "has the taint " + v.Taint.ToString(), fmt.Sprintf("Add a toleration of %s:%s to %s.", v.Taint.Key, v.Taint.Effect, author)
	case karpenter.Unlabelled:
		return "does not define the label " + v.Wanted.Key,
			fmt.Sprintf("Do not select by that label in %s, or have an administrator add it to the labels or requirements of %s.", author, pool)
	}
	return fmt.Sprintf("requires %s, not %s", terms.Describe(v.Offered[0]), terms.Describe(v.Wanted)),
		fmt.Sprintf("Change what %s selects, or have an administrator widen the requirements of %s.", author, pool)
}

func wordLimit(v karpenter.Verdict) string {
	return fmt.Sprintf("has %s of its limit of %s %s in use", &v.Used, &v.Limit, v.Resource)
}
