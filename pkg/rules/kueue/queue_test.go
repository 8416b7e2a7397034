package kueue_test

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/ruletest"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

const (
	label     = "metadata.labels[kueue.x-k8s.io/queue-name]"
	inQueue   = "metadata: {name: tune, namespace: ml, labels: {kueue.x-k8s.io/queue-name: research}}\n"
	blocks    = "block kueue/queue " + label
	undecided = "unknown kueue/queue " + label
	full      = "status: {flavorsReservation: [{name: a, resources: [{name: nvidia.com/gpu, total: 8}]}]}"
)

func podSpec(gpus int) string {
	return fmt.Sprintf("spec: {containers: [{name: main, resources: {limits: {nvidia.com/gpu: %d}}}]}", gpus)
}

func job(gpus int) string {
	return "apiVersion: batch/v1\nkind: Job\n" + inQueue + "spec: {suspend: true, template: {" + podSpec(gpus) + "}}"
}

// queues has 8 GPUs of flavor a.
func queues(flavorSpec, spec, status string, more ...string) string {
	return ruletest.Join(append(more,
		own("LocalQueue", "research, namespace: ml", "spec: {clusterQueue: gpu}"),
		own("ClusterQueue", "gpu", "spec: {"+spec+" namespaceSelector: {}, resourceGroups: [{coveredResources: [nvidia.com/gpu], flavors: [{name: a, resources: [{name: nvidia.com/gpu, nominalQuota: 8}]}]}]}\n"+status),
		flavor("a", flavorSpec+" nodeLabels: {pool: a}"))...)
}

func workload(status string) string {
	return own("Workload", "w, namespace: ml, ownerReferences: [{apiVersion: batch/v1, kind: Job, name: tune, uid: u}]",
		"spec: {queueName: research, podSets: [{name: main, count: 1, template: {"+podSpec(8)+"}}]}\nstatus: {"+status+"}")
}

func config(text string) string {
	return "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: kueue-manager-config, namespace: kueue-system}\ndata: {controller_manager_config.yaml: '" + text + "'}"
}

const admitted = "admission: {clusterQueue: gpu, podSetAssignments: [{name: main, flavors: {nvidia.com/gpu: a}}]}, conditions: [{type: Admitted, status: 'True'}]"

func TestQueueStates(t *testing.T) {
	pool := own("Cohort", "all", "spec: {resourceGroups: [{flavors: [{name: a, resources: [{name: nvidia.com/gpu, nominalQuota: 4}]}]}]}")
	check := own("AdmissionCheck", "c", "spec: {controllerName: example.com/c}")
	for name, tc := range map[string]struct{ input, cluster, state, finding, says string }{
		"fits":                   {job(8), queues("", "", ""), rules.Starts, "", "on flavor a"},
		"queues in the files":    {ruletest.Join(job(8), queues("", "", "")), "", rules.Starts, "", "on flavor a"},
		"queue not in the files": {job(8), "", rules.QueueUnknown, "", "not in the input files"},
		"not covered in files":   {ruletest.Join(job(8), strings.ReplaceAll(queues("", "", ""), "/gpu", "/total-gpus")), "", rules.Waits, blocks, "does not cover"},
		"perhaps transformed":    {ruletest.Join(strings.Replace(job(8), "/gpu", "/gpumem", 1), queues("", "", "")), "", rules.QueueUnknown, undecided, "transforms"},
		"too large":              {job(9), queues("", "", ""), rules.Waits, blocks, "will never start"},
		"busy":                   {job(8), queues("", "", full), rules.Waits, blocks, "is waiting"},
		"holders out of view":    {job(8), queues("", "preemption: {withinClusterQueue: LowerPriority},", full), rules.QueueUnknown, undecided, "may preempt"},
		"line out of view":       {job(8), queues("", "queueingStrategy: StrictFIFO,", "status: {pendingWorkloads: 1}"), rules.QueueUnknown, undecided, "StrictFIFO"},
		"topology, no level":     {job(8), queues("topologyName: t,", "", "", own("Topology", "t", "")), rules.QueueUnknown, undecided, "Topology t"},
		"topology missing":       {job(8), queues("topologyName: t,", "", ""), rules.Waits, blocks, "Topology t"},
		"a check decides":        {job(8), queues("", "admissionChecks: [c],", "", check), rules.Waits, "", "AdmissionCheck c"},
		"a Cohort's own quota":   {job(12), queues("", "cohortName: all,", "", pool), rules.Starts, "", "on flavor a"},
		"malformed queue":        {job(8), queues("", "stopPolicy: 3,", ""), rules.QueueUnknown, undecided, "wrong type"},
		"cannot be released":     {job(8), queues("tolerations: [{key: k, value: a b}],", "", ""), rules.Waits, blocks, "toleration"},
		"zero GPUs":              {job(0), queues("", "", ""), rules.Starts, "warn kueue/empty-request spec.template.spec", "on flavor a"},
		"own quota counts once":  {job(8), queues("", "", full, job(8), workload(admitted)), rules.Starts, "", "is admitted"},
		"Kueue's word wins":      {job(8), queues("", "", "", job(8), workload("conditions: [{type: QuotaReserved, status: 'False', message: no room}]")), rules.Waits, blocks, "no room"},
		"a check is pending":     {job(8), queues("", "", full, job(8), workload("conditions: [{type: QuotaReserved, status: 'True'}], admissionChecks: [{name: c, state: Pending}]")), rules.Waits, blocks, "c is Pending"},
		"excluded resource":      {job(9), queues("", "", "", config("resources: {excludeResourcePrefixes: [nvidia.com]}")), rules.Starts, "warn kueue/empty-request spec.template.spec", "without a flavor"},
	} {
		t.Run(name, func(t *testing.T) {
			result := ruletest.Case{Input: tc.input, Cluster: tc.cluster}.Run(t)
			ruletest.Expect(t, result, strings.FieldsFunc(tc.finding, func(r rune) bool { return r == '\n' })...)
			if state := cmp.Or(result.Queue, &rules.QueueState{}).State; state != tc.state || result.Verdict != rules.Admitted || !strings.Contains(result.Summary, tc.says) {
				t.Errorf("%s, %s: %s; want admitted, %s and %q", result.Verdict, state, result.Summary, tc.state, tc.says)
			}
		})
	}
}

