package scheduler

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/terms"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
)

// The kinds of a device claim and of its template.
var (
	ResourceClaimKind = schema.GroupKind{Group: "resource.k8s.io", Kind: "ResourceClaim"}
	ClaimTemplateKind = schema.GroupKind{Group: "resource.k8s.io", Kind: "ResourceClaimTemplate"}
)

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

// missingClaims returns the claims and templates for want of which the scheduler has not tried a stored pod.
func (f *Fleet) missingClaims(query Query) (missing []cluster.Ref) {
	pod := query.Pod
	if !query.Stored || slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodScheduled }) {
		return nil
	}
	for _, entry := range pod.Spec.ResourceClaims {
		ref := cluster.Ref{Namespace: pod.Namespace}
		made := slices.ContainsFunc(pod.Status.ResourceClaimStatuses, func(s corev1.PodResourceClaimStatus) bool { return s.Name == entry.Name })
		switch {
		case entry.ResourceClaimName != nil:
			ref.Kind, ref.Name = ResourceClaimKind, *entry.ResourceClaimName
		case entry.ResourceClaimTemplateName != nil && !made:
			ref.Kind, ref.Name = ClaimTemplateKind, *entry.ResourceClaimTemplateName
		default:
			continue
		}
		if _, presence := f.view.Get(ref); presence == cluster.Absent {
			missing = append(missing, ref)
		}
	}
	return missing
}

func (c *Check) addDevices() {
	for _, ref := range c.fleet.missingClaims(c.Query) {
		c.add(Constraint{
			Kind: Device, Text: "a device claim that exists", Field: "spec.resourceClaims", Object: ref,
			Fault: ref.Kind.Kind + " " + ref.Name + " " + c.fleet.view.Missing(ref), test: func(*Node) State { return Fails },
		})
	}
	for _, each := range c.fleet.allocations(c.Pod) {
		c.add(Constraint{
			Kind: Device, Text: describeTerms(each.Terms), Field: "spec.resourceClaims", test: matcher(each.Terms),
			Object: cluster.Ref{Kind: ResourceClaimKind, Namespace: c.Pod.Namespace, Name: each.Claim},
		})
	}
}
