// Package walk finds the manifests in a repository. It builds kustomizations, and skips and counts what is no manifest.
package walk

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/cli/kustomize"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/cli/render"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/manifest"
)

// Walk is one walk of some directories. List them all first, since an overlay in one may use a base in another.
type Walk struct {
	render.Walked
	// here is the working directory.
	here     string
	overlays *overlays
	// only holds the absolute paths of the files that get results, if not all do.
	only map[string]bool
	// reported keeps the fault of a shared base from being repeated for each overlay.
	reported map[manifest.Error]bool
}

// Entry is a file to read, or something that is skipped for where it is.
type Entry struct {
	path    string
	skipped *render.Skipped
	fault   *manifest.Error
}

// New starts a walk.
func New() (*Walk, error) {
	here, err := os.Getwd()
	w := &Walk{here: here, reported: map[manifest.Error]bool{}}
	w.overlays = newOverlays(w.absolute)
	return w, err
}

func (w *Walk) absolute(path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(w.here, path)
}

// List returns a directory's .yaml, .yml and .json files in byte order. It follows no link to a directory.
func (w *Walk) List(directory string, recursive bool) []Entry {
	entries := w.list(directory, recursive)
	if len(entries) > 0 {
		return entries
	}
	fix := "name the files, or add -R to look in its subdirectories"
	if recursive {
		fix = "name the files, if they have other extensions"
	}
	return []Entry{{path: directory, fault: &manifest.Error{Source: manifest.Source{File: directory}, Message: "the directory has no .yaml, .yml or .json file", Fix: fix}}}
}

// Around lists the working directory for the sake of some of its files. Only they, and the
// kustomizations that use them, get results. All else is their context.
func (w *Walk) Around(files []string) []Entry {
	entries := w.list(".", true)
	listed := map[string]bool{}
	for _, entry := range entries {
		listed[w.absolute(entry.path)] = true
	}
	w.only = map[string]bool{}
	for _, file := range files {
		covered := false
		for path := range ancestors(w.absolute(file)) {
			w.only[path], covered = true, covered || listed[path]
		}
		if !covered {
			entries = append(entries, w.file(file))
		}
	}
	return entries
}

// chartParts are what helm template reads of a chart's directory.
var chartParts = []string{"Chart.yaml", "Chart.lock", "values.yaml", "values.schema.json", "templates", "charts", "crds", "ci"}

func (w *Walk) list(directory string, recursive bool) (entries []Entry) {
	children, err := os.ReadDir(directory)
	if err != nil {
		return []Entry{{path: directory, fault: manifest.PathError(directory, err)}}
	}
	isChart := slices.ContainsFunc(children, func(child os.DirEntry) bool { return child.Name() == "Chart.yaml" })
	for _, child := range children {
		name := child.Name()
		path := filepath.Join(directory, name)
		switch {
		case isChart && slices.Contains(chartParts, name):
			entries = append(entries, Entry{path: path, skipped: &render.Skipped{Path: directory, Type: render.SkippedChart, Reason: "check it with: helm template " + asPath(directory) + " | kubectl gpupolicy check -f -"}})
		case !child.IsDir():
			if slices.Contains([]string{".yaml", ".yml", ".json"}, filepath.Ext(name)) || kustomize.IsNamed(name) {
				entries = append(entries, w.file(path))
			}
		case !recursive:
		case strings.HasPrefix(name, "."):
			entries = append(entries, Entry{path: path, skipped: &render.Skipped{Path: path, Type: render.SkippedFolder, Reason: "it is hidden"}})
		case name == "node_modules":
			entries = append(entries, Entry{path: path, skipped: &render.Skipped{Path: path, Type: render.SkippedFolder, Reason: "it holds installed packages"}})
		default:
			entries = append(entries, w.list(path, recursive)...)
		}
	}
	return entries
}

// asPath keeps Helm from taking a directory for a chart in a repository.
func asPath(directory string) string {
	if filepath.IsAbs(directory) || strings.HasPrefix(directory, ".") {
		return directory
	}
	return "." + string(filepath.Separator) + directory
}

func (w *Walk) file(path string) Entry {
	if kustomize.IsNamed(path) {
		w.overlays.add(path)
	}
	return Entry{path: path}
}

func (w *Walk) wanted(absolute string) bool { return w.only == nil || w.only[absolute] }

// Read returns the objects of some entries in order, and the faults of those that were meant as objects.
func (w *Walk) Read(entries []Entry) (objects []*manifest.Object, faults []*manifest.Error) {
	for _, entry := range entries {
		path := w.absolute(entry.path)
		found := manifest.Found{Folder: filepath.Dir(path), ContextOnly: !w.wanted(path)}
		var read []*manifest.Object
		var failed []*manifest.Error
		switch overlay := w.overlays.byFile[path]; {
		case entry.fault != nil:
			failed = append(failed, entry.fault)
		case entry.skipped != nil:
			w.skipOnce(entry.path, *entry.skipped)
		case overlay != nil && w.overlays.isTop(overlay):
			found.Kustomization = filepath.Dir(entry.path)
			found.ContextOnly = !slices.ContainsFunc(w.overlays.allUsedBy(overlay), w.wanted)
			read, failed = w.build(found)
		case w.overlays.used[path]:
			// It is judged through the kustomizations that use it.
		case overlay != nil:
			w.skip(entry.path, render.Skipped{Path: entry.path, Type: render.SkippedFile, Reason: "it is a kustomize component that no kustomization here uses"})
		default:
			read, failed = w.readPlain(entry.path)
		}
		for _, object := range read {
			object.FillIn(found)
			if isEncrypted(object) {
				object.Found.ContextOnly = true
				w.skipOnce(entry.path, render.Skipped{Path: object.Source.File, Type: render.SkippedFile, Reason: "it is encrypted with SOPS"})
			}
		}
		objects = append(objects, read...)
		for _, fault := range failed {
			if !found.ContextOnly && !w.reported[*fault] {
				w.reported[*fault], faults = true, append(faults, fault)
			}
		}
	}
	return objects, faults
}

func (w *Walk) build(found manifest.Found) ([]*manifest.Object, []*manifest.Error) {
	objects, faults := kustomize.BuildFound(found.Kustomization)
	if !found.ContextOnly && len(faults) == 0 && !slices.ContainsFunc(objects, (*manifest.Object).IsUnchecked) {
		w.Built = append(w.Built, found.Kustomization)
	}
	return objects, faults
}

// skipOnce counts a chart once for all its parts, and a file once for all the builds that use it.
func (w *Walk) skipOnce(path string, skipped render.Skipped) {
	if !slices.Contains(w.Skipped, skipped) {
		w.skip(path, skipped)
	}
}

func (w *Walk) skip(path string, skipped render.Skipped) {
	if w.wanted(w.absolute(path)) {
		w.Skipped = append(w.Skipped, skipped)
	}
}
