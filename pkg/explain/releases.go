package explain

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/apiserver"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/admission"
)

var detectionReads = []rules.Read{
	{Kind: kinds.Deployment, Everywhere: true, Fields: []string{"spec.template.spec.containers[*].name", "spec.template.spec.containers[*].image"}},
	{Kind: kinds.MutatingWebhooks, Fields: []string{"webhooks[*].name"}},
	{Kind: kinds.ValidatingWebhooks, Fields: []string{"webhooks[*].name"}},
}

func newest(component *rules.Component) string { return component.Releases[len(component.Releases)-1] }

func validateAssumptions(assumed map[string]string) error {
	components := Components()
	var names []string
	for _, component := range components {
		names = append(names, component.Name)
	}
	for _, name := range slices.Sorted(maps.Keys(assumed)) {
		i := slices.Index(names, name)
		if i < 0 {
			return fmt.Errorf("unknown component %q: use %s", name, phrase.Or(names))
		}
		if component := components[i]; !assumable(component, assumed[name]) {
			others := ", main or none"
			if component.Default != "" {
				others = ""
			}
			return fmt.Errorf("unknown release %q of %s: use one from %s to %s%s", assumed[name], name, component.Releases[0], newest(component), others)
		}
	}
	return nil
}

func assumable(component *rules.Component, release string) bool {
	model, ok := nearestModel(component, release)
	if release == rules.None {
		return component.Default == ""
	}
	laterPatch := model == newest(component)
	return ok && (model == release || laterPatch)
}

// nearestModel returns the release itself if it is within the modelled range.
func nearestModel(component *rules.Component, release string) (string, bool) {
	position, ok := component.Position(release)
	if !ok || release == rules.Main || release == rules.None {
		return release, ok
	}
	first, _ := component.Position(component.Releases[0])
	last, _ := component.Position(newest(component))
	trunk, _ := component.Position(rules.Main)
	switch {
	case slices.Equal(position, trunk):
		return release, true
	case slices.Compare(position, first) < 0:
		return component.Releases[0], true
	case slices.Compare(position[:min(len(position), len(last))], last) <= 0:
		return release, true
	case len(position) > 2 && len(last) > 2 && slices.Equal(position[:2], last[:2]):
		return newest(component), true
	}
	return rules.Main, true
}

// configureServer tells the models which API server is behind the views.
func (e *Engine) configureServer() {
	release, limits := admission.ModelOf(e.release(admission.Kubernetes))
	if limits != "" {
		e.note(admission.Kubernetes.Name, limits)
	}
	server := apiserver.Server{Release: release, ExtendedResourceToleration: e.options.ExtendedResourceToleration}
	apiserver.Configure(e.view, server)
	apiserver.Configure(e.management, server)
}

func (e *Engine) release(component *rules.Component) rules.Release {
	release, known := e.releases[component]
	if !known {
		e.detectionMisses[component] = e.view.Watch(func() { release = e.findRelease(component) })
		release.Component = component.Name
		e.releases[component] = release
	}
	return release
}

func (e *Engine) findRelease(component *rules.Component) rules.Release {
	if assumed, ok := e.options.Assume[component.Name]; ok {
		return e.modelOf(component, assumed, rules.Assumed)
	}
	views := slices.Compact([]*cluster.View{e.view, e.management})
	if !component.Manages {
		views = views[:1]
	}
	for _, view := range slices.Backward(views) {
		if tag, found, remark := component.Detect(view); found {
			if remark != "" {
				e.note(component.Name, remark)
			}
			return e.modelOf(component, tag, rules.Detected)
		}
	}
	if component.Default != "" {
		return rules.Release{Name: component.Default, Origin: rules.Default}
	}
	if slices.ContainsFunc(views, func(view *cluster.View) bool { return mayBeInstalled(view, component) }) {
		return rules.Release{Name: rules.Main, Origin: rules.Default}
	}
	return rules.Release{Name: rules.None, Origin: rules.Detected}
}

func (e *Engine) modelOf(component *rules.Component, tag string, origin rules.Origin) rules.Release {
	model, ok := nearestModel(component, tag)
	switch {
	case !ok:
		e.note(component.Name, fmt.Sprintf("%s is installed, but its image tag %q names no release, so main is assumed. Name the release with --assume %s=RELEASE.",
			component.Title, tag, component.Name))
		return rules.Release{Name: rules.Main, Origin: rules.Default, Tag: tag}
	case model != tag:
		e.note(component.Name, fmt.Sprintf("%s %s is not modelled, so the nearest model, %s, stands in. Choose another with --assume %s=RELEASE.",
			component.Title, tag, model, component.Name))
		return rules.Release{Name: model, Origin: origin, Tag: tag}
	}
	return rules.Release{Name: tag, Origin: origin}
}

// mayBeInstalled is false only if the cluster shows no trace of a component whose operator was not found.
func mayBeInstalled(view *cluster.View, component *rules.Component) bool {
	for _, group := range component.Groups {
		if view.Serves(group) != cluster.Absent || view.HasInputsOf(group) {
			return true
		}
	}
	_, allSeen := view.List(cluster.Query{Kind: kinds.Deployment})
	for _, kind := range []schema.GroupKind{kinds.MutatingWebhooks, kinds.ValidatingWebhooks} {
		configurations, complete := view.List(cluster.Query{Kind: kind})
		allSeen = allSeen && complete
		for _, configuration := range configurations {
			for _, webhook := range fieldpath.List(configuration.Object, "webhooks") {
				if component.OwnsWebhook(configuration.GetName(), fieldpath.String(webhook, "name")) {
					return true
				}
			}
		}
	}
	return !allSeen && component.WorksWithoutCRDs
}

func (e *Engine) named(component *rules.Component) string {
	return component.Title + " " + e.release(component).Name
}

func (e *Engine) has(trait *rules.Trait) bool {
	component := trait.Component
	release := e.release(component)
	holds := e.holdsIn(trait, release.Name)
	if release.Origin != rules.Default || holds == e.holdsIn(trait, newest(component)) {
		return holds
	}
	e.view.Depend(e.detectionMisses[component]...)
	if !e.noted(component.Name) {
		with, without := "main", newest(component)
		if !holds {
			with, without = without, with
		}
		e.note(component.Name, fmt.Sprintf("%s's release is not known, so main is assumed. In %s %s; in %s not. Name yours, as in --assume %s=%s.",
			component.Title, with, strings.TrimSuffix(trait.About, "."), without, component.Name, newest(component)))
	}
	return holds
}

type traitKey struct {
	trait   *rules.Trait
	release string
}

func (e *Engine) holdsIn(trait *rules.Trait, release string) bool {
	return cluster.Memo(e.view, traitKey{trait, release}, func() bool { return trait.In(release) })
}
