package fluid

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

const (
	prefetcherPrefix = "file-prefetcher.fluid.io/"
	prefetcherName   = "fluid-file-prefetcher"
	statusVolume     = "fluid-file-prefetcher-status-vol"
	// What the chart and the plugin choose here is not modelled, so the diff shows these stand-ins.
	chartImage      = "(the image set in Fluid's chart)"
	statusMountPath = "(set by Fluid)"
)

func prefetcherField(name string) string { return rules.AnnotationField(prefetcherPrefix + name) }

// The annotation extra-envs is left out of snapshots, since it can hold credentials.
var prefetcherReads = []rules.Read{{Kind: kinds.Pod, Fields: []string{
	prefetcherField("inject"), prefetcherField("inject-done"), prefetcherField("image"),
	prefetcherField("async-prefetch"), prefetcherField("prefetch-timeout-seconds"), prefetcherField("file-list"),
}}}

var prefetcherSettings = []struct {
	name, want string
	valid      func(string) bool
}{
	{"image", "the name of an image", func(value string) bool { return value != "" }},
	{"extra-envs", "NAME=VALUE items with single spaces between them", func(value string) bool {
		return value == "" || !slices.ContainsFunc(strings.Split(value, " "), func(item string) bool { return strings.Count(item, "=") != 1 })
	}},
	{"async-prefetch", "true or false", func(value string) bool { _, err := strconv.ParseBool(value); return err == nil }},
	{"prefetch-timeout-seconds", "a whole number of seconds", func(value string) bool { _, err := strconv.ParseInt(value, 10, 32); return err == nil }},
}

func (c *call) prefetcherSetting(name string) string {
	return fieldpath.String(c.pod, prefetcherField(name))
}

func (c *call) addPrefetcher() next {
	if c.prefetcherSetting("inject") != "true" || c.prefetcherSetting("inject-done") == "true" {
		return goOn
	}
	for _, setting := range prefetcherSettings {
		if value, present := c.annotation(prefetcherPrefix + setting.name); present && !setting.valid(value) {
			field := prefetcherField(setting.name)
			return c.pluginError(field, fmt.Sprintf("The annotation %s%s is not valid", prefetcherPrefix, setting.name), "Give it "+setting.want+", or remove it.", rules.Edit{Field: field})
		}
	}
	volumes := c.volumesOf(c.prefetchedMounts())
	if len(volumes) == 0 {
		c.decide(rulePrefetcher, rules.Decision{
			Outcome: rules.Warn, Field: prefetcherField("file-list"),
			Summary: "No prefetcher is added: no item of the file list names a dataset claim of the pod.",
			Fix:     "Write items as pvc://CLAIM/GLOB, with ; between them.",
		})
		return goOn
	}
	c.insertPrefetcher(volumes)
	c.set(prefetcherField("inject-done"), "true")
	c.decide(rulePrefetcher, rules.Decision{
		Outcome: rules.Changed, Field: prefetcherField("inject"),
		Summary: "The container " + prefetcherName + " is added to read files into the cache. Its command and environment are not in the diff.",
	})
	return goOn
}

func (c *call) prefetchedMounts() []*mount {
	list, given := c.annotation(prefetcherPrefix + "file-list")
	return slices.DeleteFunc(slices.Clone(c.mounts), func(m *mount) bool {
		return given && !slices.ContainsFunc(strings.Split(list, ";"), func(item string) bool { return strings.HasPrefix(item+"/", "pvc://"+m.claim+"/") })
	})
}

func (c *call) insertPrefetcher(volumes []string) {
	status := map[string]any{"name": statusVolume, "mountPath": statusMountPath}
	var volumeMounts []any
	for _, volume := range volumes {
		volumeMounts = append(volumeMounts, map[string]any{"name": volume, "mountPath": "/data/" + volume})
	}
	async, _ := strconv.ParseBool(c.prefetcherSetting("async-prefetch"))
	containers, position := slices.Clone(fieldpath.List(c.pod, "spec.containers")), 0
	for i, container := range containers {
		if strings.HasPrefix(fieldpath.String(container, "name"), "fluid-fuse") {
			position = i + 1
		}
		if async {
			containers[i] = fieldpath.With(fieldpath.Map(container, ""), "volumeMounts", append(slices.Clip(fieldpath.List(container, "volumeMounts")), status))
		}
	}
	c.set("spec.containers", slices.Insert(containers, position, any(map[string]any{
		"name": prefetcherName, "volumeMounts": append(volumeMounts, status),
		"image": cmp.Or(c.prefetcherSetting("image"), c.installation.env(prefetcherVariable), chartImage),
	})))
	c.set("spec.volumes", append(slices.Clip(fieldpath.List(c.pod, "spec.volumes")), map[string]any{"name": statusVolume, "emptyDir": map[string]any{}}))
}
