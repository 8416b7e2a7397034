package scheduler

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

const anyAddress = "0.0.0.0"

// Port is a host port that has to be free.
type Port struct {
	at
	corev1.ContainerPort
}

func (c *Port) test(node *Node) Standing {
	return vacant(!slices.ContainsFunc(node.Residents, c.heldBy))
}

func (c *Port) blockers(node *Node) []*Resident {
	return slices.DeleteFunc(slices.Clone(node.Residents), func(r *Resident) bool { return !c.heldBy(r) })
}

func (c *Port) heldBy(resident *Resident) bool {
	return slices.ContainsFunc(resident.ports, func(other corev1.ContainerPort) bool {
		sameAddress := other.HostIP == c.HostIP || other.HostIP == anyAddress || c.HostIP == anyAddress
		return other.HostPort == c.HostPort && other.Protocol == c.Protocol && sameAddress
	})
}

func filterPorts(c *Check) {
	for _, port := range hostPorts(c.Pod.Pod) {
		c.add(&Port{"spec.containers", port})
	}
}

// hostPorts returns those of a pod's containers and sidecars.
func hostPorts(pod *corev1.Pod) (ports []corev1.ContainerPort) {
	take := func(container *corev1.Container) {
		for _, port := range container.Ports {
			if port.HostPort > 0 {
				ports = append(ports, corev1.ContainerPort{HostPort: port.HostPort, Protocol: cmp.Or(port.Protocol, corev1.ProtocolTCP), HostIP: cmp.Or(port.HostIP, anyAddress)})
			}
		}
	}
	for i := range pod.Spec.Containers {
		take(&pod.Spec.Containers[i])
	}
	for i := range pod.Spec.InitContainers {
		policy := pod.Spec.InitContainers[i].RestartPolicy
		if policy != nil && *policy == corev1.ContainerRestartPolicyAlways {
			take(&pod.Spec.InitContainers[i])
		}
	}
	return ports
}
