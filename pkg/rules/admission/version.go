package admission

import (
	"fmt"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/apiserver"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

type lifetimeKey schema.GroupVersionKind

var apiVersion = rules.Rule{
	ID:    "admission/api-version",
	Stage: rules.Decode,
	Doc: "The API server refuses an API version that its release has removed, or does not have yet. " +
		"diff --upgrade kubernetes=RELEASE shows which objects a later release would refuse.\n\n" +
		"Without a cluster, an alpha or beta version that the release has is taken to be switched on.",
	Run: checkAPIVersion,
}

// lacksVersion reports whether the release of Kubernetes rules out the object's API version.
func lacksVersion(pass *rules.Pass) bool {
	kind := pass.Object.GroupVersionKind()
	lifetime := rules.Memo(pass, lifetimeKey(kind), func() apiserver.Lifetime { return apiserver.LifetimeOf(kind) })
	release := pass.Kubernetes()
	if lifetime.Includes(apiserver.Default) != lifetime.Includes(apiserver.Newest) || (!lifetime.Includes(release) && lifetime.Removed.Minor >= recentRemovals) {
		assumeRelease(pass)
	}
	switch {
	case lifetime.Includes(release):
		return false
	case pass.Release(Kubernetes).Origin != rules.Assumed && pass.Cluster.Served(kind) == cluster.Found:
		return false
	}
	// Whoever writes a new version has probably got a cluster that serves it.
	return release.Minor >= lifetime.Introduced.Minor || releaseKnown(pass)
}

// recentRemovals is the first release whose removals some clusters in use have not reached.
var recentRemovals = apiserver.Default.Minor - 3

func checkAPIVersion(pass *rules.Pass) []rules.Decision {
	if pass.Operation == rules.Stored || pass.Parent != nil || !lacksVersion(pass) {
		return nil
	}
	release, written := pass.Kubernetes(), pass.Object.GetAPIVersion()
	lifetime := apiserver.LifetimeOf(pass.Object.GroupVersionKind())
	decision := rules.Decision{
		Outcome: rules.Deny, Field: "apiVersion",
		Summary: fmt.Sprintf("Kubernetes removed %s of %s in %s.", written, pass.Kind.Kind, lifetime.Removed),
		Fix:     fmt.Sprintf("Remove the object: Kubernetes %s has no kind %s.", release, pass.Kind.Kind),
	}
	if release.Minor < lifetime.Introduced.Minor {
		decision.Summary = fmt.Sprintf("Kubernetes %s does not have %s of %s, which came in %s.", release, written, pass.Kind.Kind, lifetime.Introduced)
	}
	served := release.VersionFor(pass.Kind)
	if served != "" {
		decision.Fix = fmt.Sprintf("Write apiVersion: %s, and check again: some fields differ between versions.", served)
		decision.Edits = []rules.Edit{{Field: "apiVersion", Value: served}}
	}
	return []rules.Decision{decision}
}
