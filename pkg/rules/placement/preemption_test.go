package placement_test

import (
	"strings"
	"testing"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/ruletest"
)

const (
	high   = "{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}, value: 100}"
	urgent = "priorityClassName: high"
)

func TestBeforeAPreemption(t *testing.T) {
	const preempts = "warn placement/preempts spec.priorityClassName"
	low := func(name, on string) string { return pod(name, asks(8, "nodeName: "+on)) + running }
	tell(t, map[string]story{
		"victims go by workload": {apply(pod("p", asks(8, urgent)), h100, high, deployed(asks(8), "h100-1")), one(preempts), "1 pod with 8 GPUs|Deployment ml/train", "Never"},
		"their claimed devices count": {
			apply(pod("p", urgent+", containers: [{name: main, resources: {requests: {cpu: 1}}}]"), bare, high, slice("s", 1, twoGPUs), holder("a", "")),
			one(preempts), "1 pod with 1 claimed device", "",
		},
		"nodes that tie": {
			apply(pod("p", asks(8, urgent)), h100, a100, high, low("a", "a100-1"), low("b", "h100-1")),
			[]string{preempts, "unknown placement/preempts spec.priorityClassName"}, "preempts 1 pod", "",
		},
	})
}

func TestWhyAHighPriorityDoesNotHelp(t *testing.T) {
	higher, lower := pod("other", asks(8, "nodeName: h100-1, priority: 200"))+running, pod("other", asks(8, "nodeName: h100-1"))+running
	for want, c := range map[string]ruletest.Case{
		"no pod in its way has a lower one": apply(pod("p", asks(8, urgent)), h100, high, higher),
		"preemptionPolicy: Never":           apply(pod("p", asks(8, urgent)), h100, strings.Replace(high, "value", "preemptionPolicy: Never, value", 1), lower),
		"no eviction mends this":            apply(pod("p", asks(16, urgent)), h100, high, lower),
		"devices that claims hold":          apply(pod("p", urgent+", "+claims), bare, high, deviceClass, slice("s", 1, twoGPUs), claimTemplate(2, ""), holder("a", "")),
		"no pod has a lower one":            apply(job("parallelism: 2", asks(8, urgent)), h100, a100, high, higher),
	} {
		t.Run(want, func(t *testing.T) {
			if got := c.Run(t).Lead.Summary; !strings.Contains(got, "priority of 100 does not help") || !strings.Contains(got, want) {
				t.Error(got)
			}
		})
	}
}

func TestAfterAPreemption(t *testing.T) {
	nominee := strings.Replace(pod("p", asks(8, "priority: 100")), "name: p", "name: p, uid: uid-p", 1) + "\nstatus: {phase: Pending, nominatedNodeName: h100-1}"
	winner := strings.Replace(nominee, "priority: 100", "priority: 100, nodeName: h100-1", 1)
	victim := strings.Replace(pod("v", asks(8, "nodeName: h100-1")), "name: v", `name: v, deletionTimestamp: "2026-01-01T00:00:00Z"`, 1) +
		"\nstatus: {phase: Running, conditions: [{type: DisruptionTarget, status: 'True', reason: PreemptionByScheduler}]}"
	event := "{apiVersion: v1, kind: Event, metadata: {name: e, namespace: ml}, involvedObject: {kind: Pod, name: v}, reason: Preempted, message: Preempted by pod uid-p on node h100-1}"
	preempted := one("warn placement/preempted")
	tell(t, map[string]story{
		"it waits for its victims":  {Case: stored(nominee, victim, h100), first: "nominated for h100-1, and waits for ml/v to end"},
		"they have gone":            {Case: stored(nominee, h100), first: "now has room"},
		"another took the room":     {stored(nominee, h100, pod("other", asks(8, "nodeName: h100-1, priority: 200"))+running), one(busy), "busy with ml/other", ""},
		"the room is kept for it":   {apply(pod("next", asks(8)), nominee, h100), one(busy), "busy with ml/p", ""},
		"the victim names it":       {stored(victim, nominee, h100), preempted, "was preempted by pod ml/p, of priority 100", "priority class"},
		"later only the event does": {stored(victim, winner, event, h100), preempted, "was preempted by pod ml/p", ""},
		"else nobody is named":      {stored(victim, winner, h100), preempted, "by a pod of higher priority", ""},
	})
}
