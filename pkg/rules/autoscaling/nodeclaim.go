package autoscaling

import (
	"cmp"
	"regexp"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/redact"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/karpenter"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/internal/events"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/internal/scaling"
)

// claimEventsRead declares the events of NodeClaims, which are outside the pods' namespace.
func claimEventsRead() rules.Read {
	read := events.Read
	read.Follow = func(view *cluster.View) []cluster.Query {
		if view.Serves(karpenter.APIGroup) != cluster.Found {
			return nil
		}
		return []cluster.Query{events.OfClusterKind(karpenter.ClaimKind.Kind)}
	}
	return read
}

var (
	namedClaim = regexp.MustCompile(`nodeclaim/([a-z0-9.-]+)`)
	namedNode  = regexp.MustCompile(`\bnode/([a-z0-9.-]+)`)
)

const capacityFix = "Karpenter tries again by itself. If that fails too, have an administrator allow more instance types or zones in the NodePool, or check the cloud's quota."

// nominated follows Karpenter's event to the NodeClaim that it names.
func nominated(pods *scaling.Pods, event events.Event) *scaling.Answer {
	named := namedClaim.FindStringSubmatch(event.Message)
	if named == nil {
		cause := "Karpenter has nominated a node for it, which has not taken it"
		if node := namedNode.FindStringSubmatch(event.Message); node != nil {
			cause = "Karpenter expects it on node " + node[1] + ", which has not taken it"
		}
		return mayCome(cause, "Run this again in a minute. If the pod still waits, run explain on that node.")
	}
	ref := cluster.Ref{Kind: karpenter.ClaimKind, Name: named[1]}
	object, presence := pods.Cluster.Get(ref)
	if presence == cluster.Found {
		return progress(karpenter.ClaimOf(object))
	}
	// A claim for which the cloud has no capacity is deleted at once, and leaves only an event.
	gone := &unstructured.Unstructured{}
	gone.SetKind(ref.Kind.Kind)
	gone.SetName(ref.Name)
	if failure := events.LatestFrom(pods.Cluster, gone, events.Karpenter, events.NoCapacity); failure.Reason != "" {
		answer := refused("the cloud has no capacity for Karpenter's "+ref.String(), capacityFix)
		answer.More, answer.WaitingHelps = scaling.Quote("Karpenter", failure), true
		return answer
	}
	if presence == cluster.Unknown {
		answer := comes("the node of " + ref.String() + " joins, which Karpenter has asked for")
		answer.More = "How far it has come was not checked: it " + pods.Cluster.Missing(ref) + "."
		return answer
	}
	return mayCome("Karpenter has nominated "+ref.String()+", which "+pods.Cluster.Missing(ref),
		"Run this again in a minute. Karpenter deletes a claim that does not launch in 5 minutes or register in 15, and then makes another.")
}

func progress(claim karpenter.Claim) *scaling.Answer {
	name, next := "NodeClaim "+claim.Name, claim.Next
	var answer *scaling.Answer
	switch {
	case claim.Fails():
		answer = refused(name+" does not launch: "+wordCondition(next), capacityFix)
		if message := events.Excerpt(redact.Passwords(next.Message)); events.Brief(message) != message {
			answer.More = "The whole message is: " + message + "."
		}
		return answer
	case claim.Deleting:
		return mayCome("Karpenter is deleting "+name+", which it had nominated", "Run this again in a minute, when it has made another.")
	case next.Type == "":
		return mayCome("the node of "+name+" is ready, and has not taken it", "Run this again in a minute. If the pod still waits, run explain node "+claim.Node+".")
	case next.Type == karpenter.Launched:
		answer = comes("Karpenter's " + name + " gives a node; it is not launched yet")
	case next.Type == karpenter.Registered:
		answer = comes("Karpenter's " + name + " gives a node; its machine is launched, and has not joined yet")
	case next.Reason == karpenter.AwaitsResource:
		answer = mayCome("node "+claim.Node+" of "+name+" has joined, and does not offer its devices yet",
			"That takes a few minutes. If it stays so, run explain node "+claim.Node+", which looks at its device plugin.")
		answer.More = "Karpenter says: " + wordCondition(next) + "."
	default:
		answer = comes("node " + claim.Node + " of Karpenter's " + name + " is initialized")
		answer.More = "Karpenter says: " + wordCondition(next) + "."
	}
	if claim.Pool != "" {
		answer.ScaleUp.Groups = []string{claim.Pool}
	}
	return answer
}

func wordCondition(condition karpenter.Condition) string {
	return events.Brief(events.Excerpt(redact.Passwords(cmp.Or(condition.Message, condition.Reason, condition.Type+" is not True"))))
}
