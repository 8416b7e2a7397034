// Package explain is the engine: it takes objects through the rules of every
// modelled system, in stage order, and yields a result for each.
package explain

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/suggest"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/manifest"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/placement"
)

// Options say what an Engine knows. The zero value judges the inputs alone.
type Options struct {
	// Source is the cluster, or nil if the inputs are all that is known.
	Source cluster.Source
	// Management is the cluster that holds the node groups, if that is another.
	Management cluster.Source
	// Namespace is given to inputs that name none; empty means "default".
	Namespace string
	// Assume maps components to releases, and overrides detection.
	Assume map[string]string
	// ExtendedResourceToleration says whether the cluster runs that admission plugin. Nil leaves it to the pods in view.
	ExtendedResourceToleration *bool
	// Replace makes an input replace its stored object whole, where it would merge.
	Replace bool
	// Deny and Ignore are the ids of rules whose warnings become denials, or are dropped.
	Deny, Ignore []string
	// FindingsOnly spares the work of locating mutations and notes in their files.
	FindingsOnly bool
	// Rules run after the built-in ones of their stage.
	Rules []rules.Rule
}

// Engine evaluates objects against one view of one cluster. It is not safe for concurrent use.
type Engine struct {
	options    Options
	systems    []rules.System
	keys       map[string]bool
	inputs     []input
	view       *cluster.View
	management *cluster.View
	// hasNeighbours is set in an engine that judges only some folders of a walk.
	hasNeighbours bool

	plans    map[schema.GroupKind]*plan
	releases map[*rules.Component]rules.Release
	// detectionMisses are the failed lookups for want of which a release is not known.
	detectionMisses map[*rules.Component][]cluster.Miss
	// heldAssumptions takes the assumptions in place of notes, while it is set.
	heldAssumptions *[]string
	// lastSharers are the evaluations of the input at hand that have shares.
	lastSharers []sharer
	notes       []note
	// pertinent tells of each assumption whether some answer could turn on it.
	pertinent map[string]bool
}

type input struct {
	file *manifest.Object
	// object has the namespace that the API server would give it.
	object *unstructured.Unstructured
}

// Validate reports an unknown component, release or rule id.
func (o Options) Validate() error {
	if err := validateAssumptions(o.Assume); err != nil {
		return err
	}
	ids := ruleIDs(append(modelled(), rules.System{Rules: o.Rules}))
	for _, id := range slices.Concat(o.Deny, o.Ignore) {
		if !slices.Contains(ids, id) {
			nearest, distance := suggest.Nearest(id, ids)
			if distance <= len(nearest)/3 {
				return fmt.Errorf("unknown rule %q: did you mean %s?", id, nearest)
			}
			return fmt.Errorf("unknown rule %q: the nearest is %s, and kubectl gpupolicy rules lists them all", id, nearest)
		}
		if slices.Contains(o.Deny, id) && slices.Contains(o.Ignore, id) {
			return fmt.Errorf("rule %s cannot be both denied and ignored", id)
		}
	}
	return nil
}

// New returns an engine for the given inputs, each of which is context for the others.
func New(options Options, inputs ...*manifest.Object) (*Engine, error) {
	if err := options.Validate(); err != nil {
		return nil, err
	}
	engine := newEngine(options, allowingForPlaceholders(append(modelled(), rules.System{Rules: options.Rules})), map[string]bool{})
	for _, system := range engine.systems {
		for _, key := range system.Keys {
			engine.keys[key] = true
		}
	}
	objects := inNamespaces(inputs, options)
	for i, file := range inputs {
		engine.inputs = append(engine.inputs, input{file: file, object: objects[i]})
	}
	engine.look(nil)
	return engine, nil
}

func newEngine(options Options, systems []rules.System, keys map[string]bool) *Engine {
	return &Engine{
		options:         options,
		systems:         systems,
		keys:            keys,
		pertinent:       map[string]bool{},
		plans:           map[schema.GroupKind]*plan{},
		releases:        map[*rules.Component]rules.Release{},
		detectionMisses: map[*rules.Component][]cluster.Miss{},
	}
}

