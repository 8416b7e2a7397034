package gangs

import (
	"fmt"
	"maps"
	"slices"
	"strings"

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
	if pass.Kind != kinds.Pod || schedulerOf(pass) == nil || !slices.Contains(pass.Schedule.Pods, pass) || demand.Of(pass).Idle || pass.Result.Obstacle() != nil {
		return nil
	}
	field := shareField(pass)
	if field == "" {
		return nil
	}
	s := schedulerOf(pass)
	return []rules.Decision{{
		Outcome: rules.Unknown, Field: field, Headline: "asks for a part of a GPU, and only " + s.title + " knows whether it fits",
		Summary: fmt.Sprintf("What is left of each shared GPU is not modelled, so nodes that pass the other filters may have no room for %s.", field),
		Fix:     "Once the pod exists, explain it for the scheduler's own answer.",
	}}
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
	least := *capacity.Fit
	for i, pod := range root.Schedule.Pods {
		if group := root.Schedule.Groups[i]; pod.Decoded && shareField(pod) != "" {
			least = max(least-(group.Count-group.Running), 0)
		}
	}
	if least == *capacity.Fit {
		return
	}
	if capacity.FitAtMost == nil {
		capacity.FitAtMost = capacity.Fit
	}
	capacity.Fit = &least
}
