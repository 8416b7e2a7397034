// Package fixes holds each rule that can deny or block to its advice: there is a case in which
// it speaks, and once its fix is followed nothing denies or blocks.
package fixes

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/ruletest"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/explain"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// fault is a case in which a rule speaks. Without an input, it is about the cluster's first object.
type fault struct {
	input, cluster, assume string
	// says is the part of the fix that follow carries out. Without the two, the decision's own edits are made.
	says   string
	follow func(testing.TB, *ruletest.Case)
}

// byRule has a table for each file.
var byRule = []map[string]fault{autoscaling, clusterAPI, fluid, grove, kinds, kuberay, kubernetes, kueue, scheduling}

var join = ruletest.Join

func changed(t testing.TB, text, old, replacement string) string {
	t.Helper()
	if !strings.Contains(text, old) {
		t.Fatalf("%q is not in %s", old, text)
	}
	return strings.ReplaceAll(text, old, replacement)
}

func inInput(old, replacement string) func(testing.TB, *ruletest.Case) {
	return func(t testing.TB, c *ruletest.Case) { c.Input = changed(t, c.Input, old, replacement) }
}

func inCluster(old, replacement string) func(testing.TB, *ruletest.Case) {
	return func(t testing.TB, c *ruletest.Case) { c.Cluster = changed(t, c.Cluster, old, replacement) }
}

func create(objects ...string) func(testing.TB, *ruletest.Case) {
	return func(_ testing.TB, c *ruletest.Case) { c.Cluster = join(c.Cluster, join(objects...)) }
}

func install(release string) func(testing.TB, *ruletest.Case) {
	return func(_ testing.TB, c *ruletest.Case) { c.Assume = release }
}

func answer(t testing.TB, c ruletest.Case) *rules.Result {
	t.Helper()
	if c.Input == "" {
		return c.Stored(t)
	}
	return c.Run(t)
}

func stops(result *rules.Result) (decisions []rules.Decision) {
	for each := range result.All() {
		for _, decision := range each.Decisions {
			if decision.Outcome.Severity() >= rules.Block.Severity() {
				decisions = append(decisions, decision)
			}
		}
	}
	return decisions
}

func (f fault) check(t *testing.T, rule string) {
	c := ruletest.Case{Input: f.input, Cluster: f.cluster, Assume: f.assume}
	before := answer(t, c)
	spoken := stops(before)
	i := slices.IndexFunc(spoken, func(d rules.Decision) bool { return d.Rule == rule })
	if i < 0 {
		t.Fatalf("the rule does not speak: %s %v", before.Summary, spoken)
	}
	if !strings.Contains(spoken[i].Fix, f.says) || (f.follow != nil && f.says == "") {
		t.Errorf("the fix does not say %q: %s", f.says, spoken[i].Fix)
	}

	var after *rules.Result
	if f.follow == nil {
		after = c.Fixed(t)
	} else {
		f.follow(t, &c)
		after = answer(t, c)
	}
	for _, left := range stops(after) {
		t.Errorf("after the fix, %s says: %s", left.Rule, left.Summary)
	}
	if after.Verdict != rules.Admitted {
		t.Errorf("after the fix: %s", after.Summary)
	}
}

func TestEachFixEndsItsFault(t *testing.T) {
	faults := map[string]fault{}
	for _, table := range byRule {
		maps.Copy(faults, table)
	}
	for _, rule := range explain.Rules() {
		f, listed := faults[rule.ID]
		delete(faults, rule.ID)
		switch {
		case rule.ID == relaysTheServer:
		case listed == ruletest.IsMild(rule.ID):
			t.Errorf("%s needs a case here if it can deny or block, and a line in internal/ruletest/mild.go if not", rule.ID)
		case listed:
			t.Run(rule.ID, func(t *testing.T) { f.check(t, rule.ID) })
		}
	}
	for id := range faults {
		t.Errorf("there is no rule %s", id)
	}
}

// relaysTheServer is the rule that needs a real server to speak. Its case is in test/e2e/dryrun_test.go.
const relaysTheServer = "server/dry-run"
