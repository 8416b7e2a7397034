// Package fluid models Fluid's pod webhook, which steers a pod towards or away
// from the nodes that cache its datasets, or gives it a FUSE sidecar.
package fluid

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

const (
	group = "data.fluid.io"

	serverfulLabel     = "fuse.serverful.fluid.io/inject"
	serverlessLabel    = "serverless.fluid.io/inject"
	oldServerlessLabel = "fuse.sidecar.fluid.io/inject"
	injectionLabel     = "fluid.io/enable-injection"
	doneLabel          = "done.sidecar.fluid.io/inject"
	managedByLabel     = "fluid.io/managed-by"
	wrappedByLabel     = "fluid.io/wrapped-by"

	skipPrecheckAnnotation = "sidecar.fluid.io/skip-precheck"
	usageAnnotation        = "fluid.io/datasets-in-use"

	affinityField       = "spec.affinity.nodeAffinity"
	resourceClaimsField = "spec.resourceClaims"
)

var datasetKind = schema.GroupKind{Group: group, Kind: "Dataset"}

// The rules that one call of the webhook can speak through.
const (
	ruleOptIn         = "fluid/opt-in"
	ruleDataset       = "fluid/dataset"
	ruleProfile       = "fluid/profile"
	ruleAvoidCache    = "fluid/avoid-cache-nodes"
	ruleRequireFuse   = "fluid/require-fuse"
	ruleCacheAffinity = "fluid/cache-affinity"
	ruleCancelled     = "fluid/cache-affinity-cancelled"
	ruleUnconstrained = "fluid/unconstrained-term"
	ruleAlternatives  = "fluid/alternative-requirements"
	ruleSchedLabel    = "fluid/sched-label"
	ruleNoCacheNodes  = "fluid/no-cache-nodes"
	rulePropagation   = "fluid/mount-propagation"
	ruleInitMount     = "fluid/init-container-mount"
	ruleUsage         = "fluid/datasets-in-use"
	rulePrefetcher    = "fluid/file-prefetcher"
	ruleSidecar       = "fluid/sidecar"
	rulePluginError   = "fluid/plugin-error"
	ruleDroppedField  = "fluid/dropped-field"
	ruleClaims        = "fluid/resource-claims"
	ruleOrigin        = "fluid/origin"
	ruleEscaped       = "fluid/escaped"
	ruleDrift         = "fluid/new-pod-differs"
)

// System returns the rules.
func System() rules.System {
	return rules.System{
		Component: component,
		Keys:      []string{serverfulLabel, serverlessLabel, oldServerlessLabel, injectionLabel, skipPrecheckAnnotation, prefetcherPrefix + "inject"},
		Rules:     []rules.Rule{resourceTypes, webhook, fusePod},
	}
}

var webhook = rules.Rule{
	ID: ruleOptIn, Stage: rules.Mutate, Kinds: []schema.GroupKind{kinds.Pod}, Run: runWebhook,
	Reads: slices.Concat(reachReads, datasetReads, profileReads, prefetcherReads, sidecarReads, claimReads, storedReads),
	Doc: "Fluid changes only a new pod with the label " + serverfulLabel + ` or ` + serverlessLabel + ` set to "true". ` +
		"An annotation or a namespace label does not opt in, and an update is never changed. This rule says why a pod with a dataset is left alone.",
	Also: topics,
}

