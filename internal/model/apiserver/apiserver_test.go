package apiserver_test

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	baseversion "k8s.io/component-base/version"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/apiserver"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/ruletest"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/source"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
)

const (
	asksForGPU = "containers: [{name: c, image: i, resources: {limits: {nvidia.com/gpu: 2}}}]"
	tolerates  = ", tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]"
)

func viewOf(t *testing.T, objects ...string) *cluster.View {
	t.Helper()
	snapshot, err := source.ReadSnapshot("cluster.yaml", strings.NewReader(ruletest.Join(objects...)))
	if err != nil {
		t.Fatal(err)
	}
	return cluster.NewView(snapshot, nil, false)
}

func gpuPod(t *testing.T) *corev1.Pod {
	t.Helper()
	pod, _ := cluster.As[corev1.Pod](ruletest.Objects(t, "{apiVersion: v1, kind: Pod, metadata: {name: new, namespace: ml}, spec: {"+asksForGPU+"}}")[0].Unstructured)
	return pod
}

func TestTheTolerationPluginIsInferred(t *testing.T) {
	const tainted = "{apiVersion: v1, kind: Node, metadata: {name: gpu}, spec: {taints: [{key: nvidia.com/gpu, value: present, effect: NoSchedule}]}}"
	job := func(spec string) string {
		return "{apiVersion: batch/v1, kind: Job, metadata: {name: j, namespace: ml}, spec: {template: {spec: {" + spec + "}}}}"
	}
	pod := func(name, spec string) string {
		const owner = "ownerReferences: [{apiVersion: batch/v1, kind: Job, name: j, uid: j, controller: true}]"
		return fmt.Sprintf("{apiVersion: v1, kind: Pod, metadata: {name: %s, namespace: ml, %s}, spec: {%s}}", name, owner, spec)
	}
	given := pod("a", asksForGPU+tolerates)
	for name, tc := range map[string]struct {
		cluster      []string
		stated       *bool
		added, maybe int
	}{
		"no pod":                       {cluster: []string{tainted}, maybe: 1},
		"the template lacks it":        {cluster: []string{tainted, job(asksForGPU), given}, added: 1},
		"the template has it":          {cluster: []string{tainted, job(asksForGPU + tolerates), given}, maybe: 1},
		"the template is not in view":  {cluster: []string{tainted, given}, maybe: 1},
		"another pod lacks it":         {cluster: []string{tainted, job(asksForGPU), given, pod("b", asksForGPU)}},
		"another's is not exactly it":  {cluster: []string{tainted, pod("b", asksForGPU+", tolerations: [{key: nvidia.com/gpu, operator: Exists}]")}},
		"no taint makes it matter":     {cluster: []string{job(asksForGPU), given}},
		"the user says that it is on":  {cluster: []string{tainted, pod("b", asksForGPU)}, stated: new(true), added: 1},
		"the user says that it is off": {cluster: []string{tainted}, stated: new(false)},
	} {
		t.Run(name, func(t *testing.T) {
			view := viewOf(t, tc.cluster...)
			apiserver.Configure(view, apiserver.Server{Release: apiserver.Default, ExtendedResourceToleration: tc.stated})
			finished := apiserver.Finish(gpuPod(t), view)
			if len(finished.Tolerated) != tc.added || len(finished.MaybeTolerated) != tc.maybe || len(apiserver.LackedTolerations(finished.Pod)) != 1-tc.added {
				t.Errorf("added %v, perhaps %v, and the pod has %v", finished.Tolerated, finished.MaybeTolerated, finished.Pod.Spec.Tolerations)
			}
		})
	}
}

func TestTheLedgerOfQuotas(t *testing.T) {
	view := viewOf(t, "{apiVersion: v1, kind: ResourceQuota, metadata: {name: q, namespace: ml}, "+
		"spec: {hard: {pods: 9, requests.nvidia.com/gpu: 10}}, status: {used: {requests.nvidia.com/gpu: 3}}}")
	pod := apiserver.Finish(gpuPod(t), view).Pod
	expect := func(quotas *apiserver.Quotas, want int64) {
		t.Helper()
		if room, limit := quotas.Room(pod); room != want || limit.Entry != "requests.nvidia.com/gpu" {
			t.Errorf("room for %d by %+v, want %d", room, limit, want)
		}
	}
	quotas := apiserver.NewQuotas(view, "ml")
	untouched := quotas.Clone()
	expect(quotas, 3)
	quotas.Charge(pod, 3)
	expect(quotas, 0)
	quotas.Charge(pod, -9)
	expect(quotas, 5)
	expect(untouched, 3)
	expect(apiserver.NewQuotas(view, "ml"), 3)
	if room, limit := apiserver.NewQuotas(view, "other").Room(pod); room != apiserver.Unlimited || limit != nil {
		t.Errorf("another namespace has room for %d", room)
	}
}

func TestGatesFollowTheRelease(t *testing.T) {
	for minor, want := range map[int]bool{33: false, 34: true, apiserver.Newest.Minor: true} {
		if got := (apiserver.Release{Minor: minor}).Enabled("PodLevelResources"); got != want {
			t.Errorf("in 1.%d the gate is %t", minor, got)
		}
	}
}

func TestNewestIsTheReleaseOfTheLibrary(t *testing.T) {
	if want := "v" + baseversion.DefaultKubeBinaryVersion; apiserver.Newest.String() != want {
		t.Errorf("Newest is %s, and go.mod has %s", apiserver.Newest, want)
	}
}
