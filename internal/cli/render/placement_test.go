package render_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/charmbracelet/x/ansi"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/cli/render"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/ruletest"
)

// pendingAmongMany is a pod that 5,000 nodes refuse in a hundred ways.
func pendingAmongMany() ruletest.Case {
	objects := []string{`apiVersion: v1
kind: Pod
metadata: {name: train, namespace: ml}
spec:
  nodeSelector: {nvidia.com/gpu.product: NVIDIA-H100-80GB-HBM3, topology.kubernetes.io/zone: zone-1}
  containers: [{name: main, resources: {requests: {nvidia.com/gpu: "8", cpu: "48"}, limits: {nvidia.com/gpu: "8"}}}]`}
	for i := range 5000 {
		objects = append(objects, fmt.Sprintf(`apiVersion: v1
kind: Node
metadata: {name: ip-10-0-%d.eu-west-1.compute.internal, labels: {nvidia.com/gpu.product: NVIDIA-H100-80GB-HBM3, topology.kubernetes.io/zone: zone-%d}}
spec: {taints: [{key: example.com/team-%d, effect: NoSchedule}]}
status: {allocatable: {cpu: "%d", pods: "110", nvidia.com/gpu: "%d"}}`, i, i%3, i%23, 32+i%2*32, i%5*2))
	}
	return ruletest.Case{Cluster: ruletest.Join(objects...)}
}

func TestOnePodsAnswerFitsAScreenUnlessAllIsAskedFor(t *testing.T) {
	result := pendingAmongMany().Stored(t)
	printed := func(options render.TextOptions) string {
		var out strings.Builder
		if err := render.NewText(&out, render.Terminal{Width: 100}, options).Print(result); err != nil {
			t.Fatal(err)
		}
		return out.String()
	}
	short, rows := printed(render.TextOptions{}), 0
	for line := range strings.Lines(short) {
		rows += max((ansi.StringWidth(line)+99)/100, 1)
	}
	if rows > 40 || !strings.Contains(short, "5000  all nodes") || !strings.Contains(short, "Fix: Add a toleration") {
		t.Errorf("%d rows:\n%s", rows, short)
	}
	if named := strings.Count(printed(render.TextOptions{All: true}), ".compute.internal"); named < 5000 {
		t.Errorf("--all names %d nodes", named)
	}
}