func TestUnlabelledJobIsLeftAlone(t *testing.T) {
	result := ruletest.Case{Input: strings.Replace(job(1), "kueue.x-k8s.io/queue-name", "team", 1)}.Run(t)
	if result.Queue != nil || len(result.Decisions) > 0 {
		t.Errorf("queue %v, decisions %v", result.Queue, result.Decisions)
	}
}

func TestFlavorReachesThePods(t *testing.T) {
	cluster := queues("tolerations: [{key: gpu, operator: Exists}],", "", "")
	for name, input := range map[string]string{
		"Job":        job(1),
		"Pod":        "apiVersion: v1\nkind: Pod\n" + inQueue + podSpec(1),
		"Deployment": "apiVersion: apps/v1\nkind: Deployment\n" + inQueue + "spec: {template: {" + podSpec(1) + "}}",
	} {
		t.Run(name, func(t *testing.T) {
			pod := ruletest.Case{Input: input, Cluster: cluster}.Run(t)
			if len(pod.Derived) > 0 {
				pod = pod.Derived[0]
			}
			spec := fieldpath.Map(pod.After(), "spec")
			if fieldpath.Get(spec, "nodeSelector.pool") != "a" || fieldpath.Get(spec, "tolerations[0].key") != "gpu" || spec["schedulingGates"] != nil || len(pod.Additions) != 2 {
				t.Errorf("released as %v, with %v", spec, pod.Additions)
			}
		})
	}
}

func TestFindingsAndTheirEdits(t *testing.T) {
	const head = "headGroupSpec: {rayStartParams: {}, template: {spec: {containers: [{name: ray, resources: {limits: {nvidia.com/gpu: 1}}}]}}}"
	ray := func(spec string) string {
		return "apiVersion: ray.io/v1\nkind: RayCluster\n" + inQueue + "spec: {" + spec + "}"
	}
	plain := queues("", "", "")
	multi := queues("", "admissionChecks: [c],", "", own("AdmissionCheck", "c", "spec: {controllerName: kueue.x-k8s.io/multikueue}"))
	running := strings.Replace(job(1), "suspend: true", "suspend: false", 1)
	for name, tc := range map[string]struct{ input, cluster, want string }{
		"misspelt queue":    {strings.Replace(job(1), "research", "reserch", 1), plain, blocks},
		"too many pods":     {strings.Replace(job(4), "suspend: true", "parallelism: 4", 1), plain, blocks},
		"queue changed":     {strings.Replace(running, "research", "other", 1), ruletest.Join(running, plain), "deny kueue/queue-name " + label},
		"autoscaling":       {ray("enableInTreeAutoscaling: true, " + head), plain, "deny kueue/ray spec.enableInTreeAutoscaling"},
		"no rayStartParams": {ray(strings.Replace(head, "rayStartParams: {}, ", "", 1)), plain, "deny kueue/ray-start-params spec.headGroupSpec.rayStartParams"},
		"overridden":        {ray("managedBy: ray.io/kuberay-operator, " + head), multi, "warn kueue/multikueue spec.managedBy"},
		"no check":          {ray("managedBy: kueue.x-k8s.io/multikueue, " + head), plain, "block kuberay/reconciler spec.managedBy"},
		"label on template": {
			"apiVersion: batch/v1\nkind: Job\nmetadata: {name: j, namespace: ml, labels: {a: b}}\nspec: {template: {metadata: {labels: {kueue.x-k8s.io/queue-name: research}}, " + podSpec(1) + "}}",
			plain, "warn kueue/label-on-template spec.template." + label,
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := ruletest.Case{Input: tc.input, Cluster: tc.cluster, Assume: "kueue=v0.19.2"}
			ruletest.Expect(t, c.Run(t), tc.want)
			ruletest.Expect(t, c.Fixed(t))
		})
	}
}

func TestOtherSubjects(t *testing.T) {
	for name, tc := range map[string]struct{ input, cluster, want string }{
		"queue without selector": {own("ClusterQueue", "q", "spec: {}"), "", "block kueue/queue-health spec"},
		"dangling LocalQueue":    {own("LocalQueue", "q, namespace: ml", "spec: {clusterQueue: gone}"), queues("", "", ""), "block kueue/queue-health spec"},
		"Workload":               {workload(""), queues("", "", full), "block kueue/queue spec.queueName"},
		"kind not configured":    {job(1), queues("", "", "", config("integrations: {frameworks: [pod]}")), "warn kueue/ignored-label " + label},
		"some replicas fit":      {"apiVersion: apps/v1\nkind: Deployment\n" + inQueue + "spec: {replicas: 3, template: {" + podSpec(4) + "}}", queues("", "", ""), "warn kueue/queue " + label},
	} {
		t.Run(name, func(t *testing.T) {
			ruletest.Expect(t, ruletest.Case{Input: tc.input, Cluster: tc.cluster}.Run(t), tc.want)
		})
	}
}
