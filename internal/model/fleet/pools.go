package fleet

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// poolLabels are the labels by which clouds and autoscalers name a node's pool.
var poolLabels = []string{
	"karpenter.sh/nodepool", "cloud.google.com/gke-nodepool", "eks.amazonaws.com/nodegroup", "alpha.eksctl.io/nodegroup-name",
	"kubernetes.azure.com/agentpool", "agentpool", "doks.digitalocean.com/node-pool", "compute.coreweave.com/node-pool",
	"lke.linode.com/pool-id", "kops.k8s.io/instancegroup", "worker.gardener.cloud/pool",
	"cluster.x-k8s.io/deployment-name", "cluster.x-k8s.io/pool-name", "cluster.x-k8s.io/set-name",
}

// OwnerAnnotation is where Cluster API names the MachineSet or MachinePool of a node.
const OwnerAnnotation = "cluster.x-k8s.io/owner-name"

// Pool returns the name of a node's pool, else its GPU product, else "".
func Pool(node *corev1.Node) string {
	named := cmp.Or(firstLabel(node, poolLabels...), node.Annotations[OwnerAnnotation])
	if named != "" {
		return named
	}
	for _, vendor := range slices.Sorted(maps.Keys(productLabels)) {
		named = cmp.Or(named, firstLabel(node, productLabels[vendor]...))
	}
	return cmp.Or(named, firstLabel(node, cloudProductLabels...))
}
