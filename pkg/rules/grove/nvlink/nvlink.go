// Package nvlink models what a pod's claim on an NVLink channel needs at run time.
// It stands apart from Grove's rules because a pod can have such a claim without Grove.
package nvlink

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/demand"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/internal/words"
)

const (
	channelClass   = words.ChannelClass
	partitionLabel = "nvidia.com/gpu.clique"
	gpuResource    = "nvidia.com/gpu"
	groveClaim     = "mnnvl-claim"

	claimsField         = "spec.resourceClaims"
	domainTemplateField = "spec.channel.resourceClaimTemplate.name"
)

var (
	domainKind = schema.GroupKind{Group: "resource.nvidia.com", Kind: "ComputeDomain"}

	// classFields are where a request names its class, in v1 and in v1beta1.
	classFields = []string{"exactly.deviceClassName", "deviceClassName"}
)

// System returns the rules.
func System() rules.System {
	return rules.System{Rules: []rules.Rule{noDriver, channelTaken, tooFewNodes, partitions, twoChannels, domainNotReady, missingTemplate, domainTemplate}}
}

var reads = []rules.Read{
	{Kind: kinds.Pod, Fields: []string{claimsField, "spec.nodeName", "status.phase", "status.resourceClaimStatuses"}},
	{Kind: domainKind, Fields: []string{domainTemplateField, "status.status", "status.nodes[*].name", "status.nodes[*].status", "status.nodes[*].cliqueID"}},
}

// request is an entry of a pod's resourceClaims that asks for a channel.
type request struct {
	name, field string
	// template is empty for a shared claim, and claim until the pod's own is made.
	template, claim string
	// domain is the ComputeDomain behind the template, if it is in view.
	domain *unstructured.Unstructured
}

// subject is a pod with at least one request. Most rules look at the first.
type subject struct {
	*rules.Pass
	request
	all []request
}

func onPod(check func(*subject) []rules.Decision) func(*rules.Pass) []rules.Decision {
	return func(pass *rules.Pass) []rules.Decision {
		if phase := pass.Get("status.phase"); pass.Operation == rules.Stored && (phase == "Succeeded" || phase == "Failed") {
			return nil
		}
		all := requests(pass)
		if len(all) == 0 {
			return nil
		}
		return check(&subject{Pass: pass, request: all[0], all: all})
	}
}

// inCluster is onPod for a check that has nothing to go by in plain files.
func inCluster(check func(*subject) []rules.Decision) func(*rules.Pass) []rules.Decision {
	return onPod(func(s *subject) []rules.Decision {
		if s.Cluster.Local() {
			s.Assume("What NVLink needs at run time was not checked: NVIDIA's DRA driver, and a free channel on a node for each pod.")
			return nil
		}
		return check(s)
	})
}

func requests(pass *rules.Pass) (all []request) {
	for i, entry := range fieldpath.List(pass.Object.Object, claimsField) {
		r := request{
			name: fieldpath.String(entry, "name"), field: fieldpath.Index(claimsField, i),
			template: fieldpath.String(entry, "resourceClaimTemplateName"), claim: fieldpath.String(entry, "resourceClaimName"),
		}
		if r.template != "" {
			r.domain = domainOf(pass, r.template)
			r.claim = fieldpath.String(pass.Object.Object, fieldpath.Key("status.resourceClaimStatuses", r.name)+".resourceClaimName")
		}
		if r.domain != nil || namedAsGroves(pass, r) ||
			asksForChannel(pass, pass.Ref(kinds.DeviceClaimTemplate, r.template), "spec.spec") || asksForChannel(pass, pass.Ref(kinds.DeviceClaim, r.claim), "spec") {
			all = append(all, r)
		}
	}
	return all
}

// namedAsGroves goes by the name alone, which is all there is when the domain and its template are missing.
func namedAsGroves(pass *rules.Pass, r request) bool {
	if r.name != groveClaim || r.template == "" {
		return false
	}
	if pass.Operation == rules.Stored || injected(pass.Result.Additions) {
		return true
	}
	_, presence := pass.Cluster.Get(pass.Ref(kinds.DeviceClaimTemplate, r.template))
	return presence == cluster.Absent
}

func injected(additions []rules.Addition) bool {
	return slices.ContainsFunc(additions, func(a rules.Addition) bool { return a.Part == rules.ResourceClaim && a.Requirement.Key == groveClaim })
}

func domainOf(pass *rules.Pass, template string) *unstructured.Unstructured {
	type key string
	namespace := pass.Object.GetNamespace()
	return rules.Memo(pass, key(namespace), func() map[string]*unstructured.Unstructured {
		byTemplate := map[string]*unstructured.Unstructured{}
		domains := pass.Cluster.All(cluster.Query{Kind: domainKind, Namespace: namespace})
		for _, domain := range domains {
			byTemplate[fieldpath.String(domain.Object, domainTemplateField)] = domain
		}
		return byTemplate
	})[template]
}

func asksForChannel(pass *rules.Pass, ref cluster.Ref, spec string) bool {
	object, presence := pass.Cluster.Get(ref)
	return presence == cluster.Found && slices.ContainsFunc(fieldpath.List(object.Object, spec+".devices.requests"), func(wanted any) bool {
		return slices.ContainsFunc(classFields, func(field string) bool { return fieldpath.String(wanted, field) == channelClass })
	})
}

// node is where the pod is placed, or "".
func (s *subject) node() string { return fieldpath.String(s.Object.Object, "spec.nodeName") }

func (s *subject) placed() bool { return s.node() != "" && s.Operation != rules.Create }

func (s *subject) feasible() []string {
	if s.Result.Placement == nil {
		return nil
	}
	return s.Result.Placement.Feasible
}

// refined blocks the pod, in better words than placement has for the same cause.
func (s *subject) refined(cause rules.Cause, headline, summary, fix string) []rules.Decision {
	decision := rules.Decision{Outcome: rules.Block, Cause: cause, Refines: true, Field: s.field, Headline: headline, Summary: summary, Fix: fix}
	if need := demand.Of(s.Pass); s.Operation != rules.Stored && (need.Idle || (need.Later && cause == rules.Busy)) {
		decision.Outcome, decision.Headline, decision.Fix = rules.Note, "", ""
		decision.Summary += " " + need.Why
	}
	return []rules.Decision{decision}
}

func (s *subject) unlisted(what string, kind schema.GroupKind) []rules.Decision {
	return []rules.Decision{{
		Outcome: rules.Unknown, Field: s.field, Fix: s.HowToSupply(),
		Summary: fmt.Sprintf("%s depends on the list of %ss, which %s.", what, kind.Kind, s.Cluster.Missing(cluster.Ref{Kind: kind})),
	}}
}
