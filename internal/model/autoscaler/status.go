package autoscaler

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/scheduler"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
)

// StatusName is the name of the ConfigMap that the autoscaler rewrites in each round, and StatusField its content.
const (
	StatusName  = "cluster-autoscaler-status"
	StatusField = "data.status"
)

// The words of the status.
const (
	inProgress = "InProgress"
	unhealthy  = "Unhealthy"
	backoff    = "Backoff"
)

// staleAfter is many rounds of the autoscaler.
const staleAfter = 15 * time.Minute

// Status is what an autoscaler says of itself. One that does not parse says only that there is an autoscaler.
type Status struct {
	Ref cluster.Ref `json:"-"`
	// Stale says that the nodes have reported long after it was written. It then holds nothing but its Time.
	Stale bool `json:"-"`

	Time        string `json:"time"`
	ClusterWide struct {
		Health struct {
			Status string `json:"status"`
		} `json:"health"`
	} `json:"clusterWide"`
	Groups []GroupStatus `json:"nodeGroups,omitempty"`
}

// GroupStatus is what it says of one group.
type GroupStatus struct {
	Name   string `json:"name"`
	Health struct {
		Status string `json:"status"`
		Target int64  `json:"cloudProviderTarget"`
		Max    int64  `json:"maxSize"`
	} `json:"health"`
	ScaleUp struct {
		Status  string `json:"status"`
		Backoff struct {
			Code    string `json:"errorCode,omitempty"`
			Message string `json:"errorMessage,omitempty"`
		} `json:"backoffInfo"`
	} `json:"scaleUp"`
}

// ParseStatus reads the ConfigMap's text. Releases before 1.30 write no YAML.
func ParseStatus(text string) *Status {
	status := &Status{}
	if yaml.Unmarshal([]byte(text), status) != nil {
		return &Status{}
	}
	slices.SortFunc(status.Groups, func(a, b GroupStatus) int { return cmp.Compare(a.Name, b.Name) })
	return status
}

// ReadStatus returns nil if no such ConfigMap is in view. Of several, it takes that in the autoscaler's namespace.
func ReadStatus(view *cluster.View, settings Settings, now time.Time) *Status {
	all := view.All(cluster.Query{Kind: kinds.ConfigMap, Fields: cluster.ByName(StatusName)})
	if len(all) == 0 {
		return nil
	}
	own := slices.IndexFunc(all, func(each *unstructured.Unstructured) bool {
		return each.GetNamespace() == cmp.Or(settings.last(namespaceFlag), "kube-system")
	})
	found := all[max(own, 0)]
	status := ParseStatus(fieldpath.String(found.Object, StatusField))
	written, err := time.Parse("2006-01-02 15:04:05.999999999 -0700 MST", status.Time)
	if err == nil && now.Sub(written) > staleAfter {
		status = &Status{Stale: true, Time: written.UTC().Format(time.RFC3339)}
	}
	status.Ref = cluster.RefOf(found)
	return status
}

// Unhealthy reports whether the autoscaler says that it has stopped for the whole cluster.
func (s *Status) Unhealthy() bool { return s != nil && s.ClusterWide.Health.Status == unhealthy }

// Of returns nil for a group that is not listed.
func (s *Status) Of(name string) *GroupStatus {
	if s == nil {
		return nil
	}
	i := slices.IndexFunc(s.Groups, func(each GroupStatus) bool { return each.Name == name })
	if i < 0 {
		return nil
	}
	return &s.Groups[i]
}

// Growing reports whether the autoscaler waits for nodes that it has asked for.
func (g *GroupStatus) Growing() bool { return g != nil && g.ScaleUp.Status == inProgress }

// Obstacle is what closes the group for more nodes, by the autoscaler's own word.
func (g *GroupStatus) Obstacle() Obstacle {
	switch {
	case g == nil:
	case g.ScaleUp.Status == backoff:
		return BackingOff
	case g.Health.Status == unhealthy:
		return Unhealthy
	case g.Health.Max > 0 && g.Health.Target >= g.Health.Max:
		return AtMax
	}
	return Open
}

// Now is the latest heartbeat of the nodes, or zero if they have none. It is a snapshot's only clock.
func Now(nodes []*scheduler.Node) (now time.Time) {
	for _, node := range nodes {
		if ready := readyCondition(node.Node); ready.LastHeartbeatTime.After(now) {
			now = ready.LastHeartbeatTime.Time
		}
	}
	return now
}

// readyCondition takes a node that has none for ready, as one that was written by hand.
func readyCondition(node *corev1.Node) corev1.NodeCondition {
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady {
			return condition
		}
	}
	return corev1.NodeCondition{Status: corev1.ConditionTrue}
}
