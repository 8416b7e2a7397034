package explain

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/workloads"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/manifest"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// ignoreAnnotation lists the rules whose warnings one object does without.
const ignoreAnnotation = "gpupolicy/ignore"

// plan is the rules that apply to one kind, by stage.
type plan struct {
	stages  [rules.Scale + 1][]step
	checked []string
}

type step struct {
	*rules.Rule
	by string
}

func (e *Engine) plan(kind schema.GroupKind) *plan {
	if known := e.plans[kind]; known != nil {
		return known
	}
	made := &plan{}
	for _, system := range e.systems {
		for i := range system.Rules {
			rule := &system.Rules[i]
			if len(rule.Kinds) > 0 && !slices.Contains(rule.Kinds, kind) {
				continue
			}
			by := ""
			if system.Component != nil {
				if e.release(system.Component).Name == rules.None {
					continue
				}
				by = e.named(system.Component)
			}
			made.stages[rule.Stage] = append(made.stages[rule.Stage], step{rule, by})
			if checker := cmp.Or(by, "Kubernetes"); len(rule.Kinds) > 0 && !slices.Contains(made.checked, checker) {
				made.checked = append(made.checked, checker)
			}
		}
	}
	e.plans[kind] = made
	return made
}

// run is the evaluation of one subject and all that derives from it. Rules see it as their Evaluator.
type run struct {
	engine *Engine
	// file is the input that the subject came from, if any.
	file       *manifest.Object
	mergeError error
	derived    int
	// missed are the failed lookups that no decision has named yet, and named those that one has.
	missed, named []cluster.Miss
}

func (e *Engine) newRun(file *manifest.Object) *run { return &run{engine: e, file: file} }

func (r *run) Release(component *rules.Component) rules.Release { return r.engine.release(component) }
func (r *run) Named(component *rules.Component) string          { return r.engine.named(component) }
func (r *run) Has(trait *rules.Trait) bool                      { return r.engine.has(trait) }
func (r *run) Assume(sentence string)                           { r.engine.note(sentence, sentence) }

func (r *run) Remember(key any, compute func() any) any {
	return cluster.Memo(r.engine.view, key, compute)
}

// noWorkload describes every kind that no table has.
var noWorkload = &workloads.Kind{PodSets: func(*unstructured.Unstructured) []workloads.PodSet { return nil }}

func (r *run) KindOf(object *unstructured.Unstructured) *workloads.Kind {
	return cmp.Or(describe(r.engine.systems, object.GroupVersionKind().GroupKind()), noWorkload)
}

func (r *run) Try(object, old *unstructured.Unstructured) *rules.Result {
	trial := r.engine.newRun(nil)
	pass := trial.newPass(rules.Create, object)
	if pass.Trial = true; old != nil {
		pass.Operation, pass.Old = rules.Update, old
	}
	return trial.evaluate(pass)
}

func (r *run) newPass(operation rules.Operation, object *unstructured.Unstructured) *rules.Pass {
	return &rules.Pass{
		Evaluator: r, Operation: operation, Kind: object.GroupVersionKind().GroupKind(),
		Object: object, Written: object, Submitted: object, Cluster: r.engine.view, Management: r.engine.management,
		Result: &rules.Result{Subject: rules.SubjectOf(object), Before: object.Object, Decisions: []rules.Decision{}},
	}
}

func (r *run) evaluate(pass *rules.Pass) *rules.Result {
	result, plan := pass.Result, r.engine.plan(pass.Kind)
	result.Operation, result.Verdict, result.Checked = pass.Operation, rules.Admitted, plan.checked
	if r.runStages(pass, plan) {
		r.reportMisses(pass)
		r.derive(pass)
	}
	r.missed = nil
	result.Object = pass.Object.Object
	if strings.EqualFold(pass.Kind.Kind, kinds.Secret.Kind) {
		result.Object, result.Before = manifest.Masked(result.Object), manifest.Masked(result.Before)
	}
	r.locate(pass)
	summarize(result)
	return result
}

// runStages reports whether the object got through all of them.
func (r *run) runStages(pass *rules.Pass, plan *plan) bool {
	result := pass.Result
	for stage, steps := range plan.stages {
		stage := rules.Stage(stage)
		if stage == rules.Queue {
			pass.PodSets = pass.PodSetsOf(pass.Object)
		}
		for _, step := range steps {
			if malformed := r.apply(pass, step); malformed && stage == rules.Decode {
				result.Verdict = verdict(pass)
				return false
			}
		}
		if stage == rules.Validate {
			result.Verdict = verdict(pass)
			if r.reportMisses(pass) && result.Verdict == rules.Admitted && pass.Operation != rules.Stored {
				result.Verdict = rules.Undecided
			}
		}
		if stage >= rules.Validate && hasOwn(result, rules.Deny) {
			result.Verdict = rules.Denied
			return false
		}
	}
	return true
}

