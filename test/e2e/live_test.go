//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/ruletest"
)

const explainTrain = "gpupolicy explain pod train-0 -n ml"

func TestLiveCluster(t *testing.T) {
	c := startCluster(t)
	c.load(lab)
	c.load(namespaceRights)
	for name, test := range map[string]func(*testing.T, *controlPlane){
		"explain a pod": explainsPod, "diff a Deployment": diffsDeployment, "bad names": refusesBadNames,
		"one namespace": answersWithinNamespace, "snapshot": snapshotHoldsNoSecrets, "credentials": authenticatesLikeKubectl,
		"apply": mergesLikeApply, "completion": completesLiveNames, "upgrade": previewsUpgrade,
		"only reads": onlyReads, "faults": survivesFaults, "interrupt": stopsOnInterrupt,
	} {
		t.Run(name, func(t *testing.T) { test(t, c.in(t)) })
	}
}

func decode(t *testing.T, text string) (value map[string]any) {
	t.Helper()
	check(t, json.Unmarshal([]byte(text), &value))
	return value
}

func explainsPod(t *testing.T, c *controlPlane) {
	answer := c.run(0, "", explainTrain)
	expect(t, answer.firstLine(), "Pod ml/train-0 is Pending", "4 free GPUs", "cache of dataset imagenet")
	expect(t, answer.stdout, "Fluid v1.0.8 webhook", "Deployment train", "a100-1", "h100-1")
	expect(t, c.run(0, "", "gpupolicy explain deploy/train -n ml").firstLine(), "Deployment ml/train", "cache of dataset imagenet")
	expect(t, c.run(0, "", "gpupolicy explain pods -A").stdout, "ml/train (train-0)", "cache of dataset imagenet")
	report := decode(t, c.run(0, "", explainTrain+" -o json").stdout)
	for path, want := range map[string]string{"components[fluid].release": "v1.0.8", "components[fluid].origin": "detected", "components[kueue].release": "none"} {
		if got := fieldpath.String(report, path); got != want {
			t.Errorf("%s is %q, want %q", path, got, want)
		}
	}
}

func diffsDeployment(t *testing.T, c *controlPlane) {
	answer := c.run(1, serve, "gpupolicy diff -f -")
	expect(t, answer.stdout, "+          - key: fluid.io/s-ml-imagenet", "+      mountPropagation: HostToContainer", "fluid/cache-affinity")
	forbid(t, answer.stdout, "is taken to bind")
	expect(t, c.run(2, strings.ReplaceAll(serve, "claimName: imagenet", "claimName: coco"), "gpupolicy diff -f -").firstLine(), "denied", "ml/coco does not exist")
}

func refusesBadNames(t *testing.T, c *controlPlane) {
	for line, want := range map[string]string{
		"gpupolicy explain pod nobody -n ml": "error: Pod ml/nobody does not exist\n",
		"gpupolicy explain gadget/x":         "error: the cluster has no resource type \"gadget\"; a file goes after -f\n",
	} {
		if got := c.run(2, "", line); got.stderr != want || got.stdout != "" {
			t.Errorf("%s: %s", line, got)
		}
	}
}

func answersWithinNamespace(t *testing.T, c *controlPlane) {
	dev := c.with("dev", c.config("dev"))
	answer := dev.run(0, "", explainTrain)
	expect(t, answer.firstLine(), "Pod ml/train-0 is Pending")
	expect(t, answer.stdout, "fluid.io/s-ml-imagenet", "Fluid", "sched=required", "Insufficient nvidia.com/gpu", "Fix:")
	forbid(t, answer.stdout, "no node has", "h100-1")
	if strings.Count(answer.stderr, "Could not read") != 1 || !strings.Contains(answer.stderr, "nodes") {
		t.Errorf("want one note on what was forbidden:\n%s", answer.stderr)
	}
	report := decode(t, dev.run(0, "", explainTrain+" -o json").stdout)
	if fieldpath.String(report, "components[fluid].release") != "main" || fieldpath.Get(report, "results[0].placement") != nil {
		t.Errorf("forbidden reads became facts: %v", report)
	}
	replay := c.run(0, "", explainTrain+" --snapshot "+c.write("dev.json", dev.run(0, "", "gpupolicy snapshot -n ml").stdout))
	if diff := cmp.Diff(answer.stdout, replay.stdout); diff != "" {
		t.Errorf("the limited user's snapshot answers differently (-live +snapshot):\n%s", diff)
	}
	expect(t, replay.stderr, "nodes", "forbidden")
	if impersonated := c.run(0, "", explainTrain+" --as dev"); impersonated.stdout != answer.stdout {
		t.Errorf("--as dev: %s", impersonated)
	}
}

func snapshotHoldsNoSecrets(t *testing.T, c *controlPlane) {
	for _, flags := range []string{"-A", "-n ml -o yaml"} {
		taken := c.run(0, "", "gpupolicy snapshot "+flags).stdout
		forbid(t, taken, "secret-in-", "last-applied", "Secret")
		file := c.write("snapshot", taken)
		if diff := cmp.Diff(c.run(0, "", explainTrain).stdout, c.run(0, "", explainTrain+" --snapshot "+file).stdout); diff != "" {
			t.Errorf("snapshot %s (-live +snapshot):\n%s", flags, diff)
		}
		// kubectl reads it as the plain List that it is.
		expect(t, c.run(0, "", "label --local -f "+file+" a=b -o name").stdout, "pod/train-0")
	}
	dump := c.run(0, "", "get nodes,pods,deployments,replicasets,pv,pvc,datasets,alluxioruntimes -A -o yaml").stdout
	if got, want := c.run(0, "", explainTrain+" --snapshot "+c.write("dump", dump)).firstLine(), c.run(0, "", explainTrain).firstLine(); got != want {
		t.Errorf("from a dump: %q, want %q", got, want)
	}
}

