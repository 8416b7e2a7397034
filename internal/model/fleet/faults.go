package fleet

import (
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/scheduler"
)

// Trouble is a state of a node that keeps pods off it, and that its owner can end.
type Trouble int

// The troubles, worst first.
const (
	Unreachable Trouble = iota
	NotReady
	NoNetwork
	DiskPressure
	MemoryPressure
	PIDPressure
	Leaving
	Starting
	Cordoned
)

// troubleSigns has each trouble's taint, and the condition from which Kubernetes sets that taint again and again.
var troubleSigns = [Cordoned + 1]struct {
	taint     string
	condition corev1.NodeConditionType
	status    corev1.ConditionStatus
}{
	Unreachable:    {corev1.TaintNodeUnreachable, corev1.NodeReady, corev1.ConditionUnknown},
	NotReady:       {corev1.TaintNodeNotReady, corev1.NodeReady, corev1.ConditionFalse},
	NoNetwork:      {corev1.TaintNodeNetworkUnavailable, corev1.NodeNetworkUnavailable, corev1.ConditionTrue},
	DiskPressure:   {corev1.TaintNodeDiskPressure, corev1.NodeDiskPressure, corev1.ConditionTrue},
	MemoryPressure: {corev1.TaintNodeMemoryPressure, corev1.NodeMemoryPressure, corev1.ConditionTrue},
	PIDPressure:    {corev1.TaintNodePIDPressure, corev1.NodePIDPressure, corev1.ConditionTrue},
	Cordoned:       {taint: corev1.TaintNodeUnschedulable},
}

// passingTaints are set and taken off by others than Kubernetes, as a node comes and goes.
var passingTaints = map[string]Trouble{
	"ToBeDeletedByClusterAutoscaler":                 Leaving,
	"karpenter.sh/disrupted":                         Leaving,
	"karpenter.sh/disruption":                        Leaving,
	"cloud.google.com/impending-node-termination":    Leaving,
	"karpenter.sh/unregistered":                      Starting,
	"node.cloudprovider.kubernetes.io/uninitialized": Starting,
	"node.cluster.x-k8s.io/uninitialized":            Starting,
}

// Taint returns the key of the taint by which a node shows a trouble, or "".
func (t Trouble) Taint(node *corev1.Node) string {
	for _, taint := range node.Spec.Taints {
		if shown, troubled := TroubleOf(taint.Key); troubled && shown == t {
			return taint.Key
		}
	}
	return ""
}

// Down reports whether the trouble also stops the pods that are on the node.
func (t Trouble) Down() bool { return t <= NotReady }

// Condition returns the condition behind a node's trouble, or nil.
func (t Trouble) Condition(node *corev1.Node) *corev1.NodeCondition {
	for i, condition := range node.Status.Conditions {
		if t < Leaving && condition.Type == troubleSigns[t].condition && condition.Status == troubleSigns[t].status {
			return &node.Status.Conditions[i]
		}
	}
	return nil
}

// TroubleOf returns the trouble that a taint stands for.
func TroubleOf(taintKey string) (Trouble, bool) {
	for trouble, signs := range troubleSigns {
		if signs.taint == taintKey && taintKey != "" {
			return Trouble(trouble), true
		}
	}
	// Network and storage plugins name their taints alike.
	if strings.HasSuffix(taintKey, "/agent-not-ready") {
		return Starting, true
	}
	trouble, passing := passingTaints[taintKey]
	return trouble, passing
}

// Troubles returns those of a node, worst first.
func Troubles(node *corev1.Node) (found []Trouble) {
	for i := range troubleSigns {
		trouble := Trouble(i)
		if trouble.Taint(node) != "" || trouble.Condition(node) != nil || (trouble == Cordoned && node.Spec.Unschedulable) {
			found = append(found, trouble)
		}
	}
	return found
}

// Lost returns how many of a device plugin's devices are unhealthy: the kubelet counts those in capacity, and not in allocatable.
func Lost(node *scheduler.Node, name corev1.ResourceName) int64 {
	if !scheduler.IsExtended(name) || isRenamed(node, name) {
		return 0
	}
	capacity := node.Status.Capacity[name]
	return max(capacity.Value()-node.Allocatable.Of(name), 0)
}

// isRenamed reports whether a resource is only left over in capacity from before its devices were shared.
func isRenamed(node *scheduler.Node, name corev1.ResourceName) bool {
	return node.Allocatable.Of(name) == 0 && node.Allocatable.Of(name+sharedSuffix) > 0
}

// Mended returns a node as it would be without its troubles and with all its devices healthy, or nil if it is so already.
func Mended(node *scheduler.Node) *corev1.Node {
	lacking := func(total scheduler.Amount) bool { return Lost(node, total.Resource) > 0 }
	totals := pluginTotals(node)
	if node.Status.Allocatable == nil || (len(Troubles(node.Node)) == 0 && !slices.ContainsFunc(totals, lacking)) {
		return nil
	}
	mended := node.DeepCopy()
	mended.Spec.Unschedulable = false
	mended.Spec.Taints = slices.DeleteFunc(mended.Spec.Taints, func(taint corev1.Taint) bool {
		_, troubled := TroubleOf(taint.Key)
		return troubled
	})
	for _, total := range totals {
		if lacking(total) {
			mended.Status.Allocatable[total.Resource] = node.Status.Capacity[total.Resource]
		}
	}
	return mended
}

// gpuMachine matches the instance types with GPUs of AWS, Google Cloud and Azure.
var gpuMachine = regexp.MustCompile(`^((p[2-9]|g[3-9]|gr6)[a-z0-9-]*\.|(a[2-4]x?|g[24])-|Standard_N[CDV])`)

// SeemsToHaveGPUs reports whether something about a node says that it has GPUs, whatever it offers.
func SeemsToHaveGPUs(node *corev1.Node) bool {
	for name := range node.Status.Capacity {
		if IsAccelerator(name) {
			return true
		}
	}
	// The GPU operator hands these to virtual machines.
	if strings.HasPrefix(node.Labels["nvidia.com/gpu.workload.config"], "vm-") {
		return false
	}
	present := func(key string) bool { return node.Labels[key] == "true" }
	return slices.ContainsFunc([]string{"nvidia.com/gpu.present", "feature.node.kubernetes.io/amd-gpu"}, present) ||
		firstLabel(node, "nvidia.com/gpu.product", "amd.com/gpu.product-name") != "" || firstLabel(node, cloudProductLabels...) != "" ||
		gpuMachine.MatchString(node.Labels[corev1.LabelInstanceTypeStable])
}

// OffersGPUs reports whether a device plugin or a DRA driver has told of any accelerator of a node, healthy or not.
func OffersGPUs(state *scheduler.State, node *scheduler.Node) bool {
	return len(pluginTotals(node)) > 0 || slices.ContainsFunc(state.DevicesOn(node), func(device *scheduler.Device) bool {
		_, counts := sortOfDevice(device)
		return counts
	})
}

// pluginTotals returns the accelerators of a node's device plugins.
func pluginTotals(node *scheduler.Node) scheduler.Amounts {
	totals := Accelerators(node.Allocatable)
	for _, amount := range Accelerators(scheduler.AmountsOf(node.Status.Capacity)) {
		if isRenamed(node, amount.Resource) {
			continue
		}
		totals = slices.DeleteFunc(totals, func(known scheduler.Amount) bool { return known.Resource == amount.Resource })
		totals = append(totals, scheduler.Amount{Resource: amount.Resource, Value: max(amount.Value, node.Allocatable.Of(amount.Resource))})
	}
	return totals
}
