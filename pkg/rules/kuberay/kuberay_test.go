package kuberay_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/ruletest"
)

const (
	operator   = "managedBy: ray.io/kuberay-operator,"
	multiKueue = "managedBy: kueue.x-k8s.io/multikueue,"
	template   = "template: {spec: {containers: [{name: ray, image: ray}]}}"
	head       = "headGroupSpec: {rayStartParams: {}, " + template + "}"
	cron       = "apiVersion: ray.io/v1\nkind: RayCronJob\nmetadata: {name: rl, namespace: ml}\nspec: {jobTemplate: {rayClusterSpec: {" + head + "}}}"
)

func job(spec, clusterSpec string) string {
	return fmt.Sprintf("apiVersion: ray.io/v1\nkind: RayJob\nmetadata: {name: rl, namespace: ml}\nspec: {%s rayClusterSpec: {%s %s}}", spec, clusterSpec, head)
}

func workers(size string) string {
	return "workerGroupSpecs: [{groupName: gpu, " + size + ", rayStartParams: {}, " + template + "}],"
}

func autoscaled(metadata, size string) string {
	return "apiVersion: ray.io/v1\nkind: RayCluster\nmetadata: {name: rl, namespace: ml" + metadata + "}\nspec: {enableInTreeAutoscaling: true, " + workers(size) + head + "}"
}

func TestFindingsAndTheirEdits(t *testing.T) {
	const lastApplied = `, annotations: {kubectl.kubernetes.io/last-applied-configuration: '{"spec":{"workerGroupSpecs":[{"groupName":"gpu","replicas":6}]}}'}`
	for name, tc := range map[string]struct {
		ruletest.Case
		want string
	}{
		"well-formed":           {ruletest.Case{Input: job(operator, workers("replicas: 2"))}, ""},
		"empty value":           {ruletest.Case{Input: job(`managedBy: "",`, "")}, "deny kuberay/managed-by-value spec.managedBy"},
		"near miss":             {ruletest.Case{Input: job("managedby: ray.io/kuberay-operator,", "")}, "warn kuberay/field-type spec.managedby"},
		"wrong type":            {ruletest.Case{Input: job("", workers(`replicas: "2"`))}, "deny kuberay/field-type spec.rayClusterSpec.workerGroupSpecs[0].replicas"},
		"before the field":      {ruletest.Case{Input: job(operator, ""), Assume: "kuberay=v1.2.2"}, "deny kuberay/managed-by-unknown spec.managedBy"},
		"null before the field": {ruletest.Case{Input: job("managedBy: null,", ""), Assume: "kuberay=v1.2.2", Replace: true}, "deny kuberay/managed-by-unknown spec.managedBy"},
		"apply sends no null":   {ruletest.Case{Input: job("managedBy: null,", ""), Assume: "kuberay=v1.2.2"}, ""},
		"beside jobTemplate":    {ruletest.Case{Input: strings.Replace(cron, "{jobTemplate", "{"+operator+" jobTemplate", 1)}, "deny kuberay/managed-by-unknown spec.managedBy"},
		"deprecated version":    {ruletest.Case{Input: strings.Replace(job("", ""), "/v1", "/v1alpha1", 1)}, "warn kuberay/api-version apiVersion"},
		"changed value":         {ruletest.Case{Input: job(multiKueue, ""), Cluster: job(operator, "")}, "deny kuberay/managed-by-immutable spec.managedBy"},
		"no queue":              {ruletest.Case{Input: job(multiKueue, "")}, "block kuberay/reconciler spec.managedBy"},
		"on the cluster spec":   {ruletest.Case{Input: job("", multiKueue)}, "block kuberay/reconciler spec.rayClusterSpec.managedBy"},
		"autoscaler undone":     {ruletest.Case{Input: autoscaled("", "replicas: 2"), Cluster: autoscaled("", "replicas: 6")}, "warn kuberay/autoscaled-replicas spec.workerGroupSpecs[0].replicas"},
		"the author's resize":   {ruletest.Case{Input: autoscaled("", "replicas: 2"), Cluster: autoscaled(lastApplied, "replicas: 6")}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			if tc.want == "" {
				ruletest.Expect(t, tc.Run(t))
				return
			}
			ruletest.Expect(t, tc.Run(t), tc.want)
			ruletest.Expect(t, tc.Fixed(t))
		})
	}
}

