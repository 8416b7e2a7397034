package scheduler

import (
	"slices"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/dynamic-resource-allocation/resourceclaim"
	"k8s.io/utils/ptr"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
)

// DeviceTaint is a taint of a device, and the DeviceTaintRule that sets it, unless its driver does.
type DeviceTaint struct {
	resourcev1.DeviceTaint
	Rule string
}

// readTaintRules takes files at their word, since few clusters have any such rule.
func (inv *inventory) readTaintRules(view *cluster.View) {
	var complete bool
	inv.taintRules, complete = listV1[resourcev1.DeviceTaintRule](view, kinds.DeviceTaintRule)
	if !complete && !view.Local() {
		inv.unknown = append(inv.unknown, cluster.Ref{Kind: kinds.DeviceTaintRule})
	}
}

func selectsDevice(rule *resourcev1.DeviceTaintRule, slice *resourcev1.ResourceSlice, device string) bool {
	selector := rule.Spec.DeviceSelector
	return selector != nil && ptr.Deref(selector.Driver, slice.Spec.Driver) == slice.Spec.Driver &&
		ptr.Deref(selector.Pool, slice.Spec.Pool.Name) == slice.Spec.Pool.Name && ptr.Deref(selector.Device, device) == device
}

// withRuleTaints returns a slice as the scheduler sees it. The published one is shared, and stays as it is.
func (inv *inventory) withRuleTaints(published *resourcev1.ResourceSlice) *resourcev1.ResourceSlice {
	seen := published
	for _, rule := range inv.taintRules {
		for i := range published.Spec.Devices {
			if !selectsDevice(rule, published, published.Spec.Devices[i].Name) {
				continue
			}
			if seen == published {
				seen = published.DeepCopy()
			}
			seen.Spec.Devices[i].Taints = append(seen.Spec.Devices[i].Taints, rule.Spec.Taint)
		}
	}
	return seen
}

// repelledBy returns the index of the first taint of a device that keeps a choice off it, or -1.
func (c *Choice) repelledBy(device *Device) int {
	return slices.IndexFunc(device.Taints, func(taint resourcev1.DeviceTaint) bool {
		acts := taint.Effect == resourcev1.DeviceTaintEffectNoSchedule || taint.Effect == resourcev1.DeviceTaintEffectNoExecute
		return acts && !slices.ContainsFunc(c.tolerations, func(t resourcev1.DeviceToleration) bool { return resourceclaim.ToleratesTaint(t, taint) })
	})
}

func (inv *inventory) originOf(device *Device, taint resourcev1.DeviceTaint) DeviceTaint {
	for _, rule := range inv.taintRules {
		if rule.Spec.Taint.Key == taint.Key && selectsDevice(rule, device.slice.ResourceSlice, device.Name) {
			return DeviceTaint{taint, rule.Name}
		}
	}
	return DeviceTaint{DeviceTaint: taint}
}
