package kueue

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/quota"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

var togetherTopic = rules.Topic{
	ID: "kueue/together",
	Doc: "Each of several new jobs gets its quota alone, but their queue or its cohort has no room for all of them, so they take turns. " +
		"That is a warning, since a repository may hold jobs that never run at once. It stands on one of them, whatever the order of the files.",
}

// contender is a new input that gets its quota alone.
type contender struct {
	*asker
	result *rules.Result
	// alone is the number of its pods that then start.
	alone int64
}

func checkTogether(_ *rules.Pass, shares []rules.Share) (joints []rules.Joint) {
	var trees []*books
	byTree, groups := map[*books][]contender{}, map[podName]bool{}
	for _, share := range shares {
		a := share.Value.(*asker)
		if a.pass.Kind == kinds.Pod {
			// Each pod of a group asks for all of it.
			group := podName{a.pass.Object.GetNamespace(), groupOf(a.pass, a.pass.Object)}
			if group.name != "" && groups[group] {
				continue
			}
			groups[group] = true
		}
		if byTree[a.books] == nil {
			trees = append(trees, a.books)
		}
		outcomes, revert := a.admitReplicas()
		revert()
		byTree[a.books] = append(byTree[a.books], contender{a, share.Result, podsIn(outcomes)})
	}
	for _, tree := range trees {
		joints = append(joints, admitTogether(byTree[tree])...)
	}
	return joints
}

func podsIn(outcomes []*quota.Outcome) (pods int64) {
	for _, outcome := range outcomes {
		for _, grant := range outcome.Grants {
			pods += grant.Count
		}
	}
	return pods
}

// admitTogether admits the inputs of one tree by priority, and warns on the first that gets less than it does alone.
func admitTogether(all []contender) []rules.Joint {
	slices.SortStableFunc(all, func(a, b contender) int { return cmp.Compare(b.turn.priority, a.turn.priority) })
	var reverts []func()
	defer func() { revertAll(reverts) }()
	takers := map[quota.Slot][]string{}
	for _, each := range all {
		outcomes, revert := each.admitReplicas()
		if podsIn(outcomes) < each.alone {
			// Of a job that shrinks, what is short is seen before it takes the rest.
			if each.replicas <= 1 {
				revert()
			} else {
				reverts = append(reverts, revert)
			}
			return []rules.Joint{{Result: each.result, Decision: each.crowdedOut(takers)}}
		}
		reverts = append(reverts, revert)
		taken := quota.Amounts{}
		for _, outcome := range outcomes {
			maps.Copy(taken, outcome.Usage)
		}
		// The empty slot stands for any, where it is not quota that is short.
		taken[quota.Slot{}] = 1
		for slot := range taken {
			takers[slot] = append(takers[slot], each.result.Subject.String())
		}
	}
	return nil
}

func (c contender) crowdedOut(takers map[quota.Slot][]string) rules.Decision {
	whole := *c.job
	whole.Sets = slices.Clone(whole.Sets)
	for i := range whole.Sets {
		whole.Sets[i].Minimum = 0
	}
	clause, slot := "its queue has no room left for all its pods", quota.Slot{}
	if shortage := c.books.Assign(&whole).Shortage; shortage != nil {
		clause, slot = c.lacks(shortage)
	}
	if len(takers[slot]) == 0 {
		slot = quota.Slot{}
	}
	with := phrase.Few(takers[slot])
	return rules.Decision{
		Rule: togetherTopic.ID, Outcome: rules.Warn, Field: queueField,
		Headline: "fits its queue alone, but not together with " + with,
		Summary:  fmt.Sprintf("It fits %s alone, but not together with %s: then %s. Whichever Kueue takes last has to wait.", c.ref(), with, clause),
		Fix:      "If they are to run at once, ask for less in some of them, or ask an administrator for more quota.",
	}
}
