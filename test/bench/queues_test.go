//go:build unix

package main

import (
	"bytes"
	"fmt"
	"testing"
)

// queuedJobs has a queue for each 50 Jobs, all in one cohort. A fifth of the Jobs hold all the quota.
func queuedJobs(jobs int, preemption string) []byte {
	const (
		kueue    = `"apiVersion": "kueue.x-k8s.io/v1beta2"`
		template = `"template": {"spec": {"restartPolicy": "Never", "containers": [{"name": "main", "image": "train", "resources": {"limits": {"nvidia.com/gpu": 8}}}]}}`
	)
	var out bytes.Buffer
	queues := jobs / 50
	fmt.Fprintf(&out, `{"apiVersion": "v1", "kind": "List", "items": [{%s, "kind": "ResourceFlavor", "metadata": {"name": "h100"}}`, kueue)
	for i := range queues {
		fmt.Fprintf(&out, `, {%s, "kind": "LocalQueue", "metadata": {"name": "team-%d", "namespace": "ml"}, "spec": {"clusterQueue": "team-%[2]d"}}`, kueue, i)
		fmt.Fprintf(&out, `, {%s, "kind": "ClusterQueue", "metadata": {"name": "team-%d"}, "spec": {"cohortName": "all", "namespaceSelector": {},
			"preemption": {"withinClusterQueue": %q, "reclaimWithinCohort": %[3]q},
			"resourceGroups": [{"coveredResources": ["nvidia.com/gpu"], "flavors": [{"name": "h100", "resources": [{"name": "nvidia.com/gpu", "nominalQuota": 80}]}]}]}}`, kueue, i, preemption)
	}
	for i := range jobs {
		admitted, status := i < queues*10, `"conditions": [{"type": "QuotaReserved", "status": "False"}]`
		if admitted {
			status = fmt.Sprintf(`"conditions": [{"type": "Admitted", "status": "True"}], "admission": {"clusterQueue": "team-%d",
				"podSetAssignments": [{"name": "main", "flavors": {"nvidia.com/gpu": "h100"}, "resourceUsage": {"nvidia.com/gpu": 8}}]}`, i%queues)
		}
		fmt.Fprintf(&out, `, {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "tune-%d", "namespace": "ml", "labels": {"kueue.x-k8s.io/queue-name": "team-%d"}},
			"spec": {"suspend": %t, %s}}`, i, i%queues, !admitted, template)
		fmt.Fprintf(&out, `, {%s, "kind": "Workload", "metadata": {"name": "job-tune-%d", "namespace": "ml", "ownerReferences": [{"apiVersion": "batch/v1", "kind": "Job", "name": "tune-%[2]d"}]},
			"spec": {"queueName": "team-%d", "podSets": [{"name": "main", "count": 1, %s}]}, "status": {%s}}`, kueue, i, i%queues, template, status)
	}
	return append(out.Bytes(), "]}"...)
}

func BenchmarkQueuedJobs(b *testing.B) {
	for _, preemption := range []string{"Never", "LowerPriority"} {
		for _, jobs := range []int{500, 5000} {
			text := queuedJobs(jobs, preemption)
			b.Run(fmt.Sprint(preemption, "/", jobs), func(b *testing.B) {
				for b.Loop() {
					plugin(b, "explain jobs --assume kueue=v0.19.2 --snapshot -", text)
				}
			})
		}
	}
}
