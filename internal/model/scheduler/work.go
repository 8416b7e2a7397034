package scheduler

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/terms"
)

const (
	// mostDistinct is the number of pods of one group that are told apart. The rest count as copies of the last.
	mostDistinct = 20000
	// fewClasses is the number up to which each class is looked at by itself.
	fewClasses = 64
)

// work is groups of pods, taken apart into what can be placed alike.
type work struct {
	*State
	groups          []Group
	batches         []*batch
	classes         []*class
	families        []*family
	wanted, running int64
	runningInGang   map[gang]int64

	// selected are the keys of the pod labels by which some term selects.
	selected    sets.Set[string]
	classByKey  map[classKey]*class
	familyByKey map[familyKey]*family
	rooms       map[string]map[string]int64
}

// batch is alike pods of one replica of one group.
type batch struct {
	group int
	class *class
	count int64
	gang  gang
	// essential is set for pods within their gang's minimum, and barred for pods that are not created.
	essential, barred bool
}

type gang struct {
	name    string
	replica int64
}

// class is the pods that no constraint can tell apart.
type class struct {
	pod    *Pod
	key    classKey
	family *family
	// check is made in advance for the first few classes, and in each trial for the others.
	check *Check
}

type classKey struct {
	signature
	labels string
}

// family is the classes that differ only in what a controller gives each pod.
type family struct {
	classes []*class
	// common has those constraints of all its classes that a later pod can only make harder to pass.
	common *Evaluation
	// pinned is set if each pod is made for one node.
	pinned []*Node
}

type familyKey struct {
	core string
	// shape is the number of terms of each sort, so that the pods of different templates seldom share a family.
	shape  [3]int
	pinned int
}

func (s *State) newWork(groups []Group) *work {
	s.AllPods()
	w := &work{
		State: s, groups: groups, runningInGang: map[gang]int64{}, selected: s.selectedKeys(groups),
		classByKey: map[classKey]*class{}, familyByKey: map[familyKey]*family{}, rooms: map[string]map[string]int64{},
	}
	for i, group := range groups {
		if group.EveryNode {
			w.addDaemons(i)
		} else {
			w.addGroup(i)
		}
	}
	for _, each := range w.classes[:min(len(w.classes), fewClasses)] {
		each.check = s.Evaluate(each.pod).Check
	}
	for _, each := range w.families {
		each.common = s.Evaluate(each.commonPod())
	}
	w.follow()
	return w
}

func (w *work) follow() {
	for _, each := range w.classes[:min(len(w.classes), fewClasses)] {
		each.check.Follow()
	}
	for _, each := range w.families {
		each.common.Follow()
	}
}

func (s *State) selectedKeys(groups []Group) sets.Set[string] {
	keys := sets.New[string]()
	add := func(selector labels.Selector) {
		requirements, _ := selector.Requirements()
		for _, requirement := range requirements {
			keys.Insert(requirement.Key())
		}
	}
	for _, others := range s.residents.repellers {
		add(others.term.Selector)
	}
	for _, group := range groups {
		for _, selector := range selectorsOf(group.Pod.Pod) {
			add(selectorOf(selector))
		}
	}
	return keys
}

// Selected reports whether a DaemonSet makes a pod for the nodes all the same: they pass its labels and taints.
func (r *Rejection) Selected() bool {
	return !slices.ContainsFunc(r.Failures, func(f Failure) bool { return Steers(f.Constraint) || Is[*Taint](f.Constraint) })
}

// Selected returns the nodes for which a DaemonSet makes a pod, full or not.
func (e *Evaluation) Selected() []*Node {
	return NodesOf(append(e.Where((*Rejection).Selected), &Rejection{Nodes: e.Fitting}))
}

func (w *work) addDaemons(i int) {
	group := w.groups[i]
	nodes := w.Evaluate(group.Pod).Selected()
	each := w.classOf(group.Pod, i+1)
	each.family.pinned = nodes
	wanted := int64(len(nodes))
	barred := min(max(wanted-(group.Count-group.Barred), 0), wanted)
	w.wanted += wanted
	w.batches = append(w.batches, &batch{group: i, class: each, count: wanted - barred}, &batch{group: i, class: each, count: barred, barred: true})
}

