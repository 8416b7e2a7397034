package fixes

const (
	capiVersion = "cluster.x-k8s.io/v1beta1"
	minSize     = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size"
	bounds      = minSize + ": '0', cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size: '4'"
)

func machines(apiVersion, annotations, spec string) string {
	return object(apiVersion, "MachineDeployment", inML+", annotations: {"+annotations+"}", "spec: {clusterName: prod, "+spec+"}")
}

func clusterClass(annotations string) string {
	return object(capiVersion, "ClusterClass", "name: fleet, namespace: ml, generation: 1",
		"spec: {workers: {machineDeployments: [{class: gpu, template: {metadata: {annotations: {"+annotations+"}}}}]}}, "+
			"status: {observedGeneration: 1, conditions: [{type: VariablesReconciled, status: 'True'}], v1beta2: {conditions: [{type: VariablesReady, status: 'True'}]}}")
}

func topology(worker string) string {
	return object(capiVersion, "Cluster", "name: prod, namespace: ml", "spec: {topology: {class: fleet, workers: {machineDeployments: [{name: h100, "+worker+"}]}}}")
}

var (
	capiManager = object("apps/v1", "Deployment", "name: capi-controller-manager, namespace: capi-system, labels: {cluster.x-k8s.io/provider: cluster-api}",
		"spec: {template: {spec: {containers: [{name: manager, image: 'cluster-api/cluster-api-controller:v1.14.0', args: ['--feature-gates=ClusterTopology=false']}]}}}")
	cpuNode = object("v1", "Node", "name: cpu-1, annotations: {cluster.x-k8s.io/cluster-name: prod}", `status: {allocatable: {cpu: "8", pods: "110"}}`)
)

var clusterAPI = map[string]fault{
	"autoscaler/scale-up": {
		input: container("resources: {requests: {cpu: 16}}"), cluster: join(cpuNode, machines("cluster.x-k8s.io/v1beta2", bounds, "replicas: 0")),
		says:   "Add the annotations capacity.cluster-autoscaler.kubernetes.io/cpu and",
		follow: inCluster(bounds, bounds+", capacity.cluster-autoscaler.kubernetes.io/cpu: '32', capacity.cluster-autoscaler.kubernetes.io/memory: 64G"),
	},
	"cluster-api/class-breaks-cluster": {
		input: clusterClass(bounds), cluster: join(clusterClass(""), topology("class: gpu, replicas: 2")),
		says: "remove replicas from worker group h100", follow: inCluster(", replicas: 2", ""),
	},
	"cluster-api/cluster-class":     {input: topology("class: gpu"), cluster: topology("class: gpu"), says: "Create that ClusterClass", follow: create(clusterClass(""))},
	"cluster-api/default-replicas":  {input: machines(capiVersion, minSize+": '1.0', cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size: '4'", "")},
	"cluster-api/feature-gate":      {input: clusterClass(""), cluster: capiManager, says: "ClusterTopology=true", follow: inCluster("=false", "=true")},
	"cluster-api/field-type":        {input: machines(capiVersion, "", "replicas: '2'")},
	"cluster-api/negative-replicas": {input: machines(capiVersion, "", "replicas: -1")},
	"cluster-api/not-in-release": {
		input: machines("cluster.x-k8s.io/v1beta2", "", "replicas: 2"), assume: "cluster-api=v1.10.2", says: "as v1beta1", follow: inInput("v1beta2", "v1beta1"),
	},
	"cluster-api/replicas-and-autoscaler": {input: topology("class: gpu, replicas: 3, metadata: {annotations: {" + bounds + "}}"), cluster: clusterClass("")},
	"cluster-api/worker-class":            {input: topology("class: gpus, replicas: 2"), cluster: clusterClass("")},
}
