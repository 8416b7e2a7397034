package clusterapi

import (
	"fmt"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/semver"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/autoscaler"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/internal/operator"
)

const (
	coreProvider  = "cluster-api"
	providerLabel = autoscaler.APIGroup + "/provider"
	gatesFlag     = "--feature-gates"
	topologyGate  = "ClusterTopology"
	poolGate      = "MachinePool"
)

var providerKind = schema.GroupKind{Group: "clusterctl." + autoscaler.APIGroup, Kind: "Provider"}

var component = &rules.Component{
	Name: coreProvider, Title: "Cluster API", Manages: true, Detect: detect,
	Releases: []string{"v1.0.0", "v1.4.0", "v1.6.0", "v1.7.0", "v1.7.9", "v1.8.0", "v1.9.5", "v1.11.0", "v1.12.0", "v1.14.0"},
	Groups:   []string{autoscaler.APIGroup},
	Webhooks: []string{
		".cluster." + autoscaler.APIGroup, ".clusterclass." + autoscaler.APIGroup,
		".machinedeployment." + autoscaler.APIGroup, ".machineset." + autoscaler.APIGroup, ".machinepool." + autoscaler.APIGroup,
	},
	Reads: []rules.Read{{Kind: providerKind, Everywhere: true, Fields: []string{"type", "providerName", "version"}}},
}

func since(release, about string) *rules.Trait {
	return &rules.Trait{Component: component, From: release, About: about}
}

var (
	defaultsFromBounds = map[schema.GroupKind]*rules.Trait{
		autoscaler.Deployment: since("v1.4.0", "a MachineDeployment's replicas default from the size annotations"),
		autoscaler.Set:        since("v1.7.0", "a MachineSet's replicas default from the size annotations"),
		autoscaler.Pool:       since("v1.8.0", "a MachinePool's replicas default from the size annotations"),
	}
	topologyPools    = since("v1.6.0", "a topology can hold machinePools")
	poolsByDefault   = since("v1.7.0", "the MachinePool gate is on by default")
	excludesReplicas = since("v1.8.0", "replicas and the size annotations exclude each other")
	foreignClasses   = since("v1.9.5", "a Cluster can name a ClusterClass in another namespace")
	servesV1beta2    = since("v1.11.0", "v1beta2 is served")
	usesUnreconciled = since("v1.12.0", "an unreconciled ClusterClass takes part in the checks")
)

func findManager(view *cluster.View) (operator.Container, cluster.Presence) {
	return operator.Find(view, func(o operator.Container) bool {
		return o.Fields["name"] == "manager" && o.Deployment.GetLabels()[providerLabel] == coreProvider
	})
}

func detect(view *cluster.View) (release string, found bool, note string) {
	manager, presence := findManager(view)
	if _, versioned := semver.Position(manager.Tag); versioned {
		return manager.Tag, true, ""
	}
	providers := view.All(cluster.Query{Kind: providerKind})
	for _, provider := range providers {
		if provider.Object["type"] == "CoreProvider" && provider.Object["providerName"] == coreProvider {
			return fieldpath.String(provider.Object, "version"), true, ""
		}
	}
	return manager.Tag, presence == cluster.Found, ""
}

// namedGates merges the lists of a container's flags; the later value wins.
func namedGates(container any) map[string]bool {
	gates := map[string]bool{}
	arguments := fieldpath.List(container, "args")
	for i, argument := range arguments {
		text, _ := argument.(string)
		list, isFlag := strings.CutPrefix(text, gatesFlag+"=")
		if !isFlag && (i == 0 || arguments[i-1] != gatesFlag) {
			continue
		}
		for setting := range strings.SplitSeq(list, ",") {
			name, value, _ := strings.Cut(setting, "=")
			if on, err := strconv.ParseBool(strings.TrimSpace(value)); err == nil {
				gates[strings.TrimSpace(name)] = on
			}
		}
	}
	return gates
}

// gatesAlone keeps the two gates, and no other argument, in a snapshot.
func gatesAlone(deployment map[string]any) map[string]any {
	const containers = "spec.template.spec.containers"
	if fieldpath.String(deployment, rules.LabelField(providerLabel)) != coreProvider {
		return nil
	}
	kept := map[string]any{}
	for i, container := range fieldpath.List(deployment, containers) {
		var arguments []any
		for _, gate := range []string{topologyGate, poolGate} {
			if on, named := namedGates(container)[gate]; named {
				arguments = append(arguments, fmt.Sprintf("%s=%s=%t", gatesFlag, gate, on))
			}
		}
		if arguments != nil {
			kept[fieldpath.Index(containers, i)+".args"] = arguments
		}
	}
	return kept
}

// gateOff returns the manager that has a gate off, or nil.
func gateOff(pass *rules.Pass, gate string) *cluster.Ref {
	type key string
	return rules.Memo(pass, key(gate), func() *cluster.Ref {
		manager, presence := findManager(pass.Management)
		if presence != cluster.Found {
			pass.Assume("Cluster API's core manager is not in view, so its feature gates ClusterTopology and MachinePool are taken as on.")
			return nil
		}
		if on, named := namedGates(manager.Fields)[gate]; on || (!named && gate == poolGate && pass.Has(poolsByDefault)) {
			return nil
		}
		return new(cluster.RefOf(manager.Deployment))
	})
}

var featureGate = rules.Rule{
	ID: "cluster-api/feature-gate", Stage: rules.Validate, Kinds: []schema.GroupKind{clusterKind, classKind, autoscaler.Pool}, Run: checkGate,
	Reads: []rules.Read{{Kind: kinds.Deployment, Everywhere: true, Extract: gatesAlone}},
	Doc: "A ClusterClass, and a Cluster with a topology, need the feature gate ClusterTopology, which is off by default. " +
		"A MachinePool needs the gate MachinePool, which is on by default from v1.7.0.\n\n" +
		"The gates are read from the arguments of the core manager. Without one in view, both are taken as on.",
}

func checkGate(pass *rules.Pass) []rules.Decision {
	gate, field, what, variable := topologyGate, "spec", "A "+pass.Kind.Kind, "CLUSTER_TOPOLOGY"
	switch pass.Kind {
	case autoscaler.Pool:
		gate, variable = poolGate, "EXP_MACHINE_POOL"
	case clusterKind:
		if field, what = topologyField, "A topology"; pass.Get(field) == nil {
			return nil
		}
	}
	manager := gateOff(pass, gate)
	if manager == nil {
		return nil
	}
	decision := decide(rules.Deny, field,
		fmt.Sprintf("Have an administrator add %s=true to %s of the core manager; clusterctl takes it as %s=true.", gate, gatesFlag, variable),
		"%s needs the feature gate %s, which is off.", what, gate)
	decision.Because = []rules.Evidence{rules.Fact(*manager, "does not turn "+gate+" on")}
	return []rules.Decision{decision}
}
