package docs

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/cli/render"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/explain"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

func ruleEntries(t *testing.T) []render.RuleEntry {
	t.Helper()
	var list struct{ Rules []render.RuleEntry }
	if err := json.Unmarshal([]byte(run(t, "rules", "-o", "json")), &list); err != nil {
		t.Fatal(err)
	}
	return list.Rules
}

func TestTheRuleReferenceIsCurrent(t *testing.T) {
	page := "# Rules\n\n<!-- make docs writes this page from the rules. -->\n\n" +
		"`kubectl gpupolicy rules ID` prints the same. An id never changes; `--deny`, `--ignore` and the\nannotation `gpupolicy/ignore` take it.\n"
	system := ""
	for _, entry := range ruleEntries(t) {
		if own, _, _ := strings.Cut(entry.ID, "/"); own != system {
			system, page = own, page+"\n## "+own+"\n"
		}
		page += fmt.Sprintf("\n### %s\n\n%s\n\n*Stage %s, on %s.", entry.ID, entry.Doc, entry.Stage, entry.AppliesTo())
		if len(entry.Reads) > 0 {
			page += " Reads " + strings.Join(entry.Reads, ", ") + "."
		}
		page += "*\n"
	}
	keepCurrent(t, "docs/rules.md", page)
}

func TestTheRoleIsCurrent(t *testing.T) {
	reads := explain.Reads()
	for _, rule := range explain.Rules() {
		for _, kind := range rule.Kinds {
			reads = append(reads, rules.Read{Kind: kind})
		}
	}
	byGroup, configMaps := map[string]sets.Set[string]{}, sets.New[string]()
	for _, read := range reads {
		resource, _ := meta.UnsafeGuessKindToResource(read.Kind.WithVersion(""))
		switch {
		case read.Owners:
		case read.Kind == kinds.Secret:
			t.Error("a rule declares that it reads Secrets")
		case read.Kind == kinds.ConfigMap:
			configMaps.Insert(read.Name)
		case read.Follow != nil && read.Kind.Group != "":
			byGroup[read.Kind.Group] = sets.New(`"*"`)
		case read.Follow == nil:
			byGroup[resource.Group] = sets.New(resource.Resource).Union(byGroup[resource.Group])
		}
	}
	role := "# All that kubectl gpupolicy reads. make docs writes this file from the rules' declared reads.\n" +
		"apiVersion: rbac.authorization.k8s.io/v1\nkind: ClusterRole\nmetadata:\n  name: gpupolicy-reader\nrules:\n"
	const verbs = "  verbs: [get, list]\n"
	for _, group := range slices.Sorted(maps.Keys(byGroup)) {
		role += fmt.Sprintf("- apiGroups: [%q]\n  resources:\n  - %s\n%s", group, strings.Join(sets.List(byGroup[group]), "\n  - "), verbs)
	}
	const ofConfigMaps = "- apiGroups: [\"\"]\n  resources: [configmaps]\n"
	role += fmt.Sprintf("%s  resourceNames: [%s]\n%s", ofConfigMaps, strings.Join(sets.List(configMaps.Clone().Delete("")), ", "), verbs)
	if configMaps.Has("") {
		role += "# Grove's configuration has a hash in its name, and a policy's parameter can have any name.\n" +
			"# Without this last rule, Grove's switch is assumed to be on and such a policy is unknown.\n" + ofConfigMaps + verbs
	}
	keepCurrent(t, "deploy/rbac.yaml", role)
}
