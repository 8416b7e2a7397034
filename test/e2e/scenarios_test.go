//go:build e2e

package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/ruletest"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/scenario"
)

// TestScenariosLive stores each scenario in a cluster of its own, and asks its question three ways:
// as an administrator, with only the published role, and of a snapshot.
func TestScenariosLive(t *testing.T) {
	for _, s := range must[[]scenario.Scenario](t)(scenario.All(root)) {
		t.Run(filepath.Base(s.File), func(t *testing.T) {
			t.Parallel()
			c := startCluster(t)
			c.loadFile(s.File)
			question := append([]string{"gpupolicy"}, s.Args...)
			live := c.try("", question...)
			expect(t, live.firstLine(), s.FirstLine...)

			if s.AlsoReads != "" {
				c.run(0, "", "create clusterrole other --verb get,list --resource "+s.AlsoReads)
				c.run(0, "", "create clusterrolebinding other --clusterrole other --user dev")
			}
			c.run(0, "", "create -f deploy/rbac.yaml")
			c.run(0, "", "create clusterrolebinding dev --clusterrole gpupolicy-reader --user dev")
			reader := c.with("dev", c.config("dev"))
			c.eventually("the binding counts", func() bool { return reader.try("", "auth", "can-i", "list", "nodes").code == 0 })
			if diff := cmp.Diff(live.String(), reader.try("", question...).String()); diff != "" {
				t.Errorf("the published role is not enough (-admin +reader):\n%s", diff)
			}

			for _, scope := range []string{"-A", "-n ml"} {
				taken := reader.run(0, "", "gpupolicy snapshot "+scope)
				forbid(t, taken.stderr, "Could not read")
				replay := c.try("", append(question, "--snapshot", c.write("snapshot.json", taken.stdout))...)
				if diff := cmp.Diff(live.stdout, replay.stdout); diff != "" || live.code != replay.code {
					t.Errorf("snapshot %s, exit %d against %d (-live +snapshot):\n%s", scope, live.code, replay.code, diff)
				}
			}
		})
	}
}

func TestNodeGroupsInAManagementCluster(t *testing.T) {
	workload, management := startCluster(t), startCluster(t)
	var own, managed []string
	for _, object := range ruletest.Objects(t, string(must[[]byte](t)(os.ReadFile(filepath.Join(root, scenario.Dir, "08a-group-at-maximum.yaml"))))) {
		if text := string(must[[]byte](t)(object.MarshalJSON())); strings.Contains(object.GetAPIVersion(), "cluster.x-k8s.io") {
			managed = append(managed, text)
		} else {
			own = append(own, text)
		}
	}
	workload.load(ruletest.Join(own...))
	management.load(ruletest.Join(managed...))
	config, other := workload.config("admin"), management.config("admin")
	config.Clusters["management"], config.Contexts["management"] = other.Clusters["lab"], other.Contexts["lab"]
	config.Contexts["management"].Cluster = "management"
	both := workload.with("both", config)

	const question = "gpupolicy explain pod train -n ml"
	alone := both.run(0, "", question)
	expect(t, alone.stdout, "management cluster")
	forbid(t, alone.stdout, "no node will come")
	expect(t, both.run(0, "", question+" --management-context management").firstLine(), "no node will come", "maximum, 4 of 4")
	expect(t, both.run(2, "", question+" --management-context nowhere").stderr, `no context "nowhere"`)
}

func TestAClusterWithoutNodes(t *testing.T) {
	const pod = "{apiVersion: v1, kind: Pod, metadata: {name: train, namespace: ml}, spec: {containers: [{name: c, image: i}]}}"
	c := startCluster(t)
	c.load(pod)
	file := c.write("snapshot.json", c.run(0, "", "gpupolicy snapshot -A").stdout)
	for _, source := range []string{"", " --snapshot " + file} {
		expect(t, c.run(0, "", "gpupolicy explain pod train -n ml"+source).firstLine(), "is Pending: no node exists")
		expect(t, c.run(0, strings.Replace(pod, "train", "new", 1), "gpupolicy check -f -"+source).stderr, "Placement was not checked")
	}
}
