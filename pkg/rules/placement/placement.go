// Package placement words the way from pods to nodes: the scheduler's filters and who set each
// constraint, how many of a workload's pods get a node, whom they evict, and what would free a node.
package placement

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

const (
	noNodeRule      = "placement/no-node"
	busyRule        = "placement/busy"
	devicesRule     = "placement/devices"
	rolloutRule     = "placement/own-rollout"
	gatedRule       = "placement/gated"
	schedulerRule   = "placement/scheduler"
	notStartedRule  = "placement/not-started"
	unhealthyRule   = "placement/unhealthy"
	oldRevisionRule = "placement/old-revision"
	stateRule       = "placement/state"
	preemptedRule   = "placement/preempted"
	partialRule     = "placement/partial"
	gangRule        = "placement/gang"
)

// System returns the rules.
func System() rules.System {
	return rules.System{Rules: []rules.Rule{podRule, capacityRule, preemptionRule, oneNodeVolume, togetherRule}}
}

var podRule = rules.Rule{
	ID: noNodeRule, Stage: rules.Place, Kinds: []schema.GroupKind{kinds.Pod}, Run: assess,
	Reads: slices.Concat(filterReads, deviceReads, rolloutReads, statusReads),
	Doc: "No node passes the scheduler's filters, and none would if other pods went. " +
		"Every constraint is held against every node, and traced to whoever set it. The fix is tried on the whole object in git before it is offered.\n\n" +
		"Device claims are allocated with the scheduler's own library, and so is an extended resource that a DeviceClass serves.",
	Also: []rules.Topic{
		{ID: busyRule, Doc: "Nodes would fit the pod, but other pods hold what it needs. " +
			"The rule names them, tells when enough is free in all but scattered over several nodes, and says why a high priority does not help."},
		{ID: devicesRule, Doc: "Whether a pod's device claims can be allocated is not known. A selector fails on only some devices of a node, " +
			"so that their order decides, or the search ran out of time."},
		{ID: rolloutRule, Doc: "A Deployment's new pod needs what its old pods hold, and its strategy stops no old pod before a new one is ready."},
		{ID: gatedRule, Doc: "The scheduler does not look at a pod while it has a scheduling gate."},
		{ID: schedulerRule, Doc: "The scheduler's own message is the answer. " +
			"That is so when nodes are not in view, when it finds no node where the model finds one, and when the pod has another scheduler. " +
			"The rule also says when the scheduler does not try a pod because a device claim or its template is missing."},
		{ID: notStartedRule, Doc: "The pod has a node but does not run. The reason is the kubelet's, from the pod's status or else its events."},
		{ID: unhealthyRule, Doc: "The pod is Running, but is not ready, has restarted three times or more, or was killed for memory. " +
			"Of a pod that is ready, only a restart within a day counts. Of a probe's event only the kubelet's own words are passed on."},
		{ID: oldRevisionRule, Doc: "A StatefulSet's Pending pod comes from an earlier template, and a pod of today's template would fit. " +
			"The controller waits for that pod to be ready, and so never replaces it."},
		{ID: preemptedRule, Doc: "The scheduler has evicted the pod to make room for one of higher priority."},
		{ID: stateRule, Doc: "Says where a stored pod runs when nothing holds it back, and for which pods it waits once it has preempted them."},
	},
}
