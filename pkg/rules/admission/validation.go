package admission

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/demand"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/apiserver"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

const (
	invalidRule          = "workload/invalid"
	invalidPodRule       = "workload/invalid-pod"
	invalidResourcesRule = "placement/invalid-resources"
	immutableRule        = "workload/immutable"
	droppedRule          = "workload/dropped-field"
)

var validation = rules.Rule{
	ID:    invalidRule,
	Stage: rules.Validate,
	Kinds: []schema.GroupKind{kinds.Pod, kinds.Deployment, kinds.ReplicaSet, kinds.StatefulSet, kinds.DaemonSet, kinds.Job, kinds.CronJob, kinds.ReplicationController},
	Reads: []rules.Read{
		resourceRead, limitRangeRead,
		{Kind: kinds.Pod, Fields: []string{"spec.affinity"}},
		{Kind: kinds.Job, Fields: []string{"spec.template.spec.containers[*].image", "spec.template.spec.restartPolicy", "status.startTime", "status.active"}},
		{Kind: kinds.StatefulSet, Fields: []string{"spec.serviceName"}},
	},
	Doc: "The API server's own validation refuses a built-in workload, as when its selector misses its template. " +
		"It runs with the defaults and feature gates of the cluster's release. What a snapshot has trimmed is never validated.",
	Also: []rules.Topic{{
		ID: invalidPodRule,
		Doc: "The API server's own validation refuses a pod or a pod template, as for a mount without its volume. " +
			"A built-in workload is refused with its template. A custom one is admitted, and then its pods are refused.",
	}, {
		ID: invalidResourcesRule,
		Doc: "The API server refuses a container's resources. A request may not be above its limit. " +
			"GPUs and other extended resources come in whole numbers, and need a limit that equals the request.",
	}, {
		ID: immutableRule,
		Doc: "The API server refuses an update of a field that cannot change, such as a Job's template or a Deployment's selector. " +
			"Against a snapshot, only the fields that it holds are compared.",
	}, {
		ID:  droppedRule,
		Doc: "The cluster's release of Kubernetes does not keep a field, because its feature gate is off there. All later rules see the pod without it.",
	}},
	Run: validate,
}

func validate(pass *rules.Pass) (decisions []rules.Decision) {
	if pass.Operation == rules.Stored || !apiserver.Validates(pass.Object.GroupVersionKind()) {
		return nil
	}
	verdict := verdictOf(pass)
	for _, fault := range verdict.Faults {
		if !excused(pass, fault) {
			decisions = appendDistinct(decisions, word(pass, fault))
		}
	}
	if len(decisions)+len(verdict.Dropped) > 0 && !releaseKnown(pass) && !pass.Trial && newestDisagrees(pass, verdict) {
		assumeRelease(pass)
	}
	// A built-in owner has said what its template loses.
	if releaseKnown(pass) && !validatedOwner(pass) {
		for _, field := range verdict.Dropped {
			decisions = append(decisions, wordDropped(pass, field))
		}
	}
	return decisions
}

type verdictKey struct{}

func verdictOf(pass *rules.Pass) apiserver.Verdict {
	return rules.Once(pass, verdictKey{}, func() (verdict apiserver.Verdict) {
		// The Decode stage has checked the object's types.
		switch {
		case pass.Kind == kinds.Pod && pass.Old == nil:
			verdict = judgeNewPod(pass)
		case pass.FromSnapshot():
		case pass.Old == nil:
			verdict, _ = pass.Kubernetes().ValidateCreate(pass.Object)
		case pass.Cluster.Trimmed():
			verdict = judgeAgainstTrimmed(pass)
		default:
			verdict = judgeUpdate(pass, filledIn(pass))
		}
		verdict.Faults = withoutStoredFaults(pass, verdict.Faults)
		return verdict
	})
}

