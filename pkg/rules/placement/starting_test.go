package placement_test

import (
	"fmt"
	"strings"
	"testing"
)

func eventOf(kind, name, reason, message string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Event, metadata: {name: e, namespace: ml}, involvedObject: {apiVersion: v1, kind: %s, name: %s}, reason: %s, message: '%s'}`,
		kind, name, reason, message)
}

// member is a pod of an owner, which is written as "apiVersion: v, kind: k, name: n".
func member(name, owner, labels, spec, status string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: %s, namespace: ml, labels: {%s}, ownerReferences: [{%s, uid: u, controller: true}]},
spec: {%s}, status: {%s}}`, name, labels, owner, spec, status)
}

const (
	placed     = "nodeName: h100-1, containers: [{name: main, image: i}]"
	crashLoops = "phase: Running, containerStatuses: [{name: main, state: {waiting: {reason: CrashLoopBackOff}}}]"
	notStarted = "block placement/not-started"
	noRuntime  = `no runtime for "nvidia" is configured`
)

func wanting(gpus int) string {
	return fmt.Sprintf(`containers: [{name: main, image: i, resources: {requests: {nvidia.com/gpu: "%d"}, limits: {nvidia.com/gpu: "%[1]d"}}}]`, gpus)
}

func TestAPodWaitsForAnother(t *testing.T) {
	const (
		ray     = "apiVersion: ray.io/v1, kind: RayCluster, name: r"
		inInit  = "phase: Pending, initContainerStatuses: [{name: wait-gcs-ready, state: {running: {}}}]"
		mpi     = "apiVersion: kubeflow.org/v2beta1, kind: MPIJob, name: m"
		replica = "{replicas: 1, template: {spec: {containers: [{name: main, image: i}]}}}"
		mpiJob  = "{apiVersion: kubeflow.org/v2beta1, kind: MPIJob, metadata: {name: m, namespace: ml, uid: u}, spec: {mpiReplicaSpecs: {Launcher: " + replica + ", Worker: " + replica + "}}}"
		toolkit = "apiVersion: apps/v1, kind: DaemonSet, name: container-toolkit"
		daemons = "{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: container-toolkit, namespace: ml, uid: u}, spec: {template: {spec: {containers: [{name: main, image: i}]}}}}"
	)
	worker, sandbox := member("p", ray, "", placed, inInit), eventOf("Pod", "p", "FailedCreatePodSandBox", noRuntime)
	launcher := member("p", mpi, "training.kubeflow.org/job-role: launcher", placed, crashLoops)
	tell(t, map[string]story{
		"an init container runs":     {Case: stored(worker, h100), first: "its init container wait-gcs-ready has not ended"},
		"an older event is outdated": {Case: stored(worker, h100, sandbox), first: "has not ended"},
		"for its head": {
			stored(worker, h100, member("head", ray, "ray.io/node-type: head", placed, crashLoops)), one(notStarted), "because Pod ml/head does not run", "--previous",
		},
		"not for another cluster's head": {Case: stored(worker, h100, member("head", ray+"2", "ray.io/node-type: head", placed, crashLoops)), first: "has not ended"},
		"for its gang": {
			stored(launcher, h100, mpiJob, member("w", mpi, "training.kubeflow.org/job-role: worker", wanting(16), "phase: Pending")),
			one(notStarted), "crashes while its peer Pod ml/w is Pending", "If that does not cure p",
		},
		"for the toolkit": {
			stored(pod("p", asks(1, "nodeName: h100-1")), h100, sandbox, daemons, member("kit", toolkit, "", placed, crashLoops)),
			one(notStarted), "because Pod ml/kit does not run", "DaemonSet container-toolkit",
		},
	})
}

