package karpenter_test

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/karpenter"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/scheduler"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/source"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
)

func hold(t *testing.T, pool, podSpec string) karpenter.Verdict {
	t.Helper()
	snapshot, err := source.ReadSnapshot("cluster.yaml", strings.NewReader("{apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: gpu}, "+pool+"}"))
	if err != nil {
		t.Fatal(err)
	}
	pod := &corev1.Pod{}
	if err := yaml.Unmarshal([]byte("spec: {containers: [{resources: {requests: {cpu: 100m}}}], "+podSpec+"}"), pod); err != nil {
		t.Fatal(err)
	}
	view := cluster.NewView(snapshot, nil, false)
	check := scheduler.NewState(view, scheduler.Options{}).Check(&scheduler.Pod{Pod: pod})
	return karpenter.PoolOf(view.All(cluster.Query{Kind: karpenter.PoolKind})[0]).Hold(check)
}

func TestRefusals(t *testing.T) {
	requires := func(requirement string) string {
		return "spec: {template: {spec: {requirements: [" + requirement + "]}}}"
	}
	anyOf := func(expressions ...string) string {
		return "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [" +
			strings.Join(expressions, "]}, {matchExpressions: [") + "]}]}}}"
	}
	inZoneA := requires("{key: topology.kubernetes.io/zone, operator: In, values: [a]}")
	const count = "karpenter.k8s.aws/instance-gpu-count"
	for name, tc := range map[string]struct {
		pool, pod string
		want      karpenter.Refusal
	}{
		"a label of instance types": {"", "nodeSelector: {" + count + ": '8', node.kubernetes.io/instance-type: p5}", karpenter.Allows},
		"a label that comes later":  {"", "nodeSelector: {nvidia.com/gpu.product: H100}", karpenter.Unlabelled},
		"a label that it may take":  {requires("{key: team, operator: Exists}"), "nodeSelector: {team: a}", karpenter.Allows},
		"shunning what it lacks":    {"", anyOf("{key: team, operator: NotIn, values: [a]}"), karpenter.Allows},
		"another pool's name":       {"", "nodeSelector: {karpenter.sh/nodepool: cpu}", karpenter.Clashes},
		"a deprecated key":          {inZoneA, "nodeSelector: {failure-domain.beta.kubernetes.io/zone: b}", karpenter.Clashes},
		"a later term":              {inZoneA, anyOf("{key: team, operator: Exists}", "{key: topology.kubernetes.io/zone, operator: In, values: [a, b]}"), karpenter.Allows},
		"at an inclusive bound":     {requires("{key: " + count + ", operator: Gte, values: ['4']}"), "nodeSelector: {" + count + ": '4'}", karpenter.Allows},
		"below a bound":             {requires("{key: " + count + ", operator: Gt, values: ['4']}"), "nodeSelector: {" + count + ": '4'}", karpenter.Clashes},
		"a taint":                   {"spec: {template: {spec: {taints: [{key: t, effect: NoSchedule}]}}}", "", karpenter.Tainted},
		"a tolerated taint":         {"spec: {template: {spec: {taints: [{key: t, effect: NoSchedule}]}}}", "tolerations: [{key: t}]", karpenter.Allows},
		"a startup taint":           {"spec: {template: {spec: {startupTaints: [{key: t, effect: NoSchedule}]}}}", "", karpenter.Allows},
		"a limit that it lacks":     {"spec: {limits: {nvidia.com/gpu: 0}}", "", karpenter.Allows},
		"no more nodes":             {"spec: {limits: {nodes: 2}}, status: {resources: {nodes: '2'}}", "", karpenter.Full},
		"no more memory":            {"spec: {limits: {memory: 1Ti}}, status: {resources: {memory: 1024Gi}}", "", karpenter.Full},
	} {
		t.Run(name, func(t *testing.T) {
			if got := hold(t, tc.pool, tc.pod); got.Refusal != tc.want {
				t.Errorf("refusal %d, want %d", got.Refusal, tc.want)
			}
		})
	}
}

func TestRoom(t *testing.T) {
	if got := hold(t, "spec: {limits: {cpu: 1}}, status: {resources: {cpu: 700m}}", ""); got.Room != 3 || got.Resource != corev1.ResourceCPU {
		t.Errorf("room for %d by %s, want 3 by cpu", got.Room, got.Resource)
	}
}
