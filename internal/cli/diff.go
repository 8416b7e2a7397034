package cli

import (
	"cmp"
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/cli/render"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

type diffOptions struct {
	*app
	files          fileFlags
	selection      selectionFlags
	format, dryRun *choice
	upgrade        string
	all            bool
}

func (a *app) newDiffCommand() *cobra.Command {
	o := &diffOptions{app: a}
	cmd := &cobra.Command{
		Use:   "diff (-f FILE | -k DIR | --upgrade COMPONENT=RELEASE (-f FILE | TYPE/NAME... | -A))",
		Short: "Show what admission, or an upgrade, changes in an object",
		Long: `Show a manifest as written against as admitted, with the pods that it makes, and
then the decisions. With --upgrade, show today's outcome against the one after
the upgrade. KUBECTL_EXTERNAL_DIFF names another diff program, as for kubectl.

Exit code: 0 no change, 1 changed, 2 denied or error.`,
		Example: `  # What do the webhooks add to this Deployment's pods?
  kubectl gpupolicy diff --local -f examples/fluid/train.yaml

  # What changes for it when Fluid is upgraded? With -A, for the whole cluster.
  kubectl gpupolicy diff --local -f examples/fluid/train.yaml --assume fluid=v1.0.8 --upgrade fluid=main`,
		DisableFlagsInUseLine: true,
		ValidArgsFunction:     a.completeSubjects,
		RunE:                  func(cmd *cobra.Command, args []string) error { return o.run(cmd.Context(), args) },
	}
	o.files.addTo(cmd)
	o.selection.addTo(cmd)
	a.judging.addTo(cmd)
	o.format = addOutputFlag(cmd, formatText, formatJSON, formatYAML)
	cmd.Flags().BoolVar(&o.all, "all", false, allUsage)
	cmd.Flags().StringVar(&o.upgrade, "upgrade", "", "COMPONENT=RELEASE: show what changes when that release is installed.")
	o.dryRun = addChoiceFlag(cmd, "dry-run", "", "With server, also submit each object and its pods as a dry run, and show where the answer differs", "none", "server")
	completeFlag(cmd, "upgrade", completeReleases)
	return cmd
}

func (o *diffOptions) run(ctx context.Context, args []string) error {
	stored := len(args) > 0 || o.selection.given()
	o.judging.askServer = o.dryRun.value == "server"
	switch {
	case o.judging.askServer && (o.upgrade != "" || o.judging.local || o.judging.snapshot != ""):
		return errors.New("--dry-run=server asks the live cluster as it is: it does not go with --upgrade, --local or --snapshot")
	case o.files.given() && stored:
		return errors.New("give either files or stored objects, not both; for several files, repeat -f")
	case o.upgrade != "" && (o.files.given() || stored):
		return o.runUpgrade(ctx, args)
	case o.upgrade != "":
		return errors.New("say what the upgrade is to be tried on: -f FILE, -k DIR, TYPE/NAME or -A")
	case !o.files.given():
		return errors.New("diff needs -f FILE or -k DIR; stored objects go with explain, or with --upgrade")
	}
	j, err := o.start(ctx, &o.files, false)
	if err != nil {
		return err
	}
	j.showAll = o.all
	if len(j.objects)+len(j.faults) == 0 {
		j.notes = append(j.notes, "The input holds no object.")
	}
	external := o.externalDiff(o.format.value, "as-written", "as-admitted")
	printer := j.newPrinter(o.format.value, render.TextOptions{All: o.all, NoHunks: external != nil})
	var denied, changed error
	if err := j.print(printer, j.engine.Results(), func(root *rules.Result) {
		for result := range root.All() {
			switch {
			case result.Verdict == rules.Denied:
				denied = errReported
			case render.Changed(result):
				changed = errFindings
				external.add(result.Subject, result.Before, result.After())
			case result.Server != nil && result.Server.Object != nil:
				changed = errFindings
			}
		}
	}); err != nil {
		return err
	}
	return cmp.Or(j.finishDiff(printer, j.verdictEnding(), external), denied, changed)
}

// finishDiff runs the external program, if there is one, after the decisions.
func (j *job) finishDiff(printer render.Printer, ending render.Ending, external *externalDiff) error {
	reported := j.finish(printer, ending)
	if reported != nil && !errors.Is(reported, errReported) {
		return reported
	}
	return cmp.Or(external.run(), reported)
}
