package fixes

var autoscaling = map[string]fault{
	"autoscaler/cloud": {
		input: pod(gpus(16)),
		cluster: join(h100, object("v1", "ConfigMap", "name: cluster-autoscaler-status, namespace: kube-system",
			"data: {status: 'nodeGroups: [{name: gpu, health: {cloudProviderTarget: 4, maxSize: 4}}]'}")),
		says: "raise a group's maximum", follow: inCluster("maxSize: 4", "maxSize: 8"),
	},
	"autoscaler/karpenter": {
		input:   pod(gpus(16)),
		cluster: join(h100, object("karpenter.sh/v1", "NodePool", "name: gpu", "spec: {limits: {nvidia.com/gpu: 8}}")),
		says:    "raise spec.limits", follow: inCluster("limits: {nvidia.com/gpu: 8}", "limits: {nvidia.com/gpu: 32}"),
	},
}
