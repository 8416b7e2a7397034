package fluid

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/demand"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/internal/events"
)

var fusePod = rules.Rule{
	ID: "fluid/fuse-pod", Stage: rules.Place, Kinds: []schema.GroupKind{kinds.Pod}, Run: checkFusePods,
	Reads: []rules.Read{events.Read},
	Doc: "A pod's mount of a dataset fails until the dataset's FUSE pod runs on the same node. " +
		"The rule follows a failed mount to that pod, which the DaemonSet DATASET-fuse makes once Fluid's CSI plugin has labelled the node.",
}

func checkFusePods(pass *rules.Pass) []rules.Decision {
	if pass.Operation != rules.Stored {
		return nil
	}
	node := pass.Pod().Spec.NodeName
	if node == "" || pass.Pod().Status.Phase != corev1.PodPending {
		return nil
	}
	mounts := cluster.Optional(pass.Cluster, newCall(pass, pass.Object.Object).visibleDatasets)
	for _, m := range mounts {
		for _, ref := range demand.DaemonPods(pass, m.fuseDaemonSet(), node) {
			fuse, presence := cluster.GetAs[corev1.Pod](pass.Cluster, ref)
			if presence == cluster.Found && !isReady(fuse) {
				return waitsForFuse(pass, m, ref)
			}
		}
	}
	return nil
}

func (m *mount) fuseDaemonSet() cluster.Ref {
	suffix := "-fuse"
	if m.engine.name == jindo {
		suffix = "-jindofs-fuse"
	}
	return cluster.Ref{Kind: kinds.DaemonSet, Namespace: m.ref.Namespace, Name: m.ref.Name + suffix}
}

func isReady(pod *corev1.Pod) bool {
	unready := func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady && c.Status != corev1.ConditionTrue }
	return pod.Status.Phase == corev1.PodRunning && !slices.ContainsFunc(pod.Status.Conditions, unready)
}

func waitsForFuse(pass *rules.Pass, m *mount, fuse cluster.Ref) []rules.Decision {
	opening := "waits to mount dataset " + m.ref.Name
	decision := rules.Decision{
		Outcome: rules.Block, Cause: rules.NotStarted, Refines: true, WaitingHelps: true, Field: "spec.volumes",
		Headline: fmt.Sprintf("%s: its FUSE pod %s is not ready", opening, fuse.Name),
		Summary:  fmt.Sprintf("The mount needs the dataset's FUSE pod on %s.", pass.Pod().Spec.NodeName),
		Fix:      "If it lasts, read the log of " + fuse.String() + ".",
		Waits:    &rules.Wait{For: []cluster.Ref{fuse}, Opening: opening + ", and"},
	}
	if event := events.Latest(pass.Cluster, pass.Object, events.OfKubelet...); event.Message != "" {
		decision.Because = []rules.Evidence{{Subject: rules.Subject{Kind: "The kubelet"}, Fact: "says: " + events.Brief(event.Message)}}
	}
	return []rules.Decision{decision}
}
