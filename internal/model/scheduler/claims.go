package scheduler

import (
	"cmp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
)

// deviceClaim is one entry of a pod's resourceClaims, or the claim that the scheduler makes for an extended resource.
type deviceClaim struct {
	at
	// ref is the claim, or the template from which it is yet to be made.
	ref      cluster.Ref
	presence cluster.Presence
	// template is what a claim that exists was made from.
	template cluster.Ref
	spec     *resourcev1.ResourceClaimSpec
	// allocation is set for a claim that has its devices.
	allocation *resourcev1.AllocationResult
	// shared is set for a claim that the pod names itself, and so is the same for all its copies.
	shared bool
	// resource is set if the claim is made only on nodes that do not offer that resource.
	resource corev1.ResourceName
}

// identity is equal for claims that ask the same of a node.
func (c deviceClaim) identity() []any {
	if c.shared || c.presence != cluster.Found {
		return []any{c.at, c.ref.String(), c.presence}
	}
	if c.allocation != nil {
		return []any{c.at, c.allocation.NodeSelector}
	}
	return []any{c.at, c.spec, c.template.Name}
}

// deviceClaims looks up what a pod's resourceClaims refer to.
func (s *State) deviceClaims(pod *Pod) (claims []deviceClaim) {
	for i, entry := range pod.Spec.ResourceClaims {
		claim := deviceClaim{at: at(fieldpath.Index("spec.resourceClaims", i)), shared: entry.ResourceClaimName != nil}
		claim.ref = cluster.Ref{Kind: kinds.DeviceClaim, Namespace: pod.Namespace, Name: claimName(pod, entry)}
		if claim.ref.Name != "" {
			s.readClaim(&claim)
		}
		// The controller makes a claim again that has gone.
		if claim.spec == nil && entry.ResourceClaimTemplateName != nil {
			claim.ref.Kind, claim.ref.Name = kinds.DeviceClaimTemplate, *entry.ResourceClaimTemplateName
			s.readTemplate(&claim, pod)
		} else if entry.ResourceClaimTemplateName != nil {
			claim.template = cluster.Ref{Kind: kinds.DeviceClaimTemplate, Namespace: pod.Namespace, Name: *entry.ResourceClaimTemplateName}
		}
		if claim.ref.Name != "" {
			claims = append(claims, claim)
		}
	}
	return claims
}

// claimName is empty until the claim is made from its template.
func claimName(pod *Pod, entry corev1.PodResourceClaim) string {
	for _, made := range pod.Status.ResourceClaimStatuses {
		if made.Name == entry.Name && pod.Stored {
			return ptr.Deref(made.ResourceClaimName, "")
		}
	}
	return ptr.Deref(entry.ResourceClaimName, "")
}

func (s *State) readClaim(claim *deviceClaim) {
	var stored *resourcev1.ResourceClaim
	stored, claim.presence = getV1[resourcev1.ResourceClaim](s.view, claim.ref)
	if stored == nil {
		return
	}
	claim.spec, claim.allocation = withDefaults(&stored.Spec), stored.Status.Allocation
	if claim.allocation == nil && !s.view.Holds(claim.ref, "spec.devices.requests") {
		claim.presence = cluster.Unknown
	}
}

func (s *State) readTemplate(claim *deviceClaim, pod *Pod) {
	if presumed := pod.NewTemplates[claim.ref.Name]; presumed != nil {
		claim.spec, claim.presence = withDefaults(presumed), cluster.Found
		return
	}
	var template *resourcev1.ResourceClaimTemplate
	template, claim.presence = getV1[resourcev1.ResourceClaimTemplate](s.view, claim.ref)
	if template == nil {
		return
	}
	claim.spec = withDefaults(&template.Spec.Spec)
	if !s.view.Holds(claim.ref, "spec.spec.devices.requests") {
		claim.presence = cluster.Unknown
	}
}

// NewDeviceClaims returns the claims that are made for each copy of a pod, as far as their templates are in view.
func (s *State) NewDeviceClaims(pod *Pod) (claims []*resourcev1.ResourceClaim) {
	for _, claim := range s.deviceClaims(pod) {
		if claim.ref.Kind == kinds.DeviceClaimTemplate && claim.presence == cluster.Found {
			claims = append(claims, &resourcev1.ResourceClaim{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: claim.ref.Name}, Spec: *claim.spec})
		}
	}
	return claims
}

// withDefaults returns a copy with the defaults on which the allocator relies.
func withDefaults(written *resourcev1.ResourceClaimSpec) *resourcev1.ResourceClaimSpec {
	spec := written.DeepCopy()
	fill := func(mode *resourcev1.DeviceAllocationMode, count *int64, tolerations []resourcev1.DeviceToleration) {
		*mode = cmp.Or(*mode, resourcev1.DeviceAllocationModeExactCount)
		if *mode == resourcev1.DeviceAllocationModeExactCount {
			*count = cmp.Or(*count, 1)
		}
		for i := range tolerations {
			tolerations[i].Operator = cmp.Or(tolerations[i].Operator, resourcev1.DeviceTolerationOpEqual)
		}
	}
	for _, request := range spec.Devices.Requests {
		if exact := request.Exactly; exact != nil {
			fill(&exact.AllocationMode, &exact.Count, exact.Tolerations)
		}
		for i := range request.FirstAvailable {
			choice := &request.FirstAvailable[i]
			fill(&choice.AllocationMode, &choice.Count, choice.Tolerations)
		}
	}
	return spec
}

type v1Key struct{ object *unstructured.Unstructured }

// asV1 converts an object of resource.k8s.io. It gives nil if a field has the wrong type.
func asV1[T any](view *cluster.View, object *unstructured.Unstructured) *T {
	return cluster.Memo(view, v1Key{object}, func() *T {
		content := object.Object
		if strings.HasSuffix(object.GetAPIVersion(), "/v1beta1") {
			content = fromV1beta1(content)
		}
		typed, ok := cluster.As[T](&unstructured.Unstructured{Object: content})
		if !ok {
			view.Malformed(cluster.RefOf(object))
			return nil
		}
		return typed
	})
}

func getV1[T any](view *cluster.View, ref cluster.Ref) (*T, cluster.Presence) {
	object, presence := view.Get(ref)
	if presence != cluster.Found {
		return nil, presence
	}
	typed := asV1[T](view, object)
	if typed == nil {
		return nil, cluster.Unknown
	}
	return typed, presence
}

func listV1[T any](view *cluster.View, kind schema.GroupKind) (all []*T, complete bool) {
	if all, ok := cluster.Decoded[T](view, kind.WithVersion("v1")); ok {
		return all, true
	}
	objects, complete := view.List(cluster.Query{Kind: kind})
	for _, object := range objects {
		if typed := asV1[T](view, object); typed != nil {
			all = append(all, typed)
		} else {
			complete = false
		}
	}
	return all, complete
}

// fromV1beta1 moves what that version has elsewhere: a request's details went below exactly, and a device's came up from basic.
func fromV1beta1(object map[string]any) map[string]any {
	for _, path := range []string{"spec.devices.requests", "spec.spec.devices.requests"} {
		for i, request := range fieldpath.List(object, path) {
			if fieldpath.String(request, "deviceClassName") != "" {
				object = fieldpath.With(object, fieldpath.Index(path, i)+".exactly", request)
			}
		}
	}
	for i, device := range fieldpath.List(object, "spec.devices") {
		lifted := fieldpath.With(fieldpath.Map(device, "basic"), "name", fieldpath.String(device, "name"))
		object = fieldpath.With(object, fieldpath.Index("spec.devices", i), lifted)
	}
	return object
}
