package workloads

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
)

// UnknownImage stands for an image that a controller or a runtime supplies.
const UnknownImage = "image-not-in-view"

// Surroundings are what a controller consults besides its object.
type Surroundings struct {
	View *cluster.View
	// Installed reports whether the modelled system with an API group is there.
	Installed func(group string) bool
	// Stored says that the object is judged as the cluster has it.
	Stored bool
}

// Made is what a controller makes of an object, as far as that is known.
type Made struct {
	Children []Child
	// Gaps are the runtimes and presets that were not found.
	Gaps []Gap
	// Faults keep the controller from making all or part of it.
	Faults []Fault
	// ClaimTemplates are the specs of the device claim templates that it makes, by name.
	ClaimTemplates map[string]map[string]any
	// trimmed says that a runtime or preset is a snapshot's partial copy.
	trimmed bool
}

// Child is an object of a modelled kind that a controller makes.
type Child struct {
	Object *unstructured.Unstructured
	// Paths maps paths in Object to where its parent describes them.
	Paths map[string]string
	// Partial says that parts of its pods are not known.
	Partial bool
	// Gang says that all its pods start only together.
	Gang bool
}

// Gap is an object that a field refers to, and that was not found.
type Gap struct {
	Field string
	// Ref has no name if the object would be chosen from a list, as one that serves Format.
	Ref    cluster.Ref
	Format string
	// Absent says that the controller will not find it either.
	Absent bool
}

// Problem is why a controller or its webhook refuses an object.
type Problem int

// The problems.
const (
	WorkerWithoutParallelism Problem = iota
	TwoParallelisms
	ScalingWithReplicas
	GroupSizeChanged
	NoMultiNodeController
	MultiNodeControllerUnseen
	RuntimeDisabled
	TooFewGPUs
	MinimumAboveReplicas
)

// Fault is a problem, and the field that has it.
type Fault struct {
	Problem Problem
	Field   string
}

// Source declares what is read of a kind of runtime or preset.
type Source struct {
	Kind                        schema.GroupKind
	Name                        string
	Fields, Templates, PodSpecs []string
	// Everywhere says that it may be in the controller's own namespace.
	Everywhere bool
}

// fetch returns the spec of a runtime, or records the gap.
func (m *Made) fetch(view *cluster.View, field string, ref cluster.Ref) map[string]any {
	object, presence := view.Get(ref)
	if presence != cluster.Found {
		m.Gaps = append(m.Gaps, Gap{Field: field, Ref: ref, Absent: presence == cluster.Absent && shows(view, ref.Kind)})
		return nil
	}
	return m.specOf(view, object)
}

func (m *Made) specOf(view *cluster.View, object *unstructured.Unstructured) map[string]any {
	m.trimmed = m.trimmed || (view.Trimmed() && !view.IsInput(cluster.RefOf(object)))
	return fieldpath.Map(object.Object, "spec")
}

// shows is false for a List that somebody wrote without a thought of the kind.
func shows(view *cluster.View, kind schema.GroupKind) bool {
	return view.Live() || view.Trimmed() || len(view.All(cluster.Query{Kind: kind})) > 0
}

// add appends a child in its parent's namespace.
func (m *Made) add(parent *unstructured.Unstructured, kind schema.GroupVersionKind, metadata, spec map[string]any, paths map[string]string) {
	child := &unstructured.Unstructured{Object: map[string]any{"metadata": maps.Clone(metadata), "spec": spec}}
	child.SetGroupVersionKind(kind)
	child.SetNamespace(parent.GetNamespace())
	isPlaceholder := func(text string) bool { return text == UnknownImage }
	m.Children = append(m.Children, Child{Object: child, Paths: paths, Partial: len(m.Gaps) > 0 || m.trimmed || hasString(spec, isPlaceholder)})
}

func hasString(value any, matches func(string) bool) bool {
	within := func(inner any) bool { return hasString(inner, matches) }
	switch value := value.(type) {
	case string:
		return matches(value)
	case []any:
		return slices.ContainsFunc(value, within)
	case map[string]any:
		return slices.ContainsFunc(slices.Collect(maps.Values(value)), within)
	}
	return false
}

// replicatedPods is a Deployment, or with a worker a LeaderWorkerSet, that a controller makes.
type replicatedPods struct {
	name           string
	labels         map[string]any
	replicas, size int64
	// leader and worker are pod templates.
	leader, worker map[string]any
	// paths maps paths in the leader's pod spec, and workerPaths in the worker's.
	paths, workerPaths map[string]string
}

func (m *Made) addReplicated(parent *unstructured.Unstructured, pods replicatedPods) {
	// Controllers shorten long names, each in its own way.
	const longest = 46
	name := pods.name
	if len(name) > longest {
		name = strings.TrimRight(name[:longest-len(Generated(name))-1], "-.") + "-" + Generated(name)
	}
	metadata := map[string]any{"name": name}
	if len(pods.labels) > 0 {
		metadata["labels"] = pods.labels
	}
	if pods.worker != nil {
		paths := below(leaderTemplate+".spec", pods.paths)
		maps.Copy(paths, below(workerTemplate+".spec", pods.workerPaths))
		templates := map[string]any{"size": pods.size, "leaderTemplate": pods.leader, "workerTemplate": pods.worker}
		m.add(parent, kinds.LeaderWorkerSet.WithVersion("v1"), metadata, map[string]any{"replicas": pods.replicas, "leaderWorkerTemplate": templates}, paths)
		return
	}
	selected := map[string]any{"gpupolicy/derived": Generated(name)}
	template := merge(pods.leader, map[string]any{"metadata": map[string]any{"labels": selected}})
	spec := map[string]any{"replicas": pods.replicas, "selector": map[string]any{"matchLabels": selected}, "template": template}
	m.add(parent, kinds.Deployment.WithVersion("v1"), metadata, spec, below("spec.template.spec", pods.paths))
}

func below(parent string, paths map[string]string) map[string]string {
	moved := map[string]string{}
	for from, to := range paths {
		moved[fieldpath.Child(parent, from)] = to
	}
	return moved
}
