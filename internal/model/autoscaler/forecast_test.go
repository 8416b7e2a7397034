package autoscaler_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/autoscaler"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/scheduler"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/source"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
)

const (
	capacity  = autoscaler.CapacityPrefix
	described = capacity + "cpu: '32', " + capacity + "memory: 100Gi, " + capacity + "gpu-count: '8', " + capacity + "gpu-type: nvidia.com/gpu"
	control   = `{apiVersion: v1, kind: Node, metadata: {name: control}, status: {capacity: {cpu: "4", memory: 16Gi}, allocatable: {cpu: "2"}}}`
	daemonSet = `{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: agent, namespace: ops}, spec: {template: {spec: {%s containers: [{resources: {requests: {cpu: "31"}}}]}}}}`
	template  = `{apiVersion: infrastructure.cluster.x-k8s.io/v1beta1, kind: Template, metadata: {name: t, namespace: fleet}, status: {%s}}`
)

// group has room for 4 machines.
func group(name string, replicas int, annotations string) string {
	return fmt.Sprintf(`{apiVersion: cluster.x-k8s.io/v1beta2, kind: MachinePool, metadata: {name: %s, namespace: fleet, annotations: {%s: '4', %s}},
  spec: {replicas: %d, providerIDList: [%[1]s], template: {spec: {infrastructureRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: Template, name: t}}}}}`,
		name, autoscaler.MaxKey, annotations, replicas)
}

