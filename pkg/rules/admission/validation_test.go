package admission_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/ruletest"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

const plain = "containers: [{name: c, image: i}]"

func pod(spec string) string {
	return "{apiVersion: v1, kind: Pod, metadata: {name: w, namespace: ml}, spec: {" + spec + "}}"
}

func container(fields string) string { return "containers: [{name: c, image: i, " + fields + "}]" }

func job(podSpec string) string {
	return "{apiVersion: batch/v1, kind: Job, metadata: {name: w, namespace: ml}, spec: {template: {spec: {" + podSpec + "}}}}"
}

func apps(kind, spec, podSpec string) string {
	return fmt.Sprintf("{apiVersion: apps/v1, kind: %s, metadata: {name: w, namespace: ml}, spec: {%s, template: {metadata: {labels: {app: a}}, spec: {%s}}}}", kind, spec, podSpec)
}

const selector = "selector: {matchLabels: {app: a}}"

// finding is what a case must give: one finding, and words that it must have.
type finding struct{ want, says string }

func (f finding) check(t *testing.T, result *rules.Result) rules.Decision {
	t.Helper()
	if f.want == "" {
		ruletest.Expect(t, result)
		return rules.Decision{}
	}
	ruletest.Expect(t, result, f.want)
	decision := ruletest.Decision(t, result, strings.Fields(f.want)[1])
	if text := decision.Summary + " " + decision.Fix; !strings.Contains(text, f.says) {
		t.Errorf("%q lacks %q", text, f.says)
	}
	return decision
}

func TestSlipsAndTheirFixes(t *testing.T) {
	const (
		ofPod     = "deny workload/invalid-pod "
		ofOwner   = "deny workload/invalid "
		resources = "deny placement/invalid-resources spec.containers[0].resources."
	)
	for name, tc := range map[string]struct {
		input, want, says string
		// byHand is set where the fix is no edit.
		byHand bool
	}{
		"a privileged pod":       {input: pod(container("securityContext: {privileged: true}"))},
		"a generated name":       {input: strings.Replace(job("restartPolicy: Never, "+plain), "name: w", "generateName: w-", 1)},
		"no restartPolicy":       {input: job(plain), want: ofPod + "spec.template.spec.restartPolicy", says: "restartPolicy: Never"},
		"a Deployment that ends": {input: apps("Deployment", selector, "restartPolicy: Never, "+plain), want: ofPod + "spec.template.spec.restartPolicy", says: "use a Job"},
		"no selector":            {input: apps("DaemonSet", "minReadySeconds: 1", plain), want: ofOwner + "spec.selector", says: "has no selector"},
		"a selector that misses": {input: apps("Deployment", "selector: {matchLabels: {app: b}}", plain), want: ofOwner + "spec.template.metadata.labels[app]", says: "app=b"},
		"Recreate that rolls":    {input: apps("Deployment", selector+", strategy: {type: Recreate, rollingUpdate: {}}", plain), want: ofOwner + "spec.strategy.rollingUpdate"},
		"a misspelt strategy":    {input: apps("Deployment", selector+", strategy: {type: recreate}", plain), want: ofOwner + "spec.strategy.type", says: "Write Recreate"},
		"a near volume":          {input: pod(container("volumeMounts: [{name: shm, mountPath: /s}]") + ", volumes: [{name: dshm}]"), want: ofPod + "spec.containers[0].volumeMounts[0].name", says: "Write dshm"},
		"a volume with a fault":  {input: pod(container("volumeMounts: [{name: v, mountPath: /s}]") + ", volumes: [{name: v, hostPath: {}}]"), want: ofPod + "spec.volumes[0].hostPath.path", byHand: true},
		"no image":               {input: pod("containers: [{name: c}]"), want: ofPod + "spec.containers[0].image", byHand: true},
		"no container":           {input: pod(""), want: ofPod + "spec.containers", byHand: true},
		"a misspelt containers":  {input: pod("container: [{name: c, image: i}]"), want: "deny workload/unknown-field spec.container"},
		"a container's name":     {input: pod("containers: [{name: My_App, image: i}]"), want: ofPod + "spec.containers[0].name", says: "my-app"},
		"a name twice":           {input: pod("containers: [{name: c, image: i}, {name: c, image: i}]"), want: ofPod + "spec.containers[1].name", says: "used twice", byHand: true},
		"a long port name":       {input: pod(container("ports: [{name: prometheus-metrics, containerPort: 1}]")), want: ofPod + "spec.containers[0].ports[0].name", says: "15", byHand: true},
		"an empty probe":         {input: pod(container("livenessProbe: {periodSeconds: 1}")), want: ofPod + "spec.containers[0].livenessProbe", says: "httpGet", byHand: true},
		"a value and a source":   {input: pod(container("env: [{name: A, value: v, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}]")), want: ofPod + "spec.containers[0].env[0].valueFrom", says: "both"},
		"Exists with a value":    {input: pod(plain + ", tolerations: [{key: k, operator: Exists, value: v}]"), want: ofPod + "spec.tolerations[0].value"},
		"a slash in a label":     {input: pod(plain + ", nodeSelector: {model: acme/chat}"), want: ofPod + "spec.nodeSelector[model]", says: "acme-chat"},
		"a bare gpu":             {input: pod(container("resources: {limits: {gpu: 1}}")), want: resources + "limits[gpu]", says: "Write nvidia.com/gpu"},
		"half a GPU":             {input: pod(container("resources: {limits: {nvidia.com/gpu: 0.5}}")), want: resources + "limits[nvidia.com/gpu]", says: "MIG", byHand: true},
		"a GPU without a limit":  {input: pod(container("resources: {requests: {nvidia.com/gpu: 1}}")), want: resources + "limits[nvidia.com/gpu]", says: "without a limit"},
		"above its limit":        {input: pod(container("resources: {requests: {cpu: 2}, limits: {cpu: 1}}")), want: resources + "limits[cpu]"},
		"a Job's long name": {
			input: strings.Replace(job("restartPolicy: Never, "+plain), "name: w", "name: "+strings.Repeat("w", 65), 1),
			want:  "deny workload/name metadata.name", says: "by 2 characters", byHand: true,
		},
		"a schedule": {
			input: `{apiVersion: batch/v1, kind: CronJob, metadata: {name: w}, spec: {schedule: "0 2 * *", jobTemplate: {spec: {template: {spec: {restartPolicy: Never, ` + plain + `}}}}}}`,
			want:  ofOwner + "spec.schedule", says: "five fields", byHand: true,
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := ruletest.Case{Input: tc.input, Verbatim: true}
			finding{tc.want, tc.says}.check(t, c.Run(t))
			if !tc.byHand {
				ruletest.Expect(t, c.Fixed(t))
			}
		})
	}
}

