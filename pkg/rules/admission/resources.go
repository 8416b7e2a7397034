package admission

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/apiserver"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/scheduler"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/internal/demand"
)

const (
	limitRangeRule   = "placement/limit-range"
	runtimeClassRule = "placement/runtime-class"
)

var invalidResources = rules.Rule{
	ID:    "placement/invalid-resources",
	Stage: rules.Validate,
	Kinds: pods,
	Reads: []rules.Read{resourceRead, limitRangeRead},
	Doc: "The API server refuses a container's resources. A request may not be above its limit. " +
		"GPUs and other extended resources come in whole numbers, and need a limit that equals the request.",
	Run: checkResources,
}

var limitRange = rules.Rule{
	ID:    limitRangeRule,
	Stage: rules.Validate,
	Kinds: pods,
	Reads: []rules.Read{resourceRead, limitRangeRead},
	Doc:   "A LimitRange refuses a container that asks for more than its maximum or less than its minimum, or for more than the default limit that it supplies.",
	Run:   checkLimitRanges,
}

var runtimeClass = rules.Rule{
	ID:    runtimeClassRule,
	Stage: rules.Validate,
	Kinds: pods,
	Reads: []rules.Read{runtimeClassRead, {Kind: kinds.Pod, Fields: []string{"spec.runtimeClassName", "spec.nodeSelector"}}},
	Doc:   "The API server refuses a pod whose RuntimeClass does not exist, or contradicts its nodeSelector.",
	Run:   checkRuntimeClass,
}

// container is what one container asks for, as written.
type container struct {
	name, field      string
	requests, limits corev1.ResourceList
}

// containersOf reads the maps directly, which costs far less than converting the pod.
func containersOf(pass *rules.Pass) (all []container) {
	for _, list := range []string{"spec.containers", "spec.initContainers"} {
		for i, entry := range fieldpath.List(pass.Object.Object, list) {
			fields, _ := entry.(map[string]any)
			resources, _ := fields["resources"].(map[string]any)
			name, _ := fields["name"].(string)
			all = append(all, container{name, fieldpath.Index(list, i) + ".resources", quantities(resources["requests"]), quantities(resources["limits"])})
		}
	}
	return all
}

func quantities(written any) (list corev1.ResourceList) {
	entries, _ := written.(map[string]any)
	for name, value := range entries {
		if quantity, err := resource.ParseQuantity(fmt.Sprint(value)); err == nil {
			if list == nil {
				list = corev1.ResourceList{}
			}
			list[corev1.ResourceName(name)] = quantity
		}
	}
	return list
}

func sortedNames(lists ...corev1.ResourceList) (all []corev1.ResourceName) {
	for _, list := range lists {
		all = slices.AppendSeq(all, maps.Keys(list))
	}
	slices.Sort(all)
	return slices.Compact(all)
}

func (c container) at(list string, name corev1.ResourceName) string {
	return fieldpath.Key(c.field+"."+list, string(name))
}

func (c container) deny(field, fix string, edit any, format string, args ...any) rules.Decision {
	decision := rules.Decision{Outcome: rules.Deny, Field: field, Summary: "Container " + c.name + " " + fmt.Sprintf(format, args...) + ".", Fix: fix}
	if edit != nil {
		decision.Edits = []rules.Edit{{Field: field, Value: edit}}
	}
	return decision
}

func checkResources(pass *rules.Pass) (decisions []rules.Decision) {
	if !demand.AdmitsAnew(pass) {
		return nil
	}
	for _, c := range containersOf(pass) {
		for _, name := range sortedNames(c.requests, c.limits) {
			request, requested := c.requests[name]
			limit, limited := c.limits[name]
			if !requested {
				request = limit
			}
			switch extended := scheduler.IsExtended(name); {
			case extended && request.MilliValue()%1000 != 0:
				field := c.at("limits", name)
				if requested {
					field = c.at("requests", name)
				}
				decisions = append(decisions, c.deny(field, "Ask for a whole number. To share a GPU, use a MIG profile or a time-sliced resource that the nodes offer.",
					nil, "asks for %s %s, which comes in whole numbers only", request.AsDec(), name))
			case extended && !limited && (pass.Parent != nil || !defaultLimitIs(pass, name, request)):
				decisions = append(decisions, c.deny(c.at("limits", name), fmt.Sprintf("Add the limit %s: %s.", name, &request),
					request.String(), "requests %s %s without a limit, and the two must be equal", &request, name))
			case limited && (request.Cmp(limit) > 0 || (extended && request.Cmp(limit) != 0)):
				rule := "a request may not be above its limit"
				if extended {
					rule = "the two must be equal"
				}
				decisions = append(decisions, c.deny(c.at("limits", name), fmt.Sprintf("Set the limit to %s, or the request to %s.", &request, &limit),
					request.String(), "requests %s %s with a limit of %s, and %s", &request, name, &limit, rule))
			}
		}
	}
	return decisions
}

