package kuberay

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/workloads"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

var derivePods = rules.Rule{
	ID: "kuberay/pods", Stage: rules.Derive, Kinds: allKinds, Reads: settingsReads,
	Doc: "One pod is derived for the head, each worker group and a RayJob's submitter, and meets the rules as a new Pod would. " +
		"It has the containers, labels, port and batch scheduler that the operator adds. " +
		"None is derived while the object is suspended outside a queue, or when this cluster's operator does not run it.\n\n" +
		"A RayJob gets no pod if the cluster that it selects is missing, or if the operator's batch scheduler cannot take it.",
	Run: derive,
}

func derive(pass *rules.Pass) []rules.Decision {
	l := layouts[pass.Kind]
	if _, here := whoRuns(pass); !here || slices.ContainsFunc(refusals(pass), func(d rules.Decision) bool { return d.Outcome == rules.Block }) {
		return nil
	}
	if field := pass.KindOf(pass.Object).SuspendedBy(pass.Object); field != "" && pass.Result.Queue == nil {
		return []rules.Decision{{
			Outcome: rules.Note, Field: field, Headline: "is suspended, and has no pods until " + field + " is false",
			Summary: "There are no pods while " + field + " is true.",
		}}
	}
	if head := l.cluster + ".headGroupSpec.template"; pass.Get(head) == nil && !l.usesExistingCluster(pass.Object) {
		return []rules.Decision{{
			Outcome: rules.Block, Field: head,
			Summary: "The " + pass.Kind.Kind + " describes no head pod, so no Ray cluster comes of it.", Fix: "Add " + head + ", or check its indentation.",
		}}
	}
	with, _ := settingsFor(pass)
	decisions := slices.Concat(l.checkScheduler(pass, with), l.selectCluster(pass))
	if slices.ContainsFunc(decisions, func(d rules.Decision) bool { return d.Outcome == rules.Block }) {
		return decisions
	}
	for i := range pass.PodSets {
		l.complete(pass, &pass.PodSets[i].PodSet, with)
	}
	pass.DerivePods()
	return decisions
}

// complete waits until here, since a queue counts a pod as its template has it.
func (l layout) complete(pass *rules.Pass, set *workloads.PodSet, with settings) {
	object, runsRay := pass.Object, set.Labels != nil
	set.Complete = func(pod map[string]any) map[string]any {
		if runsRay {
			pod = l.rayPod(object, *set, pod, with)
		}
		return l.forScheduler(object, pod, with.scheduler())
	}
	if !runsRay || with.scheduler() != workloads.VolcanoScheduler {
		return
	}
	// Volcano's gang is the whole cluster, or with autoscaling its least size.
	set.Minimum = set.Count
	if workers := pass.Get(groupOf(*set)); set.Labels[nodeTypeLabel] != "head" && pass.Get(l.cluster+".enableInTreeAutoscaling") == true {
		set.Minimum = min(set.Count, workloads.Size(workers, "minReplicas", 0)*l.hosts(workers))
	}
}

// checkScheduler finds a RayJob that the operator's batch scheduler cannot take.
func (l layout) checkScheduler(pass *rules.Pass, with settings) []rules.Decision {
	decision := rules.Decision{Outcome: rules.Block, Leads: true}
	what := ""
	switch name := with.scheduler(); {
	case !l.submits:
		return nil
	case name == workloads.VolcanoScheduler && l.usesExistingCluster(pass.Object):
		what, decision.Field, decision.Fix = "a RayJob with a clusterSelector", l.own+".clusterSelector", "Give it a rayClusterSpec in place of the selector."
	case name == workloads.KAIScheduler && l.mode(pass.Object) == jobMode:
		what, decision.Field, decision.Fix = "a RayJob in "+jobMode, l.own+".submissionMode", "Set submissionMode to HTTPMode or "+sidecarMode+"."
		decision.Edits = []rules.Edit{{Field: decision.Field, Value: "HTTPMode"}}
	case name == schedulerPlugins:
		what, decision.Field, decision.Fix = "a RayJob", "kind", "Run a RayCluster and submit to that, or have an administrator choose another batch scheduler."
	default:
		return nil
	}
	cause := fmt.Sprintf("with the batch scheduler %s, KubeRay makes no pod for %s", with.scheduler(), what)
	decision.Headline, decision.Summary = "will never start: "+cause, "It stays Initializing, and no event says why: "+cause+"."
	decision.Because = []rules.Evidence{rules.Fact(with.deployment, "sets that scheduler")}
	return []rules.Decision{decision}
}

// selectCluster looks for the cluster that a RayJob selects, whose image its default submitter has.
func (l layout) selectCluster(pass *rules.Pass) []rules.Decision {
	if !l.usesExistingCluster(pass.Object) || pass.KindOf(pass.Object).Ending(pass.Object) != nil {
		return nil
	}
	field := fieldpath.Key(l.own+".clusterSelector", clusterLabel)
	ref := pass.Ref(rayCluster, fieldpath.String(pass.Object.Object, field))
	selected, presence := pass.Cluster.Get(ref)
	switch {
	case ref.Name == "":
		return []rules.Decision{{Outcome: rules.Block, Field: field, Summary: "The clusterSelector names no cluster.", Fix: "Give the RayCluster's name under the key " + clusterLabel + "."}}
	case presence == cluster.Absent:
		return []rules.Decision{{
			Outcome: rules.Block, Cause: rules.MissingObject, Field: field,
			Summary: fmt.Sprintf("%s %s. The job gets no submitter without it.", ref, pass.Cluster.Missing(ref)), Fix: "Create that RayCluster, or select one of this namespace.",
		}}
	case presence == cluster.Unknown:
		return []rules.Decision{pass.NotInView(field, "Whether the job is submitted", ref)}
	}
	image := cmp.Or(fieldpath.String(selected.Object, "spec"+headImage), workloads.UnknownImage)
	for i := range pass.PodSets {
		if set := &pass.PodSets[i]; set.Path == "" {
			set.Template = fieldpath.With(set.Template, "spec.containers[0].image", image)
		}
	}
	return nil
}
