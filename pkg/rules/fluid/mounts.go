package fluid

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

const hostToContainer = "HostToContainer"

// volumesOf names the pod's volumes that use one of the mounts' claims.
func (c *call) volumesOf(mounts []*mount) (names []string) {
	for _, volume := range fieldpath.List(c.pod, "spec.volumes") {
		claim := fieldpath.String(volume, "persistentVolumeClaim.claimName")
		if slices.ContainsFunc(mounts, func(m *mount) bool { return m.claim == claim }) {
			names = append(names, fieldpath.String(volume, "name"))
		}
	}
	return names
}

// unpropagated returns the dataset mounts without a mountPropagation in a list of containers, and whose they are.
func (c *call) unpropagated(containers string) (fields, owners []string) {
	volumes := c.volumesOf(c.mounts)
	for i, container := range fieldpath.List(c.pod, containers) {
		for j, volumeMount := range fieldpath.List(container, "volumeMounts") {
			if slices.Contains(volumes, fieldpath.String(volumeMount, "name")) && fieldpath.Get(volumeMount, "mountPropagation") == nil {
				fields = append(fields, fieldpath.Index(fieldpath.Index(containers, i)+".volumeMounts", j)+".mountPropagation")
				owners = append(owners, fieldpath.String(container, "name"))
			}
		}
	}
	return fields, owners
}

func (c *call) propagateMounts() next {
	fields, owners := c.unpropagated("spec.containers")
	for _, field := range fields {
		c.set(field, hostToContainer)
	}
	if owners = slices.Compact(owners); len(fields) > 0 {
		c.decide(rulePropagation, rules.Decision{
			Outcome: rules.Changed, Field: fields[0],
			Summary: fmt.Sprintf("The dataset mounts of %s %s get %s, so they survive a restart of the FUSE client.",
				phrase.Plural(len(owners), "container", "containers"), phrase.Few(owners), hostToContainer),
		})
	}
	fields, owners = c.unpropagated("spec.initContainers")
	for i, field := range fields {
		c.decide(ruleInitMount, rules.Decision{
			Outcome: rules.Warn, Field: field, Edits: []rules.Edit{{Field: field, Value: hostToContainer}},
			Summary: fmt.Sprintf("Fluid skips init containers, so the dataset mount of %s breaks if the FUSE client restarts.", owners[i]),
			Fix:     "Set mountPropagation: " + hostToContainer + " on that mount yourself.",
		})
	}
	return goOn
}

func (c *call) recordUsage() next {
	var names []string
	for _, m := range c.mounts {
		names = append(names, m.ref.Name)
	}
	slices.Sort(names)
	earlier, _ := c.annotation(usageAnnotation)
	union := slices.Clone(names)
	for name := range strings.SplitSeq(earlier, ",") {
		if name = strings.TrimSpace(name); name != "" {
			union = append(union, name)
		}
	}
	slices.Sort(union)
	if union = slices.Compact(union); !slices.Equal(union, names) && c.pass.Has(mergesUsage) {
		names = union
	}
	if value := strings.Join(names, ","); value != earlier {
		c.set(rules.AnnotationField(usageAnnotation), value)
		c.decide(ruleUsage, rules.Decision{
			Outcome: rules.Changed, Field: rules.AnnotationField(usageAnnotation), Summary: "An annotation records the datasets in use: " + value + ".",
		})
	}
	return goOn
}
