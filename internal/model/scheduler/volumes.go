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
	"k8s.io/utils/ptr"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
)

var datasetKind = schema.GroupKind{Group: "data.fluid.io", Kind: "Dataset"}

// Reach is the nodes from which a volume, or the devices of an allocated claim, can be used.
type Reach struct {
	at
	Object       cluster.Ref
	Alternatives []corev1.NodeSelectorTerm
	matches      func(*Node) bool
}

func (c *Reach) test(node *Node) Standing { return holds(c.matches(node)) }

// SoleUser is a claim that is ReadWriteOncePod.
type SoleUser struct {
	at
	Claim cluster.Ref
	users *[]*Resident
}

func (c *SoleUser) test(*Node) Standing {
	return vacant(!slices.ContainsFunc(*c.users, func(r *Resident) bool { return r.present }))
}

func (c *SoleUser) blockers(*Node) []*Resident { return present(*c.users) }

// mount is a claim that a pod uses.
type mount struct {
	*corev1.PersistentVolumeClaim
	at
	ref cluster.Ref
	// presumed is set for a claim that is yet to be made, and is taken to bind. Own is set if each copy of the pod gets one.
	presumed, own bool
	class         *storagev1.StorageClass
}

func filterVolumes(c *Check) {
	var waiting []mount
	seen := map[cluster.Ref]bool{}
	for i := range c.Pod.Spec.Volumes {
		m, found := c.mountOf(i)
		if !found || seen[m.ref] {
			continue
		}
		seen[m.ref] = true
		if !m.own && slices.Contains(m.Spec.AccessModes, corev1.ReadWriteOncePod) {
			c.add(&SoleUser{m.at, m.ref, c.state.residents.usersOf(m.ref.Namespace, m.ref.Name)})
		}
		switch {
		case m.Status.Phase == corev1.ClaimLost:
			c.unusable(m, Lost, cluster.Ref{})
		case m.DeletionTimestamp != nil:
			c.unusable(m, Deleting, cluster.Ref{})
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

func (c *Check) unusable(m mount, problem Problem, related cluster.Ref) {
	c.add(&Unusable{at: m.at, Problem: problem, Object: m.ref, Related: related})
}

func (c *Check) mountOf(i int) (mount, bool) {
	view, volume := c.state.view, &c.Pod.Spec.Volumes[i]
	m := mount{ref: cluster.Ref{Kind: kinds.VolumeClaim, Namespace: c.Pod.Namespace}, at: at(fieldpath.Index("spec.volumes", i))}
	made := c.Pod.NewClaims[volume.Name]
	switch {
	case volume.PersistentVolumeClaim != nil:
		m.ref.Name = volume.PersistentVolumeClaim.ClaimName
	case volume.Ephemeral == nil || volume.Ephemeral.VolumeClaimTemplate == nil:
		return m, false
	default:
		m.ref.Name = ephemeral.VolumeClaimName(c.Pod.Pod, volume)
		if !c.Pod.Stored {
			made = &corev1.PersistentVolumeClaim{Spec: volume.Ephemeral.VolumeClaimTemplate.Spec}
		}
	}
	var presence cluster.Presence
	m.PersistentVolumeClaim, presence = cluster.GetAs[corev1.PersistentVolumeClaim](view, m.ref)
	switch {
	case presence == cluster.Found:
		m.presumed = view.IsInput(m.ref)
	case made != nil:
		m.PersistentVolumeClaim, m.presumed, m.own = made, true, volume.Ephemeral != nil || !c.Pod.SharedClaims
	case view.IsInput(cluster.Ref{Kind: datasetKind, Namespace: m.ref.Namespace, Name: m.ref.Name}):
	case presence == cluster.Absent:
		c.unusable(m, Missing, cluster.Ref{})
	default:
		c.notInView(m.ref)
	}
	return m, m.PersistentVolumeClaim != nil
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
	volume, presence := cluster.GetAs[corev1.PersistentVolume](c.state.view, ref)
	switch presence {
	case cluster.Absent:
		c.unusable(m, RelatedMissing, ref)
		return
	case cluster.Unknown:
		c.notInView(ref)
		return
	}
	if affinity := volume.Spec.NodeAffinity; affinity != nil && affinity.Required != nil {
		c.add(&Reach{m.at, ref, affinity.Required.NodeSelectorTerms, volumeMatcher(affinity.Required.NodeSelectorTerms)})
	}
	for _, keys := range zoneKeys {
		if volume.Labels[keys[0]] == "" {
			continue
		}
		values := strings.Split(volume.Labels[keys[0]], "__")
		wanted := corev1.NodeSelectorRequirement{Key: keys[0], Operator: corev1.NodeSelectorOpIn, Values: values}
		c.add(&Reach{m.at, ref, []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{wanted}}}, func(node *Node) bool {
			zoned := slices.ContainsFunc(zoneKeys, func(k [2]string) bool { return metav1.HasLabel(node.ObjectMeta, k[0]) })
			return !zoned || slices.Contains(values, cmp.Or(node.Labels[keys[0]], node.Labels[keys[1]]))
		}})
	}
}

// volumeMatcher shows a volume only the node's labels and not its name, as the scheduler does.
func volumeMatcher(alternatives []corev1.NodeSelectorTerm) func(*Node) bool {
	matches, nameless := matcher(alternatives), &Node{Node: &corev1.Node{}}
	return func(node *Node) bool {
		nameless.Labels = node.Labels
		return matches(nameless)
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
	m.class, presence = cluster.GetAs[storagev1.StorageClass](c.state.view, ref)
	switch {
	case m.Spec.VolumeName != "":
		c.unusable(*m, NotBoundYet, cluster.Ref{})
	case presence == cluster.Unknown:
		c.notInView(ref)
	case m.class != nil && ptr.Deref(m.class.VolumeBindingMode, "") == storagev1.VolumeBindingWaitForFirstConsumer:
		return true
	case m.class == nil && ref.Name != "" && (!m.presumed || !c.hasStaticVolumes(ref.Name)):
		c.unusable(*m, RelatedMissing, ref)
	case !m.presumed:
		c.unusable(*m, NotBound, cluster.Ref{})
	}
	return false
}

func (c *Check) defaultClass() (name string) {
	classes := cluster.AllAs[storagev1.StorageClass](c.state.view, cluster.Query{Kind: kinds.StorageClass})
	slices.SortStableFunc(classes, func(a, b *storagev1.StorageClass) int { return b.CreationTimestamp.Compare(a.CreationTimestamp.Time) })
	for _, class := range classes {
		if class.Annotations["storageclass.kubernetes.io/is-default-class"] == "true" {
			return class.Name
		}
	}
	return ""
}
