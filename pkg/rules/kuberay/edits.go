package kuberay

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/demand"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/image"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/scheduler"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/workloads"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

const strategyField = "spec.upgradeStrategy.type"

var staleTemplate = rules.Rule{
	ID: "kuberay/stale-pods", Stage: rules.Derive, Kinds: []schema.GroupKind{rayCluster, rayJob, rayService},
	Reads: []rules.Read{{Kind: rayCluster, Fields: []string{strategyField}}, {Kind: rayService, Fields: []string{strategyField}}},
	Doc: "The operator replaces no pod when a template changes, so those that run keep the old one until they are deleted. " +
		"The exceptions are a RayCluster with upgradeStrategy Recreate, from v1.6, and a RayService unless its strategy is None. " +
		"Of a stored RayCluster, the rule names the pods whose Ray container has other resources or another image tag than their template.",
	Run: func(pass *rules.Pass) []rules.Decision {
		switch {
		case pass.Operation == rules.Update:
			return checkEdit(pass)
		case pass.Operation == rules.Stored && pass.Kind == rayCluster:
			return checkRunning(pass)
		}
		return nil
	},
}

// podsBySet returns the stored pods that run Ray, by the name of their set.
func podsBySet(pass *rules.Pass) map[string][]*unstructured.Unstructured {
	own := demand.OwnPods(pass).Pods
	sets, pods := pass.KindOf(pass.Object).PodSets(pass.Object), map[string][]*unstructured.Unstructured{}
	for _, name := range slices.Sorted(maps.Keys(own)) {
		i := workloads.SetOf(sets, own[name].GetLabels())
		if i >= 0 && sets[i].Labels != nil && own[name].GetDeletionTimestamp() == nil {
			pods[sets[i].Name] = append(pods[sets[i].Name], own[name])
		}
	}
	return pods
}

func checkEdit(pass *rules.Pass) []rules.Decision {
	strategy := pass.Get(strategyField)
	if pass.Kind == rayService && strategy != "None" {
		return nil
	}
	pods, before := podsBySet(pass), pass.PodSetsOf(pass.Old)
	var stale []string
	field := ""
	for _, set := range pass.PodSetsOf(pass.Object) {
		i := slices.IndexFunc(before, func(old rules.PodSet) bool { return old.Name == set.Name })
		if i < 0 || demand.SameTemplate(pass, before[i].Template, set.Template) {
			continue
		}
		for _, pod := range pods[set.Name] {
			stale, field = append(stale, pod.GetName()), set.Path
		}
	}
	if stale == nil {
		return nil
	}
	keep := phrase.Count(len(stale), "running pod") + phrase.Plural(len(stale), " keeps", " keep") + " the old template"
	decision := rules.Decision{
		Outcome: rules.Warn, Field: field, Headline: "is admitted, but " + keep,
		Summary: fmt.Sprintf("KubeRay replaces no pod when a template changes, so the edit does not reach %s.", phrase.Few(stale)),
		Fix:     "After the apply, delete those pods, which stops what runs on them.",
	}
	switch {
	case pass.Kind == rayJob:
		decision.Fix = "Delete the RayJob and create it again."
	case pass.Kind == rayService:
		decision.Fix = "Remove " + strategyField + ", so that a new cluster replaces the old."
	case !pass.Has(recreatesPods):
	case strategy == "Recreate":
		return []rules.Decision{{
			Outcome: rules.Note, Field: strategyField, Headline: "is admitted, and all its pods are deleted and made anew",
			Summary: "A template changes, and the strategy Recreate deletes all pods of the cluster before it makes new ones.",
		}}
	default:
		decision.Fix += " Or set " + strategyField + " to Recreate, which deletes all pods at each such edit."
	}
	return []rules.Decision{decision}
}

