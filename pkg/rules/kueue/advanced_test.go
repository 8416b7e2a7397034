package kueue_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/ruletest"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

const (
	preempting = "preemption: {withinClusterQueue: LowerPriority},"
	strict     = "queueingStrategy: StrictFIFO,"
	tried      = "conditions: [{type: QuotaReserved, status: 'False', reason: Pending}]"
)

// other is the Workload of another Job in the queue.
func other(name string, gpus, priority int, status string) string {
	metadata := fmt.Sprintf("%s, namespace: ml, uid: uid-%[1]s, ownerReferences: [{apiVersion: batch/v1, kind: Job, name: %[1]s, uid: u}]", name)
	return own("Workload", metadata, fmt.Sprintf("spec: {queueName: research, priority: %d, podSets: [{name: main, count: 1, template: {%s}}]}\nstatus: {%s}", priority, podSpec(gpus), status))
}

func holding(gpus int, conditions string) string {
	return fmt.Sprintf("admission: {clusterQueue: gpu, podSetAssignments: [{name: main, flavors: {nvidia.com/gpu: a}, resourceUsage: {nvidia.com/gpu: %d}}]}, "+
		"conditions: [{type: QuotaReserved, status: 'True'}, {type: Admitted, status: 'True'}, %s]", gpus, conditions)
}

func before(object, old, replacement string) string {
	return strings.Replace(object, old, replacement+", "+old, 1)
}

func annotated(annotations string) string {
	return strings.Replace(job(1), "template: {", "parallelism: 4, template: {metadata: {annotations: {"+annotations+"}}, ", 1)
}

// allText is all that a result says of the queue.
func allText(result *rules.Result) string {
	text := result.Summary
	for _, decision := range result.Decisions {
		text += fmt.Sprintln(decision.Summary, decision.Because, decision.Fix)
	}
	return text
}

func expectAnswer(t *testing.T, result *rules.Result, state string, says ...string) {
	t.Helper()
	if result.Queue == nil || result.Queue.State != state {
		t.Errorf("queue %+v, want %s: %s", result.Queue, state, result.Summary)
	}
	for _, part := range says {
		if !strings.Contains(allText(result), part) {
			t.Errorf("%q is not in: %s", part, allText(result))
		}
	}
	for _, decision := range result.Decisions {
		if decision.Rule == "kueue/queue" && decision.Outcome == rules.Block && decision.Cause == rules.NoCause {
			t.Errorf("no cause: %s", decision.Summary)
		}
	}
}

func claiming(request string) string {
	return ruletest.Join(before(job(0), "containers", "resourceClaims: [{name: c, resourceClaimTemplateName: t}]"),
		"apiVersion: resource.k8s.io/v1\nkind: ResourceClaimTemplate\nmetadata: {name: t, namespace: ml}\nspec: {spec: {devices: {requests: [{name: r, "+request+"}]}}}")
}

