package admission

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/demand"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/apiserver"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

var resourceQuota = rules.Rule{
	ID:    "placement/resource-quota",
	Stage: rules.Validate,
	Reads: []rules.Read{
		resourceRead,
		{Kind: kinds.Pod, Fields: []string{"spec.activeDeadlineSeconds", "spec.priorityClassName", "spec.affinity"}},
		{Kind: kinds.ResourceQuota, Fields: []string{"spec.hard", "spec.scopes", "spec.scopeSelector", "status.used"}},
	},
	Doc: "The API server refuses a pod that would exceed a ResourceQuota of its namespace, or that leaves out the CPU or memory which it counts. " +
		"A quota with scopes counts only the pods within them. Volume claims, device claims and the number of objects of a kind are held to their quotas too. " +
		"If there is room for only some of a workload's pods, that is a warning, or a block if they work only together.",
	Run: checkQuotas,
}

func checkQuotas(pass *rules.Pass) []rules.Decision {
	switch {
	case !demand.AdmitsAnew(pass) || pass.Object.GetNamespace() == "":
		return nil
	case pass.Kind == kinds.Pod:
		return checkPodQuotas(pass)
	case pass.Parent != nil || pass.Trial:
		return nil
	}
	// Few quotas count other objects, so one that cannot be read leaves their verdict alone.
	return cluster.Optional(pass.Cluster, func() []rules.Decision { return checkObjectQuotas(pass) })
}

func checkObjectQuotas(pass *rules.Pass) []rules.Decision {
	quotas := apiserver.NewQuotas(pass.Cluster, pass.Object.GetNamespace())
	if quotas.Empty() {
		return nil
	}
	// The object may be there already, and among what is in use.
	_, presence := pass.Cluster.Stored(cluster.RefOf(pass.Object))
	if presence != cluster.Absent {
		quotas = quotas.Vacated()
	}
	var object runtime.Object = pass.Object
	typed := pass.Kubernetes().Defaulted(pass.Object)
	if typed != nil {
		object = typed
	}
	room, limit := quotas.Room(object)
	if room > 0 {
		return nil
	}
	return []rules.Decision{exceeded(limit, "spec", "this "+pass.Kind.Kind, "Ask for less, delete others in the namespace, or have an administrator raise the quota.")}
}

func checkPodQuotas(pass *rules.Pass) (decisions []rules.Decision) {
	quotas := apiserver.NewQuotas(pass.Cluster, pass.Object.GetNamespace())
	if quotas.Empty() {
		return nil
	}
	need, root, own := demand.Of(pass), pass.Root(), demand.OwnPods(pass)
	if need.Idle || (root.Operation == rules.Stored && int64(len(own.Pods)) >= demand.Expected(root)) {
		return nil
	}
	finished := pass.Finished()
	pod := finished.Pod
	if finished.PriorityUnknown && pod.Spec.PriorityClassName == "" && quotas.HasScope(corev1.ResourceQuotaScopePriorityClass) {
		pass.Assume("Which PriorityClass is the default is not in view, so a pod that names none is taken to be outside the quotas of every class.")
	}
	if pass.FromSnapshot() && (quotas.HasScope(corev1.ResourceQuotaScopeTerminating) || quotas.HasScope(corev1.ResourceQuotaScopeNotTerminating)) &&
		!pass.Cluster.Holds(cluster.Ref{Kind: kinds.Pod, Namespace: pod.Namespace}, "spec.activeDeadlineSeconds") {
		return nil
	}
	// A LimitRange that is not in view may supply what is missing, and of a controller's own template only the requests are modelled.
	if len(finished.Unknown) == 0 && (pass.Parent == nil || pass.From.Paths != nil) {
		for _, omission := range quotas.Omissions(pod) {
			decisions = append(decisions, omitted(pass, pod, omission))
		}
	}
	switch {
	// A job that its queue or its author holds makes its pods later, when other amounts are in use.
	case need.Later || ownUseUnknown(pass, own):
		quotas = quotas.Vacated()
	case root.Operation == rules.Update:
		for _, object := range own.Pods {
			replaced, _ := cluster.As[corev1.Pod](object)
			quotas.Charge(replaced, -1)
		}
	}
	room, limit := quotas.Room(pod)
	fix := fmt.Sprintf("Ask for less in %s, stop other pods of the namespace, or have an administrator raise the quota.", pass.Author())
	if room == 0 {
		decisions = append(decisions, exceeded(limit, "spec.containers", "a pod", fix))
	}
	return decisions
}

// ownUseUnknown reports whether some of what is in use may be the workload's own pods, which are not in view.
func ownUseUnknown(pass *rules.Pass, own demand.Owned) bool {
	root := pass.Root()
	if pass.Trial && root.Operation == rules.Create {
		_, presence := pass.Cluster.Stored(cluster.RefOf(root.Object))
		return presence == cluster.Found
	}
	return root.Operation != rules.Create && !own.Complete
}

func exceeded(limit *apiserver.Limit, field, who, fix string) rules.Decision {
	return rules.Decision{
		Outcome: rules.Deny, Cause: rules.NoQuota, WaitingHelps: limit.Need.Cmp(limit.Hard) <= 0, RefusedBy: rules.ByQuota, Field: field, Fix: fix,
		Gist:    fmt.Sprintf("%s is short of %s", limit.Quota, limit.Entry),
		Summary: fmt.Sprintf("%s is exceeded: %s of its %s %s are in use, and %s needs %s.", limit.Quota, &limit.Used, &limit.Hard, limit.Entry, who, &limit.Need),
	}
}

func omitted(pass *rules.Pass, pod *corev1.Pod, omission apiserver.Omission) rules.Decision {
	var fields []string
	for _, entry := range omission.Entries {
		field := string(entry)
		if !strings.Contains(field, ".") {
			field = corev1.DefaultResourceRequestsPrefix + field
		}
		// A limit supplies its request.
		if !slices.Contains(omission.Entries, corev1.ResourceName(strings.Replace(field, "requests.", "limits.", 1))) || strings.HasPrefix(field, "limits.") {
			fields = append(fields, field)
		}
	}
	slices.Sort(fields)
	lacking := phrase.And(slices.Compact(fields))
	name := slices.Collect(apiserver.Containers(pod))[omission.Container].Name
	return rules.Decision{
		Outcome: rules.Deny, RefusedBy: rules.ByQuota, Field: apiserver.ContainerField(pod, omission.Container) + ".resources",
		Summary: fmt.Sprintf("Container %s does not set %s, which %s demands of every container.", name, lacking, omission.Quota),
		Fix:     fmt.Sprintf("Set %s for that container in %s.", lacking, pass.Author()),
	}
}
