package nvlink

import (
	"fmt"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/internal/words"
)

var onPods = []schema.GroupKind{kinds.Pod}

var missingTemplate = rules.Rule{
	ID: "nvlink/missing-domain", Stage: rules.Place, Kinds: onPods, Reads: reads, Run: inCluster(checkTemplate),
	Doc: "The ComputeDomain that a pod claims, or the ResourceClaimTemplate that NVIDIA's DRA driver makes from it, is missing. " +
		"Without the template the pod has no claim, and the scheduler does not consider it.",
}

func checkTemplate(s *subject) []rules.Decision {
	if s.template == "" || s.presumed(s.request) {
		return nil
	}
	ref := s.Ref(kinds.DeviceClaimTemplate, s.template)
	_, presence := s.Cluster.Get(ref)
	_, allDomains := s.Cluster.List(cluster.Query{Kind: domainKind, Namespace: ref.Namespace})
	switch needed := s.claim == "" && !s.placed(); {
	case needed && presence == cluster.Unknown:
		return []rules.Decision{s.NotInView(s.field, "Whether the pod gets its NVLink claim", ref)}
	case needed && presence == cluster.Absent:
		return s.withoutTemplate(ref, allDomains)
	case s.domain != nil:
		return nil
	case !allDomains:
		return s.unlisted("Whether the pod's ComputeDomain exists", domainKind)
	}
	return []rules.Decision{{
		Outcome: rules.Warn, Field: s.field,
		Summary: fmt.Sprintf("No ComputeDomain in view has the claim template %s, and the driver prepares a channel only for a domain that exists.", s.template),
		Fix:     "Create the ComputeDomain. Grove makes one only while its switch for multi-node NVLink is on.",
	}}
}

func (s *subject) withoutTemplate(ref cluster.Ref, allDomains bool) []rules.Decision {
	cause := fmt.Sprintf("claim template %s %s", s.template, s.Cluster.Missing(ref))
	maker, fix := "NVIDIA's DRA driver makes it from the ComputeDomain", "Check that the ComputeDomain exists, and that the driver's controller runs."
	if s.domain != nil {
		maker = "NVIDIA's DRA driver makes it from ComputeDomain " + s.domain.GetName()
		fix = "The ComputeDomain exists, so have an administrator check that the driver's controller runs, and read its log."
	} else if allDomains {
		maker += ", which is missing too"
		fix = "Create the ComputeDomain, and check that the driver's controller runs. For a PodCliqueSet, Grove makes it only while its switch is on; see the set's status.lastErrors."
	}
	return s.refined(rules.MissingObject, fmt.Sprintf("%s, and not yet considered for a node: the DRA driver's %s", words.Pending(s.Pass), cause),
		fmt.Sprintf("Without template %s the pod gets no claim, and the scheduler does not try it. %s.", s.template, maker), fix)
}

var twoChannels = rules.Rule{
	ID: "nvlink/two-channels", Stage: rules.Place, Kinds: onPods, Run: onPod(checkOneChannel),
	Doc: "A pod claims two NVLink channels and a node has one, so it fits nowhere. Grove adds its claim beside one that the author wrote under another name.",
}

func checkOneChannel(s *subject) []rules.Decision {
	if len(s.all) < 2 || s.placed() {
		return nil
	}
	cause := fmt.Sprintf("claims %s and %s each ask for an NVLink channel, and a node has one", s.all[0].name, s.all[1].name)
	return s.refined(rules.NoNode, words.Pending(s.Pass)+": the "+cause, "The "+cause+".", fmt.Sprintf("Remove the claim %s from %s.", s.all[0].name, s.Author()))
}