func checkRunning(pass *rules.Pass) []rules.Decision {
	pods := podsBySet(pass)
	var stale []string
	var evidence []rules.Evidence
	for _, set := range pass.PodSetsOf(pass.Object) {
		for _, pod := range pods[set.Name] {
			difference := differenceOf(rayContainer(pod.Object), rayContainer(set.Template))
			if difference == "" {
				continue
			}
			if stale == nil {
				evidence = append(evidence, rules.Fact(cluster.RefOf(pod), difference))
			}
			stale = append(stale, pod.GetName())
		}
	}
	if stale == nil {
		return nil
	}
	return []rules.Decision{{
		Outcome: rules.Warn, Headline: fmt.Sprintf("has %s that %s from the template", phrase.Count(len(stale), "pod"), phrase.Plural(len(stale), "differs", "differ")),
		Summary: "KubeRay replaces no pod when a template changes.", Because: evidence,
		Fix: fmt.Sprintf("If the template was edited, delete %s, which stops what runs there. Otherwise a webhook makes the difference.", phrase.Few(stale)),
	}}
}

func rayContainer(podOrTemplate map[string]any) *corev1.Container {
	// What has the wrong type is compared as far as it can be read.
	ray, _ := cluster.As[corev1.Container](&unstructured.Unstructured{Object: fieldpath.Map(podOrTemplate, "spec.containers[0]")})
	return ray
}

// differenceOf overlooks what admission fills in, and a mirror in place of the registry.
func differenceOf(running, template *corev1.Container) string {
	if running.Name != template.Name {
		// A webhook has put its own container first.
		return ""
	}
	for _, side := range [][2]corev1.ResourceList{{running.Resources.Limits, template.Resources.Limits}, {running.Resources.Requests, template.Resources.Requests}} {
		for _, name := range slices.Sorted(maps.Keys(side[1])) {
			if has, wanted := side[0][name], side[1][name]; has.Cmp(wanted) != 0 {
				return fmt.Sprintf("has %s %s, and its template %s", &has, name, &wanted)
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(running.Resources.Limits)) {
		_, wanted := template.Resources.Limits[name]
		if has := running.Resources.Limits[name]; !wanted && scheduler.IsExtended(name) {
			return fmt.Sprintf("has %s %s, and its template none", &has, name)
		}
	}
	_, has := image.Split(running.Image)
	if _, wanted := image.Split(template.Image); has != "" && wanted != "" && has != wanted {
		return fmt.Sprintf("has the image tag %s, and its template %s", has, wanted)
	}
	return ""
}

// startsNewCluster is false where groups are only appended, which the running cluster takes.
func startsNewCluster(service, old *unstructured.Unstructured) bool {
	const groups = "spec.rayClusterConfig.workerGroupSpecs"
	strategy := fieldpath.String(service.Object, strategyField)
	appends := len(fieldpath.List(service.Object, groups)) > len(fieldpath.List(old.Object, groups))
	return (strategy == "" || strategy == "NewCluster") && !appends
}

var secondCluster = rules.Rule{
	ID: "kuberay/second-cluster", Stage: rules.Place, Kinds: []schema.GroupKind{rayService},
	Doc: "When a template of a RayService changes, the operator starts a second cluster, and stops the first only once that one serves. " +
		"So the new pods need room beside the old.",
	Run: func(pass *rules.Pass) []rules.Decision {
		plan := pass.Schedule.Plan
		if plan == nil || !pass.Scheduler().AllNodes || len(pass.Schedule.Replaced) == 0 || !demand.Doubles(pass) || plan.Most >= plan.Wanted || pass.Result.Obstacle() != nil {
			return nil
		}
		return []rules.Decision{{
			Outcome: rules.Warn, Cause: rules.Shortfall, Refines: true, Field: layouts[rayService].cluster,
			Headline: fmt.Sprintf("may never finish its upgrade: beside the old cluster, at most %d of %d new pods get a node", plan.Most, plan.Wanted),
			Summary:  "The old cluster keeps its nodes until the new one serves, and the new one lacks room for all its pods.",
			Fix:      "Make room for both clusters. Or delete the RayService and create it again, which is an outage.",
		}}
	},
}
