package placement_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/ruletest"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

const (
	resources = " spec.containers[0].resources"
	busy      = "block placement/busy" + resources
	selected  = "block placement/no-node spec.nodeSelector[gpu]"
	mountsX   = "volumes: [{name: data, persistentVolumeClaim: {claimName: x}}]"
	kata      = "{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: kata}, handler: kata, scheduling: {nodeSelector: {gpu: a100}}}"
)

var hog = pod("hog", asks(8, "nodeName: h100-1")) + running

func TestNewPods(t *testing.T) {
	tell(t, map[string]story{
		"fits":      {Case: apply(pod("p", asks(8)), h100)},
		"too large": {apply(deployment("", asks(16)), h100), one("block placement/no-node" + resources), "no node is that large", "8 GPUs instead of 16 in Deployment train|h100-1"},
		"busy":      {apply(pod("p", asks(8)), h100, hog), one(busy), "h100-1 is busy with ml/hog", "Wait"},
		"scattered": {
			apply(pod("p", asks(8)), h100, a100, pod("a", asks(1, "nodeName: h100-1")), pod("b", asks(3, "nodeName: a100-1"))),
			one(busy), "12 are free but scattered, at most 7", "7 GPUs",
		},
		"a mistyped label": {apply(pod("p", asks(1, "nodeSelector: {gpu: h10O}")), h100), one(selected), "some have h100", "Write gpu=h100 instead of h10O"},
		"a mistyped label on a full cluster": {
			apply(pod("p", asks(1, "nodeSelector: {gpu: h10O}")), h100, hog), one(selected), "some have h100", "Write gpu=h100|h100-1, once the pods there have made room",
		},
		"a taint": {
			apply(pod("p", asks(1)), node("h100-1", 8, "", "taints: [{key: gpu, effect: NoSchedule}]"), node("cpu-1", 0, "", "")),
			one("block placement/no-node" + resources), "every node with 1 free GPU has the untolerated taint gpu:NoSchedule", "toleration of gpu:NoSchedule|h100-1",
		},
		"a cordon takes an administrator": {apply(pod("p", asks(1)), node("l4-1", 8, "", "unschedulable: true")), one("block placement/no-node spec.tolerations"), "cordoned", "administrator can uncordon l4-1"},
		"a RuntimeClass steers it":        {apply(pod("p", asks(1, "runtimeClassName: kata")), h100, kata), one(selected), "(from RuntimeClass kata)", "administrator"},
		"a LimitRange makes it too large": {
			apply(pod("p", asks(1)), h100, "{apiVersion: v1, kind: LimitRange, metadata: {name: l, namespace: ml}, spec: {limits: [{type: Container, default: {cpu: 100}}]}}"),
			one("block placement/no-node" + resources), "100 CPU (from LimitRange l)", "64 CPU",
		},
		"a missing claim":          {apply(pod("p", asks(1, mountsX)), h100), one("block placement/no-node spec.volumes[0]"), "claim x is not in this snapshot", "claim x"},
		"an input claim will bind": {Case: apply(join(pod("p", asks(1, mountsX)), "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: x, namespace: ml}}"), h100)},
		"files may lack the claim": {Case: apply(join(pod("p", asks(1, mountsX)), h100))},
		"files may lack nodes":     {apply(join(pod("p", asks(16)), h100)), one("unknown placement/no-node" + resources), "nodes in view", "--snapshot"},
		"priority preempts": {
			apply(pod("p", asks(8, "priorityClassName: high")), h100, hog, "{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}, value: 10}"),
			one("warn placement/preempts spec.priorityClassName"), "preempts 1 pod with 8 GPUs|Pod ml/hog", "preemptionPolicy: Never",
		},
		"only some fit":                  {apply(job("parallelism: 3", asks(4)), h100), one("warn placement/partial spec.template.spec"), "2 of 3", "to 2"},
		"no replica is wanted":           {Case: apply(deployment("replicas: 0", asks(16)), h100)},
		"suspended, and merely busy":     {Case: apply(job("suspend: true", asks(8)), h100, hog)},
		"a DaemonSet bears a cordon":     {Case: apply(workload("DaemonSet", "", asks(1)), node("l4-1", 8, "", "unschedulable: true"))},
		"a DaemonSet misses a full node": {Case: apply(workload("DaemonSet", "", asks(1)), h100, a100, hog), want: one("warn placement/partial" + resources)},
	})
}

