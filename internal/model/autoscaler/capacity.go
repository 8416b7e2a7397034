package autoscaler

import (
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/shape"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
)

// The annotations that describe a group's machines.
const (
	CapacityPrefix = "capacity.cluster-autoscaler.kubernetes.io/"
	GPUCountKey    = CapacityPrefix + "gpu-count"
	GPUTypeKey     = CapacityPrefix + "gpu-type"
	DriverKey      = CapacityPrefix + "dra-driver"
	LabelsKey      = CapacityPrefix + "labels"
	TaintsKey      = CapacityPrefix + "taints"
)

// GPU is the resource by which the autoscaler tells that a device plugin has reported.
const GPU corev1.ResourceName = "nvidia.com/gpu"

const defaultPods = 110

// Capacity is what the autoscaler knows of a group's machines before one runs.
type Capacity struct {
	Resources   corev1.ResourceList
	Annotations map[string]string
	// Unparsed is an annotation that does not parse, if any.
	Unparsed string
	// Unseen is set if the machine template is not in our view, although it may be in the autoscaler's.
	Unseen bool

	template map[string]any
}

// CapacityOf lays the annotations over the status of the machine template.
func CapacityOf(annotations map[string]string, template cluster.Ref, view *cluster.View) Capacity {
	c := Capacity{Resources: corev1.ResourceList{}, Annotations: annotations}
	if IsTemplate(template) {
		object, presence := view.Get(template)
		if presence == cluster.Found {
			c.template = object.Object
		}
		// A provider fills in the status of a template that is yet to be applied.
		c.Unseen = presence == cluster.Unknown || (view.IsInput(template) && c.template["status"] == nil)
	}
	c.reported(fieldpath.Map(c.template, "status.capacity"))
	c.Resources[corev1.ResourcePods] = *resource.NewQuantity(defaultPods, resource.DecimalSI)
	c.annotated("cpu", corev1.ResourceCPU, false)
	c.annotated("memory", corev1.ResourceMemory, false)
	c.annotated("ephemeral-disk", corev1.ResourceEphemeralStorage, false)
	c.annotated("maxPods", corev1.ResourcePods, true)
	c.annotated("gpu-count", corev1.ResourceName(annotations[GPUTypeKey]), true)
	return c
}

// ScalesFromZero reports whether the autoscaler can build a node from the capacity.
func (c Capacity) ScalesFromZero() bool {
	return c.Unparsed == "" && !c.Resources.Cpu().IsZero() && !c.Resources.Memory().IsZero()
}

func (c *Capacity) reported(amounts map[string]any) {
	for name, amount := range amounts {
		text, isText := amount.(string)
		if !isText {
			// The autoscaler reads the map as one of strings, or not at all.
			clear(c.Resources)
			return
		}
		c.put(corev1.ResourceName(name), text)
	}
}

func (c *Capacity) annotated(suffix string, name corev1.ResourceName, integer bool) {
	amount := c.Annotations[CapacityPrefix+suffix]
	if amount == "" {
		return
	}
	_, err := strconv.ParseInt(amount, 10, 64)
	if (integer && err != nil) || !c.put(name, amount) {
		c.Unparsed = CapacityPrefix + suffix
	}
}

// put reports whether the amount is a quantity.
func (c *Capacity) put(name corev1.ResourceName, amount string) bool {
	quantity, ok := shape.Quantity(amount)
	if ok && name != "" && !quantity.IsZero() {
		c.Resources[name] = quantity
	}
	return ok
}
