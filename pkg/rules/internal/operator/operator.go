// Package operator finds the program behind a component among the Deployments in view.
package operator

import (
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/image"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
)

// Container is a container of a Deployment that may be a component's operator.
type Container struct {
	Deployment *unstructured.Unstructured
	Fields     map[string]any
	// Repository and Tag are those of the container's image.
	Repository, Tag string
}

// Find returns the first container, of any Deployment in view, that matches.
// Absent means that the list of Deployments was complete.
func Find(view *cluster.View, matches func(Container) bool) (Container, cluster.Presence) {
	all, complete := FindAll(view, matches)
	if len(all) > 0 {
		return all[0], cluster.Found
	}
	if complete {
		return Container{}, cluster.Absent
	}
	return Container{}, cluster.Unknown
}

// FindAll returns every container that matches, and whether there can be no others.
func FindAll(view *cluster.View, matches func(Container) bool) (all []Container, complete bool) {
	deployments, complete := view.List(cluster.Query{Kind: kinds.Deployment})
	for _, candidate := range cluster.Memo(view, operatorsKey{}, func() []Container { return containersOf(deployments) }) {
		if matches(candidate) {
			all = append(all, candidate)
		}
	}
	return all, complete
}

type operatorsKey struct{}

func containersOf(deployments []*unstructured.Unstructured) (all []Container) {
	for _, deployment := range deployments {
		all = append(all, ContainersOf(deployment)...)
	}
	return all
}

// ContainersOf returns the containers of one Deployment, in their order.
func ContainersOf(deployment *unstructured.Unstructured) (all []Container) {
	for _, entry := range fieldpath.List(deployment.Object, "spec.template.spec.containers") {
		container, _ := entry.(map[string]any)
		name, _ := container["image"].(string)
		operator := Container{Deployment: deployment, Fields: container}
		operator.Repository, operator.Tag = image.Split(name)
		all = append(all, operator)
	}
	return all
}

// DetectByImage returns a Component.Detect that takes the tag of the image whose repository ends in suffix.
func DetectByImage(suffix string) func(*cluster.View) (string, bool, string) {
	return func(view *cluster.View) (string, bool, string) {
		operator, presence := Find(view, func(o Container) bool { return strings.HasSuffix(o.Repository, suffix) })
		return operator.Tag, presence == cluster.Found, ""
	}
}
