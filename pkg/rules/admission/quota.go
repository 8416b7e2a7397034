package admission

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/apiserver"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/scheduler"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/internal/demand"
)

const quotaRule = "placement/resource-quota"

var resourceQuota = rules.Rule{
	ID:    quotaRule,
	Stage: rules.Validate,
	Kinds: pods,
	Reads: []rules.Read{resourceRead, {Kind: kinds.ResourceQuota, Fields: []string{"spec.hard", "spec.scopes", "spec.scopeSelector", "status.used"}}},
	Doc: "The API server refuses a pod that would exceed a ResourceQuota of its namespace, or that leaves out the CPU or memory which it counts. " +
		"If only some of a workload's pods would exceed it, that is a warning. A quota with scopes is not checked.",
	Run: checkQuotas,
}

type quotasKey string

func checkQuotas(pass *rules.Pass) (decisions []rules.Decision) {
	namespace := pass.Object.GetNamespace()
	if !demand.AdmitsAnew(pass) {
		return nil
	}
	quotas := rules.Memo(pass, quotasKey(namespace), func() (all []*corev1.ResourceQuota) {
		objects := pass.Cluster.All(cluster.Query{Kind: kinds.ResourceQuota, Namespace: namespace})
		for _, object := range objects {
			if quota, ok := cluster.As[corev1.ResourceQuota](object); ok && len(quota.Spec.Scopes) == 0 && quota.Spec.ScopeSelector == nil {
				all = append(all, quota)
			} else {
				pass.Assume(fmt.Sprintf("%s has scopes or is malformed, and was not checked.", cluster.RefOf(object)))
			}
		}
		return all
	})
	if len(quotas) == 0 {
		return nil
	}
	need, root := demand.Of(pass), pass.Root()
	// Pods that the workload has already are part of what is in use.
	own := demand.OwnPods(pass)
	unseen := root.Operation != rules.Create && !own.Complete
	if pass.Trial && root.Operation == rules.Create {
		_, recreated := pass.Cluster.Stored(cluster.RefOf(root.Object))
		unseen = recreated == cluster.Found
	}
	if need.Idle || (root.Operation == rules.Stored && int64(len(own.Pods)) >= demand.Expected(root)) {
		return nil
	}
	finished := apiserver.Finish(pass.Pod(), pass.Cluster)
	pod := finished.Pod
	for _, quota := range quotas {
		// A LimitRange that is not in view may supply what is missing.
		if len(finished.Unknown) == 0 {
			decisions = append(decisions, unspecified(pass, pod, quota)...)
		}
		for _, entry := range sortedNames(quota.Spec.Hard) {
			// A job that its queue or its author holds makes its pods later, when other amounts are in use.
			if decision, exceeded := checkQuota(pass, pod, quota, entry, need.Later || unseen); exceeded {
				decisions = append(decisions, decision)
			}
		}
	}
	return decisions
}

// unspecified refuses the containers that leave out the CPU or memory which a quota counts.
func unspecified(pass *rules.Pass, pod *corev1.Pod, quota *corev1.ResourceQuota) (decisions []rules.Decision) {
	// Of a template that a controller supplies, only the requests are modelled.
	if pod.Spec.Resources != nil || (pass.Parent != nil && pass.Paths == nil) {
		return nil
	}
	finished := slices.Collect(apiserver.Containers(pod))
	for i, c := range containersOf(pass) {
		var lacking []string
		for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
			if has(quota.Spec.Hard, "limits."+name) && !has(finished[i].Resources.Limits, name) {
				lacking = append(lacking, "limits."+string(name))
			} else if (has(quota.Spec.Hard, name) || has(quota.Spec.Hard, "requests."+name)) && !has(finished[i].Resources.Requests, name) {
				lacking = append(lacking, "requests."+string(name))
			}
		}
		if len(lacking) > 0 {
			decisions = append(decisions, c.deny(c.field, fmt.Sprintf("Set %s for that container in %s.", phrase.And(lacking), pass.Author()), nil,
				"does not set %s, which %s demands of every container", phrase.And(lacking), pass.Ref(kinds.ResourceQuota, quota.Name)))
		}
	}
	return decisions
}

func has(list corev1.ResourceList, name corev1.ResourceName) bool {
	_, present := list[name]
	return present
}

// usage returns what a pod counts against one entry of a quota.
func usage(pod *corev1.Pod, entry corev1.ResourceName) scheduler.Amount {
	if entry == corev1.ResourcePods || entry == "count/pods" {
		return scheduler.Amount{Resource: corev1.ResourcePods, Value: 1}
	}
	list := scheduler.Requests(pod)
	name, ofLimits := strings.CutPrefix(string(entry), "limits.")
	if ofLimits {
		list = resourcehelper.PodLimits(pod, resourcehelper.PodResourcesOptions{})
	}
	name, ofRequests := strings.CutPrefix(name, corev1.DefaultResourceRequestsPrefix)
	used := scheduler.Amount{Resource: corev1.ResourceName(name)}
	// An extended resource counts only under requests.
	if ofRequests || !scheduler.IsExtended(used.Resource) {
		used.Value = scheduler.AmountsOf(list).Of(used.Resource)
	}
	return used
}

func checkQuota(pass *rules.Pass, pod *corev1.Pod, quota *corev1.ResourceQuota, entry corev1.ResourceName, ignoreUse bool) (rules.Decision, bool) {
	need := usage(pod, entry)
	if need.Value == 0 {
		return rules.Decision{}, false
	}
	amount := func(list corev1.ResourceList) scheduler.Amount {
		return scheduler.Amount{Resource: need.Resource, Value: scheduler.AmountsOf(corev1.ResourceList{need.Resource: list[entry]}).Of(need.Resource)}
	}
	hard, used := amount(quota.Spec.Hard), amount(quota.Status.Used)
	if ignoreUse {
		used.Value = 0
	}
	updated := pass.Root().Operation == rules.Update
	for _, object := range demand.OwnPods(pass).Pods {
		if replaced, ok := cluster.As[corev1.Pod](object); ok && updated {
			used.Value = max(used.Value-usage(replaced, entry).Value, 0)
		}
	}
	room, count := max(hard.Value-used.Value, 0)/need.Value, *cmp.Or(pass.Result.Count, new(int64(1)))
	ref := pass.Ref(kinds.ResourceQuota, quota.Name)
	state := fmt.Sprintf("%s of its %s %s are in use, and a pod needs %s", used.Quantity(), hard.Quantity(), entry, need.Quantity())
	decision := rules.Decision{
		Outcome: rules.Deny, Cause: rules.NoQuota, ServerWord: "quota", Field: "spec.containers", Summary: fmt.Sprintf("%s is exceeded: %s.", ref, state),
		Fix: fmt.Sprintf("Ask for less in %s, stop other pods of the namespace, or have an administrator raise the quota.", pass.Author()),
	}
	if room > 0 {
		decision.Outcome, decision.Summary = rules.Warn, fmt.Sprintf("%s lets only %d of %d pods be created: %s.", ref, room, count, state)
	}
	return decision, room == 0 || (room < count && pass.Root().Operation != rules.Stored)
}
