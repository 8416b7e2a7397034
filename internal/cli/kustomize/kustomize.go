// Package kustomize builds a kustomization, with limits that kustomize lacks.
package kustomize

import (
	"bytes"
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/resource"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/filesys"
	"sigs.k8s.io/yaml"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/cli/render"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/redact"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/manifest"
)

// build is one build of a directory. As kustomize's file system, it asks for the origin of each object.
type build struct {
	filesys.FileSystem
	directory string
	// source is the kustomization's own file, which stands for all that has no other place.
	source manifest.Source
	// started is set once that file is read, and originsAdded if its author had not asked for origins.
	started, originsAdded bool
	written               map[string][]*manifest.Object
	guard
}

func newBuild(directory string) *build {
	return &build{
		FileSystem: filesys.MakeFsOnDisk(), directory: directory,
		source: manifest.Source{File: redact.URLs(directory)}, written: map[string][]*manifest.Object{},
	}
}

// Build builds a directory as kubectl does, and traces each object to the file that it came from.
func Build(directory string) ([]*manifest.Object, []*manifest.Error) {
	k := newBuild(directory)
	objects, faults, err := k.run()
	if err != nil {
		return nil, k.failure(err, k.lastResource(err))
	}
	return objects, faults
}

func (k *build) run() (objects []*manifest.Object, faults []*manifest.Error, err error) {
	options := krusty.MakeDefaultOptions()
	options.Reorder = krusty.ReorderOptionUnspecified
	built, err := krusty.MakeKustomizer(options).Run(k, k.directory)
	if err != nil {
		return nil, nil, err
	}
	for _, item := range built.Resources() {
		read, failed := k.read(item)
		objects, faults = append(objects, read...), append(faults, failed...)
	}
	return objects, faults, nil
}

// readSource reads a file as the build was given it.
func (k *build) readSource(file string) ([]*manifest.Object, []*manifest.Error) {
	if !k.offline {
		return manifest.ReadFile(file)
	}
	text, err := k.FileSystem.ReadFile(file)
	if err != nil {
		return nil, []*manifest.Error{manifest.PathError(file, err)}
	}
	return manifest.ReadFound(file, text)
}

// ReadFile adds originAnnotations to the first kustomization that is read, which is the directory's own.
func (k *build) ReadFile(path string) ([]byte, error) {
	text, err := k.FileSystem.ReadFile(path)
	if err == nil {
		err = k.admit(render.RepositoryPath(path), text)
	}
	if err != nil {
		return nil, err
	}
	if k.offline && !IsNamed(path) {
		return manifest.Shielded(text), nil
	}
	if k.started || !IsNamed(path) {
		return text, nil
	}
	k.started, k.source.File = true, filepath.Join(k.source.File, filepath.Base(path))
	var settings types.Kustomization
	if settings.Unmarshal(text) == nil && settings.CheckEmpty() == nil && !slices.Contains(settings.BuildMetadata, types.OriginAnnotations) {
		k.originsAdded, settings.BuildMetadata = true, append(settings.BuildMetadata, types.OriginAnnotations)
		return yaml.Marshal(settings)
	}
	return text, nil
}

func (k *build) read(item *resource.Resource) ([]*manifest.Object, []*manifest.Error) {
	origin, err := item.GetOrigin()
	if err == nil && k.originsAdded {
		err = item.SetOrigin(nil)
	}
	file := k.localFile(origin)
	text, encodingErr := item.AsYAML()
	if err := cmp.Or(err, encodingErr); err != nil {
		return nil, k.failure(err, file)
	}
	// The lines of this text are in no file.
	objects, faults := manifest.Read(k.source.File, bytes.NewReader(text))
	for _, fault := range faults {
		fault.Source, fault.Quote, fault.Message = k.source, "", item.GetKind()+" "+item.GetName()+": "+fault.Message
	}
	for i, built := range objects {
		objects[i] = k.trace(built, file)
	}
	return objects, faults
}

// localFile is "" for a generated object, and for one from a remote base.
func (k *build) localFile(origin *resource.Origin) string {
	if origin == nil || origin.Repo != "" || origin.Path == "" {
		return ""
	}
	if file := filepath.Join(k.directory, origin.Path); k.Exists(file) {
		return file
	}
	return ""
}

// trace gives a line only if just one object of the origin's file can have become the built one.
func (k *build) trace(built *manifest.Object, file string) *manifest.Object {
	untraced := &manifest.Object{Unstructured: built.Unstructured, Source: k.source}
	if file == "" {
		return untraced
	}
	if _, read := k.written[file]; !read {
		k.written[file], _ = k.readSource(file)
	}
	candidates := slices.DeleteFunc(slices.Clone(k.written[file]), func(written *manifest.Object) bool {
		// Overlays add prefixes and suffixes to a name.
		return written.GetKind() != built.GetKind() || !strings.Contains(built.GetName(), written.GetName())
	})
	if len(candidates) == 1 {
		return candidates[0].Rebuilt(built.Unstructured)
	}
	untraced.Source.File = file
	return untraced
}
