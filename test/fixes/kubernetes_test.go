package fixes

import (
	"fmt"
	"strings"
)

func object(apiVersion, kind, metadata, rest string) string {
	return fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {%s}, %s}", apiVersion, kind, metadata, rest)
}

const inML = "name: w, namespace: ml"

// gpus is the containers of a pod's spec.
func gpus(count int) string {
	return fmt.Sprintf("containers: [{name: c, resources: {limits: {nvidia.com/gpu: %d}}}]", count)
}

func pod(spec string) string { return object("v1", "Pod", inML, "spec: {"+spec+"}") }

func container(fields string) string { return pod("containers: [{name: c, " + fields + "}]") }

func workload(apiVersion, kind, spec, podSpec string) string {
	return object(apiVersion, kind, inML, "spec: {template: {spec: {"+podSpec+"}}, "+spec+"}")
}

func policy(kind, spec, binding string) string {
	const version = "admissionregistration.k8s.io/v1beta1"
	const onPods = `matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]}, `
	return join(object(version, kind, "name: p", "spec: {"+onPods+spec+"}"), object(version, kind+"Binding", "name: p", "spec: {policyName: p, "+binding+"}"))
}

var widgets = object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "name: widgets.example.com",
	`spec: {group: example.com, scope: Namespaced, names: {kind: Widget, plural: widgets}, versions: [{name: v1, served: true,
	 schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {size: {type: integer}}}}}}}]}`)

var kubernetes = map[string]fault{
	"admission/api-version": {input: workload("apps/v1beta2", "Deployment", "", gpus(1))},
	"admission/missing-reference": {input: join(
		container("env: [{name: A, valueFrom: {configMapKeyRef: {name: w, key: token}}}]"), object("v1", "ConfigMap", inML, "data: {TOKEN: x}"))},
	"admission/namespace": {input: pod(gpus(1)), cluster: object("v1", "Namespace", "name: mll", "")},
	"admission/pod-security": {
		input: container("securityContext: {privileged: true}"), cluster: object("v1", "Namespace", "name: ml, labels: {pod-security.kubernetes.io/enforce: baseline}", ""),
		says: "Remove privileged: true", follow: inInput("privileged: true", ""),
	},
	"admission/service-account": {input: pod(gpus(1) + ", serviceAccountName: trainer-sa"), cluster: object("v1", "ServiceAccount", "name: trainer, namespace: ml", "")},
	"input/not-installed":       {input: flavor(""), assume: "kueue=none", says: "Install Kueue", follow: install("kueue=main")},

	"placement/invalid-resources": {input: container("resources: {limits: {gpu: 1}}")},
	"placement/limit-range": {
		input: container("resources: {requests: {cpu: 2}}"), cluster: object("v1", "LimitRange", inML, "spec: {limits: [{type: Container, max: {cpu: 4}, default: {cpu: 1}}]}"),
	},
	"placement/priority-class": {input: pod(gpus(1) + ", priorityClassName: hihg"), cluster: object("scheduling.k8s.io/v1", "PriorityClass", "name: high", "value: 10")},
	"placement/resource-quota": {
		input: pod(gpus(4)), cluster: object("v1", "ResourceQuota", inML, "spec: {hard: {requests.nvidia.com/gpu: 2}}"),
		says: "raise the quota", follow: inCluster("gpu: 2", "gpu: 4"),
	},
	"placement/runtime-class": {input: pod(gpus(1) + ", runtimeClassName: nvida"), cluster: object("node.k8s.io/v1", "RuntimeClass", "name: nvidia", "handler: nvidia")},

	"policy/crd":         {input: object("example.com/v1", "Widget", inML, "spec: {siez: 1}"), cluster: widgets},
	"policy/crd-version": {input: object("example.com/v2", "Widget", inML, "spec: {}"), cluster: widgets, says: "v1", follow: inInput("/v2", "/v1")},
	"policy/mutating-admission-policy": {
		input:   pod(gpus(1)),
		cluster: policy("MutatingAdmissionPolicy", `mutations: [{patchType: JSONPatch, jsonPatch: {expression: '[JSONPatch{op: "add", path: "/spec/nodeSelector/a", value: "b"}]'}}]`, ""),
		says:    "Set what the expression reads", follow: inInput("containers", "nodeSelector: {pool: a}, containers"),
	},
	"policy/validating-admission-policy": {
		input: pod(gpus(1)), cluster: policy("ValidatingAdmissionPolicy", "validations: [{expression: has(object.spec.nodeSelector)}]", "validationActions: [Deny]"),
		says: "so that the expression holds", follow: inInput("containers", "nodeSelector: {pool: a}, containers"),
	},

	"workload/field-type": {input: workload("apps/v1", "Deployment", `replicas: "2"`, gpus(1))},
	"workload/immutable": {
		input: workload("apps/v1", "StatefulSet", "serviceName: b", gpus(1)), cluster: workload("apps/v1", "StatefulSet", "serviceName: a", gpus(1)),
		says: "undo the change", follow: inInput("serviceName: b", "serviceName: a"),
	},
	"workload/invalid": {
		input: workload("apps/v1", "Deployment", "selector: {matchLabels: {app: a}}", gpus(1)),
		says:  "labels", follow: inInput("template: {", "template: {metadata: {labels: {app: a}}, "),
	},
	"workload/invalid-pod": {input: pod("containers: [{name: My_App}]")},
	"workload/name":        {input: object("v1", "ConfigMap", "", ""), says: "Set metadata.name", follow: inInput("metadata: {}", "metadata: {name: w}")},
	"workload/name-length": {
		input: object("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", "name: x"+strings.Repeat("w", 52), "spec: {leaderWorkerTemplate: {size: 2, workerTemplate: {spec: {"+gpus(1)+"}}}}"),
		says:  "by 3 characters", follow: inInput("xww", ""),
	},
	"workload/pods": {
		input: object("kubeflow.org/v1", "PyTorchJob", inML, "spec: {pytorchReplicaSpecs: {}}"),
		says:  "Add the template", follow: inInput("Specs: {}", "Specs: {Worker: {template: {spec: {"+gpus(1)+"}}}}"),
	},
	"workload/unknown-field": {input: pod(gpus(1) + ", nodeSelectors: {pool: a}")},
}
