package snapshot_test

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/cli/snapshot"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/ruletest"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/source"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/explain"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

func take(t *testing.T, dump string, reads []rules.Read, namespace string) (*snapshot.List, []byte) {
	t.Helper()
	whole, err := source.ReadSnapshot("dump.yaml", strings.NewReader(dump))
	if err != nil {
		t.Fatal(err)
	}
	list, err := snapshot.Take(whole, reads, namespace, time.Time{})
	if err != nil {
		t.Fatal(err)
	}
	encoded, err := json.Marshal(list)
	if err != nil {
		t.Fatal(err)
	}
	return list, encoded
}

func TestOnlyDeclaredFieldsAreKept(t *testing.T) {
	list, _ := take(t, `{apiVersion: v1, kind: Pod, metadata: {name: p, namespace: ml, annotations: {a.io/x: "1", b.io/x: "2"}},
		spec: {other: 1, containers: [{name: c, image: i, env: [{name: A, value: a}, {name: B, value: b}], args: [--keep, --drop]}]}}`,
		[]rules.Read{{
			Kind: kinds.Pod, Fields: []string{"metadata.annotations[a.io/*]", "spec.containers[*].name", "spec.containers[*].env[name=B]", "spec.absent.too"},
			Extract: func(map[string]any) map[string]any { return map[string]any{"spec.containers[0].args": []any{"--keep"}} },
		}}, "")
	want := ruletest.Objects(t, `{apiVersion: v1, kind: Pod, metadata: {name: p, namespace: ml, annotations: {a.io/x: "1"}},
		spec: {containers: [{name: c, env: [{name: B, value: b}], args: [--keep]}]}}`)[0].Object
	if len(list.Items) != 1 {
		t.Fatalf("%d items, want 1", len(list.Items))
	}
	if diff := cmp.Diff(want, ruletest.Objects(t, string(list.Items[0]))[0].Object); diff != "" {
		t.Errorf("items (-want +got):\n%s", diff)
	}
}

func TestNoCredentialIsKept(t *testing.T) {
	const template = `{metadata: {annotations: {a: LEAK, file-prefetcher.fluid.io/extra-envs: A=LEAK}}, spec: {
		containers: [{name: manager, image: i, command: [LEAK], args: [--token=LEAK, "--feature-gates=LEAK=true,MachinePool=false"], env: [{name: A, value: LEAK}],
			livenessProbe: {httpGet: {httpHeaders: [{name: a, value: LEAK}]}}, lifecycle: {postStart: {exec: {command: [LEAK]}}}}],
		volumes: [{name: v, csi: {volumeAttributes: {a: LEAK}}}, {name: w, flexVolume: {options: {a: LEAK}}}]}}`
	object := func(apiVersion, kind, rest string) string {
		return "apiVersion: " + apiVersion + "\nkind: " + kind + "\nmetadata: {name: x, namespace: ml, labels: {cluster.x-k8s.io/provider: cluster-api}," +
			" annotations: {a: LEAK, kubectl.kubernetes.io/last-applied-configuration: LEAK}}\n" + strings.ReplaceAll(rest, "@", template)
	}
	list, encoded := take(t, ruletest.Join(
		object("v1", "Secret", "data: {a: LEAK}"),
		object("v1", "ConfigMap", "data: {a: LEAK}"),
		object("apps/v1", "Deployment", "spec: {template: @}"),
		object("ray.io/v1", "RayJob", "spec: {entrypoint: LEAK, runtimeEnvYAML: LEAK, rayClusterSpec: {headGroupSpec: {rayStartParams: {redis-password: LEAK}, template: @}}}"),
		object("kueue.x-k8s.io/v1beta2", "Workload", "spec: {podSets: [{name: main, template: @}]}"),
		object("data.fluid.io/v1alpha1", "Dataset", "spec: {mounts: [{mountPoint: LEAK, options: {a: LEAK}}]}\nstatus: {mounts: [{mountPoint: LEAK}]}"),
		object("data.fluid.io/v1alpha1", "JuiceFSRuntime", "spec: {fuse: {options: {a: LEAK}, env: [{name: A, value: LEAK}]}}"),
		object("cluster.x-k8s.io/v1beta2", "Cluster", "spec: {topology: {variables: [{name: a, value: LEAK}]}}"),
	), explain.Reads(), "ml")
	if bytes.Contains(encoded, []byte("LEAK")) || len(list.Items) != 6 || !bytes.Contains(encoded, []byte("--feature-gates=MachinePool=false")) {
		t.Errorf("want six objects, the feature gates, and no credential:\n%s", encoded)
	}
}

func TestWhatIsOutsideTheScopeStaysUnknown(t *testing.T) {
	_, encoded := take(t, ruletest.EmptyCluster, explain.Reads(), "ml")
	replay, err := source.ReadSnapshot("snapshot.json", bytes.NewReader(encoded))
	if err != nil {
		t.Fatal(err)
	}
	for ref, want := range map[cluster.Ref]cluster.Presence{
		{Kind: kinds.VolumeClaim, Namespace: "ml", Name: "a"}:            cluster.Absent,
		{Kind: kinds.VolumeClaim, Namespace: "ops", Name: "a"}:           cluster.Unknown,
		{Kind: kinds.ConfigMap, Namespace: "ml", Name: "a"}:              cluster.Unknown,
		{Kind: kinds.ConfigMap, Namespace: "x", Name: "webhook-plugins"}: cluster.Absent,
		{Kind: kinds.JobSet, Namespace: "ops", Name: "a"}:                cluster.Absent,
	} {
		if _, got := replay.Get(ref, ""); got != want {
			t.Errorf("%s: presence %d, want %d", ref, got, want)
		}
	}
	later := bytes.Replace(encoded, []byte(`snapshot-format":"1"`), []byte(`snapshot-format":"2"`), 1)
	if _, err := source.ReadSnapshot("snapshot.json", bytes.NewReader(later)); err == nil || !strings.Contains(err.Error(), "upgrade the plugin") {
		t.Errorf("a later format: %v", err)
	}
}
