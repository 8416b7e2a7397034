package fluid

import (
	"fmt"
	"slices"

	"sigs.k8s.io/yaml"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

const (
	profileName = "webhook-plugins"

	pluginAvoidCache  = "PreferNodesWithoutCache"
	pluginFuse        = "RequireNodeWithFuse"
	pluginCache       = "NodeAffinityWithCache"
	pluginPropagation = "MountPropagationInjector"
	pluginUsage       = "DatasetUsageInjector"
	pluginPrefetcher  = "FilePrefetcher"
	pluginSidecar     = "FuseSidecar"

	nodeTier = "fluid.io/node"
	fuseTier = "fluid.io/fuse"
)

var profileReads = []rules.Read{{Kind: kinds.ConfigMap, Name: profileName, Everywhere: true, Fields: []string{"data.pluginsProfile"}}}

type chains struct {
	WithDataset    []string `json:"withDataset"`
	WithoutDataset []string `json:"withoutDataset"`
}

type profile struct {
	ref                   cluster.Ref
	serverful, serverless chains
	// preferred gives each preferred tier's weight.
	preferred map[string]int64
	required  []string
	// assumed is the sentence that says that this is the stock profile, if it is.
	assumed string
	// fault is set for a profile with which the webhook does not start.
	fault *rules.Decision
}

func (p *profile) chain(serverless, withDataset bool) []string {
	chosen := p.serverful
	if serverless {
		chosen = p.serverless
	}
	if withDataset {
		return chosen.WithDataset
	}
	return chosen.WithoutDataset
}

func (p *profile) isTier(key string) bool {
	_, preferred := p.preferred[key]
	return preferred || slices.Contains(p.required, key)
}

func (c *call) runPlugin(name string) next {
	if name == pluginAvoidCache {
		return c.avoidCacheNodes()
	}
	if len(c.mounts) == 0 {
		return goOn
	}
	switch name {
	case pluginFuse:
		return c.requireFuse()
	case pluginCache:
		return c.addCacheAffinity()
	case pluginPropagation:
		return c.propagateMounts()
	case pluginUsage:
		return c.recordUsage()
	case pluginPrefetcher:
		return c.addPrefetcher()
	}
	return c.addSidecar()
}

func knownPlugin(pass *rules.Pass, name string) bool {
	switch name {
	case pluginUsage:
		return pass.Has(recordsUsage)
	case pluginPrefetcher:
		return pass.Has(hasPrefetcher)
	}
	return slices.Contains([]string{pluginAvoidCache, pluginFuse, pluginCache, pluginPropagation, pluginSidecar}, name)
}

type profileKey struct{}

func loadProfile(pass *rules.Pass) *profile {
	return rules.Memo(pass, profileKey{}, func() *profile {
		ref := cluster.Ref{Kind: kinds.ConfigMap, Namespace: installed(pass).namespace, Name: profileName}
		configMap, presence := pass.Cluster.Get(ref)
		if presence != cluster.Found {
			return stockProfile(pass, ref)
		}
		read := &profile{ref: ref}
		if err := read.parse(pass, fieldpath.String(configMap.Object, "data.pluginsProfile")); err != nil {
			read.fault = &rules.Decision{
				Outcome: rules.Unknown,
				Summary: fmt.Sprintf("Fluid's webhook cannot start with the profile in %s: %v. A webhook that still runs has an earlier profile; once it restarts, every opted-in pod is refused.", ref, err),
				Fix:     "Ask an administrator to mend the profile.",
			}
		}
		return read
	})
}

func stockProfile(pass *rules.Pass, ref cluster.Ref) *profile {
	inRelease := func(names ...string) []string {
		return slices.DeleteFunc(names, func(name string) bool { return !knownPlugin(pass, name) })
	}
	return &profile{
		ref: ref,
		serverful: chains{
			WithDataset:    inRelease(pluginPrefetcher, pluginFuse, pluginCache, pluginPropagation, pluginUsage),
			WithoutDataset: []string{pluginAvoidCache},
		},
		serverless: chains{WithDataset: inRelease(pluginPrefetcher, pluginSidecar, pluginUsage)},
		preferred:  map[string]int64{nodeTier: 100, "topology.kubernetes.io/zone": 50, "topology.kubernetes.io/region": 20},
		required:   []string{nodeTier},
		assumed:    fmt.Sprintf("Fluid's stock profile is assumed: %s %s.", ref, pass.Cluster.Missing(ref)),
	}
}

func (p *profile) parse(pass *rules.Pass, text string) error {
	var written struct {
		Plugins struct {
			Serverful  chains `json:"serverful"`
			Serverless chains `json:"serverless"`
		} `json:"plugins"`
		PluginConfig []struct {
			Name string `json:"name"`
			Args string `json:"args"`
		} `json:"pluginConfig"`
	}
	if err := yaml.Unmarshal([]byte(text), &written); err != nil {
		return err
	}
	p.serverful, p.serverless = written.Plugins.Serverful, written.Plugins.Serverless
	used := slices.Concat(p.serverful.WithDataset, p.serverful.WithoutDataset, p.serverless.WithDataset, p.serverless.WithoutDataset)
	for _, name := range used {
		if !knownPlugin(pass, name) {
			return fmt.Errorf("it has no plugin %s", name)
		}
	}
	args := ""
	for _, config := range written.PluginConfig {
		if config.Name == pluginCache && slices.Contains(used, pluginCache) {
			args = config.Args
		}
	}
	return p.parseTiers(args)
}

func (p *profile) parseTiers(args string) error {
	var tiers struct {
		Preferred []struct {
			Name   string `json:"name"`
			Weight int32  `json:"weight"`
		} `json:"preferred"`
		Required []string `json:"required"`
	}
	if err := yaml.Unmarshal([]byte(args), &tiers); err != nil {
		return fmt.Errorf("the args of %s: %w", pluginCache, err)
	}
	p.preferred, p.required = map[string]int64{}, tiers.Required
	for _, tier := range tiers.Preferred {
		p.preferred[tier.Name] = int64(tier.Weight)
	}
	return nil
}