// look gives the engine its view of the inputs, and of their neighbours if it has any.
func (e *Engine) look(neighbours cluster.Neighbours) {
	objects := make([]*unstructured.Unstructured, len(e.inputs))
	for i, in := range e.inputs {
		objects[i] = in.object
	}
	e.view, e.hasNeighbours = cluster.NewView(e.options.Source, objects, e.options.Replace), neighbours != nil
	e.view.Borrow(neighbours)
	for _, in := range e.inputs {
		if doubt := e.doubtOf(in); doubt.Why != "" {
			e.view.Doubt(cluster.RefOf(in.object), doubt)
		}
	}
	e.management = e.view
	if e.options.Management != nil {
		e.management = e.view.Over(e.options.Management)
	}
	e.configureServer()
}

func inNamespaces(inputs []*manifest.Object, options Options) []*unstructured.Unstructured {
	var definitions []*unstructured.Unstructured
	for _, file := range inputs {
		if file.GetKind() == "CustomResourceDefinition" {
			definitions = append(definitions, rules.Apply(file.Unstructured, rules.Edit{Field: "metadata.namespace"}))
		}
	}
	scopes := cluster.NewView(options.Source, definitions, true)
	clusterScoped := map[schema.GroupKind]bool{}
	objects := make([]*unstructured.Unstructured, len(inputs))
	for i, file := range inputs {
		kind := file.GroupVersionKind().GroupKind()
		if _, known := clusterScoped[kind]; !known {
			clusterScoped[kind] = scopes.ClusterScoped(kind)
		}
		objects[i] = file.Unstructured
		if clusterScoped[kind] {
			objects[i] = rules.Apply(objects[i], rules.Edit{Field: "metadata.namespace"})
		} else if file.GetNamespace() == "" {
			objects[i] = rules.Apply(objects[i], rules.Edit{Field: "metadata.namespace", Value: cmp.Or(options.Namespace, "default")})
		}
	}
	return objects
}

// judge evaluates one request for an input. mergeError says why the real request may be another.
func (e *Engine) judge(in input, request cluster.Request, mergeError error) *rules.Result {
	run := e.newRun(in.file)
	run.mergeError = mergeError
	pass := run.newPass(rules.Create, request.Object)
	pass.Written = in.object
	if request.Stored == cluster.Found {
		pass.Operation, pass.Old = rules.Update, request.Old
	}
	pass.Result.Source = &in.file.Source
	return run.evaluate(pass)
}

// Explain explains an object that the cluster already holds, and follows it down to its pods.
func (e *Engine) Explain(stored *unstructured.Unstructured) *rules.Result {
	run := e.newRun(nil)
	return run.evaluate(run.newPass(rules.Stored, stored))
}

// Resubmit judges a stored object as an update that changes nothing, and derives its pods afresh.
func (e *Engine) Resubmit(stored *unstructured.Unstructured) *rules.Result {
	run := e.newRun(nil)
	pass := run.newPass(rules.Update, stored)
	pass.Old = stored
	return run.evaluate(pass)
}

// Settled reports whether a pod runs well or has finished, and has none of the labels by which the
// modelled systems act. A triage of a whole cluster need not evaluate such a pod.
func (e *Engine) Settled(pod *corev1.Pod) bool {
	if pod.Status.Phase == corev1.PodSucceeded {
		return true
	}
	claim := func(volume corev1.Volume) bool { return volume.PersistentVolumeClaim != nil }
	if !placement.RunsWell(pod) || slices.ContainsFunc(pod.Spec.Volumes, claim) {
		return false
	}
	for key := range pod.Labels {
		if e.keys[key] {
			return false
		}
	}
	return true
}

// Releases returns the release of each component.
func (e *Engine) Releases() []rules.Release {
	releases := []rules.Release{}
	for _, system := range e.systems {
		if system.Component != nil {
			releases = append(releases, e.release(system.Component))
		}
	}
	return releases
}

type note struct {
	// topic keeps a report to one note on one matter.
	topic, text string
}

// Notes returns what the results so far take for granted, or leave unchecked.
func (e *Engine) Notes() []string {
	var texts []string
	for _, entry := range e.notes {
		texts = append(texts, entry.text)
	}
	slices.Sort(texts)
	if unread := e.Unread(); len(unread) > 0 {
		texts = append(texts, unreadNote(unread))
	}
	return texts
}

// IsAside reports whether a note could change none of the answers so far.
func (e *Engine) IsAside(note string) bool {
	pertinent, assumed := e.pertinent[note]
	return assumed && !pertinent
}

func (e *Engine) noted(topic string) bool {
	return slices.ContainsFunc(e.notes, func(entry note) bool { return entry.topic == topic })
}

func (e *Engine) note(topic, text string) {
	if !e.noted(topic) {
		e.notes = append(e.notes, note{topic, text})
	}
}
