package cli

import (
	"cmp"
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/cli/render"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/explain"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

type checkOptions struct {
	*app
	files          fileFlags
	format, failOn *choice
	all            bool
}

func (a *app) newCheckCommand() *cobra.Command {
	o := &checkOptions{app: a}
	cmd := &cobra.Command{
		Use:   "check (-f FILE [FILE...] | -k DIR)",
		Short: "Fail when the cluster would refuse or hold a manifest",
		Long: `Fail when the cluster would refuse or hold a manifest. It prints only findings,
each with its file and line, cause and fix, and then a count. In a directory it
builds kustomizations, and skips and counts what is no manifest.

Exit code: 0 clean, 1 findings at --fail-on or above, 2 error.`,
		Example: `  # Gate a directory in CI, with no cluster
  kubectl gpupolicy check --local -R -f examples/fluid

  # Hold manifests to the release that you run, and fail on warnings too
  kubectl gpupolicy check --local -f examples/fluid/train.yaml --assume fluid=v1.0.8 --fail-on warn -o github`,
		DisableFlagsInUseLine: true,
		RunE:                  func(cmd *cobra.Command, args []string) error { return o.run(cmd.Context(), args) },
	}
	o.files.addTo(cmd)
	a.judging.addTo(cmd)
	o.format = addOutputFlag(cmd, formatText, formatJSON, formatYAML, "sarif", "junit", "github")
	o.failOn = addChoiceFlag(cmd, "fail-on", "", "The lowest outcome that fails", "block", "deny", "warn", "unknown")
	cmd.Flags().BoolVar(&o.all, "all", false, "List what a walk of a directory skipped, with the reason, and each of several alike findings.")
	cmd.Flags().BoolVar(&o.files.asWalk, "walk", false, "Treat the named files as a walk of the working directory would, as a pre-commit hook needs it.")
	return cmd
}

func (o *checkOptions) run(ctx context.Context, args []string) error {
	// Further files may follow, as a shell's glob or a pre-commit hook passes them.
	o.files.Filenames = append(o.files.Filenames, args...)
	if !o.files.given() {
		return errors.New("check needs -f FILE or -k DIR")
	}
	wholeReport := o.format.value == formatJSON || o.format.value == formatYAML
	j, err := o.start(ctx, &o.files, !wholeReport)
	if err != nil {
		return err
	}
	j.requireObjects(&o.files)
	j.showAll = o.all
	lowest := rules.Outcome(o.failOn.value)
	printer := o.printer(j, lowest)
	var failed error
	if err := j.print(printer, j.engine.Results(), func(root *rules.Result) {
		for result := range root.All() {
			for i := range result.Decisions {
				if result.Decisions[i].Outcome.Severity() >= lowest.Severity() {
					failed = errFindings
				}
			}
		}
	}); err != nil {
		return err
	}
	return cmp.Or(j.finish(printer, j.verdictEnding()), failed)
}

func (o *checkOptions) printer(j *job, lowest rules.Outcome) render.Printer {
	switch o.format.value {
	case formatText:
		return render.NewFindings(j.out, o.stdout, render.FindingsOptions{All: o.all, Fold: j.walked != nil && !o.all})
	case "sarif":
		return render.NewSARIF(j.out, o.version, explain.Rules())
	case "junit":
		return render.NewJUnit(j.out, lowest)
	case "github":
		return render.NewGitHub(j.out)
	}
	return render.NewReport(j.out, o.format.value)
}
