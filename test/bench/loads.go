//go:build unix

package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// load is a cluster on which the cost of one command could grow faster than its size.
type load struct {
	name, title string
	size        int
	write       func(list *list, size int)
	// line is the command, and answer says how many lines of its output match each expression.
	line   string
	answer func(size int) map[string]int
}

var loads = []load{{
	"local-volumes", "explain a pod with an unbound claim, on 1,000 nodes of 4 local volumes", 1000, localVolumes, "explain pod train -n ml",
	func(int) map[string]int { return map[string]int{`placement/no-node`: 1} },
}, {
	"queued-jobs", "explain 5,000 Jobs in 100 queues of one cohort", 5000, func(l *list, size int) { queuedJobs(l, size, "Never") }, "explain jobs -n ml --assume kueue=v0.19.2",
	func(size int) map[string]int { return map[string]int{`^Job ml/tune-`: size} },
}, {
	"running-job", "explain a running Job of 2,000 pods with an anti-affinity", 2000, runningJob, "explain job/train -n ml",
	func(size int) map[string]int { return map[string]int{fmt.Sprintf(`^Job ml/train .*%d`, size): 1} },
}, {
	"pending-job", "explain a Job of 2,000 Pending pods on as many busy nodes, as JSON", 2000, pendingJob, "explain job/train -n ml -o json",
	func(size int) map[string]int { return map[string]int{`"feasible": \[\]`: size} },
}}

// list writes a JSON List, an item at a time. It is for a buffered writer, which keeps its errors.
type list struct {
	out       io.Writer
	separator string
	err       error
}

func writeItems(out io.Writer, fill func(*list)) error {
	fmt.Fprint(out, `{"apiVersion": "v1", "kind": "List", "items": [`)
	l := &list{out: out}
	fill(l)
	_, err := fmt.Fprintln(out, "]}")
	return errors.Join(l.err, err)
}

func (l *list) add(format string, args ...any) {
	fmt.Fprint(l.out, l.separator)
	fmt.Fprintf(l.out, format, args...)
	l.separator = ",\n"
}

func (l *list) addObject(object runtime.Object) {
	encoded, err := json.Marshal(object)
	l.err = errors.Join(l.err, err)
	l.add("%s", encoded)
}

const (
	kueueVersion = `"apiVersion": "kueue.x-k8s.io/v1beta2"`
	wholeNode    = `"restartPolicy": "Never", "containers": [{"name": "main", "image": "train", "resources": {"requests": {"nvidia.com/gpu": 8}, "limits": {"nvidia.com/gpu": 8}}}]`
	keptApart    = `"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [
		{"labelSelector": {"matchLabels": {"app": "train"}}, "topologyKey": "kubernetes.io/hostname"}]}}`
	ownedByJob = `"ownerReferences": [{"apiVersion": "batch/v1", "kind": "Job", "name": "train", "uid": "train", "controller": true}]`
	running    = `"status": {"phase": "Running"}`
	refused    = `"status": {"phase": "Pending", "conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "No node is available."}]}`
)

func (l *list) addNode(i int) {
	l.add(`{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "node-%d", "labels": {"kubernetes.io/hostname": "node-%[1]d"}},
		"status": {"allocatable": {"cpu": 96, "memory": "1Ti", "pods": 110, "nvidia.com/gpu": 8}}}`, i)
}

func trainingJob(pods int, podSpec string) string {
	return fmt.Sprintf(`{"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "train", "namespace": "ml"},
		"spec": {"parallelism": %d, "template": {"metadata": {"labels": {"app": "train"}}, "spec": {%s}}}}`, pods, podSpec)
}

func (l *list) addJobPod(i int, spec, status string) {
	l.add(`{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "train-%d", "namespace": "ml", "labels": {"app": "train", "index": "%[1]d"}, %s},
		"spec": {%s}, %s}`, i, ownedByJob, spec, status)
}

// localVolumes has a pod that wants more GPUs than any node has.
func localVolumes(l *list, nodes int) {
	const class = `"storageClassName": "nvme", "accessModes": ["ReadWriteOnce"]`
	l.add(`{"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": "nvme"},
		"provisioner": "kubernetes.io/no-provisioner", "volumeBindingMode": "WaitForFirstConsumer"}`)
	l.add(`{"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "scratch", "namespace": "ml"},
		"spec": {%s, "resources": {"requests": {"storage": "1Ti"}}}, "status": {"phase": "Pending"}}`, class)
	l.add(`{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "train", "namespace": "ml"}, %s, "spec": {
		"volumes": [{"name": "scratch", "persistentVolumeClaim": {"claimName": "scratch"}}],
		"containers": [{"name": "main", "image": "train", "resources": {"requests": {"nvidia.com/gpu": 16}, "limits": {"nvidia.com/gpu": 16}}}]}}`, refused)
	for i := range nodes {
		l.addNode(i)
		for disk := range 4 {
			l.add(`{"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "nvme-%d-%d"}, "status": {"phase": "Available"},
				"spec": {%s, "capacity": {"storage": "2Ti"}, "local": {"path": "/mnt/%[2]d"}, "nodeAffinity": {"required": {"nodeSelectorTerms": [
				{"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": ["node-%[1]d"]}]}]}}}}`, i, disk, class)
		}
	}
}

