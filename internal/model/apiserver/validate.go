package apiserver

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/apiserver/pkg/storage/names"
	"k8s.io/kubernetes/pkg/api/legacyscheme"
	"k8s.io/kubernetes/pkg/registry/apps/daemonset"
	"k8s.io/kubernetes/pkg/registry/apps/deployment"
	"k8s.io/kubernetes/pkg/registry/apps/replicaset"
	"k8s.io/kubernetes/pkg/registry/apps/statefulset"
	"k8s.io/kubernetes/pkg/registry/batch/cronjob"
	"k8s.io/kubernetes/pkg/registry/batch/job"
	podregistry "k8s.io/kubernetes/pkg/registry/core/pod"
	"k8s.io/kubernetes/pkg/registry/core/replicationcontroller"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/typed"
)

// generatedUID stands for the UID that the server gives to a new object.
const generatedUID = "00000000-0000-0000-0000-000000000000"

var strategies = map[schema.GroupVersionKind]rest.RESTCreateUpdateStrategy{
	podKind: podregistry.Strategy,
	kinds.ReplicationController.WithVersion("v1"): replicationcontroller.Strategy,
	kinds.Deployment.WithVersion("v1"):            deployment.Strategy,
	kinds.ReplicaSet.WithVersion("v1"):            replicaset.Strategy,
	kinds.StatefulSet.WithVersion("v1"):           statefulset.Strategy,
	kinds.DaemonSet.WithVersion("v1"):             daemonset.Strategy,
	kinds.Job.WithVersion("v1"):                   job.Strategy,
	kinds.CronJob.WithVersion("v1"):               cronjob.Strategy,
}

// Validates reports whether a kind is a pod or a built-in workload, in the version that is served.
func Validates(kind schema.GroupVersionKind) bool { return strategies[kind] != nil }

// Fault is one reason for which the server refuses an object.
type Fault struct {
	Type field.ErrorType
	// Field is a path in the object, though it may lead to nothing.
	Field string
	// Detail is the server's own remark. Value is what it refuses, if that is a string or a number.
	Detail, Value string
	// OnUpdate marks a fault of a change, which a new object would not have. Changed are then the fields at fault.
	OnUpdate bool
	Changed  []string
}

// Verdict is the server's answer to one object.
type Verdict struct {
	Faults []Fault
	// Dropped are the fields that the release does not keep.
	Dropped []string
	// CoversPod says that a pod made of the template has no further fault, unless admission changes it.
	CoversPod bool
}

// ValidatePod judges a finished pod as a create.
func (r Release) ValidatePod(finished *corev1.Pod) []Fault {
	defer r.emulate()()
	internal := internalPod(finished)
	asCreated(internal)
	return faultsOf(rest.ValidateCreate(requestFor(podKind, finished.Namespace), internal, podregistry.Strategy))
}

// ValidateCreate judges a new object. The error is for a kind that Validates refuses, or a field of the wrong type.
func (r Release) ValidateCreate(object *unstructured.Unstructured) (Verdict, error) {
	defer r.emulate()()
	kind := object.GroupVersionKind()
	if !Validates(kind) {
		return Verdict{}, fmt.Errorf("%s is not validated", kind)
	}
	written, err := decode(object)
	if err != nil {
		return Verdict{}, err
	}
	spec := podSpecOf(written)
	size := spec.Size()
	verdict := Verdict{CoversPod: coversPod(written)}
	internal, request := prepareCreate(written, kind)
	verdict.Faults = faultsOf(rest.ValidateCreate(request, internal, strategies[kind]))
	stored := toExternal(internal, kind)
	// Comparing whole objects would double the cost. By default, no release drops much beyond a pod's spec.
	if podSpecOf(stored).Size() != size || r != Default {
		again, _ := decode(object)
		verdict.Dropped = dropped(again, stored)
	}
	return verdict, nil
}

// decode returns an object in its Go type, with the defaults.
func decode(object *unstructured.Unstructured) (runtime.Object, error) {
	decoded, err := legacyscheme.Scheme.New(object.GroupVersionKind())
	if err != nil {
		return nil, err
	}
	err = typed.FromFields(object.Object, decoded)
	legacyscheme.Scheme.Default(decoded)
	return decoded, err
}

