package scheduler

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
)

// Resource is an amount that has to be free on the node.
type Resource struct {
	at
	Need Amount
	// Class is the DeviceClass that serves the resource on nodes that do not offer it themselves, if there is one.
	Class string
}

func (c *Resource) test(node *Node) Standing {
	offered := node.Allocatable.Of(c.Need.Resource)
	switch {
	case offered == 0 && c.Class != "":
		return Passes
	case offered < c.Need.Value:
		return Fails
	}
	return vacant(offered-node.held.Of(c.Need.Resource) >= c.Need.Value)
}

func (c *Resource) blockers(node *Node) []*Resident {
	return slices.DeleteFunc(slices.Clone(node.Residents), func(r *Resident) bool { return r.Requests.Of(c.Need.Resource) == 0 })
}

// filterResources takes GPUs and other extended resources first, since they explain most.
func filterResources(c *Check) {
	needs := append(AmountsOf(Requests(c.Pod.Pod)), Amount{corev1.ResourcePods, 1})
	for _, extended := range []bool{true, false} {
		for _, need := range needs {
			if IsExtended(need.Resource) == extended {
				c.add(&Resource{at: requestField(c.Pod.Pod, need.Resource), Need: need, Class: c.classServing(need.Resource)})
			}
		}
	}
}

func requestField(pod *corev1.Pod, name corev1.ResourceName) at {
	for i := range pod.Spec.Containers {
		if _, asks := pod.Spec.Containers[i].Resources.Requests[name]; asks {
			return at(fieldpath.Index("spec.containers", i) + ".resources")
		}
	}
	return "spec"
}
