package kueue

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

const (
	gatesField          = "spec.schedulingGates"
	templateLabelsField = "spec.template.metadata.labels"
)

var queueField = rules.LabelField(queueLabel)

func kindOf(object *unstructured.Unstructured) schema.GroupKind {
	return object.GroupVersionKind().GroupKind()
}

func queueOf(object *unstructured.Unstructured) string {
	name, _ := fieldpath.Map(object.Object, "metadata.labels")[queueLabel].(string)
	return name
}

// groupOf returns the name of a pod's group, which is that of its Workload, or "".
func groupOf(pass *rules.Pass, pod *unstructured.Unstructured) string {
	if name := fieldpath.String(pod.Object, rules.AnnotationField(podGroupLabel)); name != "" && groupNameFeature.on(pass) {
		return name
	}
	return fieldpath.String(pod.Object, rules.LabelField(podGroupLabel))
}

// inReach reports whether the configuration covers the object's kind and namespace.
func inReach(pass *rules.Pass, object *unstructured.Unstructured) bool {
	config := configOf(pass)
	if !config.handles(pass, kindOf(object)) {
		return false
	}
	labelledJob := queueOf(object) != "" && !integrationOf(kindOf(object)).byPods
	return config.manages(pass, object.GetNamespace()) || (labelledJob && !selectorFeature.on(pass))
}

func takes(pass *rules.Pass, object *unstructured.Unstructured) bool {
	return (queueOf(object) != "" || configOf(pass).ManageAll) && inReach(pass, object)
}

// marksTemplate reports whether Kueue leaves the kind running, and marks its pod template so that its pods are gated.
func marksTemplate(kind schema.GroupKind) bool {
	return kind == kinds.Deployment || kind == kinds.StatefulSet
}

// heldOwner returns the outermost owner that Kueue holds as a whole, or nil.
func heldOwner(pass *rules.Pass) (held *unstructured.Unstructured) {
	var owners []*unstructured.Unstructured
	for parent := pass.Parent; parent != nil; parent = parent.Parent {
		owners = append(owners, parent.Object)
	}
	for _, owner := range append(owners, pass.Cluster.Owners(pass.Root().Object)...) {
		if kindOf(owner) != kinds.Deployment && takes(pass, owner) {
			held = owner
		}
	}
	return held
}

func isHeld(pass *rules.Pass) bool { return takes(pass, pass.Object) && heldOwner(pass) == nil }

func whenHeld(run func(*rules.Pass) []rules.Decision) func(*rules.Pass) []rules.Decision {
	return func(pass *rules.Pass) []rules.Decision {
		if !isHeld(pass) {
			return nil
		}
		return run(pass)
	}
}

func isGate(name string) func(any) bool {
	return func(gate any) bool { return fieldpath.String(gate, "name") == name }
}

func isSuspended(pass *rules.Pass, object *unstructured.Unstructured) bool {
	if field := suspendField(pass, object); field != "" {
		return fieldpath.Bool(object.Object, field)
	}
	return slices.ContainsFunc(fieldpath.List(object.Object, gatesField), isGate(admissionGate))
}

var defaultQueue = rules.Rule{
	ID: "kueue/default-queue", Stage: rules.Mutate, Kinds: heldKinds,
	Doc: "From v0.12, a new job without a queue label goes into its namespace's LocalQueue named default, if there is one.",
	Run: func(pass *rules.Pass) []rules.Decision {
		defaults := pass.Operation == rules.Create || (pass.Operation == rules.Update && pass.Kind == kinds.Deployment)
		if queueOf(pass.Object) != "" || !defaults {
			return nil
		}
		ref := pass.Ref(localQueueKind, "default")
		_, presence := pass.Cluster.Get(ref)
		if presence == cluster.Unknown && !pass.Cluster.Local() {
			pass.Assume(fmt.Sprintf("%s %s, so objects without a queue label are taken to be in no queue.", ref, pass.Cluster.Missing(ref)))
		}
		if presence != cluster.Found || !defaultingFeature.on(pass) || !inReach(pass, pass.Object) || heldOwner(pass) != nil {
			return nil
		}
		pass.Set(queueField, "default")
		return []rules.Decision{{
			Outcome: rules.Changed, Field: queueField, Summary: "The " + pass.Kind.Kind + " names no queue, so it goes into the queue default.",
			Because: []rules.Evidence{rules.Fact(ref, "exists")},
		}}
	},
}

var hold = rules.Rule{
	ID: "kueue/hold", Stage: rules.Mutate, Kinds: heldKinds,
	Doc: "Kueue suspends a new job that has the label " + queueLabel + ", and gates such a Pod, until it has quota. " +
		"The pods of a Deployment are queued one by one, those of a StatefulSet all together, and those of a LeaderWorkerSet by group. An object whose owner Kueue holds is left alone.\n\n" +
		"The controller's ConfigMap says which kinds and namespaces are handled; where it is not in view, the stock configuration is assumed.",
	Run: whenHeld(holdObject),
}

