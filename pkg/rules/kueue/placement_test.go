package kueue_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/ruletest"
)

func node(name, labels, spec string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: Node\nmetadata: {name: %s, labels: {%s}}\nspec: {%s}\nstatus: {allocatable: {pods: 110, nvidia.com/gpu: 8}}", name, labels, spec)
}

// twoPools has flavor a with 8 GPUs, then flavor b, and one node of each.
func twoPools(quotaOfB, usedOfB int) string {
	second := fmt.Sprintf("nominalQuota: 8}]}, {name: b, resources: [{name: nvidia.com/gpu, nominalQuota: %d}]}", quotaOfB)
	status := fmt.Sprintf("status: {flavorsReservation: [{name: b, resources: [{name: nvidia.com/gpu, total: %d}]}]}", usedOfB)
	return strings.Replace(queues("", "", status, flavor("b", "nodeLabels: {pool: b}"), node("a-1", "pool: a, gpu: a100", ""), node("b-1", "pool: b, gpu: h100", "")), "nominalQuota: 8}]}", second, 1)
}

func TestAFixMustPassTheQueue(t *testing.T) {
	input := strings.Replace(job(4), "containers", "nodeSelector: {gpu: h100}, containers", 1)
	for name, tc := range map[string]struct{ cluster, want string }{
		"the other flavor is free":      {twoPools(8, 0), "Ask for flavor b with the nodeSelector pool: b in Job tune; its pods then fit on b-1."},
		"the other flavor is busy":      {twoPools(8, 8), "Ask for flavor b with the nodeSelector pool: b in Job tune; that opens b-1. That is not enough: It needs 4 GPUs of flavor b, and 0 of 8 are free."},
		"the other flavor is too small": {twoPools(2, 0), "Remove the nodeSelector gpu=h100 from Job tune; its pods then fit on a-1."},
	} {
		t.Run(name, func(t *testing.T) {
			if fix := (ruletest.Case{Input: input, Cluster: tc.cluster}).Run(t).Lead.Fix; !strings.HasPrefix(fix, tc.want) {
				t.Errorf("fix %q, want %q", fix, tc.want)
			}
		})
	}
}

func TestAJobCreatedAgainGetsItsQuotaBack(t *testing.T) {
	holding := workload(strings.Replace(admitted, "flavors:", "resourceUsage: {nvidia.com/gpu: 8}, flavors:", 1))
	cluster := ruletest.Join(job(8), queues("", "", full, holding, node("a-1", "pool: a", "taints: [{key: gpu, effect: NoSchedule}]")))
	if fix := (ruletest.Case{Cluster: cluster}).Stored(t).Lead.Fix; !strings.Contains(fix, "its pods then fit on a-1.") {
		t.Errorf("fix: %s", fix)
	}
}

func TestReplicasSpillIntoTheNextFlavor(t *testing.T) {
	input := "apiVersion: apps/v1\nkind: Deployment\n" + inQueue + "spec: {replicas: 2, template: {" + podSpec(8) + "}}"
	result := ruletest.Case{Input: input, Cluster: twoPools(8, 0)}.Run(t)
	ruletest.Expect(t, result)
	if summary := ruletest.Decision(t, result, "kueue/queue").Summary; !strings.Contains(summary, "1 gets b instead") {
		t.Errorf("summary: %s", summary)
	}
}

func TestReleasedPod(t *testing.T) {
	ownedByPod := strings.Replace(workload(admitted), "batch/v1, kind: Job", "v1, kind: Pod", 1)
	cluster := queues("topologyName: t,", "", full, ownedByPod, own("Topology", "t", "spec: {levels: [{nodeLabel: rack}]}"), node("a-1", "pool: a, rack: r1", ""))
	explain := func(spec, phase string) string {
		pod := "apiVersion: v1\nkind: Pod\n" + inQueue + strings.Replace(podSpec(8), "containers", spec+", containers", 1) + "\nstatus: {phase: " + phase + "}"
		return ruletest.Case{Cluster: ruletest.Join(pod, cluster)}.Stored(t).Summary
	}
	if got := explain("nodeName: a-1", "Running"); got != "Pod ml/tune is Running on a-1." {
		t.Errorf("running: %s", got)
	}
	if got := explain("nodeSelector: {pool: a, rack: r2}", "Pending"); !strings.Contains(got, "rack=r2 (from Topology t, added by Kueue)") {
		t.Errorf("pending: %s", got)
	}
}

func TestDefaultQueueCatchesAnUpdatedDeployment(t *testing.T) {
	deployment := "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: d, namespace: ml}\nspec: {template: {" + podSpec(1) + "}}"
	result := ruletest.Case{Input: deployment, Cluster: strings.Replace(queues("", "", "", deployment), "research", "default", 1)}.Run(t)
	if got := fieldpath.Get(result.Object, "spec.template."+label); got != "default" {
		t.Errorf("the template's queue is %v", got)
	}
}

func TestShrinkingHeedsEveryResource(t *testing.T) {
	cluster := strings.NewReplacer("[nvidia.com/gpu]", "[nvidia.com/gpu, cpu]", "nominalQuota: 8}", "nominalQuota: 8}, {name: cpu, nominalQuota: 8}").Replace(queues("", "", ""))
	input := strings.NewReplacer("suspend: true", "parallelism: 16", "limits: {", "limits: {cpu: 4, ").Replace(job(1))
	if fix := (ruletest.Case{Input: input, Cluster: cluster}).Run(t).Lead.Fix; !strings.HasPrefix(fix, "Lower parallelism to 2,") {
		t.Errorf("fix: %s", fix)
	}
}
