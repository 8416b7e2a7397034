package kueue

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/quota"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/topology"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// levelNoun gives "rack" for example.com/rack.
func levelNoun(label string) string {
	if label == topology.Hostname {
		return "host"
	}
	return label[strings.LastIndex(label, "/")+1:]
}

// describeDomains gives "block b1, rack r1, hosts a and b". Each entry has a value for every level.
func describeDomains(levels []string, entries []assignedDomain) string {
	var parts []string
	for i, level := range levels {
		values := map[string]bool{}
		for _, entry := range entries {
			if i < len(entry.Values) {
				values[entry.Values[i]] = true
			}
		}
		noun := levelNoun(level)
		parts = append(parts, phrase.Plural(len(values), noun, noun+"s")+" "+phrase.Few(slices.Sorted(maps.Keys(values))))
	}
	return strings.Join(parts, ", ")
}

func podsByLowest(entries []assignedDomain) map[string]int64 {
	pods := map[string]int64{}
	for _, entry := range entries {
		if len(entry.Values) > 0 {
			pods[entry.Values[len(entry.Values)-1]] += entry.Count
		}
	}
	return pods
}

func podsOf(name string, several bool) string {
	if several {
		return "the pods of " + name
	}
	return "its pods"
}

// addDomains says where the pods of a job that starts go.
func (a *asker) addDomains(outcome *quota.Outcome, result *answer) {
	placed := a.room.lay(outcome.Grants, everyone, nil)
	for i, d := range a.demands {
		if placed.shares[i] == nil {
			continue
		}
		var entries []assignedDomain
		left := outcome.Grants[i].Count
		for _, share := range placed.shares[i] {
			entries = append(entries, assignedDomain{share.Values, share.Count})
			left -= share.Count
		}
		if placed.grouped[i] {
			result.Summary += fmt.Sprintf(" The group %s has room together; which hosts it gets is not predicted.", d.group())
			continue
		}
		where := describeDomains(a.levels[a.topologyFlavor(outcome.Grants[i])], entries)
		clause := podsOf(d.name, len(a.demands) > 1) + " go to " + where
		if a.replicas > 1 {
			clause = "for its first replica, " + clause
		} else {
			result.setDomains(d.name, entries)
		}
		result.Summary += " " + sentence(clause)
		if len(a.demands) == 1 && a.replicas <= 1 {
			result.Headline += ", in " + where
		}
		if left > 0 {
			result.Outcome, result.Fix = rules.Warn, "Make the number of pods a multiple of the slice size."
			result.Summary += fmt.Sprintf(" Beyond the last whole slice, %s %s admitted without a place.", phrase.Count(left, "pod"), phrase.Plural(left, "is", "are"))
		}
	}
}

func (a *answer) setDomains(set string, entries []assignedDomain) {
	if a.Domains == nil {
		a.Domains = map[string]map[string]int64{}
	}
	a.Domains[set] = podsByLowest(entries)
}

// noRoom is the answer for a job whose pods cannot be placed on the topology of its flavors.
func (a *asker) noRoom(outcome *quota.Outcome) *answer {
	if a.pass.Cluster.Local() {
		return unseen(a.pass, cluster.Ref{Kind: kinds.Node}).given("its topology has no room on the nodes in the input files")
	}
	empty := a.room.lay(outcome.Grants, nobody, nil)
	if empty.failure != nil {
		return a.neverPlaced(outcome, empty)
	}
	now := a.room.lay(outcome.Grants, everyone, nil)
	if now.failure == nil {
		// Pod sets are placed without going back, so more room can fail where less does not.
		now = a.room.lay(outcome.Grants, noWorkload, nil)
	}
	flavor := a.topologyFlavor(outcome.Grants[now.failed])
	on := a.siteOf(a.pass, siteKey{flavor: flavor})
	result := waiting(rules.Queued, a.describeFailure(outcome, now), "Wait for other pods to end, or "+a.loosen(now)+".", a.leftOut(flavor)...)
	if !a.room.FitsAlone(outcome.Grants) {
		result.Summary += " Pods outside Kueue take the room, and Kueue never preempts those."
		return result
	}
	for _, w := range a.census.holders {
		if len(result.Holders) < shown && len(on.shares[w.key()]) > 0 {
			result.addHolder(a.pass, w, "has pods placed on these nodes")
		}
	}
	return result
}

