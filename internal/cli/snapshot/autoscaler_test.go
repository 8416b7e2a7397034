package snapshot_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/cli/snapshot"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/source"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/explain"
)

func TestWhatIsKeptOfAutoscalers(t *testing.T) {
	const objects = `
{apiVersion: apps/v1, kind: Deployment, metadata: {name: ca, namespace: kube-system}, spec: {template: {spec: {containers: [{
  name: ca, command: [run, --cloud-provider=clusterapi, --kubeconfig=/hidden, --token=hidden, --cores-total, "0:64"],
  env: [{name: KEY, value: hidden}, {name: CAPI_GROUP, value: example.com}]}]}}}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: cluster-autoscaler-status, namespace: kube-system},
  data: {other: hidden, status: "nodeGroups: [{name: gpu, scaleUp: {status: Backoff, backoffInfo: {errorMessage: password=hidden}}}]"}}
---
{apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: gpu}}
---
{apiVersion: v1, kind: Event, metadata: {name: e, namespace: default}, involvedObject: {kind: NodeClaim, name: x}, reason: InsufficientCapacityError, message: sold out}`
	from, err := source.ReadSnapshot("cluster.yaml", strings.NewReader(objects))
	if err != nil {
		t.Fatal(err)
	}
	list, err := snapshot.Take(from, explain.Reads(), "ml", time.Time{})
	if err != nil {
		t.Fatal(err)
	}
	kept := fmt.Sprintf("%s", list.Items)
	for text, want := range map[string]bool{"--cores-total=0:64": true, "example.com": true, "Backoff": true, "sold out": true, "hidden": false} {
		if strings.Contains(kept, text) != want {
			t.Errorf("%s is kept: %t, in %s", text, !want, kept)
		}
	}
}
