package kueue

import (
	"fmt"
	"strconv"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/internal/decode"
)

var queueName = rules.Rule{
	ID: "kueue/queue-name", Stage: rules.Validate, Kinds: heldKinds,
	Doc: "A queue's name is a DNS subdomain, and a job can change its queue only while it is suspended.",
	Run: func(pass *rules.Pass) (decisions []rules.Decision) {
		name, labelled := pass.Label(queueLabel)
		if labelled && len(validation.IsDNS1123Subdomain(name)) > 0 && inReach(pass, pass.Object) && heldOwner(pass) == nil {
			decisions = append(decisions, badQueueName(name))
		}
		suspendable := suspendField(pass, pass.Object) != "" || pass.Kind == kinds.Pod
		if pass.Old == nil || queueOf(pass.Old) == name || !suspendable || isSuspended(pass, pass.Object) || !inReach(pass, pass.Object) {
			return decisions
		}
		return append(decisions, deny(queueField,
			fmt.Sprintf("The queue cannot change from %q to %q while the %s is not suspended.", queueOf(pass.Old), name, pass.Kind.Kind),
			"Keep the label as it is stored, or delete the "+pass.Kind.Kind+" and create it again.",
			rules.Edit{Field: queueField, Value: fieldpath.Get(pass.Old.Object, queueField)}))
	},
}

func badQueueName(name string) rules.Decision {
	if name == "" {
		return deny(queueField, "The label "+queueLabel+" is empty.", "Name a LocalQueue, or leave the label out.", rules.Edit{Field: queueField})
	}
	return decode.NotSubdomain(queueField, "The queue name", name)
}

var maxExecTime = rules.Rule{
	ID: "kueue/max-exec-time", Stage: rules.Validate, Kinds: heldKinds,
	Doc: "The label " + maxTimeLabel + " of a job or Pod is an integer above 0, whether or not it names a queue.",
	Run: func(pass *rules.Pass) []rules.Decision {
		value, present := pass.Label(maxTimeLabel)
		if !present || isPositive(value) || marksTemplate(pass.Kind) || !inReach(pass, pass.Object) {
			return nil
		}
		field := rules.LabelField(maxTimeLabel)
		return []rules.Decision{deny(field, fmt.Sprintf("The label %s is %.40q, but it must be an integer above 0.", maxTimeLabel, value),
			`Give a number of seconds, such as "3600", or remove the label for no limit.`, rules.Edit{Field: field})}
	},
}

func isPositive(text string) bool {
	n, err := strconv.Atoi(text)
	return err == nil && n > 0
}

var podGroup = rules.Rule{
	ID: "kueue/pod-group", Stage: rules.Validate, Kinds: []schema.GroupKind{kinds.Pod},
	Doc: "A Pod of a group needs both the label " + podGroupLabel + " and the annotation " + groupSizeAnnotation + ". From v0.18 an annotation can stand for that label.",
	Run: func(pass *rules.Pass) []rules.Decision {
		name := groupOf(pass, pass.Object)
		size, sized := pass.Annotation(groupSizeAnnotation)
		if (name == "" && !sized) || !inReach(pass, pass.Object) {
			return nil
		}
		label, annotation := rules.LabelField(podGroupLabel), rules.AnnotationField(groupSizeAnnotation)
		switch {
		case name != "" && !isPositive(size):
			return []rules.Decision{deny(annotation, "The pod is in a group, but "+groupSizeAnnotation+" does not give the group's size.",
				`Set that annotation to the number of pods in the group, such as "2".`, rules.Edit{Field: annotation, Value: "2"})}
		case name == "":
			return []rules.Decision{deny(label, "The pod has a group size, but no label "+podGroupLabel+".",
				"Add that label, or remove the annotation "+groupSizeAnnotation+".", rules.Edit{Field: annotation})}
		}
		return nil
	},
}

const (
	managedByField   = "spec.managedBy"
	mostWorkerGroups = 17
)

var (
	rayKinds        = []schema.GroupKind{rayJob, rayCluster, rayService}
	rayClusterSpecs = map[schema.GroupKind]string{rayJob: "spec.rayClusterSpec", rayCluster: "spec", rayService: "spec.rayClusterConfig"}
)

var dispatch = rules.Rule{
	ID: "kueue/multikueue", Stage: rules.Mutate, Kinds: rayKinds,
	Doc: "From v0.11, a new Ray object in a queue with a MultiKueue admission check gets managedBy: " + multiKueue + ". " +
		"That overrides ray.io/kuberay-operator, so applying such a file again is refused as a change.",
	Run: whenHeld(func(pass *rules.Pass) []rules.Decision {
		written := pass.Get(managedByField)
		if pass.Operation != rules.Create || (written != nil && written != "ray.io/kuberay-operator") || pass.Object.GroupVersionKind().Version != "v1" {
			return nil
		}
		if dispatches(pass, queueOf(pass.Object)) != cluster.Found || !pass.Has(setsManagedBy) {
			return nil
		}
		pass.Set(managedByField, multiKueue)
		decisions := []rules.Decision{{Outcome: rules.Changed, Field: managedByField, Summary: "The queue uses MultiKueue, so spec.managedBy becomes " + multiKueue + "."}}
		if written == nil {
			return decisions
		}
		return append(decisions, rules.Decision{
			Outcome: rules.Warn, Field: managedByField, Summary: "Kueue overrides the file's spec.managedBy, so applying the file again is refused as a change.",
			Fix: "Remove spec.managedBy from the file.", Edits: []rules.Edit{{Field: managedByField}},
		})
	}),
}

