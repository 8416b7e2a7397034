package autoscaler_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/ruletest"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

const (
	size     = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-"
	capacity = ", capacity.cluster-autoscaler.kubernetes.io/"
	bounds   = size + "min-size: '0', " + size + "max-size: '4'"
	machine  = bounds + capacity + "cpu: '8'" + capacity + "memory: 64Gi"
	gpus     = machine + capacity + "gpu-count: '8'" + capacity + "gpu-type: nvidia.com/gpu"

	node = `{apiVersion: v1, kind: Node, metadata: {name: cpu-1, annotations: {cluster.x-k8s.io/cluster-name: prod}}, status: {allocatable: {cpu: "8", pods: "110"}}}`
	// full is a node of the group h100 that the scheduler cannot use.
	full = `{apiVersion: v1, kind: Node, metadata: {name: h100-1, labels: {fluid.io/s-ml-data: "true"}}, spec: {providerID: "metal3://1", taints: [{key: node.kubernetes.io/disk-pressure, effect: NoSchedule}]},
  status: {allocatable: {cpu: "8", nvidia.com/gpu: "8", pods: "110"}}}
---
{apiVersion: cluster.x-k8s.io/v1beta2, kind: Machine, spec: {providerID: "metal3://1"},
  metadata: {name: m, namespace: fleet, ownerReferences: [{apiVersion: cluster.x-k8s.io/v1beta2, kind: MachineDeployment, name: h100}]}}`
	daemonSet = `{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: agent, namespace: ops}, spec: {template: {spec: {containers: [{name: a, resources: {requests: {cpu: "2"}}}]}}}}`
)

func pod(more string) string {
	return `{apiVersion: v1, kind: Pod, metadata: {name: train, namespace: ml}, spec: {containers: [{name: main, image: train, resources: {limits: {cpu: 6, nvidia.com/gpu: 8}}}], ` + more + `}}`
}

func group(name, annotations string, replicas int) string {
	return fmt.Sprintf(`{apiVersion: cluster.x-k8s.io/v1beta2, kind: MachineDeployment, metadata: {name: %s, namespace: fleet, annotations: {%s}}, spec: {clusterName: prod, replicas: %d}}`, name, annotations, replicas)
}

func autoscaler(flag string) string {
	return `{apiVersion: apps/v1, kind: Deployment, metadata: {name: ca, namespace: ops}, spec: {template: {spec: {containers: [{name: ca, args: [--cloud-provider, clusterapi, "` + flag + `"]}]}}}}`
}

func TestScaleUp(t *testing.T) {
	join, fitting := ruletest.Join, group("h100", gpus, 0)
	withTemplate := join(strings.Replace(fitting, "spec: {", "spec: {template: {spec: {infrastructureRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: Metal3MachineTemplate, name: h100}}}, ", 1),
		"{apiVersion: infrastructure.cluster.x-k8s.io/v1beta1, kind: Metal3MachineTemplate, metadata: {name: h100, namespace: fleet}}")
	for name, tc := range map[string]struct {
		pod, cluster string
		outcome      rules.Outcome
		want         string
	}{
		"from zero":             {"", fitting, rules.Note, "can grow from 0"},
		"like a real node":      {"", join(group("h100", bounds, 1), full), rules.Note, "can grow from 1"},
		"no groups":             {"", daemonSet, rules.Note, "--management-context"},
		"another cluster's":     {"", strings.Replace(fitting, "prod", "test", 1), rules.Note, "--management-context"},
		"no bounds":             {"", group("h100", "", 2), rules.Note, "is autoscaled"},
		"at its maximum":        {"", group("h100", gpus, 4), rules.Block, "maximum, 4 of 4"},
		"a machine on its way":  {"", strings.Replace(group("h100", gpus, 4), "spec:", "status: {readyReplicas: 3}, spec:", 1), rules.Unknown, "1 machine on the way"},
		"paused":                {"", group("h100", gpus+", cluster.x-k8s.io/paused: ''", 0), rules.Block, "is paused"},
		"another's bad bounds":  {"", join(fitting, group("cpu", size+"min-size: '1'", 1)), rules.Block, "bad bounds of cpu"},
		"no capacity":           {"", group("h100", bounds, 0), rules.Block, "cpu and memory"},
		"no GPU capacity":       {"", group("h100", machine, 0), rules.Block, "no GPU capacity known"},
		"nodes out of view":     {"", group("h100", bounds, 2), rules.Unknown, "none of their nodes"},
		"a taint":               {"", group("h100", gpus+capacity+"taints: 'gpu=yes:NoSchedule'", 0), rules.Block, "taint gpu=yes"},
		"a missing label":       {"nodeSelector: {zone: a}", fitting, rules.Block, "lacks zone=a"},
		"an annotated label":    {"nodeSelector: {zone: a}", group("h100", gpus+capacity+"labels: 'x,zone=a'", 0), rules.Note, "can grow"},
		"a blank system label":  {"nodeSelector: {kubernetes.io/os: linux}", withTemplate, rules.Block, "no status.nodeInfo"},
		"a cache label":         {"nodeSelector: {fluid.io/s-ml-data: 'true'}", join(group("h100", bounds, 1), full), rules.Block, "a new node never has"},
		"DaemonSets take room":  {"", join(fitting, daemonSet), rules.Block, "beside its system pods"},
		"an expendable pod":     {"priority: -11", fitting, rules.Block, "cutoff"},
		"a lower cutoff":        {"priority: -11", join(fitting, autoscaler("--expendable-pods-priority-cutoff=-20")), rules.Note, "can grow"},
		"the cluster's maximum": {"", join(fitting, autoscaler("--max-nodes-total=1")), rules.Block, "--max-nodes-total"},
		"not discovered":        {"", join(fitting, strings.Replace(group("cpu", machine, 0), "fleet", "pools", 1), autoscaler("--node-group-auto-discovery=clusterapi:namespace=pools")), rules.Block, "cpu is at zero with no GPU"},
	} {
		t.Run(name, func(t *testing.T) {
			result := ruletest.Case{Input: pod(tc.pod), Cluster: join(node, tc.cluster)}.Run(t)
			decision := ruletest.Decision(t, result, "autoscaler/scale-up")
			if decision.Outcome != tc.outcome || !strings.Contains(decision.Summary, tc.want) {
				t.Errorf("%s: %s; want %s with %q", decision.Outcome, decision.Summary, tc.outcome, tc.want)
			}
			if grows := strings.Contains(tc.want, "can grow"); result.Has(rules.Block) == grows {
				t.Errorf("blocked is %t, although growing is too", grows)
			}
		})
	}
}