// withoutStoredFaults leaves a trial on a stored object only the faults that it brings in.
// The others come of a dump's omissions, or of what the server added, such as a Job's selector.
func withoutStoredFaults(pass *rules.Pass, faults []apiserver.Fault) []apiserver.Fault {
	stored := storedRoot(pass)
	if stored == nil || len(faults) == 0 || (pass.Cluster.Live() && !pass.Trial) {
		return faults
	}
	if pass.Parent != nil {
		return slices.DeleteFunc(faults, func(fault apiserver.Fault) bool {
			return fault.Type == field.ErrorTypeRequired && !isResources(fault.Field)
		})
	}
	known, _ := pass.Kubernetes().ValidateCreate(stored)
	return slices.DeleteFunc(faults, func(fault apiserver.Fault) bool { return slices.ContainsFunc(known.Faults, fault.Same) })
}

// storedRoot returns the stored object that is explained, resubmitted or tried with a change, and nil for an input.
func storedRoot(pass *rules.Pass) *unstructured.Unstructured {
	switch root := pass.Root(); {
	case root.Operation == rules.Stored || root.Written == root.Old:
		return root.Written
	case root.Trial && !pass.Cluster.IsInput(cluster.RefOf(root.Object)):
		return cluster.Optional(pass.Cluster, func() *unstructured.Unstructured {
			stored, _ := pass.Cluster.Stored(cluster.RefOf(root.Object))
			return stored
		})
	}
	return nil
}

// filledIn returns the stored object of an update. One that lacks a required field is from a dump that was
// written by hand, and what it lacks is taken not to change.
func filledIn(pass *rules.Pass) *unstructured.Unstructured {
	if pass.Cluster.Live() {
		return pass.Old
	}
	stored, _ := pass.Kubernetes().ValidateCreate(pass.Old)
	if !slices.ContainsFunc(stored.Faults, func(fault apiserver.Fault) bool { return fault.Type == field.ErrorTypeRequired }) {
		return pass.Old
	}
	return &unstructured.Unstructured{Object: apiserver.Completed(pass.Old.Object, pass.Object.Object, func(string) bool { return false })}
}

func validatedOwner(pass *rules.Pass) bool {
	return pass.Parent != nil && apiserver.Validates(pass.Parent.Object.GroupVersionKind())
}

func judgeNewPod(pass *rules.Pass) apiserver.Verdict {
	// Of a template that a controller supplies, only the requests are modelled.
	if !demand.AdmitsAnew(pass) || (pass.Parent != nil && pass.From.Paths == nil) {
		return apiserver.Verdict{}
	}
	if validatedOwner(pass) && pass.Parent.Old == nil && verdictOf(pass.Parent).CoversPod && pass.Object == pass.Submitted && pass.From.Before == pass.Object {
		ranges, _ := apiserver.LimitRanges(pass.Cluster, pass.Object.GetNamespace())
		if len(ranges) == 0 {
			return apiserver.Verdict{}
		}
	}
	finished := pass.Finished()
	faults := pass.Kubernetes().ValidatePod(finished.Pod)
	if pass.FromSnapshot() || (validatedOwner(pass) && pass.Root().Old != nil && pass.Cluster.Trimmed()) {
		faults = slices.DeleteFunc(faults, func(fault apiserver.Fault) bool { return !alwaysHeld(fault.Field) })
	}
	return apiserver.Verdict{Faults: faults, Dropped: finished.Dropped}
}

// alwaysHeld is true of the parts of a pod that every snapshot holds whole.
func alwaysHeld(field string) bool {
	return isResources(field) || strings.HasPrefix(field, "spec.affinity")
}

func judgeUpdate(pass *rules.Pass, old *unstructured.Unstructured) apiserver.Verdict {
	verdict, err := pass.Kubernetes().ValidateUpdate(pass.Object, old)
	if err != nil {
		pass.Assume(fmt.Sprintf("The stored %s has a field of the wrong type, so the input is validated as a new object.", pass.Result.Subject))
		verdict, _ = pass.Kubernetes().ValidateCreate(pass.Object)
	}
	return verdict
}

