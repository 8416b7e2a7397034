package grove

import (
	"fmt"
	"maps"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

const (
	nameLabel      = "app.kubernetes.io/name"
	replicaLabel   = "grove.io/podcliqueset-replica-index"
	componentLabel = "app.kubernetes.io/component"
)

var domainKind = schema.GroupKind{Group: "resource.nvidia.com", Kind: "ComputeDomain"}

var deriveObjects = rules.Rule{
	ID: "grove/derive", Stage: rules.Derive, Kinds: []schema.GroupKind{setKind, cliqueKind},
	Doc: "Each replica of a set yields its ComputeDomains and PodCliques, and each PodClique a pod that meets the rules as a new Pod would.",
	Run: func(pass *rules.Pass) []rules.Decision {
		if pass.Kind == setKind {
			return onSet(deriveSet)(pass)
		}
		pass.DerivePods()
		return nil
	},
}

func deriveSet(pass *rules.Pass, s *set) []rules.Decision {
	var domains []choice
	if makesDomains(pass, s) {
		domains = s.domains()
	}
	each := int64(len(domains))
	for _, c := range s.cliques {
		// A PodClique and its pod.
		each += 2 * c.copies()
	}
	if each > rules.MaxDerived && s.replicas > 0 {
		return []rules.Decision{{
			Outcome: rules.Unknown, Field: scalingGroupsField, Leads: true,
			Summary: fmt.Sprintf("More than %d objects derive from one replica of this set, which is the limit, so its PodCliques and pods were not checked.", rules.MaxDerived),
			Fix:     "Check it with fewer replicas of its scaling groups.",
		}}
	}
	// The replicas are alike, so the last that is listed stands for the rest.
	listed := min(s.replicas, rules.MaxDerived/max(each, 1))
	if pass.Trial && pass.Operation == rules.Create {
		listed = min(listed, 1)
	}
	blocked := len(overlong(pass, s)) > 0
	for replica := range listed {
		for _, chosen := range domains {
			if len(s.domainName(replica, chosen.group)) <= validation.LabelValueMaxLength {
				pass.Derived = append(pass.Derived, deriveDomain(pass, s, replica, chosen))
			}
		}
		for _, c := range s.cliques {
			for j := int64(0); j < c.copies() && !blocked; j++ {
				derived := derivePodClique(pass, s, c, replica, j)
				if replica == listed-1 {
					derived.Unlisted, derived.Numbered = s.replicas-listed, []string{cliqueLabel, nameLabel, replicaLabel}
				}
				pass.Derived = append(pass.Derived, derived)
			}
		}
	}
	if listed == s.replicas {
		return nil
	}
	return []rules.Decision{{
		Outcome: rules.Note, Field: "spec.replicas",
		Summary: fmt.Sprintf("The objects of the first %d replicas are listed. The other %d are alike, and count too.", listed, s.replicas-listed),
	}}
}

// gangOf names a PodClique's gang. A replica of the set has a base gang, and each replica of a scaling group beyond its minAvailable is a gang of its own.
func gangOf(c *clique, replica, groupReplica int64) string {
	if c.scalingGroup == nil || groupReplica < fieldpath.IntOr(c.scalingGroup.content, "minAvailable", 1) {
		return strconv.FormatInt(replica, 10)
	}
	return fmt.Sprintf("%d-%s-%d", replica, c.scalingGroup.name, groupReplica)
}

func (s *set) labels(name string, replica int64) map[string]any {
	return map[string]any{
		"app.kubernetes.io/managed-by": operatorName, "app.kubernetes.io/part-of": s.setName, nameLabel: name,
		replicaLabel: strconv.FormatInt(replica, 10),
	}
}

func deriveDomain(pass *rules.Pass, s *set, replica int64, chosen choice) rules.Derived {
	name := s.domainName(replica, chosen.group)
	labels := s.labels(name, replica)
	labels[componentLabel] = "pcs-computedomain"
	if chosen.group != "" {
		labels[groupKey] = chosen.group
	}
	owner := map[string]any{"apiVersion": pass.Object.GetAPIVersion(), "kind": setKind.Kind, "name": s.setName, "controller": true}
	return rules.Derived{Paths: map[string]string{"spec": chosen.from.field(chosen.key)}, Object: &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": domainKind.Group + "/v1beta1", "kind": domainKind.Kind,
		"metadata": map[string]any{
			"name": name, "namespace": pass.Object.GetNamespace(), "labels": labels,
			"finalizers": []any{"grove.io/computedomain-finalizer"}, "ownerReferences": []any{owner},
		},
		"spec": map[string]any{"numNodes": int64(0), "channel": map[string]any{"resourceClaimTemplate": map[string]any{"name": name}}},
	}}}
}

