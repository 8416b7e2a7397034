//go:build e2e

package e2e

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
)

// owners are the built-in workloads, with TEMPLATE where the pod template goes.
var owners = []string{
	`{apiVersion: apps/v1, kind: Deployment, spec: {replicas: 2, minReadySeconds: 5, progressDeadlineSeconds: 60, selector: {matchLabels: {app: a}},
	  strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}, template: TEMPLATE}}`,
	`{apiVersion: apps/v1, kind: ReplicaSet, spec: {replicas: 1, selector: {matchExpressions: [{key: app, operator: In, values: [a]}]}, template: TEMPLATE}}`,
	`{apiVersion: apps/v1, kind: StatefulSet, spec: {serviceName: peers, podManagementPolicy: Parallel, replicas: 2, selector: {matchLabels: {app: a}}, template: TEMPLATE,
	  volumeClaimTemplates: [{metadata: {name: state}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]}}`,
	`{apiVersion: apps/v1, kind: DaemonSet, spec: {selector: {matchLabels: {app: a}}, updateStrategy: {type: OnDelete}, template: TEMPLATE}}`,
	`{apiVersion: batch/v1, kind: Job, spec: {parallelism: 2, completions: 2, completionMode: Indexed, backoffLimit: 1, template: TEMPLATE}}`,
	`{apiVersion: batch/v1, kind: Job, spec: {suspend: true, ttlSecondsAfterFinished: 60, template: TEMPLATE}}`,
	`{apiVersion: batch/v1, kind: CronJob, spec: {schedule: "0 2 * * *", concurrencyPolicy: Forbid, jobTemplate: {spec: {template: TEMPLATE}}}}`,
	`{apiVersion: v1, kind: ReplicationController, spec: {replicas: 1, selector: {app: a}, template: TEMPLATE}}`,
	`{apiVersion: v1, kind: Pod}`,
}

const soundTemplate = `{metadata: {labels: {app: a}, annotations: {owner: ml}}, spec: {
	  containers: [{name: main, image: "example.com/app:1", imagePullPolicy: IfNotPresent, volumeMounts: [{name: shm, mountPath: /dev/shm}],
	    resources: {requests: {cpu: "1", memory: 1Gi}, limits: {cpu: "2", memory: 1Gi, nvidia.com/gpu: "1"}}}],
	  volumes: [{name: shm, emptyDir: {medium: Memory}}]}}`

// extras are sound parts of a pod, of which each workload gets some.
var extras = [][2]string{
	{"spec.containers[0].ports", `[{name: http, containerPort: 8000, protocol: TCP}]`},
	{"spec.containers[0].env", `[{name: A, value: b}, {name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}]`},
	{"spec.containers[0].readinessProbe", `{httpGet: {path: /, port: 8000}, periodSeconds: 5}`},
	{"spec.containers[0].securityContext", `{allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}`},
	{"spec.securityContext", `{runAsNonRoot: true, runAsUser: 1000, seccompProfile: {type: RuntimeDefault}}`},
	{"spec.initContainers", `[{name: fetch, image: "example.com/fetch:1", resources: {limits: {cpu: 500m, memory: 1Gi}}}]`},
	{"spec.tolerations", `[{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}, {key: spot, value: "true"}]`},
	{"spec.nodeSelector", `{pool: h100}`},
	{"spec.affinity", `{nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: gpu, operator: In, values: [h100]}]}]}}}`},
	{"spec.topologySpreadConstraints", `[{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: a}}}]`},
	{"spec.priorityClassName", `urgent`},
}

// risks are sound too, but meet Pod Security, quotas or the checks that only a pod has.
var risks = [][2]string{
	{"spec.hostNetwork", `true`},
	{"spec.hostIPC", `true`},
	{"spec.volumes[0]", `{name: shm, hostPath: {path: /dev/shm}}`},
	{"spec.containers[0].securityContext", `{privileged: true}`},
	{"spec.containers[0].securityContext", `{capabilities: {add: [IPC_LOCK]}}`},
	{"spec.containers[0].resources", `{limits: {nvidia.com/gpu: "4", cpu: "8", memory: 1Gi}}`},
	{"spec.containers[0].resources", `{requests: {cpu: "3"}}`},
	{"spec.containers[0].resources", `{}`},
	{"spec.containers[0].image", `"example.com/app:1 "`},
	{"spec.priority", `7`},
	{"spec.activeDeadlineSeconds", `60`},
}

var (
	wrongTexts   = []any{"", "Not_A Name", "a/b/c", "other", "Always", "Exists", "0.5", "-1", "3", strings.Repeat("x", 64)}
	wrongNumbers = []any{-1, 0, 3, 70000}
)

// generator makes seeded workloads, and damages them.
type generator struct {
	*rand.Rand
	t *testing.T
}

func pick[T any](g generator, all []T) T { return all[g.IntN(len(all))] }

func (g generator) parse(text string) (value any) {
	check(g.t, yaml.Unmarshal([]byte(strings.ReplaceAll(text, "\t", " ")), &value))
	return value
}

// workload returns one that the server's validation accepts, unless it is risky.
func (g generator) workload(namespace, name string, risky bool) map[string]any {
	template := g.parse(soundTemplate).(map[string]any)
	for _, extra := range extras {
		if g.IntN(3) > 0 {
			template = fieldpath.With(template, extra[0], g.parse(extra[1]))
		}
	}
	if risky {
		risk := pick(g, risks)
		template = fieldpath.With(template, risk[0], g.parse(risk[1]))
	}
	owner := pick(g, owners)
	if strings.Contains(owner, "batch/v1") {
		template = fieldpath.With(template, "spec.restartPolicy", "Never")
	}
	object := g.parse(strings.Replace(owner, "TEMPLATE", encode(g.t, template), 1)).(map[string]any)
	if object["kind"] == "Pod" {
		maps.Copy(object, template)
	}
	return fieldpath.With(fieldpath.With(object, "metadata.name", name), "metadata.namespace", namespace)
}

// damage removes, repeats or replaces one thing in the spec, and says which.
func (g generator) damage(object map[string]any) (map[string]any, string) {
	path := pick(g, pathsBelow(object["spec"], "spec"))
	var replacement any
	if g.IntN(3) > 0 {
		switch value := fieldpath.Get(object, path).(type) {
		case string:
			replacement = pick(g, wrongTexts)
		case float64:
			replacement = pick(g, wrongNumbers)
		case bool:
			replacement = !value
		case []any:
			replacement = slices.Concat(value, value[:1])
		}
	}
	return fieldpath.With(object, path, replacement), fmt.Sprintf("%s = %v", path, replacement)
}

// pathsBelow leaves out the items of lists, which cannot be unset.
func pathsBelow(value any, path string) (paths []string) {
	for i, item := range fieldpath.List(value, "") {
		paths = append(paths, pathsBelow(item, fieldpath.Index(path, i))...)
	}
	entries := fieldpath.Map(value, "")
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		paths = append(paths, fieldpath.Key(path, key))
		paths = append(paths, pathsBelow(entries[key], fieldpath.Key(path, key))...)
	}
	return paths
}
