package apiserver

import (
	"maps"
	"math"
	"math/big"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	quota "k8s.io/apiserver/pkg/quota/v1"
	"k8s.io/apiserver/pkg/quota/v1/generic"
	"k8s.io/dynamic-resource-allocation/deviceclass/extendedresourcecache"
	"k8s.io/klog/v2"
	evaluators "k8s.io/kubernetes/pkg/quota/v1/evaluator/core"
	"k8s.io/utils/clock"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
)

// Unlimited is the room for an object that no quota counts.
const Unlimited = math.MaxInt64

// Quotas is a ledger of one namespace's ResourceQuotas. Its methods take a finished *corev1.Pod, a
// *corev1.PersistentVolumeClaim or a *resourcev1.ResourceClaim. Any other object is counted by its kind.
type Quotas struct {
	release Release
	// quotas are copies whose Status.Used is replaced, and never changed in place.
	quotas []corev1.ResourceQuota
}

// Limit is one entry of a quota, and what one object needs of it.
type Limit struct {
	Quota            cluster.Ref
	Entry            corev1.ResourceName
	Hard, Used, Need resource.Quantity
}

type quotasKey string

// NewQuotas returns a fresh ledger with what the quotas' status says is in use.
func NewQuotas(view *cluster.View, namespace string) *Quotas {
	return cluster.Memo(view, quotasKey(namespace), func() *Quotas {
		ledger := &Quotas{release: Of(view).Release}
		for _, stored := range cluster.AllAs[corev1.ResourceQuota](view, cluster.Query{Kind: kinds.ResourceQuota, Namespace: namespace}) {
			each := *stored
			// The evaluators go by the status, which a controller copies from the spec.
			each.Status.Hard = each.Spec.Hard
			ledger.quotas = append(ledger.quotas, each)
		}
		return ledger
	}).Clone()
}

// Clone returns a ledger that changes apart from this one.
func (q *Quotas) Clone() *Quotas { return &Quotas{release: q.release, quotas: slices.Clone(q.quotas)} }

// Empty reports whether the namespace has no quota in view.
func (q *Quotas) Empty() bool { return len(q.quotas) == 0 }

// Vacated returns a ledger of the same quotas with nothing in use.
func (q *Quotas) Vacated() *Quotas {
	vacated := q.Clone()
	for i := range vacated.quotas {
		vacated.quotas[i].Status.Used = nil
	}
	return vacated
}

// Room returns how many copies of an object can be created, and the entry that allows the fewest.
// If no entry counts the object, that is Unlimited and nil.
func (q *Quotas) Room(object runtime.Object) (copies int64, tightest *Limit) {
	copies = Unlimited
	q.eachMatch(object, func(each *corev1.ResourceQuota, need corev1.ResourceList, _ quota.Evaluator) {
		for _, entry := range slices.Sorted(maps.Keys(need)) {
			limit := Limit{Quota: quotaRef(each), Entry: entry, Hard: each.Status.Hard[entry], Used: each.Status.Used[entry], Need: need[entry]}
			room := limit.room()
			if room < copies {
				copies, tightest = room, &limit
			}
		}
	})
	return copies, tightest
}

// Used returns how much of a limit's entry is in use in this ledger.
func (q *Quotas) Used(limit Limit) resource.Quantity {
	i := slices.IndexFunc(q.quotas, func(each corev1.ResourceQuota) bool { return each.Name == limit.Quota.Name })
	return q.quotas[i].Status.Used[limit.Entry]
}

func (l Limit) room() int64 {
	free := new(big.Rat).Sub(exactly(l.Hard), exactly(l.Used))
	copies, _ := free.Quo(free, exactly(l.Need)).Float64()
	return int64(max(min(copies, math.MaxInt32), 0))
}

// exactly avoids MilliValue, which overflows on some petabytes.
func exactly(quantity resource.Quantity) *big.Rat {
	value, _ := new(big.Rat).SetString(quantity.AsDec().String())
	return value
}

// Charge counts copies of an object as in use. Negative copies give back.
func (q *Quotas) Charge(object runtime.Object, copies int64) {
	q.eachMatch(object, func(each *corev1.ResourceQuota, need corev1.ResourceList, _ quota.Evaluator) {
		refund := corev1.ResourceList{}
		for entry, amount := range need {
			amount = amount.DeepCopy()
			amount.Mul(-copies)
			refund[entry] = amount
		}
		used := quota.Subtract(each.Status.Used, refund)
		for _, entry := range quota.IsNegative(used) {
			delete(used, entry)
		}
		each.Status.Used = used
	})
}

