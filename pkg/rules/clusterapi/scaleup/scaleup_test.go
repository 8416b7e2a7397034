package scaleup_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/ruletest"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

const (
	rule     = "autoscaler/scale-up"
	size     = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-"
	capacity = ", capacity.cluster-autoscaler.kubernetes.io/"
	bounds   = size + "min-size: '0', " + size + "max-size: '4'"
	small    = bounds + capacity + "cpu: '8'" + capacity + "memory: 64Gi"
	gpus     = small + capacity + "gpu-count: '8'" + capacity + "gpu-type: nvidia.com/gpu"

	node = `{apiVersion: v1, kind: Node, metadata: {name: cpu-1, annotations: {cluster.x-k8s.io/cluster-name: prod}},
  status: {allocatable: {cpu: "8", pods: "110"}, conditions: [{type: Ready, status: "True", lastHeartbeatTime: "2026-03-02T05:00:00Z"}]}}`
	// member is a node of the group h100 that the scheduler cannot use.
	member = `{apiVersion: v1, kind: Node, metadata: {name: h100-1, labels: {fluid.io/s-ml-data: "true"}}, spec: {providerID: "metal3://1", taints: [{key: node.kubernetes.io/disk-pressure, effect: NoSchedule}]},
  status: {allocatable: {cpu: "8", nvidia.com/gpu: "8", pods: "110"}}}
---
{apiVersion: cluster.x-k8s.io/v1beta2, kind: Machine, spec: {providerID: "metal3://1"},
  metadata: {name: m, namespace: fleet, ownerReferences: [{apiVersion: cluster.x-k8s.io/v1beta2, kind: MachineDeployment, name: h100}]}}`
	daemonSet = `{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: agent, namespace: ops}, spec: {template: {spec: {containers: [{name: a, resources: {requests: {cpu: "2"}}}]}}}}`

	eightGPUs = "containers: [{name: main, image: train, resources: {limits: {cpu: 6, nvidia.com/gpu: 8}, requests: {cpu: 6, nvidia.com/gpu: 8}}}]"
)

var (
	join    = ruletest.Join
	fitting = group("h100", gpus, 0)
	free    = strings.Replace(node, `cpu: "8"`, `cpu: "8", nvidia.com/gpu: "8"`, 1)
)

func pod(more string) string {
	return `{apiVersion: v1, kind: Pod, metadata: {name: train, namespace: ml}, spec: {` + eightGPUs + `, ` + more + `}}`
}

func pending(name, created string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: %s, namespace: ml, creationTimestamp: "2026-03-02T%s:00Z"}, spec: {%s},
  status: {phase: Pending, conditions: [{type: PodScheduled, status: "False", reason: Unschedulable, message: full}]}}`, name, created, eightGPUs)
}

func job(pods int, more string) string {
	return fmt.Sprintf(`{apiVersion: batch/v1, kind: Job, metadata: {name: train, namespace: ml}, spec: {parallelism: %d, template: {spec: {restartPolicy: Never, %s}}, %s}}`, pods, eightGPUs, more)
}

func gang(pods int) string {
	return fmt.Sprintf(`{apiVersion: kubeflow.org/v1, kind: PyTorchJob, metadata: {name: train, namespace: ml}, spec: {pytorchReplicaSpecs: {Worker: {replicas: %d, template: {spec: {%s}}}}}}`, pods, eightGPUs)
}

func group(name, annotations string, replicas int) string {
	return fmt.Sprintf(`{apiVersion: cluster.x-k8s.io/v1beta2, kind: MachineDeployment, metadata: {name: %s, namespace: fleet, annotations: {%s}}, spec: {clusterName: prod, replicas: %d}}`, name, annotations, replicas)
}

// booting is the group h100 with one Machine that has no node.
func booting(annotations, created, status string) string {
	return join(group("h100", annotations, 1), fmt.Sprintf(`{apiVersion: cluster.x-k8s.io/v1beta2, kind: Machine, status: {%s},
  metadata: {name: m-1, namespace: fleet, creationTimestamp: "2026-03-02T%s:00Z", ownerReferences: [{apiVersion: cluster.x-k8s.io/v1beta2, kind: MachineDeployment, name: h100}]}}`, status, created))
}

func autoscaler(flag string) string {
	return `{apiVersion: apps/v1, kind: Deployment, metadata: {name: ca, namespace: ops}, spec: {template: {spec: {containers: [{name: ca, args: [--cloud-provider, clusterapi, "` + flag + `"]}]}}}}`
}

func status(at, scaleUp string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {name: cluster-autoscaler-status, namespace: kube-system},
  data: {status: "{time: '2026-03-02 %s:00 +0000 UTC', nodeGroups: [{name: MachineDeployment/fleet/h100, scaleUp: {%s}}]}"}}`, at, scaleUp)
}

