package source

import (
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
)

// DryRun submits an object as a create or an update that the server checks and does not store.
// It is the only request that is no read.
func (l *Live) DryRun(object *unstructured.Unstructured, update bool) (*unstructured.Unstructured, error) {
	kind := object.GroupVersionKind()
	resource, presence := l.resource(kind.GroupKind(), kind.Version)
	if presence != cluster.Found {
		return nil, fmt.Errorf("the cluster does not serve %s in %s", kind.Kind, kind.GroupVersion())
	}
	content, err := object.MarshalJSON()
	if err != nil {
		return nil, err
	}
	request := l.address(l.client.Post(), resource, object.GetNamespace())
	if update {
		request = l.address(l.client.Put(), resource, object.GetNamespace()).Name(object.GetName())
	}
	result := request.Param("dryRun", metav1.DryRunAll).Param("fieldValidation", metav1.FieldValidationStrict).
		SetHeader("Content-Type", jsonOnly).Body(content).Do(l.ctx)
	if err := result.Error(); err != nil {
		// An internal error is how the server passes on the failure of a webhook, which is a verdict.
		if mayPass(err) || reason(err) == timedOut || apierrors.IsUnauthorized(err) {
			l.noteFailure("a dry run", reason(err))
		}
		return nil, err
	}
	body, _ := result.Raw()
	answer := &unstructured.Unstructured{}
	return answer, answer.UnmarshalJSON(body)
}
