package fixes

const (
	kueueVersion = "kueue.x-k8s.io/v1beta2"
	queued       = "labels: {kueue.x-k8s.io/queue-name: w}"
)

func flavor(spec string) string {
	return object(kueueVersion, "ResourceFlavor", "name: a", "spec: {"+spec+"}")
}

func job(metadata, template string) string {
	return object("batch/v1", "Job", inML+", "+metadata, "spec: {parallelism: 2, template: {metadata: {"+template+"}, spec: {"+gpus(1)+"}}}")
}

var (
	clusterQueue = object(kueueVersion, "ClusterQueue", "name: gpu",
		"spec: {namespaceSelector: {}, resourceGroups: [{coveredResources: [nvidia.com/gpu], flavors: [{name: a, resources: [{name: nvidia.com/gpu, nominalQuota: 8}]}]}]}")
	localQueue = object(kueueVersion, "LocalQueue", inML, "spec: {clusterQueue: gpu}")
	queues     = join(localQueue, clusterQueue, flavor(""))
)

var kueue = map[string]fault{
	"kueue/api-version":            {input: flavor(""), assume: "kueue=v0.10.0"},
	"kueue/field-type":             {input: flavor("nodeLabels: {gpus: 8}")},
	"kueue/flavor-duplicate-taint": {input: flavor("nodeTaints: [{key: a, effect: NoSchedule}, {key: a, effect: NoSchedule}]")},
	"kueue/flavor-frozen":          {input: flavor("nodeLabels: {pool: b}, topologyName: racks"), cluster: flavor("nodeLabels: {pool: a}, topologyName: racks"), assume: "kueue=v0.19.2"},
	"kueue/flavor-schema":          {input: flavor("tolerations: [{value: x}]")},
	"kueue/flavor-syntax":          {input: flavor("nodeLabels: {gpu: a b}"), says: `"-"`, follow: inInput("a b", "a-b")},
	"kueue/flavor-unknown-field":   {input: flavor("nodeLabel: {pool: a}")},
	"kueue/max-exec-time":          {input: job("labels: {kueue.x-k8s.io/queue-name: w, kueue.x-k8s.io/max-exec-time-seconds: '0'}", ""), cluster: queues},
	"kueue/min-parallelism":        {input: job(queued+", annotations: {kueue.x-k8s.io/job-min-parallelism: '0'}", ""), cluster: queues},
	"kueue/pod-group":              {input: object("v1", "Pod", inML+", labels: {kueue.x-k8s.io/queue-name: w, kueue.x-k8s.io/pod-group-name: g}", "spec: {"+gpus(1)+"}"), cluster: queues},
	"kueue/queue":                  {input: job(queued, ""), cluster: join(clusterQueue, flavor("")), says: "for a LocalQueue", follow: create(localQueue)},
	"kueue/queue-health":           {input: object(kueueVersion, "ClusterQueue", "name: q", "spec: {}"), says: "namespaceSelector: {}", follow: inInput("spec: {}", "spec: {namespaceSelector: {}}")},
	"kueue/queue-name":             {input: job("labels: {kueue.x-k8s.io/queue-name: ''}", ""), cluster: queues},
	"kueue/ray": {
		input: object("ray.io/v1", "RayJob", inML+", "+queued, "spec: {shutdownAfterJobFinishes: true}"),
		says:  "Add rayClusterSpec", follow: inInput("spec: {", "spec: {entrypoint: run, "+rayCluster+", "),
	},
	"kueue/ray-start-params": {
		input:   object("ray.io/v1", "RayCluster", inML+", "+queued, "spec: {headGroupSpec: {template: {spec: {"+gpus(1)+"}}}}"),
		cluster: queues, assume: "kueue=v0.19.2 kuberay=v1.7.0",
	},
	"kueue/topology-annotation": {input: job(queued, "annotations: {kueue.x-k8s.io/podset-slice-size: '2'}"), cluster: queues},
}