// Omission is a container that leaves out what a quota demands of every container.
type Omission struct {
	Quota cluster.Ref
	// Container counts as Containers yields them.
	Container int
	Entries   []corev1.ResourceName
}

// Omissions returns why the quotas refuse a finished pod however much room they have.
func (q *Quotas) Omissions(pod *corev1.Pod) (all []Omission) {
	q.eachMatch(pod, func(each *corev1.ResourceQuota, _ corev1.ResourceList, evaluator quota.Evaluator) {
		entries := slices.Sorted(maps.Keys(each.Status.Hard))
		if evaluator.Constraints(entries, pod) == nil {
			return
		}
		for i, container := range slices.Collect(Containers(pod)) {
			alone := &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{*container}}}
			omitted := slices.DeleteFunc(slices.Clone(entries), func(entry corev1.ResourceName) bool {
				return evaluator.Constraints([]corev1.ResourceName{entry}, alone) == nil
			})
			if len(omitted) > 0 {
				all = append(all, Omission{Quota: quotaRef(each), Container: i, Entries: omitted})
			}
		}
	})
	return all
}

// HasScope reports whether some quota selects pods by a scope.
func (q *Quotas) HasScope(scope corev1.ResourceQuotaScope) bool {
	named := func(selector corev1.ScopedResourceSelectorRequirement) bool { return selector.ScopeName == scope }
	return slices.ContainsFunc(q.quotas, func(each corev1.ResourceQuota) bool {
		selector := each.Spec.ScopeSelector
		return slices.Contains(each.Spec.Scopes, scope) || (selector != nil && slices.ContainsFunc(selector.MatchExpressions, named))
	})
}

// eachMatch visits the quotas whose scopes take an object in, with what it needs of their entries.
func (q *Quotas) eachMatch(object runtime.Object, visit func(each *corev1.ResourceQuota, need corev1.ResourceList, evaluator quota.Evaluator)) {
	if q.Empty() {
		return
	}
	defer q.release.emulate()()
	evaluator := evaluatorOf(object)
	// Usage fails only on an object of another type, and Matches on a selector that the server would not have stored.
	usage, _ := evaluator.Usage(object)
	maps.DeleteFunc(usage, func(_ corev1.ResourceName, amount resource.Quantity) bool { return amount.Sign() <= 0 })
	for i := range q.quotas {
		matches, _ := evaluator.Matches(&q.quotas[i], object)
		if matches {
			visit(&q.quotas[i], quota.Mask(usage, quota.ResourceNames(q.quotas[i].Status.Hard)), evaluator)
		}
	}
}

var deviceClaimEvaluator = sync.OnceValue(func() quota.Evaluator {
	return evaluators.NewResourceClaimEvaluator(nil, extendedresourcecache.NewExtendedResourceCache(klog.Background()), nil, nil)
})

// countAliases are the entries that count a kind under a second name.
var countAliases = map[schema.GroupKind]corev1.ResourceName{
	kinds.ConfigMap: corev1.ResourceConfigMaps, kinds.Secret: corev1.ResourceSecrets, kinds.ResourceQuota: corev1.ResourceQuotas,
	kinds.ReplicationController: corev1.ResourceReplicationControllers, {Kind: "Service"}: corev1.ResourceServices,
}

func evaluatorOf(object runtime.Object) quota.Evaluator {
	switch object.(type) {
	case *corev1.Pod:
		return evaluators.NewPodEvaluator(nil, clock.RealClock{})
	case *corev1.PersistentVolumeClaim:
		return evaluators.NewPersistentVolumeClaimEvaluator(nil)
	case *resourcev1.ResourceClaim:
		return deviceClaimEvaluator()
	}
	kind := object.GetObjectKind().GroupVersionKind()
	counted, _ := meta.UnsafeGuessKindToResource(kind)
	return generic.NewObjectCountEvaluator(counted.GroupResource(), nil, countAliases[kind.GroupKind()])
}

func quotaRef(each *corev1.ResourceQuota) cluster.Ref {
	return cluster.Ref{Kind: kinds.ResourceQuota, Namespace: each.Namespace, Name: each.Name}
}