func TestOtherFindings(t *testing.T) {
	const deployment = "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: op, namespace: ray}\nspec: {template: {spec: {containers: [{name: op, image: 'mirror:5000/kuberay/operator:v1.7.0', args: [%s]}]}}}"
	for name, tc := range map[string]struct {
		ruletest.Case
		want []string
	}{
		"field removed":      {ruletest.Case{Input: job("", ""), Cluster: job(multiKueue, ""), Replace: true}, []string{"warn kuberay/managed-by-handover spec.managedBy"}},
		"field added":        {ruletest.Case{Input: job(multiKueue, ""), Cluster: job("", "")}, []string{"warn kuberay/managed-by-handover spec.managedBy", "block kuberay/reconciler spec.managedBy"}},
		"long name":          {ruletest.Case{Input: strings.Replace(job("", ""), "name: rl", "name: "+strings.Repeat("a", 48), 1)}, []string{"block kuberay/name-length metadata.name"}},
		"unmodelled version": {ruletest.Case{Input: strings.Replace(job("", ""), "/v1", "/v2", 1)}, []string{"unknown kuberay/field-type apiVersion"}},
		"cron gate off":      {ruletest.Case{Input: cron, Cluster: fmt.Sprintf(deployment, "")}, []string{"block kuberay/cron-job-gate kind"}},
		"cron gate on":       {ruletest.Case{Input: cron, Cluster: fmt.Sprintf(deployment, "--feature-gates=RayCronJob=true")}, nil},
		"cron too early":     {ruletest.Case{Input: cron, Assume: "kuberay=v1.5.2"}, []string{"deny kuberay/api-version kind"}},
		"cron after upgrade": {ruletest.Case{Input: cron, Assume: "kuberay=v1.6.0"}, nil},
		"a job in its place": {ruletest.Case{Input: job("", ""), Assume: "kuberay=v1.5.2"}, nil},
	} {
		t.Run(name, func(t *testing.T) { ruletest.Expect(t, tc.Run(t), tc.want...) })
	}
}

func TestDerivedPods(t *testing.T) {
	for name, tc := range map[string]struct {
		input string
		want  []string
	}{
		"clamped, times hosts": {job("", workers("replicas: 9, maxReplicas: 3, numOfHosts: 2")), []string{"1 rl-head", "6 rl-gpu", "1 rl-submitter"}},
		"raised to minimum":    {job("submissionMode: HTTPMode,", workers("minReplicas: 2")), []string{"1 rl-head", "2 rl-gpu"}},
		"suspended group":      {job("submissionMode: HTTPMode,", workers("replicas: 2, suspend: true")), []string{"1 rl-head", "0 rl-gpu"}},
		"suspended job":        {job("suspend: true, shutdownAfterJobFinishes: true,", ""), nil},
		"skipped":              {job(multiKueue, ""), nil},
	} {
		t.Run(name, func(t *testing.T) {
			var got []string
			for _, pod := range (ruletest.Case{Input: tc.input}).Run(t).Derived {
				got = append(got, fmt.Sprint(*pod.Count, " ", pod.Subject.Name))
			}
			if diff := cmp.Diff(tc.want, got); diff != "" {
				t.Errorf("pods (-want +got):\n%s", diff)
			}
		})
	}
}

func TestAMissingQueueTakesNoQuota(t *testing.T) {
	input := strings.Replace(job(multiKueue+" shutdownAfterJobFinishes: true,", ""), "namespace: ml", "namespace: ml, labels: {kueue.x-k8s.io/queue-name: gone}", 1)
	result := ruletest.Case{Input: input, Cluster: ruletest.EmptyCluster, Assume: "kueue=v0.19.2 kuberay=v1.7.0"}.Run(t)
	if summary := ruletest.Decision(t, result, "kuberay/reconciler").Summary; !strings.Contains(summary, "Its queue leads to no MultiKueue admission check.") {
		t.Errorf("summary: %s", summary)
	}
}

func TestAnOlderCRDDropsWhatKueueSets(t *testing.T) {
	const kueue = "{apiVersion: kueue.x-k8s.io/v1beta2, kind: "
	queue := ruletest.Join(
		kueue+"LocalQueue, metadata: {name: q, namespace: ml}, spec: {clusterQueue: q}}",
		kueue+"ClusterQueue, metadata: {name: q}, spec: {namespaceSelector: {}, admissionChecksStrategy: {admissionChecks: [{name: far}]}}}",
		kueue+"AdmissionCheck, metadata: {name: far}, spec: {controllerName: kueue.x-k8s.io/multikueue}}")
	service := "{apiVersion: ray.io/v1, kind: RayService, metadata: {name: s, namespace: ml, labels: {kueue.x-k8s.io/queue-name: q}}, spec: {rayClusterConfig: {" + head + "}}}"
	for release, kept := range map[string]bool{"v1.5.2": false, "v1.6.0": true} {
		result := ruletest.Case{Input: service, Cluster: queue, Assume: "kueue=v0.19.2 kuberay=" + release}.Run(t)
		if _, set := result.Object["spec"].(map[string]any)["managedBy"]; set != kept {
			t.Errorf("KubeRay %s: spec.managedBy is set: %t, want %t", release, set, kept)
		}
	}
}