func authenticatesLikeKubectl(t *testing.T, c *controlPlane) {
	config := c.config("admin")
	config.AuthInfos["user"] = &clientcmdapi.AuthInfo{Exec: &clientcmdapi.ExecConfig{
		APIVersion: "client.authentication.k8s.io/v1", InteractiveMode: clientcmdapi.NeverExecInteractiveMode,
		Command: c.write("credential", "#!/bin/sh\n"+`echo '{"apiVersion":"client.authentication.k8s.io/v1","kind":"ExecCredential","status":{"token":"admin-token"}}'`),
	}}
	expect(t, c.with("exec", config).run(0, "", explainTrain).firstLine(), "4 free GPUs")

	config = c.config("admin")
	tunnel, tunnelled := startTunnel(t, strings.TrimPrefix(c.server, "https://"))
	config.Clusters["lab"].ProxyURL = tunnel
	if c.with("proxied", config).run(0, "", explainTrain); !tunnelled.Load() {
		t.Error("proxy-url was not used")
	}
	expect(t, c.with("stranger", c.config("stranger")).run(2, "", explainTrain).stderr, "refuses your credentials")
}

// mergesLikeApply removes fields from a file that was applied, after others have set some of their own.
func mergesLikeApply(t *testing.T, c *controlPlane) {
	for name, tc := range map[string]struct{ first, patch, second string }{
		"deployment/merge": {
			first: `{apiVersion: apps/v1, kind: Deployment, metadata: {name: merge, namespace: ml, labels: {goes: x}}, spec: {selector: {matchLabels: {a: b}},
				template: {metadata: {labels: {a: b}}, spec: {containers: [{name: c, image: "i:1", env: [{name: GOES, value: x}]}]}}}}`,
			patch: `--type=strategic -p {"spec":{"replicas":6,"template":{"spec":{"containers":[{"name":"c","env":[{"name":"STAYS"}]}]}}}}`,
			second: `{apiVersion: apps/v1, kind: Deployment, metadata: {name: merge, namespace: ml, labels: {comes: x}}, spec: {selector: {matchLabels: {a: b}},
				template: {metadata: {labels: {a: b}}, spec: {containers: [{name: c, image: "i:2", env: [{name: COMES, value: x}]}]}}}}`,
		},
		"alluxioruntime/merge": {
			first:  `{apiVersion: data.fluid.io/v1alpha1, kind: AlluxioRuntime, metadata: {name: merge, namespace: ml}, spec: {goes: 1, list: [{name: a}], nulled: 1}}`,
			patch:  `--type=merge -p {"spec":{"stays":2,"list":[{"name":"a"},{"name":"b"}]}}`,
			second: `{apiVersion: data.fluid.io/v1alpha1, kind: AlluxioRuntime, metadata: {name: merge, namespace: ml}, spec: {list: [{name: c}], nulled: null}}`,
		},
	} {
		c.run(0, tc.first, "apply -f -")
		c.run(0, "", "patch -n ml "+name+" "+tc.patch)
		predicted := fieldpath.Get(decode(t, c.run(0, tc.second, "gpupolicy explain -o json -f -").stdout), "results[0].object")
		applied := decode(t, c.run(0, tc.second, "apply -o json -f -").stdout)
		for _, field := range []string{"spec", "metadata.labels"} {
			if diff := cmp.Diff(fieldpath.Get(applied, field), fieldpath.Get(predicted, field)); diff != "" {
				t.Errorf("%s %s (-applied +predicted):\n%s", name, field, diff)
			}
		}
		c.run(0, "", "delete -n ml "+name)
	}
}

func completesLiveNames(t *testing.T, c *controlPlane) {
	script := must[[]byte](t)(os.ReadFile(filepath.Join(root, "cmd", "kubectl_complete-gpupolicy")))
	c.write("kubectl_complete-gpupolicy", string(script))
	for words, want := range map[string]string{
		"explain -n ml pod tr": "train-0", "explain -n ml deployments/": "deployments/train", "explain -n fl": "fluid-system",
		"explain --context l": "lab", "rules fluid/ca": "fluid/cache-affinity", "diff --upgrade fluid=v1.0.": "fluid=v1.0.8",
	} {
		cmd := c.command(append([]string{"__complete", "gpupolicy"}, strings.Fields(words)...)...)
		cmd.Env = append(cmd.Env, fmt.Sprintf("PATH=%s:%s:%s:/usr/bin:/bin", c.dir, filepath.Join(root, "bin"), assets))
		expect(t, finish(t, cmd).stdout, want)
	}
}

func previewsUpgrade(t *testing.T, c *controlPlane) {
	twoTerms := ruletest.Objects(t, string(must[[]byte](t)(os.ReadFile(filepath.Join(root, "examples/fluid/train.yaml")))))[0]
	twoTerms.SetName("two-terms")
	c.run(0, string(must[[]byte](t)(twoTerms.MarshalJSON())), "create -f -")
	defer c.run(0, "", "delete deployment two-terms -n ml")
	answer := c.run(1, "", "gpupolicy diff --upgrade fluid=main -A")
	expect(t, answer.firstLine(), "Deployment ml/two-terms")
	forbid(t, answer.stdout, "Deployment ml/train")
	c.run(0, "", "gpupolicy diff --upgrade fluid=main deployment/train -n ml")
}
