package rules

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
)

// Operator is a container of a Deployment that may be a component's operator.
type Operator struct {
	Deployment *unstructured.Unstructured
	Container  map[string]any
	// Repository and Tag are those of the container's image.
	Repository, Tag string
}

// FindOperator returns the first container, of any Deployment in view, that matches.
// Absent means that the list of Deployments was complete.
func FindOperator(view *cluster.View, matches func(Operator) bool) (Operator, cluster.Presence) {
	deployments, complete := view.List(cluster.Query{Kind: kinds.Deployment})
	candidates := cluster.Memo(view, operatorsKey{}, func() []Operator { return containersOf(deployments) })
	if i := slices.IndexFunc(candidates, matches); i >= 0 {
		return candidates[i], cluster.Found
	}
	if complete {
		return Operator{}, cluster.Absent
	}
	return Operator{}, cluster.Unknown
}

type operatorsKey struct{}

func containersOf(deployments []*unstructured.Unstructured) (all []Operator) {
	for _, deployment := range deployments {
		for _, entry := range fieldpath.List(deployment.Object, "spec.template.spec.containers") {
			container, _ := entry.(map[string]any)
			image, _ := container["image"].(string)
			operator := Operator{Deployment: deployment, Container: container}
			operator.Repository, operator.Tag = SplitImage(image)
			all = append(all, operator)
		}
	}
	return all
}

// DetectByImage returns a Component.Detect that takes the tag of the image whose repository ends in suffix.
func DetectByImage(suffix string) func(*cluster.View) (string, bool, string) {
	return func(view *cluster.View) (string, bool, string) {
		operator, presence := FindOperator(view, func(o Operator) bool { return strings.HasSuffix(o.Repository, suffix) })
		return operator.Tag, presence == cluster.Found, ""
	}
}
