package nvlink

import (
	"cmp"
	"fmt"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// demand counts the enrolled pods that come with a new one. It is zero for all but the first of those alike.
type demand struct {
	// alike have its template, inDomain its domain, and total are all of its workload.
	alike, inDomain, total int64
	// firstAlike and first mark the one pod that speaks for those alike, and for all.
	firstAlike, first bool
}

func (s *subject) demand() demand {
	if s.Parent == nil || s.Parent.Parent == nil || !injected(s.Result.Additions) {
		count := *cmp.Or(s.Result.Count, new(int64(1)))
		return demand{count, count, count, true, true}
	}
	var d demand
	for _, sibling := range s.Parent.Parent.Derived {
		if !injected(sibling.Additions) {
			continue
		}
		pods, alike := fieldpath.IntOr(sibling.Object.Object, "spec.replicas", 1), sibling.Paths[""] == s.Parent.Paths[""]
		if sibling.Object == s.Parent.Written {
			d.first, d.firstAlike = d.total == 0, true
		} else if alike && !d.firstAlike {
			return demand{}
		}
		if d.total += pods; alike {
			d.alike += pods
		}
		if fieldpath.String(sibling.Object.Object, "spec.podSpec.resourceClaims["+groveClaim+"].resourceClaimTemplateName") == s.template {
			d.inDomain += pods
		}
	}
	return d
}

var tooFewNodes = rules.Rule{
	ID: "nvlink/too-few-nodes", Stage: rules.Place, Kinds: onPods, Run: inCluster(checkEnoughNodes),
	Doc: "A workload has more pods that claim an NVLink channel than there are nodes with a free one. Each such pod needs a node of its own.",
}

func checkEnoughNodes(s *subject) []rules.Decision {
	if s.Operation == rules.Stored || s.template == "" || len(s.feasible()) == 0 || !s.channels().allSlices {
		return nil
	}
	d := s.demand()
	need, nodes, which := d.alike, s.feasible(), "that fit"
	if !d.firstAlike {
		return nil
	}
	if need <= int64(len(nodes)) && d.first {
		need, which = d.total, "in the cluster"
		nodes = s.nodesWithFreeChannel()
	}
	if need <= int64(len(nodes)) {
		return nil
	}
	cause := fmt.Sprintf("%d pods each need a node's only NVLink channel, and of the nodes %s only %d %s a free one", need, which, len(nodes), phrase.Plural(len(nodes), "has", "have"))
	return []rules.Decision{{
		Outcome: rules.Block, Field: s.field, Headline: "cannot start with all its peers: " + cause,
		Summary: fmt.Sprintf("Not all pods can start: %s (%s).", cause, phrase.Few(nodes)),
		Fix:     fmt.Sprintf("Use at most %s in %s, with more GPUs each, or add nodes that run NVIDIA's DRA driver.", phrase.Count(len(nodes), "such pod"), s.Author()),
	}}
}
