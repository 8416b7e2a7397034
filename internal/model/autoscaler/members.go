package autoscaler

import (
	"cmp"
	"regexp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/scheduler"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
)

// AcceleratorLabel marks a node that is not ready until it offers GPUs.
const AcceleratorLabel = "cluster-api/accelerator"

// startupTime is how long a new node may be unready without counting as such.
const startupTime = 15 * time.Minute

// Members are a group's nodes and machines.
type Members struct {
	Nodes []*scheduler.Node
	// Complete says that the group has no other nodes.
	Complete bool
	// Ready counts the nodes that the autoscaler takes for ready, and Starting those that are too young to tell.
	Ready, Starting int64
	// Booting counts the machines that may yet give a ready node.
	Booting int64
	// Failed are the Machines that do not come up.
	Failed []FailedMachine
	// none says that nothing has come of the group's replicas.
	none bool
}

// FailedMachine is a Machine without a node, and what it says of that. One that only takes too long says nothing.
type FailedMachine struct {
	Ref                        cluster.Ref
	Condition, Reason, Message string
	Age                        time.Duration
}

// Serves reports whether a node's annotations name the group's cluster.
func (g Group) Serves(node *corev1.Node) bool {
	return node.Annotations[ClusterNameKey] == g.ClusterName() && cmp.Or(node.Annotations[APIGroup+"/cluster-namespace"], g.GetNamespace()) == g.GetNamespace()
}

func (c *Cluster) members(g Group) Members {
	machines, complete := c.management.Owned(g.Unstructured, Machine, Set)
	ids := providerIDs(g, machines)
	m := Members{Complete: complete && c.state.AllNodes && len(c.state.Nodes) > 0}
	owners, joined := c.ownerNames(g), sets.New[string]()
	for _, node := range c.state.Nodes {
		// The annotations stand in only where the way through the Machines cannot be followed.
		untraced := node.Spec.ProviderID == "" || !complete
		owner := node.Annotations[APIGroup+"/owner-kind"] + "/" + node.Annotations[APIGroup+"/owner-name"]
		if ids.Has(node.Spec.ProviderID) || (untraced && owners.Has(owner) && g.Serves(node.Node)) {
			m.add(c, node)
			joined.Insert(node.Spec.ProviderID)
		}
	}
	_, stored := c.management.Stored(g.Ref())
	m.none = m.Complete && stored == cluster.Found && len(machines)+len(ids)+len(m.Nodes) == 0
	for _, machine := range machines {
		id := fieldpath.String(machine.Object, "spec.providerID")
		hasNode := fieldpath.String(machine.Object, "status.nodeRef.name") != "" || (id != "" && joined.Has(id))
		if hasNode || machine.GetDeletionTimestamp() != nil {
			continue
		}
		m.Booting++
		if failed, fails := c.failure(g, machine); fails {
			m.Failed = append(m.Failed, failed)
		}
	}
	switch joined := int64(len(m.Nodes)); {
	case !m.Complete || (len(machines) == 0 && g.Ref().Kind != Pool && !c.management.IsInput(g.Ref())):
		m.Booting = max(m.Booting, g.Replicas-max(fieldpath.IntOr(g.Object, "status.readyReplicas", g.Replicas), joined))
	case g.Ref().Kind == Pool || c.management.IsInput(g.Ref()):
		m.Booting = max(m.Booting, g.Replicas-joined)
	}
	m.Booting += m.Starting
	return m
}

func (m *Members) add(c *Cluster, node *scheduler.Node) {
	m.Nodes = append(m.Nodes, node)
	if c.ready(node) {
		m.Ready++
	} else if c.young(node) {
		m.Starting++
	}
}

func providerIDs(g Group, machines []*unstructured.Unstructured) sets.Set[string] {
	ids := sets.New[string]()
	for _, id := range fieldpath.List(g.Object, "spec.providerIDList") {
		text, _ := id.(string)
		ids.Insert(text)
	}
	for _, machine := range machines {
		ids.Insert(fieldpath.String(machine.Object, "spec.providerID"))
	}
	return ids.Delete("")
}

func (c *Cluster) ownerNames(g Group) sets.Set[string] {
	owners := sets.New(g.GetKind() + "/" + g.GetName())
	machineSets, _ := c.management.Owned(g.Unstructured, Set)
	for _, set := range machineSets {
		owners.Insert(Set.Kind + "/" + set.GetName())
	}
	return owners
}

// ready is narrower than the node's condition.
func (c *Cluster) ready(node *scheduler.Node) bool {
	_, accelerated := node.Labels[AcceleratorLabel]
	lacksGPUs := accelerated && node.Allocatable.Of(GPU) == 0 && len(c.state.DevicesOn(node)) == 0
	return readyCondition(node.Node).Status == corev1.ConditionTrue && !lacksGPUs && !slices.ContainsFunc(node.Spec.Taints, c.isStartupTaint)
}

func (c *Cluster) young(node *scheduler.Node) bool {
	return !c.now.IsZero() && c.now.Sub(node.CreationTimestamp.Time) < startupTime
}

// Each provider has reasons of its own, and a condition is False too while all goes well.
var soundsLikeFailure = regexp.MustCompile(`(?i)fail|error|insufficient|exceed|exhaust|invalid|denied`)

// provisioning are the conditions that mirror those of the providers' own objects.
var provisioning = []string{"InfrastructureReady", "BootstrapReady", "BootstrapConfigReady"}

func (c *Cluster) failure(g Group, machine *unstructured.Unstructured) (failed FailedMachine, fails bool) {
	failed.Ref = cluster.RefOf(machine)
	for _, status := range []string{"status", "status.deprecated.v1beta1"} {
		failed.Reason, failed.Message = fieldpath.String(machine.Object, status+".failureReason"), fieldpath.String(machine.Object, status+".failureMessage")
		if failed.Reason+failed.Message != "" {
			return failed, true
		}
	}
	for _, condition := range fieldpath.List(machine.Object, "status.conditions") {
		get := func(field string) string { return fieldpath.String(condition, field) }
		grave := get("severity") == "Error" || soundsLikeFailure.MatchString(get("reason")+" "+get("message"))
		if slices.Contains(provisioning, get("type")) && get("status") == string(corev1.ConditionFalse) && grave {
			failed.Condition, failed.Reason, failed.Message = get("type"), get("reason"), get("message")
			return failed, true
		}
	}
	if created := machine.GetCreationTimestamp(); !c.now.IsZero() && !created.IsZero() {
		failed.Age = c.now.Sub(created.Time)
	}
	return failed, failed.Age > c.provisionTime(g)
}
