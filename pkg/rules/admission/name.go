package admission

import (
	utilvalidation "k8s.io/apimachinery/pkg/util/validation"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/apiserver"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/internal/decode"
)

const (
	nameRule  = "workload/name"
	nameField = "metadata.name"
)

var objectName = rules.Rule{
	ID:    nameRule,
	Stage: rules.Validate,
	Doc: "An object needs a name, or a generateName, which only kubectl create accepts. " +
		"The name of a modelled kind is a DNS subdomain, and that of a Job, a CronJob or a StatefulSet has tighter limits.",
	Run: checkName,
}

// checkName leaves the form of a built-in workload's name to the server's validation.
func checkName(pass *rules.Pass) []rules.Decision {
	switch subject := pass.Result.Subject; {
	case subject.Name == "" && subject.GenerateName == "":
		return []rules.Decision{{
			Outcome: rules.Deny, Field: nameField, Summary: "The object has no name.", Fix: "Set metadata.name.",
			Edits: []rules.Edit{{Field: nameField, Value: "name"}},
		}}
	case subject.Name == "" || pass.Parent != nil || pass.Operation != rules.Create || apiserver.Validates(pass.Object.GroupVersionKind()):
	// Some other kinds, such as roles, allow more.
	case len(pass.Result.Checked) > 0 && len(utilvalidation.IsDNS1123Subdomain(subject.Name)) > 0:
		return []rules.Decision{decode.NotSubdomain(nameField, "The name", subject.Name)}
	}
	return nil
}
