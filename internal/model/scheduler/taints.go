package scheduler

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	scheduling "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/klog/v2"
)

var cordon = corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}

// Taint is a key and an effect that the pod does not tolerate on some node. It has a value if all those nodes agree on it.
type Taint struct {
	at
	corev1.Taint
	check *Check
}

// IsCordon reports whether the taint is that of a cordoned node.
func (c *Taint) IsCordon() bool { return c.MatchTaint(&cordon) }

func (c *Taint) test(node *Node) Standing {
	return holds(!slices.ContainsFunc(taintsOf(node.Node), func(t corev1.Taint) bool { return c.MatchTaint(&t) && c.check.repels(&t) }))
}

// taintsOf counts a cordon as its taint, whether or not the node has that yet.
func taintsOf(node *corev1.Node) []corev1.Taint {
	if node.Spec.Unschedulable {
		return append(slices.Clip(node.Spec.Taints), cordon)
	}
	return node.Spec.Taints
}

func (c *Check) repels(taint *corev1.Taint) bool {
	acts := taint.Effect == corev1.TaintEffectNoExecute || (taint.Effect == corev1.TaintEffectNoSchedule && c.Pod.Spec.NodeName == "")
	return acts && !scheduling.TolerationsTolerateTaint(klog.Background(), c.Pod.Spec.Tolerations, taint, false)
}

func filterTaints(c *Check) {
	var found []*Taint
	for _, taint := range c.state.taints {
		if !c.repels(&taint) {
			continue
		}
		i := slices.IndexFunc(found, func(other *Taint) bool { return other.MatchTaint(&taint) })
		if i < 0 {
			found = append(found, &Taint{at: "spec.tolerations", Taint: taint, check: c})
		} else {
			found[i].Value = ""
		}
	}
	slices.SortFunc(found, func(a, b *Taint) int { return cmp.Or(cmp.Compare(a.Key, b.Key), cmp.Compare(a.Effect, b.Effect)) })
	for _, taint := range found {
		c.add(taint)
	}
}
