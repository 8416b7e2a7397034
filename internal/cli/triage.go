package cli

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/cli/render"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
)

// triage explains a list of pods. It takes them from the list that placement reads anyway.
func (j *job) triage(selection selectionFlags, all bool) error {
	selector, err := labels.Parse(selection.selector)
	if err != nil {
		return err
	}
	j.prefetch(manySubjects, kinds.Pod)
	var suspects []*unstructured.Unstructured
	settled := 0
	complete := j.source.EachPod(func(pod *corev1.Pod) {
		switch {
		case !selection.allNamespaces && pod.Namespace != j.surroundings.namespace, !selector.Matches(labels.Set(pod.Labels)):
		case j.engine.Settled(pod):
			settled++
		default:
			if whole := j.whole(pod); whole != nil {
				suspects = append(suspects, whole)
			}
		}
	})
	if !complete && settled+len(suspects) == 0 {
		ref := cluster.Ref{Kind: kinds.Pod, Namespace: j.surroundings.namespace}
		if _, listed := j.source.List(cluster.Query{Kind: kinds.Pod, Namespace: ref.Namespace}); !listed || selection.allNamespaces {
			return fmt.Errorf("the list of pods %s", j.source.Missing(ref, cluster.Unknown))
		}
	}
	if !complete && selection.allNamespaces {
		j.notes = append(j.notes, "Not all pods could be listed, so the table may miss some.")
	}
	printer := render.NewTriage(j.out, j.stdout, all)
	printer.CountHealthy(settled)
	if err := j.print(printer, j.explainEach(suspects), nil); err != nil {
		return err
	}
	return j.finish(printer, j.ending())
}

// whole returns a listed pod with all its fields, at no further request.
func (j *job) whole(pod *corev1.Pod) *unstructured.Unstructured {
	if j.snapshot != nil {
		object, _ := j.snapshot.Get(cluster.Ref{Kind: kinds.Pod, Namespace: pod.Namespace, Name: pod.Name}, "")
		return object
	}
	// A decoded pod always converts.
	content, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(pod)
	object := &unstructured.Unstructured{Object: content}
	object.SetGroupVersionKind(kinds.Pod.WithVersion("v1"))
	return object
}
