package placement_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/ruletest"
)

const (
	claims      = "resourceClaims: [{name: gpu, resourceClaimTemplateName: gpus}], containers: [{name: main}]"
	deviceClass = "{apiVersion: resource.k8s.io/v1, kind: DeviceClass, metadata: {name: gpu.nvidia.com}, spec: {extendedResourceName: nvidia.com/gpu}}"
	twoGPUs     = "devices: [{name: a, attributes: {type: {string: gpu}}}, {name: b, attributes: {type: {string: gpu}}}]"
	isMIG       = `, selectors: [{cel: {expression: "device.attributes['gpu.nvidia.com'].type == 'mig'"}}]`
)

var bare = node("dra-1", 0, "", "")

func slice(name string, ofPool int, spec string) string {
	return fmt.Sprintf(`{apiVersion: resource.k8s.io/v1, kind: ResourceSlice, metadata: {name: %s},
  spec: {driver: gpu.nvidia.com, nodeName: dra-1, pool: {name: dra-1, resourceSliceCount: %d}, %s}}`, name, ofPool, spec)
}

func claimTemplate(count int, more string) string {
	return fmt.Sprintf(`{apiVersion: resource.k8s.io/v1, kind: ResourceClaimTemplate, metadata: {name: gpus, namespace: ml},
  spec: {spec: {devices: {requests: [{name: gpu, exactly: {deviceClassName: gpu.nvidia.com, count: %d%s}}]}}}}`, count, more)
}

// holder is a pod on the node that has one device.
func holder(device, spec string) string {
	return join(pod("holder", "nodeName: dra-1, containers: [{name: main, resources: {requests: {cpu: 64}}}], "+spec)+running,
		`{apiVersion: resource.k8s.io/v1, kind: ResourceClaim, metadata: {name: held, namespace: ml},
  status: {reservedFor: [{name: holder}], allocation: {devices: {results: [{driver: gpu.nvidia.com, pool: dra-1, device: `+device+`}]}}}}`)
}

func taintRule(selector, effect string) string {
	return fmt.Sprintf("{apiVersion: resource.k8s.io/v1, kind: DeviceTaintRule, metadata: {name: drain}, spec: {%s taint: {key: repair, effect: %s}}}", selector, effect)
}

func claiming(cluster ...string) ruletest.Case {
	return apply(pod("p", claims), append(cluster, bare, deviceClass)...)
}

func TestDeviceClaims(t *testing.T) {
	const field = " spec.resourceClaims[0]"
	noNode, held, doubted := one("block placement/no-node"+field), one("block placement/busy"+field), one("unknown placement/devices"+field)
	two := slice("s", 1, twoGPUs)
	cut := func(name, sort string, memory int) string {
		return fmt.Sprintf("{name: %s, attributes: {type: {string: %s}}, consumesCounters: [{counterSet: gpu-0, counters: {memory: {value: %d}}}]}", name, sort, memory)
	}
	partitions := "devices: [" + cut("whole", "gpu", 8) + ", " + cut("a", "mig", 5) + ", " + cut("b", "mig", 5) + "]"
	mig := join(slice("s", 2, partitions), slice("counters", 2, "sharedCounters: [{name: gpu-0, counters: {memory: {value: 8}}}]"))
	tell(t, map[string]story{
		"enough devices":      {Case: claiming(two, claimTemplate(2, ""))},
		"too few":             {claiming(two, claimTemplate(3, "")), noNode, "request gpu|needs 3|largest has 2", "at most 2 in ResourceClaimTemplate gpus"},
		"none passes":         {claiming(two, claimTemplate(1, isMIG)), noNode, "passes the selector", "the devices have type gpu"},
		"no such class":       {apply(pod("p", claims), bare, two, claimTemplate(1, "")), noNode, "DeviceClass gpu.nvidia.com", "resources.gpus.enabled"},
		"held by a job":       {claiming(two, claimTemplate(2, ""), holder("a", "restartPolicy: Never")), held, "busy with ml/holder", "Wait"},
		"held for good":       {claiming(two, claimTemplate(2, ""), holder("a", "restartPolicy: Always")), held, "busy with ml/holder", "does not end by itself"},
		"it does not compile": {claiming(two, claimTemplate(1, ", selectors: [{cel: {expression: 'device =='}}]")), noNode, "ResourceClaimTemplate gpus does not compile", "Correct"},
		"it errs on some":     {claiming(slice("s", 1, "devices: [{name: a}, {name: b, attributes: {type: {string: mig}}}]"), claimTemplate(1, isMIG)), doubted, "some devices", "has()"},

		"a MIG device":         {Case: claiming(mig, claimTemplate(1, isMIG))},
		"MIG devices overlap":  {claiming(mig, claimTemplate(2, isMIG)), noNode, "overlap", "fewer devices"},
		"their GPU is in use":  {claiming(mig, claimTemplate(1, isMIG), holder("whole", "")), held, "busy with ml/holder", ""},
		"counters are missing": {claiming(slice("s", 1, partitions), claimTemplate(1, "")), noNode, "ResourceSlice s is invalid", "driver"},
		"a device twice":       {claiming(slice("s", 1, "devices: [{name: a}, {name: a}]"), claimTemplate(1, "")), noNode, "ResourceSlice s lists the device a twice", "driver"},

		"a driver's taint":     {claiming(slice("s", 1, "devices: [{name: a, taints: [{key: xid, effect: NoSchedule}]}]"), claimTemplate(1, "")), noNode, "device taint xid", "driver"},
		"a rule's taint":       {claiming(two, claimTemplate(2, ""), taintRule("deviceSelector: {device: a},", "NoExecute")), noNode, "DeviceTaintRule drain", "Deleting"},
		"a tolerated one":      {Case: claiming(two, claimTemplate(2, ", tolerations: [{key: repair, operator: Exists}]"), taintRule("deviceSelector: {},", "NoSchedule"))},
		"one without effect":   {Case: claiming(two, claimTemplate(2, ""), taintRule("deviceSelector: {},", "None"))},
		"one without selector": {Case: claiming(two, claimTemplate(2, ""), taintRule("", "NoSchedule"))},

		"a class serves the resource": {Case: apply(pod("p", asks(2)), bare, deviceClass, two)},
		"and has too few":             {apply(pod("p", asks(3)), bare, deviceClass, two), one("block placement/no-node" + resources), "nvidia.com/gpu needs 3", "at most 2 in Pod p"},
	})
}

func TestAMalformedSliceIsNamed(t *testing.T) {
	result := claiming(slice("broken", 1, "devices: [{name: a, attributes: 7}]"), claimTemplate(1, "")).Run(t)
	if summary := ruletest.Decision(t, result, "input/unread").Summary; !strings.Contains(summary, "ResourceSlice broken") {
		t.Error(summary)
	}
}

func TestASearchThatRunsOutOfTime(t *testing.T) {
	// No 16 of these devices differ, and the allocator tries every way.
	var devices []string
	for i := range 120 {
		devices = append(devices, fmt.Sprintf("{name: d%d, attributes: {root: {int: %d}}}", i, i%15))
	}
	distinct := strings.Replace(claimTemplate(16, ""), "requests:", "constraints: [{distinctAttribute: gpu.nvidia.com/root}], requests:", 1)
	story{
		claiming(slice("s", 1, "devices: ["+strings.Join(devices, ", ")+"]"), distinct),
		one("unknown placement/devices spec.resourceClaims[0]"), "ResourceClaimTemplate gpus on dra-1 ran out of time", "fewer",
	}.check(t)
}
