package cli

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/cli/render"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

const allUsage = "Show everything: all nodes, terms and alike objects, and the details of healthy pods."

type explainOptions struct {
	*app
	files     fileFlags
	selection selectionFlags
	format    *choice
	all       bool
	// poolLabel names the pools of nodes in place of the usual labels.
	poolLabel string
}

func (a *app) newExplainCommand() *cobra.Command {
	o := &explainOptions{app: a}
	cmd := &cobra.Command{
		Use:   "explain (TYPE [NAME...] | TYPE/NAME... | -f FILE | -k DIR)",
		Short: "Say what the cluster does to an object, why, and how to fix it",
		Long: `Say what the cluster does to an object, why, and how to fix it. The first line
is the answer. A workload is followed down to its pods.

Exit code: 0 answered, 2 error.`,
		Example: `  # What will happen to this manifest? No cluster is needed.
  kubectl gpupolicy explain --local -f examples/fluid/train.yaml

  # Why is this pod Pending? Leave --snapshot out to ask the live cluster.
  kubectl gpupolicy explain deployment/train -n ml --snapshot examples/scenarios/01-cache-without-gpus.yaml

  # All pods that need a look, grouped by root cause
  kubectl gpupolicy explain pods -A --snapshot examples/scenarios/01-cache-without-gpus.yaml

  # Where the GPUs are, and who holds them
  kubectl gpupolicy explain nodes --snapshot examples/fleet.yaml

  # Where Kueue's quota is, who borrows it, and what waits
  kubectl gpupolicy explain clusterqueues --snapshot examples/scenarios/16b-evicted-by-preemption.yaml`,
		DisableFlagsInUseLine: true,
		ValidArgsFunction:     a.completeSubjects,
		RunE:                  func(cmd *cobra.Command, args []string) error { return o.run(cmd.Context(), args) },
	}
	o.files.addTo(cmd)
	o.selection.addTo(cmd)
	a.judging.addTo(cmd)
	o.format = addOutputFlag(cmd, formatText, formatJSON, formatYAML)
	cmd.Flags().BoolVar(&o.all, "all", false, allUsage)
	cmd.Flags().StringVar(&o.poolLabel, "by", "", "For nodes: the label whose values are the pools.")
	return cmd
}

func (o *explainOptions) run(ctx context.Context, args []string) error {
	switch {
	case o.files.given() && (len(args) > 0 || o.selection.given()):
		return errors.New("give either files or stored objects, not both; for several files, repeat -f")
	case !o.files.given() && len(args) == 0:
		return errors.New("say what to explain: pod NAME, TYPE/NAME, pods -A, nodes, -f FILE or -k DIR")
	case o.files.given() && o.poolLabel != "":
		return errByWithoutNodes
	}
	j, err := o.start(ctx, &o.files, false)
	if err != nil {
		return err
	}
	j.showAll = o.all
	var printer render.Printer = j.newPrinter(o.format.value, render.TextOptions{All: o.all})
	results := j.engine.Results()
	if o.files.given() {
		j.requireObjects(&o.files)
	} else {
		all, err := j.resolve(args, o.selection)
		if err != nil {
			return err
		}
		onlyNodes := !slices.ContainsFunc(all, func(want wanted) bool { return want.kind != kinds.Node })
		if o.poolLabel != "" && !onlyNodes {
			return errByWithoutNodes
		}
		if onlyNodes && all[0].name == "" && o.format.value == formatText {
			printer = render.NewFleet(j.out, j.stdout, o.all)
		}
		if len(all) == 1 && all[0] == (wanted{kind: kinds.Pod}) && o.format.value == formatText {
			return j.triage(o.selection, o.all)
		}
		if o.format.value == formatText {
			printer = cmp.Or(j.queuePrinter(all, render.TextOptions{All: o.all}), printer)
		}
		objects := j.fetch(all, o.selection)
		if len(objects)+len(j.faults) == 0 {
			j.notes = append(j.notes, "No object matches.")
		}
		results = j.explainEach(objects)
	}
	if err := j.print(printer, results, o.choosePool); err != nil {
		return err
	}
	return j.finish(printer, j.ending())
}

var errByWithoutNodes = errors.New("--by goes only with nodes")

func (o *explainOptions) choosePool(result *rules.Result) {
	if o.poolLabel != "" && result.Node != nil {
		result.Node.Pool = fieldpath.String(result.Object, rules.LabelField(o.poolLabel))
	}
}

func (j *job) explainEach(objects []*unstructured.Unstructured) iter.Seq[*rules.Result] {
	return func(yield func(*rules.Result) bool) {
		for _, object := range objects {
			if !yield(j.engine.Explain(object)) {
				return
			}
		}
	}
}
