package workloads_test

import (
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/workloads"
)

type object = map[string]any

var template = object{"spec": object{"containers": []any{object{"name": "main", "volumeMounts": []any{object{"name": "data"}}}}}}

func kindOf(kind schema.GroupKind) *workloads.Kind {
	return &workloads.Table[slices.IndexFunc(workloads.Table, func(k workloads.Kind) bool { return k.GroupKind == kind })]
}

func setsOf(kind schema.GroupKind, spec object, annotations object) []workloads.PodSet {
	metadata := object{"name": "w", "namespace": "ml", "annotations": annotations}
	return kindOf(kind).PodSets(&unstructured.Unstructured{Object: object{"metadata": metadata, "spec": spec}})
}

func jobs(replicas, parallelism int64) object {
	return object{"replicatedJobs": []any{object{"name": "j", "replicas": replicas, "template": object{"spec": object{"parallelism": parallelism, "template": template}}}}}
}

func TestCounts(t *testing.T) {
	type counts struct {
		Name                     string
		Count, Replicas, Minimum int64
	}
	roles := object{"Launcher": object{"template": template}, "Worker": object{"template": template}}
	for name, tc := range map[string]struct {
		kind schema.GroupKind
		spec object
		want []counts
	}{
		"one replica by default":      {kinds.Deployment, object{"template": template}, []counts{{"main", 1, 0, 0}}},
		"no template":                 {kinds.Deployment, object{}, nil},
		"completions cap parallelism": {kinds.Job, object{"parallelism": int64(5), "completions": int64(2), "template": template}, []counts{{"main", 2, 0, 0}}},
		"the Jobs of a set":           {kinds.JobSet, jobs(3, 2), []counts{{"j", 6, 3, 0}}},
		"an MPIJob has no worker":     {kinds.MPIJob, object{"mpiReplicaSpecs": roles}, []counts{{"launcher", 1, 0, 1}, {"worker", 0, 0, 0}}},
		"an elastic PyTorchJob": {
			kinds.PyTorchJob, object{"elasticPolicy": object{"minReplicas": int64(2)}, "pytorchReplicaSpecs": object{"Worker": object{"replicas": int64(4), "template": template}}},
			[]counts{{"worker", 4, 0, 2}},
		},
		"a leader is one of its group": {
			kinds.LeaderWorkerSet, object{"replicas": int64(2), "leaderWorkerTemplate": object{"size": int64(3), "leaderTemplate": template, "workerTemplate": template}},
			[]counts{{"leader", 2, 2, 1}, {"worker", 4, 2, 2}},
		},
	} {
		t.Run(name, func(t *testing.T) {
			var got []counts
			for _, set := range setsOf(tc.kind, tc.spec, nil) {
				got = append(got, counts{set.Name, set.Count, set.Replicas, set.Minimum})
			}
			if diff := cmp.Diff(tc.want, got); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestWhatTheControllerAdds(t *testing.T) {
	const exclusive, byLabel = "alpha.jobset.sigs.k8s.io/exclusive-topology", "alpha.jobset.sigs.k8s.io/node-selector"
	claims := []any{object{"metadata": object{"name": "data"}}}
	const claimName = "spec.volumes[data].persistentVolumeClaim.claimName"
	sharing := jobs(1, 1)
	sharing["volumeClaimPolicies"] = []any{object{"templates": claims}}
	for name, tc := range map[string]struct {
		kind              schema.GroupKind
		spec, annotations object
		field             string
		want              any
	}{
		"a Job's name":          {kinds.Job, object{"template": template}, nil, "metadata.labels[batch.kubernetes.io/job-name]", "w"},
		"a manual selector":     {kinds.Job, object{"manualSelector": true, "template": template}, nil, "metadata.labels[job-name]", nil},
		"the first ordinal":     {kinds.StatefulSet, object{"ordinals": object{"start": int64(3)}, "volumeClaimTemplates": claims, "template": template}, nil, claimName, "data-w-3"},
		"a group's claim":       {kinds.LeaderWorkerSet, object{"leaderWorkerTemplate": object{"volumeClaimTemplates": claims, "workerTemplate": template}}, nil, claimName, "data-w-0"},
		"a set's shared claim":  {kinds.JobSet, sharing, nil, claimName, "data-w"},
		"a daemon's toleration": {kinds.DaemonSet, object{"template": template}, nil, "spec.tolerations[0].effect", "NoExecute"},
		"an exclusive topology": {
			kinds.JobSet, jobs(1, 1), object{exclusive: "rack"}, "spec.affinity.podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution[0].topologyKey", "rack",
		},
		"nodes that are labelled": {kinds.JobSet, jobs(1, 1), object{exclusive: "rack", byLabel: ""}, "spec.nodeSelector[alpha.jobset.sigs.k8s.io/namespaced-job]", "ml_w-j-0"},
		"and tainted for a Job":   {kinds.JobSet, jobs(1, 1), object{exclusive: "rack", byLabel: ""}, "spec.tolerations[0].key", "alpha.jobset.sigs.k8s.io/no-schedule"},
		"need no affinity":        {kinds.JobSet, jobs(1, 1), object{exclusive: "rack", byLabel: ""}, "spec.affinity", nil},
	} {
		t.Run(name, func(t *testing.T) {
			set := setsOf(tc.kind, tc.spec, tc.annotations)[0]
			if got := fieldpath.Get(set.Pod(set.Template, "ml", "w").Object, tc.field); got != tc.want {
				t.Errorf("%s is %v, want %v", tc.field, got, tc.want)
			}
		})
	}
}
