package fixes

import (
	"fmt"
	"strings"
)

func node(name, labels string) string {
	return object("v1", "Node", fmt.Sprintf("name: %s, labels: {%s}", name, labels), `spec: {}, status: {allocatable: {cpu: "64", pods: "110", nvidia.com/gpu: "8"}}`)
}

var h100 = node("h100-1", "gpu: h100")

func ownedBy(kind, name string) string {
	return fmt.Sprintf("namespace: ml, ownerReferences: [{apiVersion: apps/v1, kind: %s, name: %s, uid: u, controller: true}]", kind, name)
}

func running(metadata string, count int) string {
	return object("v1", "Pod", metadata, fmt.Sprintf("spec: {nodeName: h100-1, containers: [{name: c, resources: {requests: {nvidia.com/gpu: %d}}}]}, status: {phase: Running}", count))
}

func gang(replicas int) string {
	return object("kubeflow.org/v1", "PyTorchJob", inML, fmt.Sprintf("spec: {pytorchReplicaSpecs: {Worker: {replicas: %d, template: {spec: {%s}}}}}", replicas, gpus(8)))
}

var (
	deployed = join(workload("apps/v1", "Deployment", "", gpus(8)),
		strings.Replace(workload("apps/v1", "ReplicaSet", "", gpus(8)), inML, "name: w-1, "+ownedBy("Deployment", "w"), 1),
		running("name: w-1-a, "+ownedBy("ReplicaSet", "w-1"), 8), h100)
	refusedPods = object("v1", "Event", inML, `involvedObject: {kind: Job, name: w}, reason: FailedCreate, message: 'failed calling webhook "a.example.com": connection refused'`)
	outdated    = object("v1", "Pod", "name: w-0, labels: {controller-revision-hash: old}, "+ownedBy("StatefulSet", "w"), "spec: {nodeSelector: {gpu: a100}, "+gpus(1)+"}")
)

var scheduling = map[string]fault{
	"admission/admin-access": {
		input:   object("resource.k8s.io/v1", "ResourceClaim", inML, "spec: {devices: {requests: [{name: gpu, exactly: {deviceClassName: gpu, adminAccess: true}}]}}"),
		cluster: h100,
	},
	"placement/busy": {input: pod(gpus(8)), cluster: join(h100, running("name: other, namespace: ml", 4))},
	"placement/gang": {input: gang(2), cluster: h100, says: "add nodes", follow: create(node("h100-2", ""))},
	"placement/gated": {
		cluster: join(pod("schedulingGates: [{name: example.com/wait}], "+gpus(1)), h100),
		says:    "Ask the controller", follow: inCluster("{name: example.com/wait}", ""),
	},
	"placement/no-node": {input: pod("nodeSelector: {gpu: h10O}, " + gpus(1)), cluster: h100},
	"placement/not-created": {
		cluster: join(workload("batch/v1", "Job", "", gpus(1)), h100, refusedPods),
		says:    "bring that webhook back up", follow: inCluster(refusedPods, running("name: w-a, "+strings.Replace(ownedBy("Job", "w"), "apps", "batch", 1), 1)),
	},
	"placement/not-started": {cluster: join(pod("nodeName: h100-9, "+gpus(1)), h100), says: "correct or remove it", follow: inCluster("h100-9", "h100-1")},
	"placement/old-revision": {
		cluster: join(outdated, strings.Replace(workload("apps/v1", "StatefulSet", "", gpus(1)), "spec:", "status: {updateRevision: new}, spec:", 1), h100),
		says:    "Delete pod w-0", follow: inCluster(outdated, strings.NewReplacer("old", "new", "nodeSelector: {gpu: a100},", "").Replace(outdated)),
	},
	"placement/own-rollout": {
		input: workload("apps/v1", "Deployment", "", "hostname: next, "+gpus(8)), cluster: deployed,
		says: "use type Recreate", follow: inInput("template:", "strategy: {type: Recreate, rollingUpdate: null}, template:"),
	},
	"placement/scheduler": {
		cluster: join(pod("resourceClaims: [{name: c, resourceClaimName: w}], "+gpus(1)), h100),
		says:    "Create ResourceClaim ml/w", follow: create(object("resource.k8s.io/v1", "ResourceClaim", inML, "spec: {devices: {}}")),
	},
}
