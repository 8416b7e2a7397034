// Package policy evaluates a cluster's own rules with the API server's libraries: the schemas
// of CRDs, and ValidatingAdmissionPolicies. It also names the webhooks that nothing models.
package policy

import (
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// System returns the rules. The webhooks of the given components count as modelled.
func System(components []*rules.Component) rules.System {
	return rules.System{Rules: []rules.Rule{crdDefaults, crdSchema, admissionPolicies, unmodelled(components)}}
}

// judgeable is false for what is stored, and for what derives from a snapshot's partial copy
// of an object: a policy may read any field.
func judgeable(pass *rules.Pass) bool {
	if pass.Operation == rules.Stored {
		return false
	}
	root := pass.Root()
	fromStore := root.Operation == rules.Stored || root.Written == root.Old || root.Trial
	return !fromStore || !pass.Cluster.Trimmed()
}
