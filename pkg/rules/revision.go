package rules

import (
	appsv1 "k8s.io/api/apps/v1"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
)

// Revision is how a stored pod stands to the template that its controller has today.
type Revision int

// The revisions. Only StatefulSets and DaemonSets mark their pods with one.
const (
	UnknownRevision Revision = iota
	CurrentRevision
	EarlierRevision
)

// Revision compares the label of a stored pod with what its controller has.
func (p *Pass) Revision() Revision {
	owners := p.Cluster.Owners(p.Object)
	if len(owners) == 0 {
		return UnknownRevision
	}
	var own, current string
	switch cluster.RefOf(owners[0]).Kind {
	case kinds.StatefulSet:
		own, _ = p.Label(appsv1.StatefulSetRevisionLabel)
		current = fieldpath.String(owners[0].Object, "status.updateRevision")
	case kinds.DaemonSet:
		own, _ = p.Label("pod-template-generation")
		current = owners[0].GetAnnotations()[appsv1.DeprecatedTemplateGeneration]
	}
	switch {
	case own == "" || current == "":
		return UnknownRevision
	case own == current:
		return CurrentRevision
	}
	return EarlierRevision
}
