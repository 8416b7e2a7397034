package scheduler

import (
	"cmp"
	"encoding/binary"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/terms"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/apiserver"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
)

// Fleet is the nodes in view, and a compact record of the pods on them.
type Fleet struct {
	// Nodes are in the order of their names.
	Nodes []*Node
	// AllNodes says that there are no others.
	AllNodes bool

	view    *cluster.View
	byName  map[string]*Node
	tenants *tenants
	volumes *volumeList
}

// Node is a node with the pods on it. Those are there once the Fleet has evaluated a pod.
type Node struct {
	*corev1.Node
	Allocatable Amounts
	Residents   []*Resident
	held        Amounts
}

// Resident is a pod on a node.
type Resident struct {
	Namespace, Name string
	// Owner is its controller, or nil.
	Owner       *cluster.Ref
	Node        *Node
	Requests    Amounts
	Priority    int32
	Terminating bool
	ports       []corev1.ContainerPort
}

// FleetOf returns the one Fleet of a view, which all rules share. It reads the pods when they are first needed.
func FleetOf(view *cluster.View) *Fleet {
	type key struct{}
	return cluster.Memo(view, key{}, func() *Fleet { return readFleet(view) })
}

func readFleet(view *cluster.View) *Fleet {
	nodes, complete := view.Nodes()
	fleet := &Fleet{AllNodes: complete, view: view, byName: make(map[string]*Node, len(nodes)), volumes: &volumeList{}}
	for _, node := range nodes {
		fleet.byName[node.Name] = newNode(node)
		fleet.Nodes = append(fleet.Nodes, fleet.byName[node.Name])
	}
	return fleet
}

func newNode(node *corev1.Node) *Node {
	allocatable := node.Status.Allocatable
	if allocatable == nil {
		allocatable = node.Status.Capacity
	}
	return &Node{Node: node, Allocatable: AmountsOf(allocatable)}
}

// Node returns the node of a name, or nil.
func (f *Fleet) Node(name string) *Node { return f.byName[name] }

// AllPods reports whether every pod on the nodes is known. If not, less may be free than it seems.
func (f *Fleet) AllPods() bool { return f.loaded().complete }

func (f *Fleet) loaded() *tenants {
	if f.tenants != nil {
		return f.tenants
	}
	f.tenants = newTenants()
	if len(f.Nodes) == 0 {
		f.tenants.complete = f.AllNodes
		return f.tenants
	}
	f.tenants.complete = f.view.EachPod(func(pod *corev1.Pod) {
		node := f.byName[pod.Spec.NodeName]
		if node == nil || pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
			return
		}
		if f.view.IsInput(cluster.Ref{Kind: kinds.Pod, Namespace: pod.Namespace, Name: pod.Name}) {
			pod = apiserver.Finish(pod, f.view).Pod
		}
		f.tenants.add(pod, node)
	})
	return f.tenants
}

// tenants indexes the pods on nodes by what the filters ask of them. What repeats is kept once.
type tenants struct {
	complete bool
	// cohorts are by namespace.
	cohorts   map[string][]*cohort
	repellers []*repeller
	// claimUsers are by the claim's namespace and name.
	claimUsers map[[2]string][]*Resident

	cohortByKey   map[string]*cohort
	repellerByKey map[string]*repeller
	requests      map[string]Amounts
	owners        map[cluster.Ref]*cluster.Ref
	key           []byte
	scratch       corev1.ResourceList
}

// cohort is the pods of one namespace that have the same labels.
type cohort struct {
	namespace string
	labels    labelList
	members   []*Resident
}

// repeller is the pods that have one required anti-affinity term.
type repeller struct {
	podTerm
	members []*Resident
}

func newTenants() *tenants {
	return &tenants{
		cohorts: map[string][]*cohort{}, claimUsers: map[[2]string][]*Resident{}, cohortByKey: map[string]*cohort{},
		repellerByKey: map[string]*repeller{}, requests: map[string]Amounts{}, owners: map[cluster.Ref]*cluster.Ref{}, scratch: corev1.ResourceList{},
	}
}

