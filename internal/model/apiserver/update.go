package apiserver

import (
	"cmp"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/kubernetes/pkg/apis/batch"
	"k8s.io/kubernetes/pkg/registry/batch/job"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
)

// maxChanges bounds the changed fields that are tried one by one.
const maxChanges = 50

// ValidateUpdate judges an update of old. The error is for a field of the wrong type in either.
func (r Release) ValidateUpdate(object, old *unstructured.Unstructured) (Verdict, error) {
	verdict, err := r.ValidateCreate(object)
	if err != nil {
		return verdict, err
	}
	defer r.emulate()()
	asNew := verdict.Faults
	update, err := judgeUpdate(object, old)
	verdict.Faults = update.faults
	for i := range verdict.Faults {
		fault := &verdict.Faults[i]
		fault.OnUpdate = !slices.ContainsFunc(asNew, fault.Same)
		if fault.OnUpdate {
			fault.Changed = update.changesBehind(*fault)
		}
	}
	return verdict, err
}

// Same reports whether two faults are one.
func (f Fault) Same(other Fault) bool {
	return f.Type == other.Type && f.Field == other.Field && f.Detail == other.Detail
}

// update holds both objects as the server compares them.
type update struct {
	object, old runtime.Object
	faults      []Fault
}

func judgeUpdate(object, old *unstructured.Unstructured) (update, error) {
	kind := object.GroupVersionKind()
	// A dump may hold the object in an older version, whose fields are the same.
	old = &unstructured.Unstructured{Object: fieldpath.With(old.Object, "apiVersion", object.GetAPIVersion())}
	written, err := decode(object)
	stored, oldErr := decode(old)
	if err != nil || oldErr != nil {
		return update{}, cmp.Or(err, oldErr)
	}
	sameIdentity(written.(metav1.Object), stored.(metav1.Object))
	if pod, bare := written.(*corev1.Pod); bare {
		readmit(pod, stored.(*corev1.Pod))
	}
	internal, oldInternal := toInternal(written, kind), toInternal(stored, kind)
	request := requestFor(kind, object.GetNamespace())
	// A snapshot or a hand-made dump may lack the selector that the server made for a Job.
	if oldJob, isJob := stored.(*batchv1.Job); isJob && oldJob.Spec.Selector == nil {
		status := oldInternal.(*batch.Job).Status
		job.Strategy.PrepareForCreate(request, internal)
		job.Strategy.PrepareForCreate(request, oldInternal)
		oldInternal.(*batch.Job).Status = status
	}
	strategies[kind].PrepareForUpdate(request, internal, oldInternal)
	faults := faultsOf(rest.ValidateUpdate(request, internal, oldInternal, strategies[kind]))
	return update{toExternal(internal, kind), toExternal(oldInternal, kind), faults}, nil
}

// sameIdentity gives both objects the metadata that the server keeps up.
func sameIdentity(object, old metav1.Object) {
	old.SetUID(cmp.Or(old.GetUID(), object.GetUID(), generatedUID))
	object.SetUID(cmp.Or(object.GetUID(), old.GetUID()))
	object.SetGeneration(old.GetGeneration())
	object.SetCreationTimestamp(old.GetCreationTimestamp())
	object.SetDeletionTimestamp(old.GetDeletionTimestamp())
	object.SetDeletionGracePeriodSeconds(old.GetDeletionGracePeriodSeconds())
	for _, each := range []metav1.Object{object, old} {
		each.SetResourceVersion("1")
		each.SetManagedFields(nil)
	}
}

// readmit does what the admission plugins do to an update of a pod.
func readmit(pod, old *corev1.Pod) {
	pod.Spec.Priority = cmp.Or(pod.Spec.Priority, old.Spec.Priority)
	pod.Spec.PreemptionPolicy = cmp.Or(pod.Spec.PreemptionPolicy, old.Spec.PreemptionPolicy)
	tolerateOutages(pod)
	tolerateOutages(old)
	// What ExtendedResourceToleration added stands after the tolerations of outages, and what the author wrote before them.
	outages := slices.IndexFunc(old.Spec.Tolerations, func(t corev1.Toleration) bool { return t.Key == corev1.TaintNodeUnreachable })
	for _, added := range LackedTolerations(pod) {
		if slices.Index(old.Spec.Tolerations, added) > outages {
			pod.Spec.Tolerations = append(pod.Spec.Tolerations, added)
		}
	}
}

// changesBehind returns the changed fields of which each would cause a fault by itself.
func (u update) changesBehind(fault Fault) (behind []string) {
	after, before := contentOf(u.object), contentOf(u.old)
	changed := Differences(fieldpath.Get(before, fault.Field), fieldpath.Get(after, fault.Field), fault.Field)
	changed = changed[:min(len(changed), maxChanges)]
	old := &unstructured.Unstructured{Object: before}
	for _, path := range changed {
		alone, _ := judgeUpdate(&unstructured.Unstructured{Object: fieldpath.With(before, path, fieldpath.Get(after, path))}, old)
		if slices.ContainsFunc(alone.faults, fault.Same) {
			behind = append(behind, path)
		}
	}
	if behind == nil {
		return changed
	}
	return behind
}
