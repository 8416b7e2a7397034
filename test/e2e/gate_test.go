//go:build e2e

package e2e

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

const gatedCluster = `
{apiVersion: v1, kind: Namespace, metadata: {name: ml}}
---
apiVersion: v1
kind: Node
metadata: {name: gpu-1, labels: {kubernetes.io/hostname: gpu-1, pool: h100}}
spec: {taints: [{key: dedicated, effect: NoSchedule}]}
status: {allocatable: {cpu: 64, memory: 512Gi, pods: 110, nvidia.com/gpu: 8}, capacity: {cpu: 64, memory: 512Gi, pods: 110, nvidia.com/gpu: 8}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: names}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [apps], apiVersions: [v1], operations: [CREATE], resources: [deployments]}]
  validations: [{expression: "object.metadata.name != 'banned'"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: names}
spec: {policyName: names, validationActions: [Deny]}
`

const (
	tolerant  = "tolerations: [{key: dedicated, operator: Exists}],"
	checkFile = "gpupolicy check -f -"
)

func deployment(name, inPodSpec string) string {
	return `{apiVersion: apps/v1, kind: Deployment, metadata: {name: ` + name + `, namespace: ml}, spec: {selector: {matchLabels: {a: b}},
		template: {metadata: {labels: {a: b}}, spec: {` + inPodSpec + ` containers: [{name: c, image: i, resources: {limits: {nvidia.com/gpu: 1}}}]}}}}`
}

func TestTheGateStaysShut(t *testing.T) {
	c := startCluster(t)
	c.load(gatedCluster)
	for name, test := range map[string]func(*testing.T, *controlPlane){
		"forbidden": reportsForbiddenReads, "failing": failsWithTheServer, "busy": waitsForABusyServer, "hanging": givesUpOnAHangingServer,
		"slow login": waitsForALogin, "no timeout": takesZeroForNoTimeout, "leaks": masksStoredValues,
		"removed fields": predictsRemovedFields, "server-side apply": mergesLikeServerSideApply,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, c.in(t))
		})
	}
}

// onReadsOf breaks the requests for a resource, or with "" all but those of discovery.
func onReadsOf(resource string, broken fault) fault {
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if strings.Count(r.URL.Path, "/") > 2 && strings.HasSuffix(r.URL.Path, resource) {
			broken(w, r, next)
			return
		}
		next.ServeHTTP(w, r)
	}
}

// plainly answers without Retry-After.
func plainly(code int) fault {
	return func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { w.WriteHeader(code) }
}

func times(n int64, broken fault) fault {
	var seen atomic.Int64
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if seen.Add(1) <= n {
			broken(w, r, next)
			return
		}
		next.ServeHTTP(w, r)
	}
}

func reportsForbiddenReads(t *testing.T, c *controlPlane) {
	for resource, file := range map[string]string{
		"nodes": deployment("intolerant", ""), "validatingadmissionpolicies": deployment("banned", tolerant), "validatingadmissionpolicybindings": deployment("banned", tolerant),
	} {
		c.run(1, file, checkFile)
		limited := c.behind(onReadsOf(resource, plainly(http.StatusForbidden)))
		expect(t, limited.run(0, file, checkFile).stdout, "(forbidden)", ": 1 unknown.")
		limited.run(1, file, checkFile+" --fail-on unknown")
		partial := c.write(resource+".json", limited.run(0, "", "gpupolicy snapshot -n ml").stdout)
		expect(t, c.run(1, file, checkFile+" --fail-on unknown --snapshot "+partial).stdout, "(forbidden)")
	}
}

