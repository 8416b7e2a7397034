package fixes

import (
	"fmt"
	"strings"
)

const serverful = "labels: {fuse.serverful.fluid.io/inject: 'true'}"

// reader mounts a dataset.
func reader(dataset, metadata, spec string) string {
	return object("v1", "Pod", inML+", "+metadata, fmt.Sprintf(
		"spec: {containers: [{name: c, volumeMounts: [{name: data, mountPath: /data}]}], volumes: [{name: data, persistentVolumeClaim: {claimName: %s}}], %s}", dataset, spec))
}

func fluidObject(kind, name, spec string) string {
	return object("data.fluid.io/v1alpha1", kind, "name: "+name+", namespace: ml", "spec: {"+spec+"}")
}

func cached(name string) string {
	return join(fluidObject("Dataset", name, ""), fluidObject("AlluxioRuntime", name, ""))
}

var (
	longName = strings.Repeat("d", 62)
	profile  = object("v1", "ConfigMap", "name: webhook-plugins, namespace: fluid-system", `data: {pluginsProfile: '{
		plugins: {serverful: {withDataset: [NodeAffinityWithCache]}},
		pluginConfig: [{name: NodeAffinityWithCache, args: "preferred: [{name: fluid.io/node, weight: 200}]"}]}'}`)
	waitingFuse = join(
		object("v1", "PersistentVolumeClaim", "name: data, namespace: ml, labels: {fluid.io/s-ml-data: 'true'}", "spec: {}"), cached("data"),
		object("apps/v1", "DaemonSet", "name: data-fuse, namespace: ml, uid: u", "spec: {template: {spec: {containers: [{name: c}]}}}"),
		object("v1", "Pod", "name: data-fuse-a, "+ownedBy("DaemonSet", "data-fuse"), "spec: {nodeName: h100-1, containers: [{name: c}]}, status: {phase: Unknown}"))
)

var fluid = map[string]fault{
	"fluid/cache-affinity": {input: join(reader(longName, serverful, ""), cached(longName)), assume: "fluid=v1.0.4", says: "upgrade Fluid to v1.0.5", follow: install("fluid=v1.0.5")},
	"fluid/dataset": {
		input: join(reader("data", serverful, ""), fluidObject("Dataset", "data", "")), cluster: object("v1", "Namespace", "name: ml", ""), assume: "fluid=main",
		says: "Add a runtime", follow: inInput("\n---\n", "\n---\n"+fluidObject("AlluxioRuntime", "data", "")+"\n---\n"),
	},
	"fluid/dropped-field": {
		input: object("v1", "Pod", inML+", "+serverful,
			"spec: {containers: [{name: c, env: [{name: RANK, valueFrom: {fileKeyRef: {volumeName: env, path: ranks, key: RANK}}}]}], volumes: [{name: env, emptyDir: {}}]}"),
		assume: "kubernetes=v1.35",
	},
	"fluid/field-type": {input: fluidObject("AlluxioRuntime", "data", "fuse: {nodeSelector: {gpus: 8}}")},
	"fluid/fuse-pod": {
		cluster: join(strings.Replace(reader("data", serverful, "nodeName: h100-1"), "spec:", "status: {phase: Pending}, spec:", 1), waitingFuse, h100),
		says:    "Pod ml/data-fuse-a", follow: inCluster("phase: Unknown", "phase: Running"),
	},
	"fluid/plugin-error": {
		input:  join(reader("data", serverful+", annotations: {file-prefetcher.fluid.io/inject: 'true', file-prefetcher.fluid.io/async-prefetch: maybe}", ""), cached("data")),
		assume: "fluid=v1.0.6",
	},
	"fluid/profile":         {input: join(reader("data", serverful, ""), cached("data"), profile), says: "a weight from 1 to 100", follow: inInput("weight: 200", "weight: 100")},
	"fluid/resource-claims": {input: reader("data", serverful, "resourceClaims: [{name: gpus, resourceClaimName: gpus}]")},
	"fluid/sidecar": {
		input: join(reader(longName, "labels: {serverless.fluid.io/inject: 'true'}", ""), cached(longName)), assume: "fluid=v1.0.5",
		says: "a shorter name", follow: inInput(longName, "data"),
	},
}
