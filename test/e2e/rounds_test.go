//go:build e2e

package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/ptr"

	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// residentLabel marks the pods that are on their nodes before a round starts.
const residentLabel = "resident"

// round is one subject with a namespace and a pool of nodes to itself, both of its name. So many can be played at once.
type round struct {
	name    string
	nodes   []string
	setting []string
	subject string

	predicted *rules.Result
	// pods are the subject's, and evicted the residents that were told to go.
	pods    []corev1.Pod
	evicted []string
	// overbooked says that the scheduler gave one device to two claims, as it can when pods come in a burst.
	overbooked bool
}

func newRound(prefix string, i, nodes int) *round {
	r := &round{name: fmt.Sprintf("%s-%d", prefix, i)}
	for j := range nodes {
		r.nodes = append(r.nodes, fmt.Sprintf("%s-node-%d", r.name, j))
	}
	r.add("{apiVersion: v1, kind: Namespace, metadata: {name: %s}}", r.name)
	return r
}

func (r *round) add(format string, args ...any) {
	r.setting = append(r.setting, fmt.Sprintf(format, args...))
}

// addResident gives each pod a later start than those before it.
func (r *round) addResident(node, app, spec string) {
	started := time.Date(2025, 1, 1, 0, len(r.setting), 0, 0, time.UTC).Format(time.RFC3339)
	r.add(`{apiVersion: v1, kind: Pod, metadata: {name: resident-%d, namespace: %s, labels: {app: %s, %s: "true"}},
		spec: {nodeName: %s, %s}, status: {phase: Running, startTime: %q}}`, len(r.setting), r.name, app, residentLabel, node, spec, started)
}

func (r *round) bound() (count int64) {
	for _, pod := range r.pods {
		if pod.Spec.NodeName != "" {
			count++
		}
	}
	return count
}

func (r *round) String() string {
	text := r.name + ": " + r.predicted.Summary + "\n"
	for _, pod := range r.pods {
		text += fmt.Sprintf("pod %s: node %q, %v\n", pod.Name, pod.Spec.NodeName, pod.Status.Conditions)
	}
	return text + documents(append([]string{r.subject}, r.setting...))
}

// play predicts all rounds, applies their subjects, and reports each whose outcome differs from the prediction.
// An outcome must also last while the scheduler goes through its queue once more.
func (c *controlPlane) play(rounds []*round, difference func(*round) string) {
	var settings, subjects []string
	for _, r := range rounds {
		settings = append(settings, r.setting...)
		subjects = append(subjects, r.subject)
	}
	c.load(documents(settings))
	c.awaitQuotas()
	c.awaitScheduler()
	var report struct{ Results []*rules.Result }
	check(c.t, json.Unmarshal([]byte(c.run(0, documents(subjects), "gpupolicy explain -o json -f -").stdout), &report))
	for i, r := range rounds {
		r.predicted = report.Results[i]
	}
	c.load(documents(subjects))
	agreements := 0
	// If time runs out, the differences say why.
	_ = wait.PollUntilContextTimeout(c.t.Context(), time.Second, 2*time.Minute, false, func(context.Context) (bool, error) {
		c.awaitScheduler()
		c.observePods(rounds)
		c.observeClaims(rounds)
		agreements++
		if slices.ContainsFunc(rounds, func(r *round) bool { return difference(r) != "" || !allTried(r.pods) }) {
			agreements = 0
		}
		return agreements == 3, nil
	})
	for _, r := range rounds {
		if r.overbooked {
			c.t.Logf("%s proves nothing: the scheduler allocated a device twice", r.name)
		}
		if differs := difference(r); differs != "" {
			c.t.Errorf("%s in %s", differs, r)
		}
	}
}

func allTried(pods []corev1.Pod) bool {
	return !slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return len(pod.Status.Conditions) == 0 })
}

// observePods also stands in for the kubelets, since a StatefulSet waits until each pod is ready.
func (c *controlPlane) observePods(rounds []*round) {
	all := must[*corev1.PodList](c.t)(c.client().CoreV1().Pods("").List(c.t.Context(), metav1.ListOptions{}))
	for _, r := range rounds {
		r.pods, r.evicted = nil, nil
		for _, pod := range all.Items {
			switch {
			case pod.Namespace != r.name:
			case pod.Labels[residentLabel] == "":
				r.pods = append(r.pods, pod)
				c.markReady(pod.DeepCopy())
			case pod.DeletionTimestamp != nil:
				r.evicted = append(r.evicted, r.name+"/"+pod.Name)
			}
		}
	}
}

func (c *controlPlane) observeClaims(rounds []*round) {
	all := must[*resourcev1.ResourceClaimList](c.t)(c.client().ResourceV1().ResourceClaims("").List(c.t.Context(), metav1.ListOptions{}))
	taken, overbooked := sets.New[string](), sets.New[string]()
	for _, claim := range all.Items {
		for _, got := range ptr.Deref(claim.Status.Allocation, resourcev1.AllocationResult{}).Devices.Results {
			device := got.Pool + "/" + got.Device
			if taken.Has(device) {
				overbooked.Insert(claim.Namespace)
			}
			taken.Insert(device)
		}
	}
	for _, r := range rounds {
		r.overbooked = overbooked.Has(r.name)
	}
}

func (c *controlPlane) markReady(pod *corev1.Pod) {
	if pod.Spec.NodeName == "" || pod.Status.Phase == corev1.PodRunning {
		return
	}
	pod.Status.Phase = corev1.PodRunning
	pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Now()})
	_, err := c.client().CoreV1().Pods(pod.Namespace).UpdateStatus(c.t.Context(), pod, metav1.UpdateOptions{})
	if !apierrors.IsConflict(err) {
		check(c.t, err)
	}
}

func (c *controlPlane) client() *kubernetes.Clientset {
	return kubernetes.NewForConfigOrDie(c.restConfig())
}

func (c *controlPlane) awaitQuotas() {
	c.eventually("each quota has its status", func() bool {
		quotas := must[*corev1.ResourceQuotaList](c.t)(c.client().CoreV1().ResourceQuotas("").List(c.t.Context(), metav1.ListOptions{}))
		return !slices.ContainsFunc(quotas.Items, func(quota corev1.ResourceQuota) bool { return len(quota.Status.Used) == 0 })
	})
}

// awaitScheduler sends a pod that no node takes to the end of the scheduler's queue, and waits for its turn.
func (c *controlPlane) awaitScheduler() {
	pods := c.client().CoreV1().Pods(metav1.NamespaceSystem)
	last := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "last-"},
		Spec:       corev1.PodSpec{NodeSelector: map[string]string{"pool": "none"}, Containers: []corev1.Container{{Name: "main", Image: "main"}}},
	}
	name := must[*corev1.Pod](c.t)(pods.Create(c.t.Context(), last, metav1.CreateOptions{})).Name
	c.eventually("the scheduler is through its queue", func() bool {
		return len(must[*corev1.Pod](c.t)(pods.Get(c.t.Context(), name, metav1.GetOptions{})).Status.Conditions) > 0
	})
	check(c.t, pods.Delete(c.t.Context(), name, metav1.DeleteOptions{}))
}
