package cli

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/cli/render"
)

var clusterQueueKind = schema.GroupKind{Group: "kueue.x-k8s.io", Kind: "ClusterQueue"}

// queuePrinter returns the printer of text for ClusterQueues, or nil if anything else is asked for.
func (j *job) queuePrinter(all []wanted, options render.TextOptions) render.Printer {
	if slices.ContainsFunc(all, func(want wanted) bool { return want.kind != clusterQueueKind }) {
		return nil
	}
	if all[0].name == "" {
		return render.NewQueueTree(j.out, j.stdout, options)
	}
	return render.NewQueueDetails(j.out, j.stdout, options)
}
