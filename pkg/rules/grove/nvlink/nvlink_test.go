package nvlink_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/ruletest"
)

const (
	class = `{apiVersion: resource.k8s.io/v1, kind: DeviceClass, metadata: {name: compute-domain-default-channel.nvidia.com},
  spec: {selectors: [{cel: {expression: "device.attributes['compute-domain.nvidia.com'].type == 'channel'"}}]}}`
	domain   = `{apiVersion: resource.nvidia.com/v1beta1, kind: ComputeDomain, metadata: {name: d, namespace: ml}, spec: {channel: {resourceClaimTemplate: {name: d}}}}`
	template = `{apiVersion: resource.k8s.io/v1beta1, kind: ResourceClaimTemplate, metadata: {name: d, namespace: ml},
  spec: {spec: {devices: {requests: [{name: channel, deviceClassName: compute-domain-default-channel.nvidia.com}]}}}}`
	held = `{apiVersion: resource.k8s.io/v1, kind: ResourceClaim, metadata: {name: other, namespace: ops},
  status: {allocation: {devices: {results: [{driver: compute-domain.nvidia.com, pool: a, device: channel-0}]}}}}`
	grove = `{apiVersion: v1, kind: ConfigMap, data: {config.yaml: "network: {autoMNNVLEnabled: true}"}, metadata: {name: cm, namespace: grove,
  labels: {app.kubernetes.io/name: grove-operator, app.kubernetes.io/component: operator-configmap}}}`

	podSpec   = `containers: [{name: main, image: llm, resources: {limits: {nvidia.com/gpu: 2}}}]`
	claims    = `resourceClaims: [{name: channel, resourceClaimTemplateName: d}]`
	pod       = `{apiVersion: v1, kind: Pod, metadata: {name: p, namespace: ml}, spec: {` + podSpec + `, ` + claims + `}}`
	template0 = " spec.template.cliques[0].spec.podSpec"
	field     = " spec.resourceClaims[0]"
)

