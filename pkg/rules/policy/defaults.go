package policy

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/apiserver"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// withDefaults returns an object, or nil, as a mutating policy sees it. The Go type of a built-in kind also makes each quantity a string.
func withDefaults(pass *rules.Pass, written *unstructured.Unstructured) runtime.Object {
	if written == nil {
		return nil
	}
	kind := written.GroupVersionKind()
	if !isBuiltIn(kind.GroupKind()) {
		d := definitionFor(pass, kind)
		if d != nil && d.structural != nil {
			return &unstructured.Unstructured{Object: d.defaulted(written.Object)}
		}
	}
	switch typed := pass.Kubernetes().Defaulted(written).(type) {
	case nil:
		return written
	case *corev1.Pod:
		return apiserver.Admit(typed, pass.Cluster).Pod
	default:
		return typed
	}
}

// asValidated returns the object of a pass as a validating policy sees it, which is as it would be stored.
func asValidated(pass *rules.Pass) runtime.Object {
	switch {
	case pass.Old != nil:
		return withDefaults(pass, pass.Object)
	case pass.Kind == kinds.Pod:
		return pass.Finished().Pod
	}
	return pass.Kubernetes().Prepared(withDefaults(pass, pass.Object))
}
