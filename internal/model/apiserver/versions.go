package apiserver

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/kubernetes/scheme"
)

// Lifetime is the releases that have one API version of a built-in kind.
type Lifetime struct {
	// Introduced and Removed are zero where there is no such bound. A removal after Newest is only planned, and is left out.
	Introduced, Removed Release
}

// Includes reports whether a release has the version. It may still be switched off there.
func (l Lifetime) Includes(r Release) bool {
	return r.Minor >= l.Introduced.Minor && (l.Removed == Release{} || r.Minor < l.Removed.Minor)
}

// unmarked has the removals that k8s.io/api does not tell of, mostly because their types are gone from it.
// A kind's own entry comes before that of its version.
var unmarked = map[string]int{
	"admissionregistration.k8s.io/v1alpha1 InitializerConfiguration": 14,
	"apiextensions.k8s.io/v1beta1":                                   22,
	"apiregistration.k8s.io/v1beta1":                                 22,
	"auditregistration.k8s.io/v1alpha1":                              19,
	"autoscaling/v2beta1":                                            25,
	"autoscaling/v2beta2":                                            26,
	"batch/v2alpha1":                                                 21,
	"coordination.k8s.io/v1alpha1":                                   32,
	"discovery.k8s.io/v1alpha1":                                      21,
	"extensions/v1beta1 Job":                                         6,
	"extensions/v1beta1 PodSecurityPolicy":                           16,
	"flowcontrol.apiserver.k8s.io/v1alpha1":                          21,
	"networking.k8s.io/v1alpha1":                                     34,
	"node.k8s.io/v1alpha1":                                           24,
	"policy/v1beta1 PodSecurityPolicy":                               25,
	"rbac.authorization.k8s.io/v1alpha1":                             23,
	"resource.k8s.io/v1alpha1":                                       27,
	"resource.k8s.io/v1alpha2":                                       31,
	"resource.k8s.io/v1alpha3 DeviceClass":                           34,
	"resource.k8s.io/v1alpha3 ResourceClaim":                         34,
	"resource.k8s.io/v1alpha3 ResourceClaimTemplate":                 34,
	"resource.k8s.io/v1alpha3 ResourceSlice":                         34,
	"scheduling.k8s.io/v1alpha1 PriorityClass":                       23,
	"settings.k8s.io/v1alpha1":                                       20,
	"storagemigration.k8s.io/v1alpha1":                               35,
}

// LifetimeOf has no bounds for a custom kind.
func LifetimeOf(kind schema.GroupVersionKind) (lifetime Lifetime) {
	apiVersion := kind.GroupVersion().String()
	lifetime.Removed.Minor = cmp.Or(unmarked[apiVersion+" "+kind.Kind], unmarked[apiVersion])
	if !scheme.Scheme.Recognizes(kind) {
		return lifetime
	}
	object, _ := scheme.Scheme.New(kind)
	if marked, ok := object.(interface{ APILifecycleIntroduced() (int, int) }); ok {
		_, lifetime.Introduced.Minor = marked.APILifecycleIntroduced()
	}
	if marked, ok := object.(interface{ APILifecycleRemoved() (int, int) }); ok {
		_, removed := marked.APILifecycleRemoved()
		if removed <= Newest.Minor {
			lifetime.Removed.Minor = removed
		}
	}
	return lifetime
}

// successorGroups are where the kinds of the group extensions went.
var successorGroups = []string{"apps", "batch", "networking.k8s.io"}

// VersionFor returns the most mature API version in which a release has a kind, or "" if it has none.
func (r Release) VersionFor(kind schema.GroupKind) string {
	// The types of these two groups live in modules of their own.
	if kind.Group == "apiextensions.k8s.io" || kind.Group == "apiregistration.k8s.io" {
		return kind.Group + "/v1"
	}
	var candidates []schema.GroupVersion
	for known := range scheme.Scheme.AllKnownTypes() {
		sameGroup := known.Group == kind.Group || (kind.Group == "extensions" && slices.Contains(successorGroups, known.Group))
		if sameGroup && known.Kind == kind.Kind && strings.HasPrefix(known.Version, "v") && LifetimeOf(known).Includes(r) {
			candidates = append(candidates, known.GroupVersion())
		}
	}
	if len(candidates) == 0 {
		return ""
	}
	return slices.MaxFunc(candidates, func(a, b schema.GroupVersion) int {
		return version.CompareKubeAwareVersionStrings(a.Version, b.Version)
	}).String()
}
