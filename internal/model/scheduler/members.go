package scheduler

import (
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/terms"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
)

// members finds the class of each pod of a group.
type members struct {
	work  *work
	group *Group
	// differ says that some constraint can tell the pods apart.
	differ bool
	// existing are the volume claims of the namespace. A pod whose claim is yet to be made is like any other such.
	existing sets.Set[string]
	classes  map[string]*class
}

func (w *work) membersOf(group *Group) *members {
	m := &members{work: w, group: group, existing: sets.New[string](), classes: map[string]*class{}}
	if group.Member == nil {
		return m
	}
	if len(group.Pod.NewClaims) > 0 {
		for _, claim := range w.view.All(cluster.Query{Kind: kinds.VolumeClaim, Namespace: group.Pod.Namespace}) {
			m.existing.Insert(claim.GetName())
		}
	}
	first := m.key(group.Member(0, 0))
	m.differ = len(m.existing) > 0 || m.key(group.Member(0, 1)) != first || m.key(group.Member(1, 0)) != first
	return m
}

// key is equal for members that no constraint can tell apart.
func (m *members) key(member Member) string {
	claims := maps.Clone(member.Claims)
	maps.DeleteFunc(claims, func(_, name string) bool { return !m.existing.Has(name) })
	return encode([]any{m.work.selectedOf(member.Labels), member.NodeSelector, claims})
}

func (m *members) classOf(replica, index int64) *class {
	var member Member
	key := ""
	if m.differ {
		member = m.group.Member(replica, index)
		key = m.key(member)
	}
	if m.classes[key] == nil {
		m.classes[key] = m.work.classOf(m.podOf(member), 0)
	}
	return m.classes[key]
}

// podOf turns the group's first pod into another member.
func (m *members) podOf(member Member) *Pod {
	first := m.group.Pod
	if !m.differ {
		return first
	}
	pod := first.as(first.DeepCopy())
	pod.Labels = labels.Merge(pod.Labels, member.Labels)
	if len(member.NodeSelector) > 0 {
		pod.Spec.NodeSelector = labels.Merge(pod.Spec.NodeSelector, member.NodeSelector)
	}
	for _, volume := range pod.Spec.Volumes {
		if name := member.Claims[volume.Name]; name != "" && volume.PersistentVolumeClaim != nil {
			volume.PersistentVolumeClaim.ClaimName = name
		}
	}
	for _, term := range slices.Concat(terms.PodAffinity(pod.Pod), terms.PodAntiAffinity(pod.Pod)) {
		followLabels(term.LabelSelector, slices.Concat(term.MatchLabelKeys, term.MismatchLabelKeys, []string{m.group.ExclusiveLabel}), first.Labels, pod.Labels)
	}
	for _, spread := range pod.Spec.TopologySpreadConstraints {
		followLabels(spread.LabelSelector, spread.MatchLabelKeys, first.Labels, pod.Labels)
	}
	return pod
}

// followLabels rewrites the expressions that were made from the first pod's own labels.
func followLabels(selector *metav1.LabelSelector, keys []string, first, own map[string]string) {
	if selector == nil {
		return
	}
	for i, expression := range selector.MatchExpressions {
		if slices.Contains(keys, expression.Key) && slices.Equal(expression.Values, []string{first[expression.Key]}) {
			selector.MatchExpressions[i].Values = []string{own[expression.Key]}
		}
	}
}
