package grove

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/shape"
)

const (
	cliquesField       = "spec.template.cliques"
	scalingGroupsField = "spec.template.podCliqueScalingGroups"
)

var containerLists = []string{"initContainers", "containers"}

// level is a place where the annotations can stand: the set, a scaling group or a clique.
type level struct {
	noun, name string
	// path leads to the map that holds annotations and labels.
	path        string
	content     map[string]any
	annotations map[string]string
	replicas    int64
}

func (l *level) String() string {
	if l.name == "" {
		return "the " + l.noun
	}
	return l.noun + " " + l.name
}

func (l *level) field(key string) string { return fieldpath.Key(l.path+".annotations", key) }

func (l *level) has(key string) bool {
	_, present := l.annotations[key]
	return present
}

type clique struct {
	level
	podSpec map[string]any
	// gpus is what one pod asks for.
	gpus int64
	// scalingGroup is nil for a standalone clique.
	scalingGroup *level
}

// set is a PodCliqueSet as one generation of Grove reads it.
type set struct {
	level
	setName       string
	generation    generation
	cliques       []*clique
	scalingGroups []*level
}

func readLevel(noun, path string, value any, replicas int64) level {
	content, _ := value.(map[string]any)
	return level{
		noun: noun, name: fieldpath.String(content, "name"), path: path, content: content,
		annotations: fieldpath.Strings(content, "annotations"), replicas: min(max(replicas, 0), math.MaxInt32),
	}
}

func readSet(object *unstructured.Unstructured, name string, generation generation) *set {
	s := &set{setName: name, generation: generation}
	s.level = readLevel("set", "metadata", object.Object["metadata"], fieldpath.IntOr(object.Object, "spec.replicas", 0))
	s.name = ""
	memberOf := map[any]*level{}
	for i, entry := range fieldpath.List(object.Object, scalingGroupsField) {
		group := readLevel("scaling group", fieldpath.Index(scalingGroupsField, i), entry, fieldpath.IntOr(entry, "replicas", 1))
		s.scalingGroups = append(s.scalingGroups, &group)
		for _, member := range members(&group) {
			if memberOf[member] == nil {
				memberOf[member] = &group
			}
		}
	}
	for i, entry := range fieldpath.List(object.Object, cliquesField) {
		c := &clique{level: readLevel("clique", fieldpath.Index(cliquesField, i), entry, fieldpath.IntOr(entry, "spec.replicas", 1))}
		c.podSpec, c.scalingGroup = fieldpath.Map(entry, "spec.podSpec"), memberOf[c.name]
		c.gpus = podGPUs(c.podSpec)
		s.cliques = append(s.cliques, c)
	}
	return s
}

func members(scalingGroup *level) (names []string) {
	for _, member := range fieldpath.List(scalingGroup.content, "cliqueNames") {
		name, _ := member.(string)
		names = append(names, name)
	}
	return names
}

func podGPUs(podSpec map[string]any) (gpus int64) {
	for _, container := range fieldpath.List(podSpec, "containers") {
		gpus += containerGPUs(container)
	}
	for _, container := range fieldpath.List(podSpec, "initContainers") {
		gpus = max(gpus, containerGPUs(container))
	}
	return gpus
}

// containerGPUs is at least 1 for every quantity other than zero.
func containerGPUs(container any) (gpus int64) {
	for _, list := range []string{"resources.limits", "resources.requests"} {
		amount := fieldpath.Map(container, list)[gpuResource]
		if amount == nil || shape.Check[resource.Quantity](amount, "") != nil {
			continue
		}
		if quantity, err := resource.ParseQuantity(strings.TrimSpace(fmt.Sprint(amount))); err == nil && !quantity.IsZero() {
			gpus = max(gpus, min(quantity.Value(), math.MaxInt32), 1)
		}
	}
	return gpus
}

func (s *set) hasGPUs() bool {
	return slices.ContainsFunc(s.cliques, func(c *clique) bool { return c.gpus > 0 })
}

func (s *set) levels() []*level {
	all := append([]*level{&s.level}, s.scalingGroups...)
	for _, c := range s.cliques {
		all = append(all, &c.level)
	}
	return all
}

// asks reports whether an annotation reads as a request for NVLink in this generation.
func (s *set) asks(at *level, key string) bool {
	if key == autoKey {
		return s.generation != grouped && at.annotations[key] == enabled
	}
	return at.has(key) && (s.generation != grouped || at.annotations[key] != noGroup)
}

