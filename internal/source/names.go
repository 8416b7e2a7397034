package source

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/restmapper"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
)

// shortNames stand in for discovery, which a snapshot does not hold.
var shortNames = map[string][]string{
	"Pod": {"po"}, "Node": {"no"}, "Namespace": {"ns"}, "ConfigMap": {"cm"}, "PersistentVolumeClaim": {"pvc"}, "PersistentVolume": {"pv"},
	"Deployment": {"deploy"}, "ReplicaSet": {"rs"}, "StatefulSet": {"sts"}, "DaemonSet": {"ds"}, "CronJob": {"cj"},
	"InferenceService": {"isvc"}, "LLMInferenceService": {"llmisvc"}, "DynamoGraphDeployment": {"dgd"},
	"JobSet": {"js"}, "LeaderWorkerSet": {"lws"}, "PodCliqueSet": {"pcs"}, "PodClique": {"pclq"},
	"Cluster": {"cl"}, "ClusterClass": {"cc"}, "MachineDeployment": {"md"}, "MachineSet": {"ms"}, "MachinePool": {"mp"},
	"ResourceFlavor": {"rf", "flavor", "flavors"}, "ClusterQueue": {"cq"}, "LocalQueue": {"lq", "queue", "queues"}, "Workload": {"wl", "kwl"},
}

// Mapper resolves the names of resource types as kubectl does, for the snapshot's kinds and for more.
func (s *Snapshot) Mapper(more ...schema.GroupKind) meta.RESTMapper {
	var known fixedDiscovery
	all := slices.Concat(more, s.kinds())
	for i, kind := range all {
		if slices.Index(all, kind) < i {
			continue
		}
		version := schema.GroupVersion{Group: kind.Group, Version: "v1"}
		plural, singular := meta.UnsafeGuessKindToResource(version.WithKind(kind.Kind))
		resource := metav1.APIResource{
			Kind: kind.Kind, Name: plural.Resource, SingularName: singular.Resource,
			ShortNames: slices.Concat(shortNames[kind.Kind], s.definedShortNames(kind)),
		}
		j := slices.IndexFunc(known.groups, func(group *metav1.APIGroup) bool { return group.Name == kind.Group })
		if j < 0 {
			j = len(known.groups)
			served := metav1.GroupVersionForDiscovery{GroupVersion: version.String(), Version: version.Version}
			known.groups = append(known.groups, &metav1.APIGroup{Name: kind.Group, Versions: []metav1.GroupVersionForDiscovery{served}, PreferredVersion: served})
			known.resources = append(known.resources, &metav1.APIResourceList{GroupVersion: version.String()})
		}
		known.resources[j].APIResources = append(known.resources[j].APIResources, resource)
	}
	return known.mapper()
}

func (s *Snapshot) definedShortNames(kind schema.GroupKind) (names []string) {
	for _, entry := range s.items[kinds.CRD] {
		if !strings.HasSuffix(entry.Name, "."+kind.Group) || len(s.items[kind]) == 0 {
			continue
		}
		if definition := s.decode(kinds.CRD, entry); definition != nil && fieldpath.String(definition.Object, "spec.names.kind") == kind.Kind {
			for _, name := range fieldpath.List(definition.Object, "spec.names.shortNames") {
				names = append(names, fieldpath.String(name, ""))
			}
		}
	}
	return names
}

func (d fixedDiscovery) mapper() meta.RESTMapper {
	// The only error is one of discovery, which has already answered.
	resources, _ := restmapper.GetAPIGroupResources(d)
	return restmapper.NewShortcutExpander(restmapper.NewDiscoveryRESTMapper(resources), d, nil)
}