// judgeAgainstTrimmed compares only what the snapshot holds, and forgives what the merge took from its partial copy.
func judgeAgainstTrimmed(pass *rules.Pass) apiserver.Verdict {
	stored := cluster.Ref{Kind: pass.Kind, Namespace: pass.Object.GetNamespace()}
	old := cluster.Optional(pass.Cluster, func() map[string]any {
		return apiserver.Completed(pass.Old.Object, pass.Object.Object, func(path string) bool { return pass.Cluster.Holds(stored, path) })
	})
	if pass.Kind == kinds.Job || pass.Kind == kinds.Pod {
		pass.Assume(fmt.Sprintf("A snapshot holds only a part of each stored %s, so a change to another part, such as a command, is not seen. "+
			"The server would refuse most such changes.", pass.Kind.Kind))
	}
	verdict := judgeUpdate(pass, &unstructured.Unstructured{Object: old})
	asWritten, _ := pass.Kubernetes().ValidateCreate(pass.Written)
	verdict.Faults = slices.DeleteFunc(verdict.Faults, func(fault apiserver.Fault) bool {
		return !fault.OnUpdate && !slices.ContainsFunc(asWritten.Faults, func(own apiserver.Fault) bool {
			return own.Type == fault.Type && outline(own.Field) == outline(fault.Field)
		})
	})
	return verdict
}

type disagreementKey string

// newestDisagrees asks once for each sort of answer, since switching the feature gates takes a millisecond.
func newestDisagrees(pass *rules.Pass, verdict apiserver.Verdict) bool {
	sort := outline(strings.Join(verdict.Dropped, " "))
	for _, fault := range verdict.Faults {
		sort += outline(fault.Field) + fault.Detail
	}
	return rules.Memo(pass, disagreementKey(sort), func() bool {
		today, _ := pass.Kubernetes().ValidateCreate(pass.Object)
		newest, _ := apiserver.Newest.ValidateCreate(pass.Object)
		return len(today.Faults) != len(newest.Faults) || len(today.Dropped) != len(newest.Dropped)
	})
}

// excused is true of a fault for which another rule answers, or which is only in what we made up.
func excused(pass *rules.Pass, fault apiserver.Fault) bool {
	if pass.Parent != nil && fault.Field == nameField {
		return true
	}
	// One mistake gives one error: a misspelt field also leaves the right one unset.
	for _, decision := range pass.Result.Decisions {
		touches := func(edit rules.Edit) bool { return fieldpath.Covers(edit.Field, fault.Field) }
		inside := !fault.OnUpdate && fieldpath.Covers(fault.Field, decision.Field)
		if decision.Outcome == rules.Deny && (decision.Field == fault.Field || inside || slices.ContainsFunc(decision.Edits, touches)) {
			return true
		}
	}
	return addedByOthers(pass, fault)
}

// addedByOthers is true of a fault in a toleration that a queue added, and so has held against the workload itself.
func addedByOthers(pass *rules.Pass, fault apiserver.Fault) bool {
	rest, within := fieldpath.Within(fault.Field, "spec.tolerations")
	if !within || rest == "" {
		return false
	}
	key := pass.Get(fieldpath.Key("spec.tolerations", fieldpath.Split(rest)[0]) + ".key")
	return slices.ContainsFunc(pass.From.Additions, func(addition rules.Addition) bool {
		return addition.Part == rules.Toleration && addition.Requirement.Key == key
	})
}

// appendDistinct says a thing once, though the server finds it in a request and in its limit.
func appendDistinct(decisions []rules.Decision, more []rules.Decision) []rules.Decision {
	for _, decision := range more {
		if !slices.ContainsFunc(decisions, func(earlier rules.Decision) bool { return earlier.Summary == decision.Summary }) {
			decisions = append(decisions, decision)
		}
	}
	return decisions
}

func wordDropped(pass *rules.Pass, field string) rules.Decision {
	return rules.Decision{
		Rule: droppedRule, Outcome: rules.Warn, Field: field, Edits: []rules.Edit{{Field: field}},
		Headline: fmt.Sprintf("loses %s, which Kubernetes %s does not keep", field, pass.Kubernetes()),
		Summary:  fmt.Sprintf("Kubernetes %s does not keep %s: the server drops the field, or refuses it if it predates it.", pass.Kubernetes(), field),
		Fix:      "Do without it, or use a cluster whose release or feature gates have it.",
	}
}
