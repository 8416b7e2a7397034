package cli

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/resource"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/cli/kustomize"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/cli/render"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/cli/walk"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/manifest"
)

const stdinName = "<stdin>"

// fileFlags are kubectl's -f, -R and -k.
type fileFlags struct {
	resource.FilenameOptions
	// asWalk has the named files treated as a walk of the working directory would treat them.
	asWalk bool
}

func (f *fileFlags) addTo(cmd *cobra.Command) {
	cmd.Flags().StringSliceVarP(&f.Filenames, "filename", "f", nil, "A file or directory of manifests, or - for standard input. Repeatable.")
	cmd.Flags().BoolVarP(&f.Recursive, "recursive", "R", false, "Read the directories of -f with all below them.")
	cmd.Flags().StringVarP(&f.Kustomize, "kustomize", "k", "", "A kustomization directory, in place of -f.")
	completeFlag(cmd, "filename", cobra.FixedCompletions([]string{"yaml", "yml", "json"}, cobra.ShellCompDirectiveFilterFileExt))
	completeFlag(cmd, "kustomize", cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs))
}

func (f *fileFlags) given() bool { return len(f.Filenames) > 0 || f.Kustomize != "" }

// inputs are the objects of the files, and the faults that did not keep the others from being read.
type inputs struct {
	objects []*manifest.Object
	faults  []*manifest.Error
	// walked is nil unless a directory was walked.
	walked *render.Walked
}

func (f *fileFlags) read(stdin io.Reader) (inputs, error) {
	if f.Kustomize != "" {
		if len(f.Filenames) > 0 || f.Recursive || f.asWalk {
			return inputs{}, errors.New("-k does not go with -f, -R or --walk")
		}
		objects, faults := kustomize.Build(f.Kustomize)
		return inputs{objects: objects, faults: faults}, nil
	}
	if first := slices.Index(f.Filenames, "-"); first >= 0 && slices.Contains(f.Filenames[first+1:], "-") {
		return inputs{}, errors.New("-f - is given twice, but standard input can be read only once")
	}
	walker, err := walk.New()
	if err != nil {
		return inputs{}, err
	}
	var in inputs
	var paths []string
	paths, in.faults = manifest.Paths(f.Filenames)
	if f.asWalk {
		if slices.Contains(paths, "-") || slices.ContainsFunc(paths, isDirectory) {
			return inputs{}, errors.New("--walk takes files; a directory is walked without it")
		}
		in.walked = &walker.Walked
		in.add(walker.Read(walker.Around(paths)))
		return in, nil
	}
	listed := map[string][]walk.Entry{}
	for _, path := range paths {
		if isDirectory(path) {
			in.walked, listed[path] = &walker.Walked, walker.List(path, f.Recursive)
		}
	}
	for _, path := range paths {
		switch {
		case listed[path] != nil:
			in.add(walker.Read(listed[path]))
		case path == "-":
			in.add(manifest.Read(stdinName, stdin))
		default:
			in.add(manifest.ReadFile(path))
		}
	}
	return in, nil
}

func (in *inputs) add(objects []*manifest.Object, faults []*manifest.Error) {
	in.objects, in.faults = append(in.objects, objects...), append(in.faults, faults...)
}

func isDirectory(path string) bool {
	info, err := os.Stat(path)
	return path != "-" && err == nil && info.IsDir()
}

func openError(name string, err error) *manifest.Error {
	if pathError, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathError.Err
	}
	return &manifest.Error{Source: manifest.Source{File: name}, Message: err.Error()}
}

func (in *inputs) firstNamespace() string {
	for _, object := range in.objects {
		if namespace := object.GetNamespace(); namespace != "" && !object.IsContextOnly() {
			return namespace
		}
	}
	return ""
}

// requireNamespace refuses, as kubectl does, an object whose namespace differs from the one given with -n.
func (in *inputs) requireNamespace(namespace string) {
	in.objects = slices.DeleteFunc(in.objects, func(object *manifest.Object) bool {
		own := object.GetNamespace()
		isStandIn := object.Found != nil && object.Found.Namespace != own
		if object.IsContextOnly() || isStandIn {
			return false
		}
		if own == "" || own == namespace || kinds.ClusterScoped(object.GroupVersionKind().GroupKind()) {
			return false
		}
		in.faults = append(in.faults, &manifest.Error{
			Source:  manifest.Source{File: object.Source.File, Line: object.Line("metadata.namespace")},
			Message: fmt.Sprintf("%s %s is in namespace %s, but -n says %s", object.GetKind(), object.GetName(), own, namespace),
			Fix:     "leave -n out, or change one of the two",
		})
		return true
	})
}

func (f *fileFlags) emptyInput() *manifest.Error {
	name := strings.Join(f.Filenames, ",") + f.Kustomize
	if name == "-" {
		name = stdinName
	}
	return &manifest.Error{Source: manifest.Source{File: name}, Message: "the input holds no object"}
}
