package explain

import (
	"cmp"
	"fmt"
	"iter"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
)

// place is a folder's plain files, or the build of its kustomization. All files that were named have the zero place.
type place struct {
	folder string
	built  bool
}

func placeOf(in input) place {
	if in.file.Found == nil {
		return place{}
	}
	return place{in.file.Found.Folder, in.file.Found.Kustomization != ""}
}

// upward yields a folder and those above it, each with the number of steps to it. The last is "".
func upward(folder string) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		for steps := 0; yield(steps, folder) && folder != ""; steps++ {
			if above := filepath.Dir(folder); above != folder {
				folder = above
			} else {
				folder = ""
			}
		}
	}
}

// folderTree finds the nearest definition of an object.
type folderTree struct {
	engine      *Engine
	definitions map[cluster.Ref][]input
	byKind      map[schema.GroupKind][]cluster.Ref
	groups      map[string]bool
	// below holds, for each object that is defined in several ways, its highest definitions at or below each folder.
	below map[folderRef]highest
	// contested are the places that have such a definition, and forks the folders at or above them.
	contested  map[place]bool
	forks      map[string]bool
	candidates map[cluster.Query][]cluster.Ref
}

type folderRef struct {
	folder string
	ref    cluster.Ref
}

// highest is a definition, and a rival if another that differs is as near.
type highest struct {
	steps        int
	first, rival *input
}

func differ(a, b input) bool { return !reflect.DeepEqual(a.object.Object, b.object.Object) }

// looseKinds bind every pod of their namespace, or go by names that any two examples may share, as that of a model hub's token.
var looseKinds = []string{"ResourceQuota", "LimitRange", "Secret"}

const looseFix = "To hold other folders to it, write its namespace, or also name its file with -f."

// isLoose reports whether a walk found such an object without a namespace. Whoever applies its folder chooses one.
func isLoose(in input) bool {
	found := in.file.Found
	return found != nil && found.Namespace == "" && in.object.GetAPIVersion() == "v1" && slices.Contains(looseKinds, in.object.GetKind())
}

// newFolderTree returns nil if all inputs can be judged as one cluster.
func (e *Engine) newFolderTree() *folderTree {
	if e.hasNeighbours || !slices.ContainsFunc(e.inputs, func(in input) bool { return in.file.Found != nil }) {
		return nil
	}
	t := &folderTree{
		engine: e, definitions: map[cluster.Ref][]input{}, byKind: map[schema.GroupKind][]cluster.Ref{}, groups: map[string]bool{},
		below: map[folderRef]highest{}, contested: map[place]bool{}, forks: map[string]bool{}, candidates: map[cluster.Query][]cluster.Ref{},
	}
	for _, in := range e.inputs {
		ref := cluster.RefOf(in.object)
		if ref.Name == "" {
			continue
		}
		if t.definitions[ref] == nil && e.isContext(in.object) {
			t.byKind[ref.Kind] = append(t.byKind[ref.Kind], ref)
		}
		t.definitions[ref], t.groups[ref.Kind.Group] = append(t.definitions[ref], in), true
	}
	spread := slices.ContainsFunc(e.inputs, func(in input) bool { return placeOf(in).folder != placeOf(e.inputs[0]).folder })
	binds := func(in input) bool { return isLoose(in) && in.object.GetKind() != "Secret" }
	if i := slices.IndexFunc(e.inputs, binds); spread && i >= 0 {
		e.note("loose", "A ResourceQuota or LimitRange without a namespace, as in "+originOf(&e.inputs[i])+", binds only its own folder and those beneath it. "+looseFix)
	}
	for ref, all := range t.definitions {
		if slices.ContainsFunc(all[1:], func(other input) bool { return differ(all[0], other) }) || (spread && slices.ContainsFunc(all, isLoose)) {
			t.index(ref, all)
		}
	}
	if len(t.contested) == 0 && !slices.ContainsFunc(e.inputs, contextOnly) {
		return nil
	}
	return t
}

