package scheduler_test

import (
	"fmt"
	"runtime"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/apiserver"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/scheduler"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
)

func amounts(cpu, gpus, pods int64) corev1.ResourceList {
	whole := func(n int64) resource.Quantity { return *resource.NewQuantity(n, resource.DecimalSI) }
	return corev1.ResourceList{corev1.ResourceCPU: whole(cpu), "nvidia.com/gpu": whole(gpus), corev1.ResourcePods: whole(pods)}
}

func newNode(name string, taints ...corev1.Taint) *corev1.Node {
	return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.NodeSpec{Taints: taints}, Status: corev1.NodeStatus{Allocatable: amounts(64, 8, 110)}}
}

func newPod(cpu, gpus int64) *corev1.Pod {
	return &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: amounts(cpu, gpus, 0)}}}}}
}

// generated is a cluster without the cost of decoding one.
type generated struct {
	cluster.Source
	nodes, pods int
}

func (generated) List(cluster.Query) ([]*unstructured.Unstructured, bool) { return nil, true }

func (g generated) Nodes() (nodes []*corev1.Node, complete bool) {
	for i := range g.nodes {
		nodes = append(nodes, newNode(fmt.Sprint("node-", i)))
	}
	return nodes, true
}

func (g generated) EachPod(visit func(*corev1.Pod)) bool {
	pod := newPod(1, 0)
	pod.Labels = map[string]string{}
	for i := range g.pods {
		pod.Name, pod.Namespace, pod.Spec.NodeName = fmt.Sprint("app-", i), fmt.Sprint("team-", i%20), fmt.Sprint("node-", i%g.nodes)
		pod.Labels["app"] = fmt.Sprint("app-", i%499)
		visit(pod)
	}
	return true
}

func newFleet(nodes, pods int) *scheduler.Fleet {
	return scheduler.FleetOf(cluster.NewView(generated{nodes: nodes, pods: pods}, nil, false))
}

func TestAnImaginedNodeFailsEveryConstraintThatItShould(t *testing.T) {
	fleet, pod := newFleet(1, 0), newPod(64, 16)
	pod.Spec.NodeSelector = map[string]string{"gpu": "h100"}
	failures, _ := fleet.Imagine(scheduler.Query{Pod: pod}, newNode("new", corev1.Taint{Key: "spot", Effect: corev1.TaintEffectNoSchedule}), newPod(1, 0))
	var got []string
	for _, failure := range failures {
		got = append(got, failure.Reason())
	}
	want := []string{"lacks gpu=h100", "has the taint spot:NoSchedule", "has less than 16 GPUs in all", "is busy, without 64 free CPU"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	if groups := fleet.Check(scheduler.Query{Pod: newPod(64, 8)}).Groups(); len(groups) != 1 || len(groups[0].Nodes) != 1 || groups[0].Failures != nil {
		t.Errorf("the imagined node has changed the fleet: %+v", groups)
	}
}

func TestSignatureTellsTemplatesApartButNotTheirPods(t *testing.T) {
	fleet, sibling := newFleet(1, 0), newPod(1, 8)
	sibling.Name, sibling.Labels = "train-1", map[string]string{"index": "1"}
	signature := func(pod *corev1.Pod) string { return fleet.Signature(scheduler.Query{Pod: pod}) }
	if signature(sibling) != signature(newPod(1, 8)) || signature(sibling) == signature(newPod(1, 4)) {
		t.Error("the signature should depend on the requests, and not on the name and labels")
	}
}

func TestPodLevelLimitsYieldRequests(t *testing.T) {
	list := func(cpu, pages string) corev1.ResourceList {
		return corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu), "hugepages-2Mi": resource.MustParse(pages)}
	}
	pod := &corev1.Pod{Spec: corev1.PodSpec{
		Resources:  &corev1.ResourceRequirements{Limits: list("4", "8Mi")},
		Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Limits: list("1", "2Mi")}}},
	}}
	got := scheduler.Requests(apiserver.Finish(pod, cluster.NewView(generated{}, nil, false)).Pod)
	if diff := cmp.Diff(scheduler.AmountsOf(list("1", "8Mi")), scheduler.AmountsOf(got)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func BenchmarkFleetOf5000NodesAnd150000Pods(b *testing.B) {
	var fleet *scheduler.Fleet
	for b.Loop() {
		fleet = newFleet(5000, 150000)
		fleet.AllPods()
	}
	var memory runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&memory)
	b.ReportMetric(float64(memory.HeapAlloc)/(1<<20), "MiB-kept")
	runtime.KeepAlive(fleet)
}

func BenchmarkOnePodOn5000Nodes(b *testing.B) {
	fleet := newFleet(5000, 150000)
	fleet.AllPods()
	for b.Loop() {
		fleet.Check(scheduler.Query{Pod: newPod(8, 8)}).Groups()
	}
}

func (generated) Origin() cluster.Origin { return cluster.Dump }