func derivePodClique(pass *rules.Pass, s *set, c *clique, replica, groupReplica int64) rules.Derived {
	p := s.podClique(c, replica, groupReplica)
	labels := map[string]any{}
	maps.Copy(labels, fieldpath.Map(p.template.content, "labels"))
	maps.Copy(labels, s.labels(p.name, replica))
	if c.scalingGroup != nil {
		labels["grove.io/podcliquescalinggroup"] = fmt.Sprintf("%s-%d-%s", s.setName, replica, c.scalingGroup.name)
		labels["grove.io/podcliquescalinggroup-replica-index"] = strconv.FormatInt(groupReplica, 10)
	}
	metadata := map[string]any{"name": p.name, "namespace": pass.Object.GetNamespace(), "labels": labels}
	if len(p.template.annotations) > 0 {
		metadata["annotations"] = p.template.content["annotations"]
	}
	plain := &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": pass.Object.GetAPIVersion(), "kind": cliqueKind.Kind, "metadata": metadata, "spec": p.template.content["spec"],
	}}
	derived := rules.Derived{Object: plain, Before: plain, Gang: gangOf(c, replica, groupReplica), Paths: map[string]string{"": p.template.path, "metadata": p.template.path}}
	if p.claims() {
		derived.Object = rules.Apply(plain, rules.Edit{Field: "spec.podSpec", Value: withClaim(p.template.podSpec, s.domainName(replica, p.group))})
		derived.Additions = []rules.Addition{claimAddition(pass, "the annotation "+p.choice.String())}
	}
	return derived
}

func withClaim(podSpec map[string]any, domain string) map[string]any {
	appendTo := func(path string, item map[string]any) {
		podSpec = fieldpath.With(podSpec, path, append(append([]any{}, fieldpath.List(podSpec, path)...), item))
	}
	appendTo("resourceClaims", map[string]any{"name": claimName, "resourceClaimTemplateName": domain})
	for _, list := range containerLists {
		for i, container := range fieldpath.List(podSpec, list) {
			if containerGPUs(container) > 0 && fieldpath.Get(container, "resources.claims["+claimName+"]") == nil {
				appendTo(fieldpath.Index(list, i)+".resources.claims", map[string]any{"name": claimName})
			}
		}
	}
	return podSpec
}

func claimAddition(pass *rules.Pass, cause string) rules.Addition {
	return rules.Addition{
		Part: rules.ResourceClaim, Requirement: corev1.NodeSelectorRequirement{Key: claimName},
		Meaning: "a free NVLink channel", By: pass.Named(component), Cause: cause,
	}
}

var channelClaim = rules.Rule{
	ID: "grove/mnnvl-claim", Stage: rules.Mutate, Kinds: []schema.GroupKind{cliqueKind, kinds.Pod}, Run: explainClaim,
	Reads: []rules.Read{{Kind: kinds.Pod, Fields: []string{"spec.resourceClaims"}}},
	Doc: "Grove adds the claim " + claimName + " to the pod spec of an enrolled PodClique, and to each of its GPU containers. " +
		"The claim asks for the NVLink channel of a ComputeDomain. The set itself stays as it is written.",
}

func explainClaim(pass *rules.Pass) []rules.Decision {
	if pass.Kind == kinds.Pod {
		attributeClaim(pass)
		return nil
	}
	for _, addition := range pass.Result.Additions {
		if addition.Part == rules.ResourceClaim {
			return []rules.Decision{{
				Outcome: rules.Changed, Field: "spec.podSpec.resourceClaims",
				Summary: fmt.Sprintf("Grove adds the claim %s to the pods and their GPU containers, because of %s.", claimName, addition.Cause),
			}}
		}
	}
	return nil
}

// attributeClaim records that a stored pod's claim is Grove's, unless the set's author wrote it.
func attributeClaim(pass *rules.Pass) {
	podClique, ours := pass.Label(cliqueLabel)
	if pass.Operation != rules.Stored || !ours || pass.Get("spec.resourceClaims["+claimName+"]") == nil {
		return
	}
	addition := claimAddition(pass, "")
	addition.Probably = true
	for _, owner := range pass.Cluster.Owners(pass.Object) {
		s := readSet(owner, owner.GetName(), generationOf(pass))
		if template := s.templateOf(podClique); template != nil {
			if template.hasOwnClaim() {
				return
			}
			if chosen := s.claimChoice(template, template.scalingGroup); chosen.enrolled {
				addition.Cause = "the annotation " + chosen.String()
			}
			addition.Probably = false
		}
	}
	pass.Result.Additions = append(pass.Result.Additions, addition)
}
