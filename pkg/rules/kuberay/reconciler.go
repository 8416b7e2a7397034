package kuberay

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/internal/operator"
)

var reconciler = rules.Rule{
	ID: "kuberay/reconciler", Stage: rules.Derive, Kinds: allKinds,
	Doc: "Says who runs a Ray object: this cluster's operator, a MultiKueue worker cluster, or nobody.\n\n" +
		"With managedBy: " + byMultiKueue + " the operator skips the object, without status or events. " +
		"Unless its queue has a MultiKueue admission check, nothing else runs it. " +
		"On an embedded cluster spec, the value makes the operator skip the RayCluster that it has just created.\n\n" +
		"An operator with --watch-namespace, or watchNamespace in its configuration, never sees an object elsewhere. All operators count.",
	Reads: settingsReads,
	Run: func(pass *rules.Pass) []rules.Decision {
		decision, _ := whoRuns(pass)
		return []rules.Decision{decision}
	},
}

// whoRuns also reports whether pods are made in this cluster.
func whoRuns(pass *rules.Pass) (decision rules.Decision, here bool) {
	fields := layouts[pass.Kind].managedByFields()
	own, embedded := fields[0], fields[len(fields)-1]
	skipped, queue := pass.Get(own) == byMultiKueue, pass.Result.Queue
	switch {
	case skipped && (queue == nil || queue.MultiKueue == cluster.Absent):
		return nobodyRuns(pass, own), false
	case embedded != own && pass.Get(embedded) == byMultiKueue:
		return rules.Decision{
			Outcome: rules.Block, Field: embedded, Leads: true,
			Headline: "will never start: " + embedded + " makes KubeRay skip the RayCluster that it creates",
			Summary:  embedded + " is copied into the RayCluster, so the operator creates that cluster and then skips it. No event says so.",
			Fix:      "Remove " + embedded + ". MultiKueue needs only " + own + ".", Edits: []rules.Edit{{Field: embedded}},
		}, false
	case skipped && queue.Elsewhere():
		return rules.Decision{
			Outcome: rules.Note, Field: own,
			Summary: "The operator here skips the " + pass.Kind.Kind + ", and MultiKueue runs a copy on a worker cluster. No pods appear in this cluster.",
		}, false
	case skipped:
		return rules.Decision{
			Outcome: rules.Unknown, Field: own,
			Summary: "The operator skips the " + pass.Kind.Kind + ", so it runs only if its queue has a MultiKueue admission check, and that is not in view.",
			Fix:     pass.HowToSupply(),
		}, false
	case queue.Elsewhere():
		return rules.Decision{
			Outcome: rules.Block, Field: own, Leads: true,
			Headline: "will never start: its queue uses MultiKueue, which rejects it without " + own + ": " + byMultiKueue,
			Summary:  "The queue's MultiKueue check rejects an object that is left to the local operator, and Kueue deactivates its Workload.",
			Fix:      "Delete the " + pass.Kind.Kind + " and create it again with " + own + ": " + byMultiKueue + ".",
		}, false
	}
	switch with, watched := settingsFor(pass); {
	case !watched:
		return unwatched(pass), false
	case with.unread:
		return rules.Decision{
			Outcome: rules.Unknown, Field: "metadata.namespace", Fix: pass.HowToSupply(),
			Summary: fmt.Sprintf("The configuration of %s is not in view, so the namespaces that it watches and its batch scheduler are not known.", with.deployment),
		}, true
	}
	return rules.Decision{Outcome: rules.Note, Field: own, Summary: "The KubeRay operator of this cluster runs the " + pass.Kind.Kind + "."}, true
}

func unwatched(pass *rules.Pass) rules.Decision {
	var namespaces []string
	var evidence []rules.Evidence
	for _, each := range allSettings(pass) {
		own := strings.Split(each.Watch, ",")
		namespaces, evidence = append(namespaces, own...), append(evidence, rules.Fact(each.deployment, "watches "+phrase.And(own)))
	}
	slices.Sort(namespaces)
	cause := "KubeRay watches only " + phrase.Few(slices.Compact(namespaces))
	decision := rules.Decision{
		Outcome: rules.Block, Field: "metadata.namespace", Leads: true, Because: evidence, Headline: "will never start: " + cause,
		Summary: fmt.Sprintf("No operator sees the namespace %s, so the %s gets no pods, status or events.", pass.Object.GetNamespace(), pass.Kind.Kind),
		Fix:     "Use a watched namespace, or have an administrator add this one to the operator's watchNamespace.",
	}
	if _, allSeen := operator.FindAll(pass.Cluster, isOperator); !allSeen {
		decision.Outcome, decision.Leads, decision.Headline = rules.Unknown, false, "may never start: as far as is in view, "+cause
		decision.Summary = "No operator in view sees the namespace " + pass.Object.GetNamespace() + ", but there may be others."
	}
	return decision
}

func nobodyRuns(pass *rules.Pass, field string) rules.Decision {
	skipped, why := "this "+pass.Kind.Kind, "It is in no Kueue queue."
	switch {
	case pass.Kind == rayCronJob:
		skipped, why = "each RayJob of this RayCronJob", "Its template names no Kueue queue."
	case pass.Result.Queue != nil && pass.Result.Queue.State == rules.Starts:
		why = "Its ClusterQueue has no MultiKueue admission check, and it takes quota there all the same."
	case pass.Result.Queue != nil:
		why = "Its queue leads to no MultiKueue admission check."
	}
	if pass.Result.Queue == nil && pass.Cluster.Local() {
		pass.Assume("A Ray object without a queue label is taken to be in no queue; a LocalQueue named default would catch it.")
	}
	cause := fmt.Sprintf("%s makes KubeRay skip %s, and no MultiKueue queue takes it", field, skipped)
	return rules.Decision{
		Outcome: rules.Block, Field: field, Leads: true,
		Headline: "will never start: " + cause, Summary: cause + ". " + why + " It gets no pods, status or events.",
		Fix:   "Remove " + field + ", or submit to a MultiKueue queue. An update may remove the field, but not change its value.",
		Edits: []rules.Edit{{Field: field}},
	}
}

var cronGate = rules.Rule{
	ID: "kuberay/cron-job-gate", Stage: rules.Derive, Kinds: []schema.GroupKind{rayCronJob},
	Reads: settingsReads,
	Doc:   "The controller of RayCronJobs is behind the operator's feature gate RayCronJob, which is off by default.",
	Run:   checkCronGate,
}

func checkCronGate(pass *rules.Pass) []rules.Decision {
	with, watched := settingsFor(pass)
	switch {
	case with.cronJobs || !watched:
		return nil
	case with.deployment.Name == "":
		pass.Assume("The KubeRay operator is not in view, so its feature gate RayCronJob, which is off by default, is taken to be on.")
		return nil
	}
	return []rules.Decision{{
		Outcome: rules.Block, Field: "kind",
		Summary: "The operator's feature gate RayCronJob is off, so nothing makes RayJobs from this object.",
		Fix:     "Start the operator with --feature-gates=RayCronJob=true.",
		Because: []rules.Evidence{rules.Fact(with.deployment, "has no argument that switches the gate on")},
	}}
}