func TestUpdates(t *testing.T) {
	newImage := strings.Replace(asks(8), "train:1", "train:2", 1)
	tell(t, map[string]story{
		"unchanged, on its own GPUs":     {Case: apply(deployment("", asks(8)), deployed(asks(8), "h100-1"), h100)},
		"unchanged, on a cordoned node":  {Case: apply(deployment("", asks(8)), deployed(asks(8), "l4-1"), node("l4-1", 8, "", "unschedulable: true"))},
		"a rollout without room":         {apply(deployment("", newImage), deployed(asks(8), "h100-1"), h100), one("block placement/own-rollout" + resources), "old pod", "maxSurge: 0|downtime"},
		"a rollout with room":            {Case: apply(deployment("", newImage), deployed(asks(8), "h100-1"), h100, a100)},
		"a rollout that stops one first": {Case: apply(deployment("strategy: {rollingUpdate: {maxSurge: 0, maxUnavailable: 1}}", newImage), deployed(asks(8), "h100-1"), h100)},
		"a running pod again":            {Case: apply(pod("hog", asks(8)), hog, h100)},
	})
}

func TestStored(t *testing.T) {
	const event = "{apiVersion: v1, kind: Event, metadata: {name: e, namespace: ml}, involvedObject: {kind: KIND, name: train}, reason: REASON, message: it went wrong}"
	warned := func(kind, reason string) string {
		return strings.NewReplacer("KIND", kind, "REASON", reason).Replace(event)
	}
	tell(t, map[string]story{
		"a running pod":        {Case: stored(hog, h100), first: "is Running on h100-1."},
		"a running workload":   {Case: stored(deployed(asks(8), "h100-1"), h100), first: "has 1 pod Running on h100-1."},
		"a finished Job":       {Case: stored(job("", asks(16))+"\nstatus: {conditions: [{type: Complete, status: \"True\"}]}", h100), first: "has finished"},
		"a suspended Job":      {Case: stored(job("suspend: true", asks(16)), h100), first: "is suspended"},
		"no pod and no reason": {Case: stored(job("", asks(1)), h100), first: "has no pod, and nothing in view says why"},
		"a Job without pods":   {stored(job("", asks(1)), warned("Job", "FailedCreate"), h100), one("block placement/not-created"), "has 0 of 1 pods|it went wrong", ""},
		"a webhook is down": {
			stored(job("", asks(1)), strings.Replace(warned("Job", "FailedCreate"), "it went wrong", `'Internal error occurred: failed calling webhook "a.example.com": timeout'`, 1), h100),
			one("block placement/not-created"), "denied: the webhook a.example.com is down", "back up",
		},
		"its node is gone": {stored(pod("p", asks(1, "nodeName: l4-9")), h100), one("block placement/not-started"), "placed on l4-9|its node is not in this snapshot", "nodeName"},
		"a missing device claim": {
			stored(pod("p", asks(1, "resourceClaims: [{name: c, resourceClaimName: c}]")), h100),
			one("block placement/scheduler spec.resourceClaims[0]"), "not yet considered for a node: ResourceClaim c", "Create ResourceClaim ml/c",
		},
		"its siblings fill the nodes": {
			stored(ownedPod("p", "StatefulSet", "train", asks(8)), ownedPod("q", "StatefulSet", "train", asks(8, "nodeName: h100-1")), workload("StatefulSet", "replicas: 2", asks(8)), h100),
			one(busy), "busy with ml/q", "waiting does not help|fewer pods of StatefulSet train",
		},
		"a Job's siblings finish": {
			stored(strings.ReplaceAll(join(ownedPod("p", "Job", "train", asks(8)), ownedPod("q", "Job", "train", asks(8, "nodeName: h100-1"))), "apps/v1", "batch/v1"), h100),
			one(busy), "busy with ml/q", "Wait for those pods",
		},
		"a RayJob that the operator refused": {
			stored("{apiVersion: ray.io/v1, kind: RayJob, metadata: {name: rl, namespace: ml}, spec: {rayClusterSpec: {headGroupSpec: {template: {spec: {"+asks(1)+"}}}}},"+
				" status: {jobDeploymentStatus: ValidationFailed, reason: ValidationFailed}}", h100),
			one("warn placement/workload-state"), "has failed: ValidationFailed", "",
		},
		"a failed mount":    {stored(pod("train", asks(1, "nodeName: h100-1")), warned("Pod", "FailedMount"), h100), one("block placement/not-started"), "h100-1|it went wrong", ""},
		"a gate":            {stored(pod("p", asks(1, "schedulingGates: [{name: example.com/wait}]")), h100), one("block placement/gated spec.schedulingGates"), "example.com/wait", ""},
		"another scheduler": {stored(pod("p", asks(1, "schedulerName: volcano")), h100), one("unknown placement/scheduler spec.schedulerName"), "volcano", ""},
		"a nominated node":  {Case: stored(pod("p", asks(8, "priority: 100"))+"\nstatus: {nominatedNodeName: h100-1}", h100, hog), first: "nominated for h100-1"},
		"disagreement":      {stored(pod("p", asks(1))+unschedulable("max volume count"), h100), one("block placement/scheduler"), "disagrees|max volume count", ""},
		"an allocated claim confines it": {
			stored(pod("p", asks(8, "resourceClaims: [{name: c, resourceClaimName: c}]")), h100, a100, hog, `{apiVersion: resource.k8s.io/v1, kind: ResourceClaim, metadata: {name: c, namespace: ml},
  status: {allocation: {nodeSelector: {nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: In, values: [h100-1]}]}]}}}}`),
			one(busy), "(from ResourceClaim c)|h100-1 is busy", "",
		},
		"what the template lacks is a webhook's": {
			stored(ownedPod("p", "StatefulSet", "train", asks(1, "nodeSelector: {gpu: l4}")), workload("StatefulSet", "", asks(1)), h100),
			one(selected), "or an unidentified webhook)", "",
		},
		"the fix is aimed at the owner": {
			stored(ownedPod("p", "StatefulSet", "train", asks(1, "nodeSelector: {gpu: l4}")), workload("StatefulSet", "", asks(1, "nodeSelector: {gpu: l4}")), h100),
			one(selected), "gpu=l4", "from StatefulSet train; its pods then fit on h100-1",
		},
		"without nodes": {
			stored(ownedPod("p", "StatefulSet", "train", asks(1, "nodeSelector: {gpu: l4}"))+unschedulable("didn't match affinity"), workload("StatefulSet", "", asks(1))),
			one("block placement/scheduler spec.nodeSelector[gpu]"), "didn't match affinity|unidentified webhook requires gpu=l4", "",
		},
	})
}

