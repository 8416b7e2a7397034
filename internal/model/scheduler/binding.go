package scheduler

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	volumehelper "k8s.io/component-helpers/storage/volume"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
)

// volumes is what placed pods have taken of the PersistentVolumes.
type volumes struct {
	taken map[string]*corev1.PersistentVolume
	// bound says which nodes reach a shared claim, once the first pod has bound it.
	bound map[cluster.Ref]func(*Node) bool
}

// shelf holds the volumes of one class by a node label that they require, so that a node need not try them all.
type shelf struct {
	byLabel map[string]map[string][]*corev1.PersistentVolume
	others  []*corev1.PersistentVolume
}

type shelves struct {
	byClass  map[string]*shelf
	complete bool
}

type shelvesKey struct{}

func (s *State) shelves() shelves {
	return cluster.Memo(s.view, shelvesKey{}, func() shelves {
		all, complete := cluster.ListAs[corev1.PersistentVolume](s.view, cluster.Query{Kind: kinds.Volume})
		byClass := map[string]*shelf{}
		for _, volume := range all {
			if volume.Status.Phase == "" && s.view.IsInput(cluster.Ref{Kind: kinds.Volume, Name: volume.Name}) {
				volume = volume.DeepCopy()
				volume.Status.Phase = corev1.VolumeAvailable
			}
			class := volumehelper.GetPersistentVolumeClass(volume)
			if byClass[class] == nil {
				byClass[class] = &shelf{byLabel: map[string]map[string][]*corev1.PersistentVolume{}}
			}
			byClass[class].add(volume)
		}
		return shelves{byClass, complete}
	})
}

// hasStaticVolumes reports whether there are, or may be, volumes of a class. They bind without a StorageClass.
func (c *Check) hasStaticVolumes(class string) bool {
	all := c.state.shelves()
	return all.byClass[class] != nil || !all.complete
}

func (s *shelf) add(volume *corev1.PersistentVolume) {
	required := requiredOf(volume)
	if len(required) != 1 || len(required[0].MatchExpressions) == 0 || required[0].MatchExpressions[0].Operator != corev1.NodeSelectorOpIn {
		s.others = append(s.others, volume)
		return
	}
	first := required[0].MatchExpressions[0]
	if s.byLabel[first.Key] == nil {
		s.byLabel[first.Key] = map[string][]*corev1.PersistentVolume{}
	}
	for _, value := range first.Values {
		s.byLabel[first.Key][value] = append(s.byLabel[first.Key][value], volume)
	}
}

func requiredOf(volume *corev1.PersistentVolume) []corev1.NodeSelectorTerm {
	if volume.Spec.NodeAffinity == nil || volume.Spec.NodeAffinity.Required == nil {
		return nil
	}
	return volume.Spec.NodeAffinity.Required.NodeSelectorTerms
}

// near returns the volumes that may be in a node's reach.
func (s *shelf) near(node *Node) []*corev1.PersistentVolume {
	if s == nil {
		return nil
	}
	near := slices.Clip(s.others)
	for _, key := range slices.Sorted(maps.Keys(s.byLabel)) {
		near = append(near, s.byLabel[key][node.Labels[key]]...)
	}
	return near
}

// NewVolumes is all the claims of a pod that wait for it, since each needs a volume of its own.
type NewVolumes struct {
	at
	// Claims are their names, and Class is that of the first.
	Claims []string
	Class  cluster.Ref

	state   *State
	shelves map[string]*shelf
	waiting []mount
}

func (c *Check) addWaiting(waiting []mount) {
	all := c.state.shelves()
	if !all.complete {
		c.notInView(cluster.Ref{Kind: kinds.Volume})
		return
	}
	constraint := &NewVolumes{
		at: waiting[0].at, Class: cluster.Ref{Kind: kinds.StorageClass, Name: waiting[0].class.Name},
		state: c.state, shelves: all.byClass, waiting: waiting,
	}
	for _, m := range waiting {
		constraint.Claims = append(constraint.Claims, m.ref.Name)
		c.binds = c.binds || !m.own
	}
	slices.SortStableFunc(waiting, func(a, b mount) int {
		return a.Spec.Resources.Requests.Storage().Cmp(*b.Spec.Resources.Requests.Storage())
	})
	c.add(constraint)
}

func (c *NewVolumes) test(node *Node) Standing {
	_, found := c.choose(node)
	return holds(found)
}

// choose returns the volume that each claim gets on a node, which is nil for one that is provisioned or bound already.
func (c *NewVolumes) choose(node *Node) (chosen []*corev1.PersistentVolume, found bool) {
	for _, m := range c.waiting {
		var volume *corev1.PersistentVolume
		selected, pinned := m.Annotations[volumehelper.AnnSelectedNode]
		switch reaches := c.state.volumes.bound[m.ref]; {
		case reaches != nil && !m.own:
			found = reaches(node)
		case pinned:
			found = selected == node.Name && provisions(m.class, node)
		default:
			free := slices.DeleteFunc(slices.Clone(c.shelves[m.class.Name].near(node)), func(v *corev1.PersistentVolume) bool { return slices.Contains(chosen, v) })
			volume, _ = volumehelper.FindMatchingVolume(m.PersistentVolumeClaim, free, node.Node, c.state.volumes.taken, true, true)
			found = volume != nil || provisions(m.class, node)
		}
		if !found {
			return nil, false
		}
		chosen = append(chosen, volume)
	}
	return chosen, true
}

func (c *NewVolumes) take(node *Node) {
	chosen, _ := c.choose(node)
	for i, volume := range chosen {
		m := c.waiting[i]
		if volume != nil {
			setEntry(c.state, &c.state.volumes.taken, volume.Name, volume)
		}
		if !m.own && c.state.volumes.bound[m.ref] == nil {
			setEntry(c.state, &c.state.volumes.bound, m.ref, reachOf(volume, m.class, node))
		}
	}
}

// reachOf takes a provisioned volume to reach the nodes that agree with the first on its class's topology.
func reachOf(volume *corev1.PersistentVolume, class *storagev1.StorageClass, first *Node) func(*Node) bool {
	if volume != nil && requiredOf(volume) != nil {
		return volumeMatcher(requiredOf(volume))
	}
	return func(node *Node) bool {
		differs := func(e corev1.TopologySelectorLabelRequirement) bool { return node.Labels[e.Key] != first.Labels[e.Key] }
		return volume != nil || !slices.ContainsFunc(class.AllowedTopologies, func(term corev1.TopologySelectorTerm) bool {
			return slices.ContainsFunc(term.MatchLabelExpressions, differs)
		})
	}
}

func provisions(class *storagev1.StorageClass, node *Node) bool {
	if class.Provisioner == "" || class.Provisioner == volumehelper.NotSupportedProvisioner {
		return false
	}
	return len(class.AllowedTopologies) == 0 || slices.ContainsFunc(class.AllowedTopologies, func(term corev1.TopologySelectorTerm) bool {
		return len(term.MatchLabelExpressions) > 0 && !slices.ContainsFunc(term.MatchLabelExpressions, func(e corev1.TopologySelectorLabelRequirement) bool {
			value, present := node.Labels[e.Key]
			return !present || !slices.Contains(e.Values, value)
		})
	})
}
