//go:build e2e

package e2e

import (
	"fmt"
	"math/rand/v2"
	"strings"
)

const required = "requiredDuringSchedulingIgnoredDuringExecution"

// dice write random parts of objects, as YAML in flow style. A field that may be left out ends in a comma.
type dice struct{ *rand.Rand }

func (d dice) pick(choices ...string) string { return choices[d.IntN(len(choices))] }

// sometimes gives text once in n throws.
func (d dice) sometimes(n int, text string) string {
	if d.IntN(n) == 0 {
		return text
	}
	return ""
}

func (d dice) app() string { return d.pick("x", "z", "w") }

func (d dice) node(name, pool string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Node, metadata: {name: %s, labels: {host: %[1]s, pool: %s, zone: %s, %s %s}}, spec: {%s %s},
		status: {allocatable: {cpu: "%s", memory: 256Gi, pods: "%s", nvidia.com/gpu: "%s", nvidia.com/mig-1g.10gb: "%s"}}}`,
		name, pool, d.pick("a", "b", "c"), d.pick("product: h100,", "product: a100,", ""), d.sometimes(2, `memory: "`+d.pick("40", "80")+`",`),
		d.sometimes(3, "taints: [{key: gpu, value: "+d.pick("x", "z")+", effect: "+d.pick("NoSchedule", "NoExecute", "PreferNoSchedule")+"}],"),
		d.sometimes(8, "unschedulable: true,"), d.pick("16", "64"), d.pick("4", "110"), d.pick("0", "4", "8", "8"), d.pick("0", "7"))
}

func (d dice) nodeTerm() string {
	return "{matchExpressions: [" + d.pick(
		"{key: product, operator: In, values: [h100]}", "{key: product, operator: NotIn, values: [a100]}", "{key: product, operator: DoesNotExist}",
		`{key: memory, operator: Gt, values: ["40"]}`, "{key: zone, operator: In, values: [a, b]}, {key: product, operator: Exists}") + "]}"
}

// peers mostly selects the pods of the app itself, and sometimes only those of one revision or index.
func (d dice) peers(app string) string {
	return fmt.Sprintf("%s labelSelector: {matchLabels: {app: %s}}",
		d.sometimes(5, "matchLabelKeys: ["+d.pick("pod-template-hash", "job-name", "apps.kubernetes.io/pod-index")+"],"), d.pick(app, app, d.app()))
}

func (d dice) podTerm(app string) string {
	return "topologyKey: " + d.pick("zone", "host") + ", " + d.peers(app)
}

func (d dice) spread(key, app string) string {
	options := d.sometimes(4, "minDomains: 3,") + d.sometimes(3, "nodeTaintsPolicy: Honor,")
	return d.sometimes(2, fmt.Sprintf("{topologyKey: %s, maxSkew: %s, whenUnsatisfiable: DoNotSchedule, %s %s},", key, d.pick("1", "2"), options, d.peers(app)))
}

// podSpec is for a pod of an app that keeps to one pool of nodes.
func (d dice) podSpec(app, pool string) string {
	return fmt.Sprintf(`nodeSelector: {pool: %s, %s}, %s affinity: {%s}, containers: [{name: main, image: main, %s resources: {limits: {cpu: "%s", %s}}}]`,
		pool, d.sometimes(6, "zone: "+d.pick("a", "b", "c")),
		d.sometimes(2, "tolerations: [{key: gpu, "+d.pick("operator: Exists", "value: x", "value: z, effect: NoSchedule")+"}],")+
			d.sometimes(3, "topologySpreadConstraints: ["+d.spread("zone", app)+d.spread("host", app)+"],")+
			d.sometimes(6, "initContainers: [{name: init, image: init, "+d.sometimes(2, "restartPolicy: Always,")+" resources: {requests: {cpu: 12}}}],"),
		d.sometimes(4, "nodeAffinity: {"+required+": {nodeSelectorTerms: ["+d.nodeTerm()+d.sometimes(2, ", "+d.nodeTerm())+"]}},")+
			d.sometimes(5, "podAffinity: {"+required+": [{"+d.podTerm(app)+"}]},")+
			d.sometimes(5, "podAntiAffinity: {"+required+": [{"+d.podTerm(app)+"}]},"),
		d.sometimes(6, "ports: [{containerPort: 80, hostPort: 8080}],"), d.pick("1", "4", "20"),
		d.pick("", "nvidia.com/gpu: 1", "nvidia.com/gpu: 2", "nvidia.com/gpu: 8", "nvidia.com/mig-1g.10gb: 2"))
}

// workload is of a kind that the controller manager runs.
func (d dice) workload(namespace, app, podSpec string) string {
	replicas := 2 + d.IntN(9)
	// A controller would adopt the other pods that it selects.
	const selector = "selector: {matchLabels: {role: work}}"
	version, kind, fields, restarts := "apps/v1", d.pick("Deployment", "Deployment", "Job", "Job", "StatefulSet", "DaemonSet"), selector, "Always"
	// Where daemons are drawn to each other, the order in which the controller makes them decides.
	if kind == "DaemonSet" && strings.Contains(podSpec, "podAffinity") {
		kind = "Deployment"
	}
	switch kind {
	case "Deployment":
		fields += fmt.Sprintf(", replicas: %d", replicas)
	case "StatefulSet":
		fields += fmt.Sprintf(", replicas: %d, podManagementPolicy: %s", replicas, d.pick("Parallel", "OrderedReady"))
	case "Job":
		version, restarts = "batch/v1", "Never"
		fields = fmt.Sprintf("%s parallelism: %d", d.sometimes(2, "completionMode: Indexed, completions: 6,"), replicas)
	}
	return fmt.Sprintf(`{apiVersion: %s, kind: %s, metadata: {name: work, namespace: %s},
		spec: {%s, template: {metadata: {labels: {role: work, app: %s}}, spec: {restartPolicy: %s, %s}}}}`, version, kind, namespace, fields, app, restarts, podSpec)
}

func documents(objects []string) string { return strings.Join(objects, "\n---\n") }