func TestTheFixFitsWhatTheClusterReports(t *testing.T) {
	pulling := func(message string) string {
		return inState("priority: 0", `containerStatuses: [{name: main, state: {waiting: {reason: ImagePullBackOff, message: '`+message+`'}}}]`)
	}
	deleted := strings.Replace(member("p", "apiVersion: example.com/v1, kind: X, name: x", "", placed, "phase: Running"), "labels:", `deletionTimestamp: "2026-01-01T00:00:00Z", labels:`, 1)
	const claim = `{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: c, namespace: ml}, spec: {accessModes: [ReadWriteMany]}, status: {phase: Pending}}`
	tell(t, map[string]story{
		"a wrong image": {stored(pulling("Back-off pulling image: ErrImagePull: not found"), h100), one(notStarted), "ImagePullBackOff.", "Correct the image"},
		"a full disk":   {stored(pulling("Back-off pulling image: ErrImagePull: no space left on device"), h100), one(notStarted), "no space left", "free disk space on h100-1"},
		"only the event says why": {
			stored(pulling("Back-off pulling image"), h100, eventOf("Pod", "p", "Failed", `Failed to pull image "i": toomanyrequests`)), one(notStarted), "toomanyrequests", "throttled",
		},
		"a pod that cannot be stopped": {
			stored(deleted, h100, eventOf("Pod", "p", "FailedKillPod", "error killing pod")), one("warn placement/unhealthy"), "is stuck terminating", "runtime of h100-1",
		},
		"a claim that is not provisioned": {
			stored(pod("p", asks(1, "volumes: [{name: v, persistentVolumeClaim: {claimName: c}}]")), h100, claim, eventOf("PersistentVolumeClaim", "c", "ProvisioningFailed", "no such mode")),
			one("block placement/no-node spec.volumes[0]"), "claim c is not bound: no such mode", "its StorageClass",
		},
	})
}

func TestAPassingTaintIsNotTolerated(t *testing.T) {
	for key, want := range map[string]string{"karpenter.sh/disrupted": "is being removed", "example.com/agent-not-ready": "has not finished starting"} {
		got := stored(pod("p", asks(1)), node("n1", 8, "", "taints: [{key: "+key+", effect: NoSchedule}]")).Stored(t)
		if !strings.Contains(got.Summary, want) || len(got.Lead.Edits) > 0 {
			t.Errorf("with %s: %q, and the edits %v", key, got.Summary, got.Lead.Edits)
		}
	}
}

func TestAGPUIsAskedForAsItIsOffered(t *testing.T) {
	for _, name := range []string{"nvidia.com/gpu.shared", "nvidia.com/mig-1g.10gb"} {
		if got := apply(pod("p", asks(1)), strings.ReplaceAll(h100, "nvidia.com/gpu", name)).Fixed(t).Placement.Feasible; len(got) != 1 {
			t.Errorf("after the fix for %s it fits on %v", name, got)
		}
	}
}

func TestAnOlderKnativeRevisionIsNamed(t *testing.T) {
	const owner = "apiVersion: example.com/v1, kind: Service, name: s"
	revision := func(number, spec, phase string) string {
		return member("p"+number, owner, "serving.knative.dev/configuration: s, serving.knative.dev/revision: s-0000"+number, "restartPolicy: Always, "+spec+wanting(8), "phase: "+phase)
	}
	got := stored(revision("2", "", "Pending"), revision("1", "nodeName: h100-1, ", "Running"), h100).Stored(t)
	if !strings.Contains(got.Lead.Fix, "revision s-00001") {
		t.Errorf("the fix is %q", got.Lead.Fix)
	}
}

func TestAFailedJobNamesItsPodsEnd(t *testing.T) {
	const failed = `{apiVersion: batch/v1, kind: Job, metadata: {name: j, namespace: ml, uid: u}, spec: {template: {spec: {containers: [{name: main, image: i}]}}},
status: {conditions: [{type: Failed, status: "True"}]}}`
	killed := member("p", "apiVersion: batch/v1, kind: Job, name: j", "", placed, "phase: Failed, containerStatuses: [{name: main, state: {terminated: {reason: OOMKilled, exitCode: 137}}}]")
	story{stored(failed, killed, h100), one("warn placement/workload-state"), "has failed, and Pod ml/p|OOMKilled", "memory limit in Job j"}.check(t)
}