func TestNewJobs(t *testing.T) {
	cohort := func(name, parent string) string { return own("Cohort", name, "spec: {parentName: "+parent+"}") }
	provisioning := func(managed string) string {
		return queues("", "admissionChecks: [c],", "", own("ProvisioningRequestConfig", "p", "spec: {managedResources: ["+managed+"]}"),
			own("AdmissionCheck", "c", "spec: {controllerName: kueue.x-k8s.io/provisioning-request, parameters: {name: p}}"))
	}
	const slice = "apiVersion: resource.k8s.io/v1\nkind: ResourceSlice\nmetadata: {name: s}\nspec: {driver: d.example.com, devices: [{name: one}, {name: two}]}"
	mapped := queues("", "", "", slice, config("resources: {deviceClassMappings: [{name: nvidia.com/gpu, deviceClassNames: [big]}]}"))
	selecting := func(count int) string {
		return claiming(fmt.Sprintf(`exactly: {deviceClassName: big, count: %d, selectors: [{cel: {expression: 'device.driver == "d.example.com"'}}]}`, count))
	}
	const extended = "apiVersion: resource.k8s.io/v1\nkind: DeviceClass\nmetadata: {name: big}\nspec: {extendedResourceName: example.com/big}"
	reclaimed := strings.Replace(other("old", 4, 0, holding(8, "")+", reclaimablePods: [{name: main, count: 1}]"), "count: 1, template", "count: 2, template", 1)
	for name, tc := range map[string]struct {
		input, cluster, state, says string
	}{
		"a victim":                 {job(8), queues("", preempting, "", other("low", 8, -1, holding(8, ""))), rules.QueuePreempts, "(Job low) loses 8 GPUs of flavor a in ClusterQueue gpu"},
		"a holder does not run":    {job(8), queues("", "", "", other("old", 8, 0, holding(8, "{type: PodsReady, status: 'False'}"))), rules.Waits, "Job ml/old is not running"},
		"reclaimable pods":         {job(4), queues("", "", "", reclaimed), rules.Starts, "(4 free)"},
		"its place":                {job(8), queues("", "", full, other("first", 8, 0, tried)), rules.Waits, "place 2, behind Job ml/first"},
		"a hopeless head":          {job(1), queues("", strict, "", other("huge", 64, 0, tried)), rules.Waits, "have Job ml/huge mended or deleted"},
		"a head that backs off":    {job(1), queues("", strict, "", other("later", 64, 0, "conditions: [{type: Requeued, status: 'False'}]")), rules.Starts, ""},
		"an untried rival":         {job(8), queues("", "", "", other("new", 8, 0, "")), rules.QueueUnknown, "race: Workload ml/new has not been tried"},
		"room for both":            {job(4), queues("", "", "", other("new", 4, 0, "")), rules.Starts, ""},
		"a holder on its way out":  {job(8), queues("", "", "", other("old", 8, 0, holding(8, "{type: Evicted, status: 'True'}"))), rules.QueueUnknown, "is being evicted"},
		"order by past use":        {job(1), queues("", strict+"admissionScope: {admissionMode: UsageBasedAdmissionFairSharing},", "", other("w", 64, 0, tried)), rules.QueueUnknown, "past use"},
		"a cycle":                  {job(1), queues("", "cohortName: lab,", "", cohort("lab", "org"), cohort("org", "lab")), rules.Waits, "lab → org → lab"},
		"a broken configuration":   {job(1), queues("", "", "", config("integrations: [")), rules.QueueUnknown, "ConfigMap kueue-system/kueue-manager-config does not parse"},
		"a gate is changed":        {job(1), queues("", "", "", config("featureGates: {LendingLimit: false}")), rules.QueueUnknown, "LendingLimit=false"},
		"a harmless gate":          {job(1), queues("", "", "", config("featureGates: {LocalQueueMetrics: true}")), rules.Starts, ""},
		"nothing to provision":     {job(1), provisioning("example.com/tpu"), rules.Starts, ""},
		"provisioning":             {job(1), provisioning("nvidia.com/gpu"), rules.Waits, "ProvisioningRequest"},
		"enough devices match":     {selecting(2), mapped, rules.Starts, "2 GPUs"},
		"too few devices match":    {selecting(3), mapped, rules.Waits, "selectors match 2"},
		"admin access":             {claiming("exactly: {deviceClassName: big, adminAccess: true}"), mapped, rules.Waits, "adminAccess"},
		"alternatives":             {claiming("firstAvailable: [{name: x, deviceClassName: big}]"), mapped, rules.Waits, "firstAvailable"},
		"an extended resource":     {strings.Replace(job(9), "nvidia.com/gpu", "example.com/big", 1), ruletest.Join(mapped, extended), rules.Waits, "needs 9 GPUs"},
		"stopped and too large":    {job(16), queues("", "stopPolicy: Hold,", ""), rules.Waits, "another cause: it needs 16 GPUs"},
		"misspelt and too large":   {strings.Replace(job(16), "research", "reserch", 1), queues("", "", ""), rules.Waits, "It needs 16 GPUs"},
		"uncovered and too large":  {strings.Replace(job(16), "limits: {", "limits: {cpu: 1, ", 1), queues("", "", ""), rules.Waits, "another cause: it needs 16 GPUs"},
		"groups are queued singly": {leaderWorkerSet, queues("", "", ""), rules.Starts, "only 2 of the 3 groups"},
	} {
		t.Run(name, func(t *testing.T) {
			expectAnswer(t, ruletest.Case{Input: tc.input, Cluster: tc.cluster}.Run(t), tc.state, tc.says)
		})
	}
}

var leaderWorkerSet = "apiVersion: leaderworkerset.x-k8s.io/v1\nkind: LeaderWorkerSet\n" + inQueue + "spec: {replicas: 3, leaderWorkerTemplate: {size: 2, workerTemplate: {" + podSpec(2) + "}}}"