func holdObject(pass *rules.Pass) []rules.Decision {
	assumeInstallation(pass)
	suspend := suspendField(pass, pass.Object)
	switch {
	case marksTemplate(pass.Kind) && pass.Operation != rules.Stored:
		return markTemplate(pass)
	case pass.Operation != rules.Create:
		return nil
	case pass.Kind == kinds.Pod:
		return gatePod(pass)
	case suspend == "":
		return nil
	case isSuspended(pass, pass.Object):
		return []rules.Decision{{Outcome: rules.Note, Field: suspend, Summary: "Kueue starts a queued job when it has quota, even one that its author suspends."}}
	}
	pass.Set(suspend, true)
	return []rules.Decision{{Outcome: rules.Changed, Field: suspend, Summary: "The " + pass.Kind.Kind + " is suspended until its queue admits it."}}
}

func markTemplate(pass *rules.Pass) []rules.Decision {
	if pass.Get("spec.template") == nil {
		return nil
	}
	if name := queueOf(pass.Object); name != "" {
		pass.Set(fieldpath.Key(templateLabelsField, queueLabel), name)
	}
	pass.Set(fieldpath.Key(templateLabelsField, managedLabel), "true")
	pass.Set(fieldpath.Key("spec.template.metadata.annotations", parentAnnotation), integrationOf(pass.Kind).framework)
	return []rules.Decision{{Outcome: rules.Changed, Field: "spec.template.metadata", Summary: "The pod template is marked, so that its pods are gated until their queue admits them."}}
}

func gatePod(pass *rules.Pass) []rules.Decision {
	gates, names := slices.Clone(fieldpath.List(pass.Object.Object, gatesField)), []string{admissionGate}
	if topologyFeature.on(pass) {
		names = append(names, topologyGate)
	}
	for _, name := range names {
		if !slices.ContainsFunc(gates, isGate(name)) {
			gates = append(gates, map[string]any{"name": name})
		}
	}
	pass.Set(gatesField, gates)
	pass.Set(rules.LabelField(managedLabel), "true")
	if _, byParent := pass.Annotation(parentAnnotation); !byParent {
		addFinalizer(pass, managedLabel)
	}
	if _, hashed := pass.Annotation(roleHashAnnotation); !hashed {
		// As with a generated name, only the length is predicted.
		pass.Set(rules.AnnotationField(roleHashAnnotation), "xxxxxxxx")
	}
	return []rules.Decision{{
		Outcome: rules.Changed, Field: gatesField,
		Summary: "The pod is SchedulingGated by " + phrase.And(names) + " until its queue admits it.",
	}}
}

var ignoredLabel = rules.Rule{
	ID: "kueue/ignored-label", Stage: rules.Queue, Kinds: heldKinds,
	Doc: "An object names a queue, but Kueue is not configured for its kind or its namespace, so it runs without quota.",
	Run: func(pass *rules.Pass) []rules.Decision {
		if queueOf(pass.Object) == "" || inReach(pass, pass.Object) || heldOwner(pass) != nil || (pass.Parent != nil && queueOf(pass.Parent.Object) != "") {
			return nil
		}
		what, fix := "namespace "+pass.Object.GetNamespace(), "Submit it to a namespace that managedJobsNamespaceSelector selects, or remove the label."
		if !configOf(pass).handles(pass, pass.Kind) {
			what, fix = "the kind "+pass.Kind.Kind, "Have "+integrationOf(pass.Kind).framework+" added to Kueue's integrations.frameworks, or remove the label."
		}
		return []rules.Decision{{
			Outcome: rules.Warn, Field: queueField, Fix: fix,
			Summary: fmt.Sprintf("Kueue does not handle %s, so the queue label has no effect and the %s runs without quota.", what, pass.Kind.Kind),
		}}
	},
}

var templateLabel = rules.Rule{
	ID: "kueue/label-on-template", Stage: rules.Queue, Kinds: []schema.GroupKind{kinds.Job},
	Doc: "A queue label on a Job's pod template holds the Job only while the Job has no labels of its own. Otherwise its pods are queued one by one.",
	Run: func(pass *rules.Pass) []rules.Decision {
		field := fieldpath.Key(templateLabelsField, queueLabel)
		name, _ := pass.Get(field).(string)
		if name == "" || queueOf(pass.Written) != "" || heldOwner(pass) != nil {
			return nil
		}
		summary := "The queue label is on the pod template and not on the Job, so the Job is not suspended and its pods are queued one by one."
		if own := queueOf(pass.Object); own == name {
			summary = "The queue label on the pod template holds the Job only because the Job has no labels of its own. Add any, and it is no longer suspended."
		} else if own != "" {
			summary = "The queue label is on the pod template and not on the Job, so the Job goes into the queue " + own + " instead."
		}
		return []rules.Decision{{
			Outcome: rules.Warn, Field: field, Summary: summary, Fix: "Move the label to the Job's own metadata.labels.",
			Edits: []rules.Edit{{Field: field}, {Field: queueField, Value: name}},
		}}
	},
}
