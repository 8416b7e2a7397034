package words

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/fleet"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/scheduler"
)

// Nodes names a few nodes, and lets their pools stand in for many: "12 nodes of pool h100".
func Nodes(nodes []*scheduler.Node) string {
	const mostNamed, mostPools = 4, 3
	if len(nodes) <= mostNamed {
		return phrase.And(scheduler.Names(nodes))
	}
	sizes := map[string]int{}
	for _, node := range nodes {
		pool := fleet.Pool(node.Node)
		if pool == "" {
			return phrase.Few(scheduler.Names(nodes))
		}
		sizes[pool]++
	}
	pools := slices.SortedFunc(maps.Keys(sizes), func(a, b string) int { return cmp.Or(sizes[b]-sizes[a], cmp.Compare(a, b)) })
	if len(pools) > mostPools {
		pools = append(pools[:mostPools-1], fmt.Sprintf("%d more", len(pools)-mostPools+1))
	}
	return fmt.Sprintf("%d nodes of %s %s", len(nodes), phrase.Plural(len(pools), "pool", "pools"), phrase.And(pools))
}