func TestStoredJobs(t *testing.T) {
	const preempted = "{type: Evicted, status: 'True', reason: Preempted}, {type: Preempted, status: 'True', reason: InClusterQueue, message: 'for (UID: uid-%s, JobUID: j)'}"
	checking := func(controller string, more ...string) []string {
		return append(more, own("AdmissionCheck", "c", "spec: {controllerName: kueue.x-k8s.io/"+controller+", parameters: {name: p}}"),
			workload("conditions: [{type: QuotaReserved, status: 'True'}], admissionChecks: [{name: c, state: Pending}]"))
	}
	request := func(attempt int, message string) string {
		return fmt.Sprintf("apiVersion: autoscaling.x-k8s.io/v1\nkind: ProvisioningRequest\nmetadata: {name: w-c-%d, namespace: ml}\n"+
			"status: {conditions: [{type: Failed, status: 'True', reason: Stockout, message: %s}]}", attempt, message)
	}
	for name, tc := range map[string]struct {
		objects     []string
		state, says string
	}{
		"evicted by whom": {[]string{workload(holding(8, fmt.Sprintf(preempted, "big"))), other("big", 8, 9, tried)}, rules.Waits, "being evicted by Job ml/big"},
		"and why":         {[]string{workload(holding(8, fmt.Sprintf(preempted, "big")))}, rules.Waits, "withinClusterQueue"},
		"preempting": {[]string{
			before(workload("conditions: [{type: QuotaReserved, status: 'False', message: Pending the preemption of 1 workload(s)}]"), "namespace", "uid: uid-w"),
			other("low", 8, -1, holding(8, fmt.Sprintf(preempted, "w"))),
		}, rules.QueuePreempts, "(Job low) still holds 8 GPUs"},
		"backing off": {[]string{
			workload("requeueState: {requeueAt: '2026-01-01T10:00:00Z'}, conditions: [{type: Requeued, status: 'False'}, {type: Evicted, status: 'True', reason: PodsReadyTimeout}]"),
		}, rules.Waits, "backs off until 2026-01-01T10:00:00Z, after it was evicted because its pods were not ready"},
		"the latest attempt": {checking("provisioning-request", request(2, "older"), request(10, "no H100 left")), rules.Waits, "attempt 10, and has failed (Stockout): no H100 left"},
		"a worker is down": {checking("multikueue", own("MultiKueueConfig", "p", "spec: {clusters: [east]}"),
			own("MultiKueueCluster", "east", "status: {conditions: [{type: Active, status: 'False', reason: ClientConnectionFailed}]}"),
		), rules.Waits, "east is not active (ClientConnectionFailed)"},
	} {
		t.Run(name, func(t *testing.T) {
			expectAnswer(t, ruletest.Case{Cluster: ruletest.Join(job(8), queues("", "", "", tc.objects...))}.Stored(t), tc.state, tc.says)
		})
	}
}

func TestWhetherWaitingHelps(t *testing.T) {
	for name, tc := range map[string]struct {
		input, cluster string
		cause          rules.Cause
		helps          bool
	}{
		"busy":             {job(8), queues("", "", full), rules.NoQuota, true},
		"too large":        {job(9), queues("", "", ""), rules.NoQuota, false},
		"held by a server": {job(8), queues("", "", "", strings.Replace(other("db", 8, 0, holding(8, "")), "batch/v1, kind: Job", "apps/v1, kind: StatefulSet", 1)), rules.NoQuota, false},
		"behind a head":    {job(1), queues("", strict, full, other("w", 8, 0, tried)), rules.Queued, true},
		"no such queue":    {strings.Replace(job(1), "research", "other", 1), queues("", "", ""), rules.MissingObject, false},
	} {
		t.Run(name, func(t *testing.T) {
			if lead := (ruletest.Case{Input: tc.input, Cluster: tc.cluster}).Run(t).Lead; lead.Cause != tc.cause || lead.WaitingHelps != tc.helps {
				t.Errorf("cause %d, waiting helps %t: %s", lead.Cause, lead.WaitingHelps, lead.Summary)
			}
		})
	}
}

func TestInputsThatFitOnlyAlone(t *testing.T) {
	named := func(name string, gpus int) string { return strings.Replace(job(gpus), "name: tune", "name: "+name, 1) }
	member := func(name string) string {
		return "apiVersion: v1\nkind: Pod\nmetadata: {name: " + name + ", namespace: ml, labels: {kueue.x-k8s.io/queue-name: research, kueue.x-k8s.io/pod-group-name: g}, " +
			"annotations: {kueue.x-k8s.io/pod-group-total-count: '2'}}\n" + podSpec(4)
	}
	deployment := "apiVersion: apps/v1\nkind: Deployment\n" + inQueue + "spec: {replicas: 2, template: {" + podSpec(4) + "}}"
	for name, tc := range map[string]struct {
		inputs []string
		want   string
	}{
		"in order":      {[]string{named("one", 8), named("two", 8), named("zed", 8)}, "two"},
		"reversed":      {[]string{named("zed", 8), named("two", 8), named("one", 8)}, "two"},
		"room for both": {[]string{named("one", 4), named("two", 4)}, ""},
		"a Deployment":  {[]string{named("one", 1), deployment}, "one"},
		"one pod group": {[]string{member("one"), member("two")}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			var warned []string
			for result := range (ruletest.Case{Input: ruletest.Join(tc.inputs...), Cluster: queues("", "", "")}).Engine(t).Results() {
				if result.Has(rules.Warn) || result.Has(rules.Block) {
					warned = append(warned, result.Subject.Name)
					ruletest.Expect(t, result, "warn kueue/together "+label)
				}
			}
			if got := strings.Join(warned, " "); got != tc.want {
				t.Errorf("warned of %q, want %q", got, tc.want)
			}
		})
	}
}

