//go:build unix

package main

import (
	"fmt"
	"io"
	"iter"
	"math/rand/v2"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
)

const (
	gpu        = "nvidia.com/gpu"
	gpuProduct = "nvidia.com/gpu.product"
	teams      = 20
	// freeNode is the only node on which pod ml/pending fits.
	freeNode = "gpu-free"

	backlogTemplates, backlogReplicas = 20, 50
)

func typed(apiVersion, kind string) metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: apiVersion, Kind: kind}
}

func team(i int) string { return "team-" + strconv.Itoa(i%teams) }
func zone(i int) string { return "zone-" + strconv.Itoa(i%3) }

func amounts(cpu, memory string, gpus int) corev1.ResourceList {
	list := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu), corev1.ResourceMemory: resource.MustParse(memory)}
	if gpus > 0 {
		list[gpu] = resource.MustParse(strconv.Itoa(gpus))
	}
	return list
}

func newNamespace(name string) *corev1.Namespace {
	return &corev1.Namespace{TypeMeta: typed("v1", "Namespace"), ObjectMeta: metav1.ObjectMeta{Name: name}}
}

func newNode(name, zone string, gpus int) *corev1.Node {
	size := amounts("128", "768Gi", gpus)
	size[corev1.ResourcePods] = resource.MustParse("250")
	node := &corev1.Node{
		TypeMeta:   typed("v1", "Node"),
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelHostname: name, corev1.LabelTopologyZone: zone}},
		Status:     corev1.NodeStatus{Capacity: size, Allocatable: size, Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}},
	}
	if gpus > 0 {
		node.Labels[gpuProduct], node.Spec.Taints = "NVIDIA-H200", []corev1.Taint{{Key: gpu, Effect: corev1.TaintEffectNoSchedule}}
	}
	return node
}

func newPod(namespace, name string, size corev1.ResourceList, random *rand.Rand) *corev1.Pod {
	container := corev1.Container{
		Name: "service", Image: fmt.Sprintf("images.example.org/service:b%d", random.IntN(5000)),
		Resources: corev1.ResourceRequirements{Requests: size, Limits: size},
	}
	for _, setting := range []string{"CACHE", "QUEUE", "SHARD", "BUCKET", "TENANT", "RELEASE", "REGION", "TRACE"} {
		container.Env = append(container.Env, corev1.EnvVar{Name: setting + "_ID", Value: strconv.FormatUint(random.Uint64(), 10)})
	}
	return &corev1.Pod{
		TypeMeta:   typed("v1", "Pod"),
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: map[string]string{"service": fmt.Sprintf("s%d", random.IntN(500))}},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{container}, Tolerations: []corev1.Toleration{{Key: gpu, Operator: corev1.TolerationOpExists}}},
		Status:     corev1.PodStatus{Phase: corev1.PodPending},
	}
}

// fleet is a cluster in which a fifth of the nodes have 8 GPUs, half of them taken. Pod ml/pending wants 8.
func fleet(nodes, pods int) iter.Seq[runtime.Object] {
	gpusOf := func(node int) int {
		if node < nodes && node%5 == 0 {
			return 8
		}
		return 0
	}
	return func(yield func(runtime.Object) bool) {
		random := rand.New(rand.NewPCG(2, 2))
		more := yield(newNamespace("ml")) && yield(newNode(freeNode, zone(0), 8)) && yield(newPod("ml", "pending", amounts("16", "200Gi", 8), random))
		for i := 0; more && i < teams; i++ {
			more = yield(newNamespace(team(i)))
		}
		for i := 0; more && i < nodes; i++ {
			more = yield(newNode(fmt.Sprintf("node-%d", i), zone(i), gpusOf(i)))
		}
		for i := 0; more && i < pods; i++ {
			pod := newPod(team(i), fmt.Sprintf("service-%d", i), amounts("750m", "2Gi", gpusOf(i)/2), random)
			pod.Spec.NodeName, pod.Status.Phase = fmt.Sprintf("node-%d", i%nodes), corev1.PodRunning
			more = yield(pod)
		}
	}
}

// backlog is Deployments in namespace ml whose pods fit on no node of a fleet, with their ReplicaSets and events.
// Most want more GPUs than are free in their zone, and some a type that no node has.
func backlog() (objects []runtime.Object) {
	for i := range backlogTemplates {
		name := fmt.Sprintf("waiting-%d", i)
		model := newPod("ml", "", amounts(strconv.Itoa(8+i), "100Gi", 5+i%4), rand.New(rand.NewPCG(3, uint64(i))))
		model.Labels, model.Spec.NodeSelector = map[string]string{"service": name}, map[string]string{corev1.LabelTopologyZone: zone(1 + i%2)}
		if i%5 == 4 {
			model.Spec.NodeSelector[gpuProduct] = "NVIDIA-B200"
		}
		replicas, selector := new(int32(backlogReplicas)), &metav1.LabelSelector{MatchLabels: model.Labels}
		template := corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: model.Labels}, Spec: model.Spec}
		objects = append(objects, &appsv1.Deployment{
			TypeMeta: typed("apps/v1", "Deployment"), ObjectMeta: metav1.ObjectMeta{Namespace: "ml", Name: name},
			Spec: appsv1.DeploymentSpec{Replicas: replicas, Selector: selector, Template: template},
		}, &appsv1.ReplicaSet{
			TypeMeta: typed("apps/v1", "ReplicaSet"), ObjectMeta: metav1.ObjectMeta{Namespace: "ml", Name: name, OwnerReferences: ownedBy("Deployment", name)},
			Spec: appsv1.ReplicaSetSpec{Replicas: replicas, Selector: selector, Template: template},
		})
		for replica := range backlogReplicas {
			pod := model.DeepCopy()
			pod.Name, pod.OwnerReferences = fmt.Sprintf("%s-%d", name, replica), ownedBy("ReplicaSet", name)
			objects = append(objects, pod, &corev1.Event{
				TypeMeta: typed("v1", "Event"), ObjectMeta: metav1.ObjectMeta{Namespace: "ml", Name: pod.Name + ".1"},
				InvolvedObject: corev1.ObjectReference{Kind: "Pod", Namespace: "ml", Name: pod.Name},
				Type:           corev1.EventTypeWarning, Reason: "FailedScheduling", Message: "No node is available.",
			})
		}
	}
	return objects
}

func ownedBy(kind, name string) []metav1.OwnerReference {
	return []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: kind, Name: name, UID: types.UID(kind + "-" + name), Controller: new(true)}}
}

func writeList(out io.Writer, objects iter.Seq[runtime.Object]) error {
	return writeItems(out, func(l *list) {
		for object := range objects {
			l.addObject(object)
		}
	})
}
