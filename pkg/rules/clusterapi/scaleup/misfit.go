package scaleup

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/autoscaler"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/scheduler"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/clusterapi/internal/nodegroup"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/internal/words"
)

// keyOf returns the node label that a failure is about, or "".
func keyOf(failure scheduler.Failure) string {
	if label, ok := failure.Constraint.(*scheduler.Label); ok {
		return label.Key
	}
	return ""
}

// resourceOf returns the resource that a failure is about, or "".
func resourceOf(failure scheduler.Failure) corev1.ResourceName {
	if need, ok := failure.Constraint.(*scheduler.Resource); ok {
		return need.Need.Resource
	}
	return ""
}

func needsCache(failure scheduler.Failure) bool { return autoscaler.NeedsCache(failure.Constraint) }

func isDevices(failure scheduler.Failure) bool {
	return scheduler.Is[*scheduler.Devices](failure.Constraint)
}

func isCordon(failure scheduler.Failure) bool {
	taint, ok := failure.Constraint.(*scheduler.Taint)
	return ok && taint.IsCordon()
}

// holdsForRealNodes picks the failures that follow from what the annotations say, not from what they leave out.
func holdsForRealNodes(node *corev1.Node) func(scheduler.Failure) bool {
	return func(f scheduler.Failure) bool {
		_, stated := node.Labels[keyOf(f)]
		_, offered := node.Status.Allocatable[resourceOf(f)]
		return stated || offered || scheduler.Is[*scheduler.Taint](f.Constraint) || needsCache(f)
	}
}

// blankLabel picks the failures on the labels that a machine template without nodeInfo leaves empty.
func blankLabel(node *corev1.Node) func(scheduler.Failure) bool {
	return func(f scheduler.Failure) bool {
		key := keyOf(f)
		return (key == corev1.LabelOSStable || key == corev1.LabelArchStable) && node.Labels[key] == ""
	}
}

func (q *question) cacheFix() string {
	return "Do not require the cache in " + q.Author() + ", or run cache workers on nodes that fit " + q.Them() + "."
}

func (q *question) inVain(o *autoscaler.Option) standing {
	made := stands(o, unfit, q.cacheFix(), "would add a node without the cache, whose label a new node never has")
	if o.Grows() && o.CopyOf != nil {
		made.rank = closed
		made.fix += " Until then the autoscaler may start machines in vain: it goes by node " + o.CopyOf.Name + ", which has that label."
	}
	return made
}

func (q *question) misfit(o *autoscaler.Option) standing {
	var reasons []string
	for _, failure := range o.Failures {
		reasons = append(reasons, q.reason(failure))
	}
	why := phrase.And(reasons)
	made := stands(o, unfit, "Change what "+q.Author()+" asks for, or add a group whose nodes fit it.", "would add a node that %s", why)
	switch {
	case slices.ContainsFunc(o.Failures, needsCache):
		made.fix = q.cacheFix()
	case o.CopyOf != nil && len(o.Failures) == 1 && isCordon(o.Failures[0]):
		return stands(o, misdescribed, fmt.Sprintf("Have an administrator uncordon %s, or add capacity annotations to %s.", o.CopyOf.Name, nodegroup.Home(o.Group)),
			"is imagined as a copy of %s, and so as cordoned", o.CopyOf.Name)
	case o.CopyOf != nil:
		made.more = "The autoscaler goes by a copy of node " + o.CopyOf.Name + "."
	case o.Replicas == 0:
		return misfitAtZero(o, made, why)
	}
	return made
}

// misfitAtZero looks for what the annotations may have left out.
func misfitAtZero(o *autoscaler.Option, plain standing, why string) standing {
	home := nodegroup.Home(o.Group)
	fault, key, value := nodegroup.GPUFault(o.Capacity)
	lacksGPUs := slices.ContainsFunc(o.Failures, func(f scheduler.Failure) bool {
		return scheduler.IsExtended(resourceOf(f)) && o.Node.Status.Allocatable.Name(resourceOf(f), "").IsZero()
	})
	switch {
	case slices.ContainsFunc(o.Failures, blankLabel(o.Node)):
		return stands(o, misdescribed, fmt.Sprintf("Add %s=linux and %s=ARCH to the annotation %s on %s.", corev1.LabelOSStable, corev1.LabelArchStable, autoscaler.LabelsKey, home),
			"is at zero, and as its machine template has no status.nodeInfo, the node that the autoscaler imagines for it %s", why)
	case lacksGPUs && fault != "":
		return stands(o, misdescribed, fmt.Sprintf("Add the annotation %s: %s to %s.", key, value, home), "is at zero, and %s", fault)
	case lacksGPUs:
		plain.clause = "is at zero with no GPU capacity known, so it " + plain.clause
		plain.fix = fmt.Sprintf("If its machines have GPUs, add the annotations %s and %s to %s.", autoscaler.GPUCountKey, autoscaler.GPUTypeKey, home)
	case len(o.Failures) == 1 && isDevices(o.Failures[0]):
		return stands(o, misdescribed, "If its machines have such devices, keep one in "+home+", so that the autoscaler sees them.",
			"is at zero, and the autoscaler gives no claim a device on a node that it imagines")
	case keyOf(o.Failures[0]) != "" && !slices.ContainsFunc(o.Failures, holdsForRealNodes(o.Node)):
		return stands(o, misdescribed, fmt.Sprintf("If its nodes get that label, repeat it in the annotation %s on %s.", autoscaler.LabelsKey, home),
			"is at zero, and the node that the autoscaler imagines for it %s", why)
	}
	return plain
}

func (q *question) reason(failure scheduler.Failure) string {
	need, isResource := failure.Constraint.(*scheduler.Resource)
	switch {
	case needsCache(failure):
		return words.Reason(failure, q.Cluster) + ", a cache label that a new node never has"
	case isResource && failure.Busy:
		return "has less than " + need.Need.String() + " beside its system pods"
	}
	return words.Reason(failure, q.Cluster)
}
