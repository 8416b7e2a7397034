package kueue

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

var (
	rayJob     = schema.GroupKind{Group: "ray.io", Kind: "RayJob"}
	rayCluster = schema.GroupKind{Group: "ray.io", Kind: "RayCluster"}
	rayService = schema.GroupKind{Group: "ray.io", Kind: "RayService"}
)

// integration is how Kueue handles one kind.
type integration struct {
	kind schema.GroupKind
	// framework is the kind's entry in integrations.frameworks.
	framework string
	// stock, if set, says in which releases the stock configuration lists the kind.
	stock *rules.Trait
	// byPods says that the kind is not suspended, and its pods are gated instead.
	byPods bool
	// suspend is the field that Kueue sets, where the table of workloads lacks the kind or names another first.
	suspend string
}

func trainingJob(kind, framework string) integration {
	return integration{kind: schema.GroupKind{Group: "kubeflow.org", Kind: kind}, framework: framework, stock: holdsTrainingJobs, suspend: "spec.runPolicy.suspend"}
}

var integrations = []integration{
	{kind: kinds.Job, framework: "batch/job"},
	{kind: kinds.JobSet, framework: "jobset.x-k8s.io/jobset"},
	{kind: kinds.MPIJob, framework: "kubeflow.org/mpijob"},
	{kind: kinds.PyTorchJob, framework: "kubeflow.org/pytorchjob", stock: holdsTrainingJobs},
	trainingJob("TFJob", "kubeflow.org/tfjob"),
	trainingJob("XGBoostJob", "kubeflow.org/xgboostjob"),
	trainingJob("PaddleJob", "kubeflow.org/paddlejob"),
	trainingJob("JAXJob", "kubeflow.org/jaxjob"),
	{kind: schema.GroupKind{Group: "trainer.kubeflow.org", Kind: "TrainJob"}, framework: "trainer.kubeflow.org/trainjob", suspend: "spec.suspend"},
	{kind: schema.GroupKind{Group: "workload.codeflare.dev", Kind: "AppWrapper"}, framework: "workload.codeflare.dev/appwrapper", suspend: "spec.suspend"},
	{kind: rayJob, framework: "ray.io/rayjob"},
	{kind: rayCluster, framework: "ray.io/raycluster"},
	{kind: rayService, framework: "ray.io/rayservice", stock: holdsRayServices, suspend: "spec.rayClusterConfig.suspend"},
	{kind: kinds.LeaderWorkerSet, framework: "leaderworkerset.x-k8s.io/leaderworkerset", stock: holdsPods, byPods: true},
	{kind: kinds.Pod, framework: "pod", stock: holdsPods, byPods: true},
	{kind: kinds.Deployment, framework: "deployment", stock: holdsPods, byPods: true},
	{kind: kinds.StatefulSet, framework: "statefulset", stock: holdsPods, byPods: true},
}

var heldKinds = func() (all []schema.GroupKind) {
	for _, entry := range integrations {
		all = append(all, entry.kind)
	}
	return all
}()

// integrationOf has no framework for a kind that Kueue does not know.
func integrationOf(kind schema.GroupKind) integration {
	if i := slices.Index(heldKinds, kind); i >= 0 {
		return integrations[i]
	}
	return integration{}
}

// suspendField is the field that holds a job back, or "".
func suspendField(pass *rules.Pass, object *unstructured.Unstructured) string {
	entry, described := integrationOf(kindOf(object)), pass.KindOf(object).Suspend
	if entry.suspend != "" || entry.byPods || len(described) == 0 {
		return entry.suspend
	}
	return described[0]
}

func (c *configuration) handles(pass *rules.Pass, kind schema.GroupKind) bool {
	entry := integrationOf(kind)
	switch listed := c.Integrations.Frameworks; {
	case entry.framework == "":
		return false
	case c.presence != cluster.Found:
		return entry.stock == nil || pass.Has(entry.stock)
	case listed == nil:
		// The long list is in the stock file, and is no default.
		return kind == kinds.Job
	case kind == kinds.Pod:
		// The kinds that are held through their pods switch this one on.
		return slices.ContainsFunc(integrations, func(other integration) bool { return other.byPods && slices.Contains(listed, other.framework) })
	default:
		return slices.Contains(listed, entry.framework)
	}
}
