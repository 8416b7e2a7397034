package fit

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/terms"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
)

// ResourceClaimKind is the kind of a device claim.
var ResourceClaimKind = schema.GroupKind{Group: "resource.k8s.io", Kind: "ResourceClaim"}

// allocation is the nodes that can reach the devices of an allocated claim.
type allocation struct {
	Claim string
	Terms []corev1.NodeSelectorTerm
}

// allocations covers the claims that a pod names itself, which can outlive it or be shared.
// One that is made from a template gets its devices only as the pod gets its node.
func (f *Fleet) allocations(pod *corev1.Pod) (all []allocation) {
	for _, entry := range pod.Spec.ResourceClaims {
		if entry.ResourceClaimName == nil {
			continue
		}
		claim, presence := f.view.Get(cluster.Ref{Kind: ResourceClaimKind, Namespace: pod.Namespace, Name: *entry.ResourceClaimName})
		if presence != cluster.Found {
			continue
		}
		if reach := terms.Read(fieldpath.Get(claim.Object, "status.allocation.nodeSelector.nodeSelectorTerms")); len(reach) > 0 {
			all = append(all, allocation{claim.GetName(), reach})
		}
	}
	return all
}

func (c *Check) addDevices() {
	for _, each := range c.fleet.allocations(c.Pod) {
		c.add(Constraint{
			Kind: Device, Text: describeTerms(each.Terms), Field: "spec.resourceClaims", test: matcher(each.Terms),
			Object: cluster.Ref{Kind: ResourceClaimKind, Namespace: c.Pod.Namespace, Name: each.Claim},
		})
	}
}