func TestTheQuotaOfAStoredQueue(t *testing.T) {
	cluster := queues("", "cohortName: all,", "", other("old", 12, 0, holding(12, "")), other("low", 8, 0, tried), other("high", 16, 5, tried),
		own("Cohort", "all", "spec: {resourceGroups: [{flavors: [{name: a, resources: [{name: nvidia.com/gpu, nominalQuota: 8}]}]}]}"))
	documents := strings.Split(cluster, "\n---\n")
	i := slices.IndexFunc(documents, func(text string) bool { return strings.Contains(text, "kind: ClusterQueue") })
	documents[0], documents[i] = documents[i], documents[0]
	report := ruletest.Case{Cluster: ruletest.Join(documents...)}.Stored(t).Quota
	got := fmt.Sprintln(report.Quotas, report.Cohorts, report.Pending, report.Holders[0].GPUs, report.Next[0].Workload)
	if want := "[{a nvidia.com/gpu 8 12 4 4 24}] [{all [{a nvidia.com/gpu 16 12 0 4 24}]}] 2 12 ml/high\n"; got != want {
		t.Errorf("got %swant %s", got, want)
	}
}

func TestAnnotationsAndTheirRepairs(t *testing.T) {
	const (
		field = "deny kueue/topology-annotation spec.template.metadata.annotations"
		level = "kueue.x-k8s.io/podset-slice-required-topology"
		size  = "kueue.x-k8s.io/podset-slice-size"
	)
	for name, tc := range map[string]struct{ input, want string }{
		"two modes":         {annotated("kueue.x-k8s.io/podset-required-topology: r, kueue.x-k8s.io/podset-unconstrained-topology: 'true'"), field},
		"a size alone":      {annotated(size + ": '2'"), field + "[" + size + "]"},
		"a size of 0":       {annotated(level + ": r, " + size + ": '0'"), field + "[" + size + "]"},
		"a size too large":  {annotated(level + ": r, " + size + ": '5'"), field + "[" + size + "]"},
		"no list":           {annotated(level + "-constraints: rack"), field + "[" + level + "-constraints]"},
		"a minimum of zero": {before(job(1), "labels", "annotations: {kueue.x-k8s.io/job-min-parallelism: '0'}"), "deny kueue/min-parallelism metadata.annotations[kueue.x-k8s.io/job-min-parallelism]"},
	} {
		t.Run(name, func(t *testing.T) {
			c := ruletest.Case{Input: tc.input}
			ruletest.Expect(t, c.Run(t), tc.want)
			ruletest.Expect(t, c.Fixed(t))
		})
	}
}

func TestAnIdleHoldersFaultIsTheRootCause(t *testing.T) {
	const holder = `{apiVersion: batch/v1, kind: Job, metadata: {name: old, namespace: ml, uid: u}, spec: {template: {spec: {containers: [{name: c}]}}}}
---
{apiVersion: v1, kind: Pod, metadata: {name: old-0, namespace: ml, ownerReferences: [{apiVersion: batch/v1, kind: Job, name: old, uid: u, controller: true}]},
 spec: {nodeName: gpu-1, containers: [{name: c, image: typo}]},
 status: {phase: Pending, containerStatuses: [{name: c, state: {waiting: {reason: ImagePullBackOff, message: not found}}}]}}`
	idle := func(gpus int) string {
		return other("old", gpus, 0, holding(gpus, "{type: PodsReady, status: 'False'}"))
	}

	result := ruletest.Case{Input: job(8), Cluster: queues("", "", "", idle(8), holder)}.Run(t)
	if root := result.Lead.Root(); root == nil || root.Subject.Name != "old-0" || !strings.Contains(result.Summary, "held idle") {
		t.Errorf("the holder's pod does not lead: %s", result.Summary)
	}

	running := other("busy", 4, 0, holding(4, "{type: PodsReady, status: 'True'}"))
	result = ruletest.Case{Input: job(8), Cluster: queues("", "", "", idle(4), running, holder)}.Run(t)
	if result.Lead.Root() != nil {
		t.Errorf("the job would wait without the idle holder too: %s", result.Summary)
	}
}
