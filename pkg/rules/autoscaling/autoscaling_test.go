package autoscaling_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/ruletest"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

const (
	node = `{apiVersion: v1, kind: Node, metadata: {name: l4-1, labels: {kubernetes.io/hostname: l4-1, pool: inference, nvidia.com/gpu.product: NVIDIA-L4, node.kubernetes.io/instance-type: g6.xlarge}},
  status: {allocatable: {cpu: "8", nvidia.com/gpu: "1", pods: "110"}}}`
	program = `{apiVersion: apps/v1, kind: Deployment, metadata: {name: ca, namespace: kube-system},
  spec: {template: {spec: {containers: [{name: ca, image: "example.com/cluster-autoscaler:v1.34.0", args: [--cloud-provider=aws]}]}}}}`
	eightGPUs = "containers: [{name: main, resources: {limits: {nvidia.com/gpu: 8}, requests: {nvidia.com/gpu: 8}}}]"
	oneGPU    = "containers: [{name: main, resources: {limits: {nvidia.com/gpu: 1}}}]"

	cloud     = "autoscaler/cloud"
	karpenter = "autoscaler/karpenter"
	noNode    = "placement/no-node"
)

var join = ruletest.Join

func pod(spec string) string {
	return `{apiVersion: v1, kind: Pod, metadata: {name: train, namespace: ml}, spec: {` + spec + `}}`
}

var pending = strings.TrimSuffix(pod(eightGPUs), "}") + `, status: {phase: Pending, conditions: [{type: PodScheduled, status: "False", reason: Unschedulable, message: full}]}}`

func event(component, minute, reason, message string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Event, metadata: {name: e%s, namespace: ml}, involvedObject: {kind: Pod, name: train},
  source: {component: %s}, lastTimestamp: "2026-03-02T05:%[1]s:00Z", reason: %[3]s, message: %q}`, minute, component, reason, message)
}

func status(content string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {name: cluster-autoscaler-status, namespace: kube-system}, data: {status: %q}}`, content)
}

func gpuGroup(target int, scaleUp string) string {
	return status(fmt.Sprintf("nodeGroups: [{name: gpu, health: {cloudProviderTarget: %d, maxSize: 4}, scaleUp: {%s}}]", target, scaleUp))
}

// story is about the cluster's first object if it has no input.
type story struct {
	input, cluster string
	// rule and outcome are those of the decision that gives the first line.
	rule    string
	outcome rules.Outcome
	says    string
	state   rules.Growth
}

func tell(t *testing.T, stories map[string]story) {
	t.Helper()
	for name, s := range stories {
		t.Run(name, func(t *testing.T) {
			c := ruletest.Case{Input: s.input, Cluster: s.cluster}
			evaluate := c.Run
			if s.input == "" {
				evaluate = c.Stored
			}
			result, state := evaluate(t), rules.Growth("")
			if result.ScaleUp != nil {
				state = result.ScaleUp.State
			}
			lead := result.Lead
			if lead == nil || lead.Rule != s.rule || lead.Outcome != s.outcome || !strings.Contains(result.Summary+lead.Summary, s.says) || state != s.state {
				t.Fatalf("%s\nscaleUp %q, lead %+v", result.Summary, state, lead)
			}
			if result.Has(rules.Block) != (s.outcome == rules.Block) {
				t.Errorf("a block stands beside: %s", result.Summary)
			}
		})
	}
}

