package kueue_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/cli/snapshot"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/ruletest"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/source"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/explain"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

const renamedController = `apiVersion: apps/v1
kind: Deployment
metadata: {name: platform, namespace: ops, labels: {app.kubernetes.io/name: kueue, control-plane: controller-manager}}
spec:
  template:
    spec:
      containers: [{name: manager, image: example.com/kueue-rhel9:v0.19.2, args: [--token=hunter2, --feature-gates, PartialAdmission=false]}]
      volumes: [{name: manager-config, configMap: {name: settings}}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: settings, namespace: ops}
data: {controller_manager_config.yaml: 'resources: {excludeResourcePrefixes: [cpu]}'}`

func TestASnapshotKeepsTheInstallation(t *testing.T) {
	whole := queues("", "", "", renamedController)
	read, err := source.ReadSnapshot("cluster.yaml", strings.NewReader(whole))
	if err != nil {
		t.Fatal(err)
	}
	list, err := snapshot.Take(read, explain.Reads(), "ml", time.Time{})
	if err != nil {
		t.Fatal(err)
	}
	trimmed, err := json.Marshal(list)
	if err != nil || strings.Contains(string(trimmed), "hunter2") {
		t.Fatalf("error %v, or another argument is kept: %s", err, trimmed)
	}
	withCPU := before(job(1), "nvidia.com/gpu", "cpu: 1")
	shrinkable := before(before(job(4), "suspend", "parallelism: 4"), "labels", "annotations: {kueue.x-k8s.io/job-min-parallelism: '1'}")
	for _, cluster := range []string{whole, string(trimmed)} {
		expectAnswer(t, ruletest.Case{Input: withCPU, Cluster: cluster}.Run(t), rules.Starts)
		expectAnswer(t, ruletest.Case{Input: shrinkable, Cluster: cluster}.Run(t), rules.Waits, "can give at most 8")
	}
}
