package apiserver

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/pkg/apis/core/v1/helper"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
)

const (
	// outageSeconds is how long a pod stays on a node that is not ready, unless it says otherwise.
	outageSeconds = 300
	// maxOwners bounds the owners that are looked up for evidence, each of which may cost a request.
	maxOwners = 20
	// queueManagedLabel marks a pod to which a queue may have added tolerations that its template lacks.
	queueManagedLabel = "kueue.x-k8s.io/managed"
)

// tolerateOutages is the plugin DefaultTolerationSeconds.
func tolerateOutages(pod *corev1.Pod) {
	for _, key := range []string{corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable} {
		covers := func(t corev1.Toleration) bool {
			return (t.Key == key || t.Key == "") && (t.Effect == corev1.TaintEffectNoExecute || t.Effect == "")
		}
		if !slices.ContainsFunc(pod.Spec.Tolerations, covers) {
			pod.Spec.Tolerations = append(pod.Spec.Tolerations, corev1.Toleration{
				Key: key, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute, TolerationSeconds: new(int64(outageSeconds)),
			})
		}
	}
}

// extendedTolerations returns what the plugin ExtendedResourceToleration makes sure that a pod has.
func extendedTolerations(pod *corev1.Pod) (all []corev1.Toleration) {
	var names []corev1.ResourceName
	for container := range Containers(pod) {
		for _, list := range []corev1.ResourceList{container.Resources.Requests, container.Resources.Limits} {
			for name := range list {
				if !slices.Contains(names, name) && helper.IsExtendedResourceName(name) {
					names = append(names, name)
				}
			}
		}
	}
	slices.Sort(names)
	for _, name := range names {
		all = append(all, corev1.Toleration{Key: string(name), Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule})
	}
	return all
}

// LackedTolerations returns the tolerations that the plugin ExtendedResourceToleration would add to a pod.
func LackedTolerations(pod *corev1.Pod) []corev1.Toleration {
	return slices.DeleteFunc(extendedTolerations(pod), func(added corev1.Toleration) bool { return slices.Contains(pod.Spec.Tolerations, added) })
}

// tolerateExtendedResources looks for evidence only where a node's taint makes it matter, since that takes a pass over all pods.
func (f *Finished) tolerateExtendedResources(view *cluster.View) {
	lacked := LackedTolerations(f.Pod)
	stated := Of(view).ExtendedResourceToleration != nil
	if len(lacked) == 0 || (!stated && !keptOffBy(lacked, f.Pod, view)) {
		return
	}
	switch TolerationPlugin(view).Presence {
	case cluster.Found:
		f.Tolerated = lacked
		f.Pod.Spec.Tolerations = append(f.Pod.Spec.Tolerations, lacked...)
	case cluster.Unknown:
		f.MaybeTolerated = lacked
	}
}

type nodeTaintsKey struct{}

// keptOffBy reports whether some node has a taint that the pod would tolerate only with the lacked tolerations.
func keptOffBy(lacked []corev1.Toleration, pod *corev1.Pod, view *cluster.View) bool {
	if pod.Spec.NodeName != "" {
		return false
	}
	taints := cluster.Optional(view, func() []corev1.Taint {
		return cluster.Memo(view, nodeTaintsKey{}, func() []corev1.Taint { return resourceTaints(view) })
	})
	return slices.ContainsFunc(taints, func(taint corev1.Taint) bool {
		tolerates := func(tolerations []corev1.Toleration) bool {
			return corehelpers.TolerationsTolerateTaint(klog.Background(), tolerations, &taint, false)
		}
		return tolerates(lacked) && !tolerates(pod.Spec.Tolerations)
	})
}

// resourceTaints returns each taint of the nodes whose key could name an extended resource, once.
func resourceTaints(view *cluster.View) []corev1.Taint {
	nodes, _ := view.Nodes()
	taints := map[corev1.Taint]bool{}
	for _, node := range nodes {
		for _, taint := range node.Spec.Taints {
			taint.TimeAdded = nil
			taints[taint] = true
		}
	}
	return slices.DeleteFunc(slices.Collect(maps.Keys(taints)), func(taint corev1.Taint) bool {
		return !helper.IsExtendedResourceName(corev1.ResourceName(taint.Key))
	})
}

