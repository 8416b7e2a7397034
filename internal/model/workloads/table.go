package workloads

import (
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
)

var (
	v1            = []string{"v1"}
	oneTemplate   = []string{"spec.template"}
	replicated    = []string{"spec.replicas", "spec.selector"}
	suspend       = []string{"spec.suspend"}
	viaJobs       = []schema.GroupKind{kinds.Job}
	viaReplicated = []schema.GroupKind{kinds.Deployment, kinds.LeaderWorkerSet, kinds.ReplicaSet, kinds.StatefulSet, kinds.Pod}
	trainingEnd   = &Ends{Succeeded: []string{"Succeeded"}, Failed: []string{"Failed"}}
)

// Table describes the workload kinds that need no system of their own. A new kind is one entry here.
var Table = []Kind{{
	GroupKind: kinds.Deployment, Versions: v1, Templates: oneTemplate, Fields: replicated, PodSets: deploymentPods,
	Between: []schema.GroupKind{kinds.ReplicaSet}, RollsOut: true, QueuedByReplica: true, Recorded: true,
}, {
	GroupKind: kinds.ReplicaSet, Versions: v1, Templates: oneTemplate, Fields: replicated, PodSets: replicaSetPods,
	RollsOut: true, QueuedByReplica: true, Recorded: true,
}, {
	GroupKind: kinds.ReplicationController, Versions: v1, Templates: oneTemplate, Fields: replicated, PodSets: replicaSetPods, RollsOut: true,
}, {
	GroupKind: kinds.StatefulSet, Versions: v1, Templates: oneTemplate, PodSets: statefulSetPods, StatefulSetName: Name,
	Fields:   slices.Concat(replicated, claimFields("spec.volumeClaimTemplates"), []string{"spec.ordinals", "spec.podManagementPolicy"}),
	RollsOut: true, Recorded: true,
}, {
	GroupKind: kinds.DaemonSet, Versions: v1, Templates: oneTemplate, Fields: []string{"spec.selector"}, PodSets: daemonSetPods,
	RollsOut: true, QueuedByReplica: true, Recorded: true,
}, {
	GroupKind: kinds.Job, Versions: v1, Templates: oneTemplate, Fields: jobFields("spec"), PodSets: jobPods,
	Suspend: suspend, Ends: &Ends{Succeeded: []string{"Complete"}, Failed: []string{"Failed"}}, Recorded: true,
}, {
	GroupKind: kinds.CronJob, Versions: v1, Templates: []string{"spec.jobTemplate.spec.template"}, PodSets: cronJobPods,
	Fields:  append(jobFields("spec.jobTemplate.spec"), "spec.jobTemplate.metadata.labels"),
	Suspend: suspend, Ends: &Ends{}, Between: viaJobs, RollsOut: true, Timed: true,
}, {
	GroupKind: kinds.JobSet, Versions: []string{"v1alpha2"}, Shape: shapeOf[jobSetSpec](),
	Templates: []string{"spec.replicatedJobs[*].template.spec.template"}, Fields: jobSetFields, PodSets: jobSetPods,
	Suspend: suspend, Ends: &Ends{Succeeded: []string{"Completed"}, Failed: []string{"Failed"}}, Between: viaJobs,
}, {
	GroupKind: kinds.LeaderWorkerSet, Versions: v1, Shape: shapeOf[leaderWorkerSpec](),
	Templates: []string{leaderTemplate, workerTemplate}, Fields: leaderWorkerFields, PodSets: leaderWorkerPods, StatefulSetName: lastGroupName,
	Between: []schema.GroupKind{kinds.StatefulSet, kinds.Pod}, RollsOut: true, QueuedByReplica: true,
}, {
	GroupKind: kinds.PyTorchJob, Versions: v1, Shape: shapeOf[kubeflowSpec](),
	Templates: []string{"spec.pytorchReplicaSpecs[*].template"}, PodSets: pyTorchPods,
	Fields:  []string{"spec.pytorchReplicaSpecs[*].replicas", "spec.elasticPolicy.minReplicas"},
	Suspend: []string{"spec.runPolicy.suspend"}, Ends: trainingEnd,
}, {
	GroupKind: kinds.MPIJob, Versions: []string{"v1", "v2beta1"}, Shape: shapeOf[kubeflowSpec](),
	Templates: []string{"spec.mpiReplicaSpecs[*].template"}, Fields: []string{"spec.mpiReplicaSpecs[*].replicas"}, PodSets: mpiPods,
	Suspend: []string{"spec.runPolicy.suspend"}, Ends: trainingEnd, Between: viaJobs,
}, volcanoJob, trainJob, inferenceService, llmService, dynamoGraph}

// custom is the shape of a custom kind.
type custom[Spec any] struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     Spec              `json:"spec"`
}

func shapeOf[Spec any]() reflect.Type { return reflect.TypeFor[custom[Spec]]() }

// each gives the paths of some fields below a parent.
func each(parent string, fields ...string) (paths []string) {
	for _, field := range fields {
		paths = append(paths, parent+"."+field)
	}
	return paths
}
