package gangs_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/ruletest"
)

const (
	node     = `{apiVersion: v1, kind: Node, metadata: {name: n1}, status: {allocatable: {cpu: "8", pods: "9", nvidia.com/gpu: "16"}}}`
	fourGPUs = "containers: [{name: c, resources: {limits: {nvidia.com/gpu: 4}, requests: {nvidia.com/gpu: 4}}}]"
)

var join = ruletest.Join

func volcanoQueue(name, rest string) string {
	return "{apiVersion: scheduling.volcano.sh/v1beta1, kind: Queue, metadata: {name: " + name + "}, " + rest + "}"
}

func kaiQueue(name, spec string) string {
	return "{apiVersion: scheduling.run.ai/v2, kind: Queue, metadata: {name: " + name + "}, spec: {" + spec + "}}"
}

func volcanoJob(spec string) string {
	return "{apiVersion: batch.volcano.sh/v1alpha1, kind: Job, metadata: {name: j, namespace: ml}, spec: {queue: q, " + spec +
		" tasks: [{name: w, replicas: 3, template: {spec: {" + fourGPUs + "}}}]}}"
}

func kaiPod(name, annotations string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: Pod, metadata: {name: %s, namespace: ml, labels: {kai.scheduler/queue: q}, annotations: {%s}}, "+
		"spec: {schedulerName: kai-scheduler, %s}, status: {phase: Pending}}", name, annotations, fourGPUs)
}

func lines(want string) []string {
	return strings.FieldsFunc(want, func(r rune) bool { return r == ';' })
}

func TestNewPodsAgainstTheirQueue(t *testing.T) {
	const label = " gang/queue metadata.labels[kai.scheduler/queue]"
	const share = `{apiVersion: v1, kind: Pod, metadata: {name: p, namespace: ml}, spec: {schedulerName: volcano,
		containers: [{name: c, resources: {limits: {volcano.sh/vgpu-number: 1, volcano.sh/vgpu-memory-percentage: 50}}}]}}`
	const shareField = "spec.containers[0].resources.limits[volcano.sh/vgpu-memory-percentage]"
	capability := volcanoQueue("q", "spec: {capability: {nvidia.com/gpu: 8, cpu: 0}}")
	for name, tc := range map[string]struct{ input, cluster, want string }{
		"open":                       {volcanoJob(""), volcanoQueue("q", "spec: {parent: root}, status: {state: Open}"), ""},
		"missing":                    {volcanoJob(""), volcanoQueue("other", ""), "deny gang/queue spec.queue"},
		"closed":                     {volcanoJob(""), volcanoQueue("q", "status: {state: Closed}"), "deny gang/queue spec.queue"},
		"with a child":               {volcanoJob(""), join(volcanoQueue("q", ""), volcanoQueue("c", "spec: {parent: q}")), "deny gang/queue spec.queue"},
		"too small":                  {volcanoJob(""), capability, "block gang/queue spec.queue"},
		"a smaller gang":             {volcanoJob("minAvailable: 2,"), capability, ""},
		"a dump with no queue":       {volcanoJob(""), node, "unknown gang/queue spec.queue"},
		"files alone":                {volcanoJob(""), "", "unknown gang/queue spec.queue"},
		"no limit":                   {kaiPod("p", ""), kaiQueue("q", "resources: {gpu: {limit: -1}}"), ""},
		"the parent's limit":         {kaiPod("p", ""), join(kaiQueue("q", "parentQueue: top"), kaiQueue("top", "resources: {gpu: {limit: 2}}")), "block" + label},
		"a missing parent":           {kaiPod("p", ""), kaiQueue("q", "parentQueue: top"), "block" + label},
		"its own ancestor":           {kaiPod("p", ""), join(kaiQueue("q", "parentQueue: top"), kaiQueue("top", "parentQueue: q")), ""},
		"a share that no node lists": {share, strings.Replace(node, "nvidia.com/gpu", "volcano.sh/vgpu-number", 1), "unknown gang/shared-gpu " + shareField},
		"no GPU to share":            {share, node, "block placement/no-node spec.containers[0].resources"},
		"a fraction":                 {kaiPod("p", "gpu-fraction: '0.5'"), join(kaiQueue("q", ""), node), "unknown gang/shared-gpu metadata.annotations[gpu-fraction]"},
	} {
		t.Run(name, func(t *testing.T) {
			ruletest.Expect(t, ruletest.Case{Input: tc.input, Cluster: tc.cluster}.Run(t), lines(tc.want)...)
		})
	}
}

func TestPendingPodsAreFollowedToTheirGroup(t *testing.T) {
	const member = "pod-group-name: g"
	group := func(minimum int, status string) string {
		return fmt.Sprintf("{apiVersion: scheduling.run.ai/v2alpha2, kind: PodGroup, metadata: {name: g, namespace: ml}, spec: {queue: q, minMember: %d}, status: {%s}}", minimum, status)
	}
	const overQuota = "schedulingConditions: [{type: UnschedulableOnNodePool, status: 'True', message: Workload is over quota}]"
	for name, tc := range map[string]struct{ cluster, says string }{
		"no group":           {kaiQueue("q", ""), "its PodGroup ml/g"},
		"no queue":           {join(group(2, ""), kaiQueue("other", "")), "Queue q"},
		"too few members":    {join(group(3, ""), kaiQueue("q", "")), "2 of the 3 pods"},
		"above the limit":    {join(group(2, ""), kaiQueue("q", "resources: {gpu: {limit: 6}}")), "a limit of 6 GPUs, and it needs 8"},
		"the scheduler says": {join(group(2, overQuota), kaiQueue("q", "")), "KAI reports Workload is over quota"},
	} {
		t.Run(name, func(t *testing.T) {
			whole := ruletest.Case{Cluster: join(kaiPod("p", member), kaiPod("p2", member), node, tc.cluster)}
			for _, c := range []ruletest.Case{whole, whole.Trimmed(t)} {
				result := c.Named(t, "Pod", "p")
				if !strings.Contains(result.Summary, tc.says) {
					t.Errorf("want %q in: %s", tc.says, result.Summary)
				}
				ruletest.Expect(t, result, strings.TrimSpace("block "+result.Lead.Rule+" "+result.Lead.Field))
			}
		})
	}
}

func TestASharedGPUIsNotCountedAsFitting(t *testing.T) {
	const deployment = `{apiVersion: apps/v1, kind: Deployment, metadata: {name: d, namespace: ml}, spec: {replicas: 3,
		template: {metadata: {annotations: {gpu-memory: "2000"}}, spec: {schedulerName: kai-scheduler, containers: [{name: c}]}}}}`
	capacity := ruletest.Case{Input: deployment, Cluster: node}.Run(t).Capacity
	if *capacity.Fit != 0 || capacity.FitAtMost == nil || *capacity.FitAtMost != 3 {
		t.Errorf("%d to %v pods fit, want 0 to 3", *capacity.Fit, capacity.FitAtMost)
	}
}
