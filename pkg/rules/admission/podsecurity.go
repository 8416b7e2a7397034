package admission

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/demand"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/apiserver"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

var podSecurity = rules.Rule{
	ID:    "admission/pod-security",
	Stage: rules.Validate,
	Kinds: pods,
	Reads: []rules.Read{{Kind: kinds.Namespace}},
	Doc: "Pod Security refuses a pod that breaks the level which its Namespace enforces. The pod's workload is admitted all the same. " +
		"A level that the Namespace only warns of gives a warning.\n\n" +
		"The server's own configuration can set a default level and exempt some users, namespaces and runtime classes. Nobody can read it, so it is taken to do neither.",
	Run: checkPodSecurity,
}

// securityFixes has the field and the fix for each of upstream's checks. A field is below the container or the pod spec.
var securityFixes = map[string]struct{ field, fix string }{
	"privileged":                {"securityContext.privileged", "Remove privileged: true"},
	"hostNamespaces":            {"", "Remove hostNetwork, hostPID and hostIPC"},
	"hostPorts":                 {"ports", "Remove the hostPort"},
	"hostPathVolumes":           {"", "Use a claim, an emptyDir or a device plugin's resource in place of the hostPath"},
	"restrictedVolumes":         {"", "Use a claim, an emptyDir, a ConfigMap or a Secret in place of that volume"},
	"capabilities_baseline":     {"securityContext.capabilities", "Remove those capabilities"},
	"capabilities_restricted":   {"securityContext.capabilities", "Drop ALL capabilities in each container, and add none but NET_BIND_SERVICE"},
	"allowPrivilegeEscalation":  {"securityContext.allowPrivilegeEscalation", "Set allowPrivilegeEscalation: false in each container's securityContext"},
	"runAsNonRoot":              {"securityContext.runAsNonRoot", "Set runAsNonRoot: true in the pod's securityContext"},
	"runAsUser":                 {"securityContext.runAsUser", "Set runAsUser to another user than 0"},
	"seccompProfile_baseline":   {"securityContext.seccompProfile", "Set the seccompProfile's type to RuntimeDefault"},
	"seccompProfile_restricted": {"securityContext.seccompProfile", "Set seccompProfile: {type: RuntimeDefault} in the pod's securityContext"},
	"sysctls":                   {"securityContext.sysctls", "Remove those sysctls"},
}

type standardsKey string

type standards struct{ enforced, warned apiserver.Standard }

func standardsOf(pass *rules.Pass) standards {
	name := pass.Object.GetNamespace()
	return rules.Memo(pass, standardsKey(name), func() standards {
		return cluster.Optional(pass.Cluster, func() (found standards) {
			labels, known := pass.Cluster.NamespaceLabels(name)
			if !known && !pass.Cluster.Local() {
				ref := cluster.Ref{Kind: kinds.Namespace, Name: name}
				pass.Assume(fmt.Sprintf("%s %s, and is taken to exist and to enforce no Pod Security level.", ref, pass.Cluster.Missing(ref)))
			}
			found.enforced, found.warned = pass.Kubernetes().Standards(labels)
			return found
		})
	})
}

func checkPodSecurity(pass *rules.Pass) (decisions []rules.Decision) {
	if !demand.AdmitsAnew(pass) && !changesImage(pass) {
		return nil
	}
	levels := standardsOf(pass)
	if !levels.enforced.Restricts() && !levels.warned.Restricts() {
		return nil
	}
	namespace := cluster.Ref{Kind: kinds.Namespace, Name: pass.Object.GetNamespace()}
	// Of a template that a controller supplies, only the requests are modelled.
	if pass.FromSnapshot() || (pass.Parent != nil && pass.From.Paths == nil) {
		if levels.enforced.Restricts() && !pass.Trial {
			pass.Assume(fmt.Sprintf("%s enforces the Pod Security level %s. A pod that is only partly in view is taken to meet it.", namespace, levels.enforced.Level))
		}
		return nil
	}
	pod := pass.Finished().Pod
	standard, outcome, verb := levels.enforced, rules.Deny, "enforces"
	violations := standard.Violations(pod)
	if len(violations) == 0 {
		standard, outcome, verb = levels.warned, rules.Warn, "warns of"
		violations = standard.Violations(pod)
	}
	for _, violation := range violations {
		known := securityFixes[violation.Check]
		decisions = append(decisions, rules.Decision{
			Outcome: outcome, RefusedBy: rules.ByPodSecurity, Field: violationField(pass, pod, violation, known.field),
			Summary: fmt.Sprintf("Pod Security level %s forbids %s. The server says: %s.", standard.Level, violation.Reason, violation.Detail),
			Fix:     cmp.Or(known.fix, "Remove what is named") + ", or ask an administrator for a namespace with a looser level.",
			Because: []rules.Evidence{rules.Fact(namespace, fmt.Sprintf("%s the level %s", verb, standard.Level))},
		})
	}
	return decisions
}

// changesImage is true of the one sort of update to a pod that is judged again.
func changesImage(pass *rules.Pass) bool {
	if pass.Operation != rules.Update || pass.Cluster.Trimmed() {
		return false
	}
	old, _ := cluster.As[corev1.Pod](pass.Old)
	return !slices.EqualFunc(slices.Collect(apiserver.Containers(old)), slices.Collect(apiserver.Containers(pass.Pod())),
		func(a, b *corev1.Container) bool { return a.Image == b.Image })
}

func violationField(pass *rules.Pass, pod *corev1.Pod, violation apiserver.Violation, field string) string {
	switch {
	case violation.Volume >= 0:
		return fieldpath.Index("spec.volumes", violation.Volume)
	case violation.Container >= 0:
		return fieldpath.Child(apiserver.ContainerField(pod, violation.Container), field)
	case field != "":
		return "spec." + field
	}
	for _, shared := range []string{"spec.hostNetwork", "spec.hostPID", "spec.hostIPC"} {
		if violation.Check == "hostNamespaces" && pass.Get(shared) == true {
			return shared
		}
	}
	return "spec"
}