func prepareCreate(written runtime.Object, kind schema.GroupVersionKind) (runtime.Object, context.Context) {
	internal := toInternal(written, kind)
	metadata := internal.(metav1.Object)
	asCreated(metadata)
	request := requestFor(kind, metadata.GetNamespace())
	strategies[kind].PrepareForCreate(request, internal)
	return internal, request
}

// asCreated sets the metadata that the server, and not the author, is in charge of.
func asCreated(metadata metav1.Object) {
	rest.WipeObjectMetaSystemFields(metadata)
	metadata.SetUID(generatedUID)
	metadata.SetManagedFields(nil)
	prefix := metadata.GetGenerateName()
	if metadata.GetName() == "" && prefix != "" {
		metadata.SetName(prefix[:min(len(prefix), names.MaxGeneratedNameLength)] + generatedSuffix)
	}
}

func podSpecOf(object runtime.Object) *corev1.PodSpec {
	if pod, bare := object.(*corev1.Pod); bare {
		return &pod.Spec
	}
	return &templateOf(object).Spec
}

func templateOf(object runtime.Object) *corev1.PodTemplateSpec {
	switch object := object.(type) {
	case *corev1.ReplicationController:
		return cmp.Or(object.Spec.Template, &corev1.PodTemplateSpec{})
	case *appsv1.Deployment:
		return &object.Spec.Template
	case *appsv1.ReplicaSet:
		return &object.Spec.Template
	case *appsv1.StatefulSet:
		return &object.Spec.Template
	case *appsv1.DaemonSet:
		return &object.Spec.Template
	case *batchv1.Job:
		return &object.Spec.Template
	case *batchv1.CronJob:
		return &object.Spec.JobTemplate.Spec.Template
	}
	return nil
}

// coversPod is false if a template uses anything for which a pod has checks or defaults of its own.
// A StatefulSet's controller adds labels and volumes that nobody has checked.
func coversPod(workload runtime.Object) bool {
	template := templateOf(workload)
	if _, stateful := workload.(*appsv1.StatefulSet); stateful || template == nil {
		return false
	}
	spec := &template.Spec
	for key := range template.Annotations {
		if strings.Contains(key, "kubernetes.io/") {
			return false
		}
	}
	untrimmed := func(container corev1.Container) bool { return strings.TrimSpace(container.Image) != container.Image }
	mergesLabels := len(spec.TopologySpreadConstraints) > 0 || (spec.Affinity != nil && (spec.Affinity.PodAffinity != nil || spec.Affinity.PodAntiAffinity != nil))
	return !spec.HostNetwork && spec.NodeName == "" && spec.Resources == nil && spec.RuntimeClassName == nil && !mergesLabels &&
		!slices.ContainsFunc(spec.Containers, untrimmed) && !slices.ContainsFunc(spec.InitContainers, untrimmed)
}

func faultsOf(all field.ErrorList) (faults []Fault) {
	for _, each := range all {
		// Further lines compare whole specs, with their environment values.
		detail, _, _ := strings.Cut(each.Detail, "\n")
		fault := Fault{Type: each.Type, Field: publicPath.Replace(each.Field), Detail: detail}
		value := reflect.Indirect(reflect.ValueOf(each.BadValue))
		if value.Kind() == reflect.String || value.CanInt() {
			fault.Value = fmt.Sprint(value)
		}
		faults = append(faults, fault)
	}
	// The server walks its maps in no order.
	slices.SortStableFunc(faults, func(a, b Fault) int {
		return cmp.Or(cmp.Compare(a.Field, b.Field), cmp.Compare(a.Value, b.Value))
	})
	return faults
}

// publicPath mends the paths that the server takes from its internal types.
var publicPath = strings.NewReplacer(
	".template.labels", ".template.metadata.labels",
	".template.annotations", ".template.metadata.annotations",
	"spec.securityContext.hostNetwork", "spec.hostNetwork",
	"spec.securityContext.shareProcessNamespace", "spec.shareProcessNamespace",
)
