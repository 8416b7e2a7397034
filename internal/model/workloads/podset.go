package workloads

import (
	"fmt"
	"hash/fnv"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
)

// UnknownCount is the Count of a set with a pod on each node that it selects, as a DaemonSet has.
const UnknownCount = -1

// MainSet is the name of a workload's only pod set.
const MainSet = "main"

// PodSet is a number of pods made from one template.
type PodSet struct {
	// Name is the one that Kueue gives it: "main", "head", a group's name.
	Name string
	// Count is the number of pods that the controller keeps once the object is released.
	Count int64
	// QueuedCount is the number that Kueue reserves quota for, where that differs from Count.
	QueuedCount *int64
	// Path is where the template stands in the object; empty if the controller supplies it.
	Path string
	// BareSpec says that Path leads to a pod spec, and that labels come from the object's own metadata.
	BareSpec bool
	// Template has the keys metadata and spec.
	Template map[string]any
	// Partial says that a runtime or preset which is not in view adds to the template.
	Partial bool
	// Labels are on each of its pods, and tell which set a stored pod is from.
	Labels map[string]string
	// Makes, if set, tells that in place of Labels, from the stored pod's labels.
	Makes func(podLabels map[string]string) bool

	// Replicas is the number of equal parts that Count falls into, such as a JobSet's Jobs. Zero means one.
	Replicas int64
	// Minimum is how many pods of a replica work only together, and with those of the same
	// replica in the object's other sets. It is zero for pods that are independent.
	Minimum int64
	// Ordered says that each pod is made only once the one before it runs.
	Ordered bool
	// Member returns what else the controller gives to one pod of one replica. It may be nil.
	Member func(replica, index int64) Member
	// Exclusive, if set, gives each replica a domain to itself.
	Exclusive *Exclusive
	// Complete makes the controller's other changes to a pod. It may be nil.
	Complete func(pod map[string]any) map[string]any
	// Claims are the templates of the volume claims that each pod gets, by the name of the volume.
	// With SharedClaims, all pods get the same ones.
	Claims       map[string]map[string]any
	SharedClaims bool
}

// Member is what a controller gives to one pod.
type Member struct {
	Labels, NodeSelector map[string]string
	// Claims are the names of its volume claims, by the name of the volume.
	Claims map[string]string
}

// Exclusive keeps the pods of a replica in one domain, and the pods of all other replicas out of it.
type Exclusive struct {
	// TopologyKey is the node label whose values are the domains.
	TopologyKey string
	// Label is the pod label whose value tells one replica from every other in the cluster.
	Label string
	// Annotation is where the object asks for it.
	Annotation string
	// AllNamespaces says that the replicas of other namespaces are kept out too.
	AllNamespaces bool
}

// Each is the number of pods in one replica.
func (s PodSet) Each() int64 { return s.Count / max(s.Replicas, 1) }

// Paths maps paths in one of the set's pods to paths in the object that describes it.
func (s PodSet) Paths() map[string]string {
	switch {
	case s.Path == "":
		return nil
	case s.BareSpec:
		return map[string]string{"spec": s.Path, "metadata": "metadata"}
	}
	return map[string]string{"": s.Path}
}

// SetOf returns the index of the set that a stored pod is from, or -1.
func SetOf(sets []PodSet, podLabels map[string]string) int {
	return slices.IndexFunc(sets, func(set PodSet) bool {
		if set.Makes != nil {
			return len(sets) == 1 || set.Makes(podLabels)
		}
		return len(sets) == 1 || labels.SelectorFromValidatedSet(set.Labels).Matches(labels.Set(podLabels))
	})
}

