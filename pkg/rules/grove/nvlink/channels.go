package nvlink

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/scheduler"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

const driverOrigin = "NVIDIA's DRA driver"

// holder is a claim to which a channel is allocated, and the pod that uses it, if any.
type holder struct{ claim, pod cluster.Ref }

// inventory is the cluster's channels.
type inventory struct {
	// byNode has an entry for each channel of a node, which is nil if the channel is free.
	byNode               map[string][]*holder
	allSlices, allClaims bool
}

func (s *subject) channels() *inventory {
	type key struct{}
	return rules.Memo(s, key{}, func() *inventory { return readInventory(s.Cluster) })
}

func readInventory(view *cluster.View) *inventory {
	claims, allClaims := view.List(cluster.Query{Kind: claimKind})
	held := map[[2]string]*holder{}
	for _, claim := range claims {
		for _, result := range fieldpath.List(claim.Object, "status.allocation.devices.results") {
			if fieldpath.String(result, "driver") == driverName {
				pod := cluster.Ref{Kind: kinds.Pod, Namespace: claim.GetNamespace(), Name: fieldpath.String(claim.Object, "status.reservedFor[0].name")}
				held[[2]string{fieldpath.String(result, "pool"), fieldpath.String(result, "device")}] = &holder{cluster.RefOf(claim), pod}
			}
		}
	}
	published, allSlices := view.List(cluster.Query{Kind: sliceKind})
	found := &inventory{byNode: map[string][]*holder{}, allSlices: allSlices, allClaims: allClaims}
	for _, slice := range published {
		node, pool := fieldpath.String(slice.Object, "spec.nodeName"), fieldpath.String(slice.Object, "spec.pool.name")
		for _, device := range fieldpath.List(slice.Object, "spec.devices") {
			if name := fieldpath.String(device, "name"); fieldpath.String(slice.Object, "spec.driver") == driverName && strings.HasPrefix(name, "channel") {
				found.byNode[node] = append(found.byNode[node], held[[2]string{pool, name}])
			}
		}
	}
	return found
}

// hasFreeChannel counts as free what the pod's own claim holds, and what the pods hold that it replaces.
func (s *subject) hasFreeChannel(node string) bool {
	return slices.ContainsFunc(s.channels().byNode[node], func(h *holder) bool {
		return h == nil || h.claim == s.Ref(claimKind, s.claim) || (s.Operation != rules.Stored && s.replaced().Has(h.pod))
	})
}

func (s *subject) nodesWithFreeChannel() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s.channels().byNode)), func(node string) bool { return !s.hasFreeChannel(node) })
}

func (s *subject) replaced() sets.Set[cluster.Ref] {
	type key cluster.Ref
	root := s.Root()
	return rules.Memo(s, key(cluster.RefOf(root.Object)), func() sets.Set[cluster.Ref] {
		refs := sets.New(cluster.RefOf(root.Object))
		var pods []*unstructured.Unstructured
		if root.Operation != rules.Create {
			pods, _ = s.Owned(root.Object, kinds.Pod)
		}
		for _, pod := range pods {
			refs.Insert(cluster.RefOf(pod))
		}
		return refs
	})
}

var noDriver = rules.Rule{
	ID: "nvlink/no-driver", Stage: rules.Place, Kinds: onPods, Run: inCluster(checkDriver),
	Doc: "A pod claims an NVLink channel, but the DeviceClass " + channelClass + " is missing, or no node that fits the pod " +
		"lists a channel in a ResourceSlice. Both come from NVIDIA's DRA driver.",
}

