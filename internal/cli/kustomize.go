package cli

import (
	"bytes"
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/resource"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/filesys"
	"sigs.k8s.io/yaml"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/cli/render"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/manifest"
)

// kustomization is one build of a directory. As kustomize's file system, it asks for the origin of each object.
type kustomization struct {
	filesys.FileSystem
	directory string
	// source is the kustomization's own file, which stands for all that has no other place.
	source manifest.Source
	// started is set once that file is read, and originsAdded if its author had not asked for origins.
	started, originsAdded bool
	written               map[string][]*manifest.Object
	kustomizeGuard
}

// kustomize builds a directory as kubectl does, and traces each object to the file that it came from.
func kustomize(directory string) (in inputs) {
	k := &kustomization{
		FileSystem: filesys.MakeFsOnDisk(), directory: directory,
		source: manifest.Source{File: directory}, written: map[string][]*manifest.Object{},
	}
	options := krusty.MakeDefaultOptions()
	options.Reorder = krusty.ReorderOptionLegacy
	built, err := krusty.MakeKustomizer(options).Run(k, directory)
	if err != nil {
		return inputs{faults: k.failure(err, k.lastResource(err))}
	}
	for _, item := range built.Resources() {
		objects, faults := k.read(item)
		in.objects, in.faults = append(in.objects, objects...), append(in.faults, faults...)
	}
	return in
}

// ReadFile adds originAnnotations to the first kustomization that is read, which is the directory's own.
func (k *kustomization) ReadFile(path string) ([]byte, error) {
	text, err := k.FileSystem.ReadFile(path)
	if err == nil {
		err = k.admit(render.RepositoryPath(path), text)
	}
	if err != nil {
		return nil, err
	}
	if k.started || !slices.Contains(konfig.RecognizedKustomizationFileNames(), filepath.Base(path)) {
		return text, nil
	}
	k.started, k.source.File = true, filepath.Join(k.directory, filepath.Base(path))
	var settings types.Kustomization
	if settings.Unmarshal(text) == nil && settings.CheckEmpty() == nil && !slices.Contains(settings.BuildMetadata, types.OriginAnnotations) {
		k.originsAdded, settings.BuildMetadata = true, append(settings.BuildMetadata, types.OriginAnnotations)
		return yaml.Marshal(settings)
	}
	return text, nil
}

func (k *kustomization) read(item *resource.Resource) ([]*manifest.Object, []*manifest.Error) {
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
func (k *kustomization) localFile(origin *resource.Origin) string {
	if origin == nil || origin.Repo != "" || origin.Path == "" {
		return ""
	}
	if file := filepath.Join(k.directory, origin.Path); k.Exists(file) {
		return file
	}
	return ""
}

// trace gives a line only if just one object of the origin's file can have become the built one.
func (k *kustomization) trace(built *manifest.Object, file string) *manifest.Object {
	untraced := &manifest.Object{Unstructured: built.Unstructured, Source: k.source}
	if file == "" {
		return untraced
	}
	if _, read := k.written[file]; !read {
		k.written[file], _ = readFile(file, nil)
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
