// Package fleet takes stock of the GPUs of nodes: which there are, who holds them, and why some cannot be used.
package fleet

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/utils/ptr"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/scheduler"
)

// Unit is what a number of accelerators counts. Numbers of different units are never added.
type Unit string

// The units of GPUs. Any other accelerator has its resource's name as its unit.
const (
	Whole Unit = "GPU"
	MIG   Unit = "MIG"
	Share Unit = "share"
	// Claimable is a GPU that a DRA driver publishes on a node whose device plugin counts it too.
	Claimable Unit = "DRA device"
)

var (
	acceleratorName = regexp.MustCompile(`(?i)gpu|/mig-|/tpu|gaudi|/neuron|/ascend|/[scdq]px_|/(npu|mlu|dcu)`)
	// partName matches the resources that measure a part of a device, such as its memory.
	partName  = regexp.MustCompile(`(?i)mem|cores?$|monitoring|tiles|percentage|ratio|number`)
	wholeName = regexp.MustCompile(`/gpu$|^gpu\.intel\.com/`)
)

// acceleratorByName spares the regular expressions, since each node asks about the same few names.
var acceleratorByName sync.Map

// IsAccelerator reports whether a resource counts GPUs, parts of GPUs or their like.
func IsAccelerator(name corev1.ResourceName) bool {
	is, known := acceleratorByName.Load(name)
	if !known {
		is = scheduler.IsExtended(name) && acceleratorName.MatchString(string(name)) && !partName.MatchString(string(name))
		acceleratorByName.Store(name, is)
	}
	return is.(bool)
}

// Accelerators returns the accelerators among some amounts.
func Accelerators(amounts scheduler.Amounts) scheduler.Amounts {
	return slices.DeleteFunc(slices.Clone(amounts), func(amount scheduler.Amount) bool { return !IsAccelerator(amount.Resource) })
}

// Sort is a kind of accelerator. Only those of one sort can stand in for each other.
type Sort struct {
	// Resource is the extended resource, or the DRA driver.
	Resource string
	// Product is empty if no label or attribute names it.
	Product string
	Unit    Unit
}

// productLabels are by the vendor's domain. The clouds' labels serve for any.
var (
	productLabels = map[string][]string{
		"nvidia.com":    {"nvidia.com/gpu.product"},
		"amd.com":       {"amd.com/gpu.product-name", "beta.amd.com/gpu.product-name"},
		"gpu.intel.com": {"gpu.intel.com/product"},
		"google.com":    {"cloud.google.com/gke-tpu-accelerator"},
	}
	cloudProductLabels = []string{
		"cloud.google.com/gke-accelerator", "k8s.amazonaws.com/accelerator", "eks.amazonaws.com/instance-gpu-name",
		"karpenter.k8s.aws/instance-gpu-name", "karpenter.azure.com/sku-gpu-name", "gpu.nvidia.com/model", "cluster-api/accelerator",
	}
)

func firstLabel(node *corev1.Node, keys ...string) string {
	for _, key := range keys {
		if node.Labels[key] != "" {
			return node.Labels[key]
		}
	}
	return ""
}

// sortOf reads the labels of GPU Feature Discovery and of GKE, by which nvidia.com/gpu can also count shares or MIG devices.
func sortOf(node *corev1.Node, name corev1.ResourceName) Sort {
	vendor, kind, _ := strings.Cut(string(name), "/")
	product := cmp.Or(firstLabel(node, productLabels[vendor]...), firstLabel(node, cloudProductLabels...))
	sort := Sort{Resource: string(name), Product: strings.TrimSuffix(product, "-SHARED"), Unit: Unit(name)}
	kind, renamed := strings.CutSuffix(kind, ".shared")
	replicas, _ := strconv.Atoi(node.Labels[vendor+"/"+kind+".replicas"])
	profile, isMIG := strings.CutPrefix(kind, "mig-")
	if !isMIG && name == nvidiaGPU {
		profile = node.Labels["cloud.google.com/gke-gpu-partition-size"]
		isMIG = profile != ""
	}
	if isMIG {
		sort.Product = strings.TrimSpace(sort.Product + " " + profile)
	}
	// Once shares have a name of their own, the plain name counts whole GPUs again.
	_, apart := node.Status.Capacity[name+".shared"]
	switch {
	case renamed, replicas > 1 && !apart, name == nvidiaGPU && (product != "" && strings.HasSuffix(product, "-SHARED") || node.Labels[gkeSharing] != ""):
		sort.Unit = Share
	case isMIG, strings.Contains(product, "-MIG-"):
		sort.Unit = MIG
	case wholeName.MatchString(string(name)):
		sort.Unit = Whole
	}
	return sort
}

const nvidiaGPU corev1.ResourceName = "nvidia.com/gpu"

const gkeSharing = "cloud.google.com/gke-gpu-sharing-strategy"

// sortOfDevice reports false for a device that is no accelerator, such as an NVLink channel or a NIC.
func sortOfDevice(device *scheduler.Device) (Sort, bool) {
	attribute := func(name string) string {
		value := cmp.Or(device.Attributes[resourcev1.QualifiedName(name)].StringValue, device.Attributes[resourcev1.QualifiedName(device.Driver()+"/"+name)].StringValue)
		return ptr.Deref(value, "")
	}
	sort := Sort{Resource: device.Driver(), Product: cmp.Or(attribute("productName"), attribute("model")), Unit: Unit(device.Driver())}
	switch {
	case attribute("type") == "mig":
		sort.Product, sort.Unit = strings.TrimSpace(sort.Product+" "+attribute("profile")), MIG
	case strings.Contains(device.Driver(), "gpu"):
		sort.Unit = Whole
	case !IsAccelerator(corev1.ResourceName("driver/" + device.Driver())):
		return sort, false
	}
	// A device for passthrough is a second face of a GPU that is listed anyway.
	return sort, attribute("type") != "vfio"
}

// Claimed returns how many accelerators a claim asks for, as far as the names of its classes tell.
func Claimed(claim *resourcev1.ResourceClaim) (count int64) {
	for _, request := range claim.Spec.Devices.Requests {
		if request.Exactly != nil && IsAccelerator(corev1.ResourceName("class/"+strings.Replace(request.Exactly.DeviceClassName, "mig.", "mig-", 1))) {
			count += max(request.Exactly.Count, 1)
		}
	}
	return count
}
