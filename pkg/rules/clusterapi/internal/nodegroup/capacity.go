package nodegroup

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/shape"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
)

// The capacity annotations that rules name, and the usual GPU resource.
const (
	GPUCountKey = CapacityPrefix + "gpu-count"
	GPUTypeKey  = CapacityPrefix + "gpu-type"
	DriverKey   = CapacityPrefix + "dra-driver"
	LabelsKey   = CapacityPrefix + "labels"
	TaintsKey   = CapacityPrefix + "taints"

	GPU corev1.ResourceName = "nvidia.com/gpu"

	defaultPods = 110
)

// Capacity is what the autoscaler knows of a group's machines before one runs.
type Capacity struct {
	Resources corev1.ResourceList
	// Unparsed is an annotation that does not parse, if any.
	Unparsed string
	// Unseen is set if the machine template is not in our view, although it may be in the autoscaler's.
	Unseen bool

	annotations map[string]string
	template    map[string]any
}

// CapacityOf lays the annotations over the status of the machine template.
func CapacityOf(annotations map[string]string, template cluster.Ref, view *cluster.View) Capacity {
	c := Capacity{Resources: corev1.ResourceList{}, annotations: annotations}
	if isTemplate(template) {
		object, presence := view.Get(template)
		if presence == cluster.Found {
			c.template = object.Object
		}
		// A provider fills in the status of a template that is yet to be applied.
		c.Unseen = presence == cluster.Unknown || (view.IsInput(template) && c.template["status"] == nil)
	}
	for name, amount := range fieldpath.Strings(c.template, "status.capacity") {
		c.put(corev1.ResourceName(name), amount)
	}
	c.Resources[corev1.ResourcePods] = *resource.NewQuantity(defaultPods, resource.DecimalSI)
	c.annotated("cpu", corev1.ResourceCPU, false)
	c.annotated("memory", corev1.ResourceMemory, false)
	c.annotated("ephemeral-disk", corev1.ResourceEphemeralStorage, false)
	c.annotated("maxPods", corev1.ResourcePods, true)
	c.annotated("gpu-count", corev1.ResourceName(annotations[GPUTypeKey]), true)
	return c
}

func (c *Capacity) annotated(suffix string, name corev1.ResourceName, integer bool) {
	amount := c.annotations[CapacityPrefix+suffix]
	if amount == "" {
		return
	}
	if _, err := strconv.ParseInt(amount, 10, 64); (integer && err != nil) || !c.put(name, amount) {
		c.Unparsed = CapacityPrefix + suffix
	}
}

// put reports whether the amount is a quantity.
func (c *Capacity) put(name corev1.ResourceName, amount string) bool {
	if shape.Check[resource.Quantity](amount, "") != nil {
		return false
	}
	quantity, err := resource.ParseQuantity(amount)
	if err == nil && name != "" && !quantity.IsZero() {
		c.Resources[name] = quantity
	}
	return err == nil
}

// Stuck says, as a clause, why the group cannot scale from zero. It is empty if it can.
func (c Capacity) Stuck() string {
	switch {
	case c.Unparsed != "":
		return fmt.Sprintf("the capacity annotation %s is %.40q, which does not parse", strings.TrimPrefix(c.Unparsed, CapacityPrefix), c.annotations[c.Unparsed])
	case c.Resources.Cpu().IsZero() || c.Resources.Memory().IsZero():
		return "neither its annotations nor its machine template give both cpu and memory"
	}
	return ""
}

// StuckFix is the remedy for Stuck, as a clause.
func (c Capacity) StuckFix() string {
	if c.Unparsed != "" {
		return "Correct " + c.Unparsed
	}
	return "Add the annotations " + CapacityPrefix + "cpu and " + CapacityPrefix + "memory"
}

// GPUFault says, as a clause, why GPUs that the annotations mention do not reach the imagined node,
// and which annotation, set to which value, mends it.
func (c Capacity) GPUFault() (fault, key, value string) {
	count, kind := strings.TrimLeft(c.annotations[GPUCountKey], "+0"), c.annotations[GPUTypeKey]
	hasGPUs := slices.ContainsFunc(slices.Collect(maps.Keys(c.Resources)), func(name corev1.ResourceName) bool { return strings.Contains(string(name), "/") })
	switch {
	case hasGPUs || c.annotations[DriverKey] != "":
	case count != "" && kind == "":
		return "without gpu-type the autoscaler imagines its nodes without GPUs", GPUTypeKey, string(GPU)
	case count != "" && !strings.Contains(kind, "/"):
		return fmt.Sprintf("gpu-type %.40q is no resource name, so the autoscaler imagines its nodes without %s", kind, GPU), GPUTypeKey, string(GPU)
	case count == "" && kind != "":
		return "without a gpu-count above 0 the autoscaler imagines its nodes without GPUs", GPUCountKey, "COUNT"
	}
	return "", "", ""
}
