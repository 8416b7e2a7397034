//go:build e2e

package e2e

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
)

type dice struct{ *rand.Rand }

func (d dice) pick(choices ...string) string { return choices[d.IntN(len(choices))] }

// sometimes gives text once in n throws.
func (d dice) sometimes(n int, text string) string {
	if d.IntN(n) == 0 {
		return text
	}
	return ""
}

func (d dice) node(i int) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Node, metadata: {name: node-%d, labels: {host: node-%d, zone: %s, %s %s}}, spec: {%s %s},
		status: {allocatable: {cpu: "%s", memory: 256Gi, pods: "%s", nvidia.com/gpu: "%s", nvidia.com/mig-1g.10gb: "%s"}}}`,
		i, i, d.pick("a", "b", "c"), d.pick("product: h100,", "product: a100,", ""), d.sometimes(2, `memory: "`+d.pick("40", "80")+`",`),
		d.sometimes(3, "taints: [{key: gpu, value: "+d.pick("x", "z")+", effect: "+d.pick("NoSchedule", "NoExecute", "PreferNoSchedule")+"}],"),
		d.sometimes(8, "unschedulable: true,"), d.pick("16", "64"), d.pick("4", "110"), d.pick("0", "4", "8", "8"), d.pick("0", "7"))
}

func (d dice) term() string {
	return "{matchExpressions: [" + d.pick(
		"{key: product, operator: In, values: [h100]}", "{key: product, operator: NotIn, values: [a100]}", "{key: product, operator: DoesNotExist}",
		`{key: memory, operator: Gt, values: ["40"]}`, "{key: zone, operator: In, values: [a, b]}, {key: product, operator: Exists}") + "]}"
}

func (d dice) pod(i int) string {
	app := func() string { return "labelSelector: {matchLabels: {app: " + d.pick("x", "z", "w") + "}}" }
	const required = "requiredDuringSchedulingIgnoredDuringExecution"
	return fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: pod-%d, namespace: default, labels: {app: %s}}, spec: {%s affinity: {%s},
		containers: [{name: main, image: main, %s resources: {limits: {cpu: "%s", %s}}}]}}`, i, d.pick("x", "z", "w"),
		d.sometimes(4, "nodeSelector: {zone: "+d.pick("a", "b", "c")+"},")+
			d.sometimes(2, "tolerations: [{key: gpu, "+d.pick("operator: Exists", "value: x", "value: z, effect: NoSchedule")+"}],")+
			d.sometimes(4, "topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: DoNotSchedule, "+app()+"}],")+
			d.sometimes(5, "initContainers: [{name: init, image: init, "+d.sometimes(2, "restartPolicy: Always,")+" resources: {requests: {cpu: 12}}}],"),
		d.sometimes(3, "nodeAffinity: {"+required+": {nodeSelectorTerms: ["+d.term()+d.sometimes(2, ", "+d.term())+"]}},")+
			d.sometimes(6, "podAffinity: {"+required+": [{topologyKey: zone, "+app()+"}]},")+
			d.sometimes(6, "podAntiAffinity: {"+required+": [{topologyKey: host, "+app()+"}]},"),
		d.sometimes(5, "ports: [{containerPort: 80, hostPort: 8080}],"), d.pick("1", "4", "20"),
		d.pick("", "nvidia.com/gpu: 1", "nvidia.com/gpu: 2", "nvidia.com/gpu: 8", "nvidia.com/mig-1g.10gb: 2"))
}

// TestRealScheduler leaves each bound pod in place, so later pods meet an ever fuller cluster.
func TestRealScheduler(t *testing.T) {
	c, d := startCluster(t), dice{rand.New(rand.NewPCG(1, 34))}
	var nodes []string
	for i := range 12 {
		nodes = append(nodes, d.node(i))
	}
	c.load(strings.Join(nodes, "\n---\n"))
	c.start("kube-scheduler", "--kubeconfig", c.kubeconfig, "--leader-elect=false", "--secure-port", "0")
	pods := kubernetes.NewForConfigOrDie(c.restConfig()).CoreV1().Pods("default")
	const total = 80
	bound := 0
	for i := range total {
		written, name := d.pod(i), fmt.Sprintf("pod-%d", i)
		feasible, placed := fieldpath.Get(decode(t, c.run(0, written, "gpupolicy explain -o json -f -").stdout), "results[0].placement.feasible").([]any)
		if !placed {
			t.Fatalf("no placement for %s", written)
		}
		c.load(written)
		var pod *corev1.Pod
		c.eventually("the scheduler has tried "+name, func() bool {
			pod = must[*corev1.Pod](t)(pods.Get(t.Context(), name, metav1.GetOptions{}))
			return len(pod.Status.Conditions) > 0
		})
		if node := pod.Spec.NodeName; (node != "") != (len(feasible) > 0) || (node != "" && !slices.Contains(feasible, any(node))) {
			t.Errorf("we said %v, and the scheduler chose %q (%s) for\n%s", feasible, node, pod.Status.Conditions[0].Message, written)
		}
		if pod.Spec.NodeName != "" {
			bound++
		} else {
			// Left in the queue, it could be bound behind the next prediction's back.
			check(t, pods.Delete(t.Context(), name, metav1.DeleteOptions{}))
		}
	}
	if t.Logf("%d of %d pods were bound", bound, total); bound < total/5 || bound > total*4/5 {
		t.Errorf("%d of %d pods were bound, which tests only one side", bound, total)
	}
}
