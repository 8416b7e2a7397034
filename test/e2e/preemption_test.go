//go:build e2e

package e2e

import (
	"fmt"
	"slices"

	"k8s.io/utils/ptr"

	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

const priorityClasses = `
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: spare}, value: -10}
---
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: low}, value: 10}
---
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: normal}, value: 100}
---
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}, value: 1000}
---
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: patient}, value: 1000, preemptionPolicy: Never}
`

// namesVictims has no ties, since no two residents have started at the same time.
func namesVictims(c *controlPlane, d dice) {
	c.load(priorityClasses)
	var rounds []*round
	for i := range 32 {
		r := newRound("priorities", i, 2+d.IntN(3))
		for _, node := range r.nodes {
			d.addBusyNode(r, node)
		}
		if d.IntN(2) == 0 {
			r.add(`{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: keep, namespace: %s}, spec: {maxUnavailable: 1, selector: {matchLabels: {app: %s}}},
				status: {observedGeneration: 1, disruptionsAllowed: %d}}`, r.name, d.app(), d.IntN(2))
		}
		r.subject = fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: urgent, namespace: %s, labels: {app: x}}, spec: {nodeSelector: {pool: %[1]s}, priorityClassName: %s, %s
			containers: [{name: main, image: main, %s resources: {limits: {nvidia.com/gpu: %s}}}]}}`, r.name, d.pick("low", "normal", "high", "high", "patient"),
			d.sometimes(4, "affinity: {"+d.pick("podAffinity", "podAntiAffinity")+": {"+required+": [{"+d.podTerm(d.app())+"}]}},"),
			d.sometimes(5, "ports: [{containerPort: 80, hostPort: 8080}],"), d.pick("2", "4", "6", "8"))
		rounds = append(rounds, r)
	}
	c.play(rounds, victimsDiffer)
	preempting := slices.DeleteFunc(slices.Clone(rounds), func(r *round) bool { return r.evicted == nil })
	wantBothSides(c.t, "pods evicted others", len(preempting), len(rounds))
}

// addBusyNode leaves at most one of 8 GPUs free.
func (d dice) addBusyNode(r *round, node string) {
	r.add(`{apiVersion: v1, kind: Node, metadata: {name: %s, labels: {host: %[1]s, pool: %s, zone: %s}}, status: {allocatable: {pods: 110, nvidia.com/gpu: 8}}}`,
		node, r.name, d.pick("a", "b"))
	port := d.sometimes(3, "ports: [{containerPort: 80, hostPort: 8080}],")
	for free := 8; free > 1; port = "" {
		gpus := min(1+d.IntN(4), free)
		free -= gpus
		r.addResident(node, d.app(), fmt.Sprintf("priorityClassName: %s, containers: [{name: main, image: main, %s resources: {limits: {nvidia.com/gpu: %d}}}]",
			d.pick("spare", "low", "low", "normal", "patient"), port, gpus))
	}
}

// victimsDiffer relies on the victims' staying: with no kubelet, they never finish terminating.
func victimsDiffer(r *round) string {
	predicted := ptr.Deref(r.predicted.Placement.Preemption, rules.Preemption{})
	nominated := r.pods[0].Status.NominatedNodeName
	if nominated != predicted.Node || !slices.Equal(r.evicted, predicted.Victims) {
		return fmt.Sprintf("we said %v on %q, and the scheduler evicted %v on %q", predicted.Victims, predicted.Node, r.evicted, nominated)
	}
	return ""
}
