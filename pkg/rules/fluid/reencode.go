package fluid

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

var claimReads = []rules.Read{{Kind: kinds.Pod, Fields: []string{resourceClaimsField}}}

// newerFields are the pod fields that a release's types lack, unless it has the trait.
// A * is every item of a list, and CONTAINER each container and init container.
var newerFields = []struct {
	knownWith *rules.Trait
	patterns  [][]string
}{
	{nil, patterns(`resources hostnameOverride
		securityContext.appArmorProfile securityContext.seLinuxChangePolicy securityContext.supplementalGroupsPolicy
		CONTAINER.securityContext.appArmorProfile CONTAINER.volumeMounts.*.recursiveReadOnly CONTAINER.resources.claims.*.request
		CONTAINER.lifecycle.stopSignal CONTAINER.restartPolicyRules CONTAINER.env.*.valueFrom.fileKeyRef
		volumes.*.image volumes.*.projected.sources.*.podCertificate`)},
	{knowsTypes129, patterns(`CONTAINER.restartPolicy CONTAINER.resizePolicy CONTAINER.lifecycle.preStop.sleep CONTAINER.lifecycle.postStart.sleep
		volumes.*.projected.sources.*.clusterTrustBundle`)},
	{knowsTypes126, patterns(`schedulingGates hostUsers resourceClaims CONTAINER.resources.claims
		topologySpreadConstraints.*.minDomains topologySpreadConstraints.*.matchLabelKeys
		topologySpreadConstraints.*.nodeAffinityPolicy topologySpreadConstraints.*.nodeTaintsPolicy`)},
}

func patterns(text string) (all [][]string) {
	for pattern := range strings.FieldsSeq(text) {
		all = append(all, strings.Split(strings.Replace(pattern, "CONTAINER", "containers.*", 1), "."))
		if rest, inContainer := strings.CutPrefix(pattern, "CONTAINER"); inContainer {
			all = append(all, strings.Split("initContainers.*"+rest, "."))
		}
	}
	return all
}

// find returns the paths below value that a pattern matches.
func find(value any, pattern []string) (paths []string) {
	switch {
	case value == nil:
	case len(pattern) == 0:
		paths = []string{""}
	case pattern[0] == "*":
		items, _ := value.([]any)
		for i, item := range items {
			for _, path := range find(item, pattern[1:]) {
				paths = append(paths, fieldpath.Child(fieldpath.Index("", i), path))
			}
		}
	default:
		fields, _ := value.(map[string]any)
		for _, path := range find(fields[pattern[0]], pattern[1:]) {
			paths = append(paths, fieldpath.Child(pattern[0], path))
		}
	}
	return paths
}

// unknownFields returns the pod's fields that the webhook's older types lack.
func (c *call) unknownFields() (fields []string) {
	for _, newer := range newerFields {
		for _, pattern := range newer.patterns {
			if paths := find(c.pod["spec"], pattern); len(paths) > 0 && (newer.knownWith == nil || !c.pass.Has(newer.knownWith)) {
				for _, path := range paths {
					fields = append(fields, "spec."+path)
				}
			}
		}
	}
	return fields
}

// leavesInvalid reports whether a field is the one choice that its parent must have.
func leavesInvalid(field string) bool {
	return strings.HasSuffix(field, ".fileKeyRef") || strings.HasSuffix(field, ".sleep")
}

// reencode drops what the webhook does not know.
func (c *call) reencode() {
	dropped := c.unknownFields()
	for _, field := range dropped {
		c.drop(field)
	}
	if claims := fieldpath.List(c.pod, resourceClaimsField); len(claims) > 0 {
		c.refuseClaims(claims)
	} else if len(dropped) > 0 {
		action, edits := c.withoutFluid()
		decision := rules.Decision{
			Outcome: rules.Warn, Field: dropped[0], Edits: edits,
			Summary: fmt.Sprintf("Fluid's webhook silently drops %s, because it reads pods with the types of an older Kubernetes.", phrase.Few(dropped)),
			Fix:     fmt.Sprintf("Do without, or %s %s and write the cache affinity yourself.", action, c.podInGit()),
		}
		if i := slices.IndexFunc(dropped, leavesInvalid); i >= 0 {
			decision.Outcome, decision.Field = rules.Deny, dropped[i]
			decision.Summary += " That leaves a valueFrom or a hook empty, so the API server refuses the pod."
		}
		c.decide(ruleDroppedField, decision)
	}
}

func (c *call) drop(field string) {
	c.set(field, nil)
	// The API server defaults a volume without a source.
	if volume, isImage := strings.CutSuffix(field, "].image"); isImage {
		c.set(volume+"].emptyDir", map[string]any{})
	}
}

func (c *call) refuseClaims(claims []any) {
	action, edits := c.withoutFluid()
	decision := rules.Decision{
		Outcome: rules.Deny, Field: resourceClaimsField, Edits: edits,
		Fix: fmt.Sprintf("To keep the claim, %s %s. The dataset still mounts, and you can write its cache affinity yourself.", action, c.podInGit()),
	}
	var names []string
	for _, claim := range claims {
		name := fieldpath.String(claim, "name")
		if i := slices.IndexFunc(c.pass.Result.Additions, func(a rules.Addition) bool { return a.Part == rules.ResourceClaim && a.Requirement.Key == name }); i >= 0 {
			name += " (from " + c.pass.Result.Additions[i].By + ")"
		}
		names = append(names, name)
	}
	decision.Summary = fmt.Sprintf("Fluid's webhook breaks the resource claim %s, so the API server refuses the pod. "+
		"The webhook reads pods with the types of Kubernetes 1.29, and drops the field that says what is claimed.", phrase.Few(names))
	c.decide(ruleClaims, decision)
}
