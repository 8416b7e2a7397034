package status_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/ruletest"
)

const (
	node     = `{apiVersion: v1, kind: Node, metadata: {name: n1}, status: {allocatable: {cpu: "8", memory: 64Gi, pods: "9", nvidia.com/gpu: "8"}}}`
	podSpec  = "containers: [{name: c, resources: {limits: {nvidia.com/gpu: 4}, requests: {nvidia.com/gpu: 4}}}]"
	template = "template: {spec: {" + podSpec + "}}"

	model, engine, deployment = "example.com/v1 Model", "example.com/v1 Engine", "apps/v1 Deployment"
	service, jobSet, job      = "serving.kserve.io/v1beta1 InferenceService", "jobset.x-k8s.io/v1alpha2 JobSet", "batch/v1 Job"
)

var join = ruletest.Join

func typeOf(kind string) string { return "apiVersion: " + strings.Replace(kind, " ", ", kind: ", 1) }

// owned is an object named w, like its owner.
func owned(kind, owner, rest string) string {
	owners := ""
	if owner != "" {
		owners = "{" + typeOf(owner) + ", name: w}"
	}
	return fmt.Sprintf("{%s, metadata: {name: w, namespace: ml, ownerReferences: [%s]}, %s}", typeOf(kind), owners, rest)
}

func warning(kind, reason, message string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: Event, metadata: {name: e, namespace: ml}, involvedObject: {%s, name: w}, type: Warning, reason: %s, message: '%s'}", typeOf(kind), reason, message)
}

func TestMissingPodsAreFollowedThroughOwners(t *testing.T) {
	const refused = `status: {conditions: [{type: ReplicaFailure, status: "True", message: 'pods "w-1" is forbidden: no way'}]}`
	const notReady = "status: {conditions: [{type: Ready, status: 'False', reason: NoModel, message: the bucket is empty}]}"
	predictor := owned(service, "", "spec: {predictor: {"+podSpec+"}}")
	running := owned("v1 Pod", deployment, "spec: {nodeName: n1, "+podSpec+"}, status: {phase: Running}")
	for name, tc := range map[string]struct{ kind, cluster, says string }{
		"a JobSet's Job": {"JobSet", join(
			owned(jobSet, "", "spec: {replicatedJobs: [{name: j, template: {spec: {"+template+"}}}]}"), owned(job, jobSet, "spec: {"+template+"}"),
			warning(job, "FailedCreate", "Error creating: no way"),
		), "has 0 of 1 pods: Job ml/w cannot create its pods: no way"},
		"an autoscaled Deployment": {
			"InferenceService", join(predictor, owned(deployment, service, "spec: {replicas: 3, "+template+"}, "+refused)), "has 0 of 3 pods: Deployment ml/w cannot create its pods: no way",
		},
		"scaled to zero":    {"InferenceService", join(predictor, owned(deployment, service, "spec: {replicas: 0, "+template+"}")), "wants no pod"},
		"its own condition": {"InferenceService", owned(service, "", "spec: {predictor: {"+podSpec+"}}, "+notReady), "reports Ready=False (NoModel): the bucket is empty"},
		"through two other kinds": {
			"Model", join(owned(model, "", ""), owned(engine, model, ""), owned(deployment, engine, "spec: {"+template+"}, "+refused)), "Deployment ml/w cannot create its pods: no way",
		},
		"another kind that runs":   {"Model", join(owned(model, "", ""), owned(deployment, model, "spec: {"+template+"}"), running), "has 1 pod Running on n1"},
		"another kind's condition": {"Model", join(owned(model, "", notReady), owned(deployment, model, "spec: {replicas: 0, "+template+"}")), "the bucket is empty"},
		"another kind's event": {
			"Model", join(owned(model, "", ""), owned(deployment, model, "spec: {"+template+"}"), warning(model, "NoLicence", "it has expired")), "the event NoLicence: it has expired",
		},
	} {
		t.Run(name, func(t *testing.T) {
			whole := ruletest.Case{Cluster: join(tc.cluster, node)}
			for _, c := range []ruletest.Case{whole, whole.Trimmed(t)} {
				if summary := c.Named(t, tc.kind, "w").Summary; !strings.Contains(summary, tc.says) {
					t.Errorf("want %q in: %s", tc.says, summary)
				}
			}
		})
	}
}

func TestAPredictedDenialHasToBeTheServers(t *testing.T) {
	const quota = "{apiVersion: v1, kind: ResourceQuota, metadata: {name: gpus, namespace: ml}, spec: {hard: {requests.nvidia.com/gpu: 2}}, " +
		"status: {hard: {requests.nvidia.com/gpu: 2}, used: {requests.nvidia.com/gpu: 0}}}"
	for message, same := range map[string]bool{
		`pods "w-1" is forbidden: exceeded quota: gpus`:                          true,
		`admission webhook "quota.example.com" denied the request: out of quota`: false,
	} {
		result := ruletest.Case{Cluster: join(owned(job, "", "spec: {"+template+"}"), quota, warning(job, "FailedCreate", message))}.Stored(t)
		if fix := ruletest.Decision(t, result, "placement/not-created").Fix; strings.Contains(fix, "raise the quota") != same {
			t.Errorf("for %s, the fix is: %s", message, fix)
		}
	}
}

func TestTheControllerIsNotBlamedForAQueue(t *testing.T) {
	queued := strings.Replace(owned(job, "", "spec: {suspend: true, "+template+"}"), "ml,", "ml, labels: {kueue.x-k8s.io/queue-name: q},", 1)
	partial := `{apiVersion: v1, kind: List, metadata: {annotations: {gpupolicy/snapshot-format: "1", gpupolicy/coverage: '{"complete": [{"kind": "Pod"}]}'}}, items: [` + queued + "]}"
	for cluster, blamed := range map[string]bool{partial: false, owned(job, "", "spec: {"+template+"}"): true} {
		result := ruletest.Case{Cluster: cluster, Assume: "kueue=v0.19.2"}.Stored(t)
		if strings.Contains(fmt.Sprint(result.Decisions), "check that its controller runs") != blamed {
			t.Errorf("queue %+v: %v", result.Queue, result.Decisions)
		}
	}
}
