package admission

import (
	"fmt"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/semver"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/apiserver"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// Kubernetes is the API server as a component. Only its minor release counts.
var Kubernetes = &rules.Component{
	Name: "kubernetes", Title: "Kubernetes", Releases: releaseNames(), Default: apiserver.Default.String(),
	Order: func(name string) ([]int, bool) {
		position, ok := semver.Position(name)
		return position[:min(len(position), 2)], ok
	},
	Detect: func(view *cluster.View) (string, bool, string) {
		version := view.Version()
		_, named := semver.Position(version)
		return version, named, ""
	},
}

func releaseNames() (names []string) {
	for release := apiserver.Oldest; release.Minor <= apiserver.Newest.Minor; release.Minor++ {
		names = append(names, release.String())
	}
	return names
}

// ModelOf returns the model's form of a release of Kubernetes, and a note on its limits if it has any.
func ModelOf(release rules.Release) (model apiserver.Release, note string) {
	model = apiserver.Newest
	if release.Name != rules.Main {
		position, _ := Kubernetes.Position(release.Name)
		model.Minor = position[1]
	}
	switch {
	case model.Minor < apiserver.OldestExact.Minor:
		note = fmt.Sprintf("Kubernetes %s is older than %s, so it is modelled only roughly: a feature whose gate has since been removed, "+
			"such as sidecar containers, counts as on.", model, apiserver.OldestExact)
	case model != apiserver.Default:
		note = fmt.Sprintf("Validation and API versions follow Kubernetes %s. Scheduling is modelled on %s.", model, apiserver.Default)
	}
	return model, note
}

// releaseKnown is false where the default release stands in.
func releaseKnown(pass *rules.Pass) bool { return pass.Release(Kubernetes).Origin != rules.Default }

// assumeRelease says that an answer turns on the release, if that is not known.
func assumeRelease(pass *rules.Pass) {
	if !releaseKnown(pass) {
		pass.Assume(fmt.Sprintf("The release of Kubernetes is not known, so %s is assumed, and another would answer differently. "+
			"Name yours, as in --assume kubernetes=%s.", apiserver.Default, apiserver.Newest))
	}
}
