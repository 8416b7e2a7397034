package grove

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/workloads"
)

var table = []workloads.Kind{
	{GroupKind: setKind, PodSets: setPods, Fields: []string{scalingGroupsField + "[*].minAvailable", cliquesField + "[*].spec.minAvailable"}, Between: []schema.GroupKind{cliqueKind, scalingGroupKind}, RollsOut: true, Recorded: true},
	{GroupKind: cliqueKind, PodSets: cliquePods, Fields: []string{"spec.minAvailable"}, RollsOut: true, Recorded: true},
}

func podTemplate(metadata, podSpec map[string]any) map[string]any {
	template := map[string]any{"metadata": map[string]any{"labels": metadata["labels"], "annotations": metadata["annotations"]}}
	if podSpec != nil {
		template["spec"] = podSpec
	}
	return template
}

// cliquePods has the labels of the PodClique on each pod, as Grove copies them.
func cliquePods(podClique *unstructured.Unstructured) []workloads.PodSet {
	count := workloads.Size(podClique.Object, "spec.replicas", 1)
	return []workloads.PodSet{{
		Name: workloads.MainSet, Path: "spec.podSpec", BareSpec: true,
		Count: count, Minimum: min(workloads.Size(podClique.Object, "spec.minAvailable", count), count),
		Template: podTemplate(fieldpath.Map(podClique.Object, "metadata"), fieldpath.Map(podClique.Object, "spec.podSpec")),
		Labels:   map[string]string{cliqueLabel: podClique.GetName()},
	}}
}

func setPods(object *unstructured.Unstructured) (sets []workloads.PodSet) {
	s := readSet(object, object.GetName(), beforeMNNVL)
	for _, c := range s.cliques {
		sets = append(sets, workloads.PodSet{
			Name: c.name, Count: podClique{clique: c, template: c}.pods() * s.replicas, Path: c.path + ".spec.podSpec", BareSpec: true,
			Template: podTemplate(c.content, c.podSpec),
			Makes:    func(labels map[string]string) bool { return s.templateOf(labels[cliqueLabel]) == c },
		})
	}
	return sets
}
