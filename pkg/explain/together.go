package explain

import (
	"cmp"
	"iter"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/manifest"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// share is what one rule has handed in for one input.
type share struct {
	rule  *rules.Rule
	value any
}

// sharer is an input that has shares. It keeps of its run only what a later decision needs.
type sharer struct {
	file   *manifest.Object
	result *rules.Result
	shares []share
}

func (r *run) Share(value any) {
	if r.file != nil && len(r.engine.inputs) > 1 {
		r.shares = append(r.shares, share{r.running.Rule, value})
	}
}

func (e *Engine) keepShares(r *run, result *rules.Result) {
	if len(r.shares) > 0 {
		e.lastSharers = append(e.lastSharers, sharer{r.file, result, r.shares})
	}
}

// Results evaluates the inputs one at a time, and yields them in their order. From the first that
// needs what others may need too, the results wait until all have been evaluated.
func (e *Engine) Results() iter.Seq[*rules.Result] {
	if tree := e.newFolderTree(); tree != nil {
		return e.resultsBySite(tree)
	}
	return func(yield func(*rules.Result) bool) {
		var held []*rules.Result
		var sharers []sharer
		for _, in := range e.inputs {
			result := e.submit(in)
			for _, each := range e.lastSharers {
				if each.result == result && !e.view.Ambiguous(cluster.RefOf(in.object)) {
					sharers = append(sharers, each)
				}
			}
			e.lastSharers = nil
			if len(sharers) > 0 {
				held = append(held, result)
			} else if !yield(result) {
				return
			}
		}
		e.judgeTogether(sharers)
		slices.Values(held)(yield)
	}
}

// judgeTogether takes the inputs by name, so that the order of their files changes nothing.
func (e *Engine) judgeTogether(sharers []sharer) {
	place := func(each sharer) string { return each.result.Subject.String() + " " + each.file.Source.String() }
	slices.SortFunc(sharers, func(a, b sharer) int { return strings.Compare(place(a), place(b)) })
	sharers = slices.CompactFunc(sharers, func(a, b sharer) bool { return a.result.Subject == b.result.Subject && a.result.Subject.Name != "" })
	var order []*rules.Rule
	byRule, files := map[*rules.Rule][]rules.Share{}, map[*rules.Result]*manifest.Object{}
	for _, each := range sharers {
		files[each.result] = each.file
		for _, handed := range each.shares {
			if byRule[handed.rule] == nil {
				order = append(order, handed.rule)
			}
			byRule[handed.rule] = append(byRule[handed.rule], rules.Share{Result: each.result, Value: handed.value})
		}
	}
	for _, rule := range order {
		if len(byRule[rule]) < 2 {
			continue
		}
		r := e.newRun(nil)
		pass := r.newPass(rules.Create, &unstructured.Unstructured{})
		for _, joint := range rule.Together(pass, byRule[rule]) {
			joint.Rule = cmp.Or(joint.Rule, rule.ID)
			e.addJoint(joint, files[joint.Result])
		}
		r.stateAssumptions(pass.Result)
	}
}

func (e *Engine) addJoint(joint rules.Joint, file *manifest.Object) {
	r := e.newRun(file)
	pass := r.newPass(joint.Result.Operation, file.Unstructured)
	pass.Result = joint.Result
	pass.Result.Decisions = append(pass.Result.Decisions, joint.Decision)
	r.applyPolicy(pass)
	r.locate(pass)
	summarize(pass.Result)
}
