package admission_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/ruletest"
)

func named(kind, name string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: %s, metadata: {name: %s, namespace: ml}}", kind, name)
}

func namespaceWith(metadata string) string {
	return "{apiVersion: v1, kind: Namespace, metadata: {" + metadata + "}}"
}

func quota(spec, used string) string {
	return "{apiVersion: v1, kind: ResourceQuota, metadata: {name: q, namespace: ml}, spec: {" + spec + "}, status: {used: {" + used + "}}}"
}

func TestAdmissionPlugins(t *testing.T) {
	const (
		defaultClass = "{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: usual}, value: 10, globalDefault: true}"
		ofClass      = "hard: {pods: 1}, scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: In, values: [usual]}]}"
		claim        = "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: w, namespace: ml}, spec: {resources: {requests: {storage: 2Ti}}}}"
		overQuota    = "deny placement/resource-quota "
	)
	level := func(mode, level string) string {
		return namespaceWith(fmt.Sprintf("name: ml, labels: {pod-security.kubernetes.io/%s: %s}", mode, level))
	}
	limits := func(item string) string {
		return "{apiVersion: v1, kind: LimitRange, metadata: {name: l, namespace: ml}, spec: {limits: [{" + item + "}]}}"
	}
	privileged := pod("containers: [{name: a, image: i}, {name: b, image: i, securityContext: {privileged: true}}]")
	sized := pod(container("resources: {requests: {cpu: 1}, limits: {cpu: 4}}"))
	for name, tc := range map[string]struct{ cluster, input, want, says string }{
		"a missing Namespace":       {namespaceWith("name: mll"), pod(plain), "deny admission/namespace metadata.namespace", "mll"},
		"one among the inputs":      {namespaceWith("name: mll"), ruletest.Join(pod(plain), namespaceWith("name: ml")), "", ""},
		"a dump without any":        {ruletest.EmptyCluster, pod(plain + ", serviceAccountName: a"), "", ""},
		"one that is going":         {namespaceWith(`name: ml, deletionTimestamp: "2026-01-01T00:00:00Z"`), pod(plain), "deny admission/namespace metadata.namespace", "being deleted"},
		"a missing account":         {named("ServiceAccount", "trainer"), pod(plain + ", serviceAccountName: trainer-sa"), "deny admission/service-account spec.serviceAccountName", "Write trainer"},
		"the account default":       {named("ServiceAccount", "trainer"), pod(plain + ", serviceAccountName: default"), "", ""},
		"accounts elsewhere":        {strings.Replace(named("ServiceAccount", "a"), "ml", "ops", 1), pod(plain + ", serviceAccountName: b"), "", ""},
		"an enforced level":         {level("enforce", "baseline"), privileged, "deny admission/pod-security spec.containers[1].securityContext.privileged", "baseline"},
		"a level that warns":        {level("warn", "baseline"), pod(plain + ", hostIPC: true"), "warn admission/pod-security spec.hostIPC", "hostIPC"},
		"a level that is met":       {level("enforce", "baseline"), pod(plain), "", ""},
		"a ratio":                   {limits("type: Container, maxLimitRequestRatio: {cpu: 2}"), sized, "deny placement/limit-range spec.containers[0].resources.limits[cpu]", "2 times"},
		"a pod's maximum":           {limits("type: Pod, max: {cpu: 2}"), sized, "deny placement/limit-range spec.containers", "at most 2"},
		"a claim's maximum":         {limits("type: PersistentVolumeClaim, max: {storage: 1Ti}"), claim, "deny placement/limit-range spec.resources.requests", "1Ti"},
		"a default supplies a GPU":  {limits("type: Container, default: {nvidia.com/gpu: 1}"), pod(container("resources: {requests: {nvidia.com/gpu: 1}}")), "", ""},
		"a priority of its own":     {defaultClass, pod(plain + ", priority: 99"), "deny placement/priority-class spec.priority", "usual is 10"},
		"an overhead of its own":    {ruletest.EmptyCluster, pod(plain + ", overhead: {cpu: 1}"), "deny placement/runtime-class spec.overhead", ""},
		"the default class's quota": {ruletest.Join(defaultClass, quota(ofClass, "pods: 1")), pod(plain), overQuota + "spec.containers", "1 of its 1 pods"},
		"outside the scope":         {quota(ofClass, "pods: 1"), pod(plain), "", ""},
		"a claim's quota":           {quota("hard: {requests.storage: 3Ti}", "requests.storage: 2Ti"), claim, overQuota + "spec", "needs 2Ti"},
		"a count of Jobs":           {quota("hard: {count/jobs.batch: 2}", "count/jobs.batch: 2"), job(plain), overQuota + "spec", "this Job"},
		"a Job that counts already": {ruletest.Join(quota("hard: {count/jobs.batch: 2}", "count/jobs.batch: 2"), job(plain)), job(plain), "", ""},
	} {
		t.Run(name, func(t *testing.T) {
			c := ruletest.Case{Input: tc.input, Cluster: tc.cluster}
			if (finding{tc.want, tc.says}).check(t, c.Run(t)).Edits != nil && !strings.Contains(tc.want, "namespace") {
				ruletest.Expect(t, c.Fixed(t))
			}
		})
	}
}

func TestReferences(t *testing.T) {
	const (
		blocked = "block admission/missing-reference spec."
		secret  = "{apiVersion: v1, kind: Secret, metadata: {name: hub, namespace: ml}, stringData: {TOKEN: canary}}"
	)
	stored := named("ConfigMap", "train-config")
	mounting := func(source string) string {
		return pod(container("volumeMounts: [{name: v, mountPath: /v}]") + ", volumes: [{name: v, " + source + "}]")
	}
	variable := func(source string) string { return pod(container("env: [{name: A, valueFrom: {" + source + "}}]")) }
	for name, tc := range map[string]struct{ cluster, input, want string }{
		"a near name":              {stored, mounting("configMap: {name: train-cfg}"), blocked + "volumes[0].configMap.name"},
		"in a projected volume":    {stored, mounting("projected: {sources: [{configMap: {name: train-cfg}}]}"), blocked + "volumes[0].projected.sources[0].configMap.name"},
		"an optional one":          {stored, mounting("configMap: {name: x, optional: true}"), ""},
		"the root certificate":     {stored, mounting("configMap: {name: kube-root-ca.crt}"), ""},
		"a volume nobody mounts":   {stored, pod(plain + ", volumes: [{name: v, configMap: {name: x}}]"), ""},
		"one among the inputs":     {stored, ruletest.Join(mounting("configMap: {name: x}"), named("ConfigMap", "x")), ""},
		"files show no absence":    {"", ruletest.Join(mounting("configMap: {name: x}"), stored), ""},
		"a stored one's keys":      {stored, variable("configMapKeyRef: {name: train-config, key: k}"), ""},
		"a Secret is never missed": {secret, variable("secretKeyRef: {name: other, key: k}"), ""},
		"an input's key":           {"", ruletest.Join(variable("secretKeyRef: {name: hub, key: token}"), secret), blocked + "containers[0].env[0].valueFrom.secretKeyRef.key"},
		"an input's item":          {"", ruletest.Join(mounting("secret: {secretName: hub, items: [{key: TOKENS, path: t}]}"), secret), blocked + "volumes[0].secret.items[0].key"},
	} {
		t.Run(name, func(t *testing.T) {
			c := ruletest.Case{Input: tc.input, Cluster: tc.cluster}
			finding{want: tc.want}.check(t, c.Run(t))
			ruletest.Expect(t, c.Fixed(t))
		})
	}
}