// Plugin is what is known of an admission plugin.
type Plugin struct {
	// Presence is Found if it is on, and Absent if it is off.
	Presence cluster.Presence
	// Witness is a stored pod that shows it. It has no name if the user said so, or if nothing shows it.
	Witness cluster.Ref
}

type pluginKey struct{}

// TolerationPlugin tells whether ExtendedResourceToleration is on. A stored pod that lacks its toleration shows
// that it is off. Failing that, one that has the toleration though its owner's template does not shows that it is on.
func TolerationPlugin(view *cluster.View) Plugin {
	switch on := Of(view).ExtendedResourceToleration; {
	case on == nil:
		return cluster.Optional(view, func() Plugin {
			return cluster.Memo(view, pluginKey{}, func() Plugin { return inferTolerationPlugin(view) })
		})
	case *on:
		return Plugin{Presence: cluster.Found}
	}
	return Plugin{Presence: cluster.Absent}
}

// tolerantPod is a stored pod that has the plugin's toleration of key.
type tolerantPod struct {
	pod, owner   cluster.Ref
	key          string
	runtimeClass *string
}

func inferTolerationPlugin(view *cluster.View) (plugin Plugin) {
	var candidates []tolerantPod
	view.EachPod(func(pod *corev1.Pod) {
		if plugin.Presence == cluster.Absent {
			return
		}
		ref := cluster.Ref{Kind: kinds.Pod, Namespace: pod.Namespace, Name: pod.Name}
		expected := extendedTolerations(pod)
		if len(expected) == 0 || view.IsInput(ref) {
			return
		}
		if len(LackedTolerations(pod)) > 0 {
			plugin = Plugin{cluster.Absent, ref}
			return
		}
		controller := metav1.GetControllerOfNoCopy(pod)
		if controller == nil || len(candidates) == maxOwners || pod.Labels[queueManagedLabel] != "" {
			return
		}
		owner := cluster.Ref{Kind: schema.FromAPIVersionAndKind(controller.APIVersion, controller.Kind).GroupKind(), Namespace: pod.Namespace, Name: controller.Name}
		if !slices.ContainsFunc(candidates, func(other tolerantPod) bool { return other.owner == owner }) {
			candidates = append(candidates, tolerantPod{ref, owner, expected[0].Key, pod.Spec.RuntimeClassName})
		}
	})
	if plugin.Presence == cluster.Absent {
		return plugin
	}
	for _, candidate := range candidates {
		if candidate.gotItFromTheServer(view) {
			return Plugin{cluster.Found, candidate.pod}
		}
	}
	return Plugin{}
}

func (p tolerantPod) gotItFromTheServer(view *cluster.View) bool {
	owner, presence := view.Stored(p.owner)
	if presence != cluster.Found {
		return false
	}
	specs := podSpecsIn(owner.Object["spec"])
	if len(specs) == 0 {
		return false
	}
	if p.runtimeClass != nil {
		class, presence := view.Stored(cluster.Ref{Kind: kinds.RuntimeClass, Name: *p.runtimeClass})
		if presence != cluster.Found {
			return false
		}
		specs = append(specs, fieldpath.Map(class.Object, "scheduling"))
	}
	for _, spec := range specs {
		for _, toleration := range fieldpath.List(spec, "tolerations") {
			if fieldpath.String(toleration, "key") == p.key {
				return false
			}
		}
	}
	return true
}

// podSpecsIn finds the pod specs of an owner of any kind.
func podSpecsIn(value any) (specs []map[string]any) {
	switch value := value.(type) {
	case map[string]any:
		if value["containers"] != nil {
			return []map[string]any{value}
		}
		for _, entry := range value {
			specs = append(specs, podSpecsIn(entry)...)
		}
	case []any:
		for _, item := range value {
			specs = append(specs, podSpecsIn(item)...)
		}
	}
	return specs
}
