package workloads

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
)

// Other describes a kind that no table has, and that may run pods all the same.
var Other = &Kind{Unmodelled: true, Between: []schema.GroupKind{cluster.AnyKind}}

// MayRunPods is false for the kinds outside the tables that are known to run none: nearly all of
// Kubernetes' own, runtimes and presets, and those that set limits on GPUs.
func MayRunPods(kind schema.GroupKind) bool {
	for _, described := range Table {
		if slices.ContainsFunc(described.Sources, func(source Source) bool { return source.Kind == kind }) {
			return false
		}
	}
	limits := strings.HasPrefix(kind.Group, "scheduling.") || strings.HasSuffix(kind.Kind, "Quota")
	inGroup := func(suffix string) bool { return strings.HasSuffix(kind.Group, suffix) }
	return !limits && !slices.ContainsFunc(podlessGroups, inGroup) && !scheme.Scheme.IsGroupRegistered(kind.Group)
}

// podlessGroups are the endings of API groups that speak of GPUs or containers, and describe nodes, policies or builds.
var podlessGroups = []string{kinds.CRD.Group, "karpenter.sh", "cluster.x-k8s.io", "kyverno.io", "gatekeeper.sh", "config.k8s.io", "resource.nvidia.com"}

// gpuKey matches the name of a GPU resource, and the usual names of a field that counts GPUs.
var gpuKey = regexp.MustCompile(`(?i)^([a-z0-9.-]+/(v?gpu[a-z0-9.-]*|mig-.+)|gpu\.intel\.com/.+|((num|request(ed)?)_?)?gpus?(_?count|_?limit|_?per_?[a-z]+)?)$`)

// notRequests are the fields below which such a key asks for nothing.
var notRequests = []string{"status", "labels", "annotations", "nodeSelector", "matchLabels", "managedFields"}

// Guess is what an object of a kind that is not modelled shows of its pods.
type Guess struct {
	// Sets have one pod for each template.
	Sets []PodSet
	// GPUFields ask for GPUs outside the templates.
	GPUFields []string
	// ClaimFields name a claim of devices outside the templates.
	ClaimFields []string
}

// GuessPods searches an object for pod templates and for GPUs.
func GuessPods(object *unstructured.Unstructured) (guess Guess) {
	guess.search(object.Object, "", nil, "")
	return guess
}

func (g *Guess) search(value any, path string, parent map[string]any, parentPath string) {
	if list, isList := value.([]any); isList {
		for i, item := range list {
			g.search(item, fieldpath.Index(path, i), nil, "")
		}
	}
	fields, _ := value.(map[string]any)
	keys := slices.Sorted(maps.Keys(fields))
	if path != "" && isPodSpec(fields) {
		g.addSet(fields, path, parent, parentPath)
		keys = slices.DeleteFunc(keys, func(key string) bool { return slices.Contains(podSpecKeys, key) })
	}
	for _, key := range keys {
		switch inner := fields[key]; {
		case slices.Contains(notRequests, key):
		case asksForGPUs(key, inner):
			g.GPUFields = append(g.GPUFields, fieldpath.Step(path, key))
		case key == "resourceClaimTemplateName" || key == "resourceClaimName":
			g.ClaimFields = append(g.ClaimFields, fieldpath.Step(path, key))
		default:
			g.search(inner, fieldpath.Step(path, key), fields, path)
		}
	}
}

// limitInText finds a GPU in YAML or JSON that a field holds as text, such as a chart's values.
var limitInText = regexp.MustCompile(`\.com/gpu"?: *["']?[1-9]`)

func asksForGPUs(key string, value any) bool {
	switch value := value.(type) {
	case map[string]any:
		counts := func(name string) bool { return quantityOf(value[name]) > 0 }
		return gpuKey.MatchString(key) && value["enabled"] != false && slices.ContainsFunc([]string{"quantity", "count", "number"}, counts)
	case []any:
		return len(value) > 0 && gpuKey.MatchString(key)
	case string:
		if limitInText.MatchString(value) {
			return true
		}
	}
	return gpuKey.MatchString(key) && quantityOf(value) > 0
}

// isPodSpec tells containers from the patterns for them that a policy has.
func isPodSpec(fields map[string]any) bool {
	containers := fieldpath.List(fields, "containers")
	return len(containers) > 0 && !slices.ContainsFunc(containers, func(container any) bool {
		name, image := fieldpath.String(container, "name"), fieldpath.String(container, "image")
		if name == "" {
			return image == "" || strings.ContainsAny(image, "*?{")
		}
		return len(validation.IsDNS1123Label(name)) > 0
	})
}

func (g *Guess) addSet(spec map[string]any, path string, parent map[string]any, parentPath string) {
	set := PodSet{Name: Generated(path), Count: 1, Path: path, BareSpec: true, Template: templateOf(nil, pick(spec, podSpecKeys...))}
	if parentPath != "" && path == parentPath+".spec" {
		set.Path, set.BareSpec = parentPath, false
		set.Template = templateOf(fieldpath.Map(parent, "metadata"), pick(spec, append([]string{"resources"}, podSpecKeys...)...))
	}
	// The nearest step that says more than "template" names the set.
	for _, step := range fieldpath.Split(path) {
		name := strings.ToLower(step)
		taken := slices.ContainsFunc(g.Sets, func(other PodSet) bool { return other.Name == name })
		if !taken && name != "spec" && name != "template" && len(validation.IsDNS1123Label(name)) == 0 {
			set.Name = name
		}
	}
	g.Sets = append(g.Sets, set)
}
