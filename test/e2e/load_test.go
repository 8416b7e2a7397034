//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/ruletest"
)

func (c *controlPlane) loadFile(path string) {
	c.t.Helper()
	c.load(string(must[[]byte](c.t)(os.ReadFile(filepath.Join(root, path)))))
}

// load stores objects with their status, as their controllers would have left them.
// A custom kind gets a CRD that takes anything.
func (c *controlPlane) load(text string) {
	c.t.Helper()
	var objects []*unstructured.Unstructured
	for _, object := range ruletest.Objects(c.t, text) {
		objects = append(objects, object.Unstructured)
	}
	// The server's own admission must find no reason to refuse a pod that exists already.
	order := []string{"CustomResourceDefinition", "Namespace", "RuntimeClass", "PriorityClass", "Pod"}
	slices.SortStableFunc(objects, func(a, b *unstructured.Unstructured) int {
		rank := func(o *unstructured.Unstructured) int {
			return (slices.Index(order, o.GetKind()) + len(order) + 1) % (len(order) + 1)
		}
		return rank(a) - rank(b)
	})
	client := must[*dynamic.DynamicClient](c.t)(dynamic.NewForConfig(c.restConfig()))
	for _, object := range objects {
		for _, needed := range c.prerequisites(object, objects) {
			c.store(client, needed)
		}
		c.store(client, object)
	}
}

func (c *controlPlane) prerequisites(object *unstructured.Unstructured, all []*unstructured.Unstructured) (needed []*unstructured.Unstructured) {
	parse := func(format string, args ...any) {
		needed = append(needed, ruletest.Objects(c.t, fmt.Sprintf(format, args...))[0].Unstructured)
	}
	if namespace := object.GetNamespace(); namespace != "" {
		parse("{apiVersion: v1, kind: Namespace, metadata: {name: %s}}", namespace)
	}
	kind := object.GroupVersionKind()
	if scheme.Scheme.IsGroupRegistered(kind.Group) || kind.GroupKind() == kinds.CRD {
		return needed
	}
	resource, _ := meta.UnsafeGuessKindToResource(kind)
	if slices.ContainsFunc(all, func(o *unstructured.Unstructured) bool { return o.GetName() == resource.GroupResource().String() }) {
		return needed
	}
	scope := map[bool]string{true: "Cluster", false: "Namespaced"}[object.GetNamespace() == ""]
	parse(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %s}, spec: {group: %s, scope: %s, names: {kind: %s, plural: %s},
		versions: [{name: %s, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`,
		resource.GroupResource(), kind.Group, scope, kind.Kind, resource.Resource, kind.Version)
	return needed
}

func (c *controlPlane) store(client dynamic.Interface, object *unstructured.Unstructured) {
	c.t.Helper()
	resource, _ := meta.UnsafeGuessKindToResource(object.GroupVersionKind())
	objects := client.Resource(resource).Namespace(object.GetNamespace())
	owners := object.GetOwnerReferences()
	for i := range owners {
		// No garbage collector runs, so any UID will do.
		owners[i].UID = types.UID("uid-of-" + owners[i].Name)
	}
	object.SetOwnerReferences(owners)
	// The server records its own writers on a create, but takes the client's on an update.
	writers := object.GetManagedFields()
	var stored *unstructured.Unstructured
	var err error
	c.eventually(resource.Resource+" are served", func() bool {
		stored, err = objects.Create(c.t.Context(), object, metav1.CreateOptions{})
		return !apierrors.IsNotFound(err) && !apierrors.IsMethodNotSupported(err)
	})
	if apierrors.IsAlreadyExists(err) {
		return
	}
	if err == nil && writers != nil {
		stored.SetManagedFields(writers)
		stored, err = objects.Update(c.t.Context(), stored, metav1.UpdateOptions{})
	}
	if status := fieldpath.Map(object.Object, "status"); err == nil && status != nil && object.GetKind() != "CustomResourceDefinition" {
		if qos := fieldpath.Get(stored.Object, "status.qosClass"); qos != nil {
			status["qosClass"] = qos
		}
		stored.Object["status"] = status
		if _, err = objects.UpdateStatus(c.t.Context(), stored, metav1.UpdateOptions{}); apierrors.IsNotFound(err) {
			err = nil // Without the subresource, the create has stored the status.
		}
	}
	if err != nil {
		c.t.Fatalf("storing %s %s: %v", object.GetKind(), object.GetName(), err)
	}
}
