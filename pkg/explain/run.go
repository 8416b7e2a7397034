package explain

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/demand"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/manifest"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// run is the evaluation of one subject and all that derives from it. Rules see it as their Evaluator.
type run struct {
	engine *Engine
	// file is the input that the subject came from, if any.
	file       *manifest.Object
	mergeError error
	derived    int
	// passes are those of the results that are listed, each after all that derive from it.
	passes []*rules.Pass
	// through are the passes that got through admission.
	through map[*rules.Pass]bool
	// missed are the failed lookups that no decision has named yet, and named those that one has.
	missed, named []cluster.Miss
	// running is the rule that is running.
	running step
	assumed []assumption
	shares  []share
	// trail are the objects that wait for this run's subject, the one that was asked about first.
	trail []cluster.Ref
}

func (e *Engine) newRun(file *manifest.Object) *run {
	return &run{engine: e, file: file, through: map[*rules.Pass]bool{}}
}

func (r *run) newPass(operation rules.Operation, object *unstructured.Unstructured) *rules.Pass {
	return &rules.Pass{
		Evaluator: r, Operation: operation, Kind: object.GroupVersionKind().GroupKind(),
		Object: object, Written: object, Submitted: object, Cluster: r.engine.view, Management: r.engine.management,
		Result: &rules.Result{Subject: rules.SubjectOf(object), Before: object.Object, Decisions: []rules.Decision{}},
	}
}

// evaluate has two phases. First the whole tree is admitted, and then its pods are scheduled together.
func (r *run) evaluate(root *rules.Pass) *rules.Result {
	r.admit(root)
	r.place(root)
	r.reportMisses(root)
	settleCauses(root.Result)
	for _, pass := range r.passes {
		r.follow(pass)
		r.applyPolicy(pass)
		aimEdits(pass)
		r.locate(pass)
		summarize(pass.Result)
	}
	r.lookBehind(root)
	r.stateAssumptions(root.Result)
	r.engine.keepShares(r, root.Result)
	return root.Result
}

// admit takes an object through the stages up to Derive, and then all that derives from it.
func (r *run) admit(pass *rules.Pass) {
	result := pass.Result
	result.Operation, result.Verdict, result.Checked = pass.Operation, rules.Admitted, r.engine.plan(pass.Kind).checked
	r.through[pass] = r.admissionStages(pass)
	if r.through[pass] {
		r.derive(pass)
	}
	result.Object = pass.Object.Object
	if strings.EqualFold(pass.Kind.Kind, kinds.Secret.Kind) {
		result.Object, result.Before = manifest.Masked(result.Object), manifest.Masked(result.Before)
	}
	r.passes = append(r.passes, pass)
}

// admissionStages reports whether the object got through all of them.
func (r *run) admissionStages(pass *rules.Pass) bool {
	result, earlier := pass.Result, r.missed
	r.missed = nil
	defer func() { r.missed = append(earlier, r.missed...) }()
	for _, step := range r.engine.plan(pass.Kind).stages[rules.Decode] {
		if malformed := r.apply(pass, step); malformed {
			result.Verdict = verdict(pass)
			return false
		}
	}
	pass.Decoded = true
	r.runStage(pass, rules.Mutate)
	r.runStage(pass, rules.Validate)
	result.Verdict = verdict(pass)
	if result.Verdict == rules.Denied {
		// Nothing that was not read could admit it.
		r.missed = nil
		return false
	}
	if r.reportMisses(pass) {
		result.Verdict = rules.Undecided
	}
	pass.PodSets = pass.PodSetsOf(pass.Object)
	for _, stage := range []rules.Stage{rules.Queue, rules.Derive} {
		r.runStage(pass, stage)
		if hasOwn(result, rules.Deny) {
			result.Verdict = rules.Denied
			return false
		}
	}
	return true
}

// place schedules all the pods in one call. The rules then word that, for each object after those that derive from it.
func (r *run) place(root *rules.Pass) {
	pods := slices.DeleteFunc(slices.Clone(r.passes), func(pass *rules.Pass) bool { return pass.Kind != kinds.Pod })
	schedule := &rules.Schedule{}
	if len(pods) > 0 && r.through[root] {
		// Each pod's own rules say when the nodes are not in view.
		state := cluster.Optional(root.Cluster, root.Scheduler)
		defer state.Mark()()
		r.apply(root, step{Rule: &rules.Rule{ID: limitRule, Stage: rules.Place, Run: func(*rules.Pass) []rules.Decision {
			schedule = demand.Schedule(root, pods)
			return nil
		}}})
	}
	for _, pass := range r.passes {
		pass.Schedule = schedule
	}
	for _, stage := range []rules.Stage{rules.Place, rules.Scale} {
		for _, pass := range r.passes {
			if r.through[pass] {
				r.runStage(pass, stage)
			}
		}
	}
}

func (r *run) runStage(pass *rules.Pass, stage rules.Stage) {
	for _, step := range r.engine.plan(pass.Kind).stages[stage] {
		r.apply(pass, step)
	}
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
	r.running = step
	misses := pass.Cluster.Watch(func() { decisions = guarded(step.Rule, pass) })
	// A rule that answers unknown has said what it lacks.
	if slices.ContainsFunc(decisions, func(d rules.Decision) bool { return d.Outcome == rules.Unknown }) {
		r.named = append(r.named, misses...)
	} else {
		r.missed = append(r.missed, misses...)
	}
	if pass.CRDDecides != nil {
		decisions = heedCRD(pass, decisions)
	}
	for _, decision := range decisions {
		refused = refused || decision.Outcome == rules.Deny || decision.Outcome == rules.Unknown
		decision.Rule, decision.By = cmp.Or(decision.Rule, step.ID), cmp.Or(decision.By, step.by)
		decision.ModelsCRD = step.ModelsCRD && decision.Outcome == rules.Deny
		decision = softened(pass, step.Stage, decision)
		if step.Stage < rules.Place {
			decision = r.engine.tightened(pass, decision)
		}
		pass.Result.Decisions = append(pass.Result.Decisions, forStored(pass, decision))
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

// forStored makes a denial a warning about the next update.
func forStored(pass *rules.Pass, decision rules.Decision) rules.Decision {
	if decision.Outcome == rules.Deny && pass.Operation == rules.Stored {
		decision.Outcome, decision.Headline = rules.Warn, "cannot be updated as it is: "+phrase.FirstSentence(decision.Summary)
		decision.Summary = "An update would be refused: " + decision.Summary
	}
	return decision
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
