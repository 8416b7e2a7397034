package admission

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/suggest"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/apiserver"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

var standardResources = []string{"cpu", "memory", "ephemeral-storage"}

func isResources(path string) bool { return strings.Contains(outline(path), "ontainers[].resources") }

// written is what one container asks for in the file.
type written struct {
	corev1.ResourceRequirements
	// field is the path of its resources.
	field string
}

func writtenAt(pass *rules.Pass, container string) written {
	path := container + ".resources"
	resources, _ := cluster.As[corev1.ResourceRequirements](&unstructured.Unstructured{Object: fieldpath.Map(pass.Object.Object, path)})
	return written{*resources, path}
}

func (w written) request(name corev1.ResourceName) string {
	return fieldpath.Key(w.field+".requests", string(name))
}
func (w written) limit(name corev1.ResourceName) string {
	return fieldpath.Key(w.field+".limits", string(name))
}

// amount returns what the file says of a resource, and where. It prefers the request, or else the limit.
func (w written) amount(name corev1.ResourceName, preferLimit bool) (*resource.Quantity, string) {
	request, requested := w.Requests[name]
	limit, limited := w.Limits[name]
	switch {
	case limited && (preferLimit || !requested):
		return &limit, w.limit(name)
	case requested:
		return &request, w.request(name)
	}
	return nil, w.field
}

// resources words a fault in a container's resources. The server names the resource only where the fault is in one entry.
func (f fault) resources() []rules.Decision {
	own := writtenAt(f.pass, f.containerField())
	steps := fieldpath.Split(strings.TrimPrefix(f.Field, own.field+"."))
	switch {
	case steps[0] == "claims" && f.Type == field.ErrorTypeNotFound:
		return one(fmt.Sprintf("%s uses the claim %s, which is not among the pod's resourceClaims.", f.container(), f.Value), "Correct the name, or add the claim there.")
	case steps[0] != "limits" && steps[0] != "requests":
		return nil
	case len(steps) == 2:
		return f.badEntry(own, corev1.ResourceName(steps[1]))
	}
	return f.mismatches(own)
}

func (f fault) badEntry(own written, name corev1.ResourceName) []rules.Decision {
	amount, path := own.amount(name, false)
	if amount == nil {
		return nil
	}
	decision := rules.Decision{Field: path}
	switch {
	case f.Value == string(name):
		decision.Summary = fmt.Sprintf("%s asks for %q, which is not a resource of containers.", f.container(), name)
		decision.Fix = "Use cpu, memory, ephemeral-storage, or a name with its vendor's domain, such as nvidia.com/gpu."
		meant, near := suggest.Close(string(name), standardResources)
		if strings.EqualFold(strings.TrimSuffix(string(name), "s"), "gpu") {
			meant, near = "nvidia.com/gpu", true
		}
		if near {
			decision.Fix = fmt.Sprintf("Write %s.", meant)
			decision.Edits = []rules.Edit{{Field: path}, {Field: strings.TrimSuffix(path, string(name)+"]") + meant + "]", Value: amount.String()}}
		}
	case amount.Sign() < 0:
		decision.Summary, decision.Fix = fmt.Sprintf("%s asks for a negative amount of %s.", f.container(), name), "Ask for 0 or more."
	case amount.MilliValue()%1000 != 0 && !overcommits(name):
		decision.Summary = fmt.Sprintf("%s asks for %s %s, which comes in whole numbers only.", f.container(), amount.AsDec(), name)
		decision.Fix = "Ask for a whole number. To share a GPU, use a MIG profile or a time-sliced resource that the nodes offer."
	default:
		return nil
	}
	return []rules.Decision{decision}
}

// overcommits is true of a resource whose request may be below its limit.
func overcommits(name corev1.ResourceName) bool {
	return !strings.Contains(string(name), "/") && !strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix)
}

// mismatches finds the requests that do not go with their limits.
func (f fault) mismatches(own written) (decisions []rules.Decision) {
	limits := own.Limits
	if f.pass.Kind == kinds.Pod && f.pass.Old == nil {
		limits = finishedContainer(f.pass, f.containerField()).Resources.Limits
	}
	for _, name := range slices.Sorted(maps.Keys(own.Requests)) {
		request := own.Requests[name]
		limit, limited := limits[name]
		_, stated := own.Limits[name]
		decision := rules.Decision{
			Field: own.limit(name), Edits: []rules.Edit{{Field: own.limit(name), Value: request.String()}},
			Fix: fmt.Sprintf("Set the limit to %s, or the request to %s.", &request, &limit),
		}
		asks := fmt.Sprintf("%s requests %s %s", f.container(), &request, name)
		switch order := request.Cmp(limit); {
		case overcommits(name) && (!limited || order <= 0), limited && order == 0:
			continue
		case !stated && overcommits(name):
			decision.Rule = limitRangeRule
			decision.Summary = fmt.Sprintf("%s, above the default limit of %s that a LimitRange gives it.", asks, &limit)
			decision.Fix = fmt.Sprintf("Add a limit of at least %s.", &request)
		case !stated:
			decision.Summary, decision.Fix = asks+" without a limit, and the two must be equal.", fmt.Sprintf("Add the limit %s: %s.", name, &request)
		case overcommits(name):
			decision.Summary = fmt.Sprintf("%s with a limit of %s, and a request may not be above its limit.", asks, &limit)
		default:
			decision.Summary = fmt.Sprintf("%s with a limit of %s, and the two must be equal.", asks, &limit)
		}
		decisions = append(decisions, decision)
	}
	return decisions
}

func finishedContainer(pass *rules.Pass, path string) *corev1.Container {
	pod := pass.Finished().Pod
	for i, container := range slices.Collect(apiserver.Containers(pod)) {
		if apiserver.ContainerField(pod, i) == path {
			return container
		}
	}
	return &corev1.Container{}
}
