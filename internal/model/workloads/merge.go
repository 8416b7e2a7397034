package workloads

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
)

// templateOf returns a pod template whose spec is completed as by sketch. Holder has the keys labels and annotations.
func templateOf(holder, spec map[string]any) map[string]any {
	return map[string]any{"metadata": pick(holder, "labels", "annotations"), "spec": sketch(spec)}
}

// sketch makes a valid pod spec of one that a controller has yet to complete.
func sketch(spec map[string]any) map[string]any {
	if len(fieldpath.List(spec, "containers")) == 0 {
		spec = fieldpath.With(spec, "containers", []any{map[string]any{}})
	}
	for _, list := range []string{"initContainers", "containers"} {
		containers := slices.Clone(fieldpath.List(spec, list))
		for i, container := range containers {
			defaults := map[string]any{"name": fmt.Sprintf("unnamed-%s-%d", strings.ToLower(strings.TrimSuffix(list, "s")), i), "image": UnknownImage}
			containers[i] = withoutStrayMounts(withoutBareProbes(merge(defaults, fieldpath.Map(container, ""))), spec)
		}
		if len(containers) > 0 {
			spec = fieldpath.With(spec, list, containers)
		}
	}
	return spec
}

// withoutBareProbes drops the probes that lack the handler or port which the controller adds.
func withoutBareProbes(container map[string]any) map[string]any {
	for _, probe := range []string{"livenessProbe", "readinessProbe", "startupProbe"} {
		fields := fieldpath.Map(container, probe)
		if fields["exec"] == nil && fieldpath.Get(fields, "httpGet.port") == nil && fieldpath.Get(fields, "tcpSocket.port") == nil && fieldpath.Get(fields, "grpc.port") == nil {
			delete(container, probe)
		}
	}
	return container
}

// withoutStrayMounts drops the mounts of volumes that the controller adds.
func withoutStrayMounts(container, spec map[string]any) map[string]any {
	mounts := fieldpath.List(container, "volumeMounts")
	if mounts == nil {
		return container
	}
	container["volumeMounts"] = slices.DeleteFunc(slices.Clone(mounts), func(mount any) bool {
		return fieldpath.Get(spec, fieldpath.Key("volumes", fieldpath.String(mount, "name"))) == nil
	})
	return container
}

// mountClaim gives the first container a volume claim.
func mountClaim(spec map[string]any, volume, claim, path string) map[string]any {
	spec = fieldpath.Map(withClaim(map[string]any{"spec": spec}, volume, claim), "spec")
	if len(fieldpath.List(spec, "containers")) == 0 {
		return spec
	}
	mount := map[string]any{"volumeMounts": []any{map[string]any{"name": volume, "mountPath": path}}}
	return fieldpath.With(spec, "containers[0]", merge(mount, fieldpath.Map(spec, "containers[0]")))
}

func pick(from map[string]any, keys ...string) map[string]any {
	picked := map[string]any{}
	for _, key := range keys {
		if from[key] != nil {
			picked[key] = from[key]
		}
	}
	return picked
}

// The fields that a kind can have inline, beside its own.
var (
	containerKeys = keysOf[corev1.Container]()
	// Beside a pod spec's fields, resources is a container's more often than the pod's.
	podSpecKeys = slices.DeleteFunc(keysOf[corev1.PodSpec](), func(key string) bool { return key == "resources" })
)

func keysOf[T any]() (keys []string) {
	for field := range reflect.TypeFor[T]().Fields() {
		key, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		keys = append(keys, key)
	}
	return keys
}

// mergeKeys name the field by which the items of a list are merged. Other lists are replaced.
var mergeKeys = map[string]string{
	"containers": "name", "initContainers": "name", "env": "name", "volumes": "name", "imagePullSecrets": "name", "resourceClaims": "name",
	"schedulingGates": "name", "replicatedJobs": "name", "volumeMounts": "mountPath", "ports": "containerPort",
}

// merge lays each layer over those before it, as a strategic merge patch does. It needs no Go type,
// which these kinds lack here, and changes no layer.
func merge(layers ...map[string]any) map[string]any {
	merged := map[string]any{}
	for _, layer := range layers {
		for key, value := range layer {
			switch value := value.(type) {
			case nil:
			case map[string]any:
				under, _ := merged[key].(map[string]any)
				merged[key] = merge(under, value)
			case []any:
				under, _ := merged[key].([]any)
				merged[key] = mergeList(key, under, value)
			default:
				merged[key] = value
			}
		}
	}
	return merged
}

// mergeList puts the upper containers first, so that each keeps the index that it has in its author's file.
func mergeList(field string, under, over []any) []any {
	key := mergeKeys[field]
	if key == "" || len(under) == 0 {
		return over
	}
	idOf := func(item any) string { return Generated(fieldpath.Get(item, key)) }
	first, second := under, over
	if field == "containers" {
		first, second = over, under
	}
	merged, position := slices.Clone(first), map[string]int{}
	for i, item := range merged {
		position[idOf(item)] = i
	}
	for _, item := range second {
		i, known := position[idOf(item)]
		switch {
		case !known:
			merged = append(merged, item)
		case field == "containers":
			merged[i] = merge(fieldpath.Map(item, ""), fieldpath.Map(merged[i], ""))
		default:
			merged[i] = merge(fieldpath.Map(merged[i], ""), fieldpath.Map(item, ""))
		}
	}
	return merged
}
