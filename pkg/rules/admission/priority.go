package admission

import (
	"fmt"
	"strings"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/internal/demand"
)

const priorityClassRule = "placement/priority-class"

var priorityClass = rules.Rule{
	ID: priorityClassRule, Stage: rules.Validate, Kinds: pods, Reads: priorityReads,
	Doc: "The API server refuses a pod whose PriorityClass does not exist.",
	Run: checkPriorityClass,
}

func checkPriorityClass(pass *rules.Pass) []rules.Decision {
	const field = "spec.priorityClassName"
	// The API server makes the system classes itself, so a dump need not show them.
	name, _ := pass.Get(field).(string)
	if name == "" || name == "system-cluster-critical" || name == "system-node-critical" || !demand.AdmitsAnew(pass) {
		return nil
	}
	ref := cluster.Ref{Kind: kinds.PriorityClass, Name: name}
	switch _, presence := pass.Cluster.Get(ref); presence {
	case cluster.Unknown:
		pass.Assume(fmt.Sprintf("%s %s, and is taken to exist.", ref, pass.Cluster.Missing(ref)))
	case cluster.Absent:
		return []rules.Decision{missingClass(pass, field, ref)}
	}
	return nil
}

func missingClass(pass *rules.Pass, field string, class cluster.Ref) rules.Decision {
	return rules.Decision{
		Outcome: rules.Deny, Cause: rules.MissingObject, ServerWord: class.Kind.Kind, Field: field, Edits: []rules.Edit{{Field: field}},
		Summary: fmt.Sprintf("%s %s.", class, pass.Cluster.Missing(class)),
		Fix:     fmt.Sprintf("Correct or remove %s in %s, or have an administrator create the class.", strings.TrimPrefix(field, "spec."), pass.Author()),
	}
}
