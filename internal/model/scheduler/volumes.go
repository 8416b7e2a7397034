package scheduler

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/component-helpers/storage/ephemeral"
	volumehelper "k8s.io/component-helpers/storage/volume"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
)

var datasetKind = schema.GroupKind{Group: "data.fluid.io", Kind: "Dataset"}

// volumeList is all PersistentVolumes, read when a claim first waits for one.
type volumeList struct {
	read, complete bool
	available      []*corev1.PersistentVolume
}

// mount is a claim that a pod uses.
type mount struct {
	*corev1.PersistentVolumeClaim
	ref   cluster.Ref
	field string
	// presumed is set for a claim that is yet to be made, and is taken to bind.
	presumed bool
	class    *storagev1.StorageClass
}

func (c *Check) addVolumes() {
	var waiting []mount
	seen := map[cluster.Ref]bool{}
	for i := range c.Pod.Spec.Volumes {
		m, found := c.mountOf(i)
		if !found || seen[m.ref] {
			continue
		}
		seen[m.ref] = true
		c.addSingleUser(m)
		switch {
		case m.Status.Phase == corev1.ClaimLost:
			c.fault(m, "has lost its volume")
		case m.DeletionTimestamp != nil:
			c.fault(m, "is being deleted")
		case m.Spec.VolumeName != "" && (m.presumed || metav1.HasAnnotation(m.ObjectMeta, volumehelper.AnnBindCompleted)):
			c.addBound(m)
		case c.waits(&m):
			waiting = append(waiting, m)
		}
	}
	if len(waiting) > 0 {
		c.addWaiting(waiting)
	}
}

func (c *Check) fault(m mount, what string) {
	c.add(Constraint{
		Kind: Volume, Text: "a usable claim " + m.ref.Name, Field: m.field, Object: m.ref, Fault: "claim " + m.ref.Name + " " + what,
		test: func(*Node) State { return Fails },
	})
}

func (c *Check) mountOf(i int) (mount, bool) {
	view, volume := c.fleet.view, &c.Pod.Spec.Volumes[i]
	m := mount{ref: cluster.Ref{Kind: kinds.VolumeClaim, Namespace: c.Pod.Namespace}, field: fieldpath.Index("spec.volumes", i)}
	switch {
	case volume.PersistentVolumeClaim != nil:
		m.ref.Name = volume.PersistentVolumeClaim.ClaimName
	case volume.Ephemeral == nil || volume.Ephemeral.VolumeClaimTemplate == nil:
		return m, false
	default:
		m.ref.Name = ephemeral.VolumeClaimName(c.Pod, volume)
	}
	var presence cluster.Presence
	m.PersistentVolumeClaim, presence = cluster.GetAs[corev1.PersistentVolumeClaim](view, m.ref)
	switch {
	case presence == cluster.Found:
		m.presumed = view.IsInput(m.ref)
	case volume.Ephemeral != nil && !c.Stored:
		m.PersistentVolumeClaim, m.presumed = &corev1.PersistentVolumeClaim{Spec: volume.Ephemeral.VolumeClaimTemplate.Spec}, true
	case view.IsInput(cluster.Ref{Kind: datasetKind, Namespace: m.ref.Namespace, Name: m.ref.Name}):
	case presence == cluster.Absent:
		c.fault(m, view.Missing(m.ref))
	default:
		c.notInView(m.ref)
	}
	return m, m.PersistentVolumeClaim != nil
}

func (c *Check) addSingleUser(m mount) {
	if !slices.Contains(m.Spec.AccessModes, corev1.ReadWriteOncePod) {
		return
	}
	users := c.counted(c.fleet.loaded().claimUsers[[2]string{m.ref.Namespace, m.ref.Name}], anyResident)
	constraint := Constraint{
		Kind: Volume, Text: "the sole use of claim " + m.ref.Name, Field: m.field, Object: m.ref,
		test: func(*Node) State { return vacant(len(users) == 0) }, blockers: func(*Node) []*Resident { return users },
	}
	if len(users) > 0 {
		constraint.Fault = "claim " + m.ref.Name + " is ReadWriteOncePod, and pod " + users[0].Name + " uses it"
	}
	c.add(constraint)
}

// zoneKeys pairs each topology label of a volume with the newer one that a node may answer it with.
var zoneKeys = [][2]string{
	{corev1.LabelTopologyZone, corev1.LabelTopologyZone},
	{corev1.LabelTopologyRegion, corev1.LabelTopologyRegion},
	{corev1.LabelFailureDomainBetaZone, corev1.LabelTopologyZone},
	{corev1.LabelFailureDomainBetaRegion, corev1.LabelTopologyRegion},
}

