package placement_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/ruletest"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

var join = ruletest.Join

func node(name string, gpus int, labels, spec string) string {
	return fmt.Sprintf(`apiVersion: v1
kind: Node
metadata: {name: %s, labels: {kubernetes.io/hostname: %[1]s, %s}}
spec: {%s}
status: {allocatable: {cpu: "64", memory: 512Gi, pods: "110", nvidia.com/gpu: "%d"}}`, name, labels, spec, gpus)
}

var (
	h100 = node("h100-1", 8, "gpu: h100", "")
	a100 = node("a100-1", 8, "gpu: a100", "")
)

// asks is the inside of a pod's spec.
func asks(gpus int, more ...string) string {
	return strings.Join(append(more, fmt.Sprintf(`containers: [{name: main, image: "train:1", resources: {requests: {nvidia.com/gpu: "%d"}, limits: {nvidia.com/gpu: "%[1]d"}}}]`, gpus)), ", ")
}

func pod(name, spec string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: Pod\nmetadata: {name: %s, namespace: ml}\nspec: {%s}", name, spec)
}

func ownedPod(name, kind, owner, spec string) string {
	return strings.Replace(pod(name, spec), "namespace: ml", "namespace: ml, "+ownedBy(kind, owner), 1)
}

func ownedBy(kind, name string) string {
	return fmt.Sprintf("ownerReferences: [{apiVersion: apps/v1, kind: %s, name: %s, uid: u, controller: true}]", kind, name)
}

const running = "\nstatus: {phase: Running}"

func unschedulable(message string) string {
	return fmt.Sprintf("\nstatus: {phase: Pending, conditions: [{type: PodScheduled, status: \"False\", reason: Unschedulable, message: %q}]}", message)
}

// workload has a pod template, and more is the rest of its spec.
func workload(kind, more, spec string) string {
	version := "apps/v1"
	if kind == "Job" {
		version = "batch/v1"
	}
	return fmt.Sprintf(`apiVersion: %s
kind: %s
metadata: {name: train, namespace: ml}
spec:
  %s
  template: {metadata: {labels: {app: train}}, spec: {%s}}`, version, kind, more, spec)
}

func deployment(more, spec string) string { return workload("Deployment", more, spec) }

func job(more, spec string) string { return workload("Job", more, spec) }

// deployed is a Deployment whose one pod runs on a node.
func deployed(spec, on string) string {
	replicaSet := strings.Replace(workload("ReplicaSet", "", spec), "name: train, namespace: ml", "name: train-1, namespace: ml, "+ownedBy("Deployment", "train"), 1)
	return join(deployment("", spec), replicaSet, ownedPod("train-1-a", "ReplicaSet", "train-1", spec+", nodeName: "+on)+running)
}

// story is one question and its answer. Without an input, it is about the cluster's first object.
type story struct {
	ruletest.Case
	want []string
	// first and fix are substrings, separated by |, of the first line and of its fix.
	first, fix string
}

func (s story) check(t *testing.T) *rules.Result {
	t.Helper()
	evaluate := s.Run
	if s.Input == "" {
		evaluate = s.Stored
	}
	result := evaluate(t)
	ruletest.Expect(t, result, s.want...)
	has := func(text, parts string) {
		t.Helper()
		for part := range strings.SplitSeq(parts, "|") {
			if !strings.Contains(text, part) {
				t.Errorf("%q lacks %q", text, part)
			}
		}
	}
	has(result.Summary, s.first)
	if s.fix != "" && result.Lead != nil {
		has(result.Lead.Fix, s.fix)
	}
	return result
}

func tell(t *testing.T, stories map[string]story) {
	t.Helper()
	for name, s := range stories {
		t.Run(name, func(t *testing.T) { s.check(t) })
	}
}

func apply(input string, cluster ...string) ruletest.Case {
	return ruletest.Case{Input: input, Cluster: join(cluster...)}
}

func stored(cluster ...string) ruletest.Case { return ruletest.Case{Cluster: join(cluster...)} }

func one(finding string) []string { return []string{finding} }
