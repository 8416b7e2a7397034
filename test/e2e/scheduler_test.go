//go:build e2e

package e2e

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
)

var seed = flag.Uint64("seed", 1, "the seed of the random clusters and workloads that meet the real scheduler")

// TestRealScheduler runs no kubelet and no controller that looks after nodes, so a bound pod stays where it is.
func TestRealScheduler(t *testing.T) {
	c := startCluster(t)
	common := []string{"--kubeconfig", c.kubeconfig, "--leader-elect=false", "--secure-port=0", "--kube-api-qps=500", "--kube-api-burst=500"}
	c.start("kube-scheduler", common...)
	c.start("kube-controller-manager", append(common, "--controllers=deployment-controller,replicaset-controller,job-controller,"+
		"statefulset-controller,daemonset-controller,resourcequota-controller,resourceclaim-controller,persistentvolume-binder-controller")...)
	for i, part := range []struct {
		name string
		run  func(*controlPlane, dice)
	}{{"pods", placesPods}, {"workloads", countsReplicas}, {"devices", countsDevices}, {"priorities", namesVictims}} {
		t.Run(part.name, func(t *testing.T) { part.run(c.in(t), dice{rand.New(rand.NewPCG(*seed, uint64(i)))}) })
	}
}

// placesPods leaves each bound pod in place, so later pods meet an ever fuller cluster.
func placesPods(c *controlPlane, d dice) {
	t := c.t
	var nodes []string
	for i := range 12 {
		nodes = append(nodes, d.node(fmt.Sprint("node-", i), "shared"))
	}
	c.load(documents(nodes))
	c.awaitScheduler()
	pods := c.client().CoreV1().Pods("default")
	const total = 60
	bound := 0
	for i := range total {
		name, app := fmt.Sprint("pod-", i), d.app()
		written := fmt.Sprintf("{apiVersion: v1, kind: Pod, metadata: {name: %s, namespace: default, labels: {app: %s}}, spec: {%s}}", name, app, d.podSpec(app, "shared"))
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
	wantBothSides(t, "pods were bound", bound, total)
}

// wantBothSides fails if the dice have made nearly all cases alike.
func wantBothSides(t *testing.T, what string, count, total int) {
	t.Helper()
	t.Logf("%d of %d %s", count, total, what)
	if count < total/8 || count > total*7/8 {
		t.Error("that tests only one side")
	}
}
