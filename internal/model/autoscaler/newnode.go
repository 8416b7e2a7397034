package autoscaler

import (
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/scheduler"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
)

// addNode puts a new node of a group into the state, with the pods and devices that it starts with.
func (s *Scaler) addNode(g *NodeGroup) *scheduler.Node {
	node := *g.Node
	node.Name += "-" + strconv.Itoa(len(s.state.Nodes))
	node.Labels = maps.Clone(node.Labels)
	node.Labels[corev1.LabelHostname] = node.Name
	added := s.state.AddNode(&node)
	if g.daemons == nil {
		g.daemons = s.daemonsOn(g, added)
	}
	for _, pod := range g.daemons {
		s.state.Add(pod, added)
	}
	if g.CopyOf != nil {
		s.state.Imitate(added, g.CopyOf, staysWithNode)
	}
	return added
}

func staysWithNode(r *scheduler.Resident) bool {
	ofDaemonSet := r.Owner != nil && r.Owner.Kind == kinds.DaemonSet
	return (r.Static || ofDaemonSet) && !r.Terminating && !r.New
}

// daemonsOn takes templates as they are written, so a limit without a request costs nothing. It never returns nil.
func (s *Scaler) daemonsOn(g *NodeGroup, node *scheduler.Node) []*scheduler.Pod {
	pods := []*scheduler.Pod{}
	if g.CopyOf == nil {
		proxy := corev1.Container{Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("100m")}}}
		pods = append(pods, &scheduler.Pod{Pod: &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{proxy}}}})
	}
	for _, daemonSet := range s.view.All(cluster.Query{Kind: kinds.DaemonSet}) {
		template, _ := cluster.As[corev1.Pod](&unstructured.Unstructured{Object: fieldpath.Map(daemonSet.Object, "spec.template")})
		template.Namespace, template.Name = daemonSet.GetNamespace(), daemonSet.GetName()
		pod := &scheduler.Pod{Pod: template}
		if s.isForced(g, pod, cluster.RefOf(daemonSet)) && s.state.Selects(pod, node) {
			pods = append(pods, pod)
		}
	}
	return pods
}

// isForced reports whether a DaemonSet's pod is added to a template node that does not have one.
func (s *Scaler) isForced(g *NodeGroup, pod *scheduler.Pod, daemonSet cluster.Ref) bool {
	if g.CopyOf == nil {
		return true
	}
	copied := slices.ContainsFunc(g.CopyOf.Residents, func(r *scheduler.Resident) bool { return staysWithNode(r) && r.Owner != nil && *r.Owner == daemonSet })
	return !copied && (s.switchedOn(forceDaemonsFlag) || pod.Spec.PriorityClassName == "system-node-critical")
}