func (t *tenants) add(pod *corev1.Pod, node *Node) {
	peers := t.cohortOf(pod)
	resident := &Resident{
		Namespace: peers.namespace, Name: pod.Name, Node: node, Requests: t.requestsOf(pod),
		Terminating: pod.DeletionTimestamp != nil, ports: hostPorts(pod),
	}
	if pod.Spec.Priority != nil {
		resident.Priority = *pod.Spec.Priority
	}
	if owner, owned := cluster.OwnerOf(pod); owned {
		if t.owners[owner] == nil {
			t.owners[owner] = new(owner)
		}
		resident.Owner = t.owners[owner]
	}
	peers.members, node.Residents = append(peers.members, resident), append(node.Residents, resident)
	for _, amount := range resident.Requests {
		node.held = node.held.plus(amount)
	}
	for _, term := range terms.PodAntiAffinity(pod) {
		key := pod.Namespace + term.String()
		if t.repellerByKey[key] == nil {
			t.repellerByKey[key] = &repeller{podTerm: newPodTerm(term, pod.Namespace)}
			t.repellers = append(t.repellers, t.repellerByKey[key])
		}
		t.repellerByKey[key].members = append(t.repellerByKey[key].members, resident)
	}
	for i := range pod.Spec.Volumes {
		if source := pod.Spec.Volumes[i].PersistentVolumeClaim; source != nil {
			claim := [2]string{resident.Namespace, source.ClaimName}
			t.claimUsers[claim] = append(t.claimUsers[claim], resident)
		}
	}
}

func (t *tenants) requestsOf(pod *corev1.Pod) Amounts {
	options := resourcehelper.PodResourcesOptions{UseStatusResources: len(pod.Status.ContainerStatuses) > 0, Reuse: t.scratch}
	amounts := append(AmountsOf(resourcehelper.PodRequests(pod, options)), Amount{corev1.ResourcePods, 1})
	t.key = t.key[:0]
	for _, amount := range amounts {
		t.key = binary.BigEndian.AppendUint64(append(append(t.key, amount.Resource...), 0), uint64(amount.Value))
	}
	if known, ok := t.requests[string(t.key)]; ok {
		return known
	}
	t.requests[string(t.key)] = amounts
	return amounts
}

func (t *tenants) cohortOf(pod *corev1.Pod) *cohort {
	pairs := make([][2]string, 0, 16)
	for key, value := range pod.Labels {
		pairs = append(pairs, [2]string{key, value})
	}
	slices.SortFunc(pairs, func(a, b [2]string) int { return cmp.Compare(a[0], b[0]) })
	t.key = append(append(t.key[:0], pod.Namespace...), '\n')
	for _, pair := range pairs {
		t.key = append(append(append(append(t.key, pair[0]...), '='), pair[1]...), '\n')
	}
	found := t.cohortByKey[string(t.key)]
	if found == nil {
		key := string(t.key)
		found = &cohort{namespace: key[:len(pod.Namespace)], labels: labelList(key[len(pod.Namespace):])}
		t.cohortByKey[key], t.cohorts[found.namespace] = found, append(t.cohorts[found.namespace], found)
	}
	return found
}

// labelList is labels as lines of key=value between newlines, in a fraction of the memory of a map.
type labelList string

var _ labels.Labels = labelList("")

func (l labelList) Lookup(key string) (string, bool) {
	_, rest, found := strings.Cut(string(l), "\n"+key+"=")
	value, _, _ := strings.Cut(rest, "\n")
	return value, found
}

func (l labelList) Has(key string) bool {
	_, found := l.Lookup(key)
	return found
}

func (l labelList) Get(key string) string {
	value, _ := l.Lookup(key)
	return value
}
