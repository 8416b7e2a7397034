package scheduler

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	scheduling "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/terms"
)

const requiredField = "spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution"

// RequiredTerms returns a pod's required node affinity.
func RequiredTerms(pod *corev1.Pod) []corev1.NodeSelectorTerm {
	if a := pod.Spec.Affinity; a != nil && a.NodeAffinity != nil && a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution != nil {
		return a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms
	}
	return nil
}

func (c *Check) addLabels() {
	spec := &c.Pod.Spec
	if spec.NodeName != "" {
		c.add(Constraint{Kind: NodeName, Text: "the name " + spec.NodeName, Field: "spec.nodeName", test: func(n *Node) State { return holds(n.Name == spec.NodeName) }})
	}
	for _, key := range slices.Sorted(maps.Keys(spec.NodeSelector)) {
		wanted := terms.In(key, spec.NodeSelector[key])
		c.add(Constraint{
			Kind: Selector, Text: describe(wanted), Field: fieldpath.Key("spec.nodeSelector", key), Requirement: wanted,
			test: func(n *Node) State {
				value, present := n.Labels[key]
				return holds(present && value == wanted.Values[0])
			},
		})
	}
	if required := RequiredTerms(c.Pod); len(required) > 0 {
		c.addAffinity(required)
	}
}

// addAffinity makes a constraint of each expression that all terms share, and one of the rest.
func (c *Check) addAffinity(required []corev1.NodeSelectorTerm) {
	rest := slices.DeleteFunc(slices.Clone(required), terms.Empty)
	if len(rest) == 0 {
		c.add(Constraint{
			Kind: Affinity, Text: "a match for an empty term", Field: requiredField, Alternatives: required,
			Fault: "its required node affinity has only empty terms", test: matcher(required),
		})
		return
	}
	for _, expression := range rest[0].MatchExpressions {
		same := func(e corev1.NodeSelectorRequirement) bool { return terms.Equal(e, expression) }
		if slices.ContainsFunc(rest, func(t corev1.NodeSelectorTerm) bool { return !slices.ContainsFunc(t.MatchExpressions, same) }) {
			continue
		}
		alone := []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{expression}}}
		c.add(Constraint{Kind: Affinity, Text: describe(expression), Field: requiredField, Requirement: expression, test: matcher(alone)})
		for i := range rest {
			rest[i].MatchExpressions = slices.DeleteFunc(slices.Clone(rest[i].MatchExpressions), same)
		}
	}
	if !slices.ContainsFunc(rest, terms.Empty) {
		c.add(Constraint{Kind: Affinity, Text: describeTerms(rest), Field: requiredField, Alternatives: rest, test: matcher(rest)})
	}
}

func matcher(alternatives []corev1.NodeSelectorTerm) func(*Node) State {
	selector := nodeaffinity.NewLazyErrorNodeSelector(&corev1.NodeSelector{NodeSelectorTerms: alternatives})
	return func(n *Node) State {
		matches, _ := selector.Match(n.Node) // A term that does not parse matches nothing.
		return holds(matches)
	}
}

func describe(e corev1.NodeSelectorRequirement) string {
	switch e.Operator {
	case corev1.NodeSelectorOpExists:
		return "the label " + e.Key
	case corev1.NodeSelectorOpDoesNotExist:
		return "no label " + e.Key
	}
	return terms.Describe(e)
}

func describeTerms(alternatives []corev1.NodeSelectorTerm) string {
	const shown = 3
	var parts []string
	for _, term := range alternatives[:min(len(alternatives), shown)] {
		text := terms.DescribeTerm(term)
		if len(alternatives) > 1 && len(term.MatchExpressions)+len(term.MatchFields) > 1 {
			text = "(" + text + ")"
		}
		parts = append(parts, text)
	}
	if len(alternatives) > shown {
		parts = append(parts, fmt.Sprintf("%d more", len(alternatives)-shown))
	}
	return strings.Join(parts, " OR ")
}

func (c *Check) repels(taint *corev1.Taint) bool {
	acts := taint.Effect == corev1.TaintEffectNoExecute || (taint.Effect == corev1.TaintEffectNoSchedule && c.Pod.Spec.NodeName == "")
	return acts && !scheduling.TolerationsTolerateTaint(klog.Background(), c.Pod.Spec.Tolerations, taint, false)
}

