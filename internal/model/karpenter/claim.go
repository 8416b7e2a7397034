package karpenter

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
)

// The steps of a NodeClaim, in their order.
const (
	Launched    = "Launched"
	Registered  = "Registered"
	Initialized = "Initialized"
)

// AwaitsResource is the reason for which a node is not initialized until its GPUs show.
const AwaitsResource = "ResourceNotRegistered"

// Condition is one of an object's status. One that is absent has only its Type.
type Condition struct{ Type, Status, Reason, Message string }

func (c Condition) holds() bool { return c.Status == "True" }

func conditionOf(object *unstructured.Unstructured, conditionType string) *Condition {
	for _, each := range fieldpath.List(object.Object, "status.conditions") {
		if fieldpath.String(each, "type") == conditionType {
			return &Condition{conditionType, fieldpath.String(each, "status"), fieldpath.String(each, "reason"), fieldpath.String(each, "message")}
		}
	}
	return nil
}

// firstUnmet returns the zero value if all the conditions hold.
func firstUnmet(object *unstructured.Unstructured, types ...string) Condition {
	for _, each := range types {
		condition := conditionOf(object, each)
		if condition == nil {
			return Condition{Type: each}
		}
		if !condition.holds() {
			return *condition
		}
	}
	return Condition{}
}

// Claim is a NodeClaim: one node on its way, or one that has come.
type Claim struct {
	Name, Pool, Node string
	// Next is the step that it waits for. It has no Type once the node is initialized.
	Next     Condition
	Deleting bool
}

// ClaimOf reads a NodeClaim.
func ClaimOf(object *unstructured.Unstructured) Claim {
	return Claim{
		Name: object.GetName(), Pool: object.GetLabels()[PoolLabel], Node: fieldpath.String(object.Object, "status.nodeName"),
		Next: firstUnmet(object, Launched, Registered, Initialized), Deleting: object.GetDeletionTimestamp() != nil,
	}
}

// Fails reports whether the cloud has refused to launch the machine. Karpenter leaves the status Unknown while it tries again.
func (c Claim) Fails() bool {
	untried := c.Next.Reason == "" || c.Next.Reason == "AwaitingReconciliation"
	return c.Next.Type == Launched && (c.Next.Status == "False" || !untried)
}

// Coming reports whether its node is still on its way.
func (c Claim) Coming() bool { return c.Next.Type != "" && !c.Fails() && !c.Deleting }
