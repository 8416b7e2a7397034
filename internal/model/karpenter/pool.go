// Package karpenter holds a pod against Karpenter's NodePools, and reads how far a NodeClaim has come.
// It knows no instance types, so a pool can refuse a pod here, but never promise it a node.
package karpenter

import (
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	scheduling "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/klog/v2"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/shape"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/terms"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/scheduler"
)

// APIGroup is Karpenter's, and PoolLabel names the pool of a node or a claim.
const (
	APIGroup  = "karpenter.sh"
	PoolLabel = APIGroup + "/nodepool"
)

// The kinds.
var (
	PoolKind  = schema.GroupKind{Group: APIGroup, Kind: "NodePool"}
	ClaimKind = schema.GroupKind{Group: APIGroup, Kind: "NodeClaim"}
)

// nodes is the limit on a pool's number of nodes.
const nodes corev1.ResourceName = "nodes"

// Pool is a NodePool.
type Pool struct {
	Name string
	// Unready is the condition for which it is passed over, or nil. A pool without a status is taken to become ready.
	Unready *Condition
	// Static says that it has replicas, and so does not grow for pods.
	Static, Deleting bool

	requirements []corev1.NodeSelectorRequirement
	taints       []corev1.Taint
	limits, used corev1.ResourceList
}

// PoolOf reads a NodePool.
func PoolOf(object *unstructured.Unstructured) *Pool {
	content := object.Object
	p := &Pool{
		Name: object.GetName(), Static: fieldpath.Get(content, "spec.replicas") != nil, Deleting: object.GetDeletionTimestamp() != nil,
		limits: quantities(fieldpath.Map(content, "spec.limits")), used: quantities(fieldpath.Map(content, "status.resources")),
	}
	p.requirements = terms.ReadTerm(map[string]any{"matchExpressions": fieldpath.Get(content, "spec.template.spec.requirements")}).MatchExpressions
	for i := range p.requirements {
		p.requirements[i] = normalized(p.requirements[i])
	}
	labels := fieldpath.Strings(content, "spec.template.metadata.labels")
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		p.requirements = append(p.requirements, normalized(terms.In(key, labels[key])))
	}
	p.requirements = append(p.requirements, terms.In(PoolLabel, p.Name))
	for _, taint := range fieldpath.List(content, "spec.template.spec.taints") {
		p.taints = append(p.taints, corev1.Taint{Key: fieldpath.String(taint, "key"), Value: fieldpath.String(taint, "value"), Effect: corev1.TaintEffect(fieldpath.String(taint, "effect"))})
	}
	if ready := conditionOf(object, "Ready"); ready != nil && !ready.holds() {
		p.Unready = ready
		// Ready only sums up the others.
		if cause := firstUnmet(object, "ValidationSucceeded", "NodeClassReady"); cause.Status != "" {
			p.Unready = &cause
		}
	}
	return p
}

func quantities(written map[string]any) corev1.ResourceList {
	list := corev1.ResourceList{}
	for name, amount := range written {
		if quantity, ok := shape.Quantity(amount); ok {
			list[corev1.ResourceName(name)] = quantity
		}
	}
	return list
}

var aliases = map[string]string{
	corev1.LabelFailureDomainBetaZone: corev1.LabelTopologyZone, corev1.LabelFailureDomainBetaRegion: corev1.LabelTopologyRegion,
	"beta.kubernetes.io/arch": corev1.LabelArchStable, "beta.kubernetes.io/os": corev1.LabelOSStable, corev1.LabelInstanceType: corev1.LabelInstanceTypeStable,
	"topology.ebs.csi.aws.com/zone": corev1.LabelTopologyZone, "topology.disk.csi.azure.com/zone": corev1.LabelTopologyZone,
}

// normalized gives a label its stable key, and Karpenter's own operators those of Kubernetes.
func normalized(e corev1.NodeSelectorRequirement) corev1.NodeSelectorRequirement {
	if stable, aliased := aliases[e.Key]; aliased {
		e.Key = stable
	}
	bound, _ := strconv.ParseInt(strings.Join(e.Values, ","), 10, 64)
	switch e.Operator {
	case "Gte":
		e.Operator, e.Values = corev1.NodeSelectorOpGt, []string{strconv.FormatInt(bound-1, 10)}
	case "Lte":
		e.Operator, e.Values = corev1.NodeSelectorOpLt, []string{strconv.FormatInt(bound+1, 10)}
	}
	return e
}

// ofInstances reports whether the instance type, and not the pool, may give a node a label. Each cloud has keys of its own.
func ofInstances(key string) bool {
	domain, _, _ := strings.Cut(key, "/")
	return strings.Contains(domain, "karpenter.") || strings.HasPrefix(domain, "topology.") ||
		slices.Contains([]string{"kubernetes.io", "node.kubernetes.io", "eks.amazonaws.com", "kubernetes.azure.com", "cloud.google.com"}, domain)
}

// Refusal is why a pool starts no node for a pod.
type Refusal int

