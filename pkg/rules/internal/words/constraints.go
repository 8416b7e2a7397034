// Package words puts the scheduler's constraints into words, alike for every rule that speaks of them.
package words

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/terms"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/scheduler"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// Wants says what a node that passes has: "8 free GPUs", "zone=a".
func Wants(constraint scheduler.Constraint) string {
	switch c := constraint.(type) {
	case *scheduler.NodeName:
		return "the name " + c.Name
	case *scheduler.Label:
		return requirement(c.NodeSelectorRequirement)
	case *scheduler.Terms:
		return alternatives(c.Alternatives)
	case *scheduler.Reach:
		return alternatives(c.Alternatives)
	case *scheduler.Taint:
		if c.IsCordon() {
			return "no cordon"
		}
		return "no taint " + c.ToString()
	case *scheduler.Resource:
		return c.Need.Quantity() + " free " + c.Need.Noun()
	case *scheduler.Port:
		return fmt.Sprintf("a free host port %d/%s", c.HostPort, c.Protocol)
	case *scheduler.SoleUser:
		return "the sole use of claim " + c.Claim.Name
	case *scheduler.NewVolumes:
		return "a volume for claim " + phrase.And(c.Claims)
	case *scheduler.Spread:
		return fmt.Sprintf("a skew of at most %d over %s", c.MaxSkew, c.TopologyKey)
	case *scheduler.Affinity:
		if c.Anywhere() {
			return "the label " + c.TopologyKey
		}
		return "a " + peer(c.PodTerm)
	case *scheduler.AntiAffinity:
		return "no " + peer(c.PodTerm)
	case *scheduler.Repelled:
		return "no " + repeller
	case *scheduler.Devices:
		return devices(c)
	case *scheduler.Unusable:
		return usable(c)
	}
	panic(fmt.Sprintf("the constraint %T has no words", constraint))
}

const repeller = "pod whose anti-affinity repels this one"

// Reason follows the name of a node that fails: "lacks zone=a", "has the taint gpu:NoSchedule".
func Reason(failure scheduler.Failure, view *cluster.View) string {
	switch c := failure.Constraint.(type) {
	case *scheduler.Unusable:
		return "is no help: " + Fault(c, view)
	case *scheduler.Taint:
		if c.IsCordon() {
			return "is cordoned"
		}
		return "has the taint " + c.ToString()
	case *scheduler.Resource:
		if !failure.Busy && c.Need.Value == 1 {
			return "has no " + c.Need.Noun()
		} else if !failure.Busy {
			return "has less than " + c.Need.String() + " in all"
		}
	case *scheduler.Spread:
		if failure.Busy {
			return "would skew the spread over " + c.TopologyKey
		}
		return "lacks the label " + c.TopologyKey
	case *scheduler.AntiAffinity:
		return "has a " + peer(c.PodTerm)
	case *scheduler.Repelled:
		return "has a " + repeller
	case *scheduler.Label:
		if c.Operator == corev1.NodeSelectorOpDoesNotExist {
			return "has the label " + c.Key
		}
	}
	if failure.Busy {
		return "is busy, without " + Wants(failure.Constraint)
	}
	return "lacks " + Wants(failure.Constraint)
}

func requirement(e corev1.NodeSelectorRequirement) string {
	switch e.Operator {
	case corev1.NodeSelectorOpExists:
		return "the label " + e.Key
	case corev1.NodeSelectorOpDoesNotExist:
		return "no label " + e.Key
	}
	return terms.Describe(e)
}

func alternatives(all []corev1.NodeSelectorTerm) string {
	const shown = 3
	var parts []string
	for _, term := range all[:min(len(all), shown)] {
		text := terms.DescribeTerm(term)
		if len(all) > 1 && len(term.MatchExpressions)+len(term.MatchFields) > 1 {
			text = "(" + text + ")"
		}
		parts = append(parts, text)
	}
	if len(all) > shown {
		parts = append(parts, fmt.Sprintf("%d more", len(all)-shown))
	}
	return strings.Join(parts, " OR ")
}

func peer(term scheduler.PodTerm) string {
	who, where := "selected pod", " in its "+term.TopologyKey
	if text := term.Selector.String(); text != "" {
		who = "pod with " + text
	}
	if term.TopologyKey == corev1.LabelHostname {
		where = " on it"
	}
	return who + where
}

func usable(c *scheduler.Unusable) string {
	switch {
	case c.Problem == scheduler.EmptyTerms:
		return "a match for an empty term"
	case c.Object.Kind == kinds.VolumeClaim:
		return "a usable claim " + c.Object.Name
	}
	return "a usable device claim"
}

// Fault says, as a clause, why no node can pass: "claim data does not exist".
func Fault(c *scheduler.Unusable, view *cluster.View) string {
	object := Short(c.Object)
	if c.Object.Kind == kinds.VolumeClaim {
		object = "claim " + c.Object.Name
	}
	switch c.Problem {
	case scheduler.EmptyTerms:
		return "its required node affinity has only empty terms"
	case scheduler.Missing:
		return object + " " + view.Missing(c.Object)
	case scheduler.Lost:
		return object + " has lost its volume"
	case scheduler.Deleting:
		return object + " is being deleted"
	case scheduler.RelatedMissing:
		return fmt.Sprintf("%s names %s, which %s", object, c.Related, view.Missing(c.Related))
	case scheduler.NotBoundYet:
		return object + " is not bound yet"
	case scheduler.BadSelector:
		return fmt.Sprintf("a selector of %s does not compile", object)
	case scheduler.AllocationError:
		return fmt.Sprintf("request %s of %s fails with an error on %s, which stops it on every node", c.Request, object, c.Related.Name)
	case scheduler.IncompletePool:
		return fmt.Sprintf("request %s of %s asks for all devices, and the pool of %s lacks a slice", c.Request, Short(c.Related), object)
	case scheduler.InvalidPool:
		return fmt.Sprintf("the pool of %s lists the device %s twice, which stops it on every node", object, c.Message)
	}
	return object + " is not bound"
}

// Short names an object without its namespace.
func Short(ref cluster.Ref) string { return ref.Kind.Kind + " " + ref.Name }

// Missing says why an object, or without a name a list, is not in view.
func Missing(ref cluster.Ref, view *cluster.View) string {
	if ref.Name == "" {
		return "the list of " + phrase.Plurals(ref.Kind.Kind) + " " + view.Missing(ref)
	}
	if _, presence := view.Get(ref); presence == cluster.Found {
		return ref.String() + " is only partly in view"
	}
	return ref.String() + " " + view.Missing(ref)
}

// Pending is how a first line says that a pod has no node.
func Pending(pass *rules.Pass) string {
	if pass.Operation == rules.Stored {
		return "is Pending"
	}
	return "will be Pending"
}