// queuedJobs has a queue for each 50 Jobs, all in one cohort. A fifth of the Jobs hold all the quota.
func queuedJobs(l *list, jobs int, preemption string) {
	const template = `"template": {"spec": {` + wholeNode + `}}`
	queues := jobs / 50
	l.add(`{%s, "kind": "ResourceFlavor", "metadata": {"name": "h100"}}`, kueueVersion)
	for i := range queues {
		l.add(`{%s, "kind": "LocalQueue", "metadata": {"name": "team-%d", "namespace": "ml"}, "spec": {"clusterQueue": "team-%[2]d"}}`, kueueVersion, i)
		l.add(`{%s, "kind": "ClusterQueue", "metadata": {"name": "team-%d"}, "spec": {"cohortName": "all", "namespaceSelector": {},
			"preemption": {"withinClusterQueue": %q, "reclaimWithinCohort": %[3]q},
			"resourceGroups": [{"coveredResources": ["nvidia.com/gpu"], "flavors": [{"name": "h100", "resources": [{"name": "nvidia.com/gpu", "nominalQuota": 80}]}]}]},
			"status": {"flavorsReservation": [{"name": "h100", "resources": [{"name": "nvidia.com/gpu", "total": 80}]}]}}`, kueueVersion, i, preemption)
	}
	for i := range jobs {
		admitted, status := i < queues*10, `"conditions": [{"type": "QuotaReserved", "status": "False"}]`
		if admitted {
			status = fmt.Sprintf(`"conditions": [{"type": "QuotaReserved", "status": "True"}, {"type": "Admitted", "status": "True"}], "admission": {"clusterQueue": "team-%d",
				"podSetAssignments": [{"name": "main", "flavors": {"nvidia.com/gpu": "h100"}, "resourceUsage": {"nvidia.com/gpu": 8}}]}`, i%queues)
		}
		l.add(`{"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "tune-%d", "namespace": "ml", "labels": {"kueue.x-k8s.io/queue-name": "team-%d"}},
			"spec": {"suspend": %t, %s}}`, i, i%queues, !admitted, template)
		l.add(`{%s, "kind": "Workload", "metadata": {"name": "job-tune-%d", "namespace": "ml",
			"ownerReferences": [{"apiVersion": "batch/v1", "kind": "Job", "name": "tune-%[2]d", "uid": "tune-%[2]d", "controller": true}]},
			"spec": {"queueName": "team-%d", "podSets": [{"name": "main", "count": 1, %s}]}, "status": {%s}}`, kueueVersion, i, i%queues, template, status)
	}
}

func runningJob(l *list, pods int) {
	l.add("%s", trainingJob(pods, wholeNode+", "+keptApart))
	for i := range pods {
		l.addNode(i)
		l.addJobPod(i, fmt.Sprintf(`%s, %s, "nodeName": "node-%d"`, wholeNode, keptApart, i), running)
	}
}

func pendingJob(l *list, pods int) {
	l.add("%s", trainingJob(pods, wholeNode))
	for i := range pods {
		l.addNode(i)
		l.add(`{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "other-%d", "namespace": "ml", "labels": {"app": "other-%[1]d"}},
			"spec": {%s, "nodeName": "node-%[1]d"}, %[3]s}`, i, wholeNode, running)
		l.addJobPod(i, wholeNode, refused)
	}
}

// deviceFleet has nodes that offer 8 free GPUs each, both as a resource and as devices. Template ml/gpus claims all 8 of a node.
func deviceFleet(l *list, nodes, podsEach int) {
	random := rand.New(rand.NewPCG(4, 4))
	const version = `"apiVersion": "resource.k8s.io/v1"`
	l.add(`{%s, "kind": "DeviceClass", "metadata": {"name": "gpu"}, "spec": {"selectors": [{"cel": {"expression": "device.driver == 'gpu.nvidia.com'"}}]}}`, version)
	l.add(`{%s, "kind": "ResourceClaimTemplate", "metadata": {"name": "gpus", "namespace": "ml"}, "spec": {"spec": {"devices": {"requests": [{"name": "gpus", "exactly": {
		"deviceClassName": "gpu", "count": 8, "selectors": [{"cel": {"expression": "device.attributes['gpu.nvidia.com'].productName == 'H200'"}}]}}]}}}}`, version)
	for i := range nodes {
		l.addNode(i)
		l.add(`{%s, "kind": "ResourceSlice", "metadata": {"name": "node-%d"}, "spec": {"driver": "gpu.nvidia.com", "nodeName": "node-%[2]d",
			"pool": {"name": "node-%[2]d", "generation": 1, "resourceSliceCount": 1}, "devices": [`, version, i)
		l.separator = ""
		for device := range 8 {
			l.add(`{"name": "gpu-%d", "attributes": {"productName": {"string": "H200"}, "uuid": {"string": "GPU-%d-%[1]d"}}, "capacity": {"memory": {"value": "141Gi"}}}`, device, i)
		}
		fmt.Fprint(l.out, "]}}")
		for j := range podsEach {
			pod := newPod(team(j), fmt.Sprint("agent-", i), amounts("100m", "128Mi", 0), random)
			pod.Spec.NodeName, pod.Status.Phase = fmt.Sprint("node-", i), corev1.PodRunning
			l.addObject(pod)
		}
	}
}
