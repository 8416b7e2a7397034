package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/cli/render"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/cli/snapshot"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/explain"
)

type snapshotOptions struct {
	*app
	allNamespaces bool
	format        *choice
}

func (a *app) newSnapshotCommand() *cobra.Command {
	o := &snapshotOptions{app: a}
	cmd := &cobra.Command{
		Use:   "snapshot [-n NAMESPACE | -A] > FILE",
		Short: "Write what the rules read of a cluster, for a ticket or CI",
		Long: `Write all that the rules read as a plain v1 List. --snapshot FILE then gives the
answers that the cluster gave. Only declared fields are kept: no Secret, and no
environment, arguments or mount options. Names, labels and status messages remain.`,
		Example: `  # Keep what explains namespace ml
  kubectl gpupolicy snapshot -n ml > ml.json

  # Trim a dump from kubectl get -o yaml before passing it on
  kubectl gpupolicy snapshot -A --snapshot examples/scenarios/01-cache-without-gpus.yaml`,
		Args:                  cobra.NoArgs,
		DisableFlagsInUseLine: true,
		RunE:                  func(cmd *cobra.Command, _ []string) error { return o.run(cmd.Context()) },
	}
	cmd.Flags().BoolVarP(&o.allNamespaces, "all-namespaces", "A", false, "Cover all namespaces.")
	cmd.Flags().StringVar(&a.judging.snapshot, "snapshot", "", "A v1 List to trim, in place of the live cluster.")
	o.format = addOutputFlag(cmd, formatJSON, formatYAML)
	return cmd
}

func (o *snapshotOptions) run(ctx context.Context) error {
	around, err := o.surroundings(ctx, "")
	if err != nil {
		return err
	}
	if around.source == nil {
		return errors.New("a snapshot is taken of a cluster, and no kubeconfig names one")
	}
	scope := around.namespace
	if o.allNamespaces {
		scope = ""
	}
	list, err := snapshot.Take(around.source, explain.Reads(), scope, time.Now())
	around.progress.stop()
	if err := cmp.Or(ctx.Err(), err); err != nil {
		return err
	}
	if err := around.failure(); err != nil {
		return fmt.Errorf("%w; no snapshot was written", err)
	}
	out := bufio.NewWriter(o.Out)
	if err := errors.Join(render.List(out, o.format.value, list.Metadata, list.Items), out.Flush()); err != nil {
		return err
	}
	engine, err := explain.New(explain.Options{Source: around.source})
	if err != nil {
		return err
	}
	written := fmt.Sprintf("The snapshot holds %s. It has no Secrets, but names, labels and status messages remain.", phrase.Count(len(list.Items), "object"))
	render.Remarks(o.ErrOut, o.stderr, render.Ending{Notes: append([]string{written}, engine.Notes()...)})
	return nil
}
