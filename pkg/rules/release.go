package rules

import (
	"slices"
	"strings"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/semver"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
)

// The release names that every component has.
const (
	// Main is upstream's development branch as modelled.
	Main = "main"
	// None means that the component is not installed.
	None = "none"
)

// Origin says how a release was determined.
type Origin string

// The origins.
const (
	Assumed  Origin = "assumed"
	Detected Origin = "detected"
	Default  Origin = "default"
)

// Release is the release of one component in one cluster.
type Release struct {
	Component string `json:"name"`
	Name      string `json:"release"`
	Origin    Origin `json:"origin"`
	// Tag is what the cluster runs, where Name is only the nearest model of it.
	Tag string `json:"tag,omitempty"`
}

// Component is an installable system whose behaviour depends on its release.
type Component struct {
	// Name is what --assume takes, and Title what sentences use.
	Name, Title string
	// Releases are the modelled tags, oldest first. The last is the newest tagged release.
	// Others between them are accepted too, if Order can place them.
	Releases []string
	// Default, if set, is the release that stands in for an unknown one. Such a component is always installed.
	Default string
	// Order places a release's name among the others; nil means vMAJOR.MINOR[.PATCH].
	// It never sees Main or None.
	Order func(name string) (position []int, ok bool)
	// Detect finds the component's operator. It returns the release, "" if the operator
	// names none, and a note if something about that needs saying.
	Detect func(*cluster.View) (release string, found bool, note string)
	// Groups are the API groups of its CRDs, and Webhooks the endings of its webhooks' names.
	Groups, Webhooks []string
	// WorksWithoutCRDs says that it may act even where discovery shows none of its groups.
	WorksWithoutCRDs bool
	// Manages says that it runs in the management cluster, where one is named.
	Manages bool
	// Reads are what Detect needs, beyond the labels and images of Deployments.
	Reads []Read
}

// OwnsWebhook reports whether an admission webhook is the component's, by its name or its configuration's.
func (c *Component) OwnsWebhook(configuration, name string) bool {
	return strings.Contains(configuration, c.Name+"-mutating-") || strings.Contains(configuration, c.Name+"-validating-") || slices.ContainsFunc(c.Webhooks, func(suffix string) bool { return strings.HasSuffix(name, suffix) })
}

// Position places a release for comparison with slices.Compare. It reports false for a name that is none.
func (c *Component) Position(name string) ([]int, bool) {
	switch {
	case name == Main:
		return []int{1 << 30}, true
	case name == None:
		return []int{-1}, true
	case c.Order != nil:
		return c.Order(name)
	}
	return semver.Position(name)
}

// Trait is one row of a component's table of differences between releases.
type Trait struct {
	Component *Component
	// About is what holds, as a clause: "required terms are merged as a cross product".
	About string
	// The trait holds from From, or the start, up to but not including Until, or for ever.
	From, Until string
	// Holds, if set, decides instead, for a trait that is no single range.
	Holds func(position []int) bool
}

// In reports whether the trait holds in a release. Rules use Pass.Has instead.
func (t *Trait) In(release string) bool {
	position, _ := t.Component.Position(release)
	if t.Holds != nil {
		return t.Holds(position)
	}
	reached := func(name string) bool {
		bound, _ := t.Component.Position(name)
		return slices.Compare(position, bound) >= 0
	}
	return (t.From == "" || reached(t.From)) && (t.Until == "" || !reached(t.Until))
}