func TestDenials(t *testing.T) {
	const (
		limits = "{apiVersion: v1, kind: LimitRange, metadata: {name: l, namespace: ml}, spec: {limits: [{type: Container, max: {cpu: 4}, default: {cpu: 1}}]}}"
		quota  = "{apiVersion: v1, kind: ResourceQuota, metadata: {name: q, namespace: ml}, spec: {hard: {requests.nvidia.com/gpu: 8}}, status: {used: {requests.nvidia.com/gpu: USED}}}"
		gpuAt  = "deny placement/invalid-resources" + resources + ".limits[nvidia.com/gpu]"
	)
	with := func(amounts string) string {
		return pod("p", "containers: [{name: main, image: i, resources: {"+amounts+"}}]")
	}
	countsCPU := strings.ReplaceAll(strings.Replace(quota, "USED", "0", 1), "requests.nvidia.com/gpu", "limits.cpu")
	used := func(gpus string) string { return strings.Replace(quota, "USED", gpus, 1) }
	for name, s := range map[string]story{
		"a GPU request alone":           {Case: apply(with("requests: {nvidia.com/gpu: 1}")), want: one(gpuAt)},
		"unequal GPUs":                  {Case: apply(with("requests: {nvidia.com/gpu: 1}, limits: {nvidia.com/gpu: 2}")), want: one(gpuAt)},
		"half a GPU":                    {Case: apply(with("limits: {nvidia.com/gpu: 0.5}")), want: one(gpuAt)},
		"above its limit":               {Case: apply(with("requests: {cpu: 2}, limits: {cpu: 1}")), want: one("deny placement/invalid-resources" + resources + ".limits[cpu]")},
		"above the default limit":       {Case: apply(with("requests: {cpu: 2}"), limits), want: one("deny placement/limit-range" + resources + ".limits[cpu]")},
		"above the maximum":             {Case: apply(with("limits: {cpu: 8}"), limits), want: one("deny placement/limit-range" + resources + ".limits[cpu]")},
		"within the range":              {Case: apply(with("limits: {cpu: 4}"), limits)},
		"no such class":                 {apply(pod("p", asks(1, "runtimeClassName: kata")), ruletest.EmptyCluster), one("deny placement/runtime-class spec.runtimeClassName"), "not in this snapshot", ""},
		"no such priority":              {apply(pod("p", asks(1, "priorityClassName: high")), ruletest.EmptyCluster), one("deny placement/priority-class spec.priorityClassName"), "not in this snapshot", "priorityClassName"},
		"a system priority":             {Case: apply(pod("p", asks(1, "priorityClassName: system-node-critical")), ruletest.EmptyCluster)},
		"a priority not in view":        {Case: apply(pod("p", asks(1, "priorityClassName: high")))},
		"a class not in view":           {Case: apply(pod("p", asks(1, "runtimeClassName: kata")))},
		"against its class":             {Case: apply(pod("p", asks(1, "runtimeClassName: kata, nodeSelector: {gpu: h100}")), kata), want: one("deny placement/runtime-class spec.nodeSelector[gpu]")},
		"over quota":                    {Case: apply(pod("p", asks(4)), used("6")), want: one("deny placement/resource-quota spec.containers")},
		"no CPU for a quota to count":   {apply(with("requests: {cpu: 1}"), countsCPU), one("deny placement/resource-quota" + resources), "limits.cpu", "Set limits.cpu"},
		"CPU for a quota to count":      {Case: apply(with("limits: {cpu: 1}"), countsCPU)},
		"a LimitRange supplies the CPU": {Case: apply(with(""), countsCPU, limits)},
		"partly over quota":             {Case: apply(job("parallelism: 3", asks(4)), used("0")), want: one("warn placement/resource-quota spec.template.spec")},
		"its own quota again":           {Case: apply(deployment("", asks(8)), deployed(asks(8), "h100-1"), used("8"))},
		"a full quota, all runs":        {Case: stored(deployed(asks(8), "h100-1"), used("8"))},
	} {
		t.Run(name, func(t *testing.T) {
			if lead := s.check(t).Lead; lead != nil && lead.Edits != nil {
				ruletest.Expect(t, s.Fixed(t))
			}
		})
	}
}

