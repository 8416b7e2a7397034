package render

import (
	"github.com/gpupolicy/kubectl-gpupolicy/internal/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// placement writes where a pod can run. With all, nothing is cut to a few examples.
func (p *page) placement(result *rules.Result, all bool) {
	names := phrase.Few(result.Placement.Feasible)
	if all {
		names = phrase.And(result.Placement.Feasible)
	}
	p.blank()
	p.labelled("Fits", 0, phrase.Count(len(result.Placement.Feasible), "node")+" "+names)
}
