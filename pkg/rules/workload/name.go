package workload

import (
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/internal/decode"
)

var objectName = rules.Rule{
	ID:    "workload/name",
	Stage: rules.Validate,
	Doc:   "An object needs a name, or a generateName, which only kubectl create accepts. The name of a modelled kind is a DNS subdomain.",
	Run:   checkName,
}

func checkName(pass *rules.Pass) []rules.Decision {
	const field = "metadata.name"
	switch subject := pass.Result.Subject; {
	case subject.Name == "" && subject.GenerateName == "":
		return []rules.Decision{{
			Outcome: rules.Deny, Field: field, Summary: "The object has no name.", Fix: "Set metadata.name.",
			Edits: []rules.Edit{{Field: field, Value: "name"}},
		}}
	// Some other kinds, such as roles, allow more.
	case subject.Name != "" && pass.Parent == nil && pass.Operation == rules.Create && len(pass.Result.Checked) > 0 &&
		len(validation.IsDNS1123Subdomain(subject.Name)) > 0:
		return []rules.Decision{decode.NotSubdomain(field, "The name", subject.Name)}
	}
	return nil
}
