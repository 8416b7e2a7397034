package walk

import (
	"iter"
	"os"
	"path/filepath"
	"regexp"

	"sigs.k8s.io/kustomize/api/konfig"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/cli/kustomize"
)

// overlay is a kustomization's file. All paths here are absolute.
type overlay struct {
	file        string
	isComponent bool
	// uses are the files that it names, with a directory as its kustomization's file.
	uses []string
}

// overlays knows which kustomization uses what, before any is built.
type overlays struct {
	absolute func(string) string
	byFile   map[string]*overlay
	folders  map[string]bool
	used     map[string]bool
}

func newOverlays(absolute func(string) string) *overlays {
	return &overlays{absolute: absolute, byFile: map[string]*overlay{}, folders: map[string]bool{}, used: map[string]bool{}}
}

var (
	componentKind = regexp.MustCompile(`(?m)^kind:\W*Component\b`)
	// Flux has a kind Kustomization too, whose file often has that name.
	fluxVersion = regexp.MustCompile(`(?m)^apiVersion:\W*kustomize\.toolkit\.fluxcd\.io/`)
)

// add reads a kustomization and those that it uses, inside the walk or not. A file that cannot be read is reported when its turn comes.
func (o *overlays) add(file string) {
	file = o.absolute(file)
	if o.byFile[file] != nil {
		return
	}
	text, err := readRegular(file)
	if err != nil || fluxVersion.Match(text) {
		return
	}
	added := &overlay{file: file, isComponent: componentKind.Match(text) || onlyChanges(text)}
	o.byFile[file], o.folders[filepath.Dir(file)] = added, true
	for _, path := range kustomize.Uses(file, text) {
		for _, name := range konfig.RecognizedKustomizationFileNames() {
			if _, err := os.Stat(filepath.Join(path, name)); err == nil {
				path = filepath.Join(path, name)
				o.add(path)
			}
		}
		added.uses, o.used[path] = append(added.uses, path), true
	}
}

// onlyChanges reports whether a kustomization brings no object, and so serves as a component whatever its kind.
func onlyChanges(text []byte) bool {
	keys := topKeys(text)
	for _, key := range []string{"apiversion", "kind", "metadata", "namespace", "images", "patches", "patchesstrategicmerge", "patchesjson6902"} {
		delete(keys, key)
	}
	return len(keys) == 0 && !isBroken(string(text))
}

// isTop reports whether a kustomization is built by itself. One that uses itself is, so that the cycle is reported.
func (o *overlays) isTop(candidate *overlay) bool {
	if !o.used[candidate.file] {
		return !candidate.isComponent
	}
	for _, file := range o.allUsedBy(candidate)[1:] {
		if file == candidate.file {
			return true
		}
	}
	return false
}

// allUsedBy returns a kustomization's own file, and then all that it uses through any others.
func (o *overlays) allUsedBy(top *overlay) []string {
	files, seen := []string{top.file}, map[string]bool{}
	for i := 0; i < len(files); i++ {
		using := o.byFile[files[i]]
		if using == nil {
			continue
		}
		for _, file := range using.uses {
			if !seen[file] {
				seen[file], files = true, append(files, file)
			}
		}
	}
	return files
}

// around returns the directory of the nearest kustomization at or above a file, or "".
func (o *overlays) around(file string) string {
	for folder := range ancestors(file) {
		if o.folders[folder] {
			return folder
		}
	}
	return ""
}

// ancestors yields a path and each directory above it.
func ancestors(path string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for yield(path) && filepath.Dir(path) != path {
			path = filepath.Dir(path)
		}
	}
}
