package node_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/ruletest"
)

func node(labels, spec, capacity, allocatable string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Node, metadata: {name: gpu-1, labels: {%s}}, spec: {%s},
status: {capacity: {%s}, allocatable: {cpu: "16", memory: 64Gi, pods: "110", %s}}}`, labels, spec, capacity, allocatable)
}

func offering(labels, resources string) string { return node(labels, "", resources, resources) }

func holder(requests string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: a, namespace: ml},
spec: {nodeName: gpu-1, containers: [{name: c, image: i, resources: {requests: {%s}}}]}, status: {phase: Running}}`, requests)
}

const eight = `nvidia.com/gpu: "8"`

func slice(devices string) string {
	return `{apiVersion: resource.k8s.io/v1, kind: ResourceSlice, metadata: {name: s},
spec: {driver: gpu.nvidia.com, nodeName: gpu-1, pool: {name: gpu-1, generation: 1, resourceSliceCount: 1}, devices: [` + devices + `]}}`
}

func claimOf(device string) string {
	return `{apiVersion: resource.k8s.io/v1, kind: ResourceClaim, metadata: {name: c, namespace: ml},
status: {allocation: {devices: {results: [{request: r, driver: gpu.nvidia.com, pool: gpu-1, device: ` + device + `}]}}}}`
}

func TestStock(t *testing.T) {
	const counters = "consumesCounters: [{counterSet: g0}]"
	// Each stock is: unit, total, used, free, stranded, out of service.
	for name, tc := range map[string]struct {
		cluster []string
		want    string
	}{
		"plain":            {[]string{offering("", eight), holder(`nvidia.com/gpu: "3"`)}, "GPU 8 3 5 0 0"},
		"unhealthy":        {[]string{node("", "", eight, `nvidia.com/gpu: "7"`)}, "GPU 8 0 7 0 1"},
		"fails under pod":  {[]string{node("", "", eight, `nvidia.com/gpu: "7"`), holder(eight)}, "GPU 8 7 0 0 1"},
		"short of CPU":     {[]string{offering("", eight), holder(`cpu: "14"`)}, "GPU 8 0 2 6 0"},
		"short of memory":  {[]string{offering("", eight), holder("memory: 64Gi")}, "GPU 8 0 0 8 0"},
		"cordoned":         {[]string{node("", "unschedulable: true", eight, eight), holder(`nvidia.com/gpu: "3"`)}, "GPU 8 3 0 0 5"},
		"unreachable":      {[]string{node("", "taints: [{key: node.kubernetes.io/unreachable, effect: NoExecute}]", eight, eight), holder(eight)}, "GPU 8 0 0 0 8"},
		"another vendor":   {[]string{offering("", `amd.com/gpu: "4", rdma/hca: "1000"`)}, "GPU 4 0 4 0 0"},
		"MIG beside whole": {[]string{offering("", `nvidia.com/gpu: "1", nvidia.com/mig-1g.10gb: "7"`)}, "GPU 1 0 1 0 0, MIG 7 0 7 0 0"},
		"MIG by one name":  {[]string{offering("nvidia.com/gpu.product: A100-MIG-1g.5gb", eight)}, "MIG 8 0 8 0 0"},
		"time slices":      {[]string{offering(`nvidia.com/gpu.replicas: "4"`, eight)}, "share 8 0 8 0 0"},
		"renamed shares":   {[]string{offering(`nvidia.com/gpu.replicas: "4"`, `nvidia.com/gpu.shared: "8"`)}, "share 8 0 8 0 0"},
		"just renamed":     {[]string{node("", "", eight, `nvidia.com/gpu.shared: "8"`)}, "share 8 0 8 0 0"},
		"being removed":    {[]string{node("", "taints: [{key: karpenter.sh/disrupted, effect: NoSchedule}]", eight, eight)}, "GPU 8 0 0 0 8"},
		"TPUs":             {[]string{offering("", `google.com/tpu: "4"`)}, "google.com/tpu 4 0 4 0 0"},
		"no plugin":        {[]string{offering(`nvidia.com/gpu.present: "true", nvidia.com/gpu.count: "4"`, "")}, "GPU 4 0 0 0 4"},
		"DRA":              {[]string{offering("", ""), slice("{name: a}, {name: b}, {name: c, taints: [{key: k, effect: NoSchedule}]}"), claimOf("a")}, "GPU 3 1 1 0 1"},
		"DRA and a plugin": {[]string{offering("", eight), slice("{name: a}")}, "GPU 8 0 8 0 0, DRA device 1 0 1 0 0"},
		"a GPU that is cut up": {
			[]string{offering("", ""), slice(fmt.Sprintf("{name: a, %s}, {name: b, %[1]s, %s}, {name: c, %[1]s, %s}", counters, "attributes: {type: {string: mig}}")), claimOf("b")}, "MIG 1 1 0 0 0",
		},
	} {
		t.Run(name, func(t *testing.T) {
			var got []string
			for _, s := range (ruletest.Case{Cluster: ruletest.Join(tc.cluster...)}).Stored(t).Node.GPUs {
				got = append(got, fmt.Sprint(s.Unit, " ", s.Total, s.Used, s.Free, s.Stranded, s.OutOfService))
			}
			if strings.Join(got, ", ") != tc.want {
				t.Errorf("got %q, want %q", got, tc.want)
			}
		})
	}
}