func (c *Check) addBound(m mount) {
	ref := cluster.Ref{Kind: kinds.Volume, Name: m.Spec.VolumeName}
	volume, presence := cluster.GetAs[corev1.PersistentVolume](c.fleet.view, ref)
	switch presence {
	case cluster.Absent:
		c.fault(m, "names the volume "+ref.Name+", which "+c.fleet.view.Missing(ref))
		return
	case cluster.Unknown:
		c.notInView(ref)
		return
	}
	if affinity := volume.Spec.NodeAffinity; affinity != nil && affinity.Required != nil {
		matches := matcher(affinity.Required.NodeSelectorTerms)
		c.add(Constraint{
			Kind: Volume, Text: describeTerms(affinity.Required.NodeSelectorTerms), Field: m.field, Object: ref,
			// The scheduler shows a volume only the node's labels, not its name.
			test: func(n *Node) State {
				return matches(&Node{Node: &corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: n.Labels}}})
			},
		})
	}
	for _, keys := range zoneKeys {
		if listed := volume.Labels[keys[0]]; listed != "" {
			values := strings.Split(listed, "__")
			c.add(Constraint{Kind: Volume, Text: keys[0] + "=" + phrase.Or(values), Field: m.field, Object: ref, test: func(n *Node) State {
				zoned := slices.ContainsFunc(zoneKeys, func(k [2]string) bool { return metav1.HasLabel(n.ObjectMeta, k[0]) })
				return holds(!zoned || slices.Contains(values, cmp.Or(n.Labels[keys[0]], n.Labels[keys[1]])))
			}})
		}
	}
}

// waits reports whether an unbound claim waits for its pod, and otherwise records what stands in the way.
func (c *Check) waits(m *mount) bool {
	ref := cluster.Ref{Kind: kinds.StorageClass, Name: volumehelper.GetPersistentVolumeClaimClass(m.PersistentVolumeClaim)}
	if m.presumed && ref.Name == "" && m.Spec.StorageClassName == nil {
		ref.Name = c.defaultClass()
		m.PersistentVolumeClaim = m.DeepCopy()
		m.Spec.StorageClassName = &ref.Name
	}
	var presence cluster.Presence
	m.class, presence = cluster.GetAs[storagev1.StorageClass](c.fleet.view, ref)
	switch {
	case m.Spec.VolumeName != "":
		c.fault(*m, "is not bound yet")
	case presence == cluster.Unknown:
		c.notInView(ref)
	case m.class != nil && m.class.VolumeBindingMode != nil && *m.class.VolumeBindingMode == storagev1.VolumeBindingWaitForFirstConsumer:
		return true
	case m.presumed:
	case m.class == nil && ref.Name != "":
		c.fault(*m, "is not bound, and its StorageClass "+ref.Name+" "+c.fleet.view.Missing(ref))
	default:
		c.fault(*m, "is not bound")
	}
	return false
}

func (c *Check) defaultClass() (name string) {
	classes := cluster.AllAs[storagev1.StorageClass](c.fleet.view, cluster.Query{Kind: kinds.StorageClass})
	slices.SortStableFunc(classes, func(a, b *storagev1.StorageClass) int { return b.CreationTimestamp.Compare(a.CreationTimestamp.Time) })
	for _, class := range classes {
		if class.Annotations["storageclass.kubernetes.io/is-default-class"] == "true" {
			return class.Name
		}
	}
	return ""
}

func (f *Fleet) availableVolumes() *volumeList {
	if list := f.volumes; !list.read {
		list.read = true
		list.available, list.complete = cluster.ListAs[corev1.PersistentVolume](f.view, cluster.Query{Kind: kinds.Volume})
		for i, volume := range list.available {
			if volume.Status.Phase == "" && f.view.IsInput(cluster.Ref{Kind: kinds.Volume, Name: volume.Name}) {
				list.available[i] = volume.DeepCopy()
				list.available[i].Status.Phase = corev1.VolumeAvailable
			}
		}
	}
	return f.volumes
}

// addWaiting makes one constraint of all the claims that wait, since each needs a volume of its own.
func (c *Check) addWaiting(waiting []mount) {
	volumes := c.fleet.availableVolumes()
	if !volumes.complete {
		c.notInView(cluster.Ref{Kind: kinds.Volume})
		return
	}
	var names []string
	candidates := map[cluster.Ref][]*corev1.PersistentVolume{}
	for _, m := range waiting {
		names = append(names, m.ref.Name)
		candidates[m.ref] = slices.DeleteFunc(slices.Clone(volumes.available), func(v *corev1.PersistentVolume) bool {
			return volumehelper.GetPersistentVolumeClass(v) != m.class.Name || (v.Spec.ClaimRef != nil && v.Spec.ClaimRef.Name != m.Name)
		})
	}
	constraint := Constraint{Kind: Volume, Text: "a volume for claim " + phrase.And(names), Field: waiting[0].field, Object: cluster.Ref{Kind: kinds.StorageClass, Name: waiting[0].class.Name}}
	slices.SortStableFunc(waiting, func(a, b mount) int {
		return a.Spec.Resources.Requests.Storage().Cmp(*b.Spec.Resources.Requests.Storage())
	})
	constraint.test = func(n *Node) State {
		taken := map[string]*corev1.PersistentVolume{}
		for _, m := range waiting {
			if selected, pinned := m.Annotations[volumehelper.AnnSelectedNode]; pinned && selected != n.Name {
				return Fails
			} else if !pinned {
				if volume, _ := volumehelper.FindMatchingVolume(m.PersistentVolumeClaim, candidates[m.ref], n.Node, taken, true, true); volume != nil {
					taken[volume.Name] = volume
					continue
				}
			}
			if !provisions(m.class, n) {
				return Fails
			}
		}
		return Passes
	}
	c.add(constraint)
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
