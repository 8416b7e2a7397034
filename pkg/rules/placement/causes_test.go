package placement_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func inState(spec, status string) string {
	return pod("p", asks(1, "nodeName: h100-1", spec)) + "\nstatus: {phase: Running, " + status + "}"
}

func TestSickPods(t *testing.T) {
	const unready, unhealthy = `conditions: [{type: Ready, status: "False"}]`, "warn placement/unhealthy"
	restarted := func(times int, reason string) string {
		return fmt.Sprintf(`containerStatuses: [{name: main, restartCount: %d, lastState: {terminated: {reason: %s, exitCode: 137, finishedAt: "2026-01-01T00:00:00Z"}}}]`, times, reason)
	}
	heardAt := func(time string) string {
		return strings.Replace(h100, "status: {", `status: {conditions: [{type: Ready, status: "True", lastHeartbeatTime: "`+time+`"}], `, 1)
	}
	tell(t, map[string]story{
		"not ready":          {stored(inState("priority: 0", unready), h100), one(unhealthy), "is not ready", "still loading"},
		"killed for memory":  {stored(inState("priority: 0", restarted(1, "OOMKilled")), h100), one(unhealthy), "killed for memory", "memory limit of container main"},
		"restarting":         {stored(inState("priority: 0", restarted(5, "Error")), heardAt("2026-01-01T01:00:00Z")), one(unhealthy), "restarted 5 times", "--previous"},
		"restarted long ago": {Case: stored(inState("priority: 0", restarted(5, "Error")), heardAt("2026-03-01T00:00:00Z")), first: "is Running on h100-1."},
		"restarted once":     {Case: stored(inState("priority: 0", restarted(1, "Error")), h100), first: "is Running on h100-1."},
		"one container is done": {
			Case: stored(inState("restartPolicy: Never", unready+", containerStatuses: [{name: side, state: {terminated: {exitCode: 0}}}]"), h100), first: "is Running on h100-1.",
		},
	})
}

func TestAProbesOutputIsNotPassedOn(t *testing.T) {
	event := `{apiVersion: v1, kind: Event, metadata: {name: e, namespace: ml}, involvedObject: {kind: Pod, name: p}, reason: Unhealthy,
message: "Liveness probe failed: token hunter2: connection refused"}`
	got := stored(inState("priority: 0", `conditions: [{type: Ready, status: "False"}]`), h100, event).Stored(t).Lead.Summary
	if strings.Contains(got, "hunter2") || !strings.Contains(got, "Liveness probe failed: connection refused") {
		t.Errorf("the summary is %q", got)
	}
}

func TestWaitingIsAdvisedOnlyForHoldersThatEnd(t *testing.T) {
	holder := func(kind, policy string) string {
		owned := ownedPod("h-0", kind, "h", asks(8, "nodeName: h100-1", "restartPolicy: "+policy)) + running
		return strings.Replace(owned, "apps/v1, kind: Job", "batch/v1, kind: Job", 1)
	}
	stalled := pod("h", asks(8, "nodeName: h100-1")) + "\nstatus: {phase: Pending, containerStatuses: [{name: main, state: {waiting: {reason: ErrImagePull}}}]}"
	wants := pod("p", asks(8))
	tell(t, map[string]story{
		"a Job ends":          {apply(wants, h100, holder("Job", "Never")), one(busy), "busy", "Wait"},
		"a StatefulSet stays": {apply(wants, h100, holder("StatefulSet", "Always")), one(busy), "busy", "StatefulSet ml/h does not end"},
		"a lone server stays": {apply(wants, h100, pod("h", asks(8, "nodeName: h100-1", "restartPolicy: Always"))), one(busy), "busy", "Pod ml/h does not end"},
		"a holder that does not run is the cause": {
			apply(wants, h100, stalled), one(busy), "its room is held, and Pod ml/h does not run|ErrImagePull", "Correct the image|have the owners stop Pod ml/h",
		},
	})
}

func TestANearNameIsWrittenBeforeASelectorIsRemoved(t *testing.T) {
	big, small := node("big", 8, "example.com/product: NVIDIA-H100-80GB", ""), node("small", 8, "example.com/product: NVIDIA-L4", "")
	const affinity = "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: example.com/product, operator: In, values: [h100]}]}]}}}"
	for name, spec := range map[string]string{
		"a short value":  asks(1, "nodeSelector: {example.com/product: H100}"),
		"a mistyped key": asks(1, "nodeSelector: {example.com/prodcut: NVIDIA-H100-80GB}"),
		"an affinity":    asks(1, affinity),
		"a resource":     strings.ReplaceAll(asks(1, "nodeSelector: {example.com/product: NVIDIA-H100-80GB}"), "nvidia.com/gpu", "nvidia.io/gpu"),
	} {
		t.Run(name, func(t *testing.T) {
			if got := apply(pod("p", spec), big, small).Fixed(t).Placement.Feasible; !slices.Equal(got, []string{"big"}) {
				t.Errorf("after the fix it fits on %v", got)
			}
		})
	}
}

func TestPoolsStandInForManyNodes(t *testing.T) {
	var nodes []string
	for i := range 6 {
		nodes = append(nodes, node(fmt.Sprint("n", i), 8, "cloud.google.com/gke-nodepool: big", ""))
	}
	story{apply(pod("p", asks(16)), nodes...), one("block placement/no-node" + resources), "", "fits on 6 nodes of pool big"}.check(t)
}

func TestTheKubeletsMessages(t *testing.T) {
	failed := func(status string) string {
		return pod("p", asks(1, "nodeName: h100-1")) + "\nstatus: {phase: Failed, " + status + "}"
	}
	crashed := func(reason, message string) string {
		return inState("priority: 0", fmt.Sprintf(
			`containerStatuses: [{name: main, state: {waiting: {reason: CrashLoopBackOff}}, lastState: {terminated: {reason: %s, exitCode: 128, message: '%s'}}}]`, reason, message))
	}
	const oldDriver = "OCI runtime create failed: nvidia-container-cli: requirement error: unsatisfied condition: cuda>=12.8, please update your driver"
	const sandbox = `{apiVersion: v1, kind: Event, metadata: {name: e, namespace: ml}, involvedObject: {kind: Pod, name: p}, reason: FailedCreatePodSandBox,
message: 'Failed to create pod sandbox: rpc error: code = Unknown desc = no runtime for "nvidia" is configured'}`
	tell(t, map[string]story{
		"an old driver":    {stored(crashed("StartError", oldDriver), h100), one(notStarted), "cannot start|cuda>=12.8.", "older CUDA|driver of h100-1"},
		"no such command":  {stored(crashed("StartError", `exec: "run --token=x": executable file not found in $PATH`), h100), one(notStarted), "cannot start: executable file not found.", "command"},
		"its own last log": {stored(crashed("Error", oldDriver), h100), one(notStarted), "after exit code 128.", "--previous"},
		"no runtime":       {stored(pod("p", asks(1, "nodeName: h100-1")), h100, sandbox), one(notStarted), "reports no runtime for", "configure that runtime on h100-1"},
		"no healthy device": {
			stored(failed("reason: UnexpectedAdmissionError, message: Allocate failed due to no healthy devices present"), h100), one("warn placement/not-started"), "has failed", "device plugin of h100-1",
		},
	})
}
