package clusterapi

import (
	"cmp"
	"maps"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/autoscaler"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/clusterapi/internal/nodegroup"
)

const topologyField = "spec.topology"

// workerList is one of the two lists of a topology and of a class.
type workerList struct {
	field string
	kind  schema.GroupKind
	// label holds an entry's name on the group that is made from it.
	label string
}

var (
	deployments = workerList{"machineDeployments", autoscaler.Deployment, nodegroup.DeploymentLabel}
	pools       = workerList{"machinePools", autoscaler.Pool, nodegroup.PoolLabel}
	workerLists = []workerList{deployments, pools}
)

func topologyReads() []rules.Read {
	ofCluster := []string{topologyField + ".class", topologyField + ".classNamespace", topologyField + ".classRef"}
	ofClass := []string{"status.observedGeneration"}
	for _, conditions := range []string{"status.conditions", "status.v1beta2.conditions"} {
		ofClass = append(ofClass, conditions+"[*].type", conditions+"[*].status")
	}
	for _, list := range workerLists {
		entry, class := topologyField+".workers."+list.field+"[*].", "spec.workers."+list.field+"[*]."
		ofCluster = append(append(ofCluster, entry+"name", entry+"class", entry+"replicas"), nodegroup.AnnotationFields(entry+"metadata")...)
		ofClass = append(append(ofClass, class+"class", class+"infrastructure.templateRef", class+"template.infrastructure.ref"), nodegroup.AnnotationFields(class+"metadata")...)
		ofClass = append(ofClass, nodegroup.AnnotationFields(class+"template.metadata")...)
	}
	return []rules.Read{
		{Kind: clusterKind, Everywhere: true, Fields: ofCluster}, {Kind: classKind, Everywhere: true, Fields: ofClass},
		nodegroup.TemplateRead(func(view *cluster.View) (refs []cluster.Ref) {
			classes := view.All(cluster.Query{Kind: classKind})
			for _, class := range classes {
				for _, each := range workerClasses(class) {
					refs = append(refs, each.infrastructure)
				}
			}
			return refs
		}),
	}
}

func isV1beta2(object *unstructured.Unstructured) bool {
	return object.GroupVersionKind().Version == "v1beta2"
}

func classNameField(owner *unstructured.Unstructured) string {
	if isV1beta2(owner) {
		return topologyField + ".classRef.name"
	}
	return topologyField + ".class"
}

// classOf names the ClusterClass that a Cluster refers to.
func classOf(pass *rules.Pass, owner *unstructured.Unstructured) cluster.Ref {
	namespace := fieldpath.String(owner.Object, topologyField+".classNamespace")
	if isV1beta2(owner) {
		namespace = fieldpath.String(owner.Object, topologyField+".classRef.namespace")
	}
	if namespace != "" && !pass.Has(foreignClasses) {
		namespace = ""
	}
	return cluster.Ref{Kind: classKind, Namespace: cmp.Or(namespace, owner.GetNamespace()), Name: fieldpath.String(owner.Object, classNameField(owner))}
}

// workerClass is an item of a ClusterClass.
type workerClass struct {
	list workerList
	name string
	// metadata is the path of its labels and annotations.
	metadata       string
	annotations    map[string]string
	infrastructure cluster.Ref
}

func workerClasses(class *unstructured.Unstructured) (all []*workerClass) {
	if class == nil {
		return nil
	}
	metadata, reference := "template.metadata", "template.infrastructure.ref"
	if isV1beta2(class) {
		metadata, reference = "metadata", "infrastructure.templateRef"
	}
	for _, list := range workerLists {
		path := "spec.workers." + list.field
		for i, item := range fieldpath.List(class.Object, path) {
			all = append(all, &workerClass{
				list: list, name: fieldpath.String(item, "class"), metadata: fieldpath.Index(path, i) + "." + metadata,
				annotations:    fieldpath.Strings(item, metadata+".annotations"),
				infrastructure: autoscaler.Reference(fieldpath.Map(item, reference), class.GetNamespace()),
			})
		}
	}
	return all
}

// worker is a worker group as its author describes it: an object of its own, or an entry of a topology.
type worker struct {
	name string
	kind schema.GroupKind
	// replicas is nil if unset.
	replicas                *int64
	replicasField, metadata string
	// own are its own annotations, and annotations those laid over its class's.
	own, annotations map[string]string
	infrastructure   cluster.Ref

	// The rest is set for an entry only. Class is nil if it is not in view.
	list            workerList
	path, className string
	class           *workerClass
}

func (w *worker) isEntry() bool { return w.path != "" }

// classUnseen reports whether a class may hold annotations that we cannot see.
func (w *worker) classUnseen() bool { return w.isEntry() && w.class == nil }

func (w *worker) field(key string) string { return fieldpath.Key(w.metadata+".annotations", key) }

// namedReplicasField is the path at which upstream reports the exclusion.
func (w *worker) namedReplicasField() string {
	return fieldpath.Key(topologyField+".workers."+w.list.field, w.name) + ".replicas"
}

func replicasAt(value any, path string) *int64 {
	if replicas, set := fieldpath.Int(value, path); set {
		return &replicas
	}
	return nil
}

// entries reads a Cluster's topology with a class, which may be nil.
func entries(owner, class *unstructured.Unstructured) (all []*worker) {
	classes := workerClasses(class)
	for _, list := range workerLists {
		listPath := topologyField + ".workers." + list.field
		for i, item := range fieldpath.List(owner.Object, listPath) {
			path := fieldpath.Index(listPath, i)
			w := &worker{
				name: fieldpath.String(item, "name"), kind: list.kind, replicas: replicasAt(item, "replicas"),
				replicasField: path + ".replicas", metadata: path + ".metadata",
				own: fieldpath.Strings(item, "metadata.annotations"), annotations: map[string]string{},
				list: list, path: path, className: fieldpath.String(item, "class"),
			}
			for _, candidate := range classes {
				if w.class == nil && candidate.list == list && candidate.name == w.className {
					w.class, w.infrastructure = candidate, candidate.infrastructure
					maps.Copy(w.annotations, candidate.annotations)
				}
			}
			maps.Copy(w.annotations, w.own)
			all = append(all, w)
		}
	}
	return all
}

// hasTopology reports whether the rules for topologies run on a Cluster.
func hasTopology(pass *rules.Pass) bool {
	return pass.Get(topologyField) != nil && gateOff(pass, topologyGate) == nil && classOf(pass, pass.Object).Name != ""
}

func workers(pass *rules.Pass) []*worker {
	if pass.Kind != clusterKind {
		group := autoscaler.GroupOf(pass.Object)
		if group.InDeployment() {
			return nil
		}
		return []*worker{{
			name: pass.DerivedName(), kind: pass.Kind, replicas: replicasAt(pass.Object.Object, replicasField), replicasField: replicasField,
			metadata: "metadata", own: group.Annotations, annotations: group.Annotations, infrastructure: group.Infrastructure(),
		}}
	}
	if !hasTopology(pass) {
		return nil
	}
	class, _ := pass.Management.Get(classOf(pass, pass.Object))
	return entries(pass.Object, class)
}

// eachWorker runs a check on every worker group that the object describes.
func eachWorker(check func(*rules.Pass, *worker) []rules.Decision) func(*rules.Pass) []rules.Decision {
	return func(pass *rules.Pass) (decisions []rules.Decision) {
		for _, w := range workers(pass) {
			decisions = append(decisions, check(pass, w)...)
		}
		return decisions
	}
}
