package placement_test

import (
	"fmt"
	"testing"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/ruletest"
)

// benchmarkPods explains 1,000 pods of 20 templates among 5,000 nodes that have been read.
func benchmarkPods(b *testing.B, spec func(template int) string, status string) {
	var others, subjects []string
	for i := range 5000 {
		others = append(others, node(fmt.Sprint("node-", i), 8, "", ""))
	}
	for i := range 1000 {
		subjects = append(subjects, pod(fmt.Sprint("pod-", i), spec(i%20))+status)
	}
	pods, c := ruletest.Objects(b, join(subjects...)), stored(append(others, subjects...)...)
	for b.Loop() {
		b.StopTimer()
		engine := c.Engine(b)
		engine.Explain(pods[0].Unstructured)
		b.StartTimer()
		for _, each := range pods {
			engine.Explain(each.Unstructured)
		}
	}
}

func BenchmarkPendingPods(b *testing.B) {
	benchmarkPods(b, func(template int) string { return asks(9 + template) }, unschedulable("Insufficient nvidia.com/gpu"))
}

func BenchmarkRunningPods(b *testing.B) {
	benchmarkPods(b, func(template int) string { return asks(1+template%8, fmt.Sprint("nodeName: node-", template)) }, running)
}
