package admission

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/demand"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/apiserver"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

const limitRangeRule = "placement/limit-range"

var limitRange = rules.Rule{
	ID:    limitRangeRule,
	Stage: rules.Validate,
	Reads: []rules.Read{resourceRead, limitRangeRead},
	Doc: "A LimitRange refuses a container, a pod or a volume claim that asks for more than its maximum or less than its minimum. " +
		"It also refuses a limit too far above its request, and a request above the default limit that it supplies.",
	Run: checkLimitRanges,
}

func checkLimitRanges(pass *rules.Pass) (decisions []rules.Decision) {
	if (pass.Kind != kinds.Pod && pass.Kind != kinds.VolumeClaim) || !demand.AdmitsAnew(pass) {
		return nil
	}
	ranges, _ := apiserver.LimitRanges(pass.Cluster, pass.Object.GetNamespace())
	if len(ranges) == 0 {
		return nil
	}
	if pass.Kind == kinds.VolumeClaim {
		claim, _ := cluster.As[corev1.PersistentVolumeClaim](pass.Object)
		for _, breach := range apiserver.ClaimBreaches(claim, pass.Cluster) {
			decisions = append(decisions, wordBreach(breach, "The claim", "spec.resources.requests"))
		}
		return decisions
	}
	pod := pass.Finished().Pod
	for _, breach := range apiserver.PodBreaches(pod, pass.Cluster) {
		if breach.Container >= 0 {
			decisions = append(decisions, containerBreach(pass, breach))
		} else {
			decisions = append(decisions, wordBreach(breach, "The pod as a whole", "spec.containers"))
		}
	}
	return decisions
}

func containerBreach(pass *rules.Pass, breach apiserver.Breach) rules.Decision {
	pod := pass.Finished().Pod
	who := "Container " + slices.Collect(apiserver.Containers(pod))[breach.Container].Name
	amount, field := writtenAt(pass, apiserver.ContainerField(pod, breach.Container)).amount(breach.Resource, breach.Bound != apiserver.Min)
	decision := wordBreach(breach, who, field)
	switch {
	case amount == nil:
	case breach.Bound == apiserver.Max:
		decision.Summary = fmt.Sprintf("%s asks for %s %s, and %s allows at most %s.", who, amount, breach.Resource, breach.Range, &breach.Allowed)
	case breach.Bound == apiserver.Min:
		decision.Summary = fmt.Sprintf("%s asks for %s %s, and %s demands at least %s.", who, amount, breach.Resource, breach.Range, &breach.Allowed)
	}
	return decision
}

func wordBreach(breach apiserver.Breach, who, field string) rules.Decision {
	decision := rules.Decision{Outcome: rules.Deny, Field: field, RefusedBy: rules.ByLimitRange}
	allowed := &breach.Allowed
	switch breach.Bound {
	case apiserver.Max:
		decision.Summary = fmt.Sprintf("%s is not held to the %s %s that %s allows at most.", who, allowed, breach.Resource, breach.Range)
		decision.Fix = fmt.Sprintf("Ask for at most %s, or have an administrator raise the maximum.", allowed)
	case apiserver.Min:
		decision.Summary = fmt.Sprintf("%s requests less %s than the %s that %s demands.", who, breach.Resource, allowed, breach.Range)
		decision.Fix = fmt.Sprintf("Ask for at least %s.", allowed)
	case apiserver.MaxRatio:
		decision.Summary = fmt.Sprintf("%s needs a limit of %s that is at most %s times its request, by %s.", who, breach.Resource, allowed, breach.Range)
		decision.Fix = "Set both the request and the limit, and bring them closer together."
	}
	return decision
}
