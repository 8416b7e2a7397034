package workload_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/ruletest"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

const template = `{metadata: {labels: {fuse.serverful.fluid.io/inject: "true"}}, spec: {containers: [{name: main, image: i}]}}`

func object(apiVersion, kind, spec string) string {
	return fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata: {name: w, namespace: ml}\nspec: {%s}", apiVersion, kind, spec)
}

func TestEachTemplateGivesOnePod(t *testing.T) {
	withTemplate := strings.NewReplacer("@", template)
	for name, tc := range map[string]struct {
		apiVersion, spec string
		want             []string
	}{
		"Deployment":  {"apps/v1", "replicas: 2000000000, template: @", []string{"w 2000000000 spec.template"}},
		"ReplicaSet":  {"apps/v1", "template: @", []string{"w 1 spec.template"}},
		"StatefulSet": {"apps/v1", "replicas: 3, template: @", []string{"w 3 spec.template"}},
		"DaemonSet":   {"apps/v1", "template: @", []string{"w ? spec.template"}},
		"Job":         {"batch/v1", "parallelism: 4, completions: 2, template: @", []string{"w 2 spec.template"}},
		"CronJob":     {"batch/v1", "jobTemplate: {spec: {template: @}}", []string{"w 1 spec.jobTemplate.spec.template"}},
		"JobSet": {
			"jobset.x-k8s.io/v1alpha2", "replicatedJobs: [{name: a, template: {spec: {template: @}}}, {name: b, replicas: 2, template: {spec: {parallelism: 3, template: @}}}]",
			[]string{"w-a 1 spec.replicatedJobs[0].template.spec.template", "w-b 6 spec.replicatedJobs[1].template.spec.template"},
		},
		"LeaderWorkerSet": {
			"leaderworkerset.x-k8s.io/v1", "replicas: 2, leaderWorkerTemplate: {size: 4, leaderTemplate: @, workerTemplate: @}",
			[]string{"w-leader 2 spec.leaderWorkerTemplate.leaderTemplate", "w-worker 6 spec.leaderWorkerTemplate.workerTemplate"},
		},
		"PyTorchJob": {
			"kubeflow.org/v1", "pytorchReplicaSpecs: {Master: {template: @}, Worker: {replicas: 3, template: @}}",
			[]string{"w-master 1 spec.pytorchReplicaSpecs.Master.template", "w-worker 3 spec.pytorchReplicaSpecs.Worker.template"},
		},
		"MPIJob": {
			"kubeflow.org/v2beta1", "mpiReplicaSpecs: {Launcher: {template: @}, Worker: {replicas: 2, template: @}}",
			[]string{"w-launcher 1 spec.mpiReplicaSpecs.Launcher.template", "w-worker 2 spec.mpiReplicaSpecs.Worker.template"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			result := ruletest.Case{Input: object(tc.apiVersion, name, withTemplate.Replace(tc.spec))}.Run(t)
			ruletest.Expect(t, result)
			var got []string
			for _, pod := range result.Derived {
				count := "?"
				if pod.Count != nil {
					count = fmt.Sprint(*pod.Count)
				}
				got = append(got, pod.Subject.Name+" "+count+" "+pod.Template)
				if fieldpath.String(pod.Object, rules.PreferredTermsField+"[0].preference.matchExpressions[0].key") != "fluid.io/dataset-num" {
					t.Errorf("the pod webhook did not reach %s", pod.Subject)
				}
			}
			if diff := cmp.Diff(tc.want, got); diff != "" {
				t.Errorf("pods (-want +got):\n%s", diff)
			}
		})
	}
}

func TestMalformedObjects(t *testing.T) {
	const container = "containers: [{name: c, image: i}]"
	terms := func(list string) string {
		return object("v1", "Pod", container+", affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: ["+list+"]}}}")
	}
	for name, tc := range map[string]struct {
		input string
		want  []string
		stays bool
	}{
		"well-formed":           {input: object("v1", "Pod", container)},
		"null for a map":        {input: object("v1", "Pod", container+", nodeSelector: null")},
		"a number as text":      {input: object("apps/v1", "Deployment", `replicas: "2", template: {spec: {`+container+`}}`), want: []string{"deny workload/field-type spec.replicas"}},
		"a boolean as a label":  {input: object("batch/v1", "Job", "template: {metadata: {labels: {a: true}}, spec: {"+container+"}}"), want: []string{"deny workload/field-type spec.template.metadata.labels[a]"}},
		"no quantity":           {input: object("v1", "Pod", "containers: [{name: c, resources: {limits: {memory: 16GB}}}]"), want: []string{"deny workload/field-type spec.containers[0].resources.limits[memory]"}},
		"wrong case":            {input: object("v1", "Pod", container+", NodeSelector: {a: b}"), want: []string{"deny workload/unknown-field spec.NodeSelector"}},
		"kind in lower case":    {input: object("v1", "pod", container), want: []string{"deny workload/field-type kind"}},
		"no name of any kind":   {input: object("ray.io/v1", "RayJob.", ""), want: []string{"deny workload/field-type kind"}, stays: true},
		"no name":               {input: "{apiVersion: v1, kind: ConfigMap, metadata: {}}", want: []string{"deny workload/name metadata.name"}},
		"a name in capitals":    {input: "{apiVersion: v1, kind: Pod, metadata: {name: My_Pod}, spec: {" + container + "}}", want: []string{"deny workload/name metadata.name"}},
		"a role's name":         {input: "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: 'system:a'}}"},
		"only generateName":     {input: "{apiVersion: v1, kind: ConfigMap, metadata: {generateName: a-}}"},
		"an unmodelled version": {input: object("jobset.x-k8s.io/v9", "JobSet", ""), want: []string{"unknown workload/field-type apiVersion"}, stays: true},
		"no term":               {input: terms(""), want: []string{"deny workload/invalid-pod " + rules.RequiredTermsField}},
		"In without values":     {input: terms("{matchExpressions: [{key: a, operator: In}]}"), want: []string{"deny workload/invalid-pod " + rules.RequiredTermsField + "[0].matchExpressions[0]"}, stays: true},
		"a range":               {input: terms(`{matchExpressions: [{key: a, operator: Gt, values: ["4"]}, {key: a, operator: Lt, values: ["6"]}]}`)},
		"an empty range": {
			input: terms(`{matchExpressions: [{key: a, operator: Gt, values: ["4"]}, {key: a, operator: Lt, values: ["5"]}]}`),
			want:  []string{"warn workload/impossible-term " + rules.RequiredTermsField + "[0]"}, stays: true,
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := ruletest.Case{Input: tc.input}
			ruletest.Expect(t, c.Run(t), tc.want...)
			if !tc.stays {
				ruletest.Expect(t, c.Fixed(t))
			}
		})
	}
}

func TestTheLengthOfAStatefulSetsName(t *testing.T) {
	for length, want := range map[int][]string{52: nil, 53: {"warn workload/name-length metadata.name"}, 54: {"block workload/name-length metadata.name"}} {
		set := "{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: " + strings.Repeat("a", length) + "}, spec: {template: {spec: {containers: [{name: c}]}}}}"
		ruletest.Expect(t, ruletest.Case{Input: set}.Run(t), want...)
	}
}
