// Package policy evaluates a cluster's own rules with the API server's libraries: the schemas
// of CRDs, and mutating and validating admission policies. It also names the webhooks that nothing models.
package policy

import (
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// System returns the rules. The webhooks of the given components count as modelled.
func System(components []*rules.Component) rules.System {
	return rules.System{Rules: []rules.Rule{crdDefaults, crdSchema, admissionPolicies, unmodelled(components)}}
}

// Mutating returns the rule for mutating policies, which the server applies before it calls any webhook.
func Mutating() rules.System { return rules.System{Rules: []rules.Rule{mutatingPolicies}} }

// judgeable is false for what is stored, and for what derives from a snapshot's partial copy
// of an object: a policy may read any field.
func judgeable(pass *rules.Pass) bool { return pass.Operation != rules.Stored && !pass.FromSnapshot() }
