package scheduler_test

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/scheduler"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
)

const (
	gpu  corev1.ResourceName = "nvidia.com/gpu"
	host                     = corev1.LabelHostname
	zone                     = "zone"
)

// store is a cluster of typed objects, without the cost of decoding one.
type store struct {
	cluster.Source
	nodes   []*corev1.Node
	pods    []*corev1.Pod
	objects []*unstructured.Unstructured
}

func (*store) Origin() cluster.Origin          { return cluster.Dump }
func (s *store) Nodes() ([]*corev1.Node, bool) { return s.nodes, true }

func (*store) Texts(schema.GroupVersionKind) [][]byte { return nil }

func (s *store) EachPod(visit func(*corev1.Pod)) bool {
	for _, pod := range s.pods {
		visit(pod)
	}
	return true
}

func (s *store) List(query cluster.Query) ([]*unstructured.Unstructured, bool) {
	return slices.DeleteFunc(slices.Clone(s.objects), func(o *unstructured.Unstructured) bool { return cluster.RefOf(o).Kind != query.Kind }), true
}

func (s *store) Get(ref cluster.Ref, _ string) (*unstructured.Unstructured, cluster.Presence) {
	if i := slices.IndexFunc(s.objects, func(o *unstructured.Unstructured) bool { return cluster.RefOf(o) == ref }); i >= 0 {
		return s.objects[i], cluster.Found
	}
	return nil, cluster.Absent
}

func (s *store) add(kind schema.GroupKind, object any) *store {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	if err != nil {
		panic(err)
	}
	added := &unstructured.Unstructured{Object: content}
	added.SetGroupVersionKind(kind.WithVersion("v1"))
	s.objects = append(s.objects, added)
	return s
}

func (s *store) state() *scheduler.State {
	return scheduler.NewState(cluster.NewView(s, nil, false), scheduler.Options{})
}

func amounts(cpu, gpus, pods int64) corev1.ResourceList {
	whole := func(n int64) resource.Quantity { return *resource.NewQuantity(n, resource.DecimalSI) }
	return corev1.ResourceList{corev1.ResourceCPU: whole(cpu), gpu: whole(gpus), corev1.ResourcePods: whole(pods)}
}

func newNode(name, inZone string, gpus int64) *corev1.Node {
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{host: name, zone: inZone}},
		Status:     corev1.NodeStatus{Allocatable: amounts(64, gpus, 110)},
	}
}

// fleet has one node of 8 GPUs for each letter, which is its zone.
func fleet(zones string, pods ...*corev1.Pod) *store {
	s := &store{pods: pods}
	for i, letter := range zones {
		s.nodes = append(s.nodes, newNode(fmt.Sprintf("n%d", i), string(letter), 8))
	}
	return s
}

type trait func(*corev1.Pod)

func newPod(app string, gpus int64, traits ...trait) *corev1.Pod {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "ml", Name: app, Labels: map[string]string{"app": app}},
		Spec: corev1.PodSpec{
			Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: amounts(1, gpus, 0)}}},
			Affinity:   &corev1.Affinity{PodAffinity: &corev1.PodAffinity{}, PodAntiAffinity: &corev1.PodAntiAffinity{}},
		},
	}
	for _, each := range traits {
		each(pod)
	}
	return pod
}

func selecting(app string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}}
}

func on(node string) trait { return func(p *corev1.Pod) { p.Spec.NodeName = node } }

func priority(value int32) trait { return func(p *corev1.Pod) { p.Spec.Priority = &value } }

func started(second int64) trait {
	return func(p *corev1.Pod) { p.Status.StartTime = new(metav1.Unix(second, 0)) }
}

func near(app, key string) trait {
	return func(p *corev1.Pod) {
		terms := &p.Spec.Affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution
		*terms = append(*terms, corev1.PodAffinityTerm{TopologyKey: key, LabelSelector: selecting(app)})
	}
}

func awayFrom(app, key string) trait {
	return func(p *corev1.Pod) {
		terms := &p.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution
		*terms = append(*terms, corev1.PodAffinityTerm{TopologyKey: key, LabelSelector: selecting(app)})
	}
}

func spread(app, key string) trait {
	return func(p *corev1.Pod) {
		p.Spec.TopologySpreadConstraints = append(p.Spec.TopologySpreadConstraints, corev1.TopologySpreadConstraint{
			MaxSkew: 1, TopologyKey: key, WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: selecting(app),
		})
	}
}

func hostPort(p *corev1.Pod) { p.Spec.Containers[0].Ports = []corev1.ContainerPort{{HostPort: 80}} }

// claims is the trait of a pod with a claim from the template t.
func claims(p *corev1.Pod) {
	p.Spec.ResourceClaims = append(p.Spec.ResourceClaims, corev1.PodResourceClaim{Name: "t", ResourceClaimTemplateName: new("t")})
}

func copies(count int64, pod *corev1.Pod) scheduler.Group {
	return scheduler.Group{Pod: &scheduler.Pod{Pod: pod}, Count: count}
}

func gang(count int64, pod *corev1.Pod) scheduler.Group {
	group := copies(count, pod)
	group.Minimum = count
	return group
}

const driver = "gpu.example.com"

// withDevices gives each node so many devices, in halves that have another root, and adds their class.
func (s *store) withDevices(each int) *store {
	for _, node := range s.nodes {
		slice := &resourcev1.ResourceSlice{
			ObjectMeta: metav1.ObjectMeta{Name: node.Name},
			Spec:       resourcev1.ResourceSliceSpec{Driver: driver, NodeName: &node.Name, Pool: resourcev1.ResourcePool{Name: node.Name, ResourceSliceCount: 1}},
		}
		for i := range each {
			slice.Spec.Devices = append(slice.Spec.Devices, resourcev1.Device{Name: fmt.Sprint("gpu-", i), Attributes: map[resourcev1.QualifiedName]resourcev1.DeviceAttribute{
				"uuid": {StringValue: new(fmt.Sprint(node.Name, i))}, "root": {IntValue: new(int64(2 * i / each))},
			}})
		}
		s.add(kinds.DeviceSlice, slice)
	}
	return s.add(kinds.DeviceClass, &resourcev1.DeviceClass{
		ObjectMeta: metav1.ObjectMeta{Name: driver},
		Spec:       resourcev1.DeviceClassSpec{Selectors: cel("device.driver == '" + driver + "'")},
	})
}

func cel(expressions ...string) (selectors []resourcev1.DeviceSelector) {
	for _, expression := range expressions {
		selectors = append(selectors, resourcev1.DeviceSelector{CEL: &resourcev1.CELDeviceSelector{Expression: expression}})
	}
	return selectors
}

func request(count int64, expressions ...string) resourcev1.DeviceClaim {
	exact := &resourcev1.ExactDeviceRequest{DeviceClassName: driver, Count: count, Selectors: cel(expressions...)}
	return resourcev1.DeviceClaim{Requests: []resourcev1.DeviceRequest{{Name: "gpus", Exactly: exact}}}
}

func (s *store) withTemplate(name string, wanted resourcev1.DeviceClaim) *store {
	return s.add(kinds.DeviceClaimTemplate, &resourcev1.ResourceClaimTemplate{
		ObjectMeta: metav1.ObjectMeta{Namespace: "ml", Name: name},
		Spec:       resourcev1.ResourceClaimTemplateSpec{Spec: resourcev1.ResourceClaimSpec{Devices: wanted}},
	})
}
