package explain

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/workloads"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/manifest"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

func (r *run) Release(component *rules.Component) rules.Release { return r.engine.release(component) }
func (r *run) Named(component *rules.Component) string          { return r.engine.named(component) }
func (r *run) Has(trait *rules.Trait) bool                      { return r.engine.has(trait) }
func (r *run) Systems() []rules.System                          { return r.engine.systems }
func (r *run) Input() (*manifest.Object, error)                 { return r.file, r.mergeError }

func (r *run) Assume(sentence string) {
	if held := r.engine.heldAssumptions; held != nil {
		*held = append(*held, sentence)
		return
	}
	r.assumed = append(r.assumed, assumption{sentence, r.running.by})
}

// assumption is a note, with the component whose rule has made it.
type assumption struct{ sentence, by string }

// stateAssumptions makes notes of what the run took for granted. Once a stored object is known to be held up,
// only what the deciding component assumes can change the answer, and only where that can end by itself.
func (r *run) stateAssumptions(result *rules.Result) {
	lead := result.Lead
	heldUp := result.Operation == rules.Stored && lead != nil && lead.Outcome == rules.Block
	for _, each := range r.assumed {
		r.engine.note(each.sentence, each.sentence)
		if !heldUp || (each.by == lead.By && (lead.WaitingHelps || lead.By == "")) {
			r.engine.pertinent[each.sentence] = true
		} else if !r.engine.pertinent[each.sentence] {
			r.engine.pertinent[each.sentence] = false
		}
	}
}

// holdAssumptions returns what work assumes, and keeps it out of the report.
func (e *Engine) holdAssumptions(work func()) (assumed []string) {
	defer func(outer *[]string) { e.heldAssumptions = outer }(e.heldAssumptions)
	e.heldAssumptions = &assumed
	work()
	return assumed
}

// Remember states the assumptions of a value at each use, since the first may have been in a trial.
func (r *run) Remember(key any, compute func() any) any {
	type remembered struct {
		value   any
		assumed []string
	}
	known := cluster.Memo(r.engine.view, key, func() (made remembered) {
		made.assumed = r.engine.holdAssumptions(func() { made.value = compute() })
		return made
	})
	for _, sentence := range known.assumed {
		r.Assume(sentence)
	}
	return known.value
}

func (r *run) Try(object, old *unstructured.Unstructured) (result *rules.Result) {
	trial := r.engine.newRun(nil)
	pass := trial.newPass(rules.Create, object)
	pass.Trial = true
	if old != nil {
		pass.Operation, pass.Old = rules.Update, old
	}
	r.engine.holdAssumptions(func() { result = trial.evaluate(pass) })
	return result
}

// noWorkload describes the kinds that are known to run no pods.
var noWorkload = &workloads.Kind{}

type kindKey schema.GroupKind

func (r *run) KindOf(object *unstructured.Unstructured) *workloads.Kind {
	kind := object.GroupVersionKind().GroupKind()
	return cluster.Memo(r.engine.view, kindKey(kind), func() *workloads.Kind {
		if described := describe(r.engine.systems, kind); described != nil {
			return described
		}
		if r.componentOf(kind.Group) == nil && workloads.MayRunPods(kind) {
			return workloads.Other
		}
		return noWorkload
	})
}

func (r *run) Installed(group string) bool {
	component := r.componentOf(group)
	return component != nil && r.Release(component).Name != rules.None
}

func (r *run) componentOf(group string) *rules.Component {
	for _, component := range componentsOf(r.engine.systems) {
		if slices.Contains(component.Groups, group) {
			return component
		}
	}
	return nil
}
