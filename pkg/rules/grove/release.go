package grove

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/semver"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/internal/operator"
)

const (
	alpha         = "v0.1.0-alpha."
	lastAutomatic = alpha + "8"
	optInRelease  = "pr-559"
	operatorName  = "grove-operator"

	setCRD     = "podcliquesets.grove.io"
	bindingCRD = "clustertopologybindings.grove.io"
	// scalingGroupSchema is where a version of the set's CRD lists the fields of a scaling group.
	scalingGroupSchema = "schema.openAPIV3Schema.properties.spec.properties.template.properties.podCliqueScalingGroups.items.properties"
)

var component = &rules.Component{
	Name: "grove", Title: "Grove",
	Releases: []string{
		alpha + "1", alpha + "5", alpha + "6", alpha + "7", lastAutomatic, optInRelease,
		alpha + "9", alpha + "10", alpha + "11", alpha + "12-rc1",
	},
	Order: order, Detect: detect,
	Groups: []string{apiGroup}, Webhooks: []string{".webhooks.grove.io"},
	Reads: []rules.Read{
		{Kind: kinds.CRD, Name: bindingCRD},
		{Kind: kinds.CRD, Name: setCRD, Fields: []string{
			"spec.versions[*]." + scalingGroupSchema + ".cliqueNames.type", "spec.versions[*]." + scalingGroupSchema + ".annotations.type",
		}},
	},
}

var (
	hasMNNVL       = &rules.Trait{Component: component, From: alpha + "6", About: "sets can have multi-node NVLink"}
	enrolsOnUpdate = &rules.Trait{Component: component, From: alpha + "6", Until: alpha + "7", About: "an update enrols a GPU set too"}
	knowsGroup     = &rules.Trait{Component: component, From: lastAutomatic, About: "groups and the annotations of cliques are validated"}
	needsRequest   = &rules.Trait{Component: component, From: optInRelease, About: "a set has to ask for NVLink"}
	groupsOnly     = &rules.Trait{Component: component, From: alpha + "9", About: "only " + groupKey + " asks for NVLink"}
)

// generation is one of Grove's designs for choosing who gets NVLink.
type generation int

const (
	beforeMNNVL generation = iota
	automatic
	optIn
	grouped
)

func generationOf(pass *rules.Pass) generation {
	switch {
	case pass.Has(groupsOnly):
		return grouped
	case pass.Has(needsRequest):
		return optIn
	case pass.Has(hasMNNVL):
		return automatic
	}
	return beforeMNNVL
}

var alphaTag = regexp.MustCompile(`^v?0\.1\.0-alpha\.(\d{1,6})(-rc\.?\d+)?$`)

// order compares the number after "alpha." as a number: semantic versions put alpha.10-rc1 after alpha.11.
func order(name string) ([]int, bool) {
	if name == optInRelease {
		return []int{0, 1, 0, 8, 1}, true
	}
	if match := alphaTag.FindStringSubmatch(name); match != nil {
		number, err := strconv.Atoi(match[1])
		return []int{0, 1, 0, number, 0}, err == nil
	}
	position, ok := semver.Position(name)
	if !ok || position[0]+position[1] == 0 || strings.Contains(name, "-dev") || strings.Contains(name, "0.1.0-") {
		return nil, false
	}
	return append(position, math.MaxInt32, 0), true
}

func findOperator(view *cluster.View) (operator.Container, bool) {
	program, presence := operator.Find(view, func(o operator.Container) bool {
		return o.Fields["name"] == operatorName && o.Deployment.GetName() == operatorName && o.Deployment.GetLabels()[nameLabel] == operatorName
	})
	return program, presence == cluster.Found
}

func detect(view *cluster.View) (release string, found bool, note string) {
	program, found := findOperator(view)
	if !found {
		return "", false, ""
	}
	tag := program.Tag
	if version, charted := strings.CutPrefix(program.Deployment.GetLabels()["chart"], "grove-charts-"); tag == "" && charted {
		tag = "v" + strings.TrimPrefix(version, "v")
	}
	if _, named := order(tag); named {
		return tag, true, ""
	}
	if hinted := hintOfCRDs(view); hinted != "" {
		return hinted, true, fmt.Sprintf("Grove's image tag %q names no release. Its CRDs look like those of %s, but Helm does not upgrade CRDs. "+
			"Name the release with --assume grove=RELEASE.", tag, hinted)
	}
	return tag, true, ""
}

func hintOfCRDs(view *cluster.View) string {
	if _, presence := view.Get(cluster.Ref{Kind: kinds.CRD, Name: bindingCRD}); presence == cluster.Found {
		return rules.Main
	}
	if definition, presence := view.Get(cluster.Ref{Kind: kinds.CRD, Name: setCRD}); presence == cluster.Found {
		fields := fieldpath.Map(definition.Object, "spec.versions[0]."+scalingGroupSchema)
		if fields["cliqueNames"] != nil && fields["annotations"] == nil {
			return lastAutomatic
		}
	}
	return ""
}
