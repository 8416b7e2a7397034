package apiserver

import (
	"context"
	"sync"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/kubernetes/pkg/api/legacyscheme"
	"k8s.io/kubernetes/pkg/apis/apps"
	appsv1 "k8s.io/kubernetes/pkg/apis/apps/v1"
	"k8s.io/kubernetes/pkg/apis/batch"
	batchv1 "k8s.io/kubernetes/pkg/apis/batch/v1"
	"k8s.io/kubernetes/pkg/apis/core"
	corev1 "k8s.io/kubernetes/pkg/apis/core/v1"
	"k8s.io/kubernetes/pkg/capabilities"
)

// setUp does what each group's install package does at start, but on first use and for the served versions only.
var setUp = sync.OnceFunc(func() {
	groups := runtime.NewSchemeBuilder(core.AddToScheme, corev1.AddToScheme, apps.AddToScheme, appsv1.AddToScheme, batch.AddToScheme, batchv1.AddToScheme)
	utilruntime.Must(groups.AddToScheme(legacyscheme.Scheme))
	// Every distribution runs the server with --allow-privileged.
	capabilities.Initialize(capabilities.Capabilities{AllowPrivileged: true})
})

// toInternal returns the server's own form of a defaulted object. The two share memory.
func toInternal(object runtime.Object, kind schema.GroupVersionKind) runtime.Object {
	internal, err := legacyscheme.Scheme.New(kind.GroupKind().WithVersion(runtime.APIVersionInternal))
	utilruntime.Must(err)
	convert(object, internal)
	return internal
}

// toExternal is the reverse of toInternal.
func toExternal(internal runtime.Object, kind schema.GroupVersionKind) runtime.Object {
	external, err := legacyscheme.Scheme.New(kind)
	utilruntime.Must(err)
	convert(internal, external)
	external.GetObjectKind().SetGroupVersionKind(kind)
	return external
}

// convert is for the kinds that are validated here, whose conversions refuse no value.
func convert(from, to runtime.Object) { utilruntime.Must(legacyscheme.Scheme.Convert(from, to, nil)) }

// requestFor returns the context by which a strategy finds the declarative checks of an API version.
func requestFor(kind schema.GroupVersionKind, namespace string) context.Context {
	resource, _ := meta.UnsafeGuessKindToResource(kind)
	info := &request.RequestInfo{IsResourceRequest: true, APIGroup: kind.Group, APIVersion: kind.Version, Resource: resource.Resource, Namespace: namespace}
	// The server logs where its two sorts of validation word an error differently.
	quiet := logr.NewContext(context.Background(), logr.Discard())
	return request.WithRequestInfo(request.WithNamespace(quiet, namespace), info)
}