// Pod returns the first pod that the controller would make of a template.
func (s PodSet) Pod(template map[string]any, namespace, name string) *unstructured.Unstructured {
	metadata := map[string]any{"name": name, "namespace": namespace}
	for _, field := range []string{"labels", "annotations", "finalizers"} {
		if value := fieldpath.Map(template, "metadata")[field]; value != nil {
			metadata[field] = value
		}
	}
	pod := map[string]any{"apiVersion": "v1", "kind": "Pod", "metadata": metadata}
	if spec := template["spec"]; spec != nil {
		pod["spec"] = spec
	}
	var first Member
	if s.Member != nil {
		first = s.Member(0, 0)
	}
	pod = withEntries(pod, "metadata.labels", first.Labels, s.Labels)
	pod = withEntries(pod, "spec.nodeSelector", first.NodeSelector)
	for _, volume := range slices.Sorted(maps.Keys(first.Claims)) {
		pod = withClaim(pod, volume, first.Claims[volume])
	}
	if s.Exclusive != nil {
		pod = s.Exclusive.apply(pod, first.Labels[s.Exclusive.Label])
	}
	if s.Complete != nil {
		pod = s.Complete(pod)
	}
	return &unstructured.Unstructured{Object: pod}
}

// Generated stands for a label's value that a controller makes up, such as a hash. No stored pod has it.
func Generated(parts ...any) string {
	hash := fnv.New32a()
	fmt.Fprintln(hash, parts...)
	return fmt.Sprintf("new-%08x", hash.Sum32())
}

func withEntries(pod map[string]any, path string, added ...map[string]string) map[string]any {
	if !slices.ContainsFunc(added, func(entries map[string]string) bool { return len(entries) > 0 }) {
		return pod
	}
	merged := map[string]any{}
	maps.Copy(merged, fieldpath.Map(pod, path))
	for _, entries := range added {
		for key, value := range entries {
			merged[key] = value
		}
	}
	return fieldpath.With(pod, path, merged)
}

// withItems appends to a list that may be absent.
func withItems(pod map[string]any, path string, items ...any) map[string]any {
	return fieldpath.With(pod, path, slices.Concat(fieldpath.List(pod, path), items))
}

// withClaim mounts a claim, in place of a volume of the same name.
func withClaim(pod map[string]any, name, claim string) map[string]any {
	volume := map[string]any{"name": name, "persistentVolumeClaim": map[string]any{"claimName": claim}}
	path := fieldpath.Key("spec.volumes", name)
	if fieldpath.Get(pod, path) != nil {
		return fieldpath.With(pod, path, volume)
	}
	return withItems(pod, "spec.volumes", volume)
}

// apply adds the terms that the controller's webhook adds.
func (e *Exclusive) apply(pod map[string]any, own string) map[string]any {
	term := func(expressions ...any) map[string]any {
		made := map[string]any{"topologyKey": e.TopologyKey, "labelSelector": map[string]any{"matchExpressions": expressions}}
		if e.AllNamespaces {
			made["namespaceSelector"] = map[string]any{}
		}
		return made
	}
	same := map[string]any{"key": e.Label, "operator": "In", "values": []any{own}}
	some := map[string]any{"key": e.Label, "operator": "Exists"}
	other := map[string]any{"key": e.Label, "operator": "NotIn", "values": []any{own}}
	pod = withItems(pod, "spec.affinity.podAffinity.requiredDuringSchedulingIgnoredDuringExecution", term(same))
	return withItems(pod, "spec.affinity.podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution", term(some, other))
}

// At completes a set with the template at its Path. It returns no set if there is none.
func At(object *unstructured.Unstructured, set PodSet) []PodSet {
	set.Template = fieldpath.Map(object.Object, set.Path)
	if set.Template == nil {
		return nil
	}
	return []PodSet{set}
}

// Alike returns a Member function that gives all pods the same labels.
func Alike(labels map[string]string) func(replica, index int64) Member {
	return func(int64, int64) Member { return Member{Labels: labels} }
}

// claimTemplates returns the templates of volume claims by their name, which is that of their volume.
func claimTemplates(list []any) map[string]map[string]any {
	templates := map[string]map[string]any{}
	for _, template := range list {
		templates[fieldpath.String(template, "metadata.name")] = fieldpath.Map(template, "")
	}
	return templates
}

// claimNames returns the names of the claims that are made of templates for one owner.
func claimNames(templates map[string]map[string]any, owner string) map[string]string {
	names := map[string]string{}
	for volume := range templates {
		names[volume] = volume + "-" + owner
	}
	return names
}

// claimFields are what is read of a list of claim templates.
func claimFields(list string) []string {
	return []string{list + "[*].metadata.name", list + "[*].spec"}
}
