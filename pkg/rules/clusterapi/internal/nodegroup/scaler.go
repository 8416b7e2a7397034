package nodegroup

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/internal/operator"
)

// The autoscaler's flags that are modelled.
const (
	DiscoveryFlag = "--node-group-auto-discovery"
	CutoffFlag    = "--expendable-pods-priority-cutoff"
	MaxNodesFlag  = "--max-nodes-total"
	providerFlag  = "--cloud-provider"
)

// Scaler is the cluster autoscaler of one cluster.
type Scaler struct {
	// flags are those that are modelled, as name=value.
	flags []string
	// Spoiler is a discovered group with bad bounds, which empties the autoscaler's list.
	Spoiler *Group
}

// ScalerRead declares the read of the autoscaler's flags.
func ScalerRead() rules.Read {
	return rules.Read{Kind: kinds.Deployment, Everywhere: true, Extract: flagsAlone}
}

// ScalerOf finds the autoscaler of one cluster's groups, which may watch others too.
func ScalerOf(pass *rules.Pass, served, all []Group) (s Scaler) {
	// A management cluster can hold one autoscaler for each of its clusters.
	for _, view := range []*cluster.View{pass.Cluster, pass.Management} {
		program, presence := operator.Find(view, func(o operator.Container) bool {
			candidate := Scaler{flags: modelledFlags(o.Fields)}
			return candidate.InView() && slices.ContainsFunc(served, candidate.Discovers)
		})
		if presence == cluster.Found && !s.InView() {
			s.flags = modelledFlags(program.Fields)
		}
	}
	watched := served
	if s.InView() {
		watched = all
	}
	if i := slices.IndexFunc(watched, func(g Group) bool { return BoundsOf(g.Annotations).Fault != "" && s.Discovers(g) }); i >= 0 {
		s.Spoiler = &watched[i]
	}
	return s
}

// InView is false for an autoscaler that is only taken to run, with its default flags.
func (s Scaler) InView() bool { return s.flags != nil }

// Spoiled says, as a clause, how the Spoiler stops the other groups.
func (s Scaler) Spoiled() string {
	return "the bad bounds of " + s.Spoiler.GetName() + " stop the autoscaler for all groups: " + BoundsOf(s.Spoiler.Annotations).Fault
}

// modelledFlags returns nothing for a container that is no autoscaler of Cluster API.
func modelledFlags(container any) (flags []string) {
	words := slices.Concat(fieldpath.List(container, "command"), fieldpath.List(container, "args"))
	for i, word := range words {
		text, _ := word.(string)
		name, value, joined := strings.Cut(text, "=")
		if !joined && i+1 < len(words) {
			value, _ = words[i+1].(string)
		}
		if slices.Contains([]string{DiscoveryFlag, CutoffFlag, MaxNodesFlag, providerFlag}, name) {
			flags = append(flags, name+"="+value)
		}
	}
	if !slices.Contains(flags, providerFlag+"=clusterapi") {
		return nil
	}
	return flags
}

// flagsAlone keeps the modelled flags, and no other argument, in a snapshot.
func flagsAlone(deployment map[string]any) map[string]any {
	const containers = "spec.template.spec.containers"
	kept := map[string]any{}
	for i, container := range fieldpath.List(deployment, containers) {
		var arguments []any
		for _, flag := range modelledFlags(container) {
			arguments = append(arguments, flag)
		}
		if arguments != nil {
			kept[fieldpath.Index(containers, i)+".args"] = arguments
		}
	}
	return kept
}

func (s Scaler) values(name string) (values []string) {
	for _, flag := range s.flags {
		if value, named := strings.CutPrefix(flag, name+"="); named {
			values = append(values, value)
		}
	}
	return values
}

// Number returns the value of a numeric flag.
func (s Scaler) Number(name string, fallback int64) int64 {
	for _, value := range slices.Backward(s.values(name)) {
		if n, err := strconv.ParseInt(value, 10, 64); err == nil {
			return n
		}
	}
	return fallback
}

// Discovers reports whether the autoscaler watches a group.
func (s Scaler) Discovers(g Group) bool {
	specs := s.values(DiscoveryFlag)
	return len(specs) == 0 || slices.ContainsFunc(specs, func(spec string) bool {
		facts := map[string]string{}
		maps.Copy(facts, g.GetLabels())
		facts["namespace"], facts["clusterName"] = g.GetNamespace(), g.ClusterName()
		for pair := range strings.SplitSeq(strings.TrimPrefix(spec, "clusterapi:"), ",") {
			if key, value, _ := strings.Cut(pair, "="); facts[key] != value {
				return false
			}
		}
		return true
	})
}