func hasOwn(result *rules.Result, outcome rules.Outcome) bool {
	return slices.ContainsFunc(result.Decisions, func(d rules.Decision) bool { return d.Outcome == outcome })
}

func verdict(pass *rules.Pass) rules.Verdict {
	switch {
	case pass.Operation == rules.Stored:
		return rules.Admitted
	case hasOwn(pass.Result, rules.Deny):
		return rules.Denied
	case hasOwn(pass.Result, rules.Unknown):
		return rules.Undecided
	}
	return rules.Admitted
}

// apply runs one rule and records its decisions. It reports whether the rule itself denied or could not tell.
func (r *run) apply(pass *rules.Pass, step step) (refused bool) {
	var decisions []rules.Decision
	misses := pass.Cluster.Watch(func() { decisions = guarded(step.Rule, pass) })
	// A rule that answers unknown has said what it lacks.
	if slices.ContainsFunc(decisions, func(d rules.Decision) bool { return d.Outcome == rules.Unknown }) {
		r.named = append(r.named, misses...)
	} else {
		r.missed = append(r.missed, misses...)
	}
	for _, decision := range decisions {
		refused = refused || decision.Outcome == rules.Deny || decision.Outcome == rules.Unknown
		decision.Rule, decision.By = cmp.Or(decision.Rule, step.ID), cmp.Or(decision.By, step.by)
		decision.ModelsCRD = step.ModelsCRD && decision.Outcome == rules.Deny
		r.record(pass, decision)
	}
	return refused
}

// guarded turns a rule's panic into an unknown, so that one fault neither hides the other results nor passes as an answer.
func guarded(rule *rules.Rule, pass *rules.Pass) (decisions []rules.Decision) {
	defer func() {
		if fault := recover(); fault != nil {
			decisions = []rules.Decision{{
				Outcome: rules.Unknown,
				Summary: fmt.Sprintf("Internal error in rule %s: %v.", rule.ID, fault),
				Fix:     "Report it as a bug, with the manifest.",
			}}
		}
	}()
	return rule.Run(pass)
}

func (r *run) record(pass *rules.Pass, decision rules.Decision) {
	switch stored := pass.Operation == rules.Stored; {
	case decision.Outcome == rules.Deny && stored:
		decision.Outcome, decision.Headline = rules.Warn, "cannot be updated as it is: "+clause(decision.Summary)
		decision.Summary = "An update would be refused: " + lowered(decision.Summary)
	case decision.Outcome == rules.Warn && !stored && slices.Contains(r.engine.options.Deny, decision.Rule):
		decision.Outcome, decision.Headline = rules.Deny, "is denied by --deny "+decision.Rule+": "+clause(decision.Summary)
		decision.Fix = cmp.Or(decision.Fix, "Run without --deny "+decision.Rule+".")
	}
	if decision.Outcome != rules.Warn || !r.ignored(pass, decision.Rule) {
		pass.Result.Decisions = append(pass.Result.Decisions, decision)
	}
}

func (r *run) ignored(pass *rules.Pass, id string) bool {
	for ; pass != nil; pass = pass.Parent {
		if slices.Contains(ignoredBy(pass), id) {
			return true
		}
	}
	return slices.Contains(r.engine.options.Ignore, id)
}

func ignoredBy(pass *rules.Pass) []string {
	listed, _ := pass.Annotation(ignoreAnnotation)
	return strings.Fields(strings.ReplaceAll(listed, ",", " "))
}

// locate points the decisions into the user's file.
func (r *run) locate(pass *rules.Pass) {
	if r.file == nil {
		return
	}
	for i := range pass.Result.Decisions {
		decision := &pass.Result.Decisions[i]
		if r.engine.options.FindingsOnly && !decision.Outcome.IsFinding() {
			continue
		}
		if decision.Line == 0 {
			field, _ := pass.RootField(decision.Field)
			decision.Line = r.file.Line(field)
		}
		if decision.Outcome.IsFinding() {
			decision.Quote = r.file.Quote(decision.Line)
		}
	}
}