// addTaints makes a constraint of each key and effect that the pod does not tolerate on some node.
func (c *Check) addTaints() {
	cordon := corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}
	found := map[corev1.Taint]corev1.Taint{}
	for _, node := range c.nodes {
		if node.Spec.Unschedulable && c.repels(&cordon) {
			found[cordon] = cordon
		}
		for _, taint := range node.Spec.Taints {
			if sort := (corev1.Taint{Key: taint.Key, Effect: taint.Effect}); c.repels(&taint) {
				if earlier, seen := found[sort]; seen && earlier.Value != taint.Value {
					taint = sort
				}
				found[sort] = taint
			}
		}
	}
	for _, sort := range slices.SortedFunc(maps.Keys(found), func(a, b corev1.Taint) int { return cmp.Compare(a.ToString(), b.ToString()) }) {
		taint := found[sort]
		constraint := Constraint{Kind: Taint, Text: "no taint " + taint.ToString(), Field: "spec.tolerations", Taint: taint}
		cordons := sort == cordon
		if cordons {
			constraint.Kind, constraint.Text = Cordon, "no cordon"
		}
		constraint.test = func(n *Node) State {
			return holds(!slices.ContainsFunc(n.Spec.Taints, func(t corev1.Taint) bool { return t.MatchTaint(&sort) && c.repels(&t) }) &&
				(!cordons || !n.Spec.Unschedulable || !c.repels(&cordon)))
		}
		c.add(constraint)
	}
}

// Free returns how much of a resource is left on a node.
func (c *Check) Free(node *Node, name corev1.ResourceName) int64 {
	free := node.Allocatable.Of(name) - node.held.Of(name)
	if c.Gone != nil {
		for _, resident := range node.Residents {
			if c.Gone(resident) {
				free += resident.Requests.Of(name)
			}
		}
	}
	return free
}

func (c *Check) addResources() {
	needs := append(AmountsOf(Requests(c.Pod)), Amount{corev1.ResourcePods, 1})
	devices := slices.DeleteFunc(slices.Clone(needs), func(a Amount) bool { return !IsExtended(a.Resource) })
	for _, need := range append(devices, slices.DeleteFunc(needs, func(a Amount) bool { return IsExtended(a.Resource) })...) {
		c.add(Constraint{
			Kind: Resource, Text: need.Quantity() + " free " + need.Noun(), Field: c.requestField(need.Resource), Need: need,
			test: func(n *Node) State {
				if n.Allocatable.Of(need.Resource) < need.Value {
					return Fails
				}
				return vacant(n.Allocatable.Of(need.Resource)-n.held.Of(need.Resource) >= need.Value || c.Free(n, need.Resource) >= need.Value)
			},
			blockers: func(n *Node) []*Resident {
				return c.counted(n.Residents, func(r *Resident) bool { return r.Requests.Of(need.Resource) > 0 })
			},
		})
	}
}

func (c *Check) requestField(name corev1.ResourceName) string {
	for i := range c.Pod.Spec.Containers {
		if _, asks := c.Pod.Spec.Containers[i].Resources.Requests[name]; asks {
			return fieldpath.Index("spec.containers", i) + ".resources"
		}
	}
	return "spec"
}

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
		if policy := pod.Spec.InitContainers[i].RestartPolicy; policy != nil && *policy == corev1.ContainerRestartPolicyAlways {
			take(&pod.Spec.InitContainers[i])
		}
	}
	return ports
}

const anyAddress = "0.0.0.0"

func (c *Check) addPorts() {
	for _, port := range hostPorts(c.Pod) {
		clashes := func(other corev1.ContainerPort) bool {
			return other.HostPort == port.HostPort && other.Protocol == port.Protocol &&
				(other.HostIP == port.HostIP || other.HostIP == anyAddress || port.HostIP == anyAddress)
		}
		blockers := func(n *Node) []*Resident {
			return c.counted(n.Residents, func(r *Resident) bool { return slices.ContainsFunc(r.ports, clashes) })
		}
		c.add(Constraint{
			Kind: Port, Text: fmt.Sprintf("a free host port %d/%s", port.HostPort, port.Protocol), Field: "spec.containers",
			blockers: blockers, test: func(n *Node) State { return vacant(len(blockers(n)) == 0) },
		})
	}
}
