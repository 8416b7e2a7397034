package fixes

import (
	"fmt"
	"strings"
)

const enrolled = "grove.io/mnnvl-group: g"

// cliqueSet has one clique, whose pods get more in their spec.
func cliqueSet(annotations string, pods int, more string) string {
	return object("grove.io/v1alpha1", "PodCliqueSet", inML+", annotations: {"+annotations+"}",
		fmt.Sprintf("spec: {replicas: 1, template: {cliques: [{name: worker, spec: {roleName: worker, replicas: %d, podSpec: {%s, %s}}}]}}", pods, gpus(2), more))
}

func withScalingGroup(set, fields string) string {
	return strings.Replace(set, "cliques:", "podCliqueScalingGroups: [{name: model, "+fields+"}], cliques:", 1)
}

func groveWith(mnnvl bool) string {
	return join(
		object("v1", "ConfigMap", "name: cm, namespace: grove, labels: {app.kubernetes.io/name: grove-operator, app.kubernetes.io/component: operator-configmap}",
			fmt.Sprintf("data: {config.yaml: 'network: {autoMNNVLEnabled: %t}'}", mnnvl)),
		object("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "name: podcliqueset-validating-webhook", "webhooks: [{name: pcs.validating.webhooks.grove.io}]"))
}

func channelOn(name string) string {
	return object("resource.k8s.io/v1", "ResourceSlice", "name: "+name, fmt.Sprintf(
		"spec: {driver: compute-domain.nvidia.com, nodeName: %s, pool: {name: %[1]s, resourceSliceCount: 1}, devices: [{name: channel-0, attributes: {type: {string: channel}}}]}", name))
}

func nvlinkNode(name, partition string) string {
	return join(node(name, "nvidia.com/gpu.clique: "+partition), channelOn(name))
}

const (
	channelClass = "compute-domain-default-channel.nvidia.com"
	claimsOne    = "resourceClaims: [{name: mnnvl-claim, resourceClaimTemplateName: w}]"
	keptTogether = "affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: nvidia.com/gpu.clique, labelSelector: {}}]}}"
)

var (
	domainCRD = object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "name: computedomains.resource.nvidia.com",
		"spec: {group: resource.nvidia.com, versions: [{name: v1beta1, served: true}]}")
	driver = join(domainCRD, object("resource.k8s.io/v1", "DeviceClass", "name: "+channelClass, "spec: {}"))
	domain = join(
		object("resource.nvidia.com/v1beta1", "ComputeDomain", inML, "spec: {channel: {resourceClaimTemplate: {name: w}}}, status: {status: Ready, nodes: [{name: a, status: Ready}]}"),
		object("resource.k8s.io/v1", "ResourceClaimTemplate", inML, "spec: {spec: {devices: {requests: [{name: channel, exactly: {deviceClassName: "+channelClass+"}}]}}}"))
	heldChannel = object("resource.k8s.io/v1", "ResourceClaim", "name: other, namespace: ops",
		"status: {allocation: {devices: {results: [{driver: compute-domain.nvidia.com, pool: a, device: channel-0}]}}}")
	claimant = pod(gpus(2) + ", " + claimsOne)
)

var grove = map[string]fault{
	"grove/auto-enrol": {
		input: cliqueSet("", 2, ""), cluster: join(cliqueSet("", 2, ""), groveWith(true), domainCRD), assume: "grove=v0.1.0-alpha.6",
		says: "turn network.autoMNNVLEnabled off", follow: inCluster("Enabled: true", "Enabled: false"),
	},
	"grove/claim-without-domain": {
		input: withScalingGroup(cliqueSet(enrolled, 2, ""), "cliqueNames: [worker], annotations: {grove.io/auto-mnnvl: enabled}"), assume: "grove=pr-559",
		says: "Name the group on clique worker", follow: inInput("name: worker,", "name: worker, annotations: {"+enrolled+"},"),
	},
	"grove/computedomain-crd":    {input: cliqueSet("", 2, ""), cluster: groveWith(true), says: "install NVIDIA's DRA driver", follow: create(driver)},
	"grove/domain-name-too-long": {input: cliqueSet(enrolled+strings.Repeat("x", 59), 2, ""), says: "by 1 character", follow: inInput(": gx", ": g")},
	"grove/field-type":           {input: strings.Replace(cliqueSet("", 2, ""), "replicas: 1", `replicas: "1"`, 1)},
	"grove/immutable-annotation": {input: cliqueSet("grove.io/mnnvl-group: other", 2, ""), cluster: join(cliqueSet(enrolled, 2, ""), groveWith(true), driver)},
	"grove/invalid-annotation":   {input: cliqueSet("grove.io/mnnvl-group: My.Group", 2, "")},
	"grove/mnnvl-switch":         {input: cliqueSet(enrolled, 2, ""), cluster: groveWith(false)},
	"grove/scaling-group-annotations": {
		input: withScalingGroup(cliqueSet("", 2, ""), "cliqueNames: [worker], annotations: {"+enrolled+"}"), assume: "grove=v0.1.0-alpha.8",
	},
	"grove/structure": {input: withScalingGroup(cliqueSet("", 2, ""), "cliqueNames: [leader]"), says: "one of the set's cliques", follow: inInput("[leader]", "[worker]")},

	"nvlink/channel-taken": {input: claimant, cluster: join(nvlinkNode("a", "p"), driver, domain, heldChannel), says: "Wait for that to end", follow: inCluster(heldChannel, "")},
	"nvlink/domain-not-ready": {
		cluster: join(strings.Replace(claimant, "spec: {", "status: {phase: Pending}, spec: {nodeName: a, ", 1), nvlinkNode("a", "p"), driver, strings.ReplaceAll(domain, "Ready", "NotReady")),
		says:    "check the domain's daemon pod on a", follow: inCluster("NotReady", "Ready"),
	},
	"nvlink/missing-domain": {input: claimant, cluster: join(nvlinkNode("a", "p"), driver), says: "Create the ComputeDomain", follow: create(domain)},
	"nvlink/no-driver":      {input: claimant, cluster: join(node("a", ""), driver, domain), says: "its kubelet plugin runs", follow: create(channelOn("a"))},
	"nvlink/partitions": {
		input: cliqueSet(enrolled, 2, keptTogether), cluster: join(nvlinkNode("a", "p"), nvlinkNode("b", "q"), driver, groveWith(true)),
		says: "Use fewer pods", follow: inInput("replicas: 2", "replicas: 1"),
	},
	"nvlink/too-few-nodes": {input: cliqueSet(enrolled, 2, ""), cluster: join(nvlinkNode("a", "p"), driver, groveWith(true)), says: "add nodes", follow: create(nvlinkNode("b", "p"))},
	"nvlink/two-channels": {
		input: cliqueSet(enrolled, 1, "resourceClaims: [{name: own, resourceClaimTemplateName: w}]"), cluster: join(nvlinkNode("a", "p"), driver, domain, groveWith(true)),
		says: "Remove the claim own", follow: inInput("{name: own, resourceClaimTemplateName: w}", ""),
	},
}
