package cli

import (
	"bufio"
	"context"
	"errors"
	"iter"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/cli/dryrun"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/cli/mask"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/cli/render"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/explain"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/manifest"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// manySubjects is the number from which one list of a kind is cheaper than a read of each object.
const manySubjects = 50

// job is one command's engine, with what it was made from.
type job struct {
	*app
	*surroundings
	inputs
	ctx     context.Context
	options explain.Options
	engine  *explain.Engine
	mask    *mask.Mask
	out     *bufio.Writer
	// showAll asks for each file that a walk skipped, and for the notes that change no answer.
	showAll bool
}

// start reads the files, if any are given, and makes the engine.
func (a *app) start(ctx context.Context, files *fileFlags, findingsOnly bool) (*job, error) {
	j := &job{app: a, ctx: ctx, out: bufio.NewWriter(a.Out)}
	var err error
	if j.options, err = a.judging.options(); err != nil {
		return nil, err
	}
	if files.given() {
		if j.inputs, err = files.read(a.In); err != nil {
			return nil, err
		}
		if *a.config.Namespace != "" {
			j.requireNamespace(*a.config.Namespace)
		}
	}
	// With nothing to judge, the input's faults are the answer, and no cluster is needed for it.
	j.surroundings = &surroundings{progress: &progress{}}
	if !files.given() || len(j.objects) > 0 {
		if j.surroundings, err = a.surroundings(ctx, j.firstNamespace()); err != nil {
			return nil, err
		}
		if a.judging.management != "" {
			if j.management, err = a.connectManagement(ctx); err != nil {
				return nil, err
			}
			j.options.Management = j.management
		}
	}
	j.options.Namespace, j.options.FindingsOnly = j.surroundings.namespace, findingsOnly
	j.mask = mask.New(j.objects)
	if j.source != nil {
		j.options.Source = j.mask.Watch(j.source)
	}
	if a.judging.askServer && len(j.objects) > 0 {
		if j.live == nil {
			return nil, errors.New("--dry-run=server needs a cluster, and no kubeconfig names one")
		}
		j.options.Rules = []rules.Rule{dryrun.Rule(j.live)}
	}
	j.prefetchInputs()
	j.engine, err = explain.New(j.options, j.objects...)
	return j, err
}

func (j *job) prefetchInputs() {
	if j.live == nil {
		return
	}
	var subjects []schema.GroupKind
	for _, object := range j.objects {
		if kind := object.GroupVersionKind().GroupKind(); !slices.Contains(subjects, kind) {
			subjects = append(subjects, kind)
		}
	}
	j.prefetch(len(j.objects), subjects...)
}

// prefetch starts the large reads that subjects of these kinds are sure to need.
func (j *job) prefetch(subjects int, subjectKinds ...schema.GroupKind) {
	if j.live == nil || subjects == 0 {
		return
	}
	if subjects >= manySubjects {
		j.live.ExpectMany()
	}
	j.live.Prefetch(cluster.Query{Kind: kinds.Deployment}, cluster.Query{Kind: kinds.MutatingWebhooks}, cluster.Query{Kind: kinds.ValidatingWebhooks})
	if slices.ContainsFunc(subjectKinds, explain.DescribesPods) || slices.Contains(subjectKinds, kinds.Node) {
		j.live.PrefetchFleet()
	}
}

// print hands each result to the printer, and shows it to observe.
func (j *job) print(printer render.Printer, results iter.Seq[*rules.Result], observe func(*rules.Result)) error {
	for result := range results {
		// What was evaluated after Ctrl-C rests on reads that were cut off.
		if err := j.ctx.Err(); err != nil {
			return err
		}
		j.progress.stop()
		j.mask.Apply(result)
		if observe != nil {
			observe(result)
		}
		if err := printer.Print(result); err != nil {
			return err
		}
	}
	return nil
}

func (j *job) ending() render.Ending {
	ending := render.Ending{Components: j.engine.Releases(), Errors: j.faults}
	ending.Notes, ending.Unread = slices.Concat(j.notes, j.engine.Notes()), j.engine.Unread()
	ending.Walked = j.walked
	return ending
}

// verdictEnding is the ending of a command whose exit code is a verdict, which a failing cluster voids.
func (j *job) verdictEnding() render.Ending {
	ending := j.ending()
	if err := j.failure(); err != nil {
		ending.Errors = append(ending.Errors, &manifest.Error{Message: err.Error() + ", so the answer is incomplete"})
	}
	return ending
}

// finish ends the report and writes the notes and errors. An input's error fails the command.
func (j *job) finish(printer render.Printer, ending render.Ending) error {
	j.progress.stop()
	if err := j.ctx.Err(); err != nil {
		return err
	}
	// The text of check has its own account of a walk.
	if _, counts := printer.(*render.Findings); !counts {
		ending.Notes = append(ending.Notes, render.SkippedNotes(ending.Walked, j.showAll)...)
	}
	if err := printer.Close(ending); err != nil {
		return err
	}
	if err := j.out.Flush(); err != nil {
		return err
	}
	if !j.showAll {
		ending.Notes = slices.DeleteFunc(ending.Notes, j.engine.IsAside)
	}
	render.Remarks(j.ErrOut, j.stderr, ending)
	if len(ending.Errors) > 0 {
		return errReported
	}
	return nil
}

func (j *job) requireObjects(files *fileFlags) {
	// A commit may well change only files that are no manifests.
	if len(j.objects)+len(j.faults) == 0 && !files.asWalk {
		j.faults = append(j.faults, files.emptyInput())
	}
}

func (j *job) newPrinter(format string, options render.TextOptions) render.DifferencePrinter {
	if format == formatText {
		return render.NewText(j.out, j.stdout, options)
	}
	return render.NewReport(j.out, format)
}
