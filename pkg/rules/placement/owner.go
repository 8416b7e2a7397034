package placement

import (
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/scheduler"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/internal/demand"
)

func absenceOf(o demand.Owned) absence {
	if len(o.Pods) == 0 {
		return absence{}
	}
	return absence{o.Ref.String(), func(r *scheduler.Resident) bool { return r.Namespace == o.Ref.Namespace && o.Pods[r.Name] != nil }}
}

func (s *subject) ofDaemonSet() bool { return s.Parent != nil && s.Parent.Kind == kinds.DaemonSet }