func selectsCluster(pass *rules.Pass) bool {
	return pass.Kind == rayJob && entries(pass.Get("spec.clusterSelector")) > 0
}

var rayDenials = rules.Rule{
	ID: "kueue/ray", Stage: rules.Validate, Kinds: rayKinds,
	Reads: []rules.Read{
		{Kind: rayJob, Fields: []string{"spec.shutdownAfterJobFinishes", rules.AnnotationField(elasticAnnotation)}},
		{Kind: rayCluster, Fields: []string{rules.AnnotationField(elasticAnnotation)}},
		{Kind: rayService, Fields: []string{rules.AnnotationField(elasticAnnotation)}},
	},
	Doc: "Kueue's webhook refuses a queued Ray object whose size or end it cannot know. " +
		"A RayJob has either its own cluster, with shutdownAfterJobFinishes, or a clusterSelector. " +
		"Autoscaling needs the annotation " + elasticAnnotation + ". There are at most 17 worker groups, and none is named head.",
	Run: whenHeld(func(pass *rules.Pass) []rules.Decision { return append(checkRayJob(pass), checkRayCluster(pass)...) }),
}

func checkRayJob(pass *rules.Pass) (decisions []rules.Decision) {
	const spec, selector, shutdown = "spec.rayClusterSpec", "spec.clusterSelector", "spec.shutdownAfterJobFinishes"
	if pass.Kind != rayJob {
		return nil
	}
	own := pass.Get(spec) != nil
	if own && selectsCluster(pass) {
		decisions = append(decisions, deny(selector, "A queued RayJob cannot have both clusterSelector and rayClusterSpec.", "Remove clusterSelector.", rules.Edit{Field: selector}))
	}
	if !own && !selectsCluster(pass) {
		decisions = append(decisions, deny(spec, "A queued RayJob needs a rayClusterSpec.", "Add rayClusterSpec, or check its indentation."))
	}
	if own && pass.Get(shutdown) != true {
		decisions = append(decisions, deny(shutdown, "A queued RayJob must shut its cluster down when it ends, to give its quota back.",
			"Set shutdownAfterJobFinishes: true.", rules.Edit{Field: shutdown, Value: true}))
	}
	return decisions
}

func checkRayCluster(pass *rules.Pass) (decisions []rules.Decision) {
	autoscaling, groups := rayClusterSpecs[pass.Kind]+".enableInTreeAutoscaling", rayClusterSpecs[pass.Kind]+".workerGroupSpecs"
	if elastic, _ := pass.Annotation(elasticAnnotation); pass.Get(autoscaling) == true && elastic != "true" {
		decisions = append(decisions, deny(autoscaling, "A queued "+pass.Kind.Kind+" cannot autoscale unless it is an elastic job.",
			"Remove enableInTreeAutoscaling, or add the annotation "+elasticAnnotation+`: "true" if your Kueue allows elastic jobs.`, rules.Edit{Field: autoscaling}))
	}
	workers := fieldpath.List(pass.Object.Object, groups)
	if len(workers) > mostWorkerGroups {
		decisions = append(decisions, deny(groups, fmt.Sprintf("There are %d worker groups, and Kueue takes at most %d.", len(workers), mostWorkerGroups), "Merge or remove groups."))
	}
	for i, worker := range workers {
		if field := fieldpath.Index(groups, i) + ".groupName"; fieldpath.String(worker, "groupName") == "head" {
			decisions = append(decisions, deny(field, "A worker group is named head, which is Kueue's name for the head pod.", "Rename the group.", rules.Edit{Field: field, Value: "head-workers"}))
		}
	}
	return decisions
}

var rayStartParams = rules.Rule{
	ID: "kueue/ray-start-params", Stage: rules.Validate, Kinds: rayKinds,
	Doc: "Kueue v0.19.2 writes rayStartParams: null into each group of a new queued Ray object that omits it, and KubeRay's CRD refuses that. " +
		"Where the release is not known, this is a warning.",
	Run: whenHeld(checkStartParams),
}

func checkStartParams(pass *rules.Pass) (decisions []rules.Decision) {
	if pass.Operation != rules.Create {
		return nil
	}
	spec := rayClusterSpecs[pass.Kind]
	groups := []string{spec + ".headGroupSpec"}
	for i := range fieldpath.List(pass.Object.Object, spec+".workerGroupSpecs") {
		groups = append(groups, fieldpath.Index(spec+".workerGroupSpecs", i))
	}
	for _, path := range groups {
		field := path + ".rayStartParams"
		if pass.Get(path) == nil || pass.Get(field) != nil {
			continue
		}
		decision := deny(field, "Kueue v0.19.2 turns the missing "+field+" into null, which KubeRay's CRD refuses.",
			"Write rayStartParams: {} in the group.", rules.Edit{Field: field, Value: map[string]any{}})
		if pass.Has(nullsStartParams) {
			decisions = append(decisions, decision)
		} else if decision.Outcome = rules.Warn; pass.Release(component).Name == rules.Main {
			decisions = append(decisions, decision)
		}
	}
	return decisions
}