func TestAnAutoscalerWithUnseenGroups(t *testing.T) {
	seen := join(node, program)
	mayCome := func(spec string) story {
		return story{pod(spec), seen, cloud, rules.Unknown, "not in view", rules.MayGrow}
	}
	stays := func(spec, says string) story { return story{pod(spec), seen, noNode, rules.Block, says, ""} }
	marked := strings.Replace(node, "status:", "spec: {taints: [{key: DeletionCandidateOfClusterAutoscaler, effect: PreferNoSchedule}]}, status:", 1)
	tell(t, map[string]story{
		"no sign of one":      {pod(eightGPUs), node, noNode, rules.Block, "that large", ""},
		"a larger node":       mayCome(eightGPUs),
		"a pool at zero":      mayCome("nodeSelector: {pool: training}, " + oneGPU),
		"a sibling's name":    mayCome("nodeSelector: {node.kubernetes.io/instance-type: g5.xlarge}, " + oneGPU),
		"its taint is a sign": {pod(eightGPUs), marked, cloud, rules.Unknown, "at work", rules.MayGrow},

		"a mistyped value":    stays("nodeSelector: {pool: infernece}, "+oneGPU, "pool=infernece"),
		"a shortened product": stays("nodeSelector: {nvidia.com/gpu.product: L4}, "+oneGPU, "NVIDIA-L4"),
		"a mistyped resource": stays(strings.Replace(oneGPU, "/gpu", "/gpus", 1), "nvidia.com/gpus"),
		"a missing claim":     stays("volumes: [{name: v, persistentVolumeClaim: {claimName: gone}}], "+oneGPU, "claim gone"),
		"one certain node":    stays("nodeSelector: {kubernetes.io/hostname: l4-1}, "+eightGPUs, "that large"),
		"a cache":             stays("nodeSelector: {fluid.io/s-ml-data: 'true'}, "+oneGPU, "fluid.io"),

		"a group has room":     {pod(eightGPUs), join(node, gpuGroup(1, "")), cloud, rules.Unknown, "can grow gpu", rules.MayGrow},
		"all groups are full":  {pod(eightGPUs), join(node, gpuGroup(4, "")), cloud, rules.Block, "no group that can grow", rules.NoGrowth},
		"the last node boots":  {pod(eightGPUs), join(node, gpuGroup(4, "status: InProgress")), cloud, rules.Unknown, "gpu", rules.MayGrow},
		"an unhealthy cluster": {pod(eightGPUs), join(node, status("clusterWide: {health: {status: Unhealthy}}")), cloud, rules.Block, "unready", rules.NoGrowth},
		"a status in prose":    {pod(eightGPUs), join(node, status("Cluster-autoscaler status at 5:\n  Health: [")), cloud, rules.Unknown, "at work", rules.MayGrow},
		"an expendable pod":    {pod("priority: -20, " + eightGPUs), seen, cloud, rules.Block, "cutoff", rules.NoGrowth},
	})
}

func TestTheAutoscalersEvents(t *testing.T) {
	yes := event("cluster-autoscaler", "10", "TriggeredScaleUp", "pod triggered scale-up: [{gpu 1->2 (max: 4)}]")
	no := func(minute string) string {
		return event("cluster-autoscaler", minute, "NotTriggerScaleUp", "pod didn't trigger scale-up: 1 max node group size reached")
	}
	failed := event("cluster-autoscaler", "20", "FailedScaleUp", "out of resources")
	tell(t, map[string]story{
		"it grows a group":     {"", join(pending, node, no("05"), yes), cloud, rules.Note, "raised gpu from 1 to 2", rules.Grows},
		"the later one holds":  {"", join(pending, node, yes, no("15")), cloud, rules.Block, "max node group size reached", rules.NoGrowth},
		"nodes are not needed": {"", join(pending, no("15")), cloud, rules.Block, "max node group size reached", rules.NoGrowth},
		"the cloud fails":      {"", join(pending, node, yes, failed), cloud, rules.Block, "out of resources", rules.NoGrowth},
		"the group backs off":  {"", join(pending, node, yes, gpuGroup(1, "status: Backoff, backoffInfo: {errorMessage: no quota}")), cloud, rules.Block, "no quota", rules.NoGrowth},
		"it waits no more":     {"", join(pending, node, yes, gpuGroup(2, "status: NoActivity")), cloud, rules.Unknown, "no more nodes", rules.MayGrow},
		"silence":              {"", join(pending, node, program), cloud, rules.Unknown, "at work", rules.MayGrow},
	})
}

func pool(spec, status string) string {
	return `{apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: gpu}, spec: {` + spec + `}, status: {` + status + `}}`
}

func claim(conditions string) string {
	return `{apiVersion: karpenter.sh/v1, kind: NodeClaim, metadata: {name: gpu-x, labels: {karpenter.sh/nodepool: gpu}}, status: {nodeName: n-1, conditions: [` + conditions + `]}}`
}