type limitRangesKey string

// containerLimit is one LimitRange's entry for containers.
type containerLimit struct {
	corev1.LimitRangeItem
	ref cluster.Ref
}

func containerLimits(pass *rules.Pass) []containerLimit {
	namespace := pass.Object.GetNamespace()
	return rules.Memo(pass, limitRangesKey(namespace), func() (items []containerLimit) {
		ranges, _ := apiserver.LimitRanges(pass.Cluster, namespace)
		for _, each := range ranges {
			for _, item := range each.Spec.Limits {
				if item.Type == corev1.LimitTypeContainer {
					items = append(items, containerLimit{item, pass.Ref(kinds.LimitRange, each.Name)})
				}
			}
		}
		return items
	})
}

func defaultLimitIs(pass *rules.Pass, name corev1.ResourceName, wanted resource.Quantity) bool {
	return slices.ContainsFunc(containerLimits(pass), func(item containerLimit) bool {
		limit, supplied := item.Default[name]
		return supplied && limit.Cmp(wanted) == 0
	})
}

func checkLimitRanges(pass *rules.Pass) (decisions []rules.Decision) {
	if !demand.AdmitsAnew(pass) {
		return nil
	}
	for _, item := range containerLimits(pass) {
		for _, c := range containersOf(pass) {
			for _, name := range sortedNames(c.requests, c.limits) {
				if decision, denied := item.check(c, name); denied {
					decision.ServerWord = "usage per"
					decisions = append(decisions, decision)
				}
			}
		}
	}
	return decisions
}

func (l containerLimit) check(c container, name corev1.ResourceName) (rules.Decision, bool) {
	request, requested := c.requests[name]
	limit, limited := c.limits[name]
	most, capped := l.Max[name]
	least, floored := l.Min[name]
	supplied, defaulted := l.Default[name]
	lower, upper := c.at("requests", name), c.at("limits", name)
	if !requested {
		request, lower = limit, upper
	} else if !limited {
		limit, upper = request, lower
	}
	switch {
	case capped && limit.Cmp(most) > 0:
		return c.deny(upper, fmt.Sprintf("Ask for at most %s, or have an administrator raise the maximum.", &most), nil,
			"asks for %s %s, and %s allows at most %s", &limit, name, l.ref, &most), true
	case floored && request.Cmp(least) < 0:
		return c.deny(lower, fmt.Sprintf("Ask for at least %s.", &least), nil, "asks for %s %s, and %s demands at least %s", &request, name, l.ref, &least), true
	case !limited && defaulted && request.Cmp(supplied) > 0 && !scheduler.IsExtended(name):
		return c.deny(c.at("limits", name), fmt.Sprintf("Add a limit of at least %s.", &request), request.String(),
			"requests %s %s, above the default limit of %s that %s gives it", &request, name, &supplied, l.ref), true
	}
	return rules.Decision{}, false
}

func checkRuntimeClass(pass *rules.Pass) (decisions []rules.Decision) {
	const field = "spec.runtimeClassName"
	if name, _ := pass.Get(field).(string); name == "" || !demand.AdmitsAnew(pass) {
		return nil
	}
	class, ref, presence := apiserver.RuntimeClassOf(pass.Pod(), pass.Cluster)
	switch {
	case presence == cluster.Unknown:
		pass.Assume(fmt.Sprintf("%s %s, and is taken to exist and to add nothing to its pods.", ref, pass.Cluster.Missing(ref)))
		return nil
	case presence == cluster.Absent:
		return []rules.Decision{missingClass(pass, field, ref)}
	case class.Scheduling == nil:
		return nil
	}
	for _, key := range slices.Sorted(maps.Keys(class.Scheduling.NodeSelector)) {
		if own, set := pass.Pod().Spec.NodeSelector[key]; set && own != class.Scheduling.NodeSelector[key] {
			entry := fieldpath.Key("spec.nodeSelector", key)
			decisions = append(decisions, rules.Decision{
				Outcome: rules.Deny, Field: entry, Edits: []rules.Edit{{Field: entry}},
				Summary: fmt.Sprintf("The nodeSelector has %s=%s, and %s demands %s.", key, own, ref, class.Scheduling.NodeSelector[key]),
				Fix:     fmt.Sprintf("Remove that entry from %s, or use another class.", pass.Author()),
			})
		}
	}
	return decisions
}
