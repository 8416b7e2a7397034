package cli

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/cli/render"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/explain"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

func (o *diffOptions) runUpgrade(ctx context.Context, args []string) error {
	target, err := parseReleases("--upgrade", o.upgrade)
	if err != nil {
		return err
	}
	if err := (explain.Options{Assume: target}).Validate(); err != nil {
		return err
	}
	j, err := o.start(ctx, &o.files, false)
	if err != nil {
		return err
	}
	options := j.options
	options.Assume = maps.Clone(options.Assume)
	maps.Copy(options.Assume, target)
	upgraded, err := explain.New(options, j.objects...)
	if err != nil {
		return err
	}
	var stored []*unstructured.Unstructured
	if o.files.given() {
		j.requireObjects(&o.files)
	} else if stored, err = j.upgradeSubjects(args, o.selection); err != nil {
		return err
	}
	return o.printUpgrade(j, upgraded, pairs(j.engine, upgraded, stored))
}

// upgradeSubjects takes, where no type is named, every modelled object that no controller keeps.
func (j *job) upgradeSubjects(args []string, selection selectionFlags) ([]*unstructured.Unstructured, error) {
	all, err := j.resolve(args, selection)
	if err != nil || len(all) > 0 {
		return j.fetch(all, selection), err
	}
	for _, kind := range modelledKinds() {
		// Webhooks act on a pod once, so an upgrade shows in the pods that workloads make next. No release changes a node.
		if kind != kinds.Pod && kind != kinds.Node {
			all = append(all, wanted{kind: kind})
		}
	}
	return slices.DeleteFunc(j.fetch(all, selection), func(object *unstructured.Unstructured) bool {
		controller := metav1.GetControllerOf(object)
		return controller != nil && slices.ContainsFunc(all, func(w wanted) bool { return w.kind.Kind == controller.Kind })
	}), nil
}

// pairs yields each subject's result today and after the upgrade.
func pairs(today, upgraded *explain.Engine, stored []*unstructured.Unstructured) iter.Seq2[*rules.Result, *rules.Result] {
	return func(yield func(*rules.Result, *rules.Result) bool) {
		next, stop := iter.Pull(upgraded.Results())
		defer stop()
		for result := range today.Results() {
			if after, _ := next(); !yield(result, after) {
				return
			}
		}
		for _, object := range stored {
			if !yield(today.Resubmit(object), upgraded.Resubmit(object)) {
				return
			}
		}
	}
}

func (o *diffOptions) printUpgrade(j *job, upgraded *explain.Engine, results iter.Seq2[*rules.Result, *rules.Result]) error {
	external := o.externalDiff(o.format.value, "today", "upgraded")
	printer := j.newPrinter(o.format.value, render.TextOptions{All: o.all, NoHunks: external != nil})
	var different error
	total, changed, undecided := 0, 0, 0
	for today, after := range results {
		j.progress.stop()
		if total++; isUndecided(after) {
			undecided++
		}
		j.mask.Apply(today)
		j.mask.Apply(after)
		difference := explain.Compare(today, after)
		if difference == nil || j.ctx.Err() != nil {
			continue
		}
		changed, different = changed+1, errFindings
		for _, change := range difference.Changes {
			if change.Decision == nil {
				external.add(change.Subject, change.Before, change.After)
			}
		}
		if err := printer.PrintDifference(difference); err != nil {
			return err
		}
	}
	ending := j.verdictEnding()
	name, _, _ := strings.Cut(o.upgrade, "=")
	i := slices.IndexFunc(ending.Components, func(release rules.Release) bool { return release.Component == name })
	from, to := ending.Components[i], upgraded.Releases()[i]
	ending.Upgrade = &to
	if from.Origin == rules.Default {
		ending.Notes = append(ending.Notes, fmt.Sprintf("Today's release of %s is not known, so the comparison starts from %s. Name it with --assume %s=RELEASE.", name, from.Name, name))
	}
	if undecided > 0 {
		ending.Notes = append(ending.Notes, fmt.Sprintf("For %s the outcome is unknown, so a change may not show; explain says what is missing.", phrase.Count(undecided, "object")))
	}
	if text, ok := printer.(*render.Text); ok && (total > 0 || len(j.faults) == 0) {
		text.Conclude(fmt.Sprintf("Going from %s %s to %s changes the outcome for %d of %s.", name, from.Name, to.Name, changed, phrase.Count(total, "object")))
	}
	return cmp.Or(j.finishDiff(printer, ending, external), different)
}

func isUndecided(root *rules.Result) bool {
	for result := range root.All() {
		if result.Verdict == rules.Undecided {
			return true
		}
	}
	return false
}