func TestTheFixFreesANode(t *testing.T) {
	c := apply(pod("p", asks(16, "nodeSelector: {gpu: l4}")), h100, node("cpu-1", 0, "gpu: l4", ""))
	if got := c.Fixed(t).Placement.Feasible; !slices.Equal(got, []string{"h100-1"}) {
		t.Errorf("after the fix it fits on %v", got)
	}
}

func TestReport(t *testing.T) {
	got := apply(deployment("", asks(8, "nodeSelector: {gpu: a100}")), deployed(asks(8), "h100-1"), h100, a100, node("cpu-1", 0, "", "")).Run(t).Derived[0].Placement
	want := &rules.Placement{
		Feasible: []string{"a100-1"}, Named: "a100-1", Nodes: 3,
		Funnel: []rules.FunnelStep{{Constraint: "gpu=a100", SetBy: "Deployment train", Left: 1}},
		Rejected: []rules.RejectedNodes{
			{Nodes: []string{"h100-1"}, Named: "h100-1", Reasons: []string{"lacks gpu=a100"}},
			{Nodes: []string{"cpu-1"}, Named: "cpu-1", Reasons: []string{"lacks gpu=a100", "has less than 8 GPUs in all"}},
		},
		SinceStored: &rules.NodeChange{Gained: []string{}, Lost: []string{"h100-1"}},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestABoundPodIsLeftOutOfItsNode(t *testing.T) {
	if got := stored(hog, h100, a100).Stored(t).Placement.Feasible; !slices.Equal(got, []string{"a100-1", "h100-1"}) {
		t.Errorf("it fits on %v", got)
	}
}

func TestWithoutNodesThereIsOneNote(t *testing.T) {
	engine := apply(join(pod("a", asks(1)), pod("b", asks(1)))).Engine(t)
	for result := range engine.Results() {
		if result.Placement != nil {
			t.Errorf("%s has a placement", result.Subject)
		}
	}
	if notes := strings.Join(engine.Notes(), "\n"); strings.Count(notes, "Placement was not checked") != 1 {
		t.Errorf("notes: %s", notes)
	}
}

func TestSpread(t *testing.T) {
	const spread = "topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: train}}}]"
	a, b, cpuOnly := node("a-1", 8, "zone: a", ""), node("b-1", 8, "zone: b", ""), node("c-1", 0, "zone: c", "")
	peer := strings.Replace(pod("peer", asks(1, "nodeName: a-1")), "namespace: ml", "namespace: ml, labels: {app: train}", 1)
	tell(t, map[string]story{
		"a zone without GPUs holds the others back": {
			apply(deployment("", asks(1, spread)), a, cpuOnly, peer), one("block placement/busy spec.topologySpreadConstraints[0]"),
			"zone=c is furthest behind, with 0 pods", "Set whenUnsatisfiable: ScheduleAnyway|a-1",
		},
		"it limits the replicas":       {apply(deployment("replicas: 4", asks(1, spread)), a, b, cpuOnly), one("warn placement/partial spec.template.spec"), "2 of 4", ""},
		"a zone that is ahead reopens": {Case: apply(deployment("replicas: 15", asks(1, spread)), a, b, peer)},
	})
}

func TestAntiAffinityNamesThePodInTheWay(t *testing.T) {
	const avoids = "affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: db}}}]}}"
	db := strings.Replace(pod("db", asks(1, "nodeName: h100-1")), "namespace: ml", "namespace: ml, labels: {app: db}", 1)
	if got := apply(pod("p", asks(1, avoids)), h100, db).Run(t).Placement.Rejected[0].Reasons; !slices.Equal(got, []string{"has a pod with app=db on it"}) {
		t.Errorf("reasons: %q", got)
	}
}