var topics = []rules.Topic{
	{ID: ruleDataset, Doc: "Fluid refuses an opted-in pod unless each of its claims exists, and each dataset among them is bound to a runtime that exists. " +
		"That holds for ordinary claims too.\n\nA Dataset among the inputs, beside its runtime, is taken to bind and to get its claim."},
	{ID: ruleProfile, Doc: "The ConfigMap webhook-plugins chooses the webhook's plugins and the tiers of cache affinity. " +
		"It is read once, at start, so the running webhook can lag behind it. Where it is not in view, the stock profile is assumed."},
	{ID: ruleAvoidCache, Doc: "An opted-in pod without a dataset is made to prefer nodes that hold no cache."},
	{ID: ruleRequireFuse, Doc: "A pod is required to run where its runtime's fuse selector lets the FUSE client start."},
	{ID: ruleCacheAffinity, Doc: "A pod prefers the nodes, zone and region that cache its dataset, or with the label fluid.io/dataset.CLAIM.sched=required requires them.\n\n" +
		"Up to v1.0.8 the requirement joins the pod's first required term only. On main each of the pod's terms is combined with each of Fluid's."},
	{ID: ruleCancelled, Doc: "A pod that selects on a tier's key, such as zone or region, gets no cache affinity at all, even one that it requires. " +
		"A runtime's fuse selector or a queue's flavor can bring that key in."},
	{ID: ruleUnconstrained, Doc: "Up to v1.0.8, a pod with several required terms escapes Fluid's requirement through every term but the first."},
	{ID: ruleAlternatives, Doc: "The requirements of several datasets or tiers become alternatives, so a node that meets one of them will do."},
	{ID: ruleSchedLabel, Doc: "The label fluid.io/dataset.CLAIM.sched does nothing unless it names a mounted claim, has the value required, and a required tier applies."},
	{ID: ruleNoCacheNodes, Doc: "A ThinRuntime, and so a reference dataset, labels no node. A pod that requires its cache stays Pending."},
	{ID: rulePropagation, Doc: "A container's mount of a dataset gets mountPropagation HostToContainer, so that it survives a restart of the FUSE client."},
	{ID: ruleInitMount, Doc: "Init containers get no mount propagation, so their mount of a dataset breaks when the FUSE client restarts."},
	{ID: ruleUsage, Doc: "The annotation " + usageAnnotation + " lists a pod's datasets."},
	{ID: rulePrefetcher, Doc: "A pod with the annotation " + prefetcherPrefix + "inject gets a container that reads files into the cache. " +
		"The diff shows its name, image and mounts, not its command or environment."},
	{ID: ruleSidecar, Doc: "A serverless pod gets a FUSE sidecar for each dataset, and no affinity. The sidecar is described, and is not in the diff."},
	{ID: rulePluginError, Doc: "A plugin's error ends the chain. From v1.0.7 the pod is admitted without a word and without the later edits; before, it is refused."},
	{ID: ruleDroppedField, Doc: "The webhook decodes a pod with the types of an older Kubernetes, and every newer field vanishes without a message."},
	{ID: ruleClaims, Doc: "An opted-in pod with resource claims is refused, because the webhook drops the fields that name them. " +
		"That includes the claim that Grove injects for multi-node NVLink."},
	{ID: ruleOrigin, Doc: "A stored pod was changed when it was created. This rule says which of its terms are its author's and which are Fluid's, from its owner's template where there is one."},
	{ID: ruleEscaped, Doc: "A pod runs on a node that lacks what Fluid required for it."},
	{ID: ruleDrift, Doc: "A pod that replaced this one would get another affinity, or be refused, because Fluid or the dataset has changed since."},
}

// runWebhook gives the decisions in the order of the topics.
func runWebhook(pass *rules.Pass) []rules.Decision {
	position := func(d rules.Decision) int {
		return slices.IndexFunc(topics, func(t rules.Topic) bool { return t.ID == d.Rule })
	}
	return slices.SortedStableFunc(slices.Values(admit(pass)), func(a, b rules.Decision) int { return position(a) - position(b) })
}

func admit(pass *rules.Pass) []rules.Decision {
	if pass.Operation == rules.Stored {
		return explainStored(pass)
	}
	call := callWebhook(pass, pass.Object.Object)
	if call.changed {
		pass.Set("", call.pod)
	}
	pass.Result.Additions = append(pass.Result.Additions, call.additions...)
	return call.decisions
}