// member is a node of the group g.
func member(labels, spec string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Node, metadata: {name: g-1, labels: {%s}}, spec: {providerID: g, %s},
  status: {allocatable: {cpu: "32", nvidia.com/gpu: "8", pods: "110"}}}`, labels, spec)
}

func unready(count int) (nodes []string) {
	for i := range count {
		nodes = append(nodes, fmt.Sprintf(`{apiVersion: v1, kind: Node, metadata: {name: down-%d}, status: {conditions: [{type: Ready, status: "False"}]}}`, i))
	}
	return nodes
}

type situation struct {
	objects []string
	// container is the autoscaler's.
	container string
	// pods each ask for 4 GPUs and 2 CPUs, and have the rest of the spec.
	pods int64
	spec string
}

func (s situation) forecast(t testing.TB) *autoscaler.Forecast {
	t.Helper()
	snapshot, err := source.ReadSnapshot("cluster.yaml", strings.NewReader(strings.Join(append(s.objects, control), "\n---\n")))
	if err != nil {
		t.Fatal(err)
	}
	var container map[string]any
	pod := &corev1.Pod{}
	for text, into := range map[string]any{
		"{command: [--cloud-provider=clusterapi], " + s.container + "}":                                                              &container,
		"{metadata: {labels: {app: a}}, spec: {containers: [{resources: {requests: {cpu: 2, nvidia.com/gpu: 4}}}], " + s.spec + "}}": pod,
	} {
		if err := yaml.Unmarshal([]byte(text), into); err != nil {
			t.Fatal(err)
		}
	}
	settings, _ := autoscaler.SettingsOf(container)
	view := cluster.NewView(snapshot, nil, false)
	state := scheduler.NewState(view, scheduler.Options{})
	groups, _ := autoscaler.Groups(view)
	scaler, nodes := autoscaler.NewScaler(autoscaler.NewCluster(settings, state, view, view), groups), len(state.Nodes)
	need := autoscaler.Need{Waiting: []scheduler.Waiting{{Pod: &scheduler.Pod{Pod: pod}, Count: max(s.pods, 1)}}}
	forecast := scaler.Forecast(need)
	if again := scaler.Forecast(need); len(state.Nodes) != nodes || again.Added != forecast.Added {
		t.Error("a forecast leaves the state changed")
	}
	return forecast
}

func TestOneGroup(t *testing.T) {
	list := func(objects ...string) []string { return objects }
	atZero, running := group("g", 0, described), group("g", 1, "")
	const (
		shun   = "affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: %s, labelSelector: {matchLabels: {app: a}}}]}}"
		near   = "affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: a}}}]}}"
		spread = "topologySpreadConstraints: [{maxSkew: 1, topologyKey: %s, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: a}}}]"
		old    = "image: 'r/cluster-autoscaler:v1.33.0'"
		paused = ", " + autoscaler.PausedKey + ": 'false'"
	)
	type outcome struct {
		Obstacle autoscaler.Obstacle
		Nodes    int64
	}
	adds, misfit := func(nodes int64) outcome { return outcome{Nodes: nodes} }, outcome{Obstacle: autoscaler.Misfit}
	for name, tc := range map[string]struct {
		situation
		want outcome
	}{
		"two pods share a node":     {situation{objects: list(atZero), pods: 5}, adds(3)},
		"the maximum cuts the step": {situation{objects: list(atZero), pods: 1 << 30}, adds(4)},
		"pods that shun a host":     {situation{objects: list(atZero), pods: 3, spec: fmt.Sprintf(shun, "kubernetes.io/hostname")}, adds(3)},
		"pods that shun a zone":     {situation{objects: list(running, member("zone: a", "")), pods: 3, spec: fmt.Sprintf(shun, "zone")}, adds(1)},
		"pods that spread by host":  {situation{objects: list(running, member("kubernetes.io/hostname: g-1", "")), pods: 3, spec: fmt.Sprintf(spread, "kubernetes.io/hostname")}, adds(3)},
		"a spread with one zone":    {situation{objects: list(running, member("zone: a", "")), pods: 3, spec: fmt.Sprintf(spread, "zone")}, adds(2)},
		"pods that share a host":    {situation{objects: list(atZero), pods: 6, spec: near}, adds(1)},

		"cores go by capacity": {situation{objects: list(atZero), pods: 8, container: "args: ['--cores-total=0:99']"}, adds(2)},
		"memory is in GiB":     {situation{objects: list(atZero), container: "args: [--memory-total, '0:115']"}, outcome{Obstacle: autoscaler.OverLimit}},
		"GPUs go by the label": {situation{objects: list(running, member("cluster-api/accelerator: h", "")), pods: 8, container: "args: ['--gpu-total=h:0:16', '--gpu-total=l:0:0']"}, adds(1)},
		"below the minimum":    {situation{objects: list(group("g", 0, described+", "+autoscaler.MinKey+": '2'"))}, outcome{autoscaler.BelowMin, 1}},

		"three unready nodes":    {situation{objects: append(unready(3), atZero)}, adds(1)},
		"four unready nodes":     {situation{objects: append(unready(4), atZero)}, outcome{Obstacle: autoscaler.ClusterUnhealthy}},
		"a more patient flag":    {situation{objects: append(unready(4), atZero), container: "args: [--max-total-unready-percentage=90]"}, adds(1)},
		"paused":                 {situation{objects: list(group("g", 0, described+paused))}, outcome{Obstacle: autoscaler.Paused}},
		"paused, before 1.36":    {situation{objects: list(group("g", 0, described+paused)), container: old}, adds(1)},
		"under another API name": {situation{objects: list(atZero), container: "env: [{name: CAPI_GROUP, value: example.com}]"}, outcome{Obstacle: autoscaler.Undiscovered}},

		"a cordoned copy":        {situation{objects: list(running, member("", "unschedulable: true"))}, misfit},
		"unless a flag says":     {situation{objects: list(running, member("", "unschedulable: true")), container: "args: [--scale-from-unschedulable]"}, adds(1)},
		"a taint stays":          {situation{objects: list(running, member("", "taints: [{key: node.kubernetes.io/out-of-service, effect: NoSchedule}]"))}, misfit},
		"a status taint goes":    {situation{objects: list(running, member("", "taints: [{key: t, effect: NoSchedule}]")), container: "args: [--status-taint=t]"}, adds(1)},
		"a DaemonSet left out":   {situation{objects: list(running, member("", ""), fmt.Sprintf(daemonSet, ""))}, adds(1)},
		"a critical DaemonSet":   {situation{objects: list(running, member("", ""), fmt.Sprintf(daemonSet, "priorityClassName: system-node-critical,"))}, misfit},
		"a forced DaemonSet":     {situation{objects: list(running, member("", ""), fmt.Sprintf(daemonSet, "")), container: "args: [--force-ds]"}, misfit},
		"another architecture":   {situation{objects: list(atZero), spec: "nodeSelector: {kubernetes.io/arch: arm64}", container: "env: [{name: CAPI_SCALE_ZERO_DEFAULT_ARCH, value: arm64}]"}, adds(1)},
		"a deprecated label":     {situation{objects: list(group("g", 0, described+", "+capacity+"labels: topology.kubernetes.io/zone=a")), spec: "nodeSelector: {failure-domain.beta.kubernetes.io/zone: a}"}, adds(1)},
		"a reported capacity":    {situation{objects: list(group("g", 0, ""), fmt.Sprintf(template, "capacity: {cpu: '8', memory: 1Gi, nvidia.com/gpu: '4'}"))}, adds(1)},
		"a bare number voids it": {situation{objects: list(group("g", 0, ""), fmt.Sprintf(template, "capacity: {cpu: '8', memory: 1Gi, nvidia.com/gpu: 4}"))}, outcome{Obstacle: autoscaler.StuckAtZero}},
	} {
		t.Run(name, func(t *testing.T) {
			option := tc.forecast(t).Options[0]
			if diff := cmp.Diff(tc.want, outcome{option.Obstacle, option.Nodes}); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestGroupsTakeTurns(t *testing.T) {
	inZone := func(zone string) string { return group(zone, 0, described+", "+capacity+"labels: zone="+zone) }
	groups := []string{inZone("a"), inZone("b")}
	for name, tc := range map[string]struct {
		situation
		served, added int64
	}{
		"one is enough":         {situation{objects: groups, pods: 6}, 6, 3},
		"the rest goes on":      {situation{objects: groups, pods: 12}, 12, 6},
		"both fill up":          {situation{objects: groups, pods: 20}, 16, 8},
		"they share the limits": {situation{objects: groups, pods: 20, container: "args: [--max-nodes-total=6]"}, 10, 5},
	} {
		t.Run(name, func(t *testing.T) {
			if got := tc.forecast(t); got.Served[0] != tc.served || got.Added != tc.added {
				t.Errorf("%d pods on %d nodes, want %d on %d", got.Served[0], got.Added, tc.served, tc.added)
			}
		})
	}
}

func BenchmarkThousandsOfNewNodes(b *testing.B) {
	s := situation{
		objects: []string{strings.Replace(group("g", 0, described), "'4'", "'5000'", 1)}, pods: 3000,
		spec: "topologySpreadConstraints: [{maxSkew: 1, topologyKey: kubernetes.io/hostname, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: a}}}]",
	}
	for b.Loop() {
		s.forecast(b)
	}
}
