package placement

import (
	"fmt"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/scheduler"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/internal/words"
)

func (s *subject) wordProposal(chosen *proposal) string {
	from := s.source()
	steps := []string{chosen.actions[0] + " " + from.name}
	for _, action := range chosen.actions[1:] {
		steps = append(steps, action+" it")
	}
	text := phrase.And(steps)
	if chosen.templates > 1 {
		text += fmt.Sprintf(", in %d of its templates", chosen.templates)
	}
	text += "; " + s.wordOutcome(chosen)
	switch kind := cluster.RefOf(from.object).Kind; {
	case !from.exists:
	case kind == kinds.Pod:
		text += " Make the change in its manifest, then delete the pod and create it again."
	case !s.KindOf(from.object).RollsOut:
		text += " Its pods do not follow a change: delete it and create it again, which stops those that run."
	case kind == kinds.StatefulSet && s.stored:
		text += " Then delete the Pending pod, which a StatefulSet does not replace by itself."
	}
	return text
}

// wordOutcome says that the pods then fit only if all of the workload does.
func (s *subject) wordOutcome(chosen *proposal) string {
	var nodes []*scheduler.Node
	for _, name := range chosen.freed {
		nodes = append(nodes, s.state.Node(name))
	}
	where := words.Nodes(nodes)
	switch {
	case chosen.waits:
		return fmt.Sprintf("that opens %s, once the pods there have made room.", where)
	case chosen.behind != nil:
		return fmt.Sprintf("that opens %s. %s", where, rules.SecondCause(chosen.behind))
	case chosen.obstacle != nil && !chosen.queued:
		return fmt.Sprintf("that opens %s, but leaves the other findings.", where)
	case chosen.queued:
		return fmt.Sprintf("that opens %s, once its queue admits it.", where)
	case chosen.partly:
		return fmt.Sprintf("that opens %s to some of its pods; the others need nodes that are added or freed for them.", where)
	}
	fits := "its pods then fit"
	if cluster.RefOf(s.source().object).Kind == kinds.Pod {
		fits = "it then fits"
	}
	if chosen.doubted || len(s.Result.Placement.UpperBound) > 0 || s.Knowledge() != rules.Exact {
		fits += ", as far as was checked,"
	}
	return fits + " on " + where + "."
}