func TestOnlyThePodIsDeniedWhereTheServerAdmitsItsOwner(t *testing.T) {
	for name, tc := range map[string]struct{ input, field string }{
		"a custom kind": {
			"{apiVersion: kubeflow.org/v1, kind: PyTorchJob, metadata: {name: w}, spec: {pytorchReplicaSpecs: {Master: {template: {spec: {containers: [{name: c}]}}}}}}",
			"spec.containers[0].image",
		},
		"a check that only pods have": {apps("Deployment", selector, `containers: [{name: c, image: "i "}]`), "spec.containers[0].image"},
	} {
		t.Run(name, func(t *testing.T) {
			result := ruletest.Case{Input: tc.input, Verbatim: true}.Run(t)
			ruletest.Expect(t, result, "deny workload/invalid-pod "+tc.field)
			if result.Verdict != rules.Admitted {
				t.Errorf("the owner is %s", result.Verdict)
			}
		})
	}
}

// releasedSnapshot holds a Job as a snapshot does that does not state its fields.
const releasedSnapshot = `{"apiVersion": "v1", "kind": "List", "metadata": {"annotations": {"gpupolicy/snapshot-format": "1",
  "gpupolicy/coverage": "{\"complete\": [{\"kind\": \"Job.batch\"}, {\"kind\": \"Pod\"}, {\"kind\": \"Node\"}, {\"kind\": \"LimitRange\"}, {\"kind\": \"ResourceQuota\"}], \"groups\": [\"\", \"batch\"]}"}},
  "items": [{"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "w", "namespace": "ml", "uid": "u"}, "spec": {"parallelism": 1, "completions": 1, "template": {
    "metadata": {"labels": {"job-name": "w", "batch.kubernetes.io/job-name": "w", "controller-uid": "u", "batch.kubernetes.io/controller-uid": "u"}},
    "spec": {"containers": [{"name": "c", "resources": {"limits": {"cpu": "1"}}}], "volumes": [{"name": "v"}]}}}}]}`

