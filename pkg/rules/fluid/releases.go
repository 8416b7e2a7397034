package fluid

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/semver"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/internal/operator"
)

var tags = []string{"v1.0.0", "v1.0.1", "v1.0.2", "v1.0.3", "v1.0.4", "v1.0.5", "v1.0.6", "v1.0.7", "v1.0.8"}

var component = &rules.Component{
	Name: "fluid", Title: "Fluid",
	Releases: tags,
	Order:    order,
	Detect:   detect,
	Groups:   []string{group}, Webhooks: []string{".fluid.io"},
	WorksWithoutCRDs: true,
}

func trait(about, from, until string) *rules.Trait {
	return &rules.Trait{Component: component, About: about, From: from, Until: until}
}

var (
	needsEveryClaim   = trait("a missing claim denies every opted-in pod", "v1.0.1", "")
	fuseAlwaysGlobal  = trait("the fuse selector counts without spec.fuse.global", "v1.0.1", "")
	knowsTypes126     = trait("pods are read with the types of Kubernetes 1.26 or later", "v1.0.1", "")
	knowsTypes129     = trait("pods are read with the types of Kubernetes 1.29", "v1.0.2", "")
	recordsUsage      = trait("a pod's datasets are recorded in an annotation", "v1.0.2", "")
	checksScrape      = trait("a JindoRuntime's scrape target is checked", "v1.0.3", "")
	joinsMappingLabel = trait("one label holds a sidecar's namespace and dataset", "v1.0.3", rules.Main)
	shortensKeys      = trait("a long node key is replaced by the Dataset's UID", "v1.0.5", "")
	skipsPrecheck     = trait("an annotation lets an unbound Dataset pass", "v1.0.5", "")
	matchesKeyPrefix  = trait("any fluid.io/s- label marks a dataset claim", "v1.0.5", "")
	hasPrefetcher     = trait("there is a file prefetcher", "v1.0.6", "")
	swallowsErrors    = trait("a plugin's error admits the pod", "v1.0.7", "")
	hasNativeSidecar  = trait("the sidecar can be a restartable init container", "v1.0.8", "")
	crossesTerms      = trait("Fluid's requirement joins every required term of a pod", rules.Main, "")
	mergesUsage       = trait("the annotation "+usageAnnotation+" is merged, without repeats", rules.Main, "")
	knowsCacheRuntime = trait("there is a CacheRuntime", rules.Main, "")
	knowsGooseFS      = trait("there is a GooseFSRuntime", "", rules.Main)
)

// releaseCommits are those of the images of tags.
var releaseCommits = []string{"31f5433", "14eda3b", "cbd302c", "ccdf3a9", "9857af7", "7e917c7", "657f498", "319d40e", "6533239"}

// earlyBuilds are tagged v1.1.0, but still merge as v1.0.8 does.
var earlyBuilds = []string{"bfd548f", "2abd6b3", "6421d480", "8cef970a", "b0bdac58", "c2d6f3d", "b457855", "e2756e4"}

func order(name string) ([]int, bool) {
	position, ok := semver.Position(name)
	if !ok || !slices.Equal(position, []int{1, 1, 0}) {
		return position, ok
	}
	if _, commit, _ := strings.Cut(name, "-"); slices.Contains(earlyBuilds, commit) {
		return []int{1, 0, 8, 1}, true
	}
	return new(rules.Component).Position(rules.Main)
}

func findWebhook(view *cluster.View) (operator.Container, cluster.Presence) {
	return operator.Find(view, func(o operator.Container) bool {
		return strings.HasSuffix(o.Repository, "fluid-webhook") || (o.Fields["name"] == "manager" &&
			(o.Deployment.GetName() == "fluid-webhook" || fieldpath.String(o.Deployment.Object, "metadata.labels.control-plane") == "fluid-webhook"))
	})
}

func detect(view *cluster.View) (release string, found bool, note string) {
	program, presence := findWebhook(view)
	if presence != cluster.Found {
		program, presence = operator.Find(view, func(o operator.Container) bool { return strings.HasSuffix(o.Repository, "/dataset-controller") })
	}
	version, commit, _ := strings.Cut(program.Tag, "-")
	switch i := slices.Index(tags, version); {
	case i >= 0 && commit != "" && commit != releaseCommits[i]:
		return version, true, fmt.Sprintf("Fluid's image %s is a development build, which is taken for %s but is usually older. Choose another with --assume fluid=RELEASE.", program.Tag, version)
	case i >= 0:
		return version, true, ""
	case version == "v1.1.0" && !slices.Contains(earlyBuilds, commit):
		return rules.Main, true, ""
	}
	return program.Tag, presence == cluster.Found, ""
}
