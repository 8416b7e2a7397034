package nvlink

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/demand"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// domainLabel has the UID of a ComputeDomain, on the nodes that it holds and on its daemon pods.
const domainLabel = "resource.nvidia.com/computeDomain"

var domainNotReady = rules.Rule{
	ID: "nvlink/domain-not-ready", Stage: rules.Place, Kinds: onPods, Run: inCluster(checkReady),
	Reads: []rules.Read{{Kind: domainKind, Everywhere: true, Fields: []string{"spec.numNodes"}}},
	Doc: "A pod has its node and its channel, but stays in ContainerCreating until its ComputeDomain lists that node as ready. " +
		"The rule follows that to the domain's daemon pod on the node.\n\n" +
		"The driver also holds all pods while the domain has fewer nodes than numNodes, up to its v25.3 or with the gate IMEXDaemonsWithDNSNames off. " +
		"And it refuses a node that another domain still holds.",
}

func checkReady(s *subject) []rules.Decision {
	if s.Operation != rules.Stored || !s.placed() || s.domain == nil || !creating(s.Pod()) {
		return nil
	}
	if held := s.heldByAnother(); held != nil {
		return held
	}
	listed := fieldpath.List(s.domain.Object, "status.nodes")
	own := fieldpath.Map(s.domain.Object, fieldpath.Key("status.nodes", s.node()))
	status, wanted := fieldpath.String(own, "status"), fieldpath.IntOr(s.domain.Object, "spec.numNodes", 0)
	ready := fieldpath.String(s.domain.Object, "status.status") == "Ready"
	// Up to the driver's v25.3 the entries have no status, and the domain's own decides.
	byNode := slices.ContainsFunc(listed, func(entry any) bool { return fieldpath.String(entry, "status") != "" })
	switch {
	case ready && len(listed) == 0:
		return s.listsNoNode()
	case own == nil && (byNode || !ready):
		return s.waitsForDaemon("does not list " + s.node())
	case byNode && status != "Ready":
		return s.waitsForDaemon("reports " + s.node() + " as " + cmp.Or(status, "not ready"))
	case !ready && int64(len(listed)) < wanted:
		return s.waitsForNodes(int64(len(listed)), wanted, byNode)
	case !ready && !byNode:
		return s.waitsForDaemon("is not ready")
	}
	return nil
}

func (s *subject) waiting(fact, summary, fix string) []rules.Decision {
	return s.refined(rules.NotStarted, fmt.Sprintf("is placed on %s, and waiting for ComputeDomain %s, which %s", s.node(), s.domain.GetName(), fact), summary, fix)
}

func (s *subject) waitsForDaemon(fact string) []rules.Decision {
	decisions := s.waiting(fact,
		fmt.Sprintf("The kubelet cannot prepare the NVLink channel while the domain is not ready on %s.", s.node()),
		fmt.Sprintf("If it lasts, have an administrator check the domain's daemon pod on %s, in the namespace of NVIDIA's DRA driver.", s.node()))
	decisions[0].Waits = &rules.Wait{Opening: "is waiting for ComputeDomain " + s.domain.GetName() + ", and"}
	// Until it has its node, a daemon pod is found only through its DaemonSet.
	daemons := cluster.Optional(s.Cluster, func() []*unstructured.Unstructured { return s.Cluster.All(cluster.Query{Kind: kinds.DaemonSet}) })
	for _, daemon := range daemons {
		if uid := daemon.GetLabels()[domainLabel]; uid != "" && uid == string(s.domain.GetUID()) {
			decisions[0].Waits.For = append(decisions[0].Waits.For, demand.DaemonPods(s.Pass, cluster.RefOf(daemon), s.node())...)
		}
	}
	return decisions
}

func (s *subject) waitsForNodes(has, wanted int64, gated bool) []rules.Decision {
	fact := fmt.Sprintf("has %d of the %d nodes that numNodes asks for", has, wanted)
	decisions := s.waiting(fact,
		"The driver holds all pods of the domain until that many nodes have joined.",
		fmt.Sprintf("Run %d pods in the domain, each on a node of its own, or make it anew with numNodes: %d.", wanted, has))
	if gated {
		decisions[0].Outcome, decisions[0].Refines = rules.Unknown, false
		decisions[0].Headline = fmt.Sprintf("may be waiting for ComputeDomain %s, which %s", s.domain.GetName(), fact)
		decisions[0].Summary = "With its gate IMEXDaemonsWithDNSNames off, which is not in view, the driver holds all pods until that many nodes have joined."
	}
	return decisions
}

func (s *subject) listsNoNode() []rules.Decision {
	decisions := s.waitsForDaemon("lists no node")
	if len(decisions[0].Waits.For) == 0 {
		decisions[0].Outcome, decisions[0].Refines = rules.Unknown, false
		decisions[0].Headline = "may be waiting for ComputeDomain " + s.domain.GetName() + ", which lists no node"
		decisions[0].Summary += " With IMEX managed on the hosts a domain lists none, and nothing in view says which holds here."
	}
	return decisions
}

// heldByAnother finds a node whose label still names another domain, for which the driver refuses this one's channel.
func (s *subject) heldByAnother() []rules.Decision {
	node := s.Scheduler().Node(s.node())
	if node == nil || s.domain.GetUID() == "" || slices.Contains([]string{"", string(s.domain.GetUID())}, node.Labels[domainLabel]) {
		return nil
	}
	holder := "another ComputeDomain"
	fix := fmt.Sprintf("Stop that domain's pods on %s. If it is gone, have an administrator remove the node's label %s.", node.Name, domainLabel)
	for _, other := range cluster.Optional(s.Cluster, func() []*unstructured.Unstructured { return s.Cluster.All(cluster.Query{Kind: domainKind}) }) {
		if string(other.GetUID()) == node.Labels[domainLabel] {
			holder = cluster.RefOf(other).String()
			fix = fmt.Sprintf("Stop the pods of %s on %s. If it has none there, have an administrator remove the node's label %s.", holder, node.Name, domainLabel)
		}
	}
	return s.refined(rules.NotStarted, fmt.Sprintf("is placed on %s, which %s still holds", node.Name, holder),
		fmt.Sprintf("The node's label %s names that domain, so the driver refuses to prepare a channel of %s.", domainLabel, s.domain.GetName()), fix)
}

// creating reports whether no container has got as far as pulling its image.
func creating(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodPending &&
		!slices.ContainsFunc(slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses), func(c corev1.ContainerStatus) bool {
			return c.State.Waiting == nil || (c.State.Waiting.Reason != "ContainerCreating" && c.State.Waiting.Reason != "PodInitializing")
		})
}
