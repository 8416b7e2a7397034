package nodegroup

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/autoscaler"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/scheduler"
)

// Home names the place where a group's annotations are edited.
func Home(g autoscaler.Group) string {
	labels := g.GetLabels()
	if entry := labels[DeploymentLabel] + labels[PoolLabel]; entry != "" {
		return fmt.Sprintf("entry %s in the topology of Cluster %s/%s", entry, g.GetNamespace(), g.ClusterName())
	}
	return g.Ref().String()
}

// Short gives "min-size" or "max-size".
func Short(key string) string { return key[len(key)-len("min-size"):] }

// BoundsFault says, as a clause, why the autoscaler rejects bad bounds.
func BoundsFault(b autoscaler.Bounds) string {
	switch b.Fault {
	case autoscaler.MinAboveMax:
		return fmt.Sprintf("min-size %d is above max-size %d", b.Min, b.Max)
	case autoscaler.MinAlone:
		return fmt.Sprintf("min-size is %d, and the absent max-size counts as 0", b.Min)
	}
	return fmt.Sprintf("%s is %.40q, which is no integer from 0 up", Short(b.Key), b.Written)
}

// BoundsFix is the remedy for a group's bad bounds.
func BoundsFix(g autoscaler.Group) string {
	return "Set both size annotations on " + Home(g) + " to integers, with 0 <= min-size <= max-size."
}

// Spoiled says, as a clause, how one group's bad bounds stop the others.
func Spoiled(spoiler autoscaler.Group) string {
	return "the bad bounds of " + spoiler.GetName() + " stop the autoscaler for all groups: " + BoundsFault(spoiler.Bounds)
}

// Stuck says, as a clause, why a group cannot scale from zero.
func Stuck(c autoscaler.Capacity) string {
	if c.Unparsed != "" {
		return fmt.Sprintf("the capacity annotation %s is %.40q, which does not parse", strings.TrimPrefix(c.Unparsed, autoscaler.CapacityPrefix), c.Annotations[c.Unparsed])
	}
	return "neither its annotations nor its machine template give both cpu and memory"
}

// StuckFix is the remedy for Stuck, as a clause.
func StuckFix(c autoscaler.Capacity) string {
	if c.Unparsed != "" {
		return "Correct " + c.Unparsed
	}
	return "Add the annotations " + autoscaler.CapacityPrefix + "cpu and " + autoscaler.CapacityPrefix + "memory"
}

// GPUFault says, as a clause, why GPUs that the annotations mention do not reach the imagined node,
// and which annotation, set to which value, mends it.
func GPUFault(c autoscaler.Capacity) (fault, key, value string) {
	count, kind := strings.TrimLeft(c.Annotations[autoscaler.GPUCountKey], "+0"), c.Annotations[autoscaler.GPUTypeKey]
	hasGPUs := slices.ContainsFunc(slices.Collect(maps.Keys(c.Resources)), scheduler.IsExtended)
	switch {
	case hasGPUs || c.Annotations[autoscaler.DriverKey] != "":
	case count != "" && kind == "":
		return "without gpu-type the autoscaler imagines its nodes without GPUs", autoscaler.GPUTypeKey, string(autoscaler.GPU)
	case count != "" && !strings.Contains(kind, "/"):
		return fmt.Sprintf("gpu-type %.40q is no resource name, so the autoscaler imagines its nodes without %s", kind, autoscaler.GPU), autoscaler.GPUTypeKey, string(autoscaler.GPU)
	case count == "" && kind != "":
		return "without a gpu-count above 0 the autoscaler imagines its nodes without GPUs", autoscaler.GPUCountKey, "COUNT"
	}
	return "", "", ""
}
