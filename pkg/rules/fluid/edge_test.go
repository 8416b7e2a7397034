package fluid_test

import (
	"testing"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/ruletest"
)

func TestAVariableThatLosesItsSourceIsRefused(t *testing.T) {
	c := ruletest.Case{Assume: "kubernetes=v1.35", Input: `apiVersion: v1
kind: Pod
metadata: {name: train, namespace: ml, labels: {fuse.serverful.fluid.io/inject: "true"}}
spec:
  containers: [{name: main, env: [{name: RANK, valueFrom: {fileKeyRef: {volumeName: env, path: ranks, key: RANK}}}]}]
  volumes: [{name: env, emptyDir: {}}]`}
	ruletest.Expect(t, c.Run(t), "deny fluid/dropped-field spec.containers[0].env[0].valueFrom.fileKeyRef")
	ruletest.Expect(t, c.Fixed(t))
}
