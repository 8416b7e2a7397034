package kueue_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/ruletest"
)

func TestWebhookJudgesObjectsOutsideQueuesToo(t *testing.T) {
	object := func(version, kind, metadata string) string {
		spec := podSpec(1)
		if kind != "Pod" {
			spec = "spec: {template: {" + spec + "}}"
		}
		return fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata: {name: tune, %s}\n%s", version, kind, metadata, spec)
	}
	const noTime, noName = "labels: {kueue.x-k8s.io/max-exec-time-seconds: '0'}", "labels: {kueue.x-k8s.io/queue-name: ''}"
	plain := queues("", "", "")
	for name, tc := range map[string]struct{ input, cluster, want string }{
		"empty queue name":       {object("batch/v1", "Job", "namespace: ml, "+noName), plain, "deny kueue/queue-name " + label},
		"default takes it":       {object("batch/v1", "Job", "namespace: ml, "+noName), strings.Replace(plain, "research", "default", 1), ""},
		"no time":                {object("batch/v1", "Job", "namespace: ml, "+noTime), plain, "deny kueue/max-exec-time metadata.labels[kueue.x-k8s.io/max-exec-time-seconds]"},
		"unmanaged namespace":    {object("batch/v1", "Job", "namespace: kube-system, "+noTime), plain, ""},
		"a Deployment is no job": {object("apps/v1", "Deployment", "namespace: ml, "+noTime), plain, ""},
		"group without a size": {
			object("v1", "Pod", "namespace: ml, labels: {kueue.x-k8s.io/pod-group-name: g}"), plain,
			"deny kueue/pod-group metadata.annotations[kueue.x-k8s.io/pod-group-total-count]",
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := ruletest.Case{Input: tc.input, Cluster: tc.cluster, Assume: "kueue=v0.19.2"}
			if tc.want == "" {
				ruletest.Expect(t, c.Run(t))
				return
			}
			ruletest.Expect(t, c.Run(t), tc.want)
			ruletest.Expect(t, c.Fixed(t))
		})
	}
}
