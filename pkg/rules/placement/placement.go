// Package placement models the way from a pod to a node: the API server's checks of its
// resources, the scheduler's filters, who set each constraint, and what would free a node.
package placement

import (
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/scheduler"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// The rules of the Place stage for pods. One assessment of the pod answers for all of them.
const (
	noNodeRule     = "placement/no-node"
	busyRule       = "placement/busy"
	rolloutRule    = "placement/own-rollout"
	partialRule    = "placement/partial"
	gatedRule      = "placement/gated"
	schedulerRule  = "placement/scheduler"
	notStartedRule = "placement/not-started"
	stateRule      = "placement/state"
)

var pods = []schema.GroupKind{kinds.Pod}

// System returns the rules.
func System() rules.System {
	return rules.System{Rules: []rules.Rule{
		placeRule(noNodeRule, filterReads, "No node passes the scheduler's filters, and none would if other pods went. "+
			"Every constraint is held against every node, and traced to whoever set it. The fix is tried on the object in git before it is offered.\n\n"+
			"Not modelled: preemption, limits on attached volumes, storage capacity, the allocation of device claims, "+
			"other scheduler profiles, and optional admission plugins."),
		placeRule(busyRule, priorityReads, "Nodes would fit the pod, but other pods hold what it needs. "+
			"The rule names them, and tells when enough is free in all but scattered over several nodes."),
		placeRule(rolloutRule, rolloutReads, "A Deployment's new pod needs what its old pods hold, and its strategy stops no old pod before a new one is ready."),
		placeRule(partialRule, nil, "The nodes have room for only some of a workload's pods at once. Each template is counted on its own."),
		placeRule(gatedRule, nil, "The scheduler does not look at a pod while it has a scheduling gate."),
		placeRule(schedulerRule, statusReads, "The scheduler's own message is the answer. "+
			"That is so when nodes are not in view, when it finds no node where the model finds one, and when the pod has another scheduler. "+
			"The rule also says when the scheduler does not try a pod because a device claim or its template is missing."),
		placeRule(notStartedRule, eventReads, "The pod has a node but does not run. The reason is the kubelet's, from the pod's status or else its events."),
		placeRule(stateRule, nil, "Says where a stored pod runs when nothing holds it back."),
		notCreated, workloadState,
	}}
}

// assessment is what the rules for one pod divide among them.
type assessment struct {
	begun     bool
	decisions []rules.Decision
}

type assessmentKey struct{}

func placeRule(id string, reads []rules.Read, doc string) rules.Rule {
	return rules.Rule{ID: id, Stage: rules.Place, Kinds: pods, Reads: reads, Doc: doc, Run: func(pass *rules.Pass) (own []rules.Decision) {
		all := rules.Once(pass, assessmentKey{}, func() *assessment { return &assessment{} })
		// Outside Once, so that a fault is reported by the first rule alone.
		if !all.begun {
			all.begun = true
			all.decisions = assess(pass)
		}
		for _, decision := range all.decisions {
			if decision.Rule == id {
				own = append(own, decision)
			}
		}
		return own
	}}
}

// shared is what the pods of one report have in common.
type shared struct {
	fleet       *scheduler.Fleet
	evaluations map[evaluationKey]*evaluation
}

type sharedKey struct{}

func sharedBy(pass *rules.Pass) *shared {
	return rules.Memo(pass, sharedKey{}, func() *shared {
		return &shared{fleet: scheduler.FleetOf(pass.Cluster), evaluations: map[evaluationKey]*evaluation{}}
	})
}
