package rules

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/apiserver"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
)

// TolerationFlag is how users say whether the admission plugin ExtendedResourceToleration is on.
const TolerationFlag = "--extended-resource-toleration"

// SettleToleration is the fix for an answer that turns on Finished.MaybeTolerated.
const SettleToleration = "Add that toleration, or say whether the cluster runs the admission plugin ExtendedResourceToleration, with " +
	TolerationFlag + "=on or off."

// Kubernetes returns the release of the cluster's API server.
func (p *Pass) Kubernetes() apiserver.Release { return apiserver.Of(p.Cluster).Release }

// Finish returns what the API server would store for a new pod.
func (p *Pass) Finish(written *corev1.Pod) *apiserver.Finished {
	return new(apiserver.Finish(written, p.Cluster))
}

// finishedKey names the object, since a mutation makes another.
type finishedKey struct {
	object   *unstructured.Unstructured
	released bool
}

// Finished returns the pod of a Pod's pass as every later stage sees it: as the API server
// stores it, and as its queue releases it. It is shared: copy it to change it.
func (p *Pass) Finished() *apiserver.Finished {
	return Once(p, finishedKey{p.Object, p.Result.Released != nil}, func() *apiserver.Finished {
		pod := p.Pod()
		if p.Result.Released != nil {
			pod, _ = cluster.As[corev1.Pod](&unstructured.Unstructured{Object: p.Result.Released})
		}
		if p.Operation == Stored {
			return &apiserver.Finished{Pod: pod}
		}
		return p.Finish(pod)
	})
}

// FromSnapshot reports whether the object is, or derives from, a snapshot's partial copy of a stored one.
func (p *Pass) FromSnapshot() bool {
	root := p.Root()
	fromStore := root.Operation == Stored || root.Written == root.Old || root.Trial
	return fromStore && p.Cluster.Trimmed()
}
