package placement_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/ruletest"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

const workers = "spec.pytorchReplicaSpecs.Worker.template.spec"

func gang(replicas int, spec string) string {
	return fmt.Sprintf(`{apiVersion: kubeflow.org/v1, kind: PyTorchJob, metadata: {name: train, namespace: ml},
spec: {pytorchReplicaSpecs: {Worker: {replicas: %d, template: {spec: {%s}}}}}}`, replicas, spec)
}

func withMaster(job, spec string) string {
	return strings.Replace(job, "Worker:", "Master: {template: {spec: {"+spec+"}}}, Worker:", 1)
}

func TestItsOwnPodsAreNotSaidToUseTheQuota(t *testing.T) {
	const quota = "{apiVersion: v1, kind: ResourceQuota, metadata: {name: q, namespace: ml}, spec: {hard: {requests.nvidia.com/gpu: 12}}}"
	lead := apply(withMaster(gang(1, asks(8)), asks(8)), h100, a100, quota).Run(t).Lead
	if !strings.Contains(lead.Summary, "of which 0 are in use") || lead.WaitingHelps {
		t.Errorf("waiting helps: %t. %s", lead.WaitingHelps, lead.Summary)
	}
}

func TestWholeWorkloads(t *testing.T) {
	cordoned := node("h100-2", 8, "", "unschedulable: true")
	lostOne := strings.Replace(node("h100-2", 7, "", ""), "status: {", `status: {capacity: {nvidia.com/gpu: "8"}, `, 1)
	tainted := node("h100-2", 8, "", "taints: [{key: nvidia.com/gpu, effect: NoSchedule}]")
	stuck := one("block placement/gang " + workers)
	tell(t, map[string]story{
		"a gang that fits":        {Case: apply(gang(2, asks(8)), h100, a100)},
		"a gang that does not":    {apply(gang(3, asks(8)), h100, a100), stuck, "only 2 of 3 pods", "fewer or smaller pods"},
		"independent replicas":    {apply(deployment("replicas: 3", asks(8)), h100, a100), one("warn placement/partial spec.template.spec"), "only 2 of 3 pods", "to 2"},
		"a cordoned node":         {apply(gang(2, asks(8)), h100, cordoned), stuck, "all would fit, but Node h100-2 is cordoned", "uncordon|all its pods fit"},
		"a node has lost a GPU":   {apply(gang(2, asks(8)), h100, lostOne), stuck, "Node h100-2 offers only 7", "mend or replace"},
		"a toleration opens more": {apply(gang(2, asks(8)), h100, node("h100-2", 8, "", "taints: [{key: team, effect: NoSchedule}]")), stuck, "only 1 of 2", "add a toleration of team|then fit"},
		"one fault in two templates": {
			apply(withMaster(gang(1, asks(16)), asks(16)), h100, a100),
			[]string{"block placement/no-node spec.containers[0].resources", "block placement/no-node spec.containers[0].resources"}, "no node is that large", "in 2 of its templates; its pods then fit",
		},
		"a doubtful toleration": {apply(gang(2, asks(8)), h100, tainted), one("unknown placement/gang " + workers), "only 1 of 2 pods", rules.TolerationFlag},
	})
	if lead := apply(gang(3, asks(8)), h100, cordoned).Run(t).Lead; lead.Root() != nil {
		t.Errorf("the cordoned node is blamed, though the gang would not fit with it: %s", lead.Fix)
	}
	if lead := apply(gang(3, asks(8)), h100, a100).Run(t).Lead; !strings.Contains(lead.Summary, "16 GPUs idle") {
		t.Errorf("the idle GPUs are not counted: %s", lead.Summary)
	}
}

func TestManyReplicasGetTheAnswerOfFew(t *testing.T) {
	answer := func(replicas int) *rules.Result {
		return ruletest.Case{Cluster: join(h100, a100), Assume: "grove=main", Input: fmt.Sprintf(`{apiVersion: grove.io/v1alpha1, kind: PodCliqueSet, metadata: {name: llm, namespace: ml},
spec: {replicas: %d, template: {cliques: [{name: worker, spec: {roleName: worker, replicas: 1, podSpec: {%s}}}]}}}`, replicas, asks(8))}.Run(t)
	}
	few, many := answer(3), answer(3000)
	if want := strings.Replace(few.Summary, "of 3 ", "of 3000 ", 1); many.Summary != want || *many.Capacity.Fit != 2 || many.Capacity.Wanted != 3000 {
		t.Errorf("got %s %+v, want %s", many.Summary, many.Capacity, want)
	}
}

func TestInputsThatFitOnlyAlone(t *testing.T) {
	warned := func(inputs ...string) (names []string) {
		for result := range apply(join(inputs...), h100).Engine(t).Results() {
			if result.Has(rules.Block) {
				t.Error(result.Summary)
			}
			if result.Has(rules.Warn) {
				names = append(names, result.Subject.Name)
			}
		}
		return names
	}
	a, b := pod("a", asks(8)), pod("b", asks(8))
	if forth, back := warned(a, b), warned(b, a); len(forth) != 1 || !slices.Equal(forth, back) {
		t.Errorf("warned of %v, and in the other order of %v", forth, back)
	}
	if names := warned(pod("a", asks(4)), pod("b", asks(4))); names != nil {
		t.Errorf("warned of %v, which fit together", names)
	}
}

func TestAFixPromisesNoFitOfAnUnmodelledKind(t *testing.T) {
	other := strings.NewReplacer("PyTorchJob", "TFJob", "pytorchReplicaSpecs", "tfReplicaSpecs").Replace(gang(1, asks(16)))
	if fix := apply(other, h100).Run(t).Lead.Fix; !strings.Contains(fix, "as far as was checked") {
		t.Errorf("the fix is %q", fix)
	}
}

func TestAFixPromisesNoFitThatTakesNewNodes(t *testing.T) {
	const group = `{apiVersion: cluster.x-k8s.io/v1beta2, kind: MachineDeployment, metadata: {name: g, namespace: fleet, annotations: {
cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size: '0', cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size: '4',
capacity.cluster-autoscaler.kubernetes.io/cpu: '64', capacity.cluster-autoscaler.kubernetes.io/memory: 500G,
capacity.cluster-autoscaler.kubernetes.io/gpu-count: '8', capacity.cluster-autoscaler.kubernetes.io/gpu-type: nvidia.com/gpu}}, spec: {replicas: 0}}`
	fix := ruletest.Decision(t, apply(gang(2, asks(16)), h100, group).Run(t), "placement/no-node").Fix
	if strings.Contains(fix, "then fit") || !strings.Contains(fix, "to some of its pods") {
		t.Errorf("the fix is %q", fix)
	}
}
