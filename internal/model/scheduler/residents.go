package scheduler

import (
	"cmp"
	"encoding/binary"
	"math"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	resourcehelper "k8s.io/component-helpers/resource"
	scheduling "k8s.io/component-helpers/scheduling/corev1"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/terms"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
)

// Resident is a compact record of a pod on a node.
type Resident struct {
	Namespace, Name string
	// Owner is its controller, or nil.
	Owner    *cluster.Ref
	Node     *Node
	Requests Amounts
	Priority int32
	// New is set for a pod that Add has put there.
	Terminating, New bool
	// Restarts says that its containers start again whenever they end, and Stalled that some of them wait to start.
	Restarts, Stalled bool
	// Static says that the kubelet runs it from a file.
	Static bool

	present bool
	// started is in seconds. A pod that has not started counts as the youngest.
	started int64
	cohort  *cohort
	repels  []*repeller
	ports   []corev1.ContainerPort
	claims  []*[]*Resident
}

// Ref names the pod.
func (r *Resident) Ref() cluster.Ref {
	return cluster.Ref{Kind: kinds.Pod, Namespace: r.Namespace, Name: r.Name}
}

// Labels returns the pod's labels.
func (r *Resident) Labels() labels.Labels { return r.cohort.labels }

// residents indexes the pods on nodes by what the filters ask of them. What repeats is kept once.
// Its lists also hold the pods that were removed.
type residents struct {
	complete bool
	misses   []cluster.Miss
	// cohorts are by namespace.
	cohorts   map[string]*[]*cohort
	repellers []*repeller
	// claimUsers are by the claim's namespace and name.
	claimUsers     map[[2]string]*[]*Resident
	lowestPriority int32
	anyNominee     bool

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

// repeller is one required anti-affinity term, and where the pods are that have it.
type repeller struct {
	term     PodTerm
	occupied *occupancy
}

// AllPods reads the pods if need be, and reports whether all are known. If not, less may be free than it seems.
func (s *State) AllPods() bool {
	if s.residents == nil {
		s.residents = &residents{
			cohorts: map[string]*[]*cohort{}, claimUsers: map[[2]string]*[]*Resident{}, lowestPriority: math.MaxInt32,
			cohortByKey: map[string]*cohort{}, repellerByKey: map[string]*repeller{},
			requests: map[string]Amounts{}, owners: map[cluster.Ref]*cluster.Ref{}, scratch: corev1.ResourceList{},
		}
		s.residents.misses = s.view.Watch(s.readPods)
	}
	s.view.Depend(s.residents.misses...)
	return s.residents.complete
}

func (s *State) readPods() {
	if len(s.Nodes) == 0 {
		s.residents.complete = s.AllNodes
		return
	}
	// What is read is no change, whichever Mark is open.
	defer func(marks int) { s.marks = marks }(s.marks)
	s.marks = 0
	s.residents.complete = s.view.EachPod(s.readPod)
}

func (s *State) readPod(pod *corev1.Pod) {
	node := s.byName[cmp.Or(pod.Spec.NodeName, pod.Status.NominatedNodeName)]
	if node == nil || Over(pod) {
		return
	}
	if pod.Spec.NodeName == "" {
		node.Nominees = append(node.Nominees, &Pod{Pod: pod.DeepCopy(), Stored: true})
		s.residents.anyNominee = true
		return
	}
	if s.options.Finish != nil && s.view.IsInput(cluster.Ref{Kind: kinds.Pod, Namespace: pod.Namespace, Name: pod.Name}) {
		pod = s.options.Finish(pod)
	}
	resident := s.describe(pod)
	resident.Node = node
	s.enrol(resident)
	s.seat(resident, true)
	s.residents.lowestPriority = min(s.residents.lowestPriority, resident.Priority)
}

// Over reports whether a pod has finished, and so holds nothing.
func Over(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// Resident returns the record of a stored pod on a node, or nil.
func (s *State) Resident(node, namespace, name string) *Resident {
	s.AllPods()
	if s.byName[node] == nil {
		return nil
	}
	for _, resident := range s.byName[node].Residents {
		if resident.Name == name && resident.Namespace == namespace && !resident.New {
			return resident
		}
	}
	return nil
}

// describe returns a pod's record, without a node.
func (s *State) describe(pod *corev1.Pod) *Resident {
	peers := s.cohortOf(pod)
	resident := &Resident{
		Namespace: peers.namespace, Name: pod.Name, Owner: s.residents.ownerOf(pod), Requests: s.residents.requestsOf(pod),
		Priority: scheduling.PodPriority(pod), Terminating: pod.DeletionTimestamp != nil,
		started: math.MaxInt64, cohort: peers, ports: hostPorts(pod),
	}
	_, resident.Static = pod.Annotations[corev1.MirrorPodAnnotationKey]
	resident.Restarts = pod.Spec.RestartPolicy == corev1.RestartPolicyAlways
	resident.Stalled = pod.Status.Phase == corev1.PodPending ||
		slices.ContainsFunc(pod.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool { return c.State.Waiting != nil })
	if pod.Status.StartTime != nil {
		resident.started = pod.Status.StartTime.Unix()
	}
	for _, term := range terms.PodAntiAffinity(pod) {
		resident.repels = append(resident.repels, s.repellerOf(term, pod.Namespace))
	}
	for i := range pod.Spec.Volumes {
		if source := pod.Spec.Volumes[i].PersistentVolumeClaim; source != nil {
			resident.claims = append(resident.claims, s.residents.usersOf(peers.namespace, source.ClaimName))
		}
	}
	return resident
}

func (s *State) enrol(resident *Resident) {
	push(s, &resident.cohort.members, resident)
	for _, users := range resident.claims {
		push(s, users, resident)
	}
}

func (r *residents) usersOf(namespace, claim string) *[]*Resident {
	key := [2]string{namespace, claim}
	if r.claimUsers[key] == nil {
		r.claimUsers[key] = new([]*Resident)
	}
	return r.claimUsers[key]
}

// Users returns the pods on nodes that mount a volume claim.
func (s *State) Users(claim cluster.Ref) []*Resident {
	s.AllPods()
	return present(*s.residents.usersOf(claim.Namespace, claim.Name))
}

func present(all []*Resident) []*Resident {
	return slices.DeleteFunc(slices.Clone(all), func(r *Resident) bool { return !r.present })
}

func (r *residents) ownerOf(pod *corev1.Pod) *cluster.Ref {
	owner, owned := cluster.OwnerOf(pod)
	if owned && r.owners[owner] == nil {
		r.owners[owner] = new(owner)
	}
	return r.owners[owner]
}

func (r *residents) requestsOf(pod *corev1.Pod) Amounts {
	options := resourcehelper.PodResourcesOptions{UseStatusResources: len(pod.Status.ContainerStatuses) > 0, Reuse: r.scratch}
	amounts := append(AmountsOf(resourcehelper.PodRequests(pod, options)), Amount{corev1.ResourcePods, 1})
	r.key = r.key[:0]
	for _, amount := range amounts {
		r.key = append(append(r.key, amount.Resource...), 0)
		r.key = binary.BigEndian.AppendUint64(r.key, uint64(amount.Value))
	}
	if known, ok := r.requests[string(r.key)]; ok {
		return known
	}
	r.requests[string(r.key)] = amounts
	return amounts
}

func (s *State) repellerOf(term corev1.PodAffinityTerm, namespace string) *repeller {
	r, key := s.residents, namespace+term.String()
	if r.repellerByKey[key] == nil {
		r.repellerByKey[key] = &repeller{term: newPodTerm(term, namespace), occupied: newOccupancy(term.TopologyKey)}
		s.onRevert(func() { delete(r.repellerByKey, key) })
		push(s, &r.repellers, r.repellerByKey[key])
	}
	return r.repellerByKey[key]
}

func (s *State) cohortOf(pod *corev1.Pod) *cohort {
	r := s.residents
	pairs := make([][2]string, 0, 16)
	for key, value := range pod.Labels {
		pairs = append(pairs, [2]string{key, value})
	}
	slices.SortFunc(pairs, func(a, b [2]string) int { return cmp.Compare(a[0], b[0]) })
	r.key = append(append(r.key[:0], pod.Namespace...), '\n')
	for _, pair := range pairs {
		r.key = append(append(r.key, pair[0]...), '=')
		r.key = append(append(r.key, pair[1]...), '\n')
	}
	if found := r.cohortByKey[string(r.key)]; found != nil {
		return found
	}
	key := string(r.key)
	made := &cohort{namespace: key[:len(pod.Namespace)], labels: labelList(key[len(pod.Namespace):])}
	r.cohortByKey[key] = made
	s.onRevert(func() { delete(r.cohortByKey, key) })
	if r.cohorts[made.namespace] == nil {
		r.cohorts[made.namespace] = new([]*cohort)
	}
	push(s, r.cohorts[made.namespace], made)
	return made
}

// labelList is labels as lines of key=value between newlines, in a fraction of the memory of a map.
type labelList string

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
