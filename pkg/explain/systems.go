package explain

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/workloads"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/admission"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/autoscaling"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/clusterapi"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/clusterapi/scaleup"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/fluid"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/gangs"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/grove"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/grove/nvlink"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/kuberay"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/kueue"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/node"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/placement"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/policy"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/status"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/workload"
)

// modelled lists the systems in the order in which their rules run within a stage.
func modelled() []rules.System {
	systems := []rules.System{
		admission.Versions(),
		unrenderedSystem(),
		inputSystem(),
		workload.System(),
		policy.Mutating(),
		fluid.System(),
		kuberay.System(),
		kueue.System(),
		admission.System(),
		placement.System(),
		gangs.System(),
		status.System(),
		node.System(),
		grove.System(),
		grove.Gates(),
		nvlink.System(),
		clusterapi.System(),
		scaleup.System(),
		autoscaling.System(),
	}
	// The cluster's own rules run last, as in the API server.
	return append(systems, policy.System(componentsOf(systems)), rules.System{Component: admission.Kubernetes})
}

// Rules returns the built-in rules, once for each id.
func Rules() []rules.Rule {
	var all []rules.Rule
	for _, system := range modelled() {
		for _, rule := range system.Rules {
			// A rule that goes on in a later stage is listed once.
			if !slices.ContainsFunc(all, func(other rules.Rule) bool { return other.ID == rule.ID }) {
				all = append(all, rule.Listed()...)
			}
		}
	}
	return all
}

// Components returns the components whose release matters.
func Components() []*rules.Component { return componentsOf(modelled()) }

func componentsOf(systems []rules.System) (all []*rules.Component) {
	for _, system := range systems {
		if system.Component != nil {
			all = append(all, system.Component)
		}
	}
	return all
}

// Reads returns all that the engine and the built-in rules read of a cluster, and what further rules do.
func Reads(more ...rules.Rule) []rules.Read {
	all := slices.Clone(detectionReads)
	for _, component := range Components() {
		all = append(all, component.Reads...)
	}
	for _, system := range modelled() {
		for _, kind := range system.PodSets {
			all = append(all, rules.Read{Kind: kind.GroupKind, Fields: kind.Paths(), Templates: kind.Templates, PodSpecs: kind.PodSpecs})
			for _, between := range kind.Between {
				all = append(all, rules.Read{Kind: between, Fields: workloads.ConditionFields})
			}
			for _, source := range kind.Sources {
				all = append(all, rules.Read{
					Kind: source.Kind, Name: source.Name, Fields: source.Fields, Templates: source.Templates, PodSpecs: source.PodSpecs, Everywhere: source.Everywhere,
				})
			}
		}
	}
	for _, rule := range append(Rules(), more...) {
		all = append(all, rule.Reads...)
	}
	return all
}

// DescribesPods reports whether objects of a kind are pods or have pod templates, and so meet the scheduler.
func DescribesPods(kind schema.GroupKind) bool {
	return kind == kinds.Pod || describe(modelled(), kind) != nil
}

// Workloads returns the table of all the workload kinds.
func Workloads() (all []workloads.Kind) {
	for _, system := range modelled() {
		all = append(all, system.PodSets...)
	}
	return all
}

// describe returns a kind's entry in the tables of workloads, or nil.
func describe(systems []rules.System, kind schema.GroupKind) *workloads.Kind {
	for _, system := range systems {
		for i := range system.PodSets {
			if system.PodSets[i].GroupKind == kind {
				return &system.PodSets[i]
			}
		}
	}
	return nil
}
