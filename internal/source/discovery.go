package source

import (
	"context"
	"errors"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"

	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
)

// catalog is what discovery says that a cluster serves.
type catalog struct {
	mapper meta.RESTMapper
	groups map[string]bool
	// broken are the groups whose discovery failed, as with an aggregated API that is down.
	broken map[string]bool
}

// fixedDiscovery answers the short-name expander from one round of discovery.
type fixedDiscovery struct {
	discovery.DiscoveryInterface
	groups    []*metav1.APIGroup
	resources []*metav1.APIResourceList
}

func (d fixedDiscovery) ServerGroupsAndResources() ([]*metav1.APIGroup, []*metav1.APIResourceList, error) {
	return d.groups, d.resources, nil
}

func discover(ctx context.Context, client *discovery.DiscoveryClient) (*catalog, error) {
	groups, lists, err := client.ServerGroupsAndResourcesWithContext(ctx)
	found := &catalog{groups: map[string]bool{}, broken: map[string]bool{}}
	if partial, ok := errors.AsType[*discovery.ErrGroupDiscoveryFailed](err); ok {
		for version := range partial.Groups {
			found.broken[version.Group], found.groups[version.Group] = true, true
		}
	} else if err != nil {
		return nil, err
	}
	for _, group := range groups {
		found.groups[group.Name] = true
	}
	found.mapper = fixedDiscovery{groups: groups, resources: lists}.mapper()
	return found, nil
}

func (l *Live) mapping(kind schema.GroupKind, version string) (*meta.RESTMapping, cluster.Presence) {
	mapping, err := l.catalog.mapper.RESTMapping(kind, version)
	switch {
	case err == nil:
		return mapping, cluster.Found
	case l.catalog.broken[kind.Group]:
		l.noteGap(cluster.Gap{Kind: kind, Reason: "discovery of its API group failed"})
		return nil, cluster.Unknown
	}
	return nil, cluster.Absent
}

// resource finds a kind in a version, or with none in the preferred one.
func (l *Live) resource(kind schema.GroupKind, version string) (schema.GroupVersionResource, cluster.Presence) {
	mapping, presence := l.mapping(kind, version)
	if presence != cluster.Found {
		return schema.GroupVersionResource{}, presence
	}
	return mapping.Resource, cluster.Found
}

func (l *Live) clusterScoped(kind schema.GroupKind) bool {
	resource, _ := l.Discover(kind, "")
	return resource.ClusterScoped
}

// Mapper resolves the names of resource types as kubectl does, short names included.
func (l *Live) Mapper() meta.RESTMapper { return l.catalog.mapper }

// Groups returns the installed API groups.
func (l *Live) Groups() []string { return slices.Sorted(maps.Keys(l.catalog.groups)) }

// Serves implements Source.
func (l *Live) Serves(group string) cluster.Presence {
	if l.catalog.groups[group] {
		return cluster.Found
	}
	return cluster.Absent
}

// Discover implements Source.
func (l *Live) Discover(kind schema.GroupKind, version string) (cluster.Resource, cluster.Presence) {
	mapping, presence := l.mapping(kind, version)
	if presence != cluster.Found {
		return cluster.Resource{}, presence
	}
	return cluster.Resource{Name: mapping.Resource.GroupResource().String(), ClusterScoped: mapping.Scope.Name() == meta.RESTScopeNameRoot}, presence
}
