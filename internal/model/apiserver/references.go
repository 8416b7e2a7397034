package apiserver

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
)

// Exists tells by name alone whether there is a Namespace, a ServiceAccount or a ConfigMap. A failed lookup is no miss.
func Exists(ref cluster.Ref, view *cluster.View) cluster.Presence {
	if view.IsInput(ref) || alwaysExists(ref) {
		return cluster.Found
	}
	// A user may get their own Namespace without the right to list them all.
	if ref.Kind == kinds.Namespace && view.Live() {
		return cluster.Optional(view, func() cluster.Presence {
			_, presence := view.Stored(ref)
			return presence
		})
	}
	names, complete := view.Names(ref.Kind, ref.Namespace)
	switch _, found := slices.BinarySearch(names, ref.Name); {
	case found:
		return cluster.Found
	case complete:
		return cluster.Absent
	}
	return cluster.Unknown
}

func alwaysExists(ref cluster.Ref) bool {
	switch ref.Kind {
	case kinds.Namespace:
		return slices.Contains([]string{metav1.NamespaceDefault, metav1.NamespaceSystem, metav1.NamespacePublic, corev1.NamespaceNodeLease}, ref.Name)
	case kinds.ServiceAccount:
		return ref.Name == DefaultAccount
	}
	return ref.Kind == kinds.ConfigMap && ref.Name == RootCertificate
}

// Reference is a ConfigMap or a Secret, or one key of it, without which a pod does not start.
type Reference struct {
	cluster.Ref
	// NameField is where the pod names the object. KeyField is where it names Key, which may be empty.
	NameField, Key, KeyField string
	// Mounted is set for a volume. Only a volume can use a ConfigMap's binaryData.
	Mounted bool
}

type references struct {
	namespace string
	all       []Reference
}

// References returns what the kubelet needs to start a pod's containers. It leaves out what is optional.
func References(pod *corev1.Pod) []Reference {
	found := &references{namespace: pod.Namespace}
	mounted := map[string]bool{}
	for i, container := range slices.Collect(Containers(pod)) {
		found.addEnvironment(container, ContainerField(pod, i))
		for _, mount := range container.VolumeMounts {
			mounted[mount.Name] = true
		}
	}
	for i, volume := range pod.Spec.Volumes {
		// The kubelet skips a volume that no container mounts.
		if mounted[volume.Name] {
			found.addVolume(&volume, fieldpath.Index("spec.volumes", i))
		}
	}
	return found.all
}

// ContainerField returns the path of a container, by its position among those that Containers yields.
func ContainerField(pod *corev1.Pod, i int) string {
	if i < len(pod.Spec.Containers) {
		return fieldpath.Index("spec.containers", i)
	}
	return fieldpath.Index("spec.initContainers", i-len(pod.Spec.Containers))
}

func (r *references) add(kind schema.GroupKind, name string, optional *bool, reference Reference) {
	if name != "" && !ptr.Deref(optional, false) {
		reference.Ref = cluster.Ref{Kind: kind, Namespace: r.namespace, Name: name}
		r.all = append(r.all, reference)
	}
}

func (r *references) addEnvironment(container *corev1.Container, path string) {
	for i, source := range container.EnvFrom {
		at := fieldpath.Index(path+".envFrom", i)
		if from := source.ConfigMapRef; from != nil {
			r.add(kinds.ConfigMap, from.Name, from.Optional, Reference{NameField: at + ".configMapRef.name"})
		}
	}
	for i, variable := range container.Env {
		if variable.ValueFrom == nil {
			continue
		}
		keyed := func(selector, key string) Reference {
			at := fmt.Sprintf("%s.env[%d].valueFrom.%s", path, i, selector)
			return Reference{NameField: at + ".name", Key: key, KeyField: at + ".key"}
		}
		if from := variable.ValueFrom.ConfigMapKeyRef; from != nil {
			r.add(kinds.ConfigMap, from.Name, from.Optional, keyed("configMapKeyRef", from.Key))
		}
		if from := variable.ValueFrom.SecretKeyRef; from != nil {
			r.add(kinds.Secret, from.Name, from.Optional, keyed("secretKeyRef", from.Key))
		}
	}
}

func (r *references) addVolume(volume *corev1.Volume, path string) {
	files := func(kind schema.GroupKind, name string, optional *bool, items []corev1.KeyToPath, at, nameField string) {
		r.add(kind, name, optional, Reference{NameField: at + nameField, Mounted: true})
		for i, item := range items {
			r.add(kind, name, optional, Reference{NameField: at + nameField, Key: item.Key, KeyField: fieldpath.Index(at+".items", i) + ".key", Mounted: true})
		}
	}
	if from := volume.ConfigMap; from != nil {
		files(kinds.ConfigMap, from.Name, from.Optional, from.Items, path+".configMap", ".name")
	}
	if from := volume.Secret; from != nil {
		files(kinds.Secret, from.SecretName, from.Optional, from.Items, path+".secret", ".secretName")
	}
	if volume.Projected == nil {
		return
	}
	for i, source := range volume.Projected.Sources {
		at := fieldpath.Index(path+".projected.sources", i)
		if from := source.ConfigMap; from != nil {
			files(kinds.ConfigMap, from.Name, from.Optional, from.Items, at+".configMap", ".name")
		}
		if from := source.Secret; from != nil {
			files(kinds.Secret, from.Name, from.Optional, from.Items, at+".secret", ".name")
		}
	}
}