// choice is what the annotations decide for a clique.
type choice struct {
	enrolled bool
	// group is empty for the unnamed group.
	group string
	// from and key are the annotation that decides. From is nil if none does.
	from *level
	key  string
}

func (c choice) String() string {
	return fmt.Sprintf("%s: %s on %s", c.key, c.from.annotations[c.key], c.from)
}

// resolve goes through levels, the most specific first, and passes over nil.
func (s *set) resolve(levels ...*level) choice {
	if s.generation == automatic && s.has(autoKey) {
		return choice{enrolled: s.asks(&s.level, autoKey), from: &s.level, key: autoKey}
	}
	for _, at := range levels {
		switch {
		case at == nil || s.generation < optIn:
		case at.has(groupKey):
			return choice{enrolled: s.asks(at, groupKey), group: at.annotations[groupKey], from: at, key: groupKey}
		case s.asks(at, autoKey):
			return choice{enrolled: true, from: at, key: autoKey}
		}
	}
	return choice{}
}

// domainChoice is what the part of the operator that makes domains decides.
func (s *set) domainChoice(c *clique) choice { return s.resolve(&c.level, c.scalingGroup, &s.level) }

// claimChoice is what the part that makes PodCliques decides. It merges the set's
// annotations into the scaling group's, so the two parts can disagree.
func (s *set) claimChoice(template *clique, scalingGroup *level) choice {
	if scalingGroup == nil {
		return s.resolve(&template.level, &s.level)
	}
	merged := &level{annotations: map[string]string{}}
	maps.Copy(merged.annotations, s.annotations)
	maps.Copy(merged.annotations, scalingGroup.annotations)
	chosen := s.resolve(&template.level, merged)
	if chosen.from == merged {
		if chosen.from = &s.level; scalingGroup.has(chosen.key) {
			chosen.from = scalingGroup
		}
	}
	return chosen
}

// domains returns one choice for each group in use.
func (s *set) domains() (inUse []choice) {
	if chosen := s.resolve(); chosen.enrolled {
		return []choice{chosen}
	}
	for _, c := range s.cliques {
		chosen := s.domainChoice(c)
		if c.gpus > 0 && chosen.enrolled && !slices.ContainsFunc(inUse, chosen.sameGroup) {
			inUse = append(inUse, chosen)
		}
	}
	return inUse
}

func (c choice) sameGroup(other choice) bool { return other.enrolled && c.group == other.group }

func (s *set) domainName(replica int64, group string) string {
	return strings.TrimSuffix(fmt.Sprintf("%s-%d-%s", s.setName, replica, group), "-")
}

// podClique is one PodClique that the set makes.
type podClique struct {
	name string
	// clique is the one that it is named for, and template the one that it is built from.
	clique, template *clique
	choice
}

func (s *set) podClique(c *clique, replica, groupReplica int64) podClique {
	name := fmt.Sprintf("%s-%d-%s", s.setName, replica, c.name)
	if c.scalingGroup != nil {
		name = fmt.Sprintf("%s-%d-%s-%d-%s", s.setName, replica, c.scalingGroup.name, groupReplica, c.name)
	}
	template := s.templateOf(name)
	return podClique{name: name, clique: c, template: template, choice: s.claimChoice(template, c.scalingGroup)}
}

// templateOf takes the first clique whose name ends a PodClique's name, as Grove does.
func (s *set) templateOf(podClique string) *clique {
	for _, c := range s.cliques {
		if strings.HasSuffix(podClique, c.name) {
			return c
		}
	}
	return nil
}

// samples returns the first PodClique of each clique, which stands for the others.
func (s *set) samples() (all []podClique) {
	for _, c := range s.cliques {
		all = append(all, s.podClique(c, 0, 0))
	}
	return all
}

func (c *clique) hasOwnClaim() bool {
	return fieldpath.Get(c.podSpec, "resourceClaims["+claimName+"]") != nil
}

// copies is the number of the clique's PodCliques in one replica of the set.
func (c *clique) copies() int64 {
	if c.scalingGroup == nil {
		return 1
	}
	return c.scalingGroup.replicas
}

// claims reports whether Grove injects its claim.
func (p podClique) claims() bool {
	return p.enrolled && p.template.gpus > 0 && !p.template.hasOwnClaim()
}

// pods is the number of the clique's pods in one replica of the set.
func (p podClique) pods() int64 { return min(p.clique.copies()*p.template.replicas, math.MaxInt32) }
