package autoscaler

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/image"
)

// The flags and variables that decide whether a group grows.
const (
	DiscoveryFlag = "--node-group-auto-discovery"
	CutoffFlag    = "--expendable-pods-priority-cutoff"
	MaxNodesFlag  = "--max-nodes-total"
	CoresFlag     = "--cores-total"
	MemoryFlag    = "--memory-total"
	GPUsFlag      = "--gpu-total"
	CordonedFlag  = "--scale-from-unschedulable"

	providerFlag      = "--cloud-provider"
	forceDaemonsFlag  = "--force-ds"
	unreadyCountFlag  = "--ok-total-unready-count"
	unreadyShareFlag  = "--max-total-unready-percentage"
	provisionTimeFlag = "--max-node-provision-time"
	startupTaintFlag  = "--startup-taint"
	ignoreTaintFlag   = "--ignore-taint"
	startupPrefixFlag = "--startup-taint-prefix"
	statusTaintFlag   = "--status-taint"
	namespaceFlag     = "--namespace"
	kubeconfigFlag    = "--kubeconfig"
	cloudConfigFlag   = "--cloud-config"

	GroupVariable = "CAPI_GROUP"
	ArchVariable  = "CAPI_SCALE_ZERO_DEFAULT_ARCH"
)

var (
	switches = []string{CordonedFlag, forceDaemonsFlag}
	// Of paths, only whether they are set counts.
	paths  = []string{kubeconfigFlag, cloudConfigFlag}
	valued = []string{
		DiscoveryFlag, CutoffFlag, MaxNodesFlag, CoresFlag, MemoryFlag, GPUsFlag, providerFlag, unreadyCountFlag, unreadyShareFlag,
		provisionTimeFlag, startupTaintFlag, ignoreTaintFlag, startupPrefixFlag, statusTaintFlag, namespaceFlag,
	}
)

// ModelledRelease is the minor release of the autoscaler that the recorded answers are from.
const ModelledRelease = 36

// Settings are how an autoscaler is run. The zero value is one with the default flags.
type Settings struct {
	// Flags are those that are modelled, as name=value.
	Flags []string
	// Minor is its release, or zero if the image does not say.
	Minor       uint
	environment map[string]string
}

// SettingsOf reads a container, and reports whether it runs the cluster autoscaler.
func SettingsOf(container any) (Settings, bool) {
	words := slices.Concat(fieldpath.List(container, "command"), fieldpath.List(container, "args"))
	s := Settings{Flags: modelledFlags(words), environment: map[string]string{}}
	repository, tag := image.Split(fieldpath.String(container, "image"))
	named := strings.HasSuffix(repository, "/cluster-autoscaler") || strings.Contains(repository, "/cluster-autoscaler-")
	if !named && !s.OfClusterAPI() {
		return Settings{}, false
	}
	if release, err := version.ParseGeneric(tag); err == nil && release.Major() == 1 {
		s.Minor = release.Minor()
	}
	for _, variable := range fieldpath.List(container, "env") {
		s.environment[fieldpath.String(variable, "name")] = fieldpath.String(variable, "value")
	}
	return s, true
}

func modelledFlags(words []any) (flags []string) {
	for i, word := range words {
		text, _ := word.(string)
		name, value, joined := strings.Cut(text, "=")
		if !joined && slices.Contains(switches, name) {
			value = "true"
		} else if !joined && i+1 < len(words) {
			value, _ = words[i+1].(string)
		}
		switch {
		case slices.Contains(paths, name) && value != "":
			flags = append(flags, name+"=set")
		case slices.Contains(valued, name), slices.Contains(switches, name):
			flags = append(flags, name+"="+value)
		}
	}
	return flags
}

func (s Settings) values(name string) (values []string) {
	for _, flag := range s.Flags {
		if value, named := strings.CutPrefix(flag, name+"="); named {
			values = append(values, value)
		}
	}
	return values
}

func (s Settings) last(name string) string {
	values := s.values(name)
	if len(values) == 0 {
		return ""
	}
	return values[len(values)-1]
}

func (s Settings) number(name string, fallback float64) float64 {
	number, err := strconv.ParseFloat(s.last(name), 64)
	if err != nil {
		return fallback
	}
	return number
}

func (s Settings) switchedOn(name string) bool {
	on, _ := strconv.ParseBool(s.last(name))
	return on
}

// since reports whether the release has what a minor release brought.
func (s Settings) since(minor uint) bool { return cmp.Or(s.Minor, ModelledRelease) >= minor }

// OfClusterAPI reports whether the autoscaler's groups are Cluster API's.
func (s Settings) OfClusterAPI() bool { return s.last(providerFlag) == "clusterapi" }

// ServesOwnCluster reports whether it adds nodes to the cluster in which it runs.
func (s Settings) ServesOwnCluster() bool { return s.last(kubeconfigFlag) == "" }

// GroupsElsewhere reports whether it finds its groups in another cluster, or under another API group.
func (s Settings) GroupsElsewhere() bool { return s.last(cloudConfigFlag) != "" || s.renamesGroup() }

func (s Settings) renamesGroup() bool {
	return cmp.Or(s.environment[GroupVariable], APIGroup) != APIGroup
}

// Cutoff is the priority below which a pod neither starts a node nor holds room on one.
func (s Settings) Cutoff() int32 { return int32(s.number(CutoffFlag, -10)) }

func (s Settings) provisionTime(g Group) time.Duration {
	for _, written := range []string{g.Annotations[ProvisionTimeKey], s.last(provisionTimeFlag)} {
		if duration, err := time.ParseDuration(written); err == nil {
			return duration
		}
	}
	return 15 * time.Minute
}

// tooManyUnready is the test of health, for the cluster and for each group.
func (s Settings) tooManyUnready(unready, nodes int64) bool {
	return float64(unready) > s.number(unreadyCountFlag, 3) && float64(unready) > s.number(unreadyShareFlag, 45)/100*float64(nodes)
}

func (s Settings) discoverySpecs() (specs []map[string]string) {
	for _, flag := range s.values(DiscoveryFlag) {
		spec := map[string]string{}
		for pair := range strings.SplitSeq(strings.TrimPrefix(flag, "clusterapi:"), ",") {
			key, value, _ := strings.Cut(pair, "=")
			spec[key] = value
		}
		specs = append(specs, spec)
	}
	return specs
}

// WatchedNamespace is that of the first discovery flag that names one, or "" for all.
func (s Settings) WatchedNamespace() (namespace string) {
	for _, spec := range s.discoverySpecs() {
		namespace = cmp.Or(namespace, spec["namespace"])
	}
	return namespace
}

// Discovers reports whether the autoscaler watches a group.
func (s Settings) Discovers(g Group) bool {
	if s.renamesGroup() || cmp.Or(s.WatchedNamespace(), g.GetNamespace()) != g.GetNamespace() {
		return false
	}
	facts := map[string]string{}
	maps.Copy(facts, g.GetLabels())
	facts["namespace"], facts["clusterName"] = g.GetNamespace(), g.ClusterName()
	specs := s.discoverySpecs()
	return len(specs) == 0 || slices.ContainsFunc(specs, func(spec map[string]string) bool {
		maps.DeleteFunc(spec, func(key, value string) bool { return facts[key] == value })
		return len(spec) == 0
	})
}

// Spoiler returns a discovered group with bad bounds, which empties the autoscaler's list, or nil.
func (s Settings) Spoiler(groups []Group) *Group {
	i := slices.IndexFunc(groups, func(g Group) bool { return g.Bounds.Bad() && s.Discovers(g) })
	if i < 0 {
		return nil
	}
	return &groups[i]
}
