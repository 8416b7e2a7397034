//go:build e2e

package e2e

import (
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// tenancy adds a selector entry and a variable to pods labelled tenant=gold, and refuses those labelled tenant=banned.
func tenancy(w http.ResponseWriter, r *http.Request) {
	var review admissionv1.AdmissionReview
	if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Result: &metav1.Status{Message: "this tenant has no GPUs"}}
	if strings.Contains(string(review.Request.Object.Raw), `"tenant":"gold"`) {
		review.Response.Allowed, review.Response.PatchType = true, new(admissionv1.PatchTypeJSONPatch)
		review.Response.Patch = []byte(`[{"op":"add","path":"/spec/nodeSelector/pool","value":"gold"},{"op":"add","path":"/spec/containers/0/env/-","value":{"name":"TENANT","value":"gold"}}]`)
	}
	_ = json.NewEncoder(w).Encode(review)
}

const tenancyConfiguration = `
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: tenancy}
webhooks:
- name: tenancy.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  objectSelector: {matchExpressions: [{key: tenant, operator: Exists}]}
  rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
  clientConfig: {url: %q, caBundle: %s}
`

// ordinary has many fields that the server defaults or respells.
const ordinary = `
apiVersion: batch/v1
kind: Job
metadata: {name: tune, namespace: default}
spec:
  template:
    metadata: {labels: {%s}}
    spec:
      restartPolicy: Never
      hostNetwork: false
      nodeSelector: {kubernetes.io/os: linux}
      tolerations: [{key: nvidia.com/gpu, operator: Exists}]
      volumes: [{name: config, configMap: {name: config}}, {name: shm, emptyDir: {medium: Memory, sizeLimit: 1024Mi}}]
      containers:
      - name: tune
        image: tune:1
        ports: [{containerPort: 8080}]
        env: [{name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}]
        readinessProbe: {httpGet: {port: 8080}}
        volumeMounts: [{name: config, mountPath: /config}]
        resources: {limits: {nvidia.com/gpu: 1, cpu: 0.5, memory: 1e9}}
---
{apiVersion: v1, kind: Service, metadata: {name: tune, namespace: default}, spec: {selector: {app: tune}, ports: [{port: 80}]}}
`

func TestServerDryRun(t *testing.T) {
	c := startCluster(t)
	webhook := httptest.NewTLSServer(http.HandlerFunc(tenancy))
	defer webhook.Close()
	authority := base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: webhook.Certificate().Raw}))
	c.load(fmt.Sprintf(tenancyConfiguration, webhook.URL, authority))
	c.run(0, "", "create configmap config")
	c.eventually("the webhook is called", func() bool {
		return strings.Contains(c.try("", "run", "probe", "--image=i", "--labels=tenant=banned", "--dry-run=server").stderr, "no GPUs")
	})
	const diff = "gpupolicy diff --dry-run=server -f -"

	agreed := c.run(0, fmt.Sprintf(ordinary, "app: tune"), diff)
	expect(t, agreed.stdout, "agrees with the prediction")
	forbid(t, agreed.stdout, "differs", "tenancy.example.com")

	gold := fmt.Sprintf(ordinary, "tenant: gold")
	expect(t, c.run(0, gold, "gpupolicy diff -f -").stdout, "policy/unmodelled-webhook", "tenancy.example.com")
	changed := c.run(1, gold, diff)
	expect(t, changed.stdout, "+    pool: gold", "+    - name: TENANT")
	if added := strings.Count(changed.stdout, "\n+ ") + strings.Count(changed.stdout, "\n- "); added != 3 {
		t.Errorf("want only the webhook's three lines:\n%s", changed.stdout)
	}
	expect(t, c.run(2, fmt.Sprintf(ordinary, "tenant: banned"), diff).firstLine(), "denied", "this tenant has no GPUs")

	serverless := fmt.Sprintf(ordinary, `serverless.fluid.io/inject: "true"`)
	expect(t, c.run(0, serverless, diff).stdout, "creates ConfigMaps")
	for _, request := range c.requests(0, serverless, diff) {
		if !strings.HasPrefix(request, "GET ") && (!strings.Contains(request, "dryRun=All") || strings.Contains(request, "/pods")) {
			t.Errorf("sent %s", request)
		}
	}
	forbid(t, c.run(0, "", "get jobs,pods,services -o name").stdout, "tune")

	c.run(0, fmt.Sprintf(ordinary, "app: tune"), "apply -f -")
	forbid(t, c.run(0, fmt.Sprintf(ordinary, "app: tune"), diff).stdout, "differs")
	expect(t, c.with("dev", c.config("dev")).run(0, gold, diff).stdout, "The server gave no verdict")
}