func node(name, partition string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Node, metadata: {name: %s, labels: {nvidia.com/gpu.clique: "%s"}}, status: {allocatable: {nvidia.com/gpu: "8", pods: "110"}}}`, name, partition)
}

func withChannel(name, partition string) string {
	return ruletest.Join(node(name, partition), fmt.Sprintf(`{apiVersion: resource.k8s.io/v1beta1, kind: ResourceSlice, metadata: {name: %[1]s},
  spec: {driver: compute-domain.nvidia.com, nodeName: %[1]s, pool: {name: %[1]s}, devices: [{name: channel-0, basic: {attributes: {type: {string: channel}}}},
  {name: daemon-0, basic: {attributes: {type: {string: daemon}}}}]}}`, name))
}

func set(replicas, pods int, more string) string {
	return fmt.Sprintf(`{apiVersion: grove.io/v1alpha1, kind: PodCliqueSet, metadata: {name: llm, namespace: ml, annotations: {grove.io/mnnvl-group: g}},
  spec: {replicas: %d, template: {cliques: [{name: worker, spec: {roleName: worker, replicas: %d, podSpec: {%s, %s}}}]}}}`, replicas, pods, podSpec, more)
}

func TestNewPods(t *testing.T) {
	const affinity = `affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: nvidia.com/gpu.clique, labelSelector: {}}]}}`
	a, b, apart, c := withChannel("a", "1"), withChannel("b", "1"), withChannel("b", "2"), withChannel("c", "1")
	pinnedApart := strings.Replace(set(1, 1, `nodeSelector: {nvidia.com/gpu.clique: "2"}`), "cliques: [",
		`cliques: [{name: leader, spec: {roleName: leader, replicas: 1, podSpec: {`+podSpec+`, nodeSelector: {nvidia.com/gpu.clique: "1"}}}}, `, 1)
	for name, tc := range map[string]struct {
		input   string
		cluster []string
		want    string
	}{
		"all is there":                     {pod, []string{a, class, domain, template}, ""},
		"plain files":                      {set(1, 2, ""), nil, ""},
		"no template":                      {pod, []string{a, class, domain}, "block nvlink/missing-domain" + field},
		"neither template nor domain":      {strings.Replace(pod, "name: channel", "name: mnnvl-claim", 1), []string{a, class}, "block nvlink/missing-domain" + field},
		"the domain comes with it":         {ruletest.Join(pod, domain), []string{a, class}, ""},
		"no domain":                        {pod, []string{a, class, template}, "warn nvlink/missing-domain" + field},
		"no device class":                  {pod, []string{a, domain, template}, "block nvlink/no-driver" + field},
		"no slice":                         {pod, []string{node("a", "1"), class, domain, template}, "block nvlink/no-driver" + field},
		"no GPU node to run it on":         {pod, []string{strings.Replace(node("a", "1"), `nvidia.com/gpu: "8", `, "", 1), class, domain, template}, "block placement/no-node spec.containers[0].resources"},
		"the channel is held":              {pod, []string{a, class, domain, template, held}, "block nvlink/channel-taken" + field},
		"another channel is free":          {pod, []string{a, b, class, domain, template, held}, ""},
		"a set that fits":                  {set(1, 2, ""), []string{a, b, class, domain, grove}, ""},
		"replicas add up":                  {set(3, 1, ""), []string{a, b, class, domain, grove}, "warn nvlink/too-few-nodes" + template0},
		"a gang lacks a channel":           {set(1, 3, ""), []string{a, b, class, domain, grove}, "block nvlink/too-few-nodes" + template0},
		"two partitions":                   {set(1, 2, ""), []string{a, apart, c, class, domain, grove}, "warn nvlink/partitions" + field},
		"an affinity keeps them":           {set(1, 2, affinity), []string{a, apart, c, withChannel("d", "2"), class, domain, grove}, ""},
		"the first may pick the small one": {set(1, 2, affinity), []string{a, apart, c, class, domain, grove}, "unknown placement/partial" + template0},
		"no partition is that large":       {set(1, 2, affinity), []string{a, apart, class, domain, grove}, "block nvlink/partitions" + template0},
		"nor without an affinity":          {set(1, 2, ""), []string{a, apart, class, domain, grove}, "warn nvlink/partitions" + field},
		"a clique's topology":              {strings.Replace(set(1, 2, ""), "name: worker,", "name: worker, topologyConstraint: {packDomain: rack},", 1), []string{a, apart, c, class, domain, grove}, "unknown nvlink/partitions" + field},
		"cliques pinned apart":             {pinnedApart, []string{a, apart, c, class, domain, grove}, "warn nvlink/partitions" + field},
		"each replica by itself":           {set(2, 1, ""), []string{a, apart, class, domain, grove}, ""},
		"a channel beside Grove's":         {set(1, 1, claims), []string{a, class, domain, template, grove}, "block nvlink/two-channels" + field},
		"a claim for other devices":        {strings.Replace(pod, "Name: d", "Name: gpus", 1), []string{node("a", "1")}, "block placement/no-node" + field},
	} {
		t.Run(name, func(t *testing.T) {
			result := ruletest.Case{Input: tc.input, Cluster: ruletest.Join(tc.cluster...), Assume: "grove=main"}.Run(t)
			ruletest.Expect(t, result, strings.FieldsFunc(tc.want, func(r rune) bool { return r == '|' })...)
		})
	}
}

func TestUnreadSlicesAreUnknown(t *testing.T) {
	const coverage = `{"complete": [{"kind": "Node"}, {"kind": "Pod"}, {"kind": "LimitRange"}], "unread": [{"kind": "ResourceSlice.resource.k8s.io", "reason": "forbidden"}], "groups": ["resource.k8s.io"]}`
	snapshot := fmt.Sprintf("{apiVersion: v1, kind: List, metadata: {annotations: {gpupolicy/snapshot-format: '1', gpupolicy/coverage: '%s'}}, items: [%s]}",
		coverage, strings.Join([]string{node("a", "1"), class, domain, template}, ", "))
	ruletest.Expect(t, ruletest.Case{Input: pod, Cluster: snapshot}.Run(t), "unknown input/unread")
}

func TestPlacedPods(t *testing.T) {
	placed := func(name, node, phase string) string {
		return fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: %s, namespace: ml}, spec: {nodeName: %s, %s, %s}, status: {phase: %s}}`, name, node, podSpec, claims, phase)
	}
	explain := func(objects ...string) ruletest.Case {
		return ruletest.Case{Cluster: ruletest.Join(append(objects, withChannel("a", "1"), withChannel("b", "2"), class, domain, template)...)}
	}
	ruletest.Expect(t, explain(placed("p", "a", "Running")).Stored(t))
	ruletest.Expect(t, explain(placed("p", "a", "Pending")).Stored(t), "block nvlink/domain-not-ready"+field)
	ruletest.Expect(t, explain(placed("p", "a", "Running"), placed("q", "b", "Running")).Stored(t), "warn nvlink/partitions"+field)
}
