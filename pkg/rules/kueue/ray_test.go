package kueue_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/ruletest"
)

func TestRayDenialsAndTheirRepairs(t *testing.T) {
	const group = "rayStartParams: {}, template: {spec: {containers: [{name: ray}]}}"
	cluster := func(groups int) string {
		var workers []string
		for i := range groups {
			workers = append(workers, fmt.Sprintf("{groupName: g%d, %s}", i, group))
		}
		return "rayClusterSpec: {headGroupSpec: {" + group + "}, workerGroupSpecs: [" + strings.Join(workers, ", ") + "]}"
	}
	submit := func(spec string) ruletest.Case {
		return ruletest.Case{Input: "apiVersion: ray.io/v1\nkind: RayJob\n" + inQueue + "spec: {shutdownAfterJobFinishes: true, " + spec + "}"}
	}
	for name, tc := range map[string]struct{ faulty, repaired, field string }{
		"18 worker groups": {cluster(18), cluster(17), "spec.rayClusterSpec.workerGroupSpecs"},
		"no cluster":       {"", cluster(1), "spec.rayClusterSpec"},
	} {
		t.Run(name, func(t *testing.T) {
			ruletest.Expect(t, submit(tc.faulty).Run(t), "deny kueue/ray "+tc.field)
			ruletest.Expect(t, submit(tc.repaired).Run(t))
		})
	}
}
