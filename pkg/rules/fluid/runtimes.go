package fluid

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/internal/decode"
)

// runtimeType is one of the cache engines, as a Dataset's status names it.
type runtimeType struct {
	name, kind   string
	fuseSelector string
	// hadGlobalSwitch says that in v1.0.0 the fuse selector counted only with spec.fuse.global.
	hadGlobalSwitch bool
	only            *rules.Trait
}

const (
	usualFuseSelector = "spec.fuse.nodeSelector"
	jindo, thin       = "jindo", "thin"
)

var runtimeTypes = []runtimeType{
	{name: "alluxio", kind: "AlluxioRuntime", fuseSelector: usualFuseSelector, hadGlobalSwitch: true},
	{name: jindo, kind: "JindoRuntime", fuseSelector: usualFuseSelector, hadGlobalSwitch: true},
	{name: "juicefs", kind: "JuiceFSRuntime", fuseSelector: usualFuseSelector, hadGlobalSwitch: true},
	{name: thin, kind: "ThinRuntime", fuseSelector: usualFuseSelector},
	{name: "efc", kind: "EFCRuntime", fuseSelector: usualFuseSelector},
	{name: "vineyard", kind: "VineyardRuntime"},
	{name: "goosefs", kind: "GooseFSRuntime", fuseSelector: usualFuseSelector, hadGlobalSwitch: true, only: knowsGooseFS},
	{name: "cache", kind: "CacheRuntime", fuseSelector: "spec.client.nodeSelector", only: knowsCacheRuntime},
}

func (t runtimeType) groupKind() schema.GroupKind {
	return schema.GroupKind{Group: group, Kind: t.kind}
}

func runtimeTypeNamed(name string) (runtimeType, bool) {
	i := slices.IndexFunc(runtimeTypes, func(t runtimeType) bool { return t.name == name })
	if i < 0 {
		return runtimeType{}, false
	}
	return runtimeTypes[i], true
}

func runtimeKinds() (all []schema.GroupKind) {
	for _, t := range runtimeTypes {
		all = append(all, t.groupKind())
	}
	return all
}

var datasetReads = func() []rules.Read {
	reads := []rules.Read{
		{Kind: kinds.Pod, Fields: []string{
			"spec.affinity", "spec.nodeSelector", "spec.volumes[*].name", "spec.volumes[*].persistentVolumeClaim",
			"spec.containers[*].name", "spec.containers[*].volumeMounts", "spec.initContainers[*].name", "spec.initContainers[*].volumeMounts",
			rules.AnnotationField(skipPrecheckAnnotation), rules.AnnotationField(usageAnnotation),
		}},
		{Kind: kinds.VolumeClaim},
		{Kind: datasetKind, Fields: []string{"spec.nodeAffinity", "status.phase", "status.runtimes[*].type"}},
	}
	for _, kind := range runtimeKinds() {
		reads = append(reads, rules.Read{Kind: kind, Fields: []string{
			usualFuseSelector, "spec.client.nodeSelector", "spec.fuse.global", "spec.fuse.metrics.scrapeTarget", "status.cacheAffinity",
		}})
	}
	return reads
}()

// resource has the fields of a Dataset or a runtime that the webhook's model reads.
type resource struct {
	Spec struct {
		Mounts []struct {
			MountPoint string `json:"mountPoint"`
		} `json:"mounts"`
		NodeAffinity *corev1.VolumeNodeAffinity `json:"nodeAffinity"`
		Fuse         struct {
			NodeSelector map[string]string `json:"nodeSelector"`
			Global       bool              `json:"global"`
			Metrics      struct {
				ScrapeTarget string `json:"scrapeTarget"`
			} `json:"metrics"`
		} `json:"fuse"`
		Client struct {
			NodeSelector map[string]string `json:"nodeSelector"`
		} `json:"client"`
	} `json:"spec"`
}

var resourceTypes = rules.Rule{
	ID:        "fluid/field-type",
	Stage:     rules.Decode,
	Kinds:     append([]schema.GroupKind{datasetKind}, runtimeKinds()...),
	ModelsCRD: true,
	Doc:       "The fields of a Dataset or a runtime that steer pods must have their types. Fluid's webhook validates none of these objects.",
	Run: func(pass *rules.Pass) []rules.Decision {
		if unmodelled := decode.Version(pass, "v1alpha1"); unmodelled != nil {
			return unmodelled
		}
		return decode.Types[resource](pass)
	},
}
