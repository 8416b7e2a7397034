package fixes

func volcanoJob(spec string) string {
	return object("batch.volcano.sh/v1alpha1", "Job", inML, "spec: {tasks: [{name: w, replicas: 2, template: {spec: {"+gpus(4)+"}}}], "+spec+"}")
}

func volcanoQueue(capability string) string {
	return object("scheduling.volcano.sh/v1beta1", "Queue", "name: speech", "spec: {capability: {nvidia.com/gpu: "+capability+"}}")
}

func volcanoGroup(metadata, spec string) string {
	return object("scheduling.volcano.sh/v1beta1", "PodGroup", "name: g, namespace: ml, "+metadata, "spec: {queue: speech, "+spec+"}, status: {phase: Pending}")
}

func trainingRuntime(name string) string {
	return object("trainer.kubeflow.org/v1alpha1", "ClusterTrainingRuntime", "name: "+name,
		"spec: {template: {spec: {replicatedJobs: [{name: node, template: {spec: {template: {spec: {"+gpus(1)+"}}}}}]}}}")
}

var kinds = map[string]fault{
	"gang/queue": {input: volcanoJob("queue: speech"), cluster: volcanoQueue("6"), says: "raise the capability", follow: inCluster("gpu: 6", "gpu: 8")},
	"gang/pod-group": {
		cluster: join(
			object("v1", "Pod", inML+", annotations: {scheduling.k8s.io/group-name: g}", "spec: {schedulerName: volcano, "+gpus(1)+"}, status: {phase: Pending}"),
			volcanoGroup("", "minMember: 2"), volcanoQueue("8"), h100),
		says: "lower minMember", follow: inCluster("minMember: 2", "minMember: 1"),
	},
	"grove/gang-gate": {
		cluster: join(object("v1", "Pod", inML, "spec: {schedulingGates: [{name: grove.io/podgang-pending-creation}], "+gpus(1)+"}, status: {phase: Pending}"), h100),
		says:    "check that Grove's operator runs", follow: inCluster("{name: grove.io/podgang-pending-creation}", ""),
	},
	"placement/workload-state": {
		cluster: join(volcanoJob("queue: speech"), volcanoQueue("6"), h100,
			volcanoGroup("ownerReferences: [{apiVersion: batch.volcano.sh/v1alpha1, kind: Job, name: w}]", "minMember: 2, minResources: {nvidia.com/gpu: 8}")),
		says: "raise the capability", follow: inCluster("gpu: 6", "gpu: 8"),
	},
	"workload/controller": {input: volcanoJob("minAvailable: 3")},
	"workload/runtime": {
		input: object("trainer.kubeflow.org/v1alpha1", "TrainJob", inML, "spec: {runtimeRef: {name: torch}}"), cluster: trainingRuntime("jax"),
		says: "install this one", follow: create(trainingRuntime("torch")),
	},
}