func TestUpdates(t *testing.T) {
	tune := func(cpu int, token string) string {
		return job(fmt.Sprintf("restartPolicy: Never, volumes: [{name: v, hostPath: {path: /v}}], "+container("env: [{name: T, value: %s}], resources: {limits: {cpu: %d}}"), token, cpu))
	}
	const immutable = "deny workload/immutable "
	stateful := func(spec string) string { return apps("StatefulSet", selector+", "+spec, plain) }
	for name, tc := range map[string]struct{ stored, input, want string }{
		"an unchanged Job":               {tune(1, "canary"), tune(1, "canary"), ""},
		"a changed Job":                  {tune(1, "canary"), tune(1, "other"), immutable + "spec.template.spec.containers[0].env[0].value"},
		"unchanged, against a snapshot":  {releasedSnapshot, tune(1, "canary"), ""},
		"changed in what a snapshot has": {releasedSnapshot, tune(2, "canary"), immutable + "spec.template.spec.containers[0].resources.limits.cpu"},
		"invalid, against a snapshot":    {releasedSnapshot, strings.Replace(tune(1, "canary"), "Never", "Always", 1), "deny workload/invalid-pod spec.template.spec.restartPolicy"},
		"a dump that leaves much out":    {job("containers: [{name: c}]"), job("restartPolicy: Never, " + plain), ""},
		"a change that is allowed":       {stateful("replicas: 1"), stateful("replicas: 2"), ""},
		"only the one that is not":       {stateful("replicas: 1, serviceName: a"), stateful("replicas: 2, serviceName: b"), immutable + "spec.serviceName"},
	} {
		t.Run(name, func(t *testing.T) {
			decision := finding{want: tc.want}.check(t, ruletest.Case{Input: tc.input, Cluster: tc.stored, Verbatim: true}.Run(t))
			if strings.Contains(decision.Summary, "canary") {
				t.Errorf("a stored value is quoted: %s", decision.Summary)
			}
		})
	}
}

func TestReleases(t *testing.T) {
	object := func(apiVersion, kind string) string {
		return fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: w}}", apiVersion, kind)
	}
	const denied = "deny admission/api-version apiVersion"
	flowSchema, deviceClass := object("flowcontrol.apiserver.k8s.io/v1beta3", "FlowSchema"), object("resource.k8s.io/v1", "DeviceClass")
	newer := object("admissionregistration.k8s.io/v1", "MutatingAdmissionPolicy")
	for name, tc := range map[string]struct {
		input, release, want, says string
		noted                      bool
	}{
		"removed long ago":     {input: object("extensions/v1beta1", "Ingress"), want: denied, says: "networking.k8s.io/v1,"},
		"without a successor":  {input: object("policy/v1beta1", "PodSecurityPolicy"), want: denied, says: "Remove the object"},
		"removed lately":       {input: flowSchema, want: denied, says: "in v1.32", noted: true},
		"not yet removed":      {input: flowSchema, release: "v1.31"},
		"not yet there":        {input: deviceClass, release: "v1.33.2", want: denied, says: "resource.k8s.io/v1beta2"},
		"newer than a default": {input: newer, noted: true},
		"a dropped field":      {input: pod(plain + ", resources: {limits: {cpu: 1}}"), release: "v1.33", want: "warn workload/dropped-field spec.resources"},
		"a field that stays":   {input: pod(plain + ", resources: {limits: {cpu: 1}}")},
		"dropped by a default": {input: pod(plain + ", hostnameOverride: h"), noted: true},
	} {
		t.Run(name, func(t *testing.T) {
			c := ruletest.Case{Input: tc.input}
			if tc.release != "" {
				c.Assume = "kubernetes=" + tc.release
			}
			engine := c.Engine(t)
			for result := range engine.Results() {
				finding{tc.want, tc.says}.check(t, result)
			}
			if notes := strings.Join(engine.Notes(), " "); strings.Contains(notes, "--assume kubernetes") != tc.noted {
				t.Errorf("notes: %s", notes)
			}
		})
	}
}