func (t *folderTree) index(ref cluster.Ref, all []input) {
	for i := range all {
		at := placeOf(all[i])
		t.contested[at] = true
		for steps, folder := range upward(at.folder) {
			t.forks[folder] = true
			key := folderRef{folder, ref}
			switch known, found := t.below[key]; {
			case !found || steps < known.steps:
				t.below[key] = highest{steps: steps, first: &all[i]}
			case steps == known.steps && known.rival == nil && differ(*known.first, all[i]):
				t.below[key] = highest{steps, known.first, &all[i]}
			}
		}
	}
}

// siteOf returns the same place for all places to which the same definitions are nearest.
func (t *folderTree) siteOf(at place) place {
	if t.contested[at] {
		return at
	}
	for _, folder := range upward(at.folder) {
		if t.forks[folder] {
			return place{folder: folder}
		}
	}
	return place{}
}

func (e *Engine) isWorkload(object *unstructured.Unstructured) bool {
	kind := object.GroupVersionKind().GroupKind()
	return kind == kinds.Pod || describe(e.systems, kind) != nil
}

var operatorName = regexp.MustCompile(`operator|controller|webhook|scaler|scheduler|plugin|driver|karpenter|kueue`)

// isContext reports whether the lists of other sites have an object. A workload matters to them only if it runs a system.
func (e *Engine) isContext(object *unstructured.Unstructured) bool {
	return !e.isWorkload(object) || operatorName.MatchString(object.GetName())
}

// vantage is the tree as it is seen from one folder.
type vantage struct {
	*folderTree
	folder string
}

// Find implements cluster.Neighbours.
func (v vantage) Find(ref cluster.Ref) (*unstructured.Unstructured, cluster.Doubt) {
	all := v.definitions[ref]
	if all == nil {
		return nil, cluster.Doubt{}
	}
	nearest := highest{first: &all[0]}
	for _, folder := range upward(v.folder) {
		if known, found := v.below[folderRef{folder, ref}]; found {
			nearest = known
			break
		}
	}
	// A file that was named settles a tie.
	if named := v.below[folderRef{"", ref}]; nearest.rival != nil && named.steps == 0 {
		nearest = named
	}
	if nearest.rival != nil {
		return nearest.first.object, cluster.Doubt{
			Why: fmt.Sprintf("is defined differently in %s and %s, neither of them nearer", originOf(nearest.first), originOf(nearest.rival)),
			Fix: "Check each cluster's folders in a run of their own, or also name the file that applies with -f.",
		}
	}
	ties := func(in input) bool { return !isLoose(in) && !differ(in, *nearest.first) }
	if isLoose(*nearest.first) && !v.isWithin(placeOf(*nearest.first).folder) && !slices.ContainsFunc(all, ties) {
		return nearest.first.object, cluster.Doubt{Why: "names no namespace in " + originOf(nearest.first), Fix: looseFix}
	}
	return nearest.first.object, v.engine.doubtOf(*nearest.first)
}

// isWithin is also true for the files that were named, which are in no folder.
func (v vantage) isWithin(outer string) bool {
	for _, folder := range upward(v.folder) {
		if folder == outer {
			return true
		}
	}
	return v.folder == ""
}

func originOf(in *input) string {
	if in.file.Found == nil {
		return in.file.Source.File
	}
	return cmp.Or(in.file.Found.Kustomization, in.file.Source.File)
}

// Candidates implements cluster.Neighbours.
func (t *folderTree) Candidates(query cluster.Query) []cluster.Ref {
	refs, known := t.candidates[query]
	if known {
		return refs
	}
	matches := query.Matcher()
	for _, ref := range t.byKind[query.Kind] {
		inScope := query.Namespace == "" || query.Namespace == ref.Namespace
		if inScope && slices.ContainsFunc(t.definitions[ref], func(in input) bool { return matches(in.object) }) {
			refs = append(refs, ref)
		}
	}
	t.candidates[query] = refs
	return refs
}

// HasGroup implements cluster.Neighbours.
func (t *folderTree) HasGroup(group string) bool { return t.groups[group] }
