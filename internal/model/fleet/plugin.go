package fleet

import (
	"regexp"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	scheduling "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"
)

// Plugin is the DaemonSet of a device plugin for GPUs.
type Plugin struct {
	*appsv1.DaemonSet
	// DRA says that it is a DRA driver.
	DRA bool
}

var (
	pluginName = regexp.MustCompile(`(nvidia|gpu|rocm|amd).*device-plugin|k8s-device-plugin|gpu-plugin`)
	draName    = regexp.MustCompile(`gpu.*kubelet-?plugin`)
	// These run from the device plugin's image, and offer nothing.
	companionName = regexp.MustCompile(`feature-discovery|mps-control|labeller|validat|sandbox`)
)

// Plugins returns the device plugins among some DaemonSets, by their names and images.
// DRA drivers count only where there is none, since beside one they may serve NVLink alone.
func Plugins(all []*appsv1.DaemonSet) (plugins []Plugin) {
	for _, set := range all {
		runsOne := slices.ContainsFunc(set.Spec.Template.Spec.Containers, func(c corev1.Container) bool { return pluginName.MatchString(c.Image) })
		if (runsOne || pluginName.MatchString(set.Name)) && !companionName.MatchString(set.Name) {
			plugins = append(plugins, Plugin{DaemonSet: set})
		}
	}
	if len(plugins) > 0 {
		return plugins
	}
	for _, set := range all {
		if draName.MatchString(set.Name) {
			plugins = append(plugins, Plugin{DaemonSet: set, DRA: true})
		}
	}
	return plugins
}

// groundwork matches what a device plugin waits for on its node, in the order in which they start: the driver, and the container toolkit.
var groundwork = []*regexp.Regexp{regexp.MustCompile(`(nvidia|gpu).*driver-(daemonset|installer)|nvidia-gpu-driver`), regexp.MustCompile(`container-toolkit`)}

// Groundwork returns, by their names, the DaemonSets that a device plugin needs on its node.
func Groundwork(all []*appsv1.DaemonSet) (needed []*appsv1.DaemonSet) {
	for _, name := range groundwork {
		for _, set := range all {
			if name.MatchString(set.Name) {
				needed = append(needed, set)
			}
		}
	}
	return needed
}

// Validators returns the DaemonSets that test a node's driver and toolkit, and without whose word the GPU Operator's plugin does not start.
func Validators(all []*appsv1.DaemonSet) []*appsv1.DaemonSet {
	return slices.DeleteFunc(slices.Clone(all), func(set *appsv1.DaemonSet) bool { return set.Name != "nvidia-operator-validator" })
}

func (p Plugin) pod() *corev1.Pod { return &corev1.Pod{Spec: p.Spec.Template.Spec} }

// Selects reports whether the plugin's selector and affinity match a node.
func (p Plugin) Selects(node *corev1.Node) bool {
	matches, _ := nodeaffinity.GetRequiredNodeAffinity(p.pod()).Match(node)
	return matches
}

// SinglesOut reports whether the plugin selects a node by more than what all nodes have, which says that it has GPUs.
func (p Plugin) SinglesOut(node *corev1.Node) bool {
	anyNode := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{}}}
	for _, key := range []string{corev1.LabelOSStable, corev1.LabelArchStable} {
		anyNode.Labels[key] = node.Labels[key]
	}
	return p.Selects(node) && !p.Selects(anyNode)
}

// Untolerated returns the taints that keep the plugin off a node. Its controller adds tolerations of Kubernetes' own.
func (p Plugin) Untolerated(node *corev1.Node) (taints []corev1.Taint) {
	for _, taint := range node.Spec.Taints {
		_, builtIn := TroubleOf(taint.Key)
		tolerated := scheduling.TolerationsTolerateTaint(klog.Background(), p.Spec.Template.Spec.Tolerations, &taint, false)
		if !builtIn && !tolerated && taint.Effect != corev1.TaintEffectPreferNoSchedule {
			taints = append(taints, taint)
		}
	}
	return taints
}