func (w *work) addGroup(i int) {
	group := &w.groups[i]
	w.wanted += group.Count
	w.running += group.Running
	each := max(group.Count/max(group.Replicas, 1), 1)
	members := w.membersOf(group)
	created := group.Count - group.Barred
	for next, steps := int64(0), 0; next < group.Count; steps++ {
		replica, index := next/each, next%each
		made := &batch{group: i, gang: gang{group.Gang, replica}, essential: index < group.Minimum, barred: next >= created}
		// A batch ends where anything about its pods changes.
		end := next + each - index
		switch {
		case steps >= mostDistinct || (!members.differ && group.Minimum == 0):
			end, made.essential = group.Count, false
		case members.differ:
			end = next + 1
		case made.essential:
			end = next + group.Minimum - index
		}
		for _, edge := range []int64{group.Running, created} {
			if next < edge {
				end = min(end, edge)
			}
		}
		made.count = end - next
		if next >= group.Running {
			made.class = members.classOf(replica, index)
			w.addBatch(made)
		} else if made.essential {
			w.runningInGang[made.gang] += made.count
		}
		next = end
	}
}

// addBatch joins a batch to the one before it if they are alike.
func (w *work) addBatch(made *batch) {
	if len(w.batches) > 0 {
		last := w.batches[len(w.batches)-1]
		joined := *made
		joined.count = last.count
		if joined == *last {
			last.count += made.count
			return
		}
	}
	w.batches = append(w.batches, made)
}

// classOf keeps the pods of a DaemonSet apart from all others by pinned, which is zero for those.
func (w *work) classOf(pod *Pod, pinned int) *class {
	key := classKey{w.signature(pod), encode([]any{pinned, w.selectedOf(pod.Labels)})}
	if w.classByKey[key] != nil {
		return w.classByKey[key]
	}
	kin := familyKey{key.core, [3]int{len(terms.PodAffinity(pod.Pod)), len(terms.PodAntiAffinity(pod.Pod)), len(hardSpreads(pod.Pod))}, pinned}
	if w.familyByKey[kin] == nil {
		w.familyByKey[kin] = &family{}
		w.families = append(w.families, w.familyByKey[kin])
	}
	made := &class{pod: pod, key: key, family: w.familyByKey[kin]}
	made.family.classes = append(made.family.classes, made)
	w.classes, w.classByKey[key] = append(w.classes, made), made
	return made
}

func (w *work) selectedOf(all map[string]string) map[string]string {
	some := map[string]string{}
	for key, value := range all {
		if w.selected.Has(key) {
			some[key] = value
		}
	}
	return some
}

// differs reports whether a family's classes differ in one part of their key.
func (f *family) differs(part func(classKey) string) bool {
	return slices.ContainsFunc(f.classes, func(each *class) bool { return part(each.key) != part(f.classes[0].key) })
}

func (f *family) commonPod() *Pod {
	pod := f.classes[0].pod.without(func(_ string, loosens bool) bool { return loosens })
	if f.differs(func(key classKey) string { return key.peers + key.labels }) {
		pod = pod.without(func(string, bool) bool { return true })
		pod.anonymous = true
	}
	if f.differs(func(key classKey) string { return key.selector }) {
		pod.Spec.NodeSelector = nil
	}
	if f.differs(func(key classKey) string { return key.volumes }) {
		pod.Spec.Volumes = nil
	}
	return pod
}

// without returns a copy of a pod that lacks some of its terms about other pods. A term
// loosens if a node that fails it can come to pass it as more pods are placed.
func (p *Pod) without(drop func(topologyKey string, loosens bool) bool) *Pod {
	made := p.as(new(*p.Pod))
	made.Spec.TopologySpreadConstraints = slices.DeleteFunc(slices.Clone(p.Spec.TopologySpreadConstraints), func(s corev1.TopologySpreadConstraint) bool {
		return !isSoft(s) && drop(s.TopologyKey, true)
	})
	if p.Spec.Affinity == nil {
		return made
	}
	kept := func(all []corev1.PodAffinityTerm, loosens bool) []corev1.PodAffinityTerm {
		return slices.DeleteFunc(slices.Clone(all), func(term corev1.PodAffinityTerm) bool { return drop(term.TopologyKey, loosens) })
	}
	made.Spec.Affinity = &corev1.Affinity{
		NodeAffinity:    p.Spec.Affinity.NodeAffinity,
		PodAffinity:     &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: kept(terms.PodAffinity(p.Pod), true)},
		PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: kept(terms.PodAntiAffinity(p.Pod), false)},
	}
	return made
}