func checkDriver(s *subject) []rules.Decision {
	// Without nodes in view, the report says that placement was not checked.
	if s.placed() || (s.Result.Placement == nil && s.Operation != rules.Stored) {
		return nil
	}
	class, fitting := cluster.Ref{Kind: classKind, Name: channelClass}, s.feasible()
	_, presence := s.Cluster.Get(class)
	if s.channels().allSlices && s.Result.Placement != nil {
		s.Result.Placement.Narrow("an NVLink channel", driverOrigin, func(node string) bool { return len(s.channels().byNode[node]) > 0 })
	}
	cause := ""
	switch {
	case presence == cluster.Absent:
		cause = fmt.Sprintf("%s %s", class, s.Cluster.Missing(class))
	case !s.channels().allSlices:
		return s.unlisted("Which nodes have an NVLink channel", sliceKind)
	case len(s.channels().byNode) == 0 && len(fitting) == 0 && s.awaitsGPUNodes():
		return nil
	case len(s.channels().byNode) == 0:
		cause = "no node lists one in a ResourceSlice"
	case len(fitting) > 0 && len(s.feasible()) == 0:
		cause = fmt.Sprintf("%s, where it fits, %s none", phrase.Few(fitting), phrase.Plural(len(fitting), "has", "have"))
	case presence == cluster.Unknown:
		return []rules.Decision{s.NotInView(s.field, "Whether the pod's NVLink claim can be allocated", class)}
	default:
		return nil
	}
	return s.rootCause(fmt.Sprintf("%s: it claims an NVLink channel, but %s", s.state(), cause), "The pod claims an NVLink channel, but "+cause+".",
		"Have an administrator install NVIDIA's DRA driver with compute domains, and check that its kubelet plugin runs on the GPU nodes.")
}

// awaitsGPUNodes reports whether no node has a GPU, so that the driver has nowhere to run yet.
func (s *subject) awaitsGPUNodes() bool {
	return s.Result.Placement != nil && !slices.ContainsFunc(scheduler.FleetOf(s.Cluster).Nodes, func(node *scheduler.Node) bool { return node.Allocatable.Of(gpuResource) > 0 })
}

var channelTaken = rules.Rule{
	ID: "nvlink/channel-taken", Stage: rules.Place, Kinds: onPods, Run: inCluster(checkFree),
	Doc: "A node has one NVLink channel, and a channel serves one claim. So a node holds at most one enrolled pod, " +
		"of any domain, however many GPUs are free. This rule names the pods that hold the channels.",
}

func checkFree(s *subject) []rules.Decision {
	fitting := s.feasible()
	if s.placed() || len(fitting) == 0 || !s.channels().allSlices {
		return nil
	}
	s.Result.Placement.Narrow("a free NVLink channel", driverOrigin, s.hasFreeChannel)
	switch free := s.feasible(); {
	case len(free) == 0:
		return s.allTaken(fitting)
	case !s.channels().allClaims:
		return s.unlisted("Whether an NVLink channel is free", claimKind)
	case s.Operation == rules.Stored && s.claim != "" && !s.allocated():
		return []rules.Decision{{
			Outcome: rules.Note, Field: s.field,
			Summary: fmt.Sprintf("Its claim %s is not allocated yet, although a channel is free on %s.", s.claim, phrase.Few(free)),
		}}
	}
	return nil
}

func (s *subject) allocated() bool {
	claim, presence := s.Cluster.Get(s.Ref(claimKind, s.claim))
	return presence == cluster.Found && fieldpath.Get(claim.Object, "status.allocation") != nil
}

func (s *subject) allTaken(nodes []string) []rules.Decision {
	const shown = 4
	var holders []string
	var because []rules.Evidence
	for _, node := range nodes {
		h := s.channels().byNode[node][0]
		name := "claim " + h.claim.Namespace + "/" + h.claim.Name
		if h.pod.Name != "" {
			name = "pod " + strings.TrimPrefix(h.pod.Namespace+"/"+h.pod.Name, s.Object.GetNamespace()+"/")
		}
		if holders = append(holders, name); len(because) < shown {
			because = append(because, rules.Fact(h.claim, "has the channel of "+node))
		}
	}
	cause := fmt.Sprintf("the only NVLink channel on %s%s is held by %s", phrase.Plural(len(nodes), "", "each of "), phrase.Few(nodes), phrase.Few(holders))
	decisions := s.rootCause(s.state()+": "+cause, "The pod fits otherwise, but "+cause+".",
		"Wait for that to end, and plan for one such pod on each node: use fewer, larger pods. Pods on one node can instead share one ResourceClaim.")
	decisions[0].Because = because
	return decisions
}