func (a *asker) loosen(failed layout) string {
	if request := topologyRequest(a.demands[failed.failed], 0); request.Required {
		return "ask for fewer pods, or make the " + levelNoun(request.Level) + " a preference with " + preferredTopology
	}
	return "ask for fewer pods"
}

func (a *asker) describeFailure(outcome *quota.Outcome, failed layout) string {
	d, failure := a.demands[failed.failed], failed.failure
	count := outcome.Grants[failed.failed].Count
	request, flavor := topologyRequest(d, count), a.topologyFlavor(outcome.Grants[failed.failed])
	pods := "its " + phrase.Count(count, "pod")
	if len(a.demands) > 1 {
		pods = fmt.Sprintf("the %s of %s", phrase.Count(count, "pod"), d.name)
	}
	if len(request.Layers) > 0 {
		pods += fmt.Sprintf(", in slices of %d to a %s", request.Layers[0].Size, levelNoun(request.Layers[0].Level))
	}
	place := "the nodes of flavor " + flavor + " have"
	if failure.Largest != nil {
		values := failure.Largest.Values
		place = fmt.Sprintf("the largest %s, %s, has", levelNoun(request.Level), values[len(values)-1])
	}
	if failed.grouped[failed.failed] && failure.Room >= count {
		return fmt.Sprintf("%s room for %s, but not for their leader as well", place, pods)
	}
	if failure.Room == 0 {
		return fmt.Sprintf("%s no room for %s", place, pods)
	}
	return fmt.Sprintf("%s room for only %d of %s", place, failure.Room, pods)
}

// neverPlaced is the answer when even empty nodes have no room.
func (a *asker) neverPlaced(outcome *quota.Outcome, failed layout) *answer {
	flavor := a.topologyFlavor(outcome.Grants[failed.failed])
	on, name := a.siteOf(a.pass, siteKey{flavor: flavor}), a.flavors[flavor].Spec.TopologyName
	if level := failed.failure.BadLevel; level != "" {
		return never(rules.Queued, fmt.Sprintf("its slice level %s is above a level that must hold all its slices, in Topology %s", level, name),
			"Ask for slices at the pod set's own level, or below it.")
	}
	if len(on.nodes) == 0 {
		return never(rules.Queued, "flavor "+flavor+" has no ready node, and with a topology Kueue admits only onto nodes that exist",
			"An administrator has to add such nodes or mend the flavor's nodeLabels; a provisioning check lets an autoscaler add them.", a.leftOut(flavor)...)
	}
	relabel := "An administrator has to label the nodes that lack a level, or drop that level from Topology " + name
	for _, level := range on.Levels {
		if len(on.Hidden[level]) == len(on.nodes) {
			return never(rules.Queued, fmt.Sprintf("no node of flavor %s has the label %s, a level of its Topology %s", flavor, level, name), relabel+".", a.leftOut(flavor)...)
		}
	}
	fix := sentence(a.loosen(failed))
	if len(on.Hidden) > 0 {
		fix = relabel + "; or " + a.loosen(failed) + "."
	}
	return never(rules.Queued, "even when empty, "+a.describeFailure(outcome, failed), fix, a.leftOut(flavor)...)
}

// leftOut names the nodes of a flavor that Kueue does not count.
func (a *asker) leftOut(flavor string) (facts []rules.Evidence) {
	on := a.siteOf(a.pass, siteKey{flavor: flavor})
	ref := cluster.Ref{Kind: topologyKind, Name: a.flavors[flavor].Spec.TopologyName}
	for _, level := range on.Levels {
		if hidden := on.Hidden[level]; len(hidden) > 0 {
			facts = append(facts, rules.Fact(ref, fmt.Sprintf("leaves out %s, which %s the label %s", phrase.Few(hidden), phrase.Plural(len(hidden), "lacks", "lack"), level)))
		}
	}
	if len(on.unready) > 0 {
		facts = append(facts, rules.Fact(ref, fmt.Sprintf("leaves out %s, which %s not Ready or cordoned", phrase.Few(on.unready), phrase.Plural(len(on.unready), "is", "are"))))
	}
	return facts
}
