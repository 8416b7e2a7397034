package scheduler

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
)

// Amount is a quantity as the scheduler counts it: CPU in thousandths, all else in units.
type Amount struct {
	Resource corev1.ResourceName
	Value    int64
}

// Amounts are the non-zero amounts of a resource list.
type Amounts []Amount

// AmountsOf converts a list, in the order of its names.
func AmountsOf(list corev1.ResourceList) Amounts {
	amounts := make(Amounts, 0, len(list))
	for name, quantity := range list {
		value := quantity.Value()
		if name == corev1.ResourceCPU {
			value = quantity.MilliValue()
		}
		if value > 0 {
			amounts = append(amounts, Amount{name, value})
		}
	}
	slices.SortFunc(amounts, func(a, b Amount) int { return cmp.Compare(a.Resource, b.Resource) })
	return amounts
}

// Of returns the amount of one resource.
func (a Amounts) Of(name corev1.ResourceName) int64 {
	for _, amount := range a {
		if amount.Resource == name {
			return amount.Value
		}
	}
	return 0
}

// Sum adds up what some pods hold.
func Sum(residents []*Resident) (sum Amounts) {
	for _, resident := range residents {
		for _, amount := range resident.Requests {
			sum = sum.plus(amount)
		}
	}
	return sum
}

func (a Amounts) plus(more Amount) Amounts {
	for i := range a {
		if a[i].Resource == more.Resource {
			a[i].Value += more.Value
			return a
		}
	}
	return append(a, more)
}

// Quantity gives the number as a manifest would have it: "500m", "64Gi", "8".
func (a Amount) Quantity() string {
	const mebibyte = 1 << 20
	switch {
	case a.Resource == corev1.ResourceCPU:
		return resource.NewMilliQuantity(a.Value, resource.DecimalSI).String()
	case IsExtended(a.Resource) || a.Resource == corev1.ResourcePods:
		return fmt.Sprint(a.Value)
	case a.Value%mebibyte != 0 && a.Value%1000 == 0:
		return resource.NewQuantity(a.Value, resource.DecimalSI).String()
	}
	return resource.NewQuantity(a.Value, resource.BinarySI).String()
}

// Noun is what people call the resource: "GPUs", "memory", "nvidia.com/mig-1g.10gb".
func (a Amount) Noun() string {
	switch a.Resource {
	case "nvidia.com/gpu":
		return phrase.Plural(a.Value, "GPU", "GPUs")
	case corev1.ResourceCPU:
		return "CPU"
	case corev1.ResourcePods:
		return phrase.Plural(a.Value, "pod slot", "pod slots")
	}
	return string(a.Resource)
}

// String gives "8 GPUs" or "64Gi memory".
func (a Amount) String() string { return a.Quantity() + " " + a.Noun() }

// IsExtended reports whether a resource is a device plugin's or another vendor's, as GPUs are.
func IsExtended(name corev1.ResourceName) bool {
	return strings.Contains(string(name), "/") && !strings.Contains(string(name), corev1.ResourceDefaultNamespacePrefix)
}

// Requests returns what a finished pod needs of a node.
func Requests(pod *corev1.Pod) corev1.ResourceList {
	return resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})
}
