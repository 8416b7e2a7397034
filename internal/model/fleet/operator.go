package fleet

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// The labels in which NVIDIA's GPU Operator tells what it is doing to a node.
const (
	MIGLayoutLabel = "nvidia.com/mig.config"
	migStateLabel  = "nvidia.com/mig.config.state"
	upgradeLabel   = "nvidia.com/gpu-driver-upgrade-state"
	// PluginLabel is what the operator's device plugin selects.
	PluginLabel = "nvidia.com/gpu.deploy.device-plugin"
)

// Pause is why the operator has taken the device plugin off a node. It is the value of PluginLabel.
type Pause string

// The pauses.
const (
	ForMIG    Pause = "paused-for-mig-change"
	ForDriver Pause = "paused-for-driver-upgrade"
)

// PauseOf returns ForMIG or ForDriver, or else some other value.
func PauseOf(node *corev1.Node) Pause { return Pause(node.Labels[PluginLabel]) }

// FailedLayout returns the MIG layout that could not be applied to a node, or "".
func FailedLayout(node *corev1.Node) string {
	if node.Labels[migStateLabel] != "failed" {
		return ""
	}
	return node.Labels[MIGLayoutLabel]
}

// FailedToCut reports whether a node's failed layout is named after a MIG resource.
func FailedToCut(node *corev1.Node, name corev1.ResourceName) bool {
	profile, isMIG := strings.CutPrefix(string(name), "nvidia.com/mig-")
	return isMIG && strings.Contains(FailedLayout(node), profile)
}

// DriverUpgrade returns the step at which an upgrade of a node's driver stands, or "" if none is under way.
func DriverUpgrade(node *corev1.Node) string {
	step := node.Labels[upgradeLabel]
	if slices.Contains([]string{"upgrade-required", "upgrade-done"}, step) {
		return ""
	}
	return step
}

const sharedSuffix = ".shared"

// IsCutOfGPU reports whether a resource is one of the names under which NVIDIA's plugin offers a GPU: whole, shared or in MIG parts.
func IsCutOfGPU(name string) bool {
	return strings.TrimSuffix(name, sharedSuffix) == "nvidia.com/gpu" || strings.HasPrefix(name, "nvidia.com/mig-")
}