func event(reason, message string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Event, metadata: {name: e, namespace: ml}, involvedObject: {kind: Pod, name: train}, reason: %s, message: %q}`, reason, message)
}

type expectation struct {
	outcome rules.Outcome
	says    string
	state   rules.Growth
}

func (want expectation) check(t *testing.T, result *rules.Result) {
	t.Helper()
	decision := ruletest.Decision(t, result, rule)
	if decision.Outcome != want.outcome || !strings.Contains(decision.Summary, want.says) || result.ScaleUp.State != want.state {
		t.Errorf("got %s, %s: %s\nwant %+v", decision.Outcome, result.ScaleUp.State, decision.Summary, want)
	}
	if blocked := want.outcome == rules.Block || decision.Cause == rules.NoNodeComes; result.Has(rules.Block) && !blocked {
		t.Errorf("it is still blocked: %s", result.Summary)
	}
}

func comes(says string) expectation   { return expectation{rules.Note, says, rules.Grows} }
func refused(says string) expectation { return expectation{rules.Block, says, rules.NoGrowth} }

func TestOnePod(t *testing.T) {
	withTemplate := join(strings.Replace(fitting, "spec: {", "spec: {template: {spec: {infrastructureRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: Metal3MachineTemplate, name: h100}}}, ", 1),
		"{apiVersion: infrastructure.cluster.x-k8s.io/v1beta1, kind: Metal3MachineTemplate, metadata: {name: h100, namespace: fleet}}")
	atMostOne, copied := strings.Replace(gpus, "'4'", "'1'", 1), join(group("h100", bounds, 1), member)
	const noCapacity = "conditions: [{type: InfrastructureReady, status: 'False', reason: InstanceProvisionFailed, message: InsufficientInstanceCapacity}]"
	for name, tc := range map[string]struct {
		pod, cluster string
		want         expectation
	}{
		"from zero":             {"", fitting, comes("h100 grows from 0 to 1")},
		"like a real node":      {"", copied, comes("h100 grows from 1 to 2")},
		"two groups":            {"", join(fitting, group("a100", gpus, 0)), comes("picks among a100 and h100")},
		"at its maximum":        {"", group("h100", gpus, 4), refused("maximum, 4 of 4")},
		"paused":                {"", group("h100", gpus+", cluster.x-k8s.io/paused: ''", 0), refused("is paused")},
		"another's bad bounds":  {"", join(fitting, group("cpu", size+"min-size: '1'", 1)), refused("bad bounds of cpu")},
		"below its minimum":     {"", strings.Replace(copied, "min-size: '0'", "min-size: '3'", 1), refused("size of 2 is refused")},
		"no capacity":           {"", group("h100", bounds, 0), refused("cpu and memory")},
		"no GPU capacity":       {"", group("h100", small, 0), refused("no GPU capacity known")},
		"a taint":               {"", group("h100", gpus+capacity+"taints: 'gpu=yes:NoSchedule'", 0), refused("taint gpu=yes")},
		"a missing label":       {"nodeSelector: {zone: a}", fitting, refused("lacks zone=a")},
		"an annotated label":    {"nodeSelector: {zone: a}", group("h100", gpus+capacity+"labels: 'x,zone=a'", 0), comes("grows")},
		"a blank system label":  {"nodeSelector: {kubernetes.io/os: linux}", withTemplate, refused("no status.nodeInfo")},
		"DaemonSets take room":  {"", join(fitting, daemonSet), refused("beside its system pods")},
		"an expendable pod":     {"priority: -11", fitting, refused("cutoff")},
		"a lower cutoff":        {"priority: -11", join(fitting, autoscaler("--expendable-pods-priority-cutoff=-20")), comes("grows")},
		"the cluster's maximum": {"", join(fitting, autoscaler("--max-nodes-total=1")), refused("--max-nodes-total")},
		"another namespace":     {"", join(fitting, autoscaler("--node-group-auto-discovery=clusterapi:namespace=pools")), refused("outside namespace pools")},
		"a stopped autoscaler":  {"", join(fitting, strings.Replace(autoscaler("--v=1"), "spec: {", "spec: {replicas: 0, ", 1)), refused("is scaled to 0")},
		"back-off":              {"", join(fitting, status("05:00", "status: Backoff, backoffInfo: {errorCode: timeout}")), refused("failed scale-up: timeout")},

		"a copied cache label": {"nodeSelector: {fluid.io/s-ml-data: 'true'}", copied, expectation{rules.Block, "a new node never has", rules.Grows}},
		"another cluster's":    {"", join(strings.Replace(fitting, "prod", "lab", 1), autoscaler("--v=1")), expectation{rules.Block, "join Cluster fleet/lab", rules.Grows}},
		"nodes out of view":    {"", group("h100", bounds, 2), expectation{rules.Unknown, "none of their nodes", rules.NoGrowth}},
		"a stale status":       {"", join(fitting, status("03:00", "status: Backoff")), expectation{rules.Unknown, "since 2026-03-02T03:00:00Z", rules.MayGrow}},
		"a doubtful toleration": {
			"", group("h100", gpus+capacity+"taints: 'nvidia.com/gpu:NoSchedule'", 0), expectation{rules.Unknown, "adds a toleration", rules.NoGrowth},
		},

		"a node on its way":     {"", join(booting(gpus, "04:58", ""), status("05:00", "status: InProgress")), expectation{rules.Note, "has asked for", rules.NoGrowth}},
		"its last one boots":    {"", booting(atMostOne, "04:58", ""), expectation{rules.Unknown, "1 machine on the way", rules.NoGrowth}},
		"a Machine fails":       {"", booting(gpus, "04:58", noCapacity), expectation{rules.Block, "m-1: InsufficientInstanceCapacity", rules.MayGrow}},
		"an awaited one fails":  {"", join(booting(gpus, "04:58", noCapacity), status("05:00", "status: InProgress")), refused("cannot start Machine m-1")},
		"a Machine is overdue":  {"", booting(gpus, "04:00", ""), expectation{rules.Block, "after 60 minutes", rules.MayGrow}},
		"a slow kind of metal":  {"", booting(gpus+", cluster.x-k8s.io/autoscaling-options-maxnodeprovisiontime: 2h", "04:00", ""), comes("grows")},
		"another group is well": {"", join(booting(gpus, "04:58", noCapacity), group("a100", gpus, 0)), comes("a100 grows")},
	} {
		t.Run(name, func(t *testing.T) {
			tc.want.check(t, ruletest.Case{Input: pod(tc.pod), Cluster: join(node, tc.cluster)}.Run(t))
		})
	}
}

func TestWholeWorkloads(t *testing.T) {
	cronJob := `{apiVersion: batch/v1, kind: CronJob, metadata: {name: train, namespace: ml}, spec: {schedule: "@daily", jobTemplate: {spec: {template: {spec: {restartPolicy: Never, ` + eightGPUs + `}}}}}}`
	for name, tc := range map[string]struct {
		input, node string
		want        expectation
		nodes       int64
	}{
		"all pods get a new node":  {job(4, ""), node, comes("adds 4 nodes"), 4},
		"one fits today":           {job(3, ""), free, comes("2 of 3 pods Pending until"), 2},
		"the group stops short":    {job(5, ""), node, expectation{rules.Warn, "at most 4 of them", rules.Grows}, 4},
		"a gang that is completed": {gang(5), free, comes("adds 4 nodes"), 4},
		"a gang that is not":       {gang(6), free, expectation{rules.Block, "cannot run with so few", rules.Grows}, 4},
		"a suspended Job":          {job(1, "suspend: true"), node, expectation{rules.Note, "Once it is released", rules.NoGrowth}, 0},
		"a CronJob":                {cronJob, node, comes("adds a node"), 1},
		"no node is in view":       {job(2, ""), "", comes("adds 2 nodes"), 2},
	} {
		t.Run(name, func(t *testing.T) {
			result := ruletest.Case{Input: tc.input, Cluster: join(tc.node, fitting)}.Run(t)
			tc.want.check(t, result)
			if result.ScaleUp.Nodes != tc.nodes {
				t.Errorf("%d nodes, want %d", result.ScaleUp.Nodes, tc.nodes)
			}
		})
	}
}

func TestARolloutGetsANodeForItsSurge(t *testing.T) {
	const owned = "namespace: ml, ownerReferences: [{apiVersion: apps/v1, kind: %s, name: %s, uid: u, controller: true}]"
	deployment := `{apiVersion: apps/v1, kind: Deployment, metadata: {name: chat, namespace: ml}, spec: {template: {spec: {` + eightGPUs + `}}}}`
	replicaSet := strings.NewReplacer("Deployment", "ReplicaSet", "name: chat, namespace: ml", "name: chat-1, "+fmt.Sprintf(owned, "Deployment", "chat")).Replace(deployment)
	old := strings.Replace(pod("nodeName: cpu-1"), "namespace: ml", fmt.Sprintf(owned, "ReplicaSet", "chat-1"), 1)
	update := strings.Replace(deployment, "image: train", "image: 'train:2'", 1)
	comes("adds a node").check(t, ruletest.Case{Input: update, Cluster: join(deployment, replicaSet, old, free, fitting)}.Run(t))
}

func TestStoredPods(t *testing.T) {
	train, onItsWay := pending("train", "04:50"), join(booting(gpus, "04:58", ""), status("05:00", "status: InProgress"))
	awaited := expectation{rules.Note, "has asked for", rules.NoGrowth}
	for name, tc := range map[string]struct {
		cluster string
		want    expectation
	}{
		"its node is on the way":   {join(onItsWay, pending("later", "04:55")), awaited},
		"an older pod takes it":    {join(onItsWay, pending("older", "04:40")), comes("can grow from 1")},
		"only the event tells":     {join(booting(gpus, "04:58", ""), event("TriggeredScaleUp", "pod triggered scale-up: [{MachineDeployment/fleet/h100 0->1 (max: 4)}]")), awaited},
		"the autoscaler disagrees": {join(fitting, event("NotTriggerScaleUp", "no: 1 not ready for scale-up")), expectation{rules.Unknown, "1 not ready for scale-up", rules.MayGrow}},
	} {
		t.Run(name, func(t *testing.T) { tc.want.check(t, ruletest.Case{Cluster: join(train, node, tc.cluster)}.Stored(t)) })
	}
}

func TestTheReportNamesTheGroupsThatCanGrow(t *testing.T) {
	result := ruletest.Case{Input: pod(""), Cluster: join(node, fitting, group("a100", gpus, 0), group("cpu", small, 0))}.Run(t)
	if diff := cmp.Diff(&rules.ScaleUp{State: rules.Grows, Groups: []string{"fleet/a100", "fleet/h100"}}, result.ScaleUp); diff != "" {
		t.Errorf("scaleUp (-want +got):\n%s", diff)
	}
}

func TestPodsThatDoNotCount(t *testing.T) {
	victim := strings.Replace(pod("nodeName: cpu-1, priority: -1"), "train", "victim", 1)
	for name, c := range map[string]ruletest.Case{
		"a claim is missing": {Input: pod("volumes: [{name: v, persistentVolumeClaim: {claimName: gone}}]"), Cluster: join(node, fitting)},
		"it preempts":        {Input: pod(""), Cluster: join(free, victim, fitting)},
		"it is gated":        {Input: pod("schedulingGates: [{name: wait}]"), Cluster: join(node, fitting)},
	} {
		if got := c.Run(t).ScaleUp; got == nil || got.State != rules.NoGrowth {
			t.Errorf("%s: %+v", name, got)
		}
	}
}

func TestSilence(t *testing.T) {
	for name, c := range map[string]ruletest.Case{
		"the pod fits":            {Input: pod(""), Cluster: join(free, fitting)},
		"no group is autoscaled":  {Input: pod(""), Cluster: join(node, group("h100", "", 2))},
		"another cluster's group": {Input: pod(""), Cluster: join(node, strings.Replace(fitting, "prod", "lab", 1))},
		"a stored pod is gated":   {Cluster: join(pod("schedulingGates: [{name: wait}]"), node, fitting)},
	} {
		t.Run(name, func(t *testing.T) {
			evaluate := c.Run
			if c.Input == "" {
				evaluate = c.Stored
			}
			if result := evaluate(t); result.ScaleUp != nil || strings.Contains(fmt.Sprint(result.Decisions), "autoscaler") {
				t.Errorf("%+v: %v", result.ScaleUp, result.Decisions)
			}
		})
	}
}

func TestWithoutNodes(t *testing.T) {
	tooSmall := strings.Replace(gpus, "count: '8'", "count: '4'", 1)
	for name, tc := range map[string]struct {
		ruletest.Case
		want []string
	}{
		"files may lack anything":     {ruletest.Case{Input: join(pod(""), group("h100", tooSmall, 0))}, nil},
		"every group is at zero":      {ruletest.Case{Input: pod(""), Cluster: group("h100", tooSmall, 0)}, []string{"block " + rule}},
		"the nodes were left out":     {ruletest.Case{Input: pod(""), Cluster: group("h100", tooSmall, 2)}, []string{"unknown " + rule}},
		"left out, and a group suits": {ruletest.Case{Input: pod(""), Cluster: group("h100", gpus, 2)}, nil},
	} {
		t.Run(name, func(t *testing.T) { ruletest.Expect(t, tc.Run(t), tc.want...) })
	}
}

func TestIgnoredGroups(t *testing.T) {
	const ignored = "warn cluster-api/ignored-group metadata.annotations[" + size + "max-size]"
	spoiler := group("cpu", size+"min-size: '1'", 1)
	labelled := strings.Replace(group("cpu", small, 0), "annotations:", "labels: {scaled: here}, annotations:", 1)
	for name, tc := range map[string]struct {
		others string
		want   []string
	}{
		"no autoscaler in view":     {node, nil},
		"a sibling's bad bounds":    {spoiler, []string{ignored}},
		"another cluster's":         {strings.Replace(spoiler, "prod", "test", 1), nil},
		"one autoscaler for both":   {join(strings.Replace(spoiler, "prod", "test", 1), autoscaler("--max-nodes-total=9")), []string{ignored}},
		"only a sibling discovered": {join(labelled, autoscaler("--node-group-auto-discovery=clusterapi:scaled=here")), []string{ignored}},
	} {
		t.Run(name, func(t *testing.T) {
			ruletest.Expect(t, ruletest.Case{Cluster: join(fitting, tc.others)}.Stored(t), tc.want...)
		})
	}
}