func TestDevicePlugin(t *testing.T) {
	plugin := func(spec string) string {
		return `{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: plugin, namespace: sys},
spec: {template: {spec: {containers: [{name: c, image: "nvidia/k8s-device-plugin:v1"}], ` + spec + `}}}}`
	}
	const crashing = `{apiVersion: v1, kind: Pod, metadata: {name: plugin-a, namespace: sys, ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: plugin, uid: u}]},
spec: {nodeName: gpu-1, containers: [{name: c, image: i}]}, status: {phase: Running, containerStatuses: [{name: c, state: {waiting: {reason: CrashLoopBackOff}}}]}}`
	daemon := func(name string) string {
		return strings.NewReplacer("name: plugin", "name: "+name, "k8s-device-plugin", "other").Replace(ruletest.Join(plugin(""), crashing))
	}
	driver, validator, dra := daemon("nvidia-driver-daemonset"), daemon("nvidia-operator-validator"), daemon("gpu-kubelet-plugin")
	const present = `nvidia.com/gpu.present: "true", `
	bare := offering("node.kubernetes.io/instance-type: p5.48xlarge", "")
	for name, tc := range map[string]struct {
		cluster []string
		want    string
	}{
		"absent":           {[]string{bare}, "no device plugin is in the cluster"},
		"selects others":   {[]string{bare, plugin("nodeSelector: {gpu: x}")}, "no device plugin selects it"},
		"kept off":         {[]string{node("gpu: x", "taints: [{key: team, effect: NoSchedule}]", "", ""), plugin("nodeSelector: {gpu: x}")}, "its taint team keeps the device plugin off it"},
		"crashing":         {[]string{bare, plugin(""), crashing}, "because Pod sys/plugin-a does not run: container c is in CrashLoopBackOff"},
		"its driver first": {[]string{bare, plugin(""), crashing, driver}, "because Pod sys/nvidia-driver-daemonset-a does not run"},
		"stopped":          {[]string{node("", "", eight, ""), plugin(""), crashing}, "offers none of its 8 GPUs, because Pod sys/plugin-a"},
		"silent":           {[]string{bare, plugin("")}, "although a device plugin selects it"},
		"a DRA driver":     {[]string{bare, dra}, "because Pod sys/gpu-kubelet-plugin-a does not run"},
		"its validator":    {[]string{bare, plugin(""), validator}, "because Pod sys/nvidia-operator-validator-a does not run"},
		"paused":           {[]string{offering(present+"nvidia.com/gpu.deploy.device-plugin: paused-for-mig-change", "")}, "paused for a change of its MIG layout"},
		"a failed layout":  {[]string{offering("nvidia.com/mig.config: all-1g.5gb, nvidia.com/mig.config.state: failed", eight)}, "MIG layout all-1g.5gb"},
		"a stuck upgrade":  {[]string{node("nvidia.com/gpu-driver-upgrade-state: upgrade-failed", "unschedulable: true", eight, eight), driver}, "upgrade of its GPU driver, and Pod sys/nvidia-driver"},
		"a plain node":     {[]string{offering("kubernetes.io/os: linux", ""), plugin("nodeSelector: {kubernetes.io/os: linux}")}, "has no GPU."},
		"DRA is an answer": {[]string{bare, slice("{name: a}")}, "has 1 of 1 GPU free"},
	} {
		t.Run(name, func(t *testing.T) {
			if got := (ruletest.Case{Cluster: ruletest.Join(tc.cluster...)}).Stored(t).Summary; !strings.Contains(got, tc.want) {
				t.Errorf("%q lacks %q", got, tc.want)
			}
		})
	}
}
