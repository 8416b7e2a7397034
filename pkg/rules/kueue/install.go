package kueue

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/semver"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/internal/operator"
)

const (
	nameLabel       = "app.kubernetes.io/name"
	gatesFlag       = "--feature-gates"
	containersField = "spec.template.spec.containers"
	// flagField stands for that one argument, where a snapshot says what it holds.
	flagField    = containersField + "[*].args[" + gatesFlag + "]"
	configVolume = "spec.template.spec.volumes[name=manager-config]"
)

var installReads = []rules.Read{
	{Kind: kinds.Deployment, Everywhere: true, Fields: []string{configVolume + ".name", configVolume + ".configMap.name"}, Extract: gatesAlone, Extracted: []string{flagField}},
	{Kind: kinds.ConfigMap, Name: configName, Everywhere: true, Fields: []string{configField}},
	{Kind: kinds.ConfigMap, Labels: configLabels, Everywhere: true, Fields: []string{configField}},
	{Kind: kinds.ConfigMap, Fields: []string{configField}, Follow: func(view *cluster.View) []cluster.Query {
		if ref, mounted := mountedConfig(view); mounted {
			return []cluster.Query{{Kind: ref.Kind, Namespace: ref.Namespace, Fields: cluster.ByName(ref.Name)}}
		}
		return nil
	}},
}

// isController goes by the Deployment's labels too, since a mirror or a vendor renames the image.
func isController(container operator.Container) bool {
	if strings.HasSuffix(container.Repository, "kueue/kueue") {
		return true
	}
	labels := fieldpath.Map(container.Deployment.Object, "metadata.labels")
	return container.Fields["name"] == "manager" && labels[nameLabel] == "kueue" && labels["control-plane"] == "controller-manager"
}

type controllerKey struct{}

// controllerOf returns nil if the controller is not in view.
func controllerOf(view *cluster.View) *operator.Container {
	return cluster.Memo(view, controllerKey{}, func() *operator.Container {
		if container, presence := operator.Find(view, isController); presence == cluster.Found {
			return &container
		}
		return nil
	})
}

// releaseOf is the image's tag, or else the version with which the chart labels the Deployment.
func releaseOf(controller *operator.Container) string {
	if _, named := semver.Position(controller.Tag); named || controller.Tag == rules.Main {
		return controller.Tag
	}
	return cmp.Or(controller.Deployment.GetLabels()["app.kubernetes.io/version"], controller.Tag)
}

func mountedConfig(view *cluster.View) (cluster.Ref, bool) {
	controller := controllerOf(view)
	if controller == nil {
		return cluster.Ref{}, false
	}
	name := fieldpath.String(controller.Deployment.Object, "spec.template.spec.volumes[manager-config].configMap.name")
	return cluster.Ref{Kind: kinds.ConfigMap, Namespace: controller.Deployment.GetNamespace(), Name: name}, name != ""
}

// flagGates reads the gates among a container's arguments.
func flagGates(container any) map[string]bool {
	gates := map[string]bool{}
	arguments := slices.Concat(fieldpath.List(container, "command"), fieldpath.List(container, "args"))
	for i := range arguments {
		argument, _ := arguments[i].(string)
		name, list, joined := strings.Cut(argument, "=")
		if name != gatesFlag && "-"+name != gatesFlag {
			continue
		}
		if !joined && i+1 < len(arguments) {
			list, _ = arguments[i+1].(string)
		}
		for entry := range strings.SplitSeq(list, ",") {
			gate, value, _ := strings.Cut(entry, "=")
			if on, err := strconv.ParseBool(strings.TrimSpace(value)); err == nil {
				gates[strings.TrimSpace(gate)] = on
			}
		}
	}
	return gates
}

// gatesAlone keeps the controller's gates, since other arguments may hold credentials.
func gatesAlone(deployment map[string]any) map[string]any {
	kept := map[string]any{}
	for i, container := range operator.ContainersOf(&unstructured.Unstructured{Object: deployment}) {
		gates := flagGates(container.Fields)
		if len(gates) == 0 || !isController(container) {
			continue
		}
		var entries []string
		for _, gate := range slices.Sorted(maps.Keys(gates)) {
			entries = append(entries, fmt.Sprintf("%s=%t", gate, gates[gate]))
		}
		kept[fieldpath.Index(containersField, i)+".args"] = []any{gatesFlag + "=" + strings.Join(entries, ",")}
	}
	return kept
}

// gate is a feature gate whose both states are modelled.
type gate struct {
	// names are those that it has had.
	names []string
	// byDefault says where it is on unless it is set. Without one it always is.
	byDefault *rules.Trait
}

var (
	topologyFeature   = gate{[]string{"TopologyAwareScheduling"}, topologyByDefault}
	defaultingFeature = gate{[]string{"LocalQueueDefaulting"}, hasDefaultQueue}
	selectorFeature   = gate{[]string{"ManagedJobsNamespaceSelectorAlwaysRespected"}, respectsSelector}
	groupNameFeature  = gate{[]string{"WorkloadIdentifierAnnotations"}, annotatesGroups}
	devicesFeature    = gate{[]string{"KueueDRAIntegration", "DynamicResourceAllocation"}, countsDevices}
	partialFeature    = gate{names: []string{"PartialAdmission"}}

	modelledGates = []gate{topologyFeature, defaultingFeature, selectorFeature, groupNameFeature, devicesFeature, partialFeature}
	// gatesModelledOn are taken to be on, so switching one on changes nothing.
	gatesModelledOn = []string{
		"AdmissionFairSharing", "AdmissionGatedBy", "ConfigurableResourceTransformations", "FlavorFungibility", "HierarchicalCohorts",
		"LendingLimit", "PrioritySortingWithinCohort", "ProvisioningACC", "TASMultiLayerTopology", "TASProfileMixed",
	}
	// asideGates are parts of the names of gates that do not decide whether a new job gets quota.
	asideGates = []string{"Metric", "Observability", "Visibility", "MultiKueue", "ElasticJobs", "ObjectRetention", "FailedNode", "ReplaceNode", "Integration"}
)

func (g gate) on(pass *rules.Pass) bool {
	for _, name := range g.names {
		if on, set := configOf(pass).FeatureGates[name]; set {
			return on
		}
	}
	return g.byDefault == nil || pass.Has(g.byDefault)
}

// changedGates returns the settings whose effect on a job is not modelled.
func (c *configuration) changedGates(onTopology bool) (settings []string) {
	for _, name := range slices.Sorted(maps.Keys(c.FeatureGates)) {
		on := c.FeatureGates[name]
		switch {
		case on && slices.Contains(gatesModelledOn, name), !onTopology && strings.HasPrefix(name, "TAS"):
		case slices.ContainsFunc(modelledGates, func(g gate) bool { return slices.Contains(g.names, name) }):
		case slices.ContainsFunc(asideGates, func(part string) bool { return strings.Contains(name, part) }):
		default:
			settings = append(settings, fmt.Sprintf("%s=%t", name, on))
		}
	}
	return settings
}
