package gangs

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/demand"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/scheduler"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// kaiShares are the annotations by which a pod asks KAI for a part of a GPU.
var kaiShares = []string{rules.AnnotationField("gpu-fraction"), rules.AnnotationField("gpu-memory")}

var sharedGPU = rules.Rule{
	ID: "gang/shared-gpu", Stage: rules.Place, Reads: []rules.Read{{Kind: kinds.Pod, Fields: kaiShares}}, Run: checkShares,
	Doc: "A pod asks KAI or Volcano for a part of a GPU. Only that scheduler knows what is left of each device, so whether the pod fits is unknown.",
}

func checkShares(pass *rules.Pass) []rules.Decision {
	if capacity := pass.Result.Capacity; capacity != nil && capacity.Fit != nil {
		doubtCapacity(pass, capacity)
	}
	if pass.Kind != kinds.Pod || schedulerOf(pass) == nil || pass.Result.Placement == nil || !slices.Contains(pass.Schedule.Pods, pass) || demand.Of(pass).Idle {
		return nil
	}
	field := shareField(pass)
	obstacle := pass.Result.Obstacle()
	if field == "" || (obstacle != nil && (!obstacle.Cause.LacksNode() || !fitsButForShare(pass))) {
		return nil
	}
	pass.Result.Placement.Overruled = true
	return []rules.Decision{{
		Outcome: rules.Unknown, Cause: rules.SharesDevice, Field: field,
		Headline: "asks for a part of a GPU, and only " + schedulerOf(pass).title + " knows whether it fits",
		Summary:  "What is left of each shared GPU is not modelled.",
		Fix:      "Once the pod exists and the scheduler has tried it, explain it for that scheduler's own answer.",
	}}
}

// isVolcanoShare reports whether a resource measures a part of a GPU, which Volcano does not hold against a node's allocatable.
func isVolcanoShare(name corev1.ResourceName) bool {
	return strings.HasPrefix(string(name), "volcano.sh/vgpu-") && name != "volcano.sh/vgpu-number"
}

func fitsButForShare(pass *rules.Pass) bool {
	pod := pass.Finished().Pod.DeepCopy()
	for _, container := range pod.Spec.Containers {
		maps.DeleteFunc(container.Resources.Requests, func(name corev1.ResourceName, _ resource.Quantity) bool { return isVolcanoShare(name) })
	}
	return len(pass.Scheduler().Evaluate(pass.CandidateOf(pod)).Fitting) > 0
}

// shareField returns where a pod asks for a part of a GPU, or "".
func shareField(pod *rules.Pass) string {
	switch schedulerOf(pod) {
	case kai:
		for _, field := range kaiShares {
			if pod.Get(field) != nil {
				return field
			}
		}
	case volcano:
		for _, name := range slices.Sorted(maps.Keys(scheduler.Requests(pod.Finished().Pod))) {
			if strings.HasPrefix(string(name), "volcano.sh/vgpu") || strings.HasPrefix(string(name), "volcano.sh/gpu") {
				return fieldpath.Key("spec.containers[0].resources.limits", string(name))
			}
		}
	}
	return ""
}

// doubtCapacity makes the count a range that does not rely on the pods with a share.
func doubtCapacity(root *rules.Pass, capacity *rules.Capacity) {
	doubted := int64(0)
	for i, pod := range root.Schedule.Pods {
		if slices.ContainsFunc(pod.Result.Decisions, func(d rules.Decision) bool { return d.Cause == rules.SharesDevice }) {
			doubted += root.Schedule.Groups[i].Count - root.Schedule.Groups[i].Running
		}
	}
	if doubted > 0 {
		most := *cmp.Or(capacity.FitAtMost, capacity.Fit)
		capacity.Fit, capacity.FitAtMost = new(max(*capacity.Fit-doubted, 0)), new(min(most+doubted, capacity.Wanted))
	}
}