// The refusals, the nearest to a node first.
const (
	Allows Refusal = iota
	Full
	Unready
	Static
	Tainted
	// Unlabelled: the pod asks for a label that the pool does not define. Clashes: it defines it otherwise.
	Unlabelled
	Clashes
)

// Verdict is one pod held against one pool.
type Verdict struct {
	*Pool
	Refusal Refusal
	Taint   corev1.Taint
	// Wanted is the pod's requirement that is not met, and Offered are the pool's on the same key.
	Wanted  corev1.NodeSelectorRequirement
	Offered []corev1.NodeSelectorRequirement
	// Room is the most such pods that the limits leave room for. Limit is the tightest, of which Used is taken.
	Room        int64
	Resource    corev1.ResourceName
	Limit, Used resource.Quantity
}

// Hold holds a pod against the pool's taints, requirements, state and limits.
func (p *Pool) Hold(check *scheduler.Check) Verdict {
	v := Verdict{Pool: p}
	v.measure(scheduler.Requests(check.Pod.Pod))
	untolerated := slices.IndexFunc(p.taints, func(taint corev1.Taint) bool {
		return taint.Effect != corev1.TaintEffectPreferNoSchedule && !scheduling.TolerationsTolerateTaint(klog.Background(), check.Pod.Spec.Tolerations, &taint, false)
	})
	var choices [][]corev1.NodeSelectorTerm
	for _, constraint := range check.Constraints {
		if alternatives := scheduler.Alternatives(constraint); alternatives != nil {
			choices = append(choices, alternatives)
		}
	}
	budget := mostCombinations
	switch {
	case !v.meets(nil, choices, &budget):
		v.Refusal = Clashes
		if v.Offered == nil {
			v.Refusal = Unlabelled
		}
	case untolerated >= 0:
		v.Refusal, v.Taint = Tainted, p.taints[untolerated]
	case p.Static:
		v.Refusal = Static
	case p.Unready != nil || p.Deleting:
		v.Refusal = Unready
	case v.Room == 0:
		v.Refusal = Full
	}
	return v
}

// mostCombinations bounds the search among the terms of a pod and its volumes. Beyond it the pool is taken to allow the pod.
const mostCombinations = 1000

// meets reports whether one term of each choice goes with the pool, and with the terms that were taken before.
func (v *Verdict) meets(taken []corev1.NodeSelectorRequirement, choices [][]corev1.NodeSelectorTerm, budget *int) bool {
	*budget--
	if len(choices) == 0 || *budget < 0 {
		return true
	}
	return slices.ContainsFunc(choices[0], func(term corev1.NodeSelectorTerm) bool {
		wanted := slices.Clone(taken)
		for _, expression := range term.MatchExpressions {
			wanted = append(wanted, normalized(expression))
		}
		return v.suits(wanted) && v.meets(wanted, choices[1:], budget)
	})
}

// suits records the first requirement that the pool does not meet.
func (v *Verdict) suits(wanted []corev1.NodeSelectorRequirement) bool {
	for i, each := range wanted {
		offered := v.on(each.Key)
		needsLabel := each.Operator != corev1.NodeSelectorOpNotIn && each.Operator != corev1.NodeSelectorOpDoesNotExist
		undefined := offered == nil && needsLabel && !ofInstances(each.Key)
		if undefined || (offered != nil && terms.Contradiction(slices.Concat(offered, wanted[:i+1])) != nil) {
			if v.Wanted.Key == "" {
				v.Wanted, v.Offered = each, offered
			}
			return false
		}
	}
	return true
}

func (p *Pool) on(key string) (requirements []corev1.NodeSelectorRequirement) {
	for _, each := range p.requirements {
		if each.Key == key {
			requirements = append(requirements, each)
		}
	}
	return requirements
}

// Names reports whether the pool itself lists values for a label, or limits a resource.
func (p *Pool) Names(name string) bool {
	_, limited := p.limits[corev1.ResourceName(name)]
	return limited || slices.ContainsFunc(p.on(name), func(e corev1.NodeSelectorRequirement) bool { return e.Operator == corev1.NodeSelectorOpIn })
}

// measure finds the tightest limit. Any node takes some CPU and memory, whatever the pod asks for.
func (v *Verdict) measure(requests corev1.ResourceList) {
	v.Room = math.MaxInt32
	for _, name := range slices.Sorted(maps.Keys(v.limits)) {
		limit, used, need := v.limits[name], v.used[name], requests[name]
		left, room := limit.AsApproximateFloat64()-used.AsApproximateFloat64(), float64(math.MaxInt32)
		switch {
		case !need.IsZero():
			// The allowance keeps a rounding error from costing a pod.
			room = left/need.AsApproximateFloat64() + 1e-9
		case left <= 0 && (name == nodes || name == corev1.ResourceCPU || name == corev1.ResourceMemory):
			room = 0
		}
		if room < float64(v.Room) {
			v.Room, v.Resource, v.Limit, v.Used = int64(max(room, 0)), name, limit, used
		}
	}
}