func failsWithTheServer(t *testing.T, c *controlPlane) {
	file := deployment("fine", tolerant)
	for cause, broken := range map[string]fault{
		"401": onReadsOf("", plainly(http.StatusUnauthorized)), "500": onReadsOf("validatingadmissionpolicybindings", plainly(http.StatusInternalServerError)),
		"429": onReadsOf("nodes", plainly(http.StatusTooManyRequests)), "timed out": onReadsOf("nodes", hang),
	} {
		failing := c.behind(broken)
		const timeout = " --request-timeout 3s"
		checked := failing.run(2, file, checkFile+timeout)
		expect(t, checked.stderr, "error: the cluster failed", cause)
		expect(t, checked.stdout, "the cluster failed to answer.")
		failing.run(2, file, "gpupolicy diff -f -"+timeout)
		expect(t, failing.run(0, file, "gpupolicy explain -f -"+timeout).stderr, "Could not read", cause)
		if taken := failing.run(2, "", "gpupolicy snapshot -A"+timeout); taken.stdout != "" {
			t.Errorf("after %s, snapshot wrote %d bytes", cause, len(taken.stdout))
		}
	}
}

func waitsForABusyServer(t *testing.T, c *controlPlane) {
	for _, busy := range []fault{times(8, answering(http.StatusTooManyRequests, "TooManyRequests")), times(1, plainly(http.StatusServiceUnavailable))} {
		expect(t, c.behind(onReadsOf("nodes", busy)).run(1, deployment("intolerant", ""), checkFile).stdout, "dedicated")
	}
}

// givesUpOnAHangingServer counts the rounds of requests: one starts whenever none is waiting.
func givesUpOnAHangingServer(t *testing.T, c *controlPlane) {
	for line, code := range map[string]int{checkFile: 2, "gpupolicy snapshot -n ml": 2, "gpupolicy explain -f -": 0} {
		var waiting, rounds atomic.Int64
		c.behind(onReadsOf("", func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if waiting.Add(1) == 1 {
				rounds.Add(1)
			}
			defer waiting.Add(-1)
			hang(w, r, next)
		})).run(code, deployment("fine", tolerant), line+" --request-timeout 3s")
		if rounds.Load() > 2 {
			t.Errorf("%s waited for %d timeouts", line, rounds.Load())
		}
	}
}

func waitsForALogin(_ *testing.T, c *controlPlane) {
	config := c.config("admin")
	config.AuthInfos["user"] = &clientcmdapi.AuthInfo{Exec: &clientcmdapi.ExecConfig{
		APIVersion: "client.authentication.k8s.io/v1", InteractiveMode: clientcmdapi.NeverExecInteractiveMode,
		Command: c.write("slow", "#!/bin/sh\nsleep 6\n"+`echo '{"apiVersion":"client.authentication.k8s.io/v1","kind":"ExecCredential","status":{"token":"admin-token"}}'`),
	}}
	c.with("slow", config).run(0, deployment("fine", tolerant), checkFile+" --request-timeout 5s")
}

func takesZeroForNoTimeout(_ *testing.T, c *controlPlane) {
	const pastTheDefault = 21 * time.Second
	c.behind(onReadsOf("nodes", func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		time.Sleep(pastTheDefault)
		next.ServeHTTP(w, r)
	})).run(0, deployment("fine", tolerant), checkFile+" --request-timeout 0")
}

func masksStoredValues(t *testing.T, c *controlPlane) {
	file := deployment("leaky", tolerant)
	c.run(0, file, "apply -f -")
	c.run(0, "", "set env -n ml deployment/leaky TOKEN=canary-value")
	for _, line := range []string{checkFile, "gpupolicy explain -f -", "gpupolicy diff --dry-run=server -f -", "gpupolicy explain -n ml deployment/leaky"} {
		report := c.run(0, file, line+" -o json")
		expect(t, report.stdout, "TOKEN")
		forbid(t, report.String(), "canary")
	}
	config := c.config("stranger")
	config.Clusters["lab"].Server = strings.Replace(c.server, "://", "://me:canary@", 1)
	refused := c.with("password", config).run(2, file, checkFile)
	expect(t, refused.stderr, "127.0.0.1")
	forbid(t, refused.String(), "canary")
}
