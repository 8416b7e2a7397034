// Package node explains stored nodes: what GPUs each has, who holds them, and why some cannot be used.
package node

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/demand"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/fleet"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/scheduler"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/workloads"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/internal/events"
)

// System returns the rules.
func System() rules.System {
	return rules.System{Rules: []rules.Rule{troubleRule, lostRule, pluginRule, stockRule}}
}

var onNodes = []schema.GroupKind{kinds.Node}

// subject is a stored node.
type subject struct {
	*rules.Pass
	state *scheduler.State
	node  *scheduler.Node
}

func onStored(check func(subject) []rules.Decision) func(*rules.Pass) []rules.Decision {
	return func(pass *rules.Pass) []rules.Decision {
		if pass.Operation != rules.Stored {
			return nil
		}
		state := pass.Scheduler()
		node := state.Node(pass.Object.GetName())
		if node == nil {
			return []rules.Decision{pass.NotInView("", "What the node holds", cluster.Ref{Kind: kinds.Node})}
		}
		return check(subject{pass, state, node})
	}
}

// outOfService is a finding that a pod can wait for. The fact follows the node's name.
func outOfService(fact, detail, fix string) rules.Decision {
	return rules.Decision{
		Outcome: rules.Warn, Cause: rules.OutOfService, Headline: fact, Summary: strings.TrimSpace("It " + fact + ". " + detail), Fix: fix,
	}
}

var troubleRule = rules.Rule{
	ID: "node/out-of-service", Stage: rules.Place, Kinds: onNodes, Run: onStored(checkTroubles),
	Reads: []rules.Read{{Kind: kinds.Node, Fields: append([]string{"spec.taints", "spec.unschedulable"}, workloads.ConditionFields...)}},
	Doc: "The node takes no new pods: it is cordoned, not ready, starting, being removed, or short of disk, memory or process ids. " +
		"The taint of such a state only shows it, so the fix is never to remove the taint.",
}

// troubles has what follows the node's name, and the fix with a place for that name.
var troubles = map[fleet.Trouble][2]string{
	fleet.Unreachable:    {"is unreachable", "An administrator has to bring the machine and the kubelet of %s back, or replace it."},
	fleet.NotReady:       {"is not ready", "An administrator has to mend or replace %s; the log of its kubelet says what fails."},
	fleet.NoNetwork:      {"has no pod network", "An administrator has to mend the network plugin on %s."},
	fleet.DiskPressure:   {"is short of disk", "An administrator has to free disk space on %s, or give it a larger disk. Its taint then goes by itself."},
	fleet.MemoryPressure: {"is short of memory", "An administrator has to free memory on %s. Its taint then goes by itself."},
	fleet.PIDPressure:    {"is short of process ids", "An administrator has to end what starts so many processes on %s. Its taint then goes by itself."},
	fleet.Leaving:        {"is being removed", "Do not tolerate that taint. Wait for a node in place of %s, or have an administrator add one."},
	fleet.Starting:       {"has not finished starting", "The agent that the taint is named after takes it off. If it stays, an administrator has to see why that agent fails on %s."},
	fleet.Cordoned:       {"is cordoned", "An administrator can uncordon %s, once its maintenance is over."},
}

func checkTroubles(s subject) (decisions []rules.Decision) {
	for _, trouble := range fleet.Troubles(s.node.Node) {
		detail := ""
		if condition := trouble.Condition(s.node.Node); condition != nil && condition.Message != "" {
			detail = fmt.Sprintf("Its condition %s says: %s.", condition.Type, events.Excerpt(condition.Message))
		}
		fact := troubles[trouble][0]
		if trouble == fleet.Leaving || trouble == fleet.Starting {
			fact += " (taint " + trouble.Taint(s.node.Node) + ")"
		}
		decision := outOfService(fact, detail, fmt.Sprintf(troubles[trouble][1], s.node.Name))
		if step := fleet.DriverUpgrade(s.node.Node); trouble == fleet.Cordoned && step != "" {
			decision = outOfService("is cordoned for an upgrade of its GPU driver, which stands at "+step, "",
				fmt.Sprintf("The GPU Operator uncordons %s when that is done. If it is stuck, an administrator has to read the operator's log.", s.node.Name))
			decision.Waits = &rules.Wait{Opening: "is cordoned for an upgrade of its GPU driver, and", For: demand.GroundworkPods(s.Pass, s.node.Name)}
		}
		decisions = append(decisions, decision)
	}
	return decisions
}

var lostRule = rules.Rule{
	ID: "node/lost-gpu", Stage: rules.Place, Kinds: onNodes, Run: onStored(checkLost),
	Reads: []rules.Read{{Kind: kinds.Node, Fields: []string{"status.allocatable", "status.capacity"}}},
	Doc:   "The node offers fewer devices than it has. The kubelet counts a device that its plugin finds unhealthy in capacity, and not in allocatable.",
}

func checkLost(s subject) (decisions []rules.Decision) {
	for _, has := range scheduler.AmountsOf(s.node.Status.Capacity) {
		lost := fleet.Lost(s.node, has.Resource)
		if lost == 0 {
			continue
		}
		decision := outOfService(
			fmt.Sprintf("offers only %d of its %s", has.Value-lost, has),
			fmt.Sprintf("Its device plugin counts %d as unhealthy.", lost),
			fmt.Sprintf("An administrator has to mend or replace %s; the log of its device plugin says what has failed.", s.node.Name),
		)
		if lost == has.Value {
			decision.Headline = "offers none of its " + has.String()
			decision.Summary = "It " + decision.Headline + ": all are unhealthy, or its device plugin has stopped."
			decision.Waits = s.waitForPlugin(decision.Headline)
		}
		decisions = append(decisions, decision)
	}
	return decisions
}
