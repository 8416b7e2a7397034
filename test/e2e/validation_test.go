//go:build e2e

package e2e

import (
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/ruletest"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

var damageSeed = flag.Uint64("damage-seed", 1, "The seed of the damaged workloads.")

const guardedNamespaces = `
{apiVersion: v1, kind: Namespace, metadata: {name: open}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: baseline, labels: {pod-security.kubernetes.io/enforce: baseline}}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: restricted, labels: {pod-security.kubernetes.io/enforce: restricted}}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: rationed}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: ranged}}
---
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: urgent}, value: 1000}
---
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: usual}, value: 10, globalDefault: true}
---
{apiVersion: v1, kind: LimitRange, metadata: {name: sizes, namespace: ranged}, spec: {limits: [
  {type: Container, max: {cpu: 4}, min: {cpu: 600m}, default: {cpu: 2}, maxLimitRequestRatio: {cpu: 2}}, {type: Pod, max: {memory: 2Gi}}]}}
---
{apiVersion: v1, kind: ResourceQuota, metadata: {name: all, namespace: rationed}, spec: {hard: {requests.cpu: 4, requests.nvidia.com/gpu: 8}}}
---
{apiVersion: v1, kind: ResourceQuota, metadata: {name: usual, namespace: rationed}, spec: {hard: {requests.nvidia.com/gpu: 0},
  scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: In, values: [usual]}]}}}
---
{apiVersion: v1, kind: ResourceQuota, metadata: {name: short, namespace: rationed}, spec: {hard: {pods: 0}, scopes: [Terminating]}}
`

func encode(t *testing.T, value any) string { return string(must[[]byte](t)(json.Marshal(value))) }

func stream(t *testing.T, objects []map[string]any) string {
	var texts []string
	for _, object := range objects {
		texts = append(texts, encode(t, object))
	}
	return "---\n" + ruletest.Join(texts...)
}

// countQuotas does the work of the quota controller, without which the server ignores a quota.
func (c *controlPlane) countQuotas(namespace string) {
	quotas := kubernetes.NewForConfigOrDie(c.restConfig()).CoreV1().ResourceQuotas(namespace)
	for _, quota := range must[*corev1.ResourceQuotaList](c.t)(quotas.List(c.t.Context(), metav1.ListOptions{})).Items {
		quota.Status = corev1.ResourceQuotaStatus{Hard: quota.Spec.Hard, Used: quota.Spec.Hard.DeepCopy()}
		for name, amount := range quota.Status.Used {
			amount.Set(0)
			quota.Status.Used[name] = amount
		}
		must[*corev1.ResourceQuota](c.t)(quotas.UpdateStatus(c.t.Context(), &quota, metav1.UpdateOptions{}))
	}
}

func (c *controlPlane) predict(objects string, flags ...string) []*rules.Result {
	var report struct{ Results []*rules.Result }
	answer := c.try(objects, append([]string{"gpupolicy", "explain", "-f", "-", "-o", "json"}, flags...)...)
	if json.Unmarshal([]byte(answer.stdout), &report) != nil || answer.code != 0 {
		c.t.Fatal(answer)
	}
	return report.Results
}

// agree holds each result's verdict to a dry run of its object, and returns how many the server refuses.
func (c *controlPlane) agree(results []*rules.Result, objects []map[string]any, damages map[string]string) (refused int) {
	answer := c.try(stream(c.t, objects), "apply", "--dry-run=server", "-o", "name", "-f", "-")
	for i, result := range results {
		name := fieldpath.String(objects[i], "metadata.name")
		verdict := rules.Admitted
		if !strings.Contains(answer.stdout, "/"+name+"\n") {
			verdict = rules.Denied
			refused++
		}
		for _, fault := range ruletest.Faults(result) {
			c.t.Error(fault)
		}
		if result.Verdict != verdict {
			_, reason, _ := strings.Cut(answer.stderr[max(strings.LastIndex(answer.stderr, `"`+name+`"`), 0):], " ")
			c.t.Errorf("with %s, the server's verdict is %s (%.300s), and ours: %s", damages[result.Subject.Name], verdict, reason, result.Summary)
		}
	}
	return refused
}

func TestDamagedWorkloadsGetTheServersVerdict(t *testing.T) {
	const each = 300
	c := startCluster(t)
	c.run(0, guardedNamespaces, "apply -f -")
	c.countQuotas("rationed")
	g := generator{rand.New(rand.NewPCG(*damageSeed, 0)), t}
	var stored, updates, creates []map[string]any
	damages := map[string]string{}
	for i := range each {
		name := fmt.Sprintf("old-%d", i)
		sound := g.workload("open", name, false)
		update, damage := g.damage(sound)
		stored, updates, damages[name] = append(stored, sound), append(updates, update), damage

		name = fmt.Sprintf("new-%d", i)
		create, damage := g.damage(g.workload("open", name, false))
		creates, damages[name] = append(creates, create), damage

		name = fmt.Sprintf("guarded-%d", i)
		namespace := pick(g, []string{"open", "baseline", "restricted", "rationed", "ranged", "absent"})
		creates = append(creates, g.workload(namespace, name, i%3 > 0))
	}
	c.run(0, stream(t, stored), "apply -f -")

	t.Run("updates", func(t *testing.T) {
		c := c.in(t)
		t.Logf("the server refuses %d of %d", c.agree(c.predict(stream(t, updates)), updates, damages), len(updates))
	})
	t.Run("creates and their pods", func(t *testing.T) {
		c := c.in(t)
		results := c.predict(stream(t, creates))
		t.Logf("the server refuses %d of %d", c.agree(results, creates, damages), len(creates))
		var derived []*rules.Result
		var pods []map[string]any
		for _, result := range results {
			for _, pod := range result.Derived {
				derived, pods = append(derived, pod), append(pods, pod.Object)
			}
		}
		t.Logf("the server refuses %d of %d pods", c.agree(derived, pods, damages), len(pods))
	})
	t.Run("nothing changed, against a snapshot", func(t *testing.T) {
		c := c.in(t)
		snapshot := c.write("snapshot.json", c.run(0, "", "gpupolicy snapshot -n open").stdout)
		for _, flags := range [][]string{nil, {"--snapshot", snapshot}} {
			for _, result := range c.predict(stream(t, stored), flags...) {
				ruletest.Expect(t, result)
			}
		}
	})
}

func TestTheServersReleaseIsRead(t *testing.T) {
	const pod = `{apiVersion: v1, kind: Pod, metadata: {name: train}, spec: {containers: [{name: c, image: i}],
  resources: {limits: {cpu: 200}}, resourceClaims: [{name: gpu, resourceClaimTemplateName: gpu}]}}`
	const node = `{apiVersion: v1, kind: Node, metadata: {name: small}, status: {allocatable: {cpu: 8, pods: 110}}}`
	c := startCluster(t, "--emulated-version=1.31")
	c.run(0, node, "create -f -")
	snapshot := c.write("snapshot.json", c.run(0, "", "gpupolicy snapshot").stdout)
	for _, source := range []string{"", " --snapshot " + snapshot} {
		answer := c.run(0, "---\n"+pod, "gpupolicy check -f -"+source)
		expect(t, answer.stdout, "v1.31 does not keep spec.resources", "v1.31 does not keep spec.resourceClaims")
		expect(t, answer.stderr, "Kubernetes v1.31")
	}
}

func TestMissingReferencesOnALiveCluster(t *testing.T) {
	const job = "---\n{apiVersion: batch/v1, kind: Job, metadata: {name: tune, namespace: %s}, spec: {template: {spec: " +
		"{restartPolicy: Never, serviceAccountName: %s, containers: [{name: c, image: i, envFrom: [{configMapRef: {name: %s}}]}]}}}}"
	c := startCluster(t)
	c.run(0, "", "create namespace ml")
	c.run(0, "", "create serviceaccount trainer -n ml")
	c.run(0, "", "create configmap train-config -n ml --from-literal=token=canary")
	taken := c.run(0, "", "gpupolicy snapshot -A").stdout
	forbid(t, taken, "canary")
	for _, source := range []string{"", " --snapshot " + c.write("snapshot.json", taken)} {
		run := func(code int, namespace, account, config string) string {
			return c.run(code, fmt.Sprintf(job, namespace, account, config), "gpupolicy check -f -"+source).stdout
		}
		run(0, "ml", "trainer", "train-config")
		expect(t, run(1, "mll", "trainer", "train-config"), "Namespace mll does not exist", "Did you mean ml?")
		expect(t, run(1, "ml", "trainers", "train-config"), "ServiceAccount ml/trainers does not exist", "Did you mean trainer?")
		expect(t, run(1, "ml", "default", "train-cfg"), "ConfigMap ml/train-cfg does not exist", "Did you mean train-config?")
	}
}

func TestMutatingPoliciesAgreeWithTheServer(t *testing.T) {
	const policy = `---
{apiVersion: admissionregistration.k8s.io/v1beta1, kind: MutatingAdmissionPolicy, metadata: {name: %[1]s}, spec: {reinvocationPolicy: %[2]s,
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]}, mutations: [%[3]s]}}
---
{apiVersion: admissionregistration.k8s.io/v1beta1, kind: MutatingAdmissionPolicyBinding, metadata: {name: %[1]s}, spec: {policyName: %[1]s}}
`
	const pod = "---\n{apiVersion: v1, kind: Pod, metadata: {name: train}, spec: {containers: [{name: c, image: i}]}}"
	c := startCluster(t, "--feature-gates=MutatingAdmissionPolicy=true", "--runtime-config=admissionregistration.k8s.io/v1beta1=true")
	c.run(0, fmt.Sprintf(policy, "pool", "Never", `{patchType: ApplyConfiguration, applyConfiguration: {expression:
    'Object{metadata: Object.metadata{labels: {"pool": "a"}}, spec: Object.spec{containers: [Object.spec.containers{name: "c", workingDir: "/work"}]}}'}}`), "apply -f -")
	c.run(0, fmt.Sprintf(policy, "spot", "IfNeeded", `{patchType: JSONPatch, jsonPatch: {expression:
    '[JSONPatch{op: "add", path: "/spec/tolerations/-", value: Object.spec.tolerations{key: "spot", operator: "Exists"}}]'}}`), "apply -f -")
	c.eventually("both policies act", func() bool {
		stored := c.try(pod, "create", "--dry-run=server", "-o", "yaml", "-f", "-").stdout
		return strings.Contains(stored, "pool: a") && strings.Contains(stored, "key: spot")
	})
	answer := c.run(1, pod, "gpupolicy diff --dry-run=server -f -")
	expect(t, answer.stdout, "MutatingAdmissionPolicy pool", "+    pool: a", "key: spot", "agrees with the prediction")
}
