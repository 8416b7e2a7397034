package rules

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/apiserver"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/scheduler"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
)

// Schedule is how all the pods that follow from one subject meet the scheduler. The engine works it
// out once, and the rules of the Place and Scale stages word it.
type Schedule struct {
	// All are the passes of all the pods. The rest is left empty if neither a node nor a quota is in view.
	All []*Pass
	// Pods are the passes of the pods that look for a node, and Groups what each stands for. The plan counts as they do.
	Pods   []*Pass
	Groups []scheduler.Group
	// Plan is nil if no node is in view, or if it is not known what the pods are like.
	Plan *scheduler.Plan
	// Wanted is the number of pods that the subject has at once, or workloads.UnknownCount.
	Wanted int64
	// Unlike is the number of those that their queue holds or sends elsewhere, so that the plan leaves them out.
	Unlike int64
	// Quota is what keeps some of the pods from being created, if anything does.
	Quota *QuotaStop
	// Replaced are the subject's pods of today. While the rules run they are off their nodes.
	// Stay says that they keep running all the same, so that the plan was made beside them.
	Replaced []*scheduler.Resident
	Stay     bool
}

// QuotaStop is an entry of a ResourceQuota that has no room for some of a workload's pods, or for their claims.
type QuotaStop struct {
	apiserver.Limit
	// UsedBefore is Used without the workload's own earlier pods.
	UsedBefore resource.Quantity
	// Pods is the number that it stops, and Group the index of the first such.
	Pods  int64
	Group int
}

// AsPlanned runs look in the state in which the plan was made.
func (s *Schedule) AsPlanned(state *scheduler.State, look func()) {
	defer state.Mark()()
	for _, resident := range s.Replaced {
		if s.Stay {
			state.Restore(resident)
		}
	}
	look()
}

type schedulerKey struct{}

// Scheduler returns the nodes and what is on them. A rule reverts what it changes there.
func (p *Pass) Scheduler() *scheduler.State {
	return Memo(p, schedulerKey{}, func() *scheduler.State {
		// Up to this release the scheduler takes devices from a pool that lacks a slice.
		const lastLenientRelease = 34
		view := p.Cluster
		return scheduler.NewState(view, scheduler.Options{
			Finish:               func(pod *corev1.Pod) *corev1.Pod { return apiserver.Finish(pod, view).Pod },
			SkipsIncompletePools: p.Kubernetes().Minor > lastLenientRelease,
		})
	})
}

type candidateKey struct{}

// Candidate returns the finished pod of a Pod's pass as the scheduler gets it. It is for the Place stage and later.
func (p *Pass) Candidate() *scheduler.Pod {
	return Once(p, candidateKey{}, func() *scheduler.Pod { return p.CandidateOf(p.Finished().Pod) })
}

// CandidateOf is Candidate for another version of the pod.
func (p *Pass) CandidateOf(finished *corev1.Pod) *scheduler.Pod {
	pod := &scheduler.Pod{Pod: finished, Stored: p.Operation == Stored, NewTemplates: p.NewTemplates}
	pod.Daemon = p.From.Set != nil && p.Parent.Kind == kinds.DaemonSet
	if p.From.Set == nil || len(p.From.Set.Claims) == 0 {
		return pod
	}
	pod.NewClaims, pod.SharedClaims = map[string]*corev1.PersistentVolumeClaim{}, p.From.Set.SharedClaims
	for volume, template := range p.From.Set.Claims {
		// The Decode stage has checked the types.
		claim, _ := cluster.As[corev1.PersistentVolumeClaim](&unstructured.Unstructured{Object: template})
		claim.Namespace = finished.Namespace
		pod.NewClaims[volume] = claim
	}
	return pod
}

// Share is what one input needs of something that others may need too.
type Share struct {
	Result *Result
	Value  any
}

// Joint is a decision about several inputs. It stands on the result of one of them.
type Joint struct {
	Result *Result
	Decision
}