func TestNodePools(t *testing.T) {
	const limited = "limits: {nvidia.com/gpu: 16}"
	full := pool(limited, "resources: {nvidia.com/gpu: 16}")
	refuses := func(spec, pool, says string) story {
		return story{pod(spec), join(node, pool), karpenter, rules.Block, says, rules.NoGrowth}
	}
	job := `{apiVersion: batch/v1, kind: Job, metadata: {name: train, namespace: ml}, spec: {parallelism: 3, template: {spec: {restartPolicy: Never, ` + eightGPUs + `}}}}`
	gang := `{apiVersion: kubeflow.org/v1, kind: PyTorchJob, metadata: {name: train, namespace: ml}, spec: {pytorchReplicaSpecs: {Worker: {replicas: 3, template: {spec: {` + eightGPUs + `}}}}}}`
	tell(t, map[string]story{
		"a pool allows it":   {pod(eightGPUs), join(node, pool("", "")), karpenter, rules.Unknown, "instance types are not known", rules.MayGrow},
		"a taint":            refuses(eightGPUs, pool("template: {spec: {taints: [{key: team, effect: NoSchedule}]}}", ""), "taint team"),
		"an undefined label": refuses("nodeSelector: {team: a}, "+oneGPU, pool("", ""), "does not define the label team"),
		"another value":      refuses("nodeSelector: {pool: a}, "+oneGPU, pool("template: {metadata: {labels: {pool: b}}}", ""), "requires pool=b, not pool=a"),
		"a full pool":        refuses(eightGPUs, full, "16 of its limit of 16"),
		"a static pool":      refuses(eightGPUs, pool("replicas: 2", ""), "fixed replicas"),
		"an unready pool":    refuses(eightGPUs, pool("", "conditions: [{type: Ready, status: 'False', message: no subnets}]"), "no subnets"),

		"full with a node on its way": {pod(eightGPUs), join(node, full, claim("")), karpenter, rules.Unknown, "on the way", rules.MayGrow},
		"room for some pods":          {job, join(node, pool(limited, "")), karpenter, rules.Warn, "at most 2", rules.MayGrow},
		"room for part of a gang":     {gang, join(node, pool(limited, "")), karpenter, rules.Block, "cannot run with so few", rules.MayGrow},
		"a mistyped resource":         {pod(strings.Replace(oneGPU, "/gpu", "/gpus", 1)), join(node, pool("", "")), noNode, rules.Block, "nvidia.com/gpus", ""},
		"a near name that a pool has": {
			pod("nodeSelector: {pool: inferences}, " + oneGPU), join(node, pool("template: {metadata: {labels: {pool: inferences}}}", "")), karpenter, rules.Unknown, "allows", rules.MayGrow,
		},
		"pools out of view":          {pod(eightGPUs), strings.Replace(node, "pool:", "karpenter.sh/nodepool:", 1), karpenter, rules.Unknown, "list of NodePools", rules.MayGrow},
		"another autoscaler may add": {pod(eightGPUs), join(node, full, program), cloud, rules.Unknown, "at work", rules.MayGrow},
	})
}

func TestKarpentersEvents(t *testing.T) {
	const launched, registered = "{type: Launched, status: 'True'}", ", {type: Registered, status: 'True'}"
	nominated := join(pending, node, pool("", ""), event("karpenter", "10", "Nominated", "Pod should schedule on: nodeclaim/gpu-x"))
	noCapacity := `{apiVersion: v1, kind: Event, metadata: {name: c, namespace: default}, involvedObject: {kind: NodeClaim, name: gpu-x},
  reportingComponent: karpenter, reason: InsufficientCapacityError, message: sold out}`
	tell(t, map[string]story{
		"its machine boots":  {"", join(nominated, claim(launched)), karpenter, rules.Note, "has not joined yet", rules.Grows},
		"it does not launch": {"", join(nominated, claim("{type: Launched, status: Unknown, reason: LaunchFailed, message: no quota}")), karpenter, rules.Block, "no quota", rules.NoGrowth},
		"its GPUs do not show": {
			"", join(nominated, claim(launched+registered+", {type: Initialized, status: Unknown, reason: ResourceNotRegistered}")), karpenter, rules.Unknown, "does not offer its devices", rules.MayGrow,
		},
		"the claim is gone":       {"", nominated, karpenter, rules.Unknown, "NodeClaim gpu-x", rules.MayGrow},
		"the cloud has none":      {"", join(nominated, noCapacity), karpenter, rules.Block, "sold out", rules.NoGrowth},
		"its own no":              {"", join(nominated, event("karpenter", "20", "FailedScheduling", "no instance type")), karpenter, rules.Block, "no instance type", rules.NoGrowth},
		"the scheduler's is none": {"", join(nominated, claim(launched), event("default-scheduler", "20", "FailedScheduling", "0/1 nodes")), karpenter, rules.Note, "gpu-x", rules.Grows},
	})
}
