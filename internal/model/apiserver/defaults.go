package apiserver

import (
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/kubernetes/pkg/api/legacyscheme"
	admissionregistrationv1 "k8s.io/kubernetes/pkg/apis/admissionregistration/v1"
	autoscalingv1 "k8s.io/kubernetes/pkg/apis/autoscaling/v1"
	autoscalingv2 "k8s.io/kubernetes/pkg/apis/autoscaling/v2"
	"k8s.io/kubernetes/pkg/apis/core"
	discoveryv1 "k8s.io/kubernetes/pkg/apis/discovery/v1"
	flowcontrolv1 "k8s.io/kubernetes/pkg/apis/flowcontrol/v1"
	networkingv1 "k8s.io/kubernetes/pkg/apis/networking/v1"
	rbacv1 "k8s.io/kubernetes/pkg/apis/rbac/v1"
	resourcev1 "k8s.io/kubernetes/pkg/apis/resource/v1"
	resourcev1beta1 "k8s.io/kubernetes/pkg/apis/resource/v1beta1"
	resourcev1beta2 "k8s.io/kubernetes/pkg/apis/resource/v1beta2"
	schedulingv1 "k8s.io/kubernetes/pkg/apis/scheduling/v1"
	storagev1 "k8s.io/kubernetes/pkg/apis/storage/v1"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/typed"
)

// otherDefaults knows the defaults of the groups that have no workloads.
var otherDefaults = sync.OnceValue(func() *runtime.Scheme {
	defaults := runtime.NewScheme()
	groups := runtime.NewSchemeBuilder(
		admissionregistrationv1.RegisterDefaults, autoscalingv1.RegisterDefaults, autoscalingv2.RegisterDefaults,
		discoveryv1.RegisterDefaults, flowcontrolv1.RegisterDefaults, networkingv1.RegisterDefaults, rbacv1.RegisterDefaults,
		resourcev1.RegisterDefaults, resourcev1beta1.RegisterDefaults, resourcev1beta2.RegisterDefaults,
		schedulingv1.RegisterDefaults, storagev1.RegisterDefaults,
	)
	utilruntime.Must(groups.AddToScheme(defaults))
	return defaults
})

// Defaulted returns a built-in object in its Go type with all its defaults. It is nil for any other, and for a malformed one.
func (r Release) Defaulted(object *unstructured.Unstructured) runtime.Object {
	decoded, err := scheme.Scheme.New(object.GroupVersionKind())
	if err != nil || typed.FromFields(object.Object, decoded) != nil {
		return nil
	}
	defer r.emulate()()
	legacyscheme.Scheme.Default(decoded)
	otherDefaults().Default(decoded)
	// It is the conversion that moves stringData into data.
	if secret, isSecret := decoded.(*corev1.Secret); isSecret {
		internal := &core.Secret{}
		convert(secret, internal)
		return toExternal(internal, object.GroupVersionKind())
	}
	return decoded
}

// Prepared returns a defaulted new object as validating policies get it: a Job, for one, has its selector by then.
func (r Release) Prepared(defaulted runtime.Object) runtime.Object {
	kind := defaulted.GetObjectKind().GroupVersionKind()
	if !Validates(kind) {
		return defaulted
	}
	defer r.emulate()()
	internal, _ := prepareCreate(defaulted.DeepCopyObject(), kind)
	return toExternal(internal, kind)
}