func TestGatedPodDoesNotCount(t *testing.T) {
	result := ruletest.Case{Cluster: ruletest.Join(pod("schedulingGates: [{name: wait}]"), node, group("h100", gpus, 0))}.Stored(t)
	for _, decision := range result.Decisions {
		if decision.Rule == "autoscaler/scale-up" {
			t.Errorf("unexpected: %s", decision.Summary)
		}
	}
}

func TestMorePodsThanTheGroupGrowsFor(t *testing.T) {
	const job = `{apiVersion: batch/v1, kind: Job, metadata: {name: train, namespace: ml}, spec: {parallelism: %d,
  template: {spec: {restartPolicy: Never, containers: [{name: main, image: train, resources: {limits: {nvidia.com/gpu: 4}}}]}}}}`
	for pods, want := range map[int]string{8: "should add a node", 9: "at most 8 of 9 pods"} {
		result := ruletest.Case{Input: fmt.Sprintf(job, pods), Cluster: ruletest.Join(node, group("h100", gpus, 0))}.Run(t)
		if summary := ruletest.Decision(t, result, "autoscaler/scale-up").Summary; !strings.Contains(summary, want) {
			t.Errorf("%d pods: %q lacks %q", pods, summary, want)
		}
	}
}

func TestIgnoredGroups(t *testing.T) {
	const ignored = "warn cluster-api/ignored-group metadata.annotations[" + size + "max-size]"
	spoiler := group("cpu", size+"min-size: '1'", 1)
	labelled := strings.Replace(group("cpu", machine, 0), "annotations:", "labels: {scaled: here}, annotations:", 1)
	for name, tc := range map[string]struct {
		others string
		want   []string
	}{
		"no autoscaler in view":     {node, nil},
		"a sibling's bad bounds":    {spoiler, []string{ignored}},
		"another cluster's":         {strings.Replace(spoiler, "prod", "test", 1), nil},
		"one autoscaler for both":   {ruletest.Join(strings.Replace(spoiler, "prod", "test", 1), autoscaler("--max-nodes-total=9")), []string{ignored}},
		"only a sibling discovered": {ruletest.Join(labelled, autoscaler("--node-group-auto-discovery=clusterapi:scaled=here")), []string{ignored}},
	} {
		t.Run(name, func(t *testing.T) {
			ruletest.Expect(t, ruletest.Case{Cluster: ruletest.Join(group("h100", gpus, 0), tc.others)}.Stored(t), tc.want...)
		})
	}
}

func TestACopiedCacheLabelMisleadsTheAutoscaler(t *testing.T) {
	for label, want := range map[string]bool{"fluid.io/s-ml-data": true, "fluid.io/s-ml-other": false} {
		result := ruletest.Case{Input: pod("nodeSelector: {" + label + ": 'true'}"), Cluster: ruletest.Join(node, group("h100", bounds, 1), full)}.Run(t)
		if fix := ruletest.Decision(t, result, "autoscaler/scale-up").Fix; strings.Contains(fix, "in vain") != want {
			t.Errorf("%s: fix %q", label, fix)
		}
	}
}

func TestOnlySomePodsFitToday(t *testing.T) {
	const job = `{apiVersion: batch/v1, kind: Job, metadata: {name: train, namespace: ml}, spec: {parallelism: 3,
  template: {spec: {restartPolicy: Never, containers: [{name: main, image: train, resources: {limits: {nvidia.com/gpu: 8}}}]}}}}`
	free := strings.Replace(node, `cpu: "8"`, `cpu: "8", nvidia.com/gpu: "8"`, 1)
	for replicas, mayGrow := range map[int]bool{0: true, 4: false} {
		result := ruletest.Case{Input: job, Cluster: ruletest.Join(free, group("h100", gpus, replicas))}.Run(t)
		ruletest.Expect(t, result, map[bool]string{true: "warn autoscaler/scale-up spec", false: "warn placement/partial spec.template.spec"}[mayGrow])
		if strings.Contains(result.Summary, "unless the autoscaler adds nodes") != mayGrow {
			t.Errorf("with %d of 4 machines: %s", replicas, result.Summary)
		}
	}
}
